"""Differences and shares as the pages under Checks write them."""

import math
from dataclasses import dataclass

from colonoq_web.analysis.scoring.review import format_clock
from colonoq_web.audit.statistics.intervals import Estimate
from colonoq_web.dashboards.common.tables import Cell

_NO_FIGURE = "\N{EN DASH}"


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    unit: str
    spread: str
    meaning: str


def signed(value: float, digits: int = 1) -> str:
    text = f"{value:+.{digits}f}"
    return text[1:] if float(text) == 0 else text.replace("-", "\N{MINUS SIGN}")


def in_minutes(seconds: Estimate) -> Estimate:
    value, low, high = (None if s is None else s / 60 for s in _parts(seconds))
    return Estimate(value, low, high, seconds.n)


def value_text(estimate: Estimate, *, share: bool = False) -> str:
    return _NO_FIGURE if estimate.value is None else _written(estimate.value, share)


def interval_text(estimate: Estimate, *, share: bool = False) -> str:
    if estimate.low is None or estimate.high is None:
        return "too few for an interval"
    return f"95% interval {_written(estimate.low, share)} to {_written(estimate.high, share)}"


def tile(label: str, estimate: Estimate, unit: str, meaning: str) -> Tile:
    """Without a unit, it is a share."""
    share = not unit
    spread = f"{interval_text(estimate, share=share)}; n = {estimate.n:,}"
    known = estimate.value is not None
    value = value_text(estimate, share=share)
    return Tile(label, value, unit if known else "", spread if known else "n = 0", meaning)


def estimate_cells(estimate: Estimate, *, share: bool = False) -> list[Cell]:
    """The value and the ends of its interval, so that a spreadsheet gets three numbers."""
    return [number_cell(each, share=share) for each in _parts(estimate)]


def number_cell(value: float | None, *, share: bool = False) -> Cell:
    return Cell(None) if value is None else Cell(round(value, 3), shown=_written(value, share))


def minutes_cell(seconds: float | None, otherwise: str | None = None) -> Cell:
    """Minutes for a spreadsheet, shown as on a clock. None and NaN are unknown."""
    if seconds is None or math.isnan(seconds):
        return Cell(otherwise)
    return Cell(round(float(seconds) / 60, 2), shown=format_clock(seconds))


def _parts(estimate: Estimate) -> tuple[float | None, float | None, float | None]:
    return estimate.value, estimate.low, estimate.high


def _written(value: float, share: bool) -> str:
    return f"{value:.0%}" if share else signed(value)
