"""Every indicator for each physician, each site and the whole selection."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from colonoq_web.accounts.models import Site
from colonoq_web.audit.grouping import by_physician_and_site
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.tallies import Tally, as_tallies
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
    # That one leaves no procedure out, and so counts them.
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
