"""Planning an import of procedures: each row is new, changed, unchanged, or a problem.

Whatever could misfile a row is asked about and never guessed: another physician or date than the
stored one, a site that may be spelled two ways, and a name that may be two people's.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

from django.core.exceptions import ValidationError

from colonoq_web.accounts.models import User
from colonoq_web.accounts.names import loose_key, name_key, without_invisibles
from colonoq_web.accounts.roles import Right
from colonoq_web.importing.columns import ANOTHER, COLUMNS, EVERY, KEEP, Choices, Memory
from colonoq_web.importing.kinds import TableKind
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.plan import (
    UPDATABLE,
    Change,
    Namesake,
    ProcedurePlan,
    Stored,
    stored_among,
)
from colonoq_web.importing.reports.procedure_columns import FIELDS, LABELS, find_procedures
from colonoq_web.importing.reports.records import (
    ColumnReader,
    Name,
    Record,
    physician_directory,
    read_empty_counts,
    records_of,
    settle_empty_counts,
    site_directory,
)
from colonoq_web.importing.reports.writing import write_import
from colonoq_web.importing.sheet import Problem, Remedy, Row, Sheet, listed, quoted
from colonoq_web.procedures.directory import lookalikes, namesake_at
from colonoq_web.procedures.models import Physician, Procedure
from colonoq_web.procedures.models.procedure import implied_preparation
from colonoq_web.procedures.references import as_a_number, folded

_MOST_NEW_NAMES = 1_000
_ROWS_COMPARED = 500  # of a new site, with the procedures of the stored ones
# They say whose procedure it is and which, so another value may mean another examination.
_IDENTIFYING = ("physician", "performed_on")


def plan_import(*, user: User, sheet: Sheet, choices: Choices) -> ProcedurePlan:
    user.require(Right.MANAGE)
    directories = {
        "site": site_directory(user, choices.values.get("site", {}), choices.source_id),
        "physician": physician_directory(user),
    }
    memory = Memory(user, choices.source_id)
    table = _table_as_at_its_sites(user, sheet, choices, memory)
    plan = ProcedurePlan(table, choices=choices, directories=directories)
    columns_are_clear = all(problem.row for problem in plan.problems)
    reader = ColumnReader(table, choices, directories, memory)
    reader.read()
    plan.readings = reader.readings
    plan.empty_counts = read_empty_counts(table, plan.readings, choices)
    for kind, directory in directories.items():
        if len(directory.new) > _MOST_NEW_NAMES:
            message = f"There are over {_MOST_NEW_NAMES:,} new {kind}s. Is the column right?"
            plan.problems.append(Problem(message, remedy=Remedy.COLUMN))
            columns_are_clear = False
    if columns_are_clear:
        _Sorter(plan).sort(records_of(table, plan.readings), reader.other_examinations)
    plan.problems.sort(key=lambda problem: problem.row or 0)
    return plan


PROCEDURES = TableKind(FIELDS, plan_import, write_import)


def _table_as_at_its_sites(user: User, sheet: Sheet, choices: Choices, memory: Memory) -> Table:
    """With the columns that were chosen for these sites, once a first reading has shown which."""
    own: dict[str, str] = {}
    if choices.earlier_columns:
        first = find_procedures(
            sheet, replace(choices, columns=choices.earlier_columns | choices.columns)
        )
        sites = {"site": site_directory(user, choices.values.get("site", {}))}
        own = memory.meanings_at(ColumnReader(first, choices, sites, memory).site_ids(), COLUMNS)
    table = find_procedures(sheet, replace(choices, columns=own | choices.columns))
    for column in table.columns:
        column.recognised = own.get(column.key, column.recognised)
    return table


class _StoredProcedures:
    """Those of the file's sites, by reference."""

    def __init__(self, site_ids: Iterable[int]) -> None:
        self._similar: dict[tuple[int | None, str], list[Stored]] = defaultdict(list)
        for each in stored_among(Procedure.objects.filter(site__in=list(site_ids))):
            self._similar[each.site_id, as_a_number(each.reference)].append(each)

    def similar(self, site_id: int | None, reference: str) -> list[Stored]:
        """With this reference, apart from letter case and the zeros that spreadsheets drop."""
        return self._similar.get((site_id, as_a_number(reference)), [])

    def matching(self, site_id: int | None, reference: str) -> list[Stored]:
        """With this very reference, or failing that, with it in another letter case."""
        similar = self.similar(site_id, reference)
        exact = [each for each in similar if each.reference == reference]
        return exact or [each for each in similar if folded(each.reference) == folded(reference)]


