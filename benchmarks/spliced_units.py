"""Units whose procedures are spliced from real footage, so that every polyp's onset is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.spliced_footage import Footage, Shot
from inference.encoder_id import EncoderId
from inference.features import Features, FieldOfView
from inference.heads.episodes import Span, find_episodes
from inference.heads.polyps import POLYP_SCORE
from inference.quality.marked import MarkedProcedure
from inference.quality.model import QualityModel
from inference.video.cues import CUE_NAMES


@dataclass(frozen=True)
class Design:
    """Each pair is the range of a random draw, ends included."""

    leading: str | None = None  # "clear" or "blurred": the view in the 10 to 20 s before polyps
    insertion_s: tuple[int, int] = (0, 20)  # mostly blurred, where the withdrawal is half so
    searching_s: tuple[int, int] = (60, 100)
    polyps: tuple[int, int] = (0, 3)
    bursts: tuple[int, int] = (1, 3)
    burst_s: tuple[int, int] = (3, 7)
    out_of_view_s: tuple[int, int] = (1, 6)
    held_s: tuple[int, int] = (1, 3)  # each normal still, so that false alarms come in runs
    gradual: bool = False
    whole: bool = False  # each polyp's shot plays once from its start, in place of bursts
    second_after_s: tuple[int, int] | None = None  # polyps come in pairs, so far apart


@dataclass(frozen=True)
class Spliced:
    features: Features
    withdrawal: Span
    polyps: tuple[Span, ...]


def splice(
    footage: Footage, design: Design, encoder: EncoderId, rng: np.random.Generator
) -> Spliced:
    def draw(limits: tuple[int, int]) -> int:
        return int(rng.integers(*limits, endpoint=True))

    def views(shots: Sequence[Shot], seconds: int) -> list[Shot]:
        rows: list[Shot] = []
        while len(rows) < seconds:
            rows += _played(shots[int(rng.integers(len(shots)))], draw(design.held_s), rng)
        return rows[:seconds]

    def search(seconds: int, clear_share: float = 0.5) -> list[Shot]:
        rows: list[Shot] = []
        while len(rows) < seconds + 20:
            shots = footage.clear if rng.random() < clear_share else footage.blurred
            rows += views(shots, draw((5, 15)))
        return rows[len(rows) - seconds :]

    def polyp(number: int) -> list[Shot]:
        if design.whole:
            return list(footage.polyps[number])
        rows = list(footage.approaches[number]) if design.gradual else []
        for burst in range(draw(design.bursts)):
            rows += search(draw(design.out_of_view_s)) if burst else []
            rows += _played(footage.polyps[number], draw(design.burst_s), rng)
        return rows

    rows = search(draw(design.insertion_s), clear_share=0.1)
    start_s, searching = len(rows), search(draw(design.searching_s))
    on_offer = len(footage.approaches if design.gradual else footage.polyps)
    together = 2 if design.second_after_s else 1
    chosen = rng.choice(on_offer, (draw(design.polyps), together), replace=False)
    cuts = [0, *np.sort(rng.integers(len(searching), size=len(chosen)))]
    polyps = []
    for first, last, numbers in zip(cuts, cuts[1:], chosen, strict=False):
        rows += searching[first:last]
        if design.leading:
            rows += views(getattr(footage, design.leading), draw((10, 20)))
        for place, number in enumerate(numbers):
            rows += search(draw(design.second_after_s)) if place and design.second_after_s else []
            onset_s = len(rows)
            rows += polyp(number)
            polyps.append((float(onset_s), float(len(rows))))
    rows += searching[cuts[-1] :]
    withdrawal = float(start_s), float(len(rows))
    return Spliced(_features(np.array(rows), encoder), withdrawal, tuple(polyps))


def counted_only(key: int, spliced: Spliced) -> MarkedProcedure | None:
    """As a fit would be offered it, knowing the withdrawal and the count. None if it would not."""
    parts, count = [spliced.features], len(spliced.polyps)
    if (found := find_episodes(parts, spliced.withdrawal, count)) is None:
        return None
    episodes = tuple((each.start_s, each.end_s) for each in found)
    return MarkedProcedure(key, lambda: parts, (), (), count, spliced.withdrawal, episodes=episodes)


def clear_less_blurred(model: QualityModel, footage: Footage) -> float:
    """The difference between the mean Q of the two kinds of view."""
    shown = (_features(np.concatenate(s), model.encoder) for s in (footage.clear, footage.blurred))
    clear, blurred = (model.q(model.assign(each.embedding, each.cues)).mean() for each in shown)
    return float(clear - blurred)


def _played(shot: Shot, seconds: int, rng: np.random.Generator) -> list[Shot]:
    """From a random picture on, and round again."""
    return list(shot[(rng.integers(len(shot)) + np.arange(seconds)) % len(shot)])


def _features(rows: Shot, encoder: EncoderId) -> Features:
    width = rows.shape[1] - len(CUE_NAMES) - 1
    return Features(
        encoder=encoder,
        field_of_view=FieldOfView(0, 0, 640, 480),
        duration_s=float(len(rows)),
        t_s=np.arange(len(rows), dtype=float),
        embedding=rows[:, :width].astype(np.float16),
        cues=dict(zip(CUE_NAMES, rows[:, width:-1].T, strict=True)),
        validity=np.zeros(len(rows), np.uint8),
        in_body=np.ones(len(rows), bool),
        extras={POLYP_SCORE: rows[:, -1]},
    )
