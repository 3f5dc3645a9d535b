"""One episode for each reported polyp, from the spotter's bursts: its first sight and removal.

Each sample that the spotter fires firmly on is evidence of a polyp. Joining it to the next costs
more the longer the gap and the less alike the two sides look. The episodes are the stretches, as
many as there are polyps, whose evidence less their costs is greatest. They fit the count if the
last of them adds enough, and one more would add clearly less.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from inference.features import Features, runs, sample_edges_s
from inference.heads.polyps import FAINT_SCORE, LONGEST_GAP_S, POLYP_SCORE

Span = tuple[float, float]  # start and end, in seconds
_Flags = NDArray[np.bool_]

# In video, stool and bubbles fire below this for seconds on end, and would join an episode.
_FIRM_SCORE = 0.9
# Evidence is the spotter's logit, in seconds of a polyp that it is sure of.
_SURE_LOGIT = 7.0
# False alarms come in runs, and a longer withdrawal has a longer worst run.
_LEAST, _LEAST_EACH_MINUTE = 0.2, 0.25
_OBVIOUS, _OBVIOUS_EACH_MINUTE = 2.5, 1.0
# What is left over, as a share of the weakest episode: at most, and at most if it is obvious.
_LEFT_OVER, _OBVIOUS_LEFT_OVER = 0.75, 0.15

# Cosines of embeddings: two views of one polyp, and most views of two.
_ALIKE, _UNLIKE = 0.9, 0.78
_PERHAPS_ALIKE = 0.85
_COMPARED = 6  # samples on each side of a gap
_UNLIKE_COST, _UNLIKE_COST_EACH_S, _MOST_UNLIKE_COST = 0.4, 0.4, 16.0
_GAP_THAT_COSTS_ONE_S = 30.0
# Two polyps can look alike. Between these gaps it becomes likely that the scope has moved on.
_MOVED_ON_S, _MOVED_ON_COST = (10.0, 25.0), 2.5
_MARKED, _NEVER = 1e4, 1e9

# The spotter is often unsure of a polyp's first and last pictures, or misses them.
_UNSURE_SCORE, _FARTHEST_MISSED_S = 0.2, 15.0
# The wound is looked at and the polyp fetched, for longer after a longer removal.
_AFTERMATH_SHARE, _SHORTEST_AFTERMATH_S, _LONGEST_AFTERMATH_S = 0.25, 2.0, 30.0


@dataclass(frozen=True)
class Episode:
    start_s: float
    end_s: float


def find_episodes(
    parts: Sequence[Features],
    withdrawal: Span,
    count: int | None,
    *,
    polyps: Sequence[Span] = (),
    treatments: Iterable[Span] = (),
    dismissed: Iterable[Span] = (),
) -> tuple[Episode, ...] | None:
    """The episodes that a reviewer's marks of `polyps` lack, in order of time.

    None if the count is unknown, or cannot be reconciled with what the spotter saw. `parts` are
    the default encoder's features, and every time is on the procedure's clock.
    """
    if count is None:
        return None
    if polyps and len(polyps) >= count:
        return ()
    if not all(POLYP_SCORE in part.extras for part in parts):
        return None if count else ()
    seen = _Sightings(parts, polyps, treatments, dismissed)
    wanted = count - len(polyps)
    minutes = (withdrawal[1] - withdrawal[0]) / 60
    least = _LEAST + _LEAST_EACH_MINUTE * minutes
    obvious = _OBVIOUS + _OBVIOUS_EACH_MINUTE * minutes
    # Most polyps are removed on the way out, even those that were seen on the way in.
    groups, weakest = seen.grouped(seen.during(withdrawal), wanted, least, obvious)
    if wanted and weakest < obvious:
        groups = seen.grouped(seen.fired, wanted, obvious, obvious)[0] or groups
    return None if groups is None else seen.episodes(groups)


def may_show_a_polyp(parts: Sequence[Features], placed: _Flags) -> _Flags:
    """(n,) where the spotter fires firmly, or faintly on what looks like a `placed` polyp."""
    scores = _spotter_scores(parts)
    embedding = np.concatenate([part.embedding for part in parts])
    shown = scores >= _FIRM_SCORE
    faint = ~shown & (scores >= FAINT_SCORE)
    likeness = embedding[faint].astype(np.float32) @ embedding[shown & placed].astype(np.float32).T
    shown[faint] = likeness.max(1, initial=0) >= _PERHAPS_ALIKE
    return shown


def _spotter_scores(parts: Sequence[Features]) -> NDArray[np.float32]:
    """(n,) and 0 for the samples that earn no Q, or that the spotter never read."""
    return np.concatenate([part.counted * part.extras.get(POLYP_SCORE, 0) for part in parts])


def samples_touching(spans: Iterable[Span], t_s: NDArray[np.float64], duration_s: float) -> _Flags:
    """Each sample lasts until the next."""
    until_s, touched = np.append(t_s[1:], duration_s), np.zeros(len(t_s), bool)
    for start_s, end_s in spans:
        touched |= (until_s > start_s) & (t_s < end_s)
    return touched


class _Sightings:
    def __init__(
        self,
        parts: Sequence[Features],
        polyps: Iterable[Span],
        treatments: Iterable[Span],
        dismissed: Iterable[Span],
    ) -> None:
        self.edges_s = sample_edges_s(parts)
        self.t_s = self.edges_s[:-1]
        self.embedding = np.concatenate([part.embedding for part in parts])
        self.marked, treated = self._touching(polyps), self._touching(treatments)
        self.reviewed = self.marked | treated | self._touching(dismissed)
        self.scores = np.where(self.reviewed, 0, _spotter_scores(parts)).astype(np.float64)
        self.fired = self.scores >= _FIRM_SCORE
        # It stands still during treatment, so that a polyp and its wound stay close.
        self.clock_s = np.concatenate([[0], np.cumsum(np.diff(self.edges_s) * ~treated)])

    def during(self, span: Span) -> _Flags:
        """The samples that fired, with the whole of a burst that is under way at the start."""
        fired = np.flatnonzero(self.fired)
        burst = np.cumsum(np.diff(self.t_s[fired], prepend=-np.inf) > LONGEST_GAP_S + 1)
        kept = np.zeros(len(self.t_s), bool)
        kept[fired] = np.isin(burst, burst[self._touching([span])[fired]])
        return kept

    def grouped(
        self, fired: _Flags, wanted: int, least: float, obvious: float
    ) -> tuple[list[NDArray[np.intp]] | None, float]:
        """The samples of each unmarked polyp and the weakest one's evidence, or None and 0."""
        samples = np.flatnonzero(fired | self.marked)
        marks = runs(self.marked)
        count = len(marks) + wanted
        if len(samples) < count:
            return None, 0.0
        odds = self.scores[samples] / np.maximum(1 - self.scores[samples], 1e-9)
        evidence = np.minimum(np.log(np.maximum(odds, 1)) / _SURE_LOGIT, 1)
        evidence[self.marked[samples]] = _MARKED
        costs = self._costs(samples)
        for (_, end), (start, _) in pairwise(marks):
            first, last = np.searchsorted(samples, [end - 1, start])
            costs[first + costs[first:last].argmax()] = _NEVER
        stretches, gains = _best_stretches(evidence, costs, count)
        weakest, left_over = gains[count - 1] if wanted else np.inf, gains[count]
        most = max(obvious, _OBVIOUS_LEFT_OVER * weakest) if wanted else obvious
        if weakest < least or left_over > min(most, _LEFT_OVER * weakest):
            return None, 0.0
        groups = [samples[first : last + 1] for first, last in stretches]
        groups = [group for group in groups if not self.marked[group].any()]
        return (groups, float(weakest)) if len(groups) == wanted else (None, 0.0)

    def episodes(self, groups: list[NDArray[np.intp]]) -> tuple[Episode, ...]:
        """None reaches into another, or into what a reviewer has judged."""
        taken = self.reviewed.copy()
        for group in groups:
            taken[group[0] : group[-1] + 1] = True
        firsts = []
        for group in groups:
            firsts.append(self._farthest(group[:_COMPARED], -1, taken))
            taken[firsts[-1] : group[0]] = True
        episodes = []
        for first, group in zip(firsts, groups, strict=True):
            last = self._farthest(group[-_COMPARED:], 1, taken)
            start_s, end_s = self.edges_s[first], self.edges_s[last + 1]
            aftermath_s = _AFTERMATH_SHARE * (end_s - start_s)
            end_s += np.clip(aftermath_s, _SHORTEST_AFTERMATH_S, _LONGEST_AFTERMATH_S)
            next_taken = last + 1 + np.append(taken[last + 1 :], True).argmax()
            episodes.append(Episode(float(start_s), float(min(end_s, self.edges_s[next_taken]))))
        return tuple(episodes)

    def _farthest(self, seen: NDArray[np.intp], step: int, taken: _Flags) -> int:
        """The last sample that may still show the polyp, going back (-1) or on (1) from `seen`."""
        edge = farthest = int(seen[0] if step < 0 else seen[-1])
        polyp = self.embedding[seen].astype(np.float32)
        for sample in range(edge + step, -1 if step < 0 else len(taken), step):
            if taken[sample] or abs(self.t_s[sample] - self.t_s[edge]) > _FARTHEST_MISSED_S:
                break
            unsure = sample == farthest + step and self.scores[sample] >= _UNSURE_SCORE
            if unsure or (polyp @ self.embedding[sample]).max() >= _ALIKE:
                farthest = sample
        return farthest

    def _costs(self, samples: NDArray[np.intp]) -> NDArray[np.float64]:
        """(m - 1,) of holding each of m samples and the next to be one polyp."""
        looks, reach = self.embedding[samples].astype(np.float32), np.arange(_COMPARED)
        gaps = np.arange(len(samples) - 1)[:, None]
        before = looks[np.maximum(gaps - reach, 0)]
        after = looks[np.minimum(gaps + 1 + reach, len(samples) - 1)]
        likeness = (before @ after.swapaxes(1, 2)).max((1, 2))
        unlike = np.clip((_ALIKE - likeness) / (_ALIKE - _UNLIKE), 0, 1)
        gaps_s = self.clock_s[samples[1:]] - self.clock_s[samples[:-1] + 1]
        if_unlike = np.minimum(_UNLIKE_COST + _UNLIKE_COST_EACH_S * gaps_s, _MOST_UNLIKE_COST)
        moved_on = np.interp(gaps_s, _MOVED_ON_S, (0, _MOVED_ON_COST))
        return np.asarray(unlike * if_unlike + moved_on + (gaps_s / _GAP_THAT_COSTS_ONE_S) ** 2)

    def _touching(self, spans: Iterable[Span]) -> _Flags:
        return samples_touching(spans, self.t_s, self.edges_s[-1])


def _best_stretches(
    evidence: NDArray[np.float64], costs: NDArray[np.float64], count: int
) -> tuple[list[tuple[int, int]], NDArray[np.float64]]:
    """The first and last index of `count` stretches whose evidence less costs is greatest.

    Also (count + 1,) gains: what the first stretch adds, the second, and so on to one too many.
    """
    through = np.cumsum(evidence) - np.cumsum(np.append(0, costs))[: len(evidence)]
    best_before, totals, steps = np.zeros(len(evidence) + 1), [0.0], []
    for _ in range(count + 1):
        starting = best_before[:-1] - (through - evidence)
        ending = through + np.maximum.accumulate(starting)
        best_before = np.maximum.accumulate(np.append(-np.inf, ending))
        totals.append(best_before[-1])
        steps.append((starting, ending))
    stretches, first = [], len(evidence)
    for starting, ending in reversed(steps[:count]):
        last = int(ending[:first].argmax())
        first = int(starting[: last + 1].argmax())
        stretches.append((first, last))
    return stretches[::-1], np.diff(totals)
