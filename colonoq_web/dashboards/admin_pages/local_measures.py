"""The list of local measures, their form, and the question before one is deleted."""

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import counted
from colonoq_web.audit.local_measures import (
    MOST_MEASURES,
    answers_to,
    checked_name,
    delete_measure,
    save_measure,
)
from colonoq_web.audit.selection import Selection
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.procedures.models import LocalMeasure


class _MeasureForm(forms.ModelForm):  # type: ignore[type-arg]
    higher_is_better = forms.TypedChoiceField(
        label="Direction",
        choices=[
            (True, "Higher is better, as for “Cecum photographed”"),
            (False, "Lower is better, as for “Complication”"),
        ],
        coerce=lambda chosen: chosen == "True",
        widget=forms.RadioSelect,
    )

    class Meta:
        model = LocalMeasure
        fields = ["name", "higher_is_better", "target"]
        help_texts = {
            "name": "Something that is yes or no for each procedure. An import reads the column "
            "with this heading.",
            "target": "The share of procedures with the answer yes: at least this where higher is "
            "better, and at most this where lower is. Write 0.5 for one in 200.",
        }

    def clean_name(self) -> str:
        return checked_name(self.cleaned_data["name"], self.instance)


class _LossForm(forms.Form):
    agreed = forms.BooleanField(
        label="Delete the answers too",
        error_messages={"required": "Tick this to delete the measure. Nothing has been deleted."},
    )


@page(Right.ADMINISTER)
def measures(request: SignedInRequest) -> HttpResponse:
    everything = Selection(request.user)
    every = sorted(LocalMeasure.objects.all(), key=lambda each: each.name.casefold())
    listed = [(each, answers_to(each, everything)) for each in every]
    return render(request, "admin/measures.html", {"measures": listed, "most": MOST_MEASURES})


@page(Right.ADMINISTER, "GET", "POST")
def edit_measure(request: SignedInRequest, measure_id: int | None = None) -> HttpResponse:
    found = LocalMeasure() if measure_id is None else get_object_or_404(LocalMeasure, pk=measure_id)
    title = f"Edit {found}" if found.pk else "New local measure"
    form = _MeasureForm(request.POST or None, instance=found)
    if form.is_valid():
        try:
            save_measure(user=request.user, measure=found)
        except ValidationError as error:
            form.add_error(None, error)
        else:
            then = (
                "Signed-off audits stay as they were." if measure_id else "Now import its column."
            )
            messages.success(request, f"Saved {found}. {then}")
            return redirect("measures")
    return render(request, "admin/measure.html", {"title": title, "form": form, "measure": found})


@page(Right.ADMINISTER, "GET", "POST")
def remove_measure(request: SignedInRequest, measure_id: int) -> HttpResponse:
    measure = get_object_or_404(LocalMeasure, pk=measure_id)
    answers = answers_to(measure, Selection(request.user))
    form = _LossForm(request.POST if request.method == "POST" else None)
    if form.is_bound and (not answers or form.is_valid()):
        erased = delete_measure(user=request.user, measure=measure)
        messages.success(request, f"Deleted {measure}, with {counted(erased, 'answer')}.")
        return redirect("measures")
    context = {"measure": measure, "answers": answers, "form": form}
    return render(request, "admin/delete_measure.html", context)
