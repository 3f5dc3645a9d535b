"""Inspection against detection: the scatter of physicians and sites, and the paper's fifths."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from colonoq_web.accounts.models import Site
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns, Numbers
from colonoq_web.audit.selection import Selection, counted_in
from colonoq_web.audit.statistics.intervals import Estimate, Sums, pearson
from colonoq_web.audit.tallies import Tally, as_tallies, by_physician_and_site, known_among
from colonoq_web.audit.verdicts import Figure, plain_figure
from colonoq_web.procedures.models import Physician

# The first of each is the default.
X_AXES = (
    "polyp_free_q_offline",
    "inspection_q_offline",
    "q_offline",
    "mean_q",
    "scored_withdrawal_min",
)
Y_AXES = ("ppc", "adr")
PAPERS_X = "q_offline"
# A mean of fewer procedures is mostly noise, and would pull any correlation towards zero.
# Counts vary more between procedures than scores do.
FEWEST_ACROSS, FEWEST_UP = 5, 10
# Below this, a rate or count may mostly show which outcomes were left empty.
_LEAST_KNOWN_SHARE = 0.75
_WITHOUT_REMOVAL = ("polyp_free_q_offline", "inspection_q_offline")
_FIFTHS = 5


@dataclass(frozen=True)
class Point:
    id: int
    name: str
    site_id: int  # where most of its procedures were done
    x: Figure
    y: Figure
    coverage: float  # the share of its procedures that have a comparable score
    # Q_offline with removal included, to place a point that has scores but no x yet.
    stand_in: Figure | None

    @property
    def is_drawn(self) -> bool:
        return bool(self.y.n)

    @property
    def is_steady(self) -> bool:
        bounded = (each for each in (self.x, self.y) if each.unknown_range)
        enough_known = all(each.n >= _LEAST_KNOWN_SHARE * each.eligible for each in bounded)
        return self.x.n >= FEWEST_ACROSS and self.y.n >= FEWEST_UP and enough_known


@dataclass(frozen=True)
class Comparison:
    x: Indicator
    y: Indicator
    physicians: list[Point]
    sites: list[Point]
    correlation: Estimate
    within_sites: Estimate | None  # None if the correlation's physicians are at one site

    @property
    def is_the_papers(self) -> bool:
        return self.x.key == PAPERS_X

    @property
    def includes_removal(self) -> bool:
        return self.x.includes_removal or self.y.includes_removal


@dataclass(frozen=True)
class Fifth:
    number: int
    lowest_q: float
    highest_q: float
    ppc: Figure


def comparison_of(
    selection: Selection, x_key: str = X_AXES[0], y_key: str = Y_AXES[0]
) -> Comparison:
    """Each axis is that indicator over all that it counts, as withdrawal time is audited.

    The paper's version instead takes both axes from the same scored procedures.
    """
    indicators, procedures = selection.indicators, selection.columns
    x, y, q_offline = indicators[x_key], indicators[y_key], indicators["q_offline"]
    outcomes = [each.of(procedures) for each in (x, y, q_offline)]
    if x_key == PAPERS_X:
        both = x.counts(procedures) & y.counts(procedures)
        outcomes = [each.among(both) for each in outcomes]
    grid = by_physician_and_site(procedures)
    xs, ys, scores = (each.sums_on(grid) for each in outcomes)
    volumes = xs[..., 0].sum(axis=2)  # Every procedure has some part, if only that of the excluded.

    def points(subjects: Iterable[Physician | Site], ids: list[int], axis: int) -> list[Point]:
        added = (as_tallies(sums.sum(axis)) for sums in (xs, ys, scores))
        homes = [grid.labels[own.argmax()] for own in volumes] if axis else ids
        rows = zip(homes, volumes.sum(axis).tolist(), *added, strict=True)
        found, made = dict(zip(ids, rows, strict=True)), []
        for subject in subjects:
            site_id, volume, across, up, scored = found[subject.pk]
            stand_in = None
            if x_key in _WITHOUT_REMOVAL and scored.known.n and not across.known.n:
                stand_in = plain_figure(q_offline, scored)
            if (across.known.n and not across.is_unrecorded) or stand_in:
                figures = plain_figure(x, across), plain_figure(y, up)
                coverage = scored.known.n / volume
                made.append(Point(subject.pk, subject.name, site_id, *figures, coverage, stand_in))
        return made

    physicians = points(Physician.objects.filter(pk__in=grid.physicians), grid.physicians, axis=1)
    sites = points(Site.objects.filter(pk__in=grid.labels), grid.labels, axis=0)
    steady = [point for point in physicians if point.is_steady]
    rows = np.isin(grid.physicians, [point.id for point in steady])
    return Comparison(
        x,
        y,
        physicians,
        sites,
        pearson(*np.array([(p.x.value, p.y.value) for p in steady], float).reshape(-1, 2).T),
        _within_sites(known_among(xs[rows]), known_among(ys[rows])),
    )


def _within_sites(xs: Numbers, ys: Numbers) -> Estimate | None:
    """The correlation once each procedure is measured from the mean of its own site."""

    def excess(sums: Numbers) -> Numbers:
        n, total = sums[..., 0], sums[..., 1]
        of_sites = total.sum(axis=0) / np.maximum(n.sum(axis=0), 1)
        by_physician: Numbers = (total - n * of_sites).sum(axis=1) / n.sum(axis=1)
        return by_physician

    sites = int(ys[..., 0].any(axis=0).sum())
    return pearson(excess(xs), excess(ys), means_removed=sites) if sites > 1 else None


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
        ppc = plain_figure(selection.indicators["ppc"], Tally(sums))
        fifths.append(Fifth(number, float(q[0]), float(q[-1]), ppc))
    return fifths


def in_fifth(selection: Selection, number: int) -> Columns:
    ordered = _by_q_offline(selection)
    return ordered.take(np.arange(len(ordered))[_bounds(len(ordered), number)])
