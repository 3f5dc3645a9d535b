"""The usual periods of an audit, and how a figure has changed since the period before."""

import calendar
import math
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple

from django.utils import timezone

from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import LEAST_RELATIVE_SPREAD
from colonoq_web.audit.verdicts import Figure

_DAY = timedelta(days=1)
_FEWEST_COMPARED = 10
_LEAST_TYPED_SHARE = 0.75


class Period(NamedTuple):
    first_day: date
    last_day: date

    @property
    def whole_months(self) -> int:
        """How many calendar months it is, or 0 if it starts or ends within one."""
        after = self.last_day + _DAY if self.last_day < date.max else date.max
        if self.first_day.day != 1 or after.day != 1:
            return 0
        return 12 * (after.year - self.first_day.year) + after.month - self.first_day.month

    @property
    def has_a_before(self) -> bool:
        """False only for a period that reaches back towards the year 1."""
        return self.first_day.toordinal() > (self.last_day - self.first_day).days + 366

    @property
    def before(self) -> "Period":
        """As long as this one, and just before it."""
        if months := self.whole_months:
            return months_ending(self.first_day - _DAY, months)
        return Period(
            self.first_day - (self.last_day - self.first_day) - _DAY, self.first_day - _DAY
        )

    def __str__(self) -> str:
        first, last, months = self.first_day, self.last_day, self.whole_months
        if not months:
            return f"{first} to {last}"
        if months == 1:
            return f"{first:%b %Y}"
        if first.year != last.year:
            return f"{first:%b %Y} to {last:%b %Y}"
        return str(first.year) if months == 12 else f"{first:%b} to {last:%b %Y}"


def months_ending(day: date, months: int) -> Period:
    """Whole months, of which the last holds this day."""
    year, month = divmod(12 * day.year + day.month - months, 12)
    last = day.replace(day=calendar.monthrange(day.year, day.month)[1])
    return Period(date(year, month + 1, 1), last)


def presets(today: date | None = None) -> dict[str, Period]:
    """By label. All have ended, so each can be signed off."""
    today = today or timezone.localdate()
    last_month = today.replace(day=1) - _DAY
    last_quarter = today.replace(month=today.month - (today.month - 1) % 3, day=1) - _DAY
    return {
        "Last month": months_ending(last_month, 1),
        "Last quarter": months_ending(last_quarter, 3),
        "Last 12 months": months_ending(last_month, 12),
    }


def during(selection: Selection, period: Period) -> Selection:
    return replace(selection, first_day=period.first_day, last_day=period.last_day)


def year_behind(selection: Selection) -> Period | None:
    """The twelve months that end with a shorter period, which is too short for most verdicts."""
    first, last = selection.first_day, selection.last_day
    if not (first and last and Period(first, last).has_a_before):
        return None
    year = months_ending(last, 12)._replace(last_day=last)
    return year if year.first_day < first else None


def latest_period(selection: Selection) -> Period | None:
    """What a change is measured over: the selected period, or the last year of an open one."""
    first, last = selection.first_day, selection.last_day
    if first and last:
        span = Period(first, last)
    elif len(days := selection.columns["performed_on"]):
        last = last or date.fromordinal(int(days.max()))
        span = Period(first, last) if first else months_ending(last, 12)
        span = span._replace(last_day=min(span.last_day, selection.last_day or date.max))
    else:
        return None
    return span if span.has_a_before else None


def is_mostly_left_empty(figure: Figure) -> bool:
    """A mean has no range, but whoever types the times could type only the long ones."""
    is_typed = figure.key == "reported_withdrawal_min"
    return is_typed and figure.n < _LEAST_TYPED_SHARE * figure.eligible


def _least_margin(figure: Figure) -> float:
    """Times that are typed in whole minutes may all agree, and have an interval of no width."""
    if figure.unit != "minutes" or figure.value is None:
        return 0
    return 1.96 * LEAST_RELATIVE_SPREAD * figure.value / math.sqrt(figure.n)


@dataclass(frozen=True)
class Change:
    before: Figure
    now: Figure

    @property
    def obstacle(self) -> str:
        """Why the two cannot be compared, or empty."""
        for each in (self.before, self.now):
            if each.shown_range or each.is_undecided or is_mostly_left_empty(each):
                return "Too much is unknown"
        return "Too few procedures" if min(self.before.n, self.now.n) < _FEWEST_COMPARED else ""

    @property
    def difference(self) -> float | None:
        before, now = self.before.value, self.now.value
        return None if before is None or now is None or self.obstacle else now - before

    @property
    def is_beyond_chance(self) -> bool:
        """By Newcombe's interval for a difference, whichever way the unknown outcomes fall."""
        if not (difference := self.difference):
            return False
        lower, upper = (self.before, self.now) if difference > 0 else (self.now, self.before)
        if None in (lower.high, upper.low):
            return False
        assert lower.value is not None and lower.high is not None  # noqa: PT018
        assert upper.value is not None and upper.low is not None  # noqa: PT018
        least = (upper.unknown_range or (upper.value,))[0]
        most = (lower.unknown_range or (lower.value,))[-1]
        margin = math.hypot(
            max(upper.value - upper.low, _least_margin(upper)),
            max(lower.high - lower.value, _least_margin(lower)),
        )
        return least - most > margin

    @property
    def text(self) -> str:
        if (difference := self.difference) is None:
            return ""
        size = f"{100 * abs(difference):.1f}" if self.now.unit == "%" else f"{abs(difference):.2f}"
        if not float(size):
            return "No change"
        return f"{'Up' if difference > 0 else 'Down'} {size}{' points' * (self.now.unit == '%')}"
