"""Sorting a file's rows into new, changed and unchanged procedures, and errors."""

import math
from typing import Any

from django.core.exceptions import ValidationError

from colonoq_web.accounts.models import User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Right
from colonoq_web.procedures import preparation
from colonoq_web.procedures.importing import limits
from colonoq_web.procedures.importing.choices import Choices
from colonoq_web.procedures.importing.columns import LABELS, REQUIRED
from colonoq_web.procedures.importing.empty_counts import read_empty_counts, settle_empty_counts
from colonoq_web.procedures.importing.names import Name, physician_directory, site_directory
from colonoq_web.procedures.importing.plan import Change, Plan
from colonoq_web.procedures.importing.problems import Problem, Remedy, quoted
from colonoq_web.procedures.importing.records import Record, read_columns, records_of
from colonoq_web.procedures.importing.sheet import Sheet
from colonoq_web.procedures.importing.stored import UPDATABLE, Stored, StoredProcedures
from colonoq_web.procedures.importing.table import find_table, listed
from colonoq_web.procedures.models import Procedure


def plan_import(*, user: User, sheet: Sheet, choices: Choices) -> Plan:
    user.require(Right.MANAGE)
    directories = {
        "site": site_directory(user, choices.values.get("site", {})),
        "physician": physician_directory(user, choices.values.get("physician", {})),
    }
    plan = Plan(find_table(sheet, choices), choices, directories)
    columns_are_clear = all(problem.row for problem in plan.problems)
    plan.readings = read_columns(plan.table, choices, directories)
    plan.empty_counts = read_empty_counts(plan.table, plan.readings, choices)
    if columns_are_clear:
        _Sorter(plan).sort(_with_site(plan, records_of(plan.table, plan.readings)))
    for kind, directory in directories.items():
        if len(directory.new) > limits.MOST_NEW_NAMES:
            message = f"There are over {limits.MOST_NEW_NAMES:,} new {kind}s. Is the column right?"
            plan.problems.append(Problem(message, remedy=Remedy.COLUMN))
    plan.problems.sort(key=lambda problem: problem.row or 0)
    return plan


def _with_site(plan: Plan, records: list[Record]) -> list[Record]:
    if "site" in plan.table.by_field:
        if plan.choices.site:
            plan.problems.append(Problem("The file has a site column, so choose no site for it."))
        return records
    try:
        site = plan.directories["site"].find(plan.choices.site)
    except ValueError as error:
        plan.problems.append(Problem(str(error), remedy=Remedy.SITE))
        return []
    for _, values in records:
        values["site"] = site
    return records


class _Sorter:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._headings = {name: column.heading for name, column in plan.table.by_field.items()}
        self._candidate = Procedure()
        self._seen: dict[object, Record] = {}
        self._repeated: list[int] = []
        self._kept = 0

    def sort(self, records: list[Record]) -> None:
        records = [record for record in records if self._has(record, "reference", "site")]
        stored = StoredProcedures({values["site"].id for _, values in records} - {None})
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
        if self._repeated:
            self._plan.notes.append(f"Left out as exact repeats: {listed(self._repeated)}.")
        if self._kept:
            self._plan.notes.append(f"Stored values kept where a cell is empty: {self._kept:,}.")

    def _refuse(self, row: int, name: str, message: str, remedy: Remedy | None = None) -> None:
        self._plan.problems.append(Problem(message, row, self._headings.get(name, ""), remedy))

    def _has(self, record: Record, *names: str) -> bool:
        row, values = record
        missing = [name for name in names if values[name] is None]
        for name in missing:
            self._refuse(row, name, f"The {LABELS[name].lower()} is missing.")
        return not missing

    def _is_repeated(self, record: Record, found: list[Stored]) -> bool:
        row, values = record
        identity = found[0].id if found else (values["site"], name_key(values["reference"]))
        first_row, first = self._seen.setdefault(identity, record)
        if first_row == row:
            return False
        # Equal rows of a pathology file may be two lesions, so only whole procedures can repeat.
        if first == values and all(name in values for name in REQUIRED):
            self._repeated.append(row)
        else:
            message = f"Row {first_row} has the reference {quoted(values['reference'])} too."
            self._refuse(row, "reference", f"{message} Give each procedure one row.")
        return True

    def _add(self, record: Record, twins: list[Stored]) -> None:
        row, values = record[0], dict(record[1])
        settle_empty_counts(values, {})
        values |= preparation.following_from(values, {})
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
        given |= preparation.following_from(given, before)
        changed = {name: value for name, value in given.items() if not _same(value, before[name])}
        if not changed:
            self._plan.unchanged += 1
        elif self._is_consistent(row, before | changed):
            self._plan.changes.append(Change(row, values["site"], stored, changed))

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
