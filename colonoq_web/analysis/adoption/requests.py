"""Starting and stopping an own encoder."""

from django.core.exceptions import ValidationError
from django.db import transaction

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis import jobs
from colonoq_web.analysis.active_model import active_model
from colonoq_web.analysis.adoption import backlog
from colonoq_web.analysis.adoption.coverage import Coverage, coverage_of
from colonoq_web.analysis.fit_material import polyp_marks_once_embedded, still_needed
from colonoq_web.analysis.models import Job, JobKind, JobState, StoredEncoder
from colonoq_web.analysis.models.job import UNDER_WAY
from inference.encoder_id import EncoderId

ENCODER_STOPPED = "An admin stopped its encoder."


def obstacle_to(encoder: EncoderId, coverage: Coverage, *, fit: bool) -> str | None:
    """What would make an adoption fail, found before hours have gone into embedding."""
    task = jobs.task_of(JobKind.ADOPT)
    same = StoredEncoder.objects.known_as(encoder)
    if task and task.under_way and not same.filter(pk=task.options["encoder"]).exists():
        return "Another encoder is being adopted. Wait for it, or stop it under Models."
    if fit and (needed := still_needed(polyp_marks_once_embedded(coverage.gone))):
        return needed + (" Those whose video is gone do not." if coverage.gone else "")
    return None


@transaction.atomic
def start_adoption(
    encoder: StoredEncoder, *, fit: bool = True, activate: bool = False, seed: int = 0
) -> Job:
    """Asking again resumes it: only the videos that are still lacking are embedded."""
    if obstacle := obstacle_to(encoder.identity, coverage_of(encoder.identity), fit=fit):
        raise ValidationError(obstacle)
    options = {**backlog.task_options(encoder), "fit": fit, "activate": activate, "seed": seed}
    try:
        task = jobs.replace_task(JobKind.ADOPT, options)
    except jobs.TaskUnderWayError as error:
        raise ValidationError(str(error)) from error
    backlog.resume(encoder)
    return task


def request_adoption(*, user: User, encoder: StoredEncoder, fit: bool) -> None:
    user.require(Right.ADMINISTER)
    start_adoption(encoder, fit=fit)


def serves_q(encoder: StoredEncoder) -> bool:
    return active_model().encoder == encoder.identity


@transaction.atomic
def stop_encoder(*, user: User, encoder: StoredEncoder) -> None:
    """It embeds no further video. What it has embedded is kept."""
    user.require(Right.ADMINISTER)
    tasks = Job.objects.filter(video=None, state__in=UNDER_WAY, options__encoder=encoder.pk)
    tasks.update(state=JobState.FAILED, error=ENCODER_STOPPED, progress=None)
    if serves_q(encoder):
        raise ValidationError("The active model reads this encoder. Activate another model first.")
    StoredEncoder.objects.filter(pk=encoder.pk).update(stopped=True)
    # One job serves every encoder that owes its video features.
    Job.objects.filter(kind=JobKind.EMBED).exclude(state=JobState.DONE).delete()
    for other in StoredEncoder.objects.filter(stopped=False):
        backlog.resume(other)


def after_cancelling(*, user: User, task: Job) -> None:
    """Cancelling an adoption stops its embedding too, unless the scores in use depend on that."""
    encoder = StoredEncoder.objects.get(pk=task.options["encoder"])
    if not serves_q(encoder):
        stop_encoder(user=user, encoder=encoder)
