"""The page of one procedure: its score, player, timeline, mucosa and possible polyps."""

from dataclasses import asdict
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from colonoq_web.accounts.roles import Right
from colonoq_web.analysis import edits
from colonoq_web.analysis.fitting.timing import UNCONFIRMED
from colonoq_web.analysis.models import FrameState, Job, JobKind, JobState, MarkKind
from colonoq_web.analysis.mucosa.frame_selection import request_segmentation
from colonoq_web.analysis.mucosa.polyp_suggestions import SuggestionState, suggestions_in
from colonoq_web.analysis.mucosa.procedure_mucosa import POLYP_COLOUR, mucosa_of
from colonoq_web.analysis.scoring.clock import ProcedureClock, TimedMark
from colonoq_web.analysis.scoring.review import Review, review_of
from colonoq_web.analysis.videos import reanalysis
from colonoq_web.analysis.videos.parts import has_footage
from colonoq_web.analysis.videos.picture_checks import check_first
from colonoq_web.audit.figures import denominators_of
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.withdrawal_parts import parts_of
from colonoq_web.dashboards.common import charts
from colonoq_web.dashboards.common.access import (
    SignedInRequest,
    attempt,
    page,
    procedure_or_404,
)
from colonoq_web.dashboards.common.withdrawal_bars import withdrawal_bars
from colonoq_web.dashboards.concept_pages import LegendRow, largest_shares
from colonoq_web.dashboards.procedure_pages.findings import findings_section
from colonoq_web.dashboards.procedure_pages.history import history_section
from colonoq_web.dashboards.procedure_pages.videos import unfinished_uploads
from colonoq_web.environment import frames_per_withdrawal
from colonoq_web.operations.retention import pictures_are_gone
from colonoq_web.procedures.models import LocalMeasure, Procedure, Status

_TIMELINE_COLOURS = {
    "q": charts.BLUE,
    "view": charts.GREY,
    "withdrawal": charts.GREEN,
    "polyp": charts.VERMILION,
    "treatment": charts.PURPLE,
}
_LONGEST_ROW_LABEL = 22


@page(Right.VIEW)
def procedure(request: SignedInRequest, procedure_id: int) -> HttpResponse:
    shown = procedure_or_404(request, procedure_id)
    review = review_of(shown)
    clock = review.clock if review else ProcedureClock(shown)
    extractions = [part.extraction for part in clock.parts if hasattr(part, "extraction")]
    if Right.WATCH in request.user.rights:
        check_first(extractions)
    jobs = {(job.video_id, job.kind): job for job in Job.objects.filter(video__in=clock.parts)}
    parts = [
        {
            "video": part,
            "start_s": clock.start_of[part.pk],
            "job": jobs.get((part.pk, JobKind.ANALYSE)),
            "full_rate": jobs.get((part.pk, JobKind.FULL_RATE)),
        }
        for part in clock.parts
    ]
    marks, selection = clock.marks(), Selection(request.user)
    unchecked = not all(each.pictures_are_checked for each in extractions)
    context: dict[str, Any] = {
        "procedure": shown,
        "parts": parts,
        "findings": findings_section(request.user, shown),
        "answers": [(each, shown.measures.get(each.key)) for each in LocalMeasure.objects.all()],
        "history": history_section(request.user, shown),
        "marks": marks,
        "polyp_marks": sum(mark.kind == MarkKind.POLYP for mark in marks),
        "denominators": denominators_of(selection, shown),
        "profile": selection.profile,
        "unfinished": unfinished_uploads(request, Q(procedure=shown)),
        "footage": _footage(shown),
        "busy": any(job.under_way for job in jobs.values()),
        "full_rate": _full_rate_state(parts, list(jobs.values())),
        "unchecked": unchecked,
        "check_failure": _failure(list(jobs.values()), JobKind.CHECK_PICTURES),
        "pictured": not unchecked and not any(map(pictures_are_gone, clock.parts)),
        "features_lost": shown.status == Status.SCORED and review is None,
    }
    if shown.status == Status.SCORED:
        context["model"] = {"name": shown.score.model, "kind": shown.score.model_kind}
        context["withdrawal"] = withdrawal_bars({"This procedure": parts_of(shown.score)})
    if review:
        context |= _review_section(shown, review, parts, marks)
        context["busy"] |= context["mucosa"]["seen"].under_way
    return render(request, "procedures/procedure.html", context)


