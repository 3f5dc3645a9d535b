"""The worker's step that rescores everything with another model, and then switches to it.

New scores wait in the worker's memory, where no figure can see them. If it dies, nothing has
changed, and the next attempt starts again. An upgrade that changes the scoring rule activates the
model in use once more.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from colonoq_web.accounts.models import User
from colonoq_web.analysis.fitting.own_encoders import await_embedding, task_options
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.jobs.lease import Lease
from colonoq_web.analysis.models import (
    Activation,
    Extraction,
    Job,
    JobKind,
    JobState,
    Score,
    StoredModel,
)
from colonoq_web.analysis.scoring.active_model import (
    BY_AN_EARLIER_RULE,
    STARTER_NAME,
    NotEmbeddedError,
    active_model,
    awaits_rescoring,
    model_of,
    own_encoder_of,
)
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.rescoring import renew_frame_selection
from colonoq_web.analysis.scoring.score import score_with, score_with_latest_model
from colonoq_web.procedures.models import Procedure, Status
from colonoq_web.procedures.transactions import stamp
from inference.errors import InferenceError, ModelError
from inference.quality.model import QualityModel

_MOST_ROUNDS = 10
# Procedures edited at the last moment are rescored while every other writer waits.
_FEW_ENOUGH, _MOST_WHILE_SWITCHING = 20, 200
_BATCH = 500
_RETRY_AFTER = timedelta(minutes=10)


class _Staging:
    def __init__(self, model: QualityModel) -> None:
        self._model = model
        self._scored_as_of: dict[int, datetime] = {}
        self._scores: dict[int, Score | None] = {}

    def outdated(self) -> list[int]:
        """Every write that can move a score stamps its procedure (see lock_procedure)."""
        stamps = _scored().order_by("pk").values_list("pk", "updated_at")
        return [pk for pk, as_of in stamps if self._scored_as_of.get(pk) != as_of]

    def rescore(self, procedure_id: int) -> None:
        # The stamp is read before the marks and parts, so that an edit in between is noticed.
        if procedure := _scored().filter(pk=procedure_id).first():
            self._scored_as_of[procedure_id] = procedure.updated_at
            clock = ProcedureClock(procedure)
            try:
                score = self._score(procedure, clock) if clock.parts else None
            except (InferenceError, Extraction.DoesNotExist):
                score = None
            self._scores[procedure_id] = score

    def _score(self, procedure: Procedure, clock: ProcedureClock) -> Score:
        try:
            return score_with(self._model, procedure, clock)
        except NotEmbeddedError:
            # It stays with an earlier model, but not with an earlier rule, whose starter is gone.
            if _scored().filter(BY_AN_EARLIER_RULE, pk=procedure.pk).exists():
                return score_with_latest_model(procedure, clock)
            raise

    def scores(self) -> list[Score | None]:
        """One for each procedure that is still scored: None where the model could give none."""
        return [self._scores[pk] for pk in _scored().values_list("pk", flat=True)]


def _scored() -> QuerySet[Procedure]:
    return Procedure.objects.filter(status=Status.SCORED)


def rescore_after_upgrade() -> None:
    """Asks again after a failure, since the figures from video are incomplete until it is done."""
    if not awaits_rescoring():
        return
    last = queue.task_of(JobKind.ACTIVATE)
    just_failed = last and last.state == JobState.FAILED and last.options.get("upgrade")
    if last and just_failed and timezone.now() - last.queued_at < _RETRY_AFTER:
        return
    with suppress(queue.TaskUnderWayError):
        queue.enqueue_task(JobKind.ACTIVATE, upgrade_options())


def upgrade_options() -> dict[str, Any]:
    model = active_model()
    return {"model": model.name, "upgrade": True, **task_options(own_encoder_of(model))}


def activate(job: Job, lease: Lease) -> Callable[[], None]:
    name = job.options["model"]
    # No stored model is ever deleted, so any other name is the starter of the release that asked.
    stored = None if name == STARTER_NAME else StoredModel.objects.filter(name=name).first()
    model = model_of(stored)
    if encoder := own_encoder_of(model):
        await_embedding(job, encoder)
    staging, done = _Staging(model), 0
    for _ in range(_MOST_ROUNDS):
        outdated = staging.outdated()
        if done and len(outdated) <= _FEW_ENOUGH:
            break
        total = done + len(outdated)
        for procedure_id in outdated:
            lease.report(done, total)
            staging.rescore(procedure_id)
            done += 1

    def switch() -> None:
        now = stamp()
        _hold_every_procedure()
        outdated = staging.outdated()
        if len(outdated) > _MOST_WHILE_SWITCHING:
            raise ModelError("Too many procedures keep changing. Activate the model again later.")
        for procedure_id in outdated:
            staging.rescore(procedure_id)
        staged = staging.scores()
        # A score that cannot be redone is kept. Figures leave it out, and a roll-back needs it.
        scores = [score for score in staged if score]
        rescored = sum(score.model == model.name for score in scores)
        if staged and not rescored and not job.options.get("upgrade"):
            raise ModelError("This model could score no procedure, so it was not activated.")
        moved = _with_moved_withdrawals(scores)
        for first in range(0, len(scores), _BATCH):
            batch = scores[first : first + _BATCH]
            Score.objects.filter(pk__in=[score.pk for score in batch]).delete()
            Score.objects.bulk_create(batch)
        for score in moved:
            renew_frame_selection(ProcedureClock(score.procedure), score)
        _scored().update(updated_at=now)
        user = User.objects.filter(pk=job.options.get("user")).first()
        Activation.objects.create(model=stored, made_by=user)
        job.result = {"model": model.name, "rescored": rescored, "left_out": len(staged) - rescored}

    return switch


def _with_moved_withdrawals(scores: list[Score]) -> list[Score]:
    """No model moves one, but a new rule may, as by leaving a gastroscopy out."""
    stored = Score.objects.values_list("pk", "withdrawal_start_s", "withdrawal_end_s")
    spans = set(stored)
    return [s for s in scores if (s.pk, s.withdrawal_start_s, s.withdrawal_end_s) not in spans]


def _hold_every_procedure() -> None:
    """Or an edit that has read the old model could save its score after the switch.

    On SQLite, the transaction already keeps every other writer out.
    """
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"LOCK TABLE {Procedure._meta.db_table} IN SHARE ROW EXCLUSIVE MODE")
