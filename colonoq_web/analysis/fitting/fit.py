"""The worker's steps that fit a model of Q. A fit changes no score: activation does."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from colonoq_web.analysis.fitting import own_encoders
from colonoq_web.analysis.fitting.catalog import PICTURES_OF_A_CLUSTER, store
from colonoq_web.analysis.fitting.material import irreconcilable, marked_procedures
from colonoq_web.analysis.fitting.own_encoders import coverage_of
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.jobs.lease import Lease
from colonoq_web.analysis.models import (
    Activation,
    ClusterPicture,
    HeldOutScore,
    Job,
    JobKind,
    StoredEncoder,
    StoredModel,
)
from colonoq_web.analysis.scoring.active_model import active_model, own_encoder_of, simulated_label
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.procedures.models import Procedure, Video

if TYPE_CHECKING:
    from inference.evaluation.fit_report import Fit


def fit(job: Job, lease: Lease) -> Callable[[], None]:
    """On the encoder that the active model reads."""
    return _fit_on(own_encoder_of(active_model()), job, lease)


def adopt(job: Job, lease: Lease) -> Callable[[], None]:
    """Ends the adoption of an own encoder, once it has embedded the videos."""
    encoder = StoredEncoder.objects.get(pk=job.options["encoder"])
    own_encoders.await_embedding(job, encoder)
    if not job.options["fit"]:
        job.result = {}
        return lambda: None
    record_fit = _fit_on(encoder, job, lease)

    def record() -> None:
        record_fit()
        assert job.result is not None
        if job.options["activate"] and (cause := _activate(job, job.result["model"], encoder)):
            job.result["not_activated"] = cause

    return record


def _activate(task: Job, model: str, encoder: StoredEncoder) -> str | None:
    """Whoever asked for it was told only of the procedures whose video is gone."""
    if Activation.objects.filter(made_at__gt=task.queued_at).exists():
        return "It was not activated, since another model has been activated meanwhile."
    if failed := len(coverage_of(encoder.identity).failed):
        return (
            f"It was not activated, since videos could not be embedded: {failed:,}. "
            "Try them again under Admin, Jobs, or activate it without them under Models."
        )
    try:
        queue.enqueue_task(JobKind.ACTIVATE, {"model": model, **own_encoders.task_options(encoder)})
    except queue.TaskUnderWayError:
        return "It was not activated, since another model was being activated."
    return None


def _fit_on(encoder: StoredEncoder | None, job: Job, lease: Lease) -> Callable[[], None]:
    """None is the default encoder."""
    # scikit-learn takes seconds to load, and most workers never need it.
    from inference.evaluation.fit_report import fit_model

    rival = active_model()
    fitted = fit_model(
        marked_procedures(encoder, rivals=own_encoder_of(rival)),
        encoder.identity if encoder else rival.encoder,
        rival=rival,
        seed=job.options.get("seed", 0),
        on_progress=lease.report,
    )
    fitted = replace(fitted, report=replace(fitted.report, irreconcilable=irreconcilable().count()))
    if label := simulated_label():
        # In its name too, which goes wherever its scores go.
        name, fitted_on = f"{fitted.model.name}-simulated", fitted.model.fitted_on | label
        fitted = replace(fitted, model=replace(fitted.model, name=name, fitted_on=fitted_on))
    pictures = list(_pictures(fitted))
    job.result = {"model": fitted.model.name}
    return lambda: _record(fitted, pictures)


def _pictures(fitted: "Fit") -> Iterator[ClusterPicture]:
    """Some from every site, since a manager is shown only those of their own."""
    site_of = dict(Procedure.objects.values_list("pk", "site_id"))
    taken: Counter[tuple[int, int]] = Counter()
    for key, t_s, cluster in fitted.frames:
        if key in site_of and taken[site_of[key], cluster] < PICTURES_OF_A_CLUSTER:
            clock = ProcedureClock(Procedure(pk=key))
            if clock.parts:
                taken[site_of[key], cluster] += 1
                video, offset_s = clock.locate(t_s + 1e-3)
                yield ClusterPicture(cluster=cluster, video_id=video.pk, second=int(offset_s))


def _record(fitted: "Fit", pictures: list[ClusterPicture]) -> None:
    # The same polyps give the same model, which keeps its row and its clusters' names.
    stored = StoredModel.objects.filter(name=fitted.model.name).first() or store(fitted.model)
    stored.report = asdict(fitted.report)
    stored.save(update_fields=["report"])
    stored.pictures.all().delete()
    stored.held_out_scores.all().delete()

    # Some may have been deleted while the fit ran.
    videos = set(Video.objects.values_list("pk", flat=True))
    procedures = set(Procedure.objects.values_list("pk", flat=True))
    for picture in pictures:
        picture.model = stored
    ClusterPicture.objects.bulk_create(each for each in pictures if each.video_id in videos)
    HeldOutScore.objects.bulk_create(
        HeldOutScore(
            model=stored,
            procedure_id=score.key,
            polyps=score.polyps,
            polyp_min=score.polyp_min,
            withdrawal_min=score.withdrawal_min,
            q_offline=score.q_offline,
            inspection_q_offline=score.inspection_q_offline,
            mean_q=score.mean_q,
        )
        for score in fitted.scores
        if score.key in procedures
    )
