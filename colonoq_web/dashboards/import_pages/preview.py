"""The page that shows what an import of procedures would do, takes choices, and carries it out.

Each choice is a selector. Its name says what it maps, such as "column:examdate", so the answers are
read back without the plan that they were asked for.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render

from colonoq_web.accounts import access_log
from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.tables import spreadsheet, wanted_format
from colonoq_web.importing.columns import (
    ANOTHER,
    CONFLICT_ANSWERS,
    EMPTY_MEANINGS,
    EVERY,
    KEEP,
    NAMESAKE_ANSWERS,
    NONE,
    REPLACE,
    SAME,
    UNKNOWN,
    Choices,
)
from colonoq_web.importing.dates import ORDERS
from colonoq_web.importing.reader import ENCODINGS
from colonoq_web.importing.reports.plan import (
    ProcedurePlan,
    Spelling,
    effects_in_words,
    shown,
    unknown_names,
    words_in,
)
from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.importing.reports.procedure_columns import COUNTS, FIELDS, LABELS, MAPPABLE
from colonoq_web.importing.sheet import Remedy, UnreadableError
from colonoq_web.importing.staging import StagedTable
from colonoq_web.importing.values import UNITS
from colonoq_web.procedures.directory import namesake_at
from colonoq_web.procedures.models import Physician

_PROBLEMS_SHOWN = 20
_ROWS_SHOWN = 5
_CHANGES_SHOWN = 20
_MOST_SELECTORS = 150  # of each kind, to stay below Django's limit on a form's fields

_AUTOMATIC = ""  # the answer of a selector that the user has left alone
_NOTHING = "-"  # a column that is left out, or a value that is unknown
_OFFERED: dict[str, Collection[str]] = {
    "encoding": ENCODINGS,
    "date_order": ORDERS,
    "withdrawal_unit": UNITS,
    "physician_and_date": CONFLICT_ANSWERS,
}


@page(Right.MANAGE, "GET", "HEAD", "POST")
def preview(request: SignedInRequest, token: UUID) -> HttpResponse:
    staged = StagedTable(request.user, token)
    try:
        return _act(request, staged) if request.method == "POST" else _show(request, staged)
    except FileNotFoundError:
        return render(request, "import/gone.html", status=404)


def _act(request: SignedInRequest, staged: StagedTable) -> HttpResponse:
    choices = staged.choices()
    if request.POST.get("action") == "discard":
        staged.discard()
        messages.success(request, "The file has been deleted, and nothing was imported.")
        return redirect("import")
    _apply_answers(choices, request.POST)
    staged.save_choices(choices)
    if request.POST.get("action") == "correct":
        return redirect("import")
    if request.POST.get("action") == "import":
        try:
            plan = PROCEDURES.plan(user=request.user, sheet=staged.sheet(choices), choices=choices)
            if plan.digest() != request.POST.get("digest"):
                raise ValidationError(
                    "Nothing was imported yet: the preview has changed. Check it."
                )
            PROCEDURES.write(user=request.user, plan=plan)
        except UnreadableError:
            pass  # The preview says why.
        except ValidationError as error:
            messages.error(request, " ".join(error.messages))
        else:
            staged.discard()
            messages.success(request, f"Imported: {plan.counts}. The file has been deleted.")
            return redirect("procedures")
    return redirect("import-preview", staged.token)


def _apply_answers(choices: Choices, answers: QueryDict) -> None:
    for name in answers:
        answer = answers.get(name, "")
        kind, _, key = name.partition(":")
        if kind == "column" and answer in (_AUTOMATIC, _NOTHING, *LABELS):
            _map(choices.columns, key, answer)
        elif kind == "empty_means" and key in COUNTS and answer in (_AUTOMATIC, *EMPTY_MEANINGS):
            _map(choices.empty_means, key, answer)
        elif kind == "namesake" and answer in (_AUTOMATIC, *NAMESAKE_ANSWERS):
            _map(choices.namesakes, key, answer)
        elif name in _OFFERED and answer in (_AUTOMATIC, *_OFFERED[name]):
            setattr(choices, name, answer)
        elif kind in MAPPABLE and key:
            _map(choices.values.setdefault(kind, {}), key, answer)
    choices.values = {name: mapped for name, mapped in choices.values.items() if mapped}
    choices.sheet = answers.get("sheet", choices.sheet)
    choices.site = answers.get("new_site", "").strip() or answers.get("site", choices.site)
    choices.empty_erases = answers.get("empty") == "erases"


def _map(mapping: dict[str, str], key: str, answer: str) -> None:
    if answer == _AUTOMATIC:
        mapping.pop(key, None)
    else:
        mapping[key] = "" if answer == _NOTHING else answer


def _show(request: SignedInRequest, staged: StagedTable) -> HttpResponse:
    choices = staged.choices()
    try:
        sheet = staged.sheet(choices)
    except UnreadableError as error:
        if not (error.problem.remedy == Remedy.ENCODING or choices.encoding or error.sheet_names):
            staged.discard()
            messages.error(request, str(error))
            return redirect("import")
        selector = _format_selector(choices, error.sheet_names)
        return render(request, "import/unreadable.html", {"error": error, "selector": selector})
    plan = PROCEDURES.plan(user=request.user, sheet=sheet, choices=choices)
    if file_format := wanted_format(request):
        access_log.note(f"errors in an uploaded table: {len(plan.problems):,}")
        rows = ((each.row, each.column, each.message) for each in plan.problems)
        return spreadsheet("import-errors", file_format, ["row", "column", "error"], rows)
    names = [each for kind in plan.directories for each in _name_selectors(plan, kind)]
    context = {
        "plan": plan,
        "problems": plan.problems[:_PROBLEMS_SHOWN],
        "reading": [_format_selector(choices, sheet.sheet_names), *_reading_selectors(plan)],
        "empty_counts": _empty_count_selectors(plan),
        "columns": _column_selectors(plan),
        "words": _word_selectors(plan),
        "names": names,
        "namesakes": _namesake_selectors(plan),
        "doubtful_names": sum(bool(each.warning) for each in names),
        "left_out": [column.heading for column in plan.table.columns if not column.field],
        "new_sites": plan.new_names("site"),
        "new_physicians": plan.new_names("physician"),
        "effects": effects_in_words(plan),
        "first_rows": _first_rows(plan),
        "first_changes": _first_changes(plan),
    }
    return render(request, "import/preview.html", context)


def _first_rows(plan: ProcedurePlan) -> dict[str, Any] | None:
    if not plan.new:
        return None
    first = plan.new[:_ROWS_SHOWN]
    names = [name for name in LABELS if any(name in values for _, values in first)]
    rows = [(row, [shown(n, values.get(n)) for n in names]) for row, values in first]
    return {"headings": [LABELS[name] for name in names], "rows": rows}


def _first_changes(plan: ProcedurePlan) -> list[tuple[Any, ...]]:
    """Those that overwrite something come first."""
    changes = sorted(
        plan.changes, key=lambda each: all(each.stored.values[name] is None for name in each.values)
    )
    physicians = Physician.objects.in_bulk()
    lines = []
    for change in changes[:_CHANGES_SHOWN]:
        before = change.stored.values
        before["physician"] = physicians.get(before["physician"])
        for name, value in change.values.items():
            was, becomes = shown(name, before[name]), shown(name, value)
            lines.append((change.row, change.stored.reference, LABELS[name], was, becomes))
    return lines[:_CHANGES_SHOWN]


@dataclass(frozen=True)
class _Selector:
    name: str
    label: str
    options: dict[str, str]  # none for a field to type in
    chosen: str
    detail: str = ""
    warning: str = ""

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """In a template, `options.items` would be the option called "items" if there is one."""
        return list(self.options.items())


def _format_selector(choices: Choices, sheet_names: list[str]) -> _Selector:
    if not sheet_names:
        return _Selector("encoding", "Encoding", ENCODINGS, choices.encoding)
    options = {_AUTOMATIC: "The one with procedures"} | {name: name for name in sheet_names}
    return _Selector("sheet", "Sheet", options, choices.sheet)


def _reading_selectors(plan: ProcedurePlan) -> list[_Selector]:
    choices = plan.choices
    orders = {
        _AUTOMATIC: "As the dates show",
        "dmy": "Day first (31/03/2025)",
        "mdy": "Month first (03/31/2025)",
        "ymd": "Year first (25/03/31)",
    }
    empties = {"keeps": "Keeps the stored value", "erases": "Erases the stored value"}
    selectors = [
        _Selector("date_order", "Date order", orders, choices.date_order),
        _Selector("empty", "An empty cell", empties, "erases" if choices.empty_erases else "keeps"),
    ]
    asked = {problem.remedy for problem in plan.problems}
    if "withdrawal_min" in plan.table.by_field:
        units = {_AUTOMATIC: "Choose" if Remedy.UNIT in asked else "As the heading says", **UNITS}
        label, warning = "Withdrawal numbers are", "Not plausible" * (Remedy.UNIT in asked)
        selectors.append(
            _Selector("withdrawal_unit", label, units, choices.withdrawal_unit, "", warning)
        )
    if plan.conflicts or choices.physician_and_date:
        answers = {
            _AUTOMATIC: "Choose",
            KEEP: "Keep the stored ones",
            REPLACE: "Replace the stored ones",
        }
        label, detail = (
            "Another physician or date",
            f"{_rows(plan.conflicts)}. Keep them for a laboratory's file.",
        )
        warning = "May be another examination" * (Remedy.PHYSICIAN_AND_DATE in asked)
        selectors.append(
            _Selector(
                "physician_and_date", label, answers, choices.physician_and_date, detail, warning
            )
        )
    if choices.site or "site" not in plan.table.by_field:
        directory = plan.directories["site"]
        sites = {"": "From a column"} | {n: n for n in (*directory.visible, choices.site) if n}
        selectors.append(_Selector("site", "Site of all rows", sites, choices.site))
        if directory.may_create:
            selectors.append(_Selector("new_site", "Or name a new site", {}, ""))
    return selectors


def _empty_count_selectors(plan: ProcedurePlan) -> list[_Selector]:
    selectors = []
    for each in plan.empty_counts:
        name = each.column.field
        chosen = plan.choices.empty_means.get(name, _AUTOMATIC)
        options = {UNKNOWN: "Unknown", NONE: "None found (0)"}
        if each.in_doubt:
            options = {_AUTOMATIC: "Choose", **options}
        elif not chosen:  # Sending the form must not answer a question that was never put.
            options = {_AUTOMATIC: options.pop(UNKNOWN), **options}
        label = f"Empty in {each.column.heading[:100]} means"
        detail = _rows(each.count)
        warning = "This column never has a 0" * each.in_doubt
        selectors.append(_Selector(f"empty_means:{name}", label, options, chosen, detail, warning))
    return selectors


def _name_selectors(plan: ProcedurePlan, kind: str) -> list[_Selector]:
    directory = plan.directories[kind]
    selectors = []
    for each in unknown_names(plan, kind)[:_MOST_SELECTORS]:
        asked = getattr(each.outcome, "remedy", None) == Remedy.VALUE and kind == "physician"
        if each.is_unread and directory.may_create and not (asked or each.key in directory.mapped):
            continue  # It is no name at all, and the errors say so.
        offered = [*each.resembles, *directory.visible, *plan.new_names(kind)[:_MOST_SELECTORS]]
        own = directory.new.get(each.key)
        options = {_AUTOMATIC: f"A new {kind}" if directory.may_create else "Choose"}
        if asked or (own and (own in directory.doubtful or directory.is_confirmed(own))):
            options = {_AUTOMATIC: "Choose", own.name if own else each.text: f"A new {kind}"}
        if each.key in plan.readings[kind].remembered and not each.is_unread:
            options[_AUTOMATIC] = f"{shown(kind, each.outcome)} (remembered)"
        options |= {name: f"Same as {name}" for name in offered if not own or name != own.name}
        warning = "Not one of your sites" if each.is_unread and not directory.may_create else ""
        if each.resembles and not directory.mapped.get(each.key):
            warning = f"Looks like {' or '.join(each.resembles[:3])}"
        selectors.append(_spelling_selector(plan, each, options, warning))
    return selectors


def _namesake_selectors(plan: ProcedurePlan) -> list[_Selector]:
    selectors, answers = [], plan.choices.namesakes
    if len(plan.namesakes) > 1 or EVERY in answers:
        options = {_AUTOMATIC: "Choose for each", SAME: "The same people", ANOTHER: "Other people"}
        chosen = answers.get(EVERY, _AUTOMATIC)
        selectors.append(_Selector(f"namesake:{EVERY}", "All of these", options, chosen))
    in_doubt_first = sorted(plan.namesakes.items(), key=lambda each: not each[1].in_doubt)
    for key, each in in_doubt_first[:_MOST_SELECTORS]:
        options = {
            _AUTOMATIC: "As for all" if EVERY in answers else "Choose",
            SAME: "The same person",
            ANOTHER: f"Another: {namesake_at(each.site.name, each.text)}",
        }
        label, warning = f"{each.text} at {each.site}", "A name from another site" * each.in_doubt
        chosen = answers.get(key, _AUTOMATIC)
        selectors.append(_Selector(f"namesake:{key}", label, options, chosen, "", warning))
    return selectors


def _column_selectors(plan: ProcedurePlan) -> list[_Selector]:
    selectors = []
    for column in plan.table.columns:
        automatic = f"{LABELS[column.recognised]} (recognised)" if column.recognised else "Left out"
        chosen = _chosen(plan.choices.columns, column.key)
        options = {_AUTOMATIC: "Choose" if column.in_doubt else automatic, **LABELS}
        if column.recognised or column.in_doubt or chosen == _NOTHING:
            options[_NOTHING] = "Leave it out"
        example = f"First value: {column.example[:60]}" if column.example else ""
        selectors.append(
            _Selector(f"column:{column.key}", column.heading, options, chosen, example)
        )
    return selectors


def _word_selectors(plan: ProcedurePlan) -> list[_Selector]:
    selectors = []
    for each in words_in(plan)[:_MOST_SELECTORS]:
        if each.key in plan.choices.values.get(each.kind, {}):
            automatic = "Forget this choice"
        elif each.is_unread:
            automatic = "Choose"
        else:
            how = "remembered" if each.key in plan.readings[each.kind].remembered else "recognised"
            automatic = f"{shown(each.kind, each.outcome)} ({how})"
        offered = FIELDS[each.kind].options or {"0": "0"}
        options = {_AUTOMATIC: automatic, **offered, _NOTHING: "Unknown"}
        selectors.append(_spelling_selector(plan, each, options, "Not understood" * each.is_unread))
    return selectors


def _spelling_selector(
    plan: ProcedurePlan, each: Spelling, options: dict[str, str], warning: str
) -> _Selector:
    chosen = _chosen(plan.choices.values.get(each.kind, {}), each.key)
    options.setdefault(chosen, chosen)  # A remembered meaning may no longer be on offer.
    detail = f"{LABELS[each.kind]}, {_rows(each.rows)}"
    return _Selector(f"{each.kind}:{each.key}", each.text[:100], options, chosen, detail, warning)


def _chosen(mapping: dict[str, str], key: str) -> str:
    return (mapping[key] or _NOTHING) if key in mapping else _AUTOMATIC


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
