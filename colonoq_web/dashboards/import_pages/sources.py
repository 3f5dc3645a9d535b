"""The pages of sources: their settings, phrases and choices, their files, and the shipped rules."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, attempt, page
from colonoq_web.importing import sources
from colonoq_web.importing.cells.dates import ORDERS
from colonoq_web.importing.cells.free_text import is_hashed
from colonoq_web.importing.deliveries import discard_delivery
from colonoq_web.importing.models import Delivery, Source
from colonoq_web.importing.staging import StagedTable
from colonoq_web.importing.tables import fields_of_either
from colonoq_web.importing.wording import TOPICS
from colonoq_web.procedures.laboratory import MOST_DAYS_TO_RECEIPT
from colonoq_web.procedures.patients import KEPT_DAYS

_DELIVERIES_SHOWN = 20
_SINGLE_CHOICES = {
    "kind": "The rows are",
    "encoding": "Encoding",
    "sheet": "Sheet",
    "date_order": "Date order",
    "withdrawal_unit": "Withdrawal numbers are",
    "empty_erases": "An empty cell erases the stored value",
}


class _SourceForm(forms.Form):
    def __init__(self, user: User, data: Any, source: Source) -> None:
        super().__init__(data)
        names = ["name", "sites", "joins_by_patient", "folder", "quiet_after_days"]
        self.fields = forms.fields_for_model(Source, names)
        visible = Site.objects.visible_to(user)
        self.fields["sites"] = forms.ModelMultipleChoiceField(
            visible, widget=forms.CheckboxSelectMultiple
        )
        self.fields["name"].help_text = "Such as the name of the report writer or the laboratory."
        self.fields["joins_by_patient"].help_text = (
            "For a laboratory that does not know your references. Imports at these sites then keep "
            f"a keyed hash of each patient number for {KEPT_DAYS} days, never the number. A jar "
            f"joins a procedure of up to {MOST_DAYS_TO_RECEIPT} days before. Import the report "
            "after you turn this on, or again."
        )
        self.fields["folder"].disabled = Right.ADMINISTER not in user.rights
        self.fields["folder"].help_text = (
            "A folder on the server, whose new files import themselves. It is only read. "
            "Only an admin can set it."
        )
        self.initial = {name: getattr(source, name) for name in names if name != "sites"}
        self.initial["sites"] = list(source.sites.all() if source.pk else visible[:2])
        if not source.pk and self.initial["sites"][1:]:
            self.initial["sites"] = []


class _PhraseForm(forms.Form):
    phrase = forms.CharField(
        max_length=200, help_text="Your unit's own word or abbreviation. Never a patient's name."
    )
    meaning = forms.ChoiceField(
        label="Means",
        choices=[
            ("", "Choose"),
            *(
                (topic.label, [(f"{key}:{name}", label) for name, label in topic.meanings.items()])
                for key, topic in TOPICS.items()
            ),
        ],
    )


@page(Right.MANAGE)
def listing(request: SignedInRequest) -> HttpResponse:
    visible = Source.objects.visible_to(request.user).prefetch_related("sites")
    waiting = Delivery.objects.visible_to(request.user).waiting()
    context = {"sources": visible, "undecided": set(waiting.values_list("source", flat=True))}
    return render(request, "import/sources.html", context)


@page(Right.MANAGE, "GET", "POST")
def edit(request: SignedInRequest, source_id: int | None = None) -> HttpResponse:
    found = Source() if source_id is None else _managed(request, source_id)
    form = _SourceForm(request.user, request.POST or None, found)
    if form.is_valid():
        fields = dict(form.cleaned_data)
        sites = fields.pop("sites")
        try:
            saved = sources.save_source(user=request.user, source=found, fields=fields, sites=sites)
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, f"{saved} has been saved.")
            return redirect(saved)
    context = {"form": form, "back": "sources", "title": "Add a source"}
    if source_id:
        context |= {
            "title": "Edit the source",
            "delete_url": reverse("delete-source", args=[source_id]),
        }
    return render(request, "form_page.html", context)


@page(Right.MANAGE, "GET", "POST")
def source(request: SignedInRequest, source_id: int) -> HttpResponse:
    found = get_object_or_404(Source.objects.visible_to(request.user), pk=source_id)
    form = _PhraseForm(request.POST or None)
    if form.is_valid():
        topic, _, meaning = form.cleaned_data["meaning"].partition(":")
        said = {"topic": topic, "phrase": form.cleaned_data["phrase"], "meaning": meaning}
        try:
            understood = sources.add_phrase(user=request.user, source=found, **said)
        except ValidationError as error:
            form.add_error(None, error)
        else:
            also = f" Wordings that no longer wait: {understood:,}." * bool(understood)
            messages.success(request, f"The phrase holds from the next import on.{also}")
            return redirect(found)
    deliveries = Delivery.objects.visible_to(request.user).filter(source=found)
    context = {
        "source": found,
        "may_change": Source.objects.managed_by(request.user).contains(found),
        "form": form,
        "unsettled": deliveries.unsettled(),
        "deliveries": deliveries.order_by("-pk")[:_DELIVERIES_SHOWN],
        "phrases": [(json.dumps(path), *said) for path, *said in _phrases(found)],
        "choices": [(json.dumps(path), *said) for path, *said in _choices(found)],
        "kept_days": KEPT_DAYS,
    }
    return render(request, "import/source.html", context)


_Line = tuple[list[str], str, str]  # where it is stored, what it is about, and what it says


def _phrases(source: Source) -> Iterator[_Line]:
    for key, phrases in source.choices.get("phrases", {}).items():
        for phrase, meaning in sorted(phrases.items()):
            topic = TOPICS[key]
            yield ["phrases", key, phrase], phrase, f"{topic.label}: {topic.meanings[meaning]}"


def _choices(source: Source) -> Iterator[_Line]:
    kept = source.choices
    labels = {name: each.label for name, each in fields_of_either().items()}
    gone = "A deleted measure"
    for name, label in _SINGLE_CHOICES.items():
        if said := kept.get(name):
            yield [name], label, "Yes" if said is True else ORDERS.get(said, said)
    for each in kept.get("filters", []):
        yield ["filters", str(each)], "Only rows where", '{} {} "{}"'.format(*each)
    for key, name in kept.get("columns", {}).items():
        yield ["columns", key], f'The column "{key}"', labels.get(name, "Left out")
    for name, meanings in kept.get("values", {}).items():
        for number, (key, text) in enumerate(meanings.items(), 1):
            said = f"phrase {number} (its words are not kept)" if is_hashed(key) else f'"{key}"'
            yield ["values", name, key], f"{labels.get(name, gone)} {said}", text or "Unknown"
    for name, said in kept.get("empty_means", {}).items():
        yield ["empty_means", name], f"Empty in {labels.get(name, 'a count')} means", said
    for name in kept.get("rest_unknown", []):
        yield ["rest_unknown", name], f"{labels.get(name, gone)}, where not understood", "Unknown"


@page(Right.MANAGE, "POST")
def forget(request: SignedInRequest, source_id: int) -> HttpResponseBase:
    found, path = _managed(request, source_id), []
    with suppress(ValueError, TypeError):
        path = [str(step) for step in json.loads(request.POST.get("path", ""))]
    return attempt(
        request,
        lambda: sources.forget_choice(user=request.user, source=found, path=path),
        done="It is forgotten. What has been imported stays as it is.",
        then=found,
    )


@page(Right.MANAGE, "POST")
def delete(request: SignedInRequest, source_id: int) -> HttpResponseBase:
    found = _managed(request, source_id)
    return attempt(
        request,
        lambda: sources.delete_source(user=request.user, source=found),
        done="The source has been deleted. What it imported stays.",
        then="sources",
    )


def _managed(request: SignedInRequest, source_id: int) -> Source:
    return get_object_or_404(Source.objects.managed_by(request.user), pk=source_id)


@page(Right.MANAGE, "GET", "POST")
def delivery(request: SignedInRequest, delivery_id: int) -> HttpResponse:
    found = get_object_or_404(Delivery.objects.visible_to(request.user), pk=delivery_id)
    in_line = list(found.source.deliveries.unsettled())
    action = request.POST.get("action") if found in in_line else None
    if action == "discard":
        discard_delivery(user=request.user, delivery=found)
        messages.success(request, "The file has been discarded. Later ones follow by themselves.")
        return redirect(found.source)
    if action == "open" and found == in_line[0]:
        try:
            content = found.copy.read_bytes()
        except FileNotFoundError:
            messages.error(request, "Its copy is gone. Discard it, and import it by hand.")
        else:
            staged = StagedTable.create(request.user, content, found.source_id, found.pk)
            return redirect("import-preview", staged.token)
    return render(request, "import/delivery.html", {"delivery": found, "in_line": in_line})


@page(Right.MANAGE)
def rules(request: SignedInRequest) -> HttpResponse:
    topics = [
        (topic, [(topic.meanings[meaning], each) for meaning, each in topic.phrases.items()])
        for topic in TOPICS.values()
    ]
    return render(request, "import/rules.html", {"topics": topics})
