"""Drawing a sample, and the record of every draw."""

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db.models import Count, F, Q
from django.http import HttpResponse
from django.shortcuts import redirect, render

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import counted
from colonoq_web.audit.checks.sampling import LARGEST_SAMPLE, draw_sample
from colonoq_web.audit.models import Sample
from colonoq_web.audit.selection import SelectionForm
from colonoq_web.dashboards.common.access import SignedInRequest, page

_USUAL_SAMPLE = 30
_PAGE_SIZE = 50


@page(Right.MANAGE, "GET", "POST")
def samples(request: SignedInRequest) -> HttpResponse:
    drawing = request.method == "POST"
    form = SelectionForm(request.user, request.POST if drawing else None, request.GET.dict())
    form.fields["profile"].widget = forms.HiddenInput()
    form.fields["size"] = forms.IntegerField(
        label="Procedures", min_value=1, max_value=LARGEST_SAMPLE, initial=_USUAL_SAMPLE
    )
    if form.is_valid():
        try:
            sample = draw_sample(form.selection(), size=form.cleaned_data["size"])
        except ValidationError as error:
            form.add_error(None, error)
        else:
            short = " No more can be drawn from this period." if sample.size < sample.asked else ""
            messages.success(request, f"{sample} has {counted(sample.size, 'procedure')}.{short}")
            return redirect("checks")
    listed = Sample.objects.visible_to(request.user).annotate(
        deleted=F("size") - Count("reviews"),
        answered=Count("reviews__answered_at"),
        marked=Count("reviews", filter=Q(reviews__was_marked=True)),
    )
    pages = Paginator(listed.prefetch_related("sites").order_by("-pk"), _PAGE_SIZE)
    context = {"form": form, "page": pages.get_page(request.GET.get("page"))}
    return render(request, "checks/samples.html", context)
