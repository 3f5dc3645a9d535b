"""Sorting a table's records into new procedures, changes and problems."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from itertools import zip_longest
from typing import Any

from django.core.exceptions import ValidationError

from colonoq_web.accounts.models import User
from colonoq_web.accounts.names import name_key, names_nothing
from colonoq_web.importing.cells import dates
from colonoq_web.importing.cells.values import parse_patient
from colonoq_web.importing.columns import KEEP, REPLACE
from colonoq_web.importing.reports.empty_counts import settle_empty_counts
from colonoq_web.importing.reports.examinations import EXAMINATION, may_be_lower
from colonoq_web.importing.reports.patients import Ages
from colonoq_web.importing.reports.physicians import Physicians
from colonoq_web.importing.reports.plan import (
    UPDATABLE,
    Change,
    Kept,
    LowerExamination,
    ProcedurePlan,
    Stored,
    stored_among,
)
from colonoq_web.importing.reports.polyps import POLYP, PolypFindings, PolypRows
from colonoq_web.importing.reports.procedure_columns import FIELDS, LABELS
from colonoq_web.importing.reports.records import (
    Name,
    Record,
)
from colonoq_web.importing.reports.times import Times, outdated_times
from colonoq_web.importing.sheet import Remedy, Row, listed, quoted
from colonoq_web.procedures import findings
from colonoq_web.procedures.corrections import FormerReferences, Guard, guards_of
from colonoq_web.procedures.findings import LESION_COUNTS
from colonoq_web.procedures.models import Correction, CountsFrom, Procedure
from colonoq_web.procedures.models.procedure import TIMES, implied_preparation
from colonoq_web.procedures.references import as_a_number, folded
from colonoq_web.procedures.revisions import Entry, revised
from colonoq_web.procedures.values import is_measure

# They say whose procedure it is and which, so another value may mean another examination.
_IDENTIFYING = ("physician", "performed_on")
# `Times` has seen to it that the times fit.
_CHECKED_TOGETHER = [name for name in UPDATABLE if name not in ("physician", *TIMES)]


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


class Sorter:
    def __init__(
        self, user: User, plan: ProcedurePlan, polyps: dict[int, PolypRows] | None
    ) -> None:
        """`polyps` has those of each row, if the table had a row for each polyp."""
        self._user, self._plan, self._polyps = user, plan, polyps
        self._refuse = plan.table.refuse
        self._columns = plan.table.by_field
        self._cells = dict(plan.table.rows)
        self._physicians = {n.id: n for n in plan.directories["physician"].known.values()}
        self._times, self._ages = Times(plan.table), Ages(plan.table, plan.choices)
        self._as_findings = PolypFindings(plan.choices)
        self._stored_findings: dict[int, list[Entry]] = {}
        self._candidate = Procedure()
        self._seen: dict[object, int] = {}
        self._repeated: list[int] = []
        self._overruled: list[int] = []  # rows whose lesion counts differ from the findings'
        self._kept = 0
        self._guards: dict[int, Guard] = {}
        self._no_answers = dict.fromkeys(filter(is_measure, self._columns))

    def sort(
        self, records: list[Record], other_examinations: list[Row], not_done: list[Row]
    ) -> None:
        plan, physicians = self._plan, Physicians(self._user, self._plan)
        records = [each for each in records if self._has(each, "reference", "site")]
        records = physicians.tell_apart(records)
        stored = _StoredProcedures(site.id for site in plan.sites() if site.id)
        matches = [stored.matching(each["site"].id, each["reference"]) for _, each in records]
        gone = self._match_corrected_references(records, matches)
        in_file = {each.id for found in matches for each in found}
        site_ids = [site.id for site in plan.sites() if site.id]
        self._guards = guards_of(Correction.objects.filter(procedure__site__in=site_ids))
        if self._polyps is not None:
            self._stored_findings = findings.stored_findings(in_file)
        for record, found in zip(records, matches, strict=True):
            row, values = record
            if row in gone:
                continue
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
        physicians.conclude()
        self._count_left_out("Other examinations, left out", other_examinations, stored, in_file)
        self._count_left_out("Left out, since they did not take place", not_done, stored, in_file)
        self._keep_lower_examinations(other_examinations)
        self._add_notes(records)

    def _match_corrected_references(
        self, records: list[Record], matches: list[list[Stored]]
    ) -> set[int]:
        """Fills in `matches`. Returns the rows whose procedures this import cannot reach."""
        plan, renamed, gone = self._plan, list[int](), list[int]()
        contested: list[int] = []
        former = FormerReferences(site.id for site in plan.sites() if site.id)
        sites = {each.id: each for each in plan.directories["site"].known.values()}
        named = {each.id for found in matches for each in found}
        for (row, values), found in zip(records, matches, strict=True):
            naming = values["site"].id, values["reference"], values.get("performed_on")
            if len(found) == 1 and former.is_contested(*naming, by=found[0].id):
                contested.append(row)
            if found or not (meant := former.find(*naming)) or meant.pk in named:
                continue
            if site := sites.get(meant.site_id):
                found += stored_among(Procedure.objects.filter(pk=meant.pk))
                values["site"] = site
                plan.further_sites.add(site)
            (renamed if site else gone).append(row)
        said = "A person has corrected the site or reference, so these are not added again"
        if renamed:
            plan.notes.append(f"{said}: {listed(renamed)}.")
        if gone:
            plan.left_out += len(gone)
            plan.notes.append(
                "Left out, since a person has moved them to a site that this import does not "
                f"cover: {listed(gone)}."
            )
        if contested:
            plan.left_out += len(contested)
            plan.notes.append(
                "Left out, since a person has corrected the reference from one procedure to "
                f"another, and the file could mean either: {listed(contested)}."
            )
        return {*gone, *contested}

    def _add_notes(self, records: list[Record]) -> None:
        plan = self._plan
        plan.notes.extend([*self._times.notes(), *self._ages.notes()])
        if self._polyps and records and all(self._polyps[row].total for row, _ in records):
            plan.notes.append(
                "Every procedure in this file has a polyp. If those without any are missing, "
                "import them too, or the detection rates will be too high."
            )
        if self._overruled:
            plan.notes.append(
                "Adenomas and serrated lesions follow from the stored findings, so other counts "
                f"are not taken: {listed(self._overruled)}."
            )
        if self._repeated:
            plan.notes.append(f"Left out as exact repeats: {listed(self._repeated)}.")
        if self._kept:
            plan.notes.append(f"Stored values kept where a cell is empty: {self._kept:,}.")
        if plan.conflicts and plan.choices.physician_and_date == KEEP:
            plan.notes.append(
                f"Stored physicians or dates kept where the file has others: {plan.conflicts:,}."
            )

    def _with_sites(self, rows: list[Row]) -> Iterator[tuple[int, list[str], Name]]:
        plan, site_column = self._plan, self._columns.get("site")
        for number, cells in rows:
            site_text = cells[site_column.index] if site_column else plan.choices.site
            if isinstance(site := plan.readings["site"].outcomes[site_text], Name):
                yield number, cells, site

    def _keep_lower_examinations(self, rows: list[Row]) -> None:
        is_lower = cache(may_be_lower)
        for _, cells, site in self._with_sites(rows):
            if is_lower(cells[self._columns[EXAMINATION].index]):
                self._plan.lower_examinations.append(self._lower_examination(site, cells))

    def _count_left_out(
        self, what: str, rows: list[Row], stored: _StoredProcedures, in_file: set[int]
    ) -> None:
        plan, counting = self._plan, []
        for number, cells, site in self._with_sites(rows):
            found = stored.matching(site.id, cells[self._columns["reference"].index])
            counting += [number for each in found if each.id not in in_file]
        if rows:
            plan.left_out += len(rows)
            numbers = listed([number for number, _ in rows])
            plan.notes.append(f"{what}: {len(rows):,} ({numbers}).")
        if counting:
            plan.notes.append(
                f"Of those, {len(counting):,} were stored earlier, and count until you delete "
                f"them: {listed(counting)}."
            )

    def _lower_examination(self, site: Name, cells: list[str]) -> LowerExamination:
        """Nothing in its row is asked about, so what cannot be read is unknown."""
        reference, patient, day = (
            cells[self._columns[name].index] if name in self._columns else ""
            for name in ("reference", "patient", "performed_on")
        )
        days = dates.possible_days(dates.split_time(day)[0]) if patient else frozenset()
        if len(days) > 1:
            with suppress(ValueError):
                days = frozenset([dates.parse_date(day, self._plan.table.date_order)])
        reference = "" if names_nothing(reference) else reference
        return LowerExamination(site, reference, parse_patient(patient), days)

    def _has(self, record: Record, *names: str) -> bool:
        row, values = record
        missing = [name for name in names if values[name] is None]
        for name in missing:
            text = self._cells[row][self._columns[name].index] if name in self._columns else ""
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

    def _completed(self, record: Record, reference: str, stored_day: date | None) -> dict[str, Any]:
        """The record's values as a procedure has them."""
        row, values = record[0], dict(record[1])
        if day := values.get("performed_on") or stored_day:
            self._times.fill_in(row, self._cells[row], values, day)
            self._ages.fill_in(row, self._cells[row], values, day)
        if number := values.pop("patient", None):
            self._plan.patients[values["site"]][reference] = number
        if self._polyps is not None and "polyps" not in values:
            values["polyps"] = self._polyps[row].total
        return values

    def _add(self, record: Record, twins: list[Stored]) -> None:
        row, values = record[0], self._completed(record, record[1]["reference"], None)
        settle_empty_counts(values, {})
        values |= implied_preparation(values, {})
        reference, day = values["reference"], values.get("performed_on")
        if twin := next((t for t in twins if day in (None, t.values["performed_on"])), None):
            message = (
                f"{quoted(reference)} seems to be {quoted(twin.reference)} with zeros lost or "
                "added. Store references as text."
            )
            self._refuse(row, "reference", message)
        elif absent := [LABELS[name].lower() for name in FIELDS.required if name not in values]:
            message = (
                f"{values['site']} has no procedure {quoted(reference)}, and to add it "
                f"the file needs a column for the {' and the '.join(absent)}."
            )
            self._refuse(row, "reference", message, Remedy.COLUMN)
        elif self._has(record, "physician", "performed_on") and self._is_consistent(row, values):
            self._plan.new.append((row, values))
            if self._polyps and (polyps := self._polyps[row].polyps):
                self._plan.polyps[values["site"]][reference] = polyps

    def _update(self, record: Record, stored: Stored) -> None:
        row, before = record[0], self._no_answers | stored.values
        values = self._completed(record, stored.reference, before["performed_on"])
        given = self._given(values, before, stored.counts_from)
        if stored.counts_from == CountsFrom.FINDINGS:
            counts = [given.pop(name, before[name]) == before[name] for name in LESION_COUNTS]
            self._overruled += [] if all(counts) else [row]
        if guard := self._guards.get(stored.id):
            given = self._without_corrected(row, given, stored, guard)
        if self._plan.choices.physician_and_date == KEEP and _is_of_another_day(given, before):
            given = {name: value for name, value in given.items() if name not in TIMES}
        else:
            given |= outdated_times(given, before)
        given |= implied_preparation(given, before)
        changed = {name: value for name, value in given.items() if not _same(value, before[name])}
        if not self._settle_conflict(row, stored, changed):
            return
        revises_polyps = self._revise_polyps(row, values["site"], stored)
        counts_from = findings.with_counts_entered(changed, stored.counts_from).get(
            "counts_from", stored.counts_from
        )
        if not (changed or revises_polyps):
            self._plan.unchanged += 1
        elif self._is_consistent(row, before | changed, counts_from):
            self._plan.changes.append(Change(row, values["site"], stored, changed))

    def _without_corrected(
        self, row: int, given: dict[str, Any], stored: Stored, guard: Guard
    ) -> dict[str, Any]:
        choices, before = self._plan.choices, stored.values
        before["physician"] = str(self._physicians[before["physician"]])
        sent = {n: str(value) if isinstance(value, Name) else value for n, value in given.items()}
        withheld = guard.withheld(
            sent, before, stored.counts_from, takes_new=sent if choices.replaces_corrected else ()
        )
        # A further physician or date may be another examination's, so it is asked about first.
        unsettled = {each.name for each in withheld if each.is_news and each.name in _IDENTIFYING}
        if unsettled and choices.physician_and_date != REPLACE:
            unsettled |= set(TIMES) if "performed_on" in unsettled else set()
            withheld = [each for each in withheld if each.name not in unsettled]
        if withheld:
            self._plan.kept.append(Kept(row, stored, withheld))
        names = {each.name for each in withheld}
        return {name: value for name, value in given.items() if name not in names}

    def _given(
        self, values: dict[str, Any], before: dict[str, Any], counts_from: str
    ) -> dict[str, Any]:
        """What the row says of a stored procedure. None erases."""
        erasable = set(values) if self._plan.choices.empty_erases else set()
        erasable -= {*FIELDS.required, *(LESION_COUNTS if counts_from else ())}
        settle_empty_counts(values, {n: old for n, old in before.items() if n not in erasable})
        given = {}
        for name in (each for each in before if each in values):
            if values[name] is not None or name in erasable:
                given[name] = None if values[name] == "" else values[name]
            elif before[name] is not None:
                self._kept += 1
        return given

    def _revise_polyps(self, row: int, site: Name, stored: Stored) -> bool:
        """Whether the file's polyps differ from the procedure's findings."""
        if self._polyps is None:
            return False
        polyps, before = self._polyps[row].polyps, self._stored_findings.get(stored.id, [])
        given = self._as_findings.of(stored.site_id, polyps, before)
        if differ := revised(before, given, whole=[POLYP]) != before:
            self._plan.polyps[site][stored.reference] = polyps
        return differ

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

    def _is_consistent(self, row: int, values: dict[str, Any], counts_from: str = "") -> bool:
        """The model's own check across fields, on the procedure as it would then stand."""
        checked = {name: values.get(name) for name in _CHECKED_TOGETHER}
        vars(self._candidate).update(checked, counts_from=counts_from)
        try:
            self._candidate.clean()
        except ValidationError as error:
            for name, messages in error.update_error_dict({}).items():
                said = " ".join(ValidationError(messages).messages)
                subject = f"{LABELS[name]} would be {values[name]:g}. " if name in LABELS else ""
                self._refuse(row, name, subject + said)
            return False
        return True


def _is_of_another_day(given: dict[str, Any], before: dict[str, Any]) -> bool:
    return given.get("performed_on") not in (None, before["performed_on"])


def _same(new: Any, old: Any) -> bool:
    if isinstance(new, Name):
        return bool(new.id == old)
    if isinstance(new, float) and old is not None:
        return math.isclose(new, old)  # A workbook drops a float's last digit.
    if isinstance(new, datetime) and old is not None:
        return bool(new == old.replace(microsecond=0))
    return bool(new == old)
