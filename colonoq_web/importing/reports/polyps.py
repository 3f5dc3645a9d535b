"""Tables with a row for each polyp: their rows as one for each procedure, and its polyps."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from colonoq_web.accounts.names import means_unknown, name_key
from colonoq_web.importing.cells.values import parse_count, parse_size_mm
from colonoq_web.importing.columns import Choices, Column
from colonoq_web.importing.diagnoses import Diagnoses
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.examinations import EXAMINATION, OTHER, examination_named_in
from colonoq_web.importing.reports.procedure_columns import COUNTS, OF_A_POLYP
from colonoq_web.importing.sheet import Problem, Remedy, Row, listed, quoted
from colonoq_web.procedures.models import FindingKind, Histology
from colonoq_web.procedures.references import folded
from colonoq_web.procedures.revisions import Entry

POLYP = FindingKind.POLYP.value

_NOTHING = re.compile(r"0+([.,]0+)?( ?[mc]m)?|none|nil|no|no (polyps?|lesions?)( \w+)?\.?")
_FIRST_LABEL = re.compile(r"\D*0*1([.,]0+)?|a")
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
    table: Table, choices: Choices, shown: dict[str, str]
) -> dict[int, PolypRows] | None:
    """Leaves each procedure its first row, by whose number its polyps are returned.

    None if the table has one row for each procedure after all. `shown` gains the fields of the
    columns that the rows have left no doubt about.
    """
    columns = [each for each in table.columns if each.field in OF_A_POLYP]
    if not columns or "reference" not in table.by_field:
        return None
    gathering = _Gathering(table, columns, choices, shown)
    return gathering.merged() if gathering.has_a_row_for_each_polyp() else None


class _Gathering:
    def __init__(
        self, table: Table, columns: list[Column], choices: Choices, shown: dict[str, str]
    ) -> None:
        self._table, self._columns, self._choices, self._shown = table, columns, choices, shown
        self._at = {name: column.index for name, column in table.by_field.items()}
        self._shared = [each for each in table.columns if each.field not in ("", *OF_A_POLYP)]
        self._said, self._kind = cache(_said), cache(examination_named_in)
        self._jar = Diagnoses(choices.phrases).read
        self._size = cache(self._read_size)
        self._noted: dict[str, list[int]] = {}
        self._groups = self._grouped()

    def _grouped(self) -> list[list[Row]]:
        """A later row may leave out what the first has said, even the reference."""
        groups: dict[object, list[Row]] = {}
        latest: dict[str, list[str]] = {}  # the site and examination of each reference
        above: list[Row] = []
        naming = [self._at[name] for name in ("site", EXAMINATION) if name in self._at]
        for row in self._table.rows:
            number, cells = row
            if reference := folded(cells[self._at["reference"]]):
                named = [name_key(cells[index]) for index in naming]
                earlier = latest.get(reference, named)
                named = latest[reference] = [a or b for a, b in zip(named, earlier, strict=True)]
                above = groups.setdefault((reference, *named), [])
            elif not (above and above[-1][0] == number - 1 and self._continues(cells)):
                above = groups.setdefault(number, [])
            above.append(row)
        return list(groups.values())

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
        found, rows, count_at = {}, [], self._at.get("polyps")
        for group in self._groups:
            asked = len(self._table.problems)
            number, cells = group[0][0], self._one_row(group)
            found[number] = self._polyps_in(group)
            if self._kind(self._text(cells, EXAMINATION)) == OTHER:
                del self._table.problems[asked:]  # It will be left out.
            if count_at is not None and not cells[count_at]:
                cells[count_at] = str(found[number].total)
            rows.append((number, cells))
        self._table.rows = rows
        self._table.notes.append("Each row is one polyp, or a procedure without any.")
        self._table.notes += [f"{what}: {listed(rows)}." for what, rows in self._noted.items()]
        return found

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
            if count == 0 or not (label or place or size or count or self._is_a_lesion(diagnosis)):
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
