"""The installation's models of Q, and what users may do with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting.material import still_needed
from colonoq_web.analysis.fitting.own_encoders import task_options
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Activation, Extraction, JobKind, StoredEncoder, StoredModel
from colonoq_web.analysis.scoring.active_model import (
    STARTER_NAME,
    model_of,
    own_encoder_of,
    simulated_label,
    timeline_by,
)
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.score import features_of
from colonoq_web.procedures.models import Procedure, Video
from inference.errors import InferenceError, ModelError
from inference.evaluation.agreement import CLOSE_S
from inference.quality.marked import GAP_S
from inference.quality.model import (
    LONGEST_CLUSTER_NAME,
    SIMULATED_NOTE,
    QualityModel,
    fault_in,
    pack_model,
    save_model,
    unpack_model,
)
from inference.quality.score import q_minutes
from inference.video.cues import CUE_NAMES

__all__ = ["CLOSE_S", "GAP_S", "LONGEST_CLUSTER_NAME", "SIMULATED_NOTE"]  # for the pages


PICTURES_OF_A_CLUSTER = 5

# As many as can be scored twice while a reader waits for the page.
_MOST_COMPARED = 100


@dataclass(frozen=True)
class Entry:
    name: str
    stored: StoredModel | None  # None for the starter
    model: QualityModel | None  # None if its folder has been lost
    active: bool

    @property
    def report(self) -> dict[str, Any] | None:
        """Only a model that was fitted here has one."""
        return self.stored.report if self.stored else None

    @cached_property
    def own_encoder(self) -> StoredEncoder | None:
        return own_encoder_of(self.model) if self.model else None

    @property
    def provisional(self) -> bool:
        return bool(self.model and self.model.fitted_on.get("provisional"))

    @property
    def simulated(self) -> bool:
        return bool(self.model and self.model.simulated)

    def fitted_on(self, what: str) -> int | None:
        """A count of procedures or polyps. An imported model may give anything here."""
        count = self.model.fitted_on.get(what) if self.model else None
        return count if type(count) is int else None


def activated_names() -> list[str]:
    """The model in use first, back to the starter that the installation began with."""
    names = Activation.objects.values_list("model__name", flat=True)
    return [*(name or STARTER_NAME for name in names), STARTER_NAME]


def previous_name() -> str | None:
    active, *earlier = activated_names()
    return next((name for name in earlier if name != active), None)


def entries() -> list[Entry]:
    active = activated_names()[0]
    return [_entry(stored, active) for stored in [*StoredModel.objects.order_by("-pk"), None]]


def entry_named(name: str) -> Entry | None:
    stored = StoredModel.objects.filter(name=name).first()
    return _entry(stored, activated_names()[0]) if stored or name == STARTER_NAME else None


def _entry(stored: StoredModel | None, active: str) -> Entry:
    name = stored.name if stored else STARTER_NAME
    try:
        return Entry(name, stored, model_of(stored), name == active)
    except ModelError:
        return Entry(name, stored, None, name == active)


def store(model: QualityModel) -> StoredModel:
    """Call this in a transaction, so that nobody sees the row before the folder is whole."""
    if fault := fault_in(model):
        raise ModelError(f"The model cannot be used: {fault}.")
    stored = StoredModel.objects.create(name=model.name, cluster_names=list(model.cluster_names))
    save_model(model, stored.folder)
    return stored


def request_fit(*, user: User) -> None:
    user.require(Right.ADMINISTER)
    if needed := still_needed():
        raise ValidationError(needed)
    queue.enqueue_task(JobKind.FIT, {})


def request_activation(*, user: User, entry: Entry) -> None:
    user.require(Right.ADMINISTER)
    encoder = own_encoder_of(_readable(entry))
    queue.enqueue_task(
        JobKind.ACTIVATE, {"model": entry.name, "user": user.pk, **task_options(encoder)}
    )


def _readable(entry: Entry) -> QualityModel:
    if entry.model is None:
        raise ValidationError("This model's files cannot be read. Restore them from a backup.")
    return entry.model


@transaction.atomic
def name_cluster(*, user: User, stored: StoredModel, cluster: int, name: str) -> None:
    """One name at a time, so that two managers' edits do not undo each other."""
    user.require(Right.MANAGE)
    name = " ".join(name.split())
    if not (name and name.isprintable() and len(name) <= LONGEST_CLUSTER_NAME):
        raise ValidationError(f"A name takes 1 to {LONGEST_CLUSTER_NAME} characters.")
    stored = StoredModel.objects.select_for_update().get(pk=stored.pk)
    stored.cluster_names[cluster] = name
    stored.save(update_fields=["cluster_names"])


def export_model(*, user: User, entry: Entry) -> bytes:
    user.require(Right.ADMINISTER)
    model = _readable(entry)
    return pack_model(replace(model, fitted_on=model.fitted_on | simulated_label()))


def import_model(*, user: User, archive: bytes) -> StoredModel:
    user.require(Right.ADMINISTER)
    try:
        model = unpack_model(archive)
        _check_can_be_read_here(model)
    except ModelError as error:
        raise ValidationError(str(error)) from error
    already_here = ValidationError(f"There is already a model called {model.name} here.")
    if model.name == STARTER_NAME:
        raise already_here
    try:
        with transaction.atomic():
            return store(model)
    except IntegrityError as error:
        raise already_here from error


def _check_can_be_read_here(model: QualityModel) -> None:
    starter, own = model_of(None), own_encoder_of(model)
    if own is None and model.encoder != starter.encoder:
        raise ModelError(
            f"This model reads {model.encoder}, which has not been adopted here. Get that "
            "encoder's folder, and run `colonoq fit --encoder DIR --embed-only` first."
        )
    if model.embedding_width != (own.width if own else starter.embedding_width):
        raise ModelError("The model's centres are not the size of its encoder's embeddings.")
    if not set(model.cue_names) <= set(CUE_NAMES):
        raise ModelError("The model needs a cue that this version of ColonoQ does not measure.")


@dataclass(frozen=True)
class ScoredTwice:
    procedure: Procedure
    withdrawal_min: float
    q_offline: tuple[float, float]


def score_twice(user: User, first: QualityModel, second: QualityModel) -> list[ScoredTwice]:
    """Two models' scores for the user's newest comparable procedures. They are never stored."""
    with_features = Video.objects.filter(extraction__isnull=False).values("procedure")
    procedures = Procedure.objects.visible_to(user).filter(
        score__comparable=True, pk__in=with_features
    )
    newest = procedures.select_related("score").order_by("-performed_on", "-pk")
    rows = []
    for procedure in newest[:_MOST_COMPARED]:
        span = procedure.score.withdrawal_start_s, procedure.score.withdrawal_end_s
        try:
            clock = ProcedureClock(procedure)
            if parts := features_of(clock):
                a, b = (
                    q_minutes(timeline_by(model, clock, parts), *span) for model in (first, second)
                )
                rows.append(ScoredTwice(procedure, procedure.score.withdrawal_s / 60, (a, b)))
        except (InferenceError, Extraction.DoesNotExist):
            continue
    return rows
