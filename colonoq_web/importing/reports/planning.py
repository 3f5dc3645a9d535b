"""Planning an import of procedures: each row is new, changed, unchanged, or a problem.

Whatever could misfile a row is asked about and never guessed: another physician or date than the
stored one, a site that may be spelled two ways, and a name that may be two people's.
"""

from collections import Counter, defaultdict
from dataclasses import replace

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.importing.cells.free_text import rekeyed
from colonoq_web.importing.columns import COLUMNS, Choices, Memory
from colonoq_web.importing.kinds import TableKind
from colonoq_web.importing.models import sites_joining_by_patient
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.empty_counts import read_empty_counts
from colonoq_web.importing.reports.indications import join_indications
from colonoq_web.importing.reports.physicians import apply_supervisors
from colonoq_web.importing.reports.plan import (
    ProcedurePlan,
)
from colonoq_web.importing.reports.polyps import gather_polyps
from colonoq_web.importing.reports.procedure_columns import FIELDS, find_procedures
from colonoq_web.importing.reports.records import (
    ColumnReader,
    Name,
    Record,
    physician_directory,
    records_of,
    site_directory,
)
from colonoq_web.importing.reports.sorting import Sorter
from colonoq_web.importing.reports.statuses import STATUS
from colonoq_web.importing.reports.writing import write_import
from colonoq_web.importing.sheet import Problem, Remedy, Sheet, quoted
from colonoq_web.procedures.directory import lookalikes
from colonoq_web.procedures.models import Procedure
from colonoq_web.procedures.patients import KEPT_DAYS

_MOST_NEW_NAMES = 1_000
_ROWS_COMPARED = 500  # of a new site, with the procedures of the stored ones


def plan_import(*, user: User, sheet: Sheet, choices: Choices) -> ProcedurePlan:
    user.require(Right.MANAGE)
    answers = {name: rekeyed(name, each, just_given=True) for name, each in choices.values.items()}
    choices = replace(choices, values=answers)
    directories = {
        "site": site_directory(user, choices.values.get("site", {}), choices.source_id),
        "physician": physician_directory(user),
    }
    memory = Memory(user, choices.source_id)
    table = _table_as_at_its_sites(user, sheet, choices, memory)
    plan = ProcedurePlan(table, choices=choices, directories=directories)
    join_indications(table)
    if status := table.by_field.get(STATUS):
        plan.shown_columns[status.key] = STATUS
    reader = ColumnReader(table, choices, directories, memory)
    polyps = gather_polyps(table, choices, plan.shown_columns, reader)
    apply_supervisors(table)
    columns_are_clear = all(problem.row for problem in plan.problems)
    reader.read()
    plan.readings = reader.readings
    plan.empty_counts = read_empty_counts(table, plan.readings, choices)
    for kind, directory in directories.items():
        if len(directory.new) > _MOST_NEW_NAMES:
            message = f"There are over {_MOST_NEW_NAMES:,} new {kind}s. Is the column right?"
            plan.problems.append(Problem(message, remedy=Remedy.COLUMN))
            columns_are_clear = False
    if columns_are_clear:
        records = _with_site(plan, records_of(table, plan.readings))
        records = _without_doubtful_sites(plan, records)
        Sorter(user, plan, polyps).sort(records, reader.other_examinations, reader.not_done)
    _say_what_becomes_of_patient_numbers(plan)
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


def _with_site(plan: ProcedurePlan, records: list[Record]) -> list[Record]:
    chosen = plan.choices.site
    if "site" in plan.table.by_field:
        if chosen:
            plan.problems.append(Problem("The file has a site column, so choose no site for it."))
        return records
    site = plan.readings["site"].outcomes.get(chosen)
    if records and not isinstance(site, Name):
        message = site.message if site else f"{quoted(chosen)} is not the name of a site."
        plan.problems.append(Problem(message, remedy=Remedy.SITE))
        return []
    for _, values in records:
        values["site"] = site
    return records


def _without_doubtful_sites(plan: ProcedurePlan, records: list[Record]) -> list[Record]:
    """A second site for one place would hold each of its procedures again."""
    directory = plan.directories["site"]
    at_new_sites = defaultdict(list)
    for record in records:
        if record[1]["site"] and record[1]["site"].id is None:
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


def _say_what_becomes_of_patient_numbers(plan: ProcedurePlan) -> None:
    if not (column := plan.table.by_field.get("patient")):
        return
    joining = sites_joining_by_patient()
    said = f"The patient numbers in {quoted(column.heading)} are not kept."
    if names := sorted(site.name for site in plan.sites() if site.id in joining):
        said += (
            f" At {', '.join(names)}, a keyed hash of each is kept for {KEPT_DAYS} days, "
            "so that the laboratory's jars can find their procedures."
        )
    plan.notes.append(said)
