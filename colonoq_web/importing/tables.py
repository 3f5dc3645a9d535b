"""Importing a file that may hold procedures or jars. Its headings say which."""

from dataclasses import replace

from colonoq_web.accounts.models import Site, User
from colonoq_web.importing.columns import Choices, Fields
from colonoq_web.importing.jars import columns as jar_columns
from colonoq_web.importing.jars.planning import JARS, JarPlan
from colonoq_web.importing.models import Source
from colonoq_web.importing.reader import find_table, read_sheet
from colonoq_web.importing.reports.plan import ProcedurePlan
from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.importing.sheet import ROWS_SEARCHED_FOR_HEADER, Problem, Remedy, Sheet

OF_PROCEDURES, OF_JARS = "procedures", "jars"
KINDS = {OF_PROCEDURES: "Procedures", OF_JARS: "The laboratory's jars"}
FIELD_NAMES = list(PROCEDURES.fields | JARS.fields)

_ONLY_IN_REPORTS = {
    *("polyps", "adenomas", "serrated_lesions", "cecum_reached", "extent", "withdrawal_min"),
    *("bbps", "bbps_right", "bbps_transverse", "bbps_left", "started_at", "ended_at"),
}
_ONLY_FROM_LABORATORIES = {"received_on", "reported_on", "label"}
_ROWS_SAMPLED = 50

TablePlan = ProcedurePlan | JarPlan


def read_table(content: bytes, choices: Choices) -> Sheet:
    return read_sheet(content, JARS.fields.headings | PROCEDURES.fields.headings, choices)


def plan_table(*, user: User, sheet: Sheet, choices: Choices) -> TablePlan:
    source = Source.objects.filter(pk=choices.source_id or 0).first()
    if source:  # A phrase may have been added while the preview was open.
        choices = replace(choices, phrases=source.choices.get("phrases", {}))
    top = replace(sheet, rows=sheet.rows[: ROWS_SEARCHED_FOR_HEADER + _ROWS_SAMPLED])
    as_report = _fields_in(top, PROCEDURES.fields, choices)
    as_jars = set(jar_columns.find_jars(top, choices).by_field)
    kind = choices.kind or _kind_of(as_report, as_jars)
    if "site" in (as_jars if kind == OF_JARS else as_report):
        if source and choices.site == source.choices.get("site"):
            choices = replace(choices, site="")
    elif not choices.site and (source or kind == OF_JARS):
        # Jars add no procedure, so they are safe with a user's only site.
        sites = list(source.sites.all() if source else Site.objects.visible_to(user))
        choices = replace(choices, site=sites[0].name if len(sites) == 1 else "")
    if kind == OF_JARS:
        return JARS.plan(user=user, sheet=sheet, choices=choices)
    plan = PROCEDURES.plan(user=user, sheet=sheet, choices=choices)
    if not kind:
        message = "Its rows may be procedures, or the laboratory's jars. Choose which."
        plan.problems.insert(0, Problem(message, remedy=Remedy.KIND))
    return plan


def write_table(*, user: User, plan: TablePlan) -> None:
    (JARS if isinstance(plan, JarPlan) else PROCEDURES).write(user=user, plan=plan)


def _fields_in(sheet: Sheet, fields: Fields, choices: Choices) -> set[str]:
    return set(find_table(sheet, fields, choices).by_field)


def _kind_of(as_report: set[str], as_jars: set[str]) -> str:
    """Empty if in doubt. A report has a "Diagnosis" too, and a laboratory a doctor and a date."""
    if as_report & _ONLY_IN_REPORTS:
        return OF_PROCEDURES
    is_whole = {"reference", "physician", "performed_on"} <= as_report
    if "diagnosis" not in as_jars:
        names_jars = as_jars & _ONLY_FROM_LABORATORIES and as_jars & {"place", "specimen"}
        return OF_JARS if names_jars and not is_whole else OF_PROCEDURES
    if not is_whole:
        return OF_JARS
    if as_jars & {*_ONLY_FROM_LABORATORIES, "specimen"}:
        return OF_JARS if as_jars & {"received_on", "reported_on"} else ""
    return OF_PROCEDURES
