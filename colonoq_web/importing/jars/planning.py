"""Planning and writing an import of jars. Only a file that cannot be read stops it: a jar with no
procedure, or in unknown words, waits for a person."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from django.core.exceptions import ValidationError
from django.db import transaction

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.importing.columns import Choices, Memory
from colonoq_web.importing.diagnoses import Diagnoses
from colonoq_web.importing.jars.columns import FIELDS, find_jars
from colonoq_web.importing.jars.rows import Reports, Rows
from colonoq_web.importing.kinds import Plan, TableKind
from colonoq_web.importing.models import sites_joining_by_patient, source_name
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.procedure_columns import FIELDS as REPORT_FIELDS
from colonoq_web.importing.reports.records import Directory, Name, site_directory
from colonoq_web.importing.sheet import Problem, Remedy, Sheet, quoted
from colonoq_web.procedures import history
from colonoq_web.procedures.findings import forget_unused_wordings
from colonoq_web.procedures.laboratory import Filing
from colonoq_web.procedures.models import Histology, PatientKey, Procedure, Via
from colonoq_web.procedures.transactions import hold_site

_KINDS_OF_COUNT = ("new", "changed", "unchanged")
_ROWS_COMPARED = 500


@dataclass
class JarPlan(Plan):
    choices: Choices = field(default_factory=Choices)
    directory: Directory | None = None
    unknown_sites: list[str] = field(default_factory=list)  # as the file spells them
    sites: dict[Name, set[str]] = field(default_factory=dict)  # each with its spellings
    rows: Rows | None = None
    diagnoses: Diagnoses = field(default_factory=Diagnoses)
    reports: dict[Name, Reports] = field(default_factory=dict)
    jars: Counter[str] = field(default_factory=Counter)  # as a `Filing` counts them
    undiagnosed: int = 0  # jars whose wording waits

    @property
    def counts(self) -> str:
        said = [f"{self.jars[each]:,} {each}" for each in _KINDS_OF_COUNT]
        said[0] += f" jar{'s' * (self.jars['new'] != 1)}"
        further = {
            "without a procedure": self.jars["waiting"],
            "not understood": self.undiagnosed,
            "left out": self.jars["left out"],
        }
        return ", ".join([*said, *(f"{n:,} {what}" for what, n in further.items() if n)])

    @property
    def leaves_some_waiting(self) -> bool:
        return bool(self.jars["waiting"] or self.undiagnosed)

    def digest(self) -> str:
        return hashlib.sha256(repr((self.reports, self.counts)).encode()).hexdigest()


def _plan(*, user: User, sheet: Sheet, choices: Choices) -> JarPlan:
    user.require(Right.MANAGE)
    table = find_jars(sheet, choices)
    if fallback := _other_reference(user, table, choices):
        table = find_jars(sheet, replace(choices, columns=choices.columns | fallback))
        table.by_field["reference"].recognised = "reference"
    plan = JarPlan(table, choices, diagnoses=Diagnoses(choices.phrases))
    plan.directory = site_directory(user, choices.values.get("site", {}), choices.source_id)
    if "diagnosis" not in table.by_field:
        message = "No column is known to be the diagnosis. Choose it."
        plan.problems.append(Problem(message, remedy=Remedy.COLUMN))
    if choices.site and "site" in table.by_field:
        plan.problems.append(Problem("The file has a site column, so choose no site for it."))
    if all(problem.row for problem in plan.problems):
        plan.rows = Rows(table, choices.site, choices.date_order)
        _find_sites(plan, plan.directory, plan.rows)
        _require_a_way_to_procedures(plan)
        if not plan.problems:
            _compare(plan)
    plan.problems.sort(key=lambda problem: problem.row or 0)
    return plan


def _other_reference(user: User, table: Table, choices: Choices) -> dict[str, str]:
    """An accession or order number is the laboratory's own, unless its values are stored
    references, or nothing else could name the procedure."""
    if "reference" in table.by_field:
        return {}
    candidates = [
        column
        for column in table.columns
        if column.field in ("", "case") and column.key not in choices.columns
        if REPORT_FIELDS.headings.get(column.key) == "reference"
    ]
    for column in candidates:
        texts = {cells[column.index] for _, cells in table.rows[:_ROWS_COMPARED]}
        stored = Procedure.objects.visible_to(user).filter(reference__in=texts)
        if 2 * stored.count() > len(texts):
            return {column.key: "reference"}
    return (
        {candidates[0].key: "reference"} if candidates and "patient" not in table.by_field else {}
    )


def _find_sites(plan: JarPlan, directory: Directory, rows: Rows) -> None:
    """A laboratory serves other hospitals too, so a name that is not known is asked about."""
    spellings = defaultdict(set)
    named = [text for text in rows.sites if text]
    for text, count in rows.sites.items():
        try:
            site = directory.find(named[0] if len(named) == 1 else text)
        except ValueError as error:
            site, message = None, str(error)
        else:
            message = f"No site is called {quoted(text)}. Choose the one that is meant."
            if site is None:
                message = f"The site is missing in {count:,} row{'s' * (count > 1)}."
        if site and (site.id or directory.is_confirmed(site) or not directory.visible):
            spellings[site].add(text)
            continue
        if not text and len(named) == 1:
            continue  # It is asked about under its name.
        plan.unknown_sites += [text] if text else []
        plan.problems.append(Problem(message, remedy=Remedy.VALUE if text else None))
    plan.sites = dict(spellings)


def _require_a_way_to_procedures(plan: JarPlan) -> None:
    has, opted_in = plan.table.by_field.keys(), sites_joining_by_patient()
    if "reference" in has:
        return
    if "patient" not in has:
        message = "No column is known to be the procedure's reference or the patient number."
        plan.problems.append(Problem(f"{message} Choose one.", remedy=Remedy.COLUMN))
    elif not has & {"collected_on", "received_on"}:
        message = "A patient number needs the date of collection or receipt. Choose its column."
        plan.problems.append(Problem(message, remedy=Remedy.COLUMN))
    elif any(site.id not in opted_in for site in plan.sites):
        message = (
            "This file names patients and not procedures. That takes a source which joins by "
            "patient number, and the report imported after you have set that."
        )
        plan.problems.append(Problem(message, remedy=Remedy.PATIENTS))


def _reports_at(plan: JarPlan, site: Name, site_id: int) -> Reports:
    assert plan.rows
    by_patient = site_id in sites_joining_by_patient()
    return plan.rows.reports(
        plan.sites[site], site_id, by_patient=by_patient, diagnoses=plan.diagnoses
    )


def _compare(plan: JarPlan) -> None:
    kept, wordings = 0, Counter[str]()
    for site in plan.sites:
        plan.reports[site] = _reports_at(plan, site, site.id or 0)
        filing = Filing(site.id or 0, plan.reports[site])
        filing.compare()
        plan.jars += filing.counts
        kept += filing.kept
        wordings += filing.wordings
        has_keys = PatientKey.objects.filter(site=site.id or 0).exists()
        if "reference" not in plan.table.by_field and not has_keys:
            plan.notes.append(
                f"No procedure of {site} is known by its patient yet. Import the report again, "
                "and these jars will find theirs."
            )
    plan.undiagnosed = wordings.total()
    said = {
        "Left out, as from outside the colon or from another examination": plan.jars["left out"],
        "Jars that wait for their procedure": plan.jars["waiting"],
        "Wordings that wait to be classified, while their procedures stay pending": len(wordings),
        "Jars that stay as a later report has left them": kept,
    }
    plan.notes.extend(f"{what}: {count:,}." for what, count in said.items() if count)


def _write(*, user: User, plan: JarPlan) -> None:
    """Against what is stored by now, which may be more than the plan saw."""
    user.require(Right.MANAGE)
    plan.require_no_problems()
    source = source_name(plan.choices.source_id)
    with transaction.atomic(), history.made_by(user, Via.LABORATORY, source=source):
        for site in sorted(plan.sites, key=lambda each: each.id or 0):
            site_id = site.id or Site.objects.get_or_create(name=site.name)[0].pk
            if not Site.objects.filter(pk=site_id).exists():
                raise ValidationError(f"{site} has been deleted, so nothing was imported.")
            hold_site(site_id)
            reports = plan.reports[site] if site.id else _reports_at(plan, site, site_id)
            kept = plan.diagnoses.keep(dict(enumerate(reports.values())))
            Filing(site_id, dict(zip(reports, kept.values(), strict=True))).write()
        forget_unused_wordings()
        if source_id := plan.choices.source_id:
            Memory(user, source_id).keep(plan.choices, [], plan.table.date_order)
        access_log.note(f"jars: {plan.counts}", action=Action.CHANGED)


JARS = TableKind(FIELDS, _plan, _write)


@dataclass(frozen=True)
class Phrase:
    """A diagnosis in the file, and how it is read."""

    text: str
    reading: str
    jars: int
    is_unread: bool


def phrases_in(plan: JarPlan, most: int) -> list[Phrase]:
    """The commonest, with those first that will wait."""
    site_id = next((site.id for site in plan.sites if site.id), 0)
    counts = Counter[tuple[str, str]]()
    for (place, text), count in plan.rows.diagnoses.items() if plan.rows else ():
        entry = plan.diagnoses.entry(site_id, kind="jar", place_text=place, diagnosis=text)
        hangs_on_place = plan.diagnoses.read(place, text).place_in_doubt
        if entry.histology == Histology.OUTSIDE or (hangs_on_place and not entry.histology):
            text = f"{place}: {text}" if place else text
        unread = "" if entry.wording_id else "No result yet"
        counts[text, Histology(entry.histology).label if entry.histology else unread] += count
    ordered = sorted(counts.items(), key=lambda each: (bool(each[0][1]), -each[1]))[:most]
    return [Phrase(text, said or "Not understood", n, not said) for (text, said), n in ordered]
