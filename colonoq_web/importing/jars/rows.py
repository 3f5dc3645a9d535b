"""The rows of a laboratory's file as reports, each with the last word on each of its jars."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from enum import IntEnum
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from colonoq_web.accounts.names import name_key, names_nothing
from colonoq_web.importing.cells import dates
from colonoq_web.importing.cells.values import parse_reference
from colonoq_web.importing.diagnoses import Diagnoses
from colonoq_web.importing.jars.columns import FIELDS, LABEL
from colonoq_web.importing.reader import Table
from colonoq_web.importing.sheet import Remedy, listed, quoted
from colonoq_web.procedures.findings import Entry, version_of
from colonoq_web.procedures.laboratory import Heading
from colonoq_web.procedures.models import FindingKind, Histology
from colonoq_web.procedures.patients import patient_digest

_DATES = ("collected_on", "received_on", "reported_on")
_LABEL_FIRST = re.compile(r"([A-Z]|\d\d?)[.):] +(?=\w)")
_SIZE = re.compile(r"(\d{1,2}(?:[.,]\d+)?|[12]\d\d) ?(?:mm)?", re.ASCII)
_JAR, _OUTSIDE = FindingKind.JAR.value, Histology.OUTSIDE.value


class _Status(IntEnum):
    """A higher one is the later word."""

    PRELIMINARY = 0
    FINAL = 1
    AMENDED = 2
    CANCELLED = 3


_STATUSES = {
    _Status.CANCELLED: r"cancel|in error|withdrawn|deleted|void|^x$",
    _Status.PRELIMINARY: r"prelim|provisional|interim|pending|in progress|draft|^p$"
    r"|\b(not |un)(final|signed|verified|authori)",
    _Status.AMENDED: r"amend|correct|revised|^c$",
}


class _Cells(NamedTuple):
    """A row's texts, in the order of FIELDS."""

    reference: str
    site: str
    patient: str
    collected_on: str
    received_on: str
    reported_on: str
    case: str
    label: str
    place: str
    specimen: str
    diagnosis: str
    addendum: str
    status: str
    size_mm: str


class _Said(NamedTuple):
    """What one row says of its jar."""

    label: str
    place: str
    texts: tuple[str, ...]
    size_mm: float | None
    reported_on: date | None
    status: _Status


Reports = dict[Heading, list[Entry]]


class Rows:
    """Making one reads the table, and adds to its problems and notes."""

    def __init__(self, table: Table, site: str, date_order: str) -> None:
        self._table = table
        columns = table.by_field
        # A field that the file lacks reads the empty cell that is added to each row.
        pick = itemgetter(*(columns[name].index if name in columns else -1 for name in FIELDS))
        self._rows = [(number, _Cells(*pick([*cells, ""]))) for number, cells in table.rows]
        self._continue_reports()
        self._site = site
        self._days = self._read_dates(date_order)
        self._references = self._read_references()
        self.sites = Counter(cells.site or site for _, cells in self._rows)
        self.diagnoses = Counter[tuple[str, str]]()  # with their places

    def _continue_reports(self) -> None:
        """Many exports name the examination beside its first jar only."""
        continued, shared = [], _Cells._fields.index("label")
        for index, (number, cells) in enumerate(self._rows):
            if index and not any(cells[:shared]):
                before = self._rows[index - 1][1]
                if _follows(_label_of(cells), _label_of(before)):
                    self._rows[index] = number, _Cells(*before[:shared], *cells[shared:])
                    continued.append(number)
        if continued:
            self._table.notes.append(f"Read as further jars of the row above: {listed(continued)}.")

    def _read_dates(self, order: str) -> dict[str, date]:
        table = self._table
        first: dict[str, tuple[int, str]] = {}
        for name in (each for each in _DATES if each in table.by_field):
            for number, cells in self._rows:
                first.setdefault(getattr(cells, name), (number, name))
        texts = [text for text in first if not names_nothing(text)]
        try:
            table.date_order = order = order or dates.settle_order(texts)
        except dates.AmbiguousDatesError as error:
            table.refuse(*first[error.text], str(error), Remedy.DATE_ORDER)
            return {}
        days = {}
        for text in texts:
            try:
                days[text] = dates.parse_date(text, order)
            except ValueError as error:
                table.refuse(*first[text], str(error))
        if (example := dates.example_of(order, texts)) in days:
            day = dates.spelled(days[example])
            table.notes.append(f"Dates are read so that {quoted(example)} is {day}.")
        return days

    def _read_references(self) -> dict[str, str]:
        found = {"": ""}
        for number, cells in self._rows:
            if (text := cells.reference) not in found:
                found[text] = ""
                try:
                    found[text] = "" if names_nothing(text) else parse_reference(text)[:100]
                except ValueError as error:
                    self._table.refuse(number, "reference", str(error))
        return found

    def reports(
        self, site_texts: set[str], site_id: int, *, by_patient: bool, diagnoses: Diagnoses
    ) -> Reports:
        """Those of one site, which the file may spell in several ways."""
        digest: Callable[[str], str] = cache(lambda number: patient_digest(site_id, number))
        headings: dict[tuple[object, ...], Heading] = {}
        said: dict[Heading, list[_Said]] = defaultdict(list)
        for number, cells in self._rows:
            if (cells.site or self._site) not in site_texts:
                continue
            day = self._days.get(cells.collected_on) or self._days.get(cells.received_on)
            patient = digest(cells.patient) if by_patient and cells.patient and day else ""
            reference, case = self._references[cells.reference], _case_of(cells.case)
            if patient:  # A patient's two examinations each have a jar A.
                case = case or str(day)
            elif not (reference or case):
                case = f"row {number} ({version_of(*cells[_Cells._fields.index('label') :])[:4]})"
            heading = Heading(reference, patient, day, case)
            said[headings.setdefault(heading.identity, heading)].append(self._said(cells))
        return {
            heading: [self._entry(each, site_id, heading.case, diagnoses) for each in _jars(rows)]
            for heading, rows in said.items()
        }

    def _said(self, cells: _Cells) -> _Said:
        both = cells.place and cells.specimen
        place = f"{cells.place}; {cells.specimen}" if both else cells.place or cells.specimen
        texts = (cells.diagnosis, cells.addendum) if cells.addendum else (cells.diagnosis,)
        reported_on, status = self._days.get(cells.reported_on), _status_of(cells.status)
        return _Said(_label_of(cells), place, texts, _size_of(cells.size_mm), reported_on, status)

    def _entry(self, said: _Said, site_id: int, case: str, diagnoses: Diagnoses) -> Entry:
        has_result = said.status in (_Status.FINAL, _Status.AMENDED)
        texts = said.texts if has_result else ("",)
        self.diagnoses[said.place, texts[0]] += 1
        entry = diagnoses.entry(
            site_id,
            kind=_JAR,
            label=said.label,
            place_text=said.place,
            diagnosis=texts[0],
            additions=texts[1:],
            size_mm=said.size_mm,
            case=case,
            reported_on=said.reported_on,
            from_file=True,
        )
        if said.status == _Status.CANCELLED:
            return entry._replace(histology=_OUTSIDE, version=version_of("cancelled", said.place))
        return entry


