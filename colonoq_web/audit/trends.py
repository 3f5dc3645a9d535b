"""An indicator month by month, with control limits."""

import calendar
from dataclasses import dataclass
from datetime import date

import numpy as np

from colonoq_web.audit.grouping import distinct
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns, Indices
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import Sums
from colonoq_web.audit.statistics.limits import control_limits
from colonoq_web.audit.tallies import Tally, as_tallies
from colonoq_web.audit.verdicts import Figure, judged_figure


@dataclass(frozen=True)
class Month:
    first_day: date  # both within the selected period
    last_day: date
    figure: Figure
    limits: tuple[float, float] | None
    signal: str  # empty unless the month is outside its limits, whatever is unknown


@dataclass(frozen=True)
class Trend:
    whole: Figure
    months: list[Month]


def trend_of(selection: Selection, key: str) -> Trend:
    indicator, procedures = selection.indicators[key], selection.columns
    first_days, places = _months(procedures)
    tallies = as_tallies(indicator.of(procedures).sums_in(places, len(first_days)))
    whole, months = sum(tallies, Tally()), []
    for first, tally in zip(first_days, tallies, strict=True):
        figure = judged_figure(selection, indicator, tally)
        if not (figure.n or (figure.unknown and figure.shown_range)):
            continue
        worst, best = indicator.bounds(tally)
        limits = _limits(indicator, whole, worst.n)
        last = first.replace(day=calendar.monthrange(first.year, first.month)[1])
        months.append(
            Month(
                max(first, selection.first_day or first),
                min(last, selection.last_day or last),
                figure,
                limits,
                _signal(worst, best, limits),
            )
        )
    return Trend(judged_figure(selection, indicator, whole), months)


def _months(procedures: Columns) -> tuple[list[date], Indices]:
    """The first day of each month in order, and the place of each procedure's among them."""
    days, day = distinct(procedures["performed_on"])
    firsts = [date.fromordinal(each).replace(day=1).toordinal() for each in days]
    months, month = distinct(np.array(firsts, np.intp))
    return [*map(date.fromordinal, months)], month[day]


def _limits(indicator: Indicator, whole: Tally, n: int) -> tuple[float, float] | None:
    """From the period at worst to it at best, so that gaps make no complete month look odd."""
    worst, best = indicator.bounds(whole)
    lower = control_limits(indicator.kind, worst, n, indicator.most)
    if best == worst:
        return lower
    upper = control_limits(indicator.kind, best, n, indicator.most)
    # There are none around a level that never varies, and so that level is the limit.
    return lower[0] if lower else worst.mean, upper[1] if upper else best.mean


def _signal(worst: Sums, best: Sums, limits: tuple[float, float] | None) -> str:
    if limits is None:
        return ""
    if best.mean < limits[0]:
        return "Unusually low"
    return "Unusually high" if worst.mean > limits[1] else ""
