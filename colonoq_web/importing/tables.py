"""Importing a file that may hold procedures or jars. Its headings say which."""

from dataclasses import replace

from colonoq_web.accounts.models import Site, User
from colonoq_web.importing.columns import Choices
from colonoq_web.importing.jars import columns as jar_columns
from colonoq_web.importing.jars.planning import JARS, JarPlan
from colonoq_web.importing.models import Source
from colonoq_web.importing.reader import read_sheet
from colonoq_web.importing.reports.plan import ProcedurePlan
from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.importing.reports.procedure_columns import find_procedures
from colonoq_web.importing.sheet import ROWS_SEARCHED_FOR_HEADER, Problem, Remedy, Sheet

OF_PROCEDURES, OF_JARS = "procedures", "jars"
KINDS = {OF_PROCEDURES: "Procedures", OF_JARS: "The laboratory's jars"}
FIELD_NAMES = list(PROCEDURES.fields | JARS.fields)

_ONLY_IN_REPORTS = {
    *("adenomas", "serrated_lesions", "cecum_reached", "extent", "withdrawal_min"),
    *("bbps", "bbps_right", "bbps_transverse", "bbps_left", "cecum_at"),
}
_SELDOM_FROM_LABORATORIES = {"polyps", "started_at", "ended_at"}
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
    as_report = set(find_procedures(top, choices).by_field)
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


def _kind_of(as_report: set[str], as_jars: set[str]) -> str:
    """Empty if in doubt. A report has a "Diagnosis" too, and a laboratory a doctor and a date."""
    is_whole = {"reference", "physician", "performed_on"} <= as_report
    names_jars = bool(as_jars & {*_ONLY_FROM_LABORATORIES, "specimen"})
    if as_report & _ONLY_IN_REPORTS:
        return OF_PROCEDURES
    if "diagnosis" not in as_jars:
        is_lacking = as_jars & _ONLY_FROM_LABORATORIES and as_jars & {"place", "specimen"}
        return OF_JARS if is_lacking and not is_whole else OF_PROCEDURES
    if as_report & _SELDOM_FROM_LABORATORIES and (is_whole or not names_jars):
        return OF_PROCEDURES
    if is_whole:
        has_own_dates = as_jars & {"received_on", "reported_on"}
        return OF_JARS if has_own_dates else "" if names_jars else OF_PROCEDURES
    updates_procedures = as_report & {"age", "sex", "indication"}
    return "" if updates_procedures and not (names_jars or "place" in as_jars) else OF_JARS
