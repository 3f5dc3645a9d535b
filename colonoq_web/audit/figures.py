"""Every indicator for each physician, each site and the whole selection, and month by month."""

import calendar
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from colonoq_web.accounts.models import Site
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns, Indices
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import Sums, control_limits
from colonoq_web.audit.tallies import Tally, as_tallies, by_physician_and_site, distinct
from colonoq_web.audit.verdicts import Figure, judged_figure
from colonoq_web.procedures.models import Physician, Procedure

_Totals = dict[str, Tally]


@dataclass(frozen=True)
class Row:
    id: int | None  # None for the whole selection
    name: str
    procedures: int
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Figures:
    """Physicians and sites with no procedure in the selection have no row."""

    physicians: list[Row]
    sites: list[Row]
    total: Row


def figures_of(selection: Selection, keys: Collection[str] | None = None) -> Figures:
    """Of every indicator, or of those with these keys."""
    # `video_share` excludes no procedure, so its tally gives each row's number of them.
    wanted = selection.indicators.keys() if keys is None else {*keys, "video_share"}
    indicators = {key: each for key, each in selection.indicators.items() if key in wanted}
    procedures = selection.columns
    grid = by_physician_and_site(procedures)
    by_physician: dict[int, _Totals] = {who: {} for who in grid.physicians}
    by_site: dict[int, _Totals] = {where: {} for where in grid.labels}
    overall: _Totals = {}
    for key, indicator in indicators.items():
        sums = indicator.of(procedures).sums_on(grid)
        for groups, axis in ((by_physician, 1), (by_site, 0)):
            for totals, tally in zip(groups.values(), as_tallies(sums.sum(axis)), strict=True):
                totals[key] = tally
        overall[key] = sum((totals[key] for totals in by_site.values()), Tally())

    def row(row_id: int | None, name: str, totals: _Totals) -> Row:
        return _row(selection, indicators, row_id, name, totals)

    physicians = Physician.objects.filter(pk__in=by_physician).values_list("pk", "name")
    sites = Site.objects.filter(pk__in=by_site).values_list("pk", "name")
    return Figures(
        [row(pk, name, by_physician[pk]) for pk, name in physicians],
        [row(pk, name, by_site[pk]) for pk, name in sites],
        row(None, "All", overall),
    )


def empty_row(selection: Selection, subject: Physician | Site) -> Row:
    return _row(selection, selection.indicators, subject.pk, subject.name, defaultdict(Tally))


def _row(
    selection: Selection,
    indicators: dict[str, Indicator],
    row_id: int | None,
    name: str,
    totals: _Totals,
) -> Row:
    figures = {
        key: judged_figure(selection, indicator, totals[key])
        for key, indicator in indicators.items()
    }
    return Row(row_id, name, totals["video_share"].eligible, figures)


def denominators_of(selection: Selection, procedure: Procedure) -> list[tuple[str, str | None]]:
    """Each indicator's label, with why this procedure is left out of it, or None if it counts."""
    reasons = {key: indicator.reason() for key, indicator in selection.indicators.items()}
    found: dict[str, Any] = dict(selection.procedures().values(**reasons).get(pk=procedure.pk))
    return [(indicator.label, found[key]) for key, indicator in selection.indicators.items()]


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
