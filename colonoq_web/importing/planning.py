"""Sorting a file's rows into new, changed and unchanged procedures, and errors."""

import math
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from django.core.exceptions import ValidationError

from colonoq_web.accounts.models import User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Right
from colonoq_web.importing.columns import COLUMNS, KEEP, LABELS, REQUIRED, Choices, Memory
from colonoq_web.importing.doubtful_names import Namesakes, without_doubtful_sites
from colonoq_web.importing.plan import UPDATABLE, Change, Plan, Stored, StoredProcedures, folded
from colonoq_web.importing.reader import Table, find_table, listed
from colonoq_web.importing.records import (
    ColumnReader,
    Record,
    read_empty_counts,
    records_of,
    settle_empty_counts,
)
from colonoq_web.importing.sheet import MOST_NEW_NAMES, Problem, Remedy, Row, Sheet, quoted
from colonoq_web.importing.values import Name, physician_directory, site_directory
from colonoq_web.procedures.models import Procedure, procedure

# They say whose procedure it is and which, so another value may mean another examination.
_IDENTIFYING = ("physician", "performed_on")


def plan_import(*, user: User, sheet: Sheet, choices: Choices) -> Plan:
    user.require(Right.MANAGE)
    directories = {
        "site": site_directory(user, choices.values.get("site", {})),
        "physician": physician_directory(user),
    }
    memory = Memory(user)
    plan = Plan(_table_as_at_its_sites(user, sheet, choices, memory), choices, directories)
    columns_are_clear = all(problem.row for problem in plan.problems)
    reader = ColumnReader(plan.table, choices, directories, memory)
    reader.read()
    plan.readings = reader.readings
    plan.empty_counts = read_empty_counts(plan.table, plan.readings, choices)
    for kind, directory in directories.items():
        if len(directory.new) > MOST_NEW_NAMES:
            message = f"There are over {MOST_NEW_NAMES:,} new {kind}s. Is the column right?"
            plan.problems.append(Problem(message, remedy=Remedy.COLUMN))
            columns_are_clear = False
    if columns_are_clear:
        _Sorter(plan).sort(records_of(plan.table, plan.readings), reader.other_examinations)
    plan.problems.sort(key=lambda problem: problem.row or 0)
    return plan


def _table_as_at_its_sites(user: User, sheet: Sheet, choices: Choices, memory: Memory) -> Table:
    """With the columns that were chosen for these sites, once a first reading has shown which."""
    own: dict[str, str] = {}
    if choices.earlier_columns:
        first = find_table(
            sheet, replace(choices, columns=choices.earlier_columns | choices.columns)
        )
        sites = {"site": site_directory(user, choices.values.get("site", {}))}
        own = memory.meanings_at(ColumnReader(first, choices, sites, memory).site_ids(), COLUMNS)
    table = find_table(sheet, replace(choices, columns=own | choices.columns))
    for column in table.columns:
        column.recognised = own.get(column.key, column.recognised)
    return table


