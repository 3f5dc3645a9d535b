"""Summaries of colleagues' results from which no one colleague's can be worked out.

Each number is of a group in which five colleagues have ten procedures each. It blends several of
them, and is rounded so that one procedure seldom moves it. The highest and the lowest result enter
none: it is easiest to guess whose they are, and a mean less a median would give them away.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from colonoq_web.audit.statistics.intervals import LEAST_DISPERSION, Kind

_Numbers = NDArray[np.float64]
_Places = NDArray[np.intp]

FEWEST_PEERS = 5
FEWEST_PROCEDURES = 10
_BLENDED = 3
# On the scale of logarithms or log odds, so the first is about 5%.
_STEPS = (0.05, 0.1, 0.2, 0.4)
# A group's figure holds for patients who are up to so many times as common as among colleagues.
_ALIKE_WITHIN = 3


class Trait(NamedTuple):
    """A patient's age, sex or indication, in categories of which neighbours are alike."""

    categories: int
    places: _Places  # of each procedure
    effect: float = 0.0  # about how far findings may differ between categories, as a share

    @property
    def shares(self) -> _Numbers:
        return np.bincount(self.places, minlength=self.categories) / len(self.places)


def rounded(value: float, step: float) -> float:
    return round(round(value / step) * step, 6) + 0.0  # not -0.0


def enough(counts: NDArray[np.integer]) -> bool:
    """Of each colleague's number of procedures."""
    return bool((counts >= FEWEST_PROCEDURES).sum() >= FEWEST_PEERS)


def ends_of_groups(trait: Trait, who: _Places) -> list[int]:
    """Categories are joined in order until they are enough. What is left over has no end."""
    people = int(who.max(initial=0)) + 1
    counts = np.bincount(trait.places * people + who, minlength=trait.categories * people)
    counts, ends = counts.reshape(trait.categories, people), [0]
    for end in range(1, trait.categories + 1):
        if enough(counts[ends[-1] : end].sum(axis=0)):
            ends.append(end)
    return ends[1:]


def blended_quartiles(values: Sequence[float]) -> list[float]:
    """Each is the mean at three neighbouring ranks, as a plain quartile of five is one of them."""
    ranks = np.arange(len(values))
    around = np.add.outer(np.array([0.25, 0.5, 0.75]) * ranks[-1], np.arange(_BLENDED) - 1)
    inner = np.interp(around, ranks[1:-1], sorted(values)[1:-1])
    quartiles: list[float] = inner.mean(axis=1).tolist()
    return quartiles


@dataclass(frozen=True)
class CoarseCaseMix:
    """What colleagues find, by kind of patient. It would be safe to print, so all of its
    predictions are safe too, for whichever patients they are asked.
    """

    kind: Kind
    level: float  # a logarithm for a count, and log odds for a rate
    step: float  # to which the level is rounded, and about how far off it may be
    shifts: tuple[tuple[float, ...], ...]  # from the level, by trait and category
    # Likewise, the share of colleagues' patients; 1 for a category that is a group by itself.
    shares: tuple[tuple[float, ...], ...]

    @classmethod
    def fit(
        cls, kind: Kind, who: _Places, values: _Numbers, traits: Sequence[Trait]
    ) -> "CoarseCaseMix | None":
        """None where there are too few colleagues or findings."""
        if not enough(np.bincount(who)):
            return None
        middle = _without_extremes(who, values)
        if (overall := _shift(kind, who[middle], values[middle], np.zeros(middle.sum()))) is None:
            return None
        level, step = overall
        linear, by_trait, shares = np.full(len(who), level), [], []
        for trait in traits:
            shifts, share = np.zeros(trait.categories), trait.shares
            # What is left over joins the last group, or it would be the whole less the groups.
            if inner := ends_of_groups(trait, who)[:-1]:
                for start, end in pairwise([0, *inner, trait.categories]):
                    group = middle & (start <= trait.places) & (trait.places < end)
                    if found := _shift(kind, who[group], values[group], linear[group]):
                        shifts[start:end] = found[0]
                        if end - start == 1:
                            share[start] = 1
            linear += shifts[trait.places]
            by_trait.append(tuple(shifts.tolist()))
            shares.append(tuple(rounded(each, step / 2) for each in share.tolist()))
        return cls(kind, level, step, tuple(by_trait), tuple(shares))

    @property
    def average(self) -> float:
        return float(_mean(self.kind, np.array(self.level)))

    def means(self, traits: Sequence[Trait]) -> _Numbers:
        shifts = (np.array(of)[trait.places] for of, trait in zip(self.shifts, traits, strict=True))
        return _mean(self.kind, self.level + np.sum([*shifts], axis=0))

    def uncertainty(self, traits: Sequence[Trait]) -> float:
        """On the level's scale. It is larger for patients of kinds that colleagues seldom see."""
        unlike = (
            trait.effect * np.maximum(trait.shares - _ALIKE_WITHIN * np.array(usual), 0).sum()
            for usual, trait in zip(self.shares, traits, strict=True)
        )
        return math.hypot(self.step, *unlike)


def _mean(kind: Kind, linear: _Numbers) -> _Numbers:
    means: _Numbers = scipy.special.expit(linear) if kind == "rate" else np.exp(linear)
    return means


def _without_extremes(who: _Places, values: _Numbers) -> NDArray[np.bool_]:
    present = np.unique(who)
    means = np.bincount(who, values)[present] / np.bincount(who)[present]
    return np.isin(who, present[np.argsort(means, kind="stable")[1:-1]])


def _shift(
    kind: Kind, who: _Places, values: _Numbers, linear: _Numbers
) -> tuple[float, float] | None:
    """From predicted to found, and the step: no finer than chance would move it anyway."""
    counts = np.bincount(who)
    # The busiest weigh no more than the third, or the result could be nearly theirs alone.
    weights = np.minimum(np.sort(counts)[-_BLENDED] / counts[who], 1)
    found, predicted = (np.average(each, weights=weights) for each in (values, _mean(kind, linear)))
    information = weights.sum() * found * (1 - found if kind == "rate" else 1 / LEAST_DISPERSION)
    if (step := next((each for each in _STEPS if information * each**2 >= 1), None)) is None:
        return None
    shift = (
        scipy.special.logit(found) - scipy.special.logit(predicted)
        if kind == "rate"
        else math.log(found / predicted)
    )
    return rounded(float(shift), step), step