class _Sorter:
    """Sorts records into the plan's new procedures, changes and problems."""

    def __init__(self, plan: ProcedurePlan) -> None:
        self._plan = plan
        self._refuse = plan.table.refuse
        self._columns = plan.table.by_field
        self._cells = dict(plan.table.rows)
        self._physicians = {n.id: n for n in plan.directories["physician"].known.values()}
        self._candidate = Procedure()
        self._seen: dict[object, int] = {}
        self._repeated: list[int] = []
        self._kept = 0

    def sort(self, records: list[Record], other_examinations: list[Row]) -> None:
        plan, namesakes = self._plan, _Namesakes(self._plan)
        records = [
            each for each in self._with_site(records) if self._has(each, "reference", "site")
        ]
        records = _without_doubtful_sites(plan, records)
        namesakes.tell_apart(records)
        stored = _StoredProcedures(site.id for site in plan.sites() if site.id)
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

    def _count_left_out(
        self, rows: list[Row], stored: _StoredProcedures, in_file: set[int]
    ) -> None:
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
        if not differing and all(name in values for name in FIELDS.required):
            self._repeated.append(row)
            return True
        headings = [quoted(c.heading) for c in self._plan.table.columns if c.index in differing]
        how = f", and differs in {', '.join(headings[:3])}" if headings else ""
        message = f"Row {first} has the reference {quoted(values['reference'])} too{how}."
        self._refuse(row, "reference", f"{message} Give each procedure one row.")
        return True

    def _refuse_new_rows_of_a_laboratory(self, matched: int) -> None:
        """New procedures would be filed under the pathologist, or the laboratory's date."""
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
        values |= implied_preparation(values, {})
        reference, day = quoted(values["reference"]), values.get("performed_on")
        if twin := next((t for t in twins if day in (None, t.values["performed_on"])), None):
            message = f"{reference} seems to be {quoted(twin.reference)} with zeros lost or added."
            self._refuse(row, "reference", f"{message} Store references as text.")
        elif absent := [LABELS[name].lower() for name in FIELDS.required if name not in values]:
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
            if values[name] is not None or (erases and name not in FIELDS.required):
                given[name] = values[name]
            elif before[name] is not None:
                self._kept += 1
        given |= implied_preparation(given, before)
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


def _without_doubtful_sites(plan: ProcedurePlan, records: list[Record]) -> list[Record]:
    """A second site for one place would hold each of its procedures again."""
    directory = plan.directories["site"]
    at_new_sites = defaultdict(list)
    for record in records:
        if record[1]["site"].id is None:
            at_new_sites[record[1]["site"]].append(record)
    settled = list(directory.visible)
    for site, own in sorted(at_new_sites.items(), key=lambda each: -len(each[1])):
        if directory.is_confirmed(site):
            settled.append(site.name)
            continue
        if alike := lookalikes(site.name, settled):
            doubt = "looks like"
        elif alike := _sites_that_hold(own[:_ROWS_COMPARED]):
            doubt = "has procedures of"
        else:
            settled.append(site.name)
            continue
        directory.doubtful[site] = alike
        message = f"The site {quoted(site.name)} {doubt} {quoted(alike[0])}. Is it that, or new?"
        plan.problems.append(Problem(message, remedy=Remedy.NEW_SITE))
    return [record for record in records if record[1]["site"] not in directory.doubtful]


def _sites_that_hold(records: list[Record]) -> list[str]:
    """Where these references are stored with the same date and physician."""
    given = {
        (values["reference"], values.get("performed_on"), values["physician"].id)
        for _, values in records
        if values.get("physician")
    }
    stored = Procedure.objects.filter(reference__in={reference for reference, _, _ in given})
    rows = stored.values_list("site__name", "reference", "performed_on", "physician")
    return [name for name, _ in Counter(r[0] for r in rows if r[1:] in given).most_common()]


class _Namesakes:
    """A name at a further site may be the same physician's, or another person's."""

    def __init__(self, plan: ProcedurePlan) -> None:
        self._plan = plan
        self._works_at: dict[int | None, set[int | None]] = defaultdict(set)
        listed = Physician.sites.through.objects.values_list("physician", "site")
        worked = Procedure.objects.values_list("physician", "site").distinct()
        for physician_id, site_id in chain(listed, worked):
            self._works_at[physician_id].add(site_id)
        self._first: dict[Name, Name] = {}  # the site of each physician who has none yet
        self._newcomers: dict[tuple[Name, Name], str] = {}  # by site and physician, as spelled

    def tell_apart(self, records: list[Record]) -> None:
        """Gives each row its own site's physician, where there is one or the user wants one."""
        if (column := self._plan.table.by_field.get("physician")) is None:
            return
        cells, meant = dict(self._plan.table.rows), {}
        for row, values in records:
            if values["physician"]:
                place = (values["site"], values["physician"], cells[row][column.index])
                if place not in meant:
                    meant[place] = self._meant(*place)
                values["physician"] = meant[place]

    def _meant(self, site: Name, physician: Name, text: str) -> Name:
        directory = self._plan.directories["physician"]
        spelling = " ".join(without_invisibles(text).split())
        own_name = namesake_at(site.name, spelling)
        site_names = (
            key for key, each in self._plan.directories["site"].known.items() if each == site
        )
        for site_name in (site.name, *site_names):  # It may have been renamed since.
            if stored := directory.known.fitting(namesake_at(site_name, spelling)):
                return min(stored, key=str)
        home = self._works_at[physician.id]
        if site.id in home or (not home and self._first.setdefault(physician, site) == site):
            return physician
        self._newcomers[site, physician] = spelling
        if self._answer(spelling) != ANOTHER:
            return physician
        try:
            return directory.added(own_name)
        except ValueError as error:
            self._plan.problems.append(Problem(f"{quoted(own_name)}: {error}"))
            return physician

    def _answer(self, spelling: str) -> str:
        answers = self._plan.choices.namesakes
        return answers.get(loose_key(spelling)) or answers.get(EVERY, "")

    def ask(self) -> None:
        """Once the rows are sorted, and only of the physicians whom they would be filed under."""
        plan, places = self._plan, self._plan.places()
        for (site, physician), spelling in self._newcomers.items():
            answered = bool(self._answer(spelling))
            if answered or (site, physician) in places:
                plan.namesakes[loose_key(spelling)] = Namesake(spelling, site, not answered)
        for each in (each for each in plan.namesakes.values() if each.in_doubt):
            message = (
                f"{quoted(each.text)} is new at {quoted(each.site.name)}, but a physician of this "
                "name works at another site. Is it the same person, or another?"
            )
            plan.problems.append(Problem(message, remedy=Remedy.NAMESAKE))
