"""Tables with a row for each polyp: their rows as one for each procedure, and its polyps."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from colonoq_web.accounts.names import means_unknown, name_key
from colonoq_web.importing.cells.values import parse_count, parse_size_mm
from colonoq_web.importing.columns import Choices, Column
from colonoq_web.importing.diagnoses import Diagnoses
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.examinations import COLONOSCOPY, EXAMINATION, OTHER, is_combined
from colonoq_web.importing.reports.finding_types import (
    A_POLYP,
    FINDING_TYPE,
    HEADING,
    NO_POLYP,
    finding_type_in,
    names_another_finding,
)
from colonoq_web.importing.reports.procedure_columns import COUNTS, OF_A_POLYP
from colonoq_web.importing.reports.records import ColumnReader, Unread
from colonoq_web.importing.reports.statuses import DONE, NOT_DONE, STATUS
from colonoq_web.importing.sheet import Problem, Remedy, Row, listed, quoted
from colonoq_web.procedures.models import FindingKind, Histology
from colonoq_web.procedures.references import folded
from colonoq_web.procedures.revisions import Entry

POLYP = FindingKind.POLYP.value

_NOTHING = re.compile(r"0+([.,]0+)?( ?[mc]m)?|none|nil|no|no (polyps?|lesions?)( \w+)?\.?")
_FIRST_LABEL = re.compile(r"\D*0*1([.,]0+)?|a")
# These may name a finding, but not the one that a row is about.
_NOT_THE_TYPE = re.compile(
    "polyp|indicat|reason|histor|previous|prior|referr|optical|comment|note|complic|recommend"
)
_MAY_HEAD_TYPES = ("type", "findings", "category", "specimentype", "sampletype")
_TYPES_COMPARED = 50
_NEOPLASTIC = (Histology.ADENOMA, Histology.SERRATED, Histology.BOTH)
_COUNTING = {EXAMINATION: COLONOSCOPY, STATUS: DONE}
_LONGEST_LABEL, _LARGEST_MM = 20, 300
# Among so many procedures with a polyp, some would have a second.
_FEWEST_TO_TELL = 10
_FEWEST_TO_HAVE_A_POLYP = 20


class Polyp(NamedTuple):
    label: str
    place: str
    size_mm: float | None
    diagnosis: str


class PolypRows(NamedTuple):
    """Those of one procedure."""

    polyps: list[Polyp]
    total: int


def gather_polyps(
    table: Table, choices: Choices, shown: dict[str, str], reader: ColumnReader
) -> dict[int, PolypRows] | None:
    """Leaves each procedure its first row, by whose number its polyps are returned.

    None if the table has one row for each procedure after all. `shown` gains the fields of the
    columns that the rows have left no doubt about.
    """
    columns = [each for each in table.columns if each.field in OF_A_POLYP]
    if not columns or "reference" not in table.by_field:
        return None
    gathering = _Gathering(table, columns, choices, shown, reader)
    return gathering.merged() if gathering.has_a_row_for_each_polyp() else None


class _Gathering:
    def __init__(
        self,
        table: Table,
        columns: list[Column],
        choices: Choices,
        shown: dict[str, str],
        reader: ColumnReader,
    ) -> None:
        self._table, self._columns, self._choices, self._shown = table, columns, choices, shown
        self._at = {name: column.index for name, column in table.by_field.items()}
        self._shared = [each for each in table.columns if each.field not in ("", *OF_A_POLYP)]
        self._said, self._reader = cache(_said), reader
        self._type_in, self._is_another = cache(finding_type_in), cache(names_another_finding)
        self._meanings = {n: reader.read_column(n).outcomes for n in _COUNTING if n in self._at}
        self._types: dict[str, Any] = {}  # what each text of the type's column means
        self._types_are_named = False  # by their heading or by the user
        self._types_overrule = False  # even a column that says "polyp"
        self._of_polyps = [
            each.index for each in columns if each.field in OF_A_POLYP[:3] and "polyp" in each.key
        ]
        self._jar = Diagnoses(choices.phrases).read
        self._size = cache(self._read_size)
        self._noted: dict[str, list[int]] = {}
        self._groups = self._grouped()

    def _grouped(self) -> list[list[Row]]:
        """A later row may leave out what the first has said, even the reference."""
        groups: dict[object, list[Row]] = {}
        latest: dict[str, list[str]] = {}  # the site, examination and status of each reference
        above: list[Row] = []
        naming = [name for name in ("site", *_COUNTING) if name in self._at]
        usual, part = [_COUNTING.get(name, "") for name in naming], cache(self._told_apart_by)
        for row in self._table.rows:
            number, cells = row
            if reference := folded(cells[self._at["reference"]]):
                named = [part(name, cells[self._at[name]]) for name in naming]
                earlier = latest.get(reference, usual)
                named = latest[reference] = [a or b for a, b in zip(named, earlier, strict=True)]
                above = groups.setdefault((reference, *named), [])
            elif not (above and above[-1][0] == number - 1 and self._continues(cells)):
                above = groups.setdefault(number, [])
            above.append(row)
        return list(groups.values())

    def _told_apart_by(self, name: str, text: str) -> str:
        """ "Colonoscopy with biopsy" and "Colonoscopy with polypectomy" are one examination."""
        if name in _COUNTING and self._meanings[name][text] == _COUNTING[name]:
            return _COUNTING[name]
        return name_key(text)

    def _continues(self, cells: list[str]) -> bool:
        return not any(cells[each.index] for each in self._shared if each.field != "polyps")

    def _text(self, cells: list[str], name: str) -> str:
        return self._said(cells[self._at[name]]) if name in self._at else ""

    def _described(self, cells: list[str]) -> tuple[str, ...]:
        return tuple(self._said(cells[each.index]) for each in self._columns)

    def has_a_row_for_each_polyp(self) -> bool:
        several = (group for group in self._groups if group[1:])
        if any(len({self._described(cells) for _, cells in group}) > 1 for group in several):
            self._shown |= {each.key: each.field for each in self._columns}
            return True
        if any(each.key in self._choices.columns for each in self._columns):
            return True
        if verdict := self._judge_single_rows():
            return True
        headings = " and ".join(quoted(each.heading) for each in self._columns)
        if verdict is None:
            message = (
                f"No procedure has two polyps, so is each row with {headings} just one polyp? "
                "Choose what these columns are, or leave them out."
            )
            self._table.problems.append(Problem(message, remedy=Remedy.COLUMN))
        else:
            note = f"Left out, since no procedure has a row for each of its polyps: {headings}."
            self._table.notes.append(note)
        for column in self._columns:
            column.recognised, column.field, column.in_doubt = "", "", verdict is None
        return False

    def _judge_single_rows(self) -> bool | None:
        """Whether each is one polyp, and not a procedure's largest, say. None if in doubt."""
        described = [group[0][1] for group in self._groups if any(self._described(group[0][1]))]
        if not described and len(self._groups) >= _FEWEST_TO_HAVE_A_POLYP:
            return False  # The unit does not fill these in.
        label = self._table.by_field.get("polyp_label")
        if label and label.key == "polyp" and "#" not in label.heading:
            label = None  # It may only say whether there was one.
        labels = {name_key(self._text(cells, "polyp_label")) for cells in described} - {""}
        if label and (label.key.endswith("id") or all(map(_FIRST_LABEL.fullmatch, labels))):
            return True
        if "polyps" in self._at and "adenomas" not in self._at:
            return all(self._text(cells, "polyps") == "1" for cells in described)
        has_counts = not self._at.keys().isdisjoint(COUNTS)
        return False if has_counts or (not label and len(described) >= _FEWEST_TO_TELL) else None

    def merged(self) -> dict[int, PolypRows]:
        self._settle_counts()
        self._settle_types()
        found, rows, count_at = {}, [], self._at.get("polyps")
        for group in self._groups:
            asked = len(self._table.problems)
            number, cells = group[0][0], self._one_row(group)
            found[number] = self._polyps_in(group)
            if self._is_left_out(cells):
                del self._table.problems[asked:]
            if count_at is not None and not cells[count_at]:
                cells[count_at] = str(found[number].total)
            rows.append((number, cells))
        self._table.rows = rows
        self._ask_once_about_each_type()
        self._table.notes.append("Each row is one polyp, or a procedure without any.")
        self._table.notes += [f"{what}: {listed(rows)}." for what, rows in self._noted.items()]
        return found

    def _is_left_out(self, cells: list[str]) -> bool:
        meanings = (each[cells[self._at[name]]] for name, each in self._meanings.items())
        return any(each in (OTHER, NOT_DONE) for each in meanings)

    def _ask_once_about_each_type(self) -> None:
        first = {
            name_key(each.message) if each.remedy == Remedy.VALUE else each: each
            for each in reversed(self._table.problems)
        }
        self._table.problems[:] = reversed(first.values())

    def _settle_types(self) -> None:
        """A column that is the same in all of a procedure's rows may be its diagnosis instead."""
        column = self._table.by_field.get(FINDING_TYPE) or self._find_types()
        if not column:
            return
        column.field, self._at[FINDING_TYPE] = FINDING_TYPE, column.index
        self._types = self._reader.read_column(FINDING_TYPE).outcomes
        is_chosen, is_headed = column.key in self._choices.columns, HEADING.fullmatch(column.key)
        self._types_are_named = is_chosen or bool(is_headed)
        self._types_overrule = is_chosen or bool(is_headed and self._differs_by_row(column))
        if self._types_overrule:
            self._shown[column.key] = FINDING_TYPE

    def _find_types(self) -> Column | None:
        unread = [c for c in self._table.columns if not (c.field or c.key in self._choices.columns)]
        found = [each for each in unread if HEADING.fullmatch(each.key)]
        found = found or [each for each in unread if self._holds_types(each)]
        if not (column := max(found, key=self._differs_by_row, default=None)):
            return None
        if not (HEADING.fullmatch(column.key) or self._differs_by_row(column)) and any(
            any(self._described(cells)) and self._type_in(cells[column.index]) == NO_POLYP
            for _, cells in self._table.rows
            if not self._is_called_a_polyp(cells)
        ):
            column.in_doubt = True
            message = (
                f"{quoted(column.heading)} may say which rows are not polyps, or be about the "
                f"whole procedure. Choose it as the {FINDING_TYPE}, or leave it out."
            )
            self._table.problems.append(Problem(message, remedy=Remedy.COLUMN))
            return None
        column.recognised = FINDING_TYPE
        return column

    def _holds_types(self, column: Column) -> bool:
        if _NOT_THE_TYPE.search(column.key):
            return False
        texts = Counter(filter(None, (cells[column.index] for _, cells in self._table.rows)))
        common = dict(texts.most_common(_TYPES_COMPARED))
        known = sum(count for text, count in common.items() if self._type_in(text))
        is_named = column.key in _MAY_HEAD_TYPES and NO_POLYP in map(self._type_in, common)
        return 2 * known >= texts.total() and (is_named or any(map(self._is_another, common)))

    def _differs_by_row(self, column: Column) -> bool:
        several = (group for group in self._groups if group[1:])
        return any(len({cells[column.index] for _, cells in g} - {""}) > 1 for g in several)

    def _settle_counts(self) -> None:
        """ "Number of polyps" is the procedure's, or else that of the row's own place and size."""
        column = self._table.by_field.get("polyps")
        if not column or column.key in self._choices.columns or "polyps_in_row" in self._at:
            return
        shows = Counter[str]()
        for group in (each for each in self._groups if each[1:]):
            counts = [cells[column.index] for _, cells in group]
            if len(set(counts) - {""}) > 1 or set(counts) == {"1"}:
                shows["row"] += 1
            elif all(counts):
                shows["procedure" if counts[0] == str(len(group)) else "either"] += 1
        if shows["row"] > shows["procedure"]:
            column.recognised = column.field = "polyps_in_row"
            self._at["polyps_in_row"] = self._at.pop("polyps")
            self._shared.remove(column)
            self._table.notes.append(
                f"{quoted(column.heading)} is added up over a procedure's rows."
            )
        elif shows["either"] and not shows["procedure"] and "total" not in column.key:
            column.in_doubt = True
            message = (
                f"{quoted(column.heading)} may count a procedure's polyps, or those that one row "
                "stands for. Choose which."
            )
            self._table.problems.append(Problem(message, remedy=Remedy.COLUMN))
        if shows["row"] != shows["procedure"]:
            self._shown[column.key] = column.field

    def _one_row(self, group: list[Row]) -> list[str]:
        (first, cells), *others = group
        for number, later in others:
            for column in self._shared:
                own, other = cells[column.index], later[column.index]
                if not own:
                    cells[column.index] = other
                elif column.field in _COUNTING:  # They mean the same, or they would be two groups.
                    cells[column.index] = other if is_combined(other) else own
                elif other and other != own and name_key(other) != name_key(own):
                    message = f"Row {first} is of the same procedure, and says otherwise here."
                    self._table.problems.append(Problem(message, number, column.heading))
        return cells

    def _polyps_in(self, group: list[Row]) -> PolypRows:
        polyps: list[Polyp] = []
        total, first_with = 0, dict[str, int]()
        for number, cells in group:
            label, place, size, diagnosis = (self._text(cells, name) for name in OF_A_POLYP[:4])
            count = self._count_in(number, cells)
            if count == 0 or not self._is_a_polyp(number, cells, count):
                continue
            polyp = Polyp(label[-_LONGEST_LABEL:], place, self._size(size), diagnosis)
            if self._jar(place, diagnosis).histology == Histology.OUTSIDE:
                self._note("Polyps from above the colon are left out", number)
            elif label and (first := first_with.setdefault(name_key(label), number)) != number:
                if polyp in polyps:
                    self._note("Left out as repeats of a polyp", number)
                else:
                    message = f"Row {first} has the polyp {quoted(label)} too, and differs."
                    self._table.refuse(number, "polyp_label", message)
            else:
                if size and polyp.size_mm is None:
                    self._note("Sizes that are not one number are left unknown", number)
                if polyp in polyps:
                    self._note("Rows that are alike count as a polyp each", number)
                polyps.append(polyp)
                total += count or 1
        return PolypRows(polyps, total)

    def _is_a_polyp(self, number: int, cells: list[str], count: int | None) -> bool:
        label, place, size, diagnosis = (self._text(cells, name) for name in OF_A_POLYP[:4])
        is_described = bool(label or place or size or count)
        kind = self._type_of(cells) if is_described or self._types_are_named else None
        if diagnosis and self._jar(place, diagnosis).histology in _NEOPLASTIC:
            return True
        if isinstance(kind, Unread):
            self._table.refuse(number, FINDING_TYPE, kind.message, kind.remedy)
            return False
        if not (kind or is_described):
            return self._is_a_lesion(diagnosis)
        if kind or label or size or count:
            is_one = kind != NO_POLYP
        else:
            is_one = not self._is_a_biopsy(place, diagnosis)
        if is_described and not is_one:
            self._note("Other findings and biopsies do not count as polyps", number)
        return is_one

    def _type_of(self, cells: list[str]) -> Any:
        """None where the other columns have to tell."""
        if not self._types:
            return None
        text = cells[self._at[FINDING_TYPE]]
        if self._types_overrule:
            return self._types[text]
        # Under "Diagnosis", "Normal mucosa" may be what a polyp turned out to be.
        is_tissue = self._types[text] == NO_POLYP and not self._is_another(text)
        if self._is_called_a_polyp(cells) or (is_tissue and self._text(cells, "polyp_size")):
            return None
        return self._types[text]

    def _is_called_a_polyp(self, cells: list[str]) -> bool:
        return any(self._said(cells[index]) for index in self._of_polyps)

    def _is_a_biopsy(self, place: str, diagnosis: str) -> bool:
        """Of a row with a place, but no type, number or size."""
        if A_POLYP in (self._type_in(place), self._type_in(diagnosis)):
            return False
        if self._is_another(place) or self._type_in(diagnosis) == NO_POLYP:
            return True
        return bool(diagnosis) and not self._is_a_lesion(diagnosis)

    def _is_a_lesion(self, diagnosis: str) -> bool:
        """Of a row with no number, place or size, which may be a biopsy's."""
        if not diagnosis or len(self._columns) == 1:
            return bool(diagnosis)
        return self._jar("", diagnosis).histology != Histology.OTHER or "polyp" in diagnosis.lower()

    def _count_in(self, number: int, cells: list[str]) -> int | None:
        if "polyps_in_row" not in self._at or means_unknown(
            text := cells[self._at["polyps_in_row"]]
        ):
            return None
        with suppress(ValueError):
            if (count := parse_count(text)) >= 0:
                return count
        self._table.refuse(number, "polyps_in_row", f"{quoted(text)} is not a number of polyps.")
        return None

    def _read_size(self, text: str) -> float | None:
        with suppress(ValueError):
            in_cm = text and self._table.by_field["polyp_size"].key.endswith("cm")
            size = parse_size_mm(text, "cm" if in_cm else "mm")
            return size if 0 < size <= _LARGEST_MM else None
        return None

    def _note(self, what: str, row: int) -> None:
        self._noted.setdefault(what, []).append(row)


