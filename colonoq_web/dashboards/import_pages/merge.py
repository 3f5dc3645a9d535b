"""Merging another spelling into a physician: choose it, see what follows, confirm."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.procedures.directory import (
    lookalikes,
    may_respell,
    merge_physicians,
    user_after_merge,
)
from colonoq_web.procedures.models import Physician


class _OtherForm(forms.Form):
    def __init__(self, data: Any, others: Any) -> None:
        super().__init__(data)
        self.fields["other"] = forms.ModelChoiceField(
            others, label="The other spelling", empty_label="Choose"
        )


@page(Right.MANAGE, "GET", "HEAD", "POST")
def merge(request: SignedInRequest, physician_id: int) -> HttpResponse:
    visible = Physician.objects.visible_to(request.user)
    kept = get_object_or_404(visible, pk=physician_id)
    others = visible.exclude(pk=kept.pk)
    form = _OtherForm(request.POST or request.GET or None, others)
    by_name = {each.name: each for each in others}
    context: dict[str, Any] = {
        "kept": kept,
        "form": form,
        "any_other": bool(by_name),
        "alike": [by_name[name] for name in lookalikes(kept.name, by_name)],
    }
    if form.is_valid():
        merged = form.cleaned_data["other"]
        try:
            context |= _consequences(request, merged, kept)
            if request.method == "POST":
                return _merge(request, merged, kept)
        except ValidationError as error:
            context["refusal"] = " ".join(error.messages)
    return render(request, "import/merge.html", context)


def _consequences(request: SignedInRequest, merged: Physician, kept: Physician) -> dict[str, Any]:
    for each in (merged, kept):
        if not may_respell(request.user, each):
            raise ValidationError(f"{each} also works at a site that is not yours. Ask an admin.")
    return {
        "merged": merged,
        "merged_count": merged.procedures.count(),
        "kept_count": kept.procedures.count(),
        "linked": user_after_merge(merged, kept),
    }


def _merge(request: SignedInRequest, merged: Physician, kept: Physician) -> HttpResponse:
    linked = merged.user_id or kept.user_id
    agreed = linked if request.POST.get("agreed_user") == str(linked) else None
    merge_physicians(user=request.user, merged=merged, kept=kept, agreed_user_id=agreed)
    messages.success(request, f"{merged} is now another spelling of {kept}.")
    return redirect("physician", kept.pk)
