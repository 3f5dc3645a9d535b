"""Which model of Q is in use, and which of a video's features it reads.

The database says which model, so that every process changes over at once. A model that was fitted
on an own encoder reads that encoder's features; everything else reads the default encoder's.
"""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from django.conf import settings
from django.db.models import Q

from colonoq_web.analysis.models import Activation, Extraction, StoredEncoder, StoredModel
from colonoq_web.analysis.models.fitting import model_folder
from colonoq_web.analysis.outages import ruling_out_an_outage
from colonoq_web.analysis.scoring.clock import ProcedureClock
from inference.encoder_id import EncoderId
from inference.errors import ModelError
from inference.features import Features, load_features
from inference.quality.model import STARTER_MODEL, QualityModel, load_model
from inference.quality.score import SCORING_RULE
from inference.quality.timeline import Timeline, build_timeline

STARTER_NAME = STARTER_MODEL.name
RULE_IN_USE = SCORING_RULE
# Of procedures. Figures leave such a score out, like that of another model.
BY_AN_EARLIER_RULE = Q(score__rule__lt=SCORING_RULE)


def active_model() -> QualityModel:
    """The model behind every score that figures are made from. It costs one small query."""
    newest = Activation.objects.values_list("model__key", "model__cluster_names").first()
    return _named(*newest) if newest and newest[0] else _loaded(None)


def awaits_rescoring() -> bool:
    """From an upgrade that changes how Q is scored, until every score has been redone."""
    return (
        Activation.objects.values_list("rule", flat=True).first() or SCORING_RULE
    ) < SCORING_RULE


def activated_models() -> Iterator[QualityModel]:
    """The one in use, and then those before it that can still be read, back to the starter."""
    yield active_model()
    for activation in Activation.objects.select_related("model")[1:]:
        with suppress(ModelError):
            yield model_of(activation.model)
    yield model_of(None)


def model_of(stored: StoredModel | None) -> QualityModel:
    """None is the starter. Raises ModelError if the folder has been lost."""
    return _named(stored.key, stored.cluster_names) if stored else _loaded(None)


def _named(key: uuid.UUID, cluster_names: list[str]) -> QualityModel:
    return replace(_loaded(key), cluster_names=tuple(cluster_names))


@lru_cache(maxsize=32)
def _loaded(key: uuid.UUID | None) -> QualityModel:
    return load_model(model_folder(key), called="The stored model") if key else load_model()


class NotEmbeddedError(ModelError):
    def __init__(self, encoder: EncoderId) -> None:
        super().__init__(f"The model reads {encoder}, which has not embedded this video.")


def own_features(extraction: Extraction, encoder: EncoderId) -> Features:
    try:
        with ruling_out_an_outage():
            features = load_features(extraction.features_by(encoder))
    except ModelError as error:
        raise NotEmbeddedError(encoder) from error
    if features.encoder != encoder:
        raise NotEmbeddedError(encoder)
    return features


def timeline_by(model: QualityModel, clock: ProcedureClock, default: list[Features]) -> Timeline:
    """Give each part's default features."""
    read_by_model = [
        each if each.encoder == model.encoder else own_features(part.extraction, model.encoder)
        for part, each in zip(clock.parts, default, strict=True)
    ]
    return build_timeline(read_by_model, model, by_default=default)


def own_encoder_of(model: QualityModel) -> StoredEncoder | None:
    if model.encoder == model_of(None).encoder:
        return None
    return StoredEncoder.objects.known_as(model.encoder).first()


def serves_q(encoder: StoredEncoder) -> bool:
    return active_model().encoder == encoder.identity


def simulated_label() -> dict[str, bool]:
    """For the `fitted_on` of whatever is fitted in a demo, or leaves one."""
    return {"simulated": True} if settings.SIMULATED else {}
