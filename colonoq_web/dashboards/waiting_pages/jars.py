"""The Jars page: laboratory reports without a procedure, and declaring a site's jars complete."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Case, Count, Exists, F, OuterRef, Prefetch, QuerySet, Subquery, When
from django.db.models.functions import Coalesce
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.selection import iso_date_field
from colonoq_web.dashboards.common.access import SignedInRequest, attempt, page
from colonoq_web.feedback.backlog import Backlog
from colonoq_web.procedures import laboratory
from colonoq_web.procedures.laboratory import MOST_DAYS_TO_RECEIPT, PERHAPS
from colonoq_web.procedures.models import CountsFrom, Finding, FindingKind, LabReport, Procedure
from colonoq_web.procedures.references import as_a_number, folded

_PAGE_SIZE = 25


def oldest_first(reports: QuerySet[LabReport]) -> QuerySet[LabReport]:
    candidates = Procedure.objects.select_related("physician").order_by("performed_on", "pk")
    whole = reports.select_related("site").prefetch_related(
        "jars", Prefetch("candidates", candidates)
    )
    return whole.order_by(F("day").asc(nulls_first=True), "pk")


def why_it_waits(report: LabReport) -> str:
    candidates = list(report.candidates.all())
    if report.reference.endswith(PERHAPS):
        return "Its row has no reference. It may belong to the procedure of the row above."
    alike = [e for e in candidates if as_a_number(e.reference) == as_a_number(report.reference)]
    if alike:
        same = [each for each in alike if folded(each.reference) == folded(report.reference)]
        if len(same) == 1:
            return "The procedure with this reference has a date that is far from the report's."
        return "No one procedure has exactly this reference, but some look alike."
    if candidates and report.day:
        days = [(report.day - each.performed_on).days for each in candidates]
        near = sum(0 <= each <= MOST_DAYS_TO_RECEIPT for each in days)
        before = f"in the {MOST_DAYS_TO_RECEIPT} days up to the report's date"
        if near > 1:
            return f"The patient had {near} colonoscopies {before}."
        if near and report.reference:
            return f"No procedure has this reference, but the patient had a colonoscopy {before}."
        if near:
            return f"The patient also had another kind of examination {before}."
        return f"The patient had a colonoscopy, but not {before}."
    if report.reference:
        return "No procedure has this reference yet."
    if not report.patient:
        return "The patient number is no longer kept, so no procedure will be found for it."
    if not report.day:
        return "It has no date, and a patient number alone does not name a procedure."
    return "No procedure of this patient is known around that date yet."


class CompletenessForm(forms.Form):
    first = iso_date_field("From")
    last = iso_date_field("Up to and including", required=True)


@page(Right.MANAGE)
def jars(request: SignedInRequest) -> HttpResponse:
    waiting = Backlog.of(request).reports
    shown = Paginator(oldest_first(waiting), _PAGE_SIZE).get_page(request.GET.get("page"))
    access_log.note_procedures(each.pk for report in shown for each in report.candidates.all())
    by_site = dict(waiting.values_list("site").annotate(Count("jars")))
    context = {
        "page": shown,
        "jars": sum(by_site.values()),
        "reports": [(each, why_it_waits(each)) for each in shown],
        "sites": [(site, by_site.get(site.pk, 0)) for site in _sites(request.user)],
    }
    return render(request, "waiting/jars.html", context)


def _sites(user: User) -> QuerySet[Any]:
    """Each with the first day to offer, and the procedures that its declaration has decided."""
    here = Procedure.objects.filter(site=OuterRef("pk"))
    jars = Finding.objects.filter(procedure=OuterRef("pk"), kind=FindingKind.JAR)
    first_day = here.filter(Exists(jars)).order_by("performed_on").values("performed_on")[:1]
    decided = here.filter(counts_from=CountsFrom.NO_JAR, polyps__gt=0).values("site")
    count = Subquery(decided.annotate(count=Count("pk")).values("count"))
    return (
        Site.objects.visible_to(user)
        .select_related("completeness")
        .annotate(
            first_day=Coalesce("completeness__first", Subquery(first_day)),
            without_a_jar=Case(When(completeness=None, then=0), default=Coalesce(count, 0)),
        )
    )


def _same_page(request: SignedInRequest) -> str:
    return reverse("waiting-jars", query=request.GET)


@page(Right.MANAGE, "POST")
def assign(request: SignedInRequest, report_id: int) -> HttpResponseBase:
    report = get_object_or_404(LabReport.objects.visible_to(request.user), pk=report_id)
    reference = request.POST.get("reference", "").replace("\0", "").strip()
    at_site = Procedure.objects.visible_to(request.user).filter(site=report.site_id)
    alike = at_site.with_reference(reference)
    if not (procedure := alike.filter(reference=reference).first() or alike.first()):
        # What was typed is not repeated, since it may be a patient's number.
        messages.error(request, f"{report.site} has no procedure with that reference.")
        return redirect(_same_page(request))
    return attempt(
        request,
        lambda: laboratory.assign_report(user=request.user, report=report, procedure=procedure),
        done=f"Assigned to {procedure.reference} of {procedure.performed_on}.",
        then=_same_page(request),
    )


@page(Right.MANAGE, "POST")
def dismiss(request: SignedInRequest) -> HttpResponseBase:
    visible = LabReport.objects.visible_to(request.user).order_by("site", "pk")
    ticked = forms.ModelMultipleChoiceField(visible, required=False)
    try:
        reports = list(ticked.clean(request.POST.getlist("report")))
    except ValidationError as error:
        raise Http404 from error

    @transaction.atomic
    def all_or_none() -> None:
        if not reports:
            raise ValidationError("Tick the reports that are not from a colonoscopy.")
        for report in reports:
            laboratory.dismiss_report(user=request.user, report=report)

    which = "1 report are" if len(reports) == 1 else f"{len(reports)} reports are"
    done = f"The jars of {which} left out, as not from a colonoscopy."
    return attempt(request, all_or_none, done=done, then=_same_page(request))


@page(Right.MANAGE, "POST")
def declare_complete(request: SignedInRequest, site_id: int) -> HttpResponse:
    site = get_object_or_404(Site.objects.visible_to(request.user), pk=site_id)
    form = CompletenessForm(request.POST)
    try:
        if "withdraw" in request.POST:
            laboratory.declare_complete(user=request.user, site=site, last=None)
            said = f"The declaration for {site} is withdrawn. Polyps without a jar await pathology."
        elif form.is_valid():
            laboratory.declare_complete(user=request.user, site=site, **form.cleaned_data)
            count = _sites(request.user).get(pk=site.pk).without_a_jar
            said = (
                f"The laboratory's file for {site} is complete up to {form.cleaned_data['last']}. "
                f"{count:,} {'procedure' if count == 1 else 'procedures'} with polyps and no jar "
                f"now {'counts' if count == 1 else 'count'} as having no adenoma."
            )
        else:
            raise ValidationError("Enter the first and the last day, as YYYY-MM-DD.")
        messages.success(request, said)
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    return redirect("waiting-jars")
