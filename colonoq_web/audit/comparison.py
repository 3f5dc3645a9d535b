"""Inspection against detection: the scatter of physicians and sites, and the paper's fifths."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from colonoq_web.accounts.models import Site
from colonoq_web.audit.grouping import Measured, as_sums, by_physician_and_site
from colonoq_web.audit.mirror.columns import Columns, Numbers
from colonoq_web.audit.selection import Selection, counted_in
from colonoq_web.audit.statistics.correlation import pearson
from colonoq_web.audit.statistics.intervals import Estimate, Sums
from colonoq_web.audit.verdicts import Figure, plain_figure
from colonoq_web.procedures.models import Physician

X_AXES = (
    "q_offline",
    "inspection_q_offline",
    "mean_q",
    "scored_withdrawal_min",
    "polyp_free_q_offline",
)
Y_AXES = ("ppc", "adr")
# A mean of fewer procedures is mostly noise, and would pull any correlation towards zero.
FEWEST_TO_CORRELATE = 10
_FIFTHS = 5


@dataclass(frozen=True)
class Point:
    id: int
    name: str
    site_id: int  # where most of its procedures were done
    x: Figure
    y: Figure
    coverage: float  # the share of its procedures that are in the chart


@dataclass(frozen=True)
class Comparison:
    physicians: list[Point]
    sites: list[Point]
    correlation: Estimate
    within_sites: Estimate


@dataclass(frozen=True)
class Fifth:
    number: int
    lowest_q: float
    highest_q: float
    ppc: Figure


def comparison_of(selection: Selection, x_key: str = "q_offline", y_key: str = "ppc") -> Comparison:
    """An x that needs marks, or no polyps, uses those of the charted procedures that have it.

    Narrowing y to them too would leave mostly polyp-free procedures, and understate detection.
    """
    x, y = selection.indicators[x_key], selection.indicators[y_key]
    procedures = selection.columns
    grid = by_physician_and_site(procedures)
    # Eligible, with a comparable score and a known count: the same procedures for both axes.
    charted = selection.indicators["q_offline"].counts(procedures) & y.counts(procedures)
    xs = grid.sums(Measured(charted & x.counts(procedures), x.measure(procedures)))
    ys = grid.sums(Measured(charted, y.measure(procedures)))
    volumes = grid.sums(selection.indicators["video_share"].of(procedures))  # It leaves none out.

    def points(subjects: Iterable[Physician | Site], ids: list[int], axis: int) -> list[Point]:
        added = (as_sums(sums.sum(axis)) for sums in (xs, ys, volumes))
        homes = [grid.labels[own[:, 0].argmax()] for own in ys] if axis else ids
        found = dict(zip(ids, zip(homes, *added, strict=True), strict=True))
        made = []
        for subject in subjects:
            site_id, x_sums, y_sums, volume = found[subject.pk]
            if x_sums.n:
                figures = plain_figure(x, x_sums), plain_figure(y, y_sums)
                made.append(Point(subject.pk, subject.name, site_id, *figures, y_sums.n / volume.n))
        return made

    physicians = points(Physician.objects.filter(pk__in=grid.physicians), grid.physicians, axis=1)
    sites = points(Site.objects.filter(pk__in=grid.labels), grid.labels, axis=0)
    steady = [point for point in physicians if point.x.n >= FEWEST_TO_CORRELATE]
    rows = np.isin(grid.physicians, [point.id for point in steady])
    return Comparison(
        physicians,
        sites,
        pearson(*np.array([(p.x.value, p.y.value) for p in steady], float).reshape(-1, 2).T),
        _within_sites(xs[rows], ys[rows]),
    )


def _within_sites(xs: Numbers, ys: Numbers) -> Estimate:
    """The correlation once each procedure is measured from the mean of its own site."""

    def excess(sums: Numbers) -> Numbers:
        n, total = sums[..., 0], sums[..., 1]
        of_sites = total.sum(axis=0) / np.maximum(n.sum(axis=0), 1)
        by_physician: Numbers = (total - n * of_sites).sum(axis=1) / n.sum(axis=1)
        return by_physician

    sites = int(ys[..., 0].any(axis=0).sum())
    return pearson(excess(xs), excess(ys), means_removed=max(sites, 1))


def _by_q_offline(selection: Selection) -> Columns:
    indicators = selection.indicators
    charted = counted_in(selection.columns, indicators["q_offline"], indicators["ppc"])
    return charted.take(np.argsort(charted["score__q_offline"], kind="stable"))


def _bounds(count: int, number: int) -> slice:
    return slice(count * (number - 1) // _FIFTHS, count * number // _FIFTHS)


def fifths_of(selection: Selection) -> list[Fifth]:
    """Kligvasser et al., Fig. 5. Empty with fewer than five procedures."""
    ordered = _by_q_offline(selection)
    rows = np.column_stack([ordered["score__q_offline"], ordered["polyps"]])
    if len(rows) < _FIFTHS:
        return []
    fifths = []
    for number in range(1, _FIFTHS + 1):
        q, polyps = rows[_bounds(len(rows), number)].T
        sums = Sums(len(polyps), float(polyps.sum()), float(polyps @ polyps))
        ppc = plain_figure(selection.indicators["ppc"], sums)
        fifths.append(Fifth(number, float(q[0]), float(q[-1]), ppc))
    return fifths


def in_fifth(selection: Selection, number: int) -> Columns:
    ordered = _by_q_offline(selection)
    return ordered.take(np.arange(len(ordered))[_bounds(len(ordered), number)])