def _said(text: str) -> str:
    """Empty where a polyp's cell only says that there is none, or that nothing is known."""
    return "" if means_unknown(text) or _NOTHING.fullmatch(name_key(text)) else text


class PolypFindings:
    """Polyps as findings, the same for the plan and for the write."""

    def __init__(self, choices: Choices) -> None:
        self.diagnoses, self._erases = Diagnoses(choices.phrases), choices.empty_erases

    def of(self, site_id: int, polyps: Sequence[Polyp], stored: Sequence[Entry]) -> list[Entry]:
        """An empty histology cell, like any other, keeps what is stored."""
        entries = []
        known = [
            e for e in stored if e.kind == POLYP and e.version and (e.histology or e.wording_id)
        ]
        for label, place, size_mm, diagnosis in polyps:
            entry = self.diagnoses.entry(
                site_id,
                kind=POLYP,
                label=label,
                place_text=place,
                diagnosis=diagnosis,
                size_mm=size_mm,
            )
            twin = next((each for each in known if _are_one(each, entry)), None)
            if twin:
                known.remove(twin)
            keeps = twin and not (entry.histology or entry.wording_id or self._erases)
            entries.append(twin._replace(id=None) if twin and keeps else entry)
        return entries


def _are_one(stored: Entry, given: Entry) -> bool:
    return (stored.label, stored.place, stored.size_mm) == (given.label, given.place, given.size_mm)
