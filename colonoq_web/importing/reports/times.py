"""A row's clock times as its start, its end and its withdrawal.

Times are typed in a hurry, and nothing else depends on them. So one that cannot be right is left
unknown, with a note, and never stops an import.
"""

from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any

from django.utils import timezone

from colonoq_web.accounts.names import means_unknown
from colonoq_web.importing.cells.clocks import DAY_S, HALF_DAY_S, HOUR_S, Clock, parse_clock
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.examinations import EXAMINATION, is_combined
from colonoq_web.importing.reports.procedure_columns import CLOCKS
from colonoq_web.importing.sheet import listed, quoted
from colonoq_web.procedures.models.procedure import TIMES, implied_times

_LONGEST_EXAMINATION_S = 6 * HOUR_S
_LONGEST_WITHDRAWAL_S = 4 * HOUR_S
_LONGEST_FROM_MIDNIGHT_S = 2 * HOUR_S
# Without AM or PM, lists run from 6:00 to 5:59.
_AFTERNOON_S = range(HOUR_S, 6 * HOUR_S)
_FEWEST_PADDED_AFTERNOONS = 3
_FEWEST_TO_BE_A_DEFAULT = 10
_EPOCH = date(1970, 1, 1)

_IMPOSSIBLE = "Times that cannot be right are left unknown"
_COMBINED = "A combined examination's times may be the whole visit's, so they give no withdrawal"
_AFTERNOON = "Times from 1:00 to 5:59 have no AM or PM, and are read as in the afternoon"

_Instant = int  # seconds since 1970


