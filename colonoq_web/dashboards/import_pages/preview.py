"""The page that shows what an import would do, takes choices, and carries it out."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect, render

from colonoq_web.accounts import access_log
from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.tables import spreadsheet, wanted_format
from colonoq_web.dashboards.import_pages.selectors import (
    apply_answers,
    format_selector,
    selectors_of,
)
from colonoq_web.importing import deliveries, sources
from colonoq_web.importing.columns import (
    Choices,
)
from colonoq_web.importing.jars.planning import JarPlan, phrases_in
from colonoq_web.importing.models import Delivery, Source
from colonoq_web.importing.reports.plan import (
    ProcedurePlan,
    effects_in_words,
    kept_in_words,
    kept_values,
    shown,
)
from colonoq_web.importing.sheet import Remedy, UnreadableError
from colonoq_web.importing.staging import StagedTable
from colonoq_web.importing.tables import (
    plan_table,
    write_table,
)
from colonoq_web.procedures.models import Physician

_PROBLEMS_SHOWN = 20
_ROWS_SHOWN = 5
_CHANGES_SHOWN = 20
_DIAGNOSES_SHOWN = 100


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
        still_waits = staged.delivery_id
        staged.discard()
        if still_waits:
            return redirect("delivery", still_waits)
        messages.success(request, "The file has been deleted, and nothing was imported.")
        return redirect("import")
    apply_answers(choices, request.POST)
    staged.save_choices(choices)
    if request.POST.get("action") == "correct":
        return redirect("import")
    if request.POST.get("action") == "import":
        try:
            return _import(request, staged, choices)
        except UnreadableError:
            pass  # The preview says why.
        except ValidationError as error:
            messages.error(request, " ".join(error.messages))
    return redirect("import-preview", staged.token)


def _import(request: SignedInRequest, staged: StagedTable, choices: Choices) -> HttpResponse:
    user, new_source = request.user, request.POST.get("new_source", "").strip()
    plan = plan_table(user=user, sheet=staged.sheet(choices), choices=choices)
    if plan.digest() != request.POST.get("digest"):
        raise ValidationError("Nothing was imported yet: the preview has changed. Check it.")
    if new_source:
        Source(name=new_source).full_clean(exclude=["key", "choices"])
    if delivery := Delivery.objects.visible_to(user).filter(pk=staged.delivery_id).first():
        deliveries.write_delivery(user=user, delivery=delivery, plan=plan)
    else:
        write_table(user=user, plan=plan)
    staged.discard()
    messages.success(request, f"Imported: {plan.counts}. The file has been deleted.")
    if new_source:
        try:
            return redirect(sources.keep_as_source(user=user, name=new_source, plan=plan))
        except ValidationError as error:
            messages.warning(request, f"No source was saved. {' '.join(error.messages)}")
    leaves_work = delivery or plan.leaves_some_waiting
    return redirect("waiting" if leaves_work else "procedures")


def _show(request: SignedInRequest, staged: StagedTable) -> HttpResponse:
    choices = staged.choices()
    try:
        sheet = staged.sheet(choices)
    except UnreadableError as error:
        if not (error.problem.remedy == Remedy.ENCODING or choices.encoding or error.sheet_names):
            delivery_id = staged.delivery_id
            staged.discard()
            messages.error(request, str(error))
            return redirect("delivery", delivery_id) if delivery_id else redirect("import")
        selector = format_selector(choices, error.sheet_names)
        return render(request, "import/unreadable.html", {"error": error, "selector": selector})
    plan = plan_table(user=request.user, sheet=sheet, choices=choices)
    if file_format := wanted_format(request):
        access_log.note(f"errors in an uploaded table: {len(plan.problems):,}")
        rows = ((each.row, each.column, each.message) for each in plan.problems)
        return spreadsheet("import-errors", file_format, ["row", "column", "error"], rows)
    selectors = selectors_of(plan, sheet.sheet_names)
    source = Source.objects.filter(pk=choices.source_id or 0)
    context: dict[str, Any] = {
        **selectors,
        "plan": plan,
        "problems": plan.problems[:_PROBLEMS_SHOWN],
        "needs_opting_in": any(each.remedy == Remedy.PATIENTS for each in plan.problems),
        "doubtful_names": sum(bool(each.warning) for each in selectors["names"]),
        "left_out": [column.heading for column in plan.table.columns if not column.field],
        "source": source.first(),
        "source_remembers": source.managed_by(request.user).exists(),
        "is_delivery": bool(staged.delivery_id),
    }
    if isinstance(plan, JarPlan):
        context["diagnoses"] = phrases_in(plan, _DIAGNOSES_SHOWN)
        context["new_sites"] = [each.name for each in plan.sites if not each.id]
    else:
        context |= {
            "new_sites": plan.new_names("site"),
            "new_physicians": plan.new_names("physician"),
            "effects": [*effects_in_words(plan), *kept_in_words(plan)],
            "kept": kept_values(plan, _CHANGES_SHOWN),
            "first_rows": _first_rows(plan),
            "first_changes": _first_changes(plan),
        }
    return render(request, "import/preview.html", context)


def _first_rows(plan: ProcedurePlan) -> dict[str, Any] | None:
    if not plan.new:
        return None
    first = plan.new[:_ROWS_SHOWN]
    names = [name for name in plan.table.fields if any(name in values for _, values in first)]
    rows = [(row, [shown(n, values.get(n)) for n in names]) for row, values in first]
    return {"headings": [plan.label(name) for name in names], "rows": rows}


def _first_changes(plan: ProcedurePlan) -> list[tuple[Any, ...]]:
    """Those that overwrite something come first."""
    changes = sorted(
        plan.changes,
        key=lambda each: all(each.stored.values.get(name) is None for name in each.values),
    )
    physicians = Physician.objects.in_bulk()
    lines = []
    for change in changes[:_CHANGES_SHOWN]:
        before = change.stored.values
        before["physician"] = physicians.get(before["physician"])
        for name, value in change.values.items():
            was, becomes = shown(name, before.get(name)), shown(name, value)
            lines.append((change.row, change.stored.reference, plan.label(name), was, becomes))
    return lines[:_CHANGES_SHOWN]
