"""Each concept's share of the mucosa seen, over many procedures. Each procedure weighs the same."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

import numpy as np
from django.db.models import Q

from colonoq_web.analysis.models.mucosa import SHARE_FIELDS
from colonoq_web.analysis.mucosa.concept_sets import (
    LEAST_SHOWN_SHARE,
    Concept,
    NamedSet,
    active_set,
)
from colonoq_web.analysis.scoring.active_model import BY_AN_EARLIER_RULE
from colonoq_web.audit.mirror.columns import Columns, Numbers
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import Estimate, mean_interval
from colonoq_web.audit.tallies import as_sums, by_physician_and_site, sums_in


@dataclass(frozen=True)
class MeanShares:
    concept_set: NamedSet
    procedures: int
    shares: list[tuple[Concept, Estimate]]  # in the set's order; none without procedures


class MucosaSums:
    def __init__(self, selection: Selection) -> None:
        self.concept_set = named = active_set()
        procedures, shares = shares_of(selection, named, named.shown)
        self._grid = grid = by_physician_and_site(procedures)
        self._physicians = np.array(grid.physicians)
        self._sums = np.zeros((*grid.shape, len(shares), 3))
        for concept, each in enumerate(shares):
            sums = sums_in(grid.cells, prod(grid.shape), each)
            self._sums[:, :, concept] = sums.reshape(*grid.shape, 3)

    def of_all(self) -> MeanShares:
        return self._means(self._sums)

    def of_physician(self, physician_id: int | None) -> MeanShares:
        return self._means(self._sums[self._physicians == physician_id])

    def of_site(self, site_id: int | None) -> MeanShares:
        return self._means(self._sums[:, [where == site_id for where in self._grid.labels]])

    def _means(self, cells: Numbers) -> MeanShares:
        if not cells.size:
            return MeanShares(self.concept_set, 0, [])
        means = [mean_interval(sums, most=1.0) for sums in as_sums(cells.sum(axis=(0, 1)))]
        shares = list(zip(self.concept_set.shown, means, strict=True))
        return MeanShares(self.concept_set, means[0].n, shares)


def shares_of(
    selection: Selection, named: NamedSet, concepts: list[Concept]
) -> tuple[Columns, list[Numbers]]:
    """The procedures behind the means, and each concept's share in them.

    Without a known withdrawal the frames may show the insertion, so they stay out. An earlier
    rule may have taken another organ for the colon.
    """
    procedures = selection.columns.where(Q(score__comparable=True) & ~BY_AN_EARLIER_RULE)
    rows = selection.mirror().shares.where(Q(concept_set=named.name))
    shown, ids = _shown(rows, named), rows["procedure"].astype(int)
    wanted = np.isin(ids, procedures["pk"].astype(int)) & (shown >= LEAST_SHOWN_SHARE)
    kept = np.flatnonzero(wanted)
    # Both are in the order of the procedures' ids, and a procedure has one row in a set.
    return (
        procedures.where(np.isin(procedures["pk"].astype(int), ids[kept])),
        [_total(rows, concept.clusters)[kept] / shown[kept] for concept in concepts],
    )


def _shown(rows: Columns, named: NamedSet) -> Numbers:
    """A row adds up to 1, and the hidden clusters are usually the fewer to add."""
    hidden = [cluster for each in named.concepts if each.hidden for cluster in each.clusters]
    return 1 - _total(rows, hidden)


def _total(rows: Columns, clusters: Iterable[int]) -> Numbers:
    return sum((rows[SHARE_FIELDS[cluster]] for cluster in clusters), np.zeros(len(rows)))