class Times:
    def __init__(self, table: Table) -> None:
        self._table, self._columns = table, table.by_field
        self._zone = timezone.get_current_timezone()
        self._midnight = cache(self._steady_midnight)
        self._is_combined = cache(is_combined)
        self._noted: dict[str, list[int]] = defaultdict(list)  # rows, by what is said of them
        self._clocks = {name: self._read(name) for name in CLOCKS if name in self._columns}
        if beside_dates := self._beside_dates():
            self._clocks["performed_on"] = beside_dates
        self._at = {name: self._columns[name].index for name in self._clocks}
        self._gives_withdrawals = {"cecum_at", "ended_at"} <= self._clocks.keys()
        every = [clock for each in self._clocks.values() for clock in each.values() if clock]
        self._is_12_hour = not any(
            (clock.seconds >= 13 * HOUR_S or 0 < clock.seconds < HOUR_S) and not clock.has_half
            for clock in every
        )
        early = [each for each in every if each.lacks_half and each.seconds in _AFTERNOON_S]
        has_mornings = any(6 * HOUR_S <= each.seconds < HALF_DAY_S for each in every)
        # A lone 02:30 is a night's emergency.
        self._has_afternoons = self._is_12_hour and (
            not all(each.padded for each in early)
            or (has_mornings and len(early) >= _FEWEST_PADDED_AFTERNOONS * len(self._clocks))
        )

    def _read(self, name: str) -> dict[str, Clock | None]:
        column = self._columns[name]
        clocks = {
            text: parse_clock(text) for text in {r[1][column.index] for r in self._table.rows}
        }
        unread = {text for text, clock in clocks.items() if not (clock or means_unknown(text))}
        if unread and name != "performed_on":
            rows = [number for number, cells in self._table.rows if cells[column.index] in unread]
            self._noted[f"{quoted(column.heading)} is left unknown where it has no time"] = rows
        return clocks

    def _beside_dates(self) -> dict[str, Clock | None]:
        """The times in the date column, unless they are what a system puts after every date."""
        if "performed_on" not in self._columns:
            return {}
        clocks = self._read("performed_on")
        timed = {text: clock for text, clock in clocks.items() if clock and clock.seconds}
        index = self._columns["performed_on"].index
        times = [
            timed[cells[index]].seconds for _, cells in self._table.rows if cells[index] in timed
        ]
        if not times or (len(set(times)) <= 2 and len(times) >= _FEWEST_TO_BE_A_DEFAULT):
            return {}
        return {text: timed.get(text) for text in clocks}

    def fill_in(self, row: int, cells: list[str], values: dict[str, Any], day: date) -> None:
        if not self._clocks:
            return
        clocks = {name: self._clocks[name][cells[index]] for name, index in self._at.items()}
        start, cecum, end = self._instants(row, clocks, day)
        if "started_at" in clocks or "performed_on" in clocks:
            values["started_at"] = None if start is None else datetime.fromtimestamp(start, UTC)
        if "ended_at" in clocks:
            values["ended_at"] = None if end is None else datetime.fromtimestamp(end, UTC)
        if self._gives_withdrawals and values.setdefault("withdrawal_min", None) is None:
            kind = self._columns.get(EXAMINATION)
            if cecum is None or end is None:
                return
            if kind and self._is_combined(cells[kind.index]):
                self._noted[_COMBINED].append(row)
            else:
                values["withdrawal_min"] = (end - cecum) / 60

    def _instants(
        self, row: int, clocks: dict[str, Clock | None], day: date
    ) -> tuple[_Instant | None, _Instant | None, _Instant | None]:
        """Of the start, the cecum and the end. Each that is known follows the one before."""
        at_start, at_cecum, at_end = map(clocks.get, CLOCKS)
        # Systems write 00:00 for no time.
        if at_start and not at_start.seconds:
            at_start = (
                at_start if at_end and 0 < at_end.seconds < _LONGEST_FROM_MIDNIGHT_S else None
            )
        is_booked = not at_start  # The date's time may be that of the appointment.
        at_start = at_start or clocks.get("performed_on")
        start = self._first(row, at_start, day)
        cecum = end = None
        if at_start and start is not None:
            end = self._after(start, at_end, day, _LONGEST_EXAMINATION_S)
            # In the hour that is repeated, the shorter examination is the likelier.
            if end and start + HOUR_S in self._candidates(at_start, day, at_start.seconds):
                start += HOUR_S * (start + HOUR_S < end)
            cecum = self._after(start, at_cecum, day, _LONGEST_EXAMINATION_S)
        if start is None or (at_cecum and cecum is None and (end is None or is_booked)):
            alone = self._first(row, at_cecum, day) if at_cecum and at_cecum.seconds else None
            after = alone and self._after(alone, at_end, day, _LONGEST_WITHDRAWAL_S)
            if after:
                start, cecum, end = None, alone, after
            elif start is None and not alone and at_end and at_end.seconds:
                end = self._first(row, at_end, day)
            elif start is None:
                cecum = alone
        if cecum is not None and end is not None and not 0 < end - cecum <= _LONGEST_WITHDRAWAL_S:
            cecum = None
        if end == start:
            end = None
        for clock, instant in ((at_start, start), (at_cecum, cecum), (at_end, end)):
            if instant is None and clock and clock.seconds:
                self._noted[_IMPOSSIBLE].append(row)
                break
        return start, cecum, end

    def _first(self, row: int, clock: Clock | None, day: date) -> _Instant | None:
        """On the procedure's own day."""
        if clock is None or (on := _day_of(clock, day)) is None:
            return None
        seconds = clock.seconds
        if self._has_afternoons and clock.lacks_half and seconds in _AFTERNOON_S:
            self._noted[_AFTERNOON].append(row)
            seconds += HALF_DAY_S
        instant = self._candidates(clock, on, seconds)[0]
        if clock.utc_offset_s is not None:
            on = datetime.fromtimestamp(instant, self._zone).date()
        return instant if on == day else None

    def _after(
        self, earlier: _Instant, clock: Clock | None, day: date, most_s: int
    ) -> _Instant | None:
        """The clock may have passed noon or midnight meanwhile."""
        if clock is None or (on := _day_of(clock, day)) is None:
            return None
        turn = HALF_DAY_S if self._is_12_hour and clock.lacks_half else DAY_S
        for seconds in range(clock.seconds % turn, 2 * DAY_S if on == day else DAY_S, turn):
            for instant in self._candidates(clock, on, seconds):
                if 0 <= instant - earlier <= most_s:
                    return instant
        return None

    def _candidates(self, clock: Clock, day: date, seconds: int) -> tuple[_Instant, ...]:
        """Two in the hour that is repeated when summer time ends."""
        if clock.utc_offset_s is not None:
            return ((day - _EPOCH).days * DAY_S + seconds - clock.utc_offset_s,)
        if (midnight := self._midnight(day)) is not None:
            return (midnight + seconds,)
        shown = self._local_midnight(day) + timedelta(seconds=seconds)
        return tuple(int(shown.replace(fold=fold).timestamp()) for fold in (0, 1))

    def _local_midnight(self, day: date) -> datetime:
        return datetime(day.year, day.month, day.day, tzinfo=self._zone)

    def _steady_midnight(self, day: date) -> _Instant | None:
        """None if the clocks change on this day or the next."""
        midnight = self._local_midnight(day)
        is_steady = midnight.utcoffset() == (midnight + timedelta(days=2)).utcoffset()
        return int(midnight.timestamp()) if is_steady else None

    def notes(self) -> list[str]:
        said = [f"{what}: {listed(sorted(set(rows)))}." for what, rows in self._noted.items()]
        if self._gives_withdrawals:
            cecum, end = (quoted(self._columns[name].heading) for name in CLOCKS[1:])
            given = self._columns.get("withdrawal_min")
            unless = f", where {quoted(given.heading)} is empty" if given else ""
            said.insert(0, f"The withdrawal is the time from {cecum} to {end}{unless}.")
        return said


def _day_of(clock: Clock, day: date) -> date | None:
    """None if the clock has a date, and it is not the procedure's or the next."""
    if not clock.days or day in clock.days:
        return day
    near = (1, -1) if clock.utc_offset_s is not None else (1,)
    return next((each for n in near if (each := day + timedelta(days=n)) in clock.days), None)


def outdated_times(given: dict[str, Any], before: dict[str, Any]) -> dict[str, None]:
    """The stored times that the file leaves alone, though they no longer fit its date or times."""
    if (given.get("started_at") is None) != (given.get("ended_at") is None):
        start, end = (given.get(name, before[name]) for name in TIMES)
        if start and end and not 0 < (end - start).total_seconds() < DAY_S:
            return {name: None for name in TIMES if name not in given}
    return implied_times(given, before)
