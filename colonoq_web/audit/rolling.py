"""Figures over a moving window of months, and their change since the period before.

One month is too few procedures to tell much. So both look back past the start of the selection.
"""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
from django.db.models import Q

from colonoq_web.audit.mirror.columns import Columns, Indices
from colonoq_web.audit.periods import Change, Period, latest_period, months_ending
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.tallies import Outcomes, as_tallies, known_among
from colonoq_web.audit.verdicts import Figure, judged_figure

WINDOWS = (3, 6, 12)  # in months
_FEWEST_MONTHS_SHOWN, _MOST_MONTHS_SHOWN = 12, 60
_FEWEST_FULL_WINDOWS = 4
# A window is widened until it usually holds this many known outcomes.
_ENOUGH = {"rate": 100, "count": 100, "mean": 30}


@dataclass(frozen=True)
class Window:
    period: Period
    figure: Figure


@dataclass(frozen=True)
class Rolling:
    months: int  # in each window
    windows: list[Window]  # one ends with each month


class History:
    """A selection's procedures, with the earlier ones that its trends and changes need."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.latest = latest_period(selection)
        self._outcomes: dict[str, Outcomes] = {}

    @cached_property
    def _shown(self) -> Period | None:
        """The months with which a window ends."""
        days = self.selection.columns["performed_on"]
        if not len(days):
            return None
        first, last = date.fromordinal(int(days.min())), date.fromordinal(int(days.max()))
        months = 12 * (last.year - first.year) + last.month - first.month + 1
        return months_ending(last, min(max(months, _FEWEST_MONTHS_SHOWN), _MOST_MONTHS_SHOWN))

    @cached_property
    def _months(self) -> list[date]:
        """The first day of each month that some window holds."""
        if not self._shown:
            return []
        count = self._shown.whole_months + max(WINDOWS) - 1
        return [months_ending(self._shown.last_day, n).first_day for n in range(count, 0, -1)]

    @cached_property
    def columns(self) -> Columns:
        starts = [*self._months[:1], *([self.latest.before.first_day] if self.latest else [])]
        if not (self.selection.first_day and starts):
            return self.selection.columns
        return replace(self.selection, first_day=min(*starts, self.selection.first_day)).columns

    @cached_property
    def _month_of(self) -> Indices:
        """From 1. Those before any window have 0."""
        firsts = [each.toordinal() for each in self._months]
        by_day = np.digitize(np.arange(firsts[0] - 1, firsts[-1] + 31), firsts)
        offsets = self.columns["performed_on"].astype(np.intp) - (firsts[0] - 1)
        month_of: Indices = by_day[np.clip(offsets, 0, len(by_day) - 1)]
        return month_of

    @cached_property
    def _period_of(self) -> Indices:
        """1 for the period before, 2 for the latest, and 0 for neither."""
        assert self.latest
        before, now = (
            self.columns.matching(Q(performed_on__gte=first, performed_on__lte=last))
            for first, last in (self.latest.before, self.latest)
        )
        return before + 2 * now.astype(np.intp)

    def _of(self, key: str) -> Outcomes:
        if key not in self._outcomes:
            self._outcomes[key] = self.selection.indicators[key].of(self.columns)
        return self._outcomes[key]

    def change(self, key: str) -> Change | None:
        if not self.latest:
            return None
        indicator = self.selection.indicators[key]
        tallies = as_tallies(self._of(key).sums_in(self._period_of, 3)[1:])
        return Change(*(judged_figure(self.selection, indicator, each) for each in tallies))

    def rolling(self, key: str, months: int | None = None) -> Rolling:
        indicator = self.selection.indicators[key]
        if not self._shown:
            return Rolling(months or WINDOWS[0], [])
        by_month = self._of(key).sums_in(self._month_of, len(self._months) + 1)[1:]
        if not (has_outcomes := known_among(by_month)[:, 0] > 0).any():
            return Rolling(months or WINDOWS[0], [])
        ends = list(range(max(WINDOWS), len(self._months) + 1))
        if months is None:
            known = known_among(by_month)[max(WINDOWS) - 1 :, 0]
            usual = float(np.mean(np.trim_zeros(known))) if known.any() else 0
            enough = (each for each in WINDOWS if each * usual >= _ENOUGH[indicator.kind])
            months = next(enough, WINDOWS[-1])
        begun = int(np.argmax(has_outcomes))
        ends = [end for end in ends if end > begun]
        # The first windows hold fewer months than they should, and swing for that reason alone.
        full = [end for end in ends if end - months >= begun]
        ends = full if len(full) >= _FEWEST_FULL_WINDOWS else ends
        tallies = as_tallies(np.stack([by_month[end - months : end].sum(axis=0) for end in ends]))
        windows = []
        for end, tally in zip(ends, tallies, strict=True):
            last = months_ending(self._months[end - 1], 1).last_day
            first = self._months[max(end - months, begun)]
            period = Period(first, min(last, self.selection.last_day or last))
            windows.append(Window(period, judged_figure(self.selection, indicator, tally)))
        return Rolling(months, windows)
