"""An indicator: a value for each procedure, and why a procedure is not counted. See definitions.py.

Figures, the lists behind them and a procedure's own explanation all come from one of these.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import numpy as np
from django.db.models import Case, Q, TextField, Value, When

from colonoq_web.audit.mirror.columns import Columns, Mask, Numbers
from colonoq_web.audit.statistics.intervals import Kind, Sums
from colonoq_web.audit.tallies import Outcomes, Part, Tally

# A condition and its reason. An unknown value matches no condition, so an unknown age or indication
# keeps a procedure in.
Reason = tuple[Q, str]
Measure = Callable[[Columns], Numbers]
Unit = Literal["%", "Q-minutes", "minutes", ""]

# The built-in indicators. The guideline's come first, since they are what a meeting asks about.
DISPLAY_ORDER = (
    "adr",
    "adr_positive_test",
    "cecal_intubation",
    "adequate_preparation",
    "video_withdrawal_min",
    "reported_withdrawal_min",
    "serrated_rate",
    "apc",
    "ppc",
    "pdr",
    "q_offline",
    "inspection_q_offline",
    "polyp_free_q_offline",
    "mean_q",
    "scored_withdrawal_min",
    "video_share",
)
ADR_COHORTS = ("adr", "adr_positive_test")
# A count has no ceiling. This is more than a procedure with any polyp has on average.
POLYPS_AT_BEST = 3


@dataclass(frozen=True)
class Indicator:
    key: str
    label: str
    meaning: str
    kind: Kind
    unit: Unit
    measure: Measure
    exclusions: tuple[Reason, ...] = ()
    unknowns: tuple[Reason, ...] = ()  # why an eligible procedure has no outcome
    target_kind: str | None = None
    primary: bool = False  # whether being below needs attention
    pending: Q | None = None  # those of the unknown that await pathology
    recorded: Q | None = None  # one such procedure shows that its site records the outcome
    unrecorded_at: tuple[int, ...] = ()  # the sites that do not
    # Whether it cannot exceed the polyp rate, so that few polyps show it low even at those sites.
    bounded_by_polyps: bool = False
    seldom_known: bool = False  # whether it is usual to know it for a few procedures only
    includes_removal: bool = False  # whether finding polyps moves it by itself
    most: float = float("inf")
    higher_is_better: bool = True
    local_target: float | None = None  # Only a local measure has a target of its own.
    # Of a local measure: the sites that record it, each with the day on which it began.
    began: tuple[tuple[int, date], ...] | None = None

    @property
    def local(self) -> bool:
        return self.local_target is not None

    def counts(self, procedures: Columns) -> Mask:
        return ~_meeting_any(procedures, (*self.exclusions, *self.unknowns))

    def of(self, procedures: Columns) -> Outcomes:
        unknown = _meeting_any(procedures, self.unknowns)
        parts = np.int8(Part.KNOWN) + unknown  # or MISSING
        if self.pending:
            parts[procedures.matching(self.pending)] = Part.PENDING
        if self.unrecorded_at:
            there = procedures.matching(Q(site__in=self.unrecorded_at))
            parts[there], parts[there & unknown] = Part.IMPLIED, Part.UNRECORDED
        if self.began is not None:
            parts[_before(self.began, procedures)] = Part.UNASKED
        values = self.measure(procedures)
        if self.kind == "rate":
            values = np.maximum(values, unknown)
        elif self.kind == "count":
            values = values.copy()
            values[unknown] = np.nan_to_num(procedures["polyps"][unknown], nan=POLYPS_AT_BEST)
        else:
            values = np.fmax(values, 0) * ~unknown  # None is negative, so fmax only clears NaN.
        counted = ~_meeting_any(procedures, self.exclusions)
        return Outcomes(parts * counted, values, self.kind == "rate")

    def bounds(self, tally: Tally) -> tuple[Sums, Sums]:
        """The lowest and the highest that the unknown could make it. A mean leaves them out."""
        if self.kind == "mean" or not tally.unknown.n:
            return tally.known, tally.known
        return tally.at_worst, tally.at_best

    def reason(self) -> Case:
        """Why a procedure is not counted, or NULL if it is."""
        reasons = [*self.exclusions]
        if self.unrecorded_at:
            unrecorded = Q(site__in=self.unrecorded_at) & self._unknown
            reasons.append((unrecorded, "Its site does not record this."))
        if self.began is not None:
            since = [Q(site=site, performed_on__gte=day) for site, day in self.began]
            unasked = ~any_of(since) if since else Q(pk__isnull=False)
            reasons.append((unasked, "Its site did not record this at the time."))
        if self.pending:
            reasons.append((self.pending, "Its pathology has not been entered yet."))
        cases = [When(when, then=Value(reason)) for when, reason in (*reasons, *self.unknowns)]
        return Case(*cases, default=None, output_field=TextField())

    @property
    def _unknown(self) -> Q:
        return any_of(condition for condition, _ in self.unknowns)

    def in_installation(self, sites_with: Callable[[Q], set[int]]) -> "Indicator":
        """With `unrecorded_at` filled in, or polyp-free procedures would make it 0% there."""
        if not self.recorded:
            return self
        # Where no polyp was ever found, nothing is lacking.
        in_need = sites_with(self._unknown if self.bounded_by_polyps else Q())
        sites = in_need - sites_with(self.recorded)
        return replace(self, unrecorded_at=tuple(sorted(sites)))


def any_of(conditions: Iterable[Q]) -> Q:
    return Q(*conditions, _connector=Q.OR)


def _meeting_any(procedures: Columns, reasons: tuple[Reason, ...]) -> Mask:
    met = np.zeros(len(procedures), bool)
    for condition, _ in reasons:
        met |= procedures.matching(condition)
    return met


def _before(began: tuple[tuple[int, date], ...], procedures: Columns) -> Mask:
    sites = procedures["site"].astype(np.intp)
    first_days = np.full(max([sites.max(initial=0), *dict(began)]) + 1, np.inf)
    for site, day in began:
        first_days[site] = day.toordinal()
    return procedures["performed_on"] < first_days[sites]


def display_place(key: str, label: str) -> tuple[int, str]:
    """To sort by: the built-in indicators, and then the local measures by name."""
    place = DISPLAY_ORDER.index(key) if key in DISPLAY_ORDER else len(DISPLAY_ORDER)
    return place, label.casefold()
