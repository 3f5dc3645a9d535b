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
from colonoq_web.importing.diagnoses import ADDENDUM, Diagnoses
from colonoq_web.importing.jars.columns import FIELDS, LABEL
from colonoq_web.importing.reader import Table
from colonoq_web.importing.sheet import Remedy, listed, quoted
from colonoq_web.procedures.laboratory import PERHAPS, Heading
from colonoq_web.procedures.models import FindingKind, Histology, ReportStatus
from colonoq_web.procedures.patients import patient_digest
from colonoq_web.procedures.revisions import Entry, version_of

_DATES = ("collected_on", "received_on", "reported_on")
_LABEL_FIRST = re.compile(r"([A-Z]|\d\d?)[.):] +(?=\w)")
_SIZE = re.compile(r"(\d{1,2}(?:[.,]\d+)?|[12]\d\d) ?(?:mm)?", re.ASCII)
_JAR, _OUTSIDE = FindingKind.JAR.value, Histology.OUTSIDE.value


class _Status(IntEnum):
    """A higher one is the later word."""

    PRELIMINARY = 0
    UNSTATED = 1
    FINAL = 2
    AMENDED = 3
    CANCELLED = 4
    ADDENDUM = 5  # which adds to the last word


_STATUSES = {
    _Status.CANCELLED: r"cancel|in error|withdrawn|deleted|void|^x$",
    _Status.PRELIMINARY: r"prelim|provisional|interim|pending|in progress|draft|^p$"
    r"|\b(not |un)(final|signed|verified|authori)",
    _Status.AMENDED: r"amend|correct|revised|^c$",
    _Status.ADDENDUM: r"addend|supplement|append|additional",
    _Status.FINAL: r"final|signed|verified|authori|complete|^f$",
}
_STORED_AS = {_Status[each.name]: each.value for each in ReportStatus}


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
            if not index or cells.reference or cells.patient:
                continue
            before = self._rows[index - 1][1]
            pairs = list(zip(cells[:shared], before[:shared], strict=True))
            if any(own and own != above for own, above in pairs):
                continue
            label, last = _label_of(cells), _label_of(before)
            if _case_of(cells.case) or (last and (len(label), label) > (len(last), last)):
                self._rows[index] = number, _Cells(*before[:shared], *cells[shared:])
                continued.append(number)
            elif before.reference and not (label and last):
                reference = before.reference.removesuffix(PERHAPS) + PERHAPS
                self._rows[index] = number, cells._replace(reference=reference, site=before.site)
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
            with suppress(ValueError):
                days[text] = dates.parse_date(text, order)
        if unread := sorted({first[text][0] for text in texts if text not in days}):
            table.notes.append(f"What is no date is read as unknown, first in {listed(unread)}.")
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
        has_result = said.status not in (_Status.PRELIMINARY, _Status.CANCELLED)
        texts = said.texts if has_result else ("",)
        is_addendum = said.status == _Status.ADDENDUM
        if is_addendum:  # Its jar's diagnosis is not in the file, and no longer stored.
            texts = (ADDENDUM + " ".join(texts),)
        self.diagnoses[said.place, texts[0]] += 1
        entry = diagnoses.entry(
            site_id,
            kind=_JAR,
            label=said.label + "+" * is_addendum,
            place_text=said.place,
            diagnosis=texts[0],
            additions=texts[1:],
            size_mm=said.size_mm,
            case=case,
            reported_on=said.reported_on,
            from_file=True,
            status=_STORED_AS.get(said.status, ""),
        )
        if said.status == _Status.CANCELLED:
            return entry._replace(histology=_OUTSIDE, version=version_of("cancelled", said.place))
        return entry


def _jars(rows: list[_Said]) -> list[_Said]:
    """One for each jar of a report, which a file may hold as it was at several times."""
    if len(rows) == 1:
        return rows
    versions: dict[tuple[str, str], list[_Said]] = defaultdict(list)
    for row in (each for each in rows if each.status != _Status.ADDENDUM):
        versions[row.label, name_key(row.place)].append(row)
    by_label: dict[str, list[_Said]] = defaultdict(list)
    for (label, _), each in versions.items():
        by_label[label] += [_as_one(_last_of(each))] if label else _unlabelled(each)
    jars = by_label.pop("", [])
    # One letter at two places is two jars, unless one row amends the other.
    for each in by_label.values():
        later = [jar for jar in each if jar.status >= _Status.AMENDED]
        kept = later if len(later) == 1 else each
        jars += [jar._replace(label="") for jar in kept] if kept[1:] else kept
    return _with_addenda(jars, [row for row in rows if row.status == _Status.ADDENDUM])


def _unlabelled(rows: list[_Said]) -> list[_Said]:
    """Rows from one place. If their dates or statuses differ, they may be one jar or several."""
    cancelled = [row for row in rows if row.status == _Status.CANCELLED]
    early = [row for row in rows if row.status == _Status.PRELIMINARY]
    results = [row for row in rows if row not in (*cancelled, *early)]
    last = max((row.reported_on or date.min for row in results), default=date.min)
    early = [row for row in early if not (row.reported_on and row.reported_on < last)]
    if len({(row.reported_on, row.status) for row in results}) > 1:
        results = [_as_one([*_last_of(results), *results])]
    return [*results, *early, *cancelled]


def _with_addenda(jars: list[_Said], addenda: list[_Said]) -> list[_Said]:
    for label in dict.fromkeys(row.label for row in addenda):
        own = [row for row in addenda if row.label == label]
        about = [n for n, jar in enumerate(jars) if jar.label == label or not label]
        if len(about) == 1:
            jars[about[0]] = _as_one([jars[about[0]], *own])
        else:
            jars.append(_as_one(own))
    return jars


def _as_one(rows: list[_Said]) -> _Said:
    """With all their texts. It waits for a person, unless those agree."""
    texts = tuple(dict.fromkeys(text for row in rows for text in row.texts))
    last = max(filter(None, (row.reported_on for row in rows)), default=None)
    return rows[0]._replace(texts=texts, reported_on=last)


def _last_of(rows: list[_Said]) -> list[_Said]:
    """Several, where neither the date nor the status tells."""
    dated = all(row.reported_on for row in rows)

    def order(row: _Said) -> tuple[object, ...]:
        rank = max(row.status, _Status.FINAL)
        return (row.status > _Status.PRELIMINARY, dated and row.reported_on, rank)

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


def _case_of(text: str) -> str:
    return "" if not text or names_nothing(text) else name_key(text).upper()[:50]


@cache
def _status_of(text: str) -> _Status:
    fitting = (status for status, said in _STATUSES.items() if re.search(said, name_key(text)))
    return next(fitting, _Status.UNSTATED)


def _size_of(text: str) -> float | None:
    """No figure uses it, so one that cannot be read is unknown."""
    found = _SIZE.fullmatch(text) if text else None
    return float(found[1].replace(",", ".")) if found else None