class _Sorter:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._columns = plan.table.by_field
        self._cells = dict(plan.table.rows)
        self._physicians = {n.id: n for n in plan.directories["physician"].known.values()}
        self._candidate = Procedure()
        self._seen: dict[object, int] = {}
        self._repeated: list[int] = []
        self._kept = 0

    def sort(self, records: list[Record], other_examinations: list[Row]) -> None:
        plan, namesakes = self._plan, Namesakes(self._plan)
        records = [
            each for each in self._with_site(records) if self._has(each, "reference", "site")
        ]
        records = without_doubtful_sites(plan, records)
        namesakes.tell_apart(records)
        stored = StoredProcedures(site.id for site in plan.sites() if site.id)
        matches = [stored.matching(each["site"].id, each["reference"]) for _, each in records]
        in_file = {each.id for found in matches for each in found}
        for record, found in zip(records, matches, strict=True):
            row, values = record
            if found[1:]:
                message = (
                    "This fits several procedures that differ in letter case. Write it exactly."
                )
                self._refuse(row, "reference", message)
            elif self._is_repeated(record, found):
                continue
            elif found:
                self._update(record, found[0])
            else:
                similar = stored.similar(values["site"].id, values["reference"])
                self._add(record, [each for each in similar if each.id not in in_file])
        if plan.choices.physician_and_date == KEEP:
            self._refuse_new_rows_of_a_laboratory(matched=len(in_file))
        namesakes.ask()
        self._count_left_out(other_examinations, stored, in_file)
        if self._repeated:
            plan.notes.append(f"Left out as exact repeats: {listed(self._repeated)}.")
        if self._kept:
            plan.notes.append(f"Stored values kept where a cell is empty: {self._kept:,}.")
        if plan.conflicts and plan.choices.physician_and_date == KEEP:
            plan.notes.append(
                f"Stored physicians or dates kept where the file has others: {plan.conflicts:,}."
            )

    def _with_site(self, records: list[Record]) -> list[Record]:
        chosen = self._plan.choices.site
        if "site" in self._columns:
            if chosen:
                message = "The file has a site column, so choose no site for it."
                self._plan.problems.append(Problem(message))
            return records
        site = self._plan.readings["site"].outcomes.get(chosen)
        if records and not isinstance(site, Name):
            message = site.message if site else f"{quoted(chosen)} is not the name of a site."
            self._plan.problems.append(Problem(message, remedy=Remedy.SITE))
            return []
        for _, values in records:
            values["site"] = site
        return records

    def _count_left_out(self, rows: list[Row], stored: StoredProcedures, in_file: set[int]) -> None:
        plan, site_column, counting = self._plan, self._columns.get("site"), []
        for number, cells in rows:
            site_text = cells[site_column.index] if site_column else plan.choices.site
            if isinstance(site := plan.readings["site"].outcomes[site_text], Name):
                found = stored.matching(site.id, cells[self._columns["reference"].index])
                counting += [number for each in found if each.id not in in_file]
        if rows:
            plan.left_out = len(rows)
            numbers = listed([number for number, _ in rows])
            plan.notes.append(f"Other examinations, left out: {len(rows):,} ({numbers}).")
        if counting:
            plan.notes.append(
                f"Of those, {len(counting):,} were stored earlier, and count until you delete "
                f"them: {listed(counting)}."
            )

    def _refuse(self, row: int, name: str, message: str, remedy: Remedy | None = None) -> None:
        heading = self._columns[name].heading if name in self._columns else ""
        self._plan.problems.append(Problem(message, row, heading, remedy))

    def _has(self, record: Record, *names: str) -> bool:
        row, values = record
        missing = [name for name in names if values[name] is None]
        for name in missing:
            text = self._cells[row][self._columns[name].index]
            why = f": {quoted(text)} means unknown" if text else ""
            self._refuse(row, name, f"The {LABELS[name].lower()} is missing{why}.")
        return not missing

    def _is_repeated(self, record: Record, found: list[Stored]) -> bool:
        row, values = record
        identity = found[0].id if found else (values["site"], folded(values["reference"]))
        if (first := self._seen.setdefault(identity, row)) == row:
            return False
        pairs = enumerate(zip_longest(self._cells[first], self._cells[row], fillvalue=""))
        differing = [index for index, (a, b) in pairs if name_key(a) != name_key(b)]
        # Equal rows of a pathology file may be two lesions, so only whole procedures can repeat.
        if not differing and all(name in values for name in REQUIRED):
            self._repeated.append(row)
            return True
        headings = [quoted(c.heading) for c in self._plan.table.columns if c.index in differing]
        how = f", and differs in {', '.join(headings[:3])}" if headings else ""
        message = f"Row {first} has the reference {quoted(values['reference'])} too{how}."
        self._refuse(row, "reference", f"{message} Give each procedure one row.")
        return True

    def _refuse_new_rows_of_a_laboratory(self, matched: int) -> None:
        """They would be filed under the pathologist, or the laboratory's date."""
        no_physician_is_known = not any(values["physician"].id for _, values in self._plan.new)
        if not (2 * self._plan.conflicts > matched if matched else no_physician_is_known):
            return
        for row, values in self._plan.new:
            message = (
                f"{values['site']} has no procedure {quoted(values['reference'])}. It is not "
                "added, since this file's physicians or dates do not seem to be the procedures'."
            )
            self._refuse(row, "reference", message)
        self._plan.new.clear()

    def _add(self, record: Record, twins: list[Stored]) -> None:
        row, values = record[0], dict(record[1])
        settle_empty_counts(values, {})
        values |= procedure.implied_preparation(values, {})
        reference, day = quoted(values["reference"]), values.get("performed_on")
        if twin := next((t for t in twins if day in (None, t.values["performed_on"])), None):
            message = f"{reference} seems to be {quoted(twin.reference)} with zeros lost or added."
            self._refuse(row, "reference", f"{message} Store references as text.")
        elif absent := [LABELS[name].lower() for name in REQUIRED if name not in values]:
            message = (
                f"{values['site']} has no procedure {reference}, and to add it "
                f"the file needs a column for the {' and the '.join(absent)}."
            )
            self._refuse(row, "reference", message, Remedy.COLUMN)
        elif self._has(record, "physician", "performed_on") and self._is_consistent(row, values):
            self._plan.new.append((row, values))

    def _update(self, record: Record, stored: Stored) -> None:
        row, values, before = record[0], dict(record[1]), stored.values
        erases = self._plan.choices.empty_erases
        kept = {name: old for name, old in before.items() if not (erases and name in values)}
        settle_empty_counts(values, kept)
        given = {}
        for name in (each for each in before if each in values):
            if values[name] is not None or (erases and name not in REQUIRED):
                given[name] = values[name]
            elif before[name] is not None:
                self._kept += 1
        given |= procedure.implied_preparation(given, before)
        changed = {name: value for name, value in given.items() if not _same(value, before[name])}
        if not self._settle_conflict(row, stored, changed):
            return
        if not changed:
            self._plan.unchanged += 1
        elif self._is_consistent(row, before | changed):
            self._plan.changes.append(Change(row, values["site"], stored, changed))

    def _settle_conflict(self, row: int, stored: Stored, changed: dict[str, Any]) -> bool:
        """False while the user has not said what becomes of the stored physician and date."""
        if not (names := [name for name in _IDENTIFYING if name in changed]):
            return True
        self._plan.conflicts += 1
        if answer := self._plan.choices.physician_and_date:
            for name in names if answer == KEEP else ():
                del changed[name]
            return True
        before = stored.values | {"physician": self._physicians[stored.values["physician"]]}
        was, now = (" and ".join(quoted(str(v[name])) for name in names) for v in (before, changed))
        message = (
            f"{quoted(stored.reference)} is stored with {was}, not {now}. If this is another "
            "examination, give it its own reference. If not, choose to keep or replace the stored "
            f"{' and '.join(LABELS[name].lower() for name in names)}."
        )
        self._refuse(row, names[0], message, Remedy.PHYSICIAN_AND_DATE)
        return False

    def _is_consistent(self, row: int, values: dict[str, Any]) -> bool:
        """The model's own check across fields, on the procedure as it would then stand."""
        for name in UPDATABLE:
            if name != "physician":
                setattr(self._candidate, name, values.get(name))
        try:
            self._candidate.clean()
        except ValidationError as error:
            for name, messages in error.update_error_dict({}).items():
                said = " ".join(ValidationError(messages).messages)
                subject = f"{LABELS[name]} would be {values[name]:g}. " if name in LABELS else ""
                self._refuse(row, name, subject + said)
            return False
        return True


def _same(new: Any, old: Any) -> bool:
    if isinstance(new, Name):
        return bool(new.id == old)
    if isinstance(new, float) and old is not None:
        return math.isclose(new, old)  # A workbook drops a float's last digit.
    return bool(new == old)
