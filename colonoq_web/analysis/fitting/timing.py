"""Learning withdrawal timing from the procedures that people have confirmed."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db.models import Q, QuerySet

from colonoq_web import environment
from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.jobs.lease import Lease
from colonoq_web.analysis.models import Job, JobKind, Score, Timing
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.rescoring import rescore
from colonoq_web.analysis.scoring.score import features_of
from colonoq_web.procedures.models import Procedure
from inference.errors import ModelError
from inference.features import Features
from inference.heads.timing import FEWEST_TIMING_EXAMPLES, TimingExample, fit_timing
from inference.quality.withdrawal import WithdrawalSource
from inference.storage import save_head

UNCONFIRMED = (WithdrawalSource.WHOLE_RECORDING, WithdrawalSource.ESTIMATED)
BY_A_PERSON = (WithdrawalSource.MARK, WithdrawalSource.TYPED)
_GROWTH_TO_RELEARN = 1.25


def _confirmed() -> QuerySet[Score]:
    """Reported minutes are too rough to learn from, and estimates would teach themselves."""
    return Score.objects.filter(comparable=True, withdrawal_source__in=BY_A_PERSON)


def confirmations_needed() -> int:
    return max(FEWEST_TIMING_EXAMPLES - _confirmed().count(), 0)


def request_timing(*, user: User) -> None:
    user.require(Right.ADMINISTER)
    if needed := confirmations_needed():
        raise ValidationError(f"Learning the timing needs {needed} more confirmed withdrawals.")
    _enqueue()


def learn_timing_when_due() -> None:
    """Once there are enough confirmed withdrawals, and again whenever they grow by a quarter."""
    if settings.SIMULATED:  # A demo's footage has no cecum to learn, and its pages need the CPU.
        return
    last = queue.task_of(JobKind.TIMING)
    due_at = _GROWTH_TO_RELEARN * last.options["confirmed"] if last else FEWEST_TIMING_EXAMPLES
    if _confirmed().count() >= due_at:
        with suppress(queue.TaskUnderWayError):
            _enqueue()


def _enqueue() -> None:
    queue.enqueue_task(JobKind.TIMING, {"confirmed": _confirmed().count()})


def learn_timing(job: Job, lease: Lease) -> Callable[[], None]:
    """A worker's step. Procedures are rescored one at a time, so that other writes go on."""
    spans = _confirmed().order_by("pk").values_list("pk", "withdrawal_start_s", "withdrawal_end_s")
    examples = [TimingExample(partial(_features, pk), start, end) for pk, start, end in spans]
    model = fit_timing(examples, on_progress=lambda done, of: lease.report(done, 2 * (of or 0)))
    timing = Timing(
        procedures=model.procedures,
        procedures_with_insertion=model.procedures_with_insertion,
        median_error_s=model.median_error_s,
        p90_error_s=model.p90_error_s,
        limit_s=environment.TIMING_LIMIT_S,
        folder_name=uuid.uuid4().hex,
    )
    save_head(model, timing.folder)
    timing.save()
    changing = Score.objects.exclude(withdrawal_source__in=BY_A_PERSON)
    if not timing.is_trusted:
        estimated = Q(withdrawal_source=WithdrawalSource.ESTIMATED)
        changing = changing.filter(estimated | Q(video_withdrawal_s__isnull=False))
    ids = list(changing.values_list("pk", flat=True))
    for done, procedure_id in enumerate(ids):
        rescore(procedure_id)
        lease.report(len(ids) + done, 2 * len(ids))
    return lambda: None


def _features(procedure_id: int) -> Sequence[Features]:
    try:
        return features_of(ProcedureClock(Procedure(pk=procedure_id)))
    except (ObjectDoesNotExist, ModelError):
        return []  # It was changed or deleted meanwhile.
