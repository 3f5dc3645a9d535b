"""An indicator month by month, with control limits."""

import calendar
from dataclasses import dataclass
from datetime import date

import numpy as np

from colonoq_web.audit.grouping import as_sums, distinct, sums_in
from colonoq_web.audit.mirror.columns import Columns, Indices
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import Sums
from colonoq_web.audit.statistics.limits import control_limits
from colonoq_web.audit.verdicts import Figure, judged_figure


@dataclass(frozen=True)
class Month:
    first_day: date  # both within the selected period
    last_day: date
    figure: Figure
    limits: tuple[float, float] | None
    signal: str  # empty unless the month is outside its limits


@dataclass(frozen=True)
class Trend:
    whole: Figure
    months: list[Month]


def trend_of(selection: Selection, key: str) -> Trend:
    indicator, procedures = selection.indicators[key], selection.columns
    first_days, places = _months(procedures)
    found, waiting = (
        as_sums(sums_in(places, len(first_days), measured))
        for measured in (indicator.of(procedures), indicator.pending_at_best(procedures))
    )
    whole = sum(found, Sums())
    months, all_pending = [], Sums()
    for first, counted, pending in zip(first_days, found, waiting, strict=True):
        all_pending += pending
        if not counted.n:
            continue
        limits = control_limits(indicator.kind, whole, counted.n, indicator.most)
        last = first.replace(day=calendar.monthrange(first.year, first.month)[1])
        months.append(
            Month(
                max(first, selection.first_day or first),
                min(last, selection.last_day or last),
                judged_figure(selection, indicator, counted, pending),
                limits,
                _signal(counted, pending, limits),
            )
        )
    return Trend(judged_figure(selection, indicator, whole, all_pending), months)


def _months(procedures: Columns) -> tuple[list[date], Indices]:
    """The first day of each month in order, and the place of each procedure's among them."""
    days, day = distinct(procedures["performed_on"])
    firsts = [date.fromordinal(each).replace(day=1).toordinal() for each in days]
    months, month = distinct(np.array(firsts, np.intp))
    return [*map(date.fromordinal, months)], month[day]


def _signal(counted: Sums, pending: Sums, limits: tuple[float, float] | None) -> str:
    if limits is None or limits[0] <= counted.mean <= limits[1]:
        return ""
    if counted.mean > limits[1]:
        return "Unusually high"
    at_best = (counted + pending).mean
    return "Low, but awaiting pathology" if at_best >= limits[0] else "Unusually low"
