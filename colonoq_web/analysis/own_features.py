"""Which of a video's sets of features a model of Q reads. All other heads read the default set."""

from colonoq_web.analysis.models import Extraction
from colonoq_web.analysis.outages import ruling_out_an_outage
from colonoq_web.analysis.procedure_clock import ProcedureClock
from inference.encoder_id import EncoderId
from inference.errors import ModelError
from inference.features import Features, load_features
from inference.quality.model import QualityModel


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


def features_for(
    model: QualityModel, clock: ProcedureClock, default: list[Features]
) -> list[Features]:
    """One for each part, given their default features."""
    return [
        each if each.encoder == model.encoder else own_features(part.extraction, model.encoder)
        for part, each in zip(clock.parts, default, strict=True)
    ]
