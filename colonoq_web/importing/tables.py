"""Importing a file that may hold procedures or jars. Its headings say which."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain

from django.db.models import QuerySet

from colonoq_web.accounts.models import Site, User
from colonoq_web.importing.columns import Choices, Column, Fields
from colonoq_web.importing.jars import columns as jar_columns
from colonoq_web.importing.jars.planning import JARS, JarPlan
from colonoq_web.importing.models import Source
from colonoq_web.importing.reader import header_position, read_sheet
from colonoq_web.importing.reports.plan import ProcedurePlan
from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.importing.reports.procedure_columns import all_fields, find_procedures
from colonoq_web.importing.sheet import ROWS_SEARCHED_FOR_HEADER, Problem, Remedy, Sheet
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models import Procedure
from colonoq_web.procedures.references import folded
from colonoq_web.procedures.values import is_measure

OF_PROCEDURES, OF_JARS = "procedures", "jars"
KINDS = {OF_PROCEDURES: "Procedures", OF_JARS: "The laboratory's jars"}

_ONLY_IN_REPORTS = {
    *("adenomas", "serrated_lesions", "cecum_reached", "extent", "withdrawal_min"),
    *("bbps", "bbps_right", "bbps_transverse", "bbps_left", "cecum_at"),
}
_SELDOM_FROM_LABORATORIES = {"polyps", "started_at", "ended_at"}
_ONLY_FROM_LABORATORIES = {"received_on", "reported_on", "label"}
_ROWS_SAMPLED = 50

TablePlan = ProcedurePlan | JarPlan


def fields_of_either() -> Fields:
    of_procedures = all_fields()
    either = Fields({**JARS.fields, **of_procedures})
    either.headings |= JARS.fields.headings | of_procedures.headings
    return either


def read_table(content: bytes, choices: Choices) -> Sheet:
    return read_sheet(content, fields_of_either().headings, choices)


def plan_table(*, user: User, sheet: Sheet, choices: Choices) -> TablePlan:
    source = Source.objects.filter(pk=choices.source_id or 0).first()
    if source:  # A phrase may have been added while the preview was open.
        choices = replace(choices, phrases=source.choices.get("phrases", {}))
    # By one kind's headings alone, a jar's "Polyp" and "Caecum" could pass for the header.
    sheet = replace(sheet, header=header_position(sheet, fields_of_either(), choices))
    top = replace(sheet, rows=sheet.rows[: ROWS_SEARCHED_FOR_HEADER + _ROWS_SAMPLED])
    as_report = find_procedures(top, choices).by_field
    as_jars = jar_columns.find_jars(top, choices).by_field
    if "case" in as_jars and as_jars["case"].key in {each.key for each in as_report.values()}:
        del as_jars["case"]  # It may be the report's own accession number.
    kind = choices.kind or _kind_of(set(as_report), set(as_jars))
    has_site = choices.site or "site" in (as_jars if kind == OF_JARS else as_report)
    if not has_site and (source or kind == OF_JARS):
        # Jars add no procedure, so they are safe with a user's only site.
        sites = list(source.sites.all() if source else Site.objects.visible_to(user))
        choices = replace(choices, site=sites[0].name if len(sites) == 1 else "")
    adds_answers = any(map(is_measure, as_report)) and "physician" not in as_report
    if kind == OF_PROCEDURES and adds_answers and not (has_site or choices.site):
        sites_meant = source.sites.all() if source else Site.objects.all()
        sheet = _with_stored_sites(sheet, as_report.get("reference"), sites_meant.visible_to(user))
    if kind == OF_JARS:
        return JARS.plan(user=user, sheet=sheet, choices=choices)
    plan = PROCEDURES.plan(user=user, sheet=sheet, choices=choices)
    if not kind:
        message = "Its rows may be procedures, or the laboratory's jars. Choose which."
        plan.problems.insert(0, Problem(message, remedy=Remedy.KIND))
    return plan


def _with_stored_sites(sheet: Sheet, column: Column | None, sites: QuerySet[Site]) -> Sheet:
    """With a column for the site, unless two sites have one of its references."""
    start = (sheet.header or 0) + 1
    (number, header), body = sheet.rows[start - 1], sheet.rows[start:]
    if not column or any(cells[len(header) :] for _, cells in body):
        return sheet
    holders = defaultdict(set)
    stored = Procedure.objects.filter(site__in=sites).values_list("reference", "site__name")
    for reference, site in stored.iterator():
        holders[folded(reference)].add(site)
    rows = [(row, cells + [""] * (len(header) - len(cells))) for row, cells in body]
    found = [holders[folded(cells[column.index])] for _, cells in rows]
    if any(len(each) > 1 for each in found) or not any(found):
        return sheet
    # The import then says of an unknown reference that this site does not have it.
    usual = Counter(chain.from_iterable(found)).most_common(1)[0][0]
    for (_, cells), own in zip(rows, found, strict=True):
        is_a_row = cells != header and words(cells[column.index])
        cells.append(next(iter(own), usual) if is_a_row else "site" * (cells == header))
    return replace(sheet, rows=[*sheet.rows[: start - 1], (number, [*header, "site"]), *rows])


def write_table(*, user: User, plan: TablePlan) -> None:
    (JARS if isinstance(plan, JarPlan) else PROCEDURES).write(user=user, plan=plan)


def _kind_of(as_report: set[str], as_jars: set[str]) -> str:
    """Empty if in doubt. A report has a "Diagnosis" too, and a laboratory a doctor and a date."""
    is_whole = {"reference", "physician", "performed_on"} <= as_report
    names_jars = bool(as_jars & {*_ONLY_FROM_LABORATORIES, "specimen", "case"})
    if as_report & _ONLY_IN_REPORTS:
        return OF_PROCEDURES
    if "diagnosis" not in as_jars:
        is_lacking = as_jars & _ONLY_FROM_LABORATORIES and as_jars & {"place", "specimen"}
        return OF_JARS if is_lacking and not is_whole else OF_PROCEDURES
    if as_report & _SELDOM_FROM_LABORATORIES and (is_whole or not names_jars):
        return OF_PROCEDURES
    if is_whole:
        if as_jars & {"received_on", "reported_on"}:
            return OF_JARS
        describes_polyps = as_report & {"polyp_label", "polyp_size"}
        return "" if (names_jars or "place" in as_jars) and not describes_polyps else OF_PROCEDURES
    updates_procedures = as_report & {"age", "sex", "indication", *filter(is_measure, as_report)}
    return "" if updates_procedures and not (names_jars or "place" in as_jars) else OF_JARS