def _jars(rows: list[_Said]) -> list[_Said]:
    """One for each jar of a report, which a file may hold as it was at several times."""
    if len(rows) == 1:
        return rows
    versions: dict[tuple[str, str], list[_Said]] = defaultdict(list)
    for row in rows:
        versions[row.label, name_key(row.place)].append(row)
    jars = []
    for (label, _), each in versions.items():
        last = _last_of(each)
        if label:
            texts = tuple(dict.fromkeys(text for row in last for text in row.texts))
            last = [last[0]._replace(texts=texts)]
        jars += last
    # One letter at two places is two jars, unless one row amends the other.
    by_label: dict[str, list[_Said]] = defaultdict(list)
    for jar in jars:
        by_label[jar.label].append(jar)
    settled = by_label.pop("", [])
    for each in by_label.values():
        amended = [jar for jar in each if jar.status == _Status.AMENDED]
        kept = amended if len(amended) == 1 else each
        settled += [jar._replace(label="") for jar in kept] if kept[1:] else kept
    return settled


def _last_of(rows: list[_Said]) -> list[_Said]:
    """Several, where neither the date nor the status tells."""
    dated = all(row.reported_on for row in rows)

    def order(row: _Said) -> tuple[object, ...]:
        return (row.status > _Status.PRELIMINARY, dated and row.reported_on, row.status)

    last = max(map(order, rows))
    return [row for row in rows if order(row) == last]


def _label_of(cells: _Cells) -> str:
    if cells.label:
        return _plain_label(cells.label)
    written = _LABEL_FIRST.match(cells.specimen or cells.place)
    return _plain_label(written[1]) if written else ""


@cache
def _plain_label(text: str) -> str:
    found = LABEL.fullmatch(text)
    return (found[1].upper().lstrip("0") or "0") if found and found[1] else ""


def _follows(label: str, before: str) -> bool:
    with suppress(ValueError):
        return int(label) == int(before) + 1
    return len(label) == len(before) == 1 and ord(label) == ord(before) + 1


def _case_of(text: str) -> str:
    return "" if not text or names_nothing(text) else name_key(text).upper()[:50]


@cache
def _status_of(text: str) -> _Status:
    fitting = (status for status, said in _STATUSES.items() if re.search(said, name_key(text)))
    return next(fitting, _Status.FINAL)


def _size_of(text: str) -> float | None:
    """No figure uses it, so one that cannot be read is unknown."""
    found = _SIZE.fullmatch(text) if text else None
    return float(found[1].replace(",", ".")) if found else None