def _review_section(
    shown: Procedure, review: Review, parts: list[dict[str, Any]], marks: list[TimedMark]
) -> dict[str, Any]:
    """What only a procedure with a timeline has. "player" is for static/js/review.js."""

    def source(part: dict[str, Any]) -> str:
        route = "full-rate-copy" if _plays_at_full_rate(part) else "review-copy"
        return reverse(route, args=[part["video"].pk])

    unconfirmed = shown.score.withdrawal_source in UNCONFIRMED
    starts = review.suggestions() if unconfirmed else []
    polyps = suggestions_in(review.clock, review.features)
    open_polyps = [each for each in polyps if each.state == SuggestionState.OPEN]
    player = {
        "timeline": review.timeline.as_json(),
        "clusters": review.clusters,
        "cluster_labels": [_row_label(cluster["name"]) for cluster in review.clusters],
        "duration_s": review.timeline.duration_s,
        "exit_s": review.timeline.exit_s,
        "withdrawal": {
            "start_s": shown.score.withdrawal_start_s,
            "end_s": shown.score.withdrawal_end_s,
            "source": shown.score.withdrawal_source,
        },
        "parts": [{"url": source(part), "start_s": part["start_s"]} for part in parts],
        "marks": [asdict(mark) for mark in marks],
        "suggested_s": [each.t_s for each in starts],
        "polyp_suggestions": [asdict(each) for each in open_polyps],
        "marks_url": reverse("api:marks", args=[shown.pk]),
        "frames_url": reverse("api:frames", args=[shown.pk]),
        "dismissals_url": reverse("api:dismissals", args=[shown.pk]),
        "template": charts.template(),
        "colours": _TIMELINE_COLOURS,
    }
    return {
        "player": player,
        "other_organ": review.timeline.other_organ.any(),
        "all_colon": any(part.all_colon for part in review.features),
        "stretches": review.stretches(),
        "unconfirmed": unconfirmed,
        "suggestions": starts,
        "mucosa": _mucosa_section(review.clock),
        "polyp_suggestions": {
            "open": open_polyps,
            "dismissed": sum(each.state == SuggestionState.DISMISSED for each in polyps),
        },
    }


def _row_label(name: str) -> str:
    """A manager's name for a kind of view may be wider than the timeline's margin."""
    if len(name) > _LONGEST_ROW_LABEL:
        name = f"{name[: _LONGEST_ROW_LABEL - 1]}…"
    return charts.as_label(name)


def _mucosa_section(clock: ProcedureClock) -> dict[str, Any]:
    seen = mucosa_of(clock)
    rows = [LegendRow(concept, share) for concept, share in seen.shares if share]
    present = {row.concept for row in rows}
    frames = [each.frame for each in seen.frames]
    done = [frame for frame in frames if frame.state == FrameState.DONE]
    failed = sum(frame.state == FrameState.FAILED for frame in frames)
    may_ask = bool(frames_per_withdrawal()) and any(map(has_footage, clock.parts))
    return {
        "seen": seen,
        "rows": rows,
        # A frame that a reviewer asked for may show these.
        "absent": [concept for concept in seen.concept_set.shown if concept not in present],
        "largest": largest_shares(rows) if rows else "",
        "done": len(done),
        "failed": failed,
        "pictured": {frame.pk for frame in done if frame.picture.exists()},
        "polyp_colour": POLYP_COLOUR if any(frame.shows_polyp for frame in done) else "",
        "may_ask": may_ask,
        "may_retry": may_ask and not seen.under_way and bool(seen.error or failed),
    }


def _full_rate_state(parts: list[dict[str, Any]], jobs: list[Job]) -> dict[str, Any]:
    copies = [part["full_rate"] for part in parts if part["full_rate"]]
    failure = _failure(copies, JobKind.FULL_RATE)
    asked = len(copies) == len(parts) and not failure
    return {
        "failure": failure,
        "asked": asked,
        "made": asked and all(job.state == JobState.DONE for job in copies),
        "ready": all(map(_plays_at_full_rate, parts)),
        "check_failure": _failure(jobs, JobKind.CHECK_FULL_RATE),
        "progress": sum(job.progress or 0 for job in copies) / max(len(parts), 1),
    }


def _plays_at_full_rate(part: dict[str, Any]) -> bool:
    made = part["full_rate"] and part["full_rate"].state == JobState.DONE
    return bool(made and part["video"].extraction.full_rate_is_checked)


def _failure(jobs: list[Job], kind: JobKind) -> str:
    return next((job.error for job in jobs if (job.kind, job.state) == (kind, JobState.FAILED)), "")


def _footage(shown: Procedure) -> str:
    """Changes when a part comes, goes or is analysed again."""
    extractions = shown.videos.order_by("pk").values_list("extraction", flat=True)
    return " ".join(map(str, extractions))


@page(Right.RECORD, "POST")
def retry(request: SignedInRequest, procedure_id: int) -> HttpResponseBase:
    failed = procedure_or_404(request, procedure_id)
    return attempt(
        request,
        lambda: reanalysis.retry_procedure(user=request.user, procedure=failed),
        done="The analysis has been queued again.",
        then=failed,
    )


@page(Right.RECORD, "POST")
def confirm_marks(request: SignedInRequest, procedure_id: int) -> HttpResponseBase:
    marked = procedure_or_404(request, procedure_id)
    fields = {"marks_confirmed": "confirmed" in request.POST}

    @transaction.atomic
    def for_what_was_shown() -> None:
        edits.update_procedure(user=request.user, procedure=marked, fields=fields)
        if request.POST.get("footage") not in (None, _footage(marked)):
            raise ValidationError("The video has changed since this page was opened. Look again.")

    return attempt(request, for_what_was_shown, done="Saved.", then=marked)


@page(Right.WATCH, "POST")
def ask_full_rate(request: SignedInRequest, procedure_id: int) -> HttpResponseBase:
    watched = procedure_or_404(request, procedure_id)
    return attempt(
        request,
        lambda: reanalysis.request_full_rate(user=request.user, procedure=watched),
        done="A full-rate copy will be made once no video is waiting for its score.",
        then=watched,
    )


@page(Right.RECORD, "POST")
def segment(request: SignedInRequest, procedure_id: int) -> HttpResponseBase:
    shown = procedure_or_404(request, procedure_id)
    return attempt(
        request,
        lambda: request_segmentation(user=request.user, procedure=shown),
        done="The frames will be segmented once no video is waiting for its score.",
        then=shown,
    )
