"""Which model is in use. The database says, so that every process changes over at once."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from colonoq_web.analysis.models import Activation, StoredModel
from colonoq_web.analysis.models.stored_model import model_folder
from inference.errors import ModelError
from inference.quality.model import STARTER_MODEL, QualityModel, load_model

STARTER_NAME = STARTER_MODEL.name


def active_model() -> QualityModel:
    """The model behind every score that figures are made from. It costs one small query."""
    newest = Activation.objects.values_list("model__key", "model__cluster_names").first()
    return _named(*newest) if newest and newest[0] else _loaded(None)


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
