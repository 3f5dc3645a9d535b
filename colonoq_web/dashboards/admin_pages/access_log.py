"""Searching and exporting the access log."""

from collections.abc import Iterable, Iterator
from datetime import datetime, time
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from colonoq_web.accounts.access_log import ids_in, note, note_procedures, sets_holding
from colonoq_web.accounts.models import AccessEntry, Action, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.tables import spreadsheet, wanted_format
from colonoq_web.procedures.models import Procedure

_PAGE_SIZE = 30
_MOST_EXPORTED = 100_000
_EXPORTED_FIELDS = [
    "username",
    "via",
    "address",
    "action",
    "route",
    "method",
    "status",
    "procedure_id",
    "detail",
    "procedure_set",
]


@page(Right.ADMINISTER)
def access_log(request: SignedInRequest) -> HttpResponse:
    if digest := request.GET.get("procedure_set"):
        note_procedures(ids := ids_in(digest))
        return spreadsheet("logged-procedures", "csv", ["procedure_id"], ([each] for each in ids))
    form = _SearchForm(request.GET)
    entries = form.entries() if form.is_valid() else AccessEntry.objects.none().order_by("pk")
    shown = Paginator(entries, _PAGE_SIZE).get_page(request.GET.get("page"))
    exportable = shown.paginator.count <= _MOST_EXPORTED
    if (file_format := wanted_format(request)) and exportable:
        return spreadsheet(
            "access-log", file_format, ["at", *_EXPORTED_FIELDS], _exported_rows(entries)
        )
    named = Procedure.objects.filter(pk__in=[entry.procedure_id for entry in shown])
    context: dict[str, Any] = {
        "form": form,
        "page": shown,
        "existing": set(named.values_list("pk", flat=True)),
        "exportable": exportable,
        "most_exported": _MOST_EXPORTED,
    }
    return render(request, "admin/access_log.html", context)


def _day_field(label: str) -> forms.DateField:
    widget = forms.DateInput({"type": "date"})
    return forms.DateField(label=label, required=False, widget=widget)


class _SearchForm(forms.Form):
    user = forms.CharField(required=False)
    action = forms.ChoiceField(choices=[("", "Any"), *Action.choices], required=False)
    reference = forms.CharField(required=False)
    procedure = forms.IntegerField(
        label="Procedure number", required=False, min_value=1, max_value=10**12
    )
    text = forms.CharField(label="Page, detail or address", required=False)
    first_day = _day_field("From")
    last_day = _day_field("To")

    def entries(self) -> QuerySet[AccessEntry]:
        wanted, found = self.cleaned_data, AccessEntry.objects.order_by("-at", "-pk")
        if name := wanted["user"]:
            # Also what they did under a former name.
            now_named = User.objects.filter(key=name_key(name)).values("pk")
            found = found.filter(Q(username__icontains=name) | Q(user_id__in=now_named))
        if wanted["action"]:
            found = found.filter(action=wanted["action"])
        if wanted["reference"]:
            having = Procedure.objects.with_reference(wanted["reference"])
            found = found.filter(_about(having.values_list("pk", flat=True)))
        if wanted["procedure"]:
            found = found.filter(_about([wanted["procedure"]]))
        if text := wanted["text"]:
            fields = ("route", "detail", "via", "address")
            found = found.filter(Q.create([(f"{f}__icontains", text) for f in fields], Q.OR))
        for day, moment, side in (("first_day", time.min, "gte"), ("last_day", time.max, "lte")):
            if wanted[day] and 1 < wanted[day].year < 9999:
                limit = timezone.make_aware(datetime.combine(wanted[day], moment))
                found = found.filter(**{f"at__{side}": limit})
        return found


def _about(procedure_ids: Iterable[int]) -> Q:
    """Entries that name one of them, or whose answer held one. A union lets each use its index."""
    ids, entries = list(procedure_ids), AccessEntry.objects.values("pk")
    holding = [entries.filter(procedure_set__in=sets_holding(each)) for each in ids]
    return Q(pk__in=entries.filter(procedure_id__in=ids).union(*holding, all=True))


def _exported_rows(newest_first: QuerySet[AccessEntry]) -> Iterator[list[Any]]:
    times, named = [], set()
    for entry in newest_first.values("at", *_EXPORTED_FIELDS).iterator():
        times.append(timezone.localtime(entry.pop("at")).isoformat())
        named.add(entry["procedure_id"])
        yield [times[-1], *entry.values()]
    note(f"entries: {len(times):,}" + (f", from {times[-1]} to {times[0]}" if times else ""))
    note_procedures(named - {None})
