"""The admin's jobs page. It names videos and procedures by their ids alone."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import pluralize

from colonoq_web import environment
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import Job, JobState
from colonoq_web.dashboards.common.access import SignedInRequest, attempt, page
from colonoq_web.operations import checks, job_control
from colonoq_web.operations.backups.layout import last_backup_at
from colonoq_web.operations.check_results import Level
from colonoq_web.operations.models import Heartbeat
from colonoq_web.operations.retention import originals_overdue

_PAGE_SIZE = 25


@page(Right.ADMINISTER)
def jobs(request: SignedInRequest) -> HttpResponse:
    every = Job.objects.select_related("video").order_by("queued_at", "pk")
    running = list(every.filter(state=JobState.RUNNING))
    waiting = every.filter(state=JobState.QUEUED)
    failed = every.filter(state=JobState.FAILED).reverse()
    space = checks.check_storage()
    context = {
        "counts": dict(Job.objects.values_list("state").annotate(Count("pk"))),
        "troubles": [
            each for each in (*checks.check_services(), space) if each.level != Level.FINE
        ],
        "running": running,
        "waiting": Paginator(waiting, _PAGE_SIZE).get_page(request.GET.get("waiting")),
        "failed": Paginator(failed, _PAGE_SIZE).get_page(request.GET.get("failed")),
        "videos_failed": failed.filter(video__isnull=False).count(),
        "services": Heartbeat.objects.all(),
        "at_work": {job.worker for job in running},
        "space": space.text,
        "last_backup": last_backup_at(),
        "originals_days": environment.KEEP_ORIGINALS_DAYS,
        "copies_days": environment.KEEP_REVIEW_COPIES_DAYS,
        "overdue": originals_overdue(),
    }
    return render(request, "operations/jobs.html", context)


@page(Right.ADMINISTER, "POST")
def retry(request: SignedInRequest, job_id: int) -> HttpResponseBase:
    job = get_object_or_404(Job, pk=job_id)
    return attempt(
        request,
        lambda: job_control.retry_job(user=request.user, job=job),
        done="The job has been queued again.",
        then="jobs",
    )


@page(Right.ADMINISTER, "POST")
def retry_all(request: SignedInRequest) -> HttpResponse:
    count = job_control.retry_failed_videos(user=request.user)
    messages.success(request, f"{count} {pluralize(count, 'job has,jobs have')} been queued again.")
    return redirect("jobs")


@page(Right.ADMINISTER, "POST")
def cancel(request: SignedInRequest, job_id: int) -> HttpResponseBase:
    job = get_object_or_404(Job, pk=job_id)
    return attempt(
        request,
        lambda: job_control.cancel_job(user=request.user, job=job),
        done="The job has been cancelled, and is listed as failed.",
        then="jobs",
    )
