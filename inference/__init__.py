"""The science of ColonoQ: arrays and frozen dataclasses in and out, no Django and no Celery.

The names in `__all__` are the public interface. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inference.encoders.loading import load_encoder
    from inference.errors import InferenceError
    from inference.extract import extract_features
    from inference.features import load_features, save_features
    from inference.quality.model import load_model
    from inference.quality.score import score_procedure
    from inference.quality.timeline import build_timeline
    from inference.quality.withdrawal import choose_withdrawal

__all__ = [
    "InferenceError",
    "build_timeline",
    "choose_withdrawal",
    "extract_features",
    "load_encoder",
    "load_features",
    "load_model",
    "save_features",
    "score_procedure",
]
_MODULES = {
    "InferenceError": "errors",
    "build_timeline": "quality.timeline",
    "choose_withdrawal": "quality.withdrawal",
    "extract_features": "extract",
    "load_encoder": "encoders.loading",
    "load_features": "features",
    "load_model": "quality.model",
    "save_features": "features",
    "score_procedure": "quality.score",
}


def __getattr__(name: str) -> Any:
    """On first use, so that `colonoq --help` does not wait for NumPy and PyAV."""
    if name not in _MODULES:
        raise AttributeError(f"module 'inference' has no attribute {name!r}")
    return getattr(import_module(f"inference.{_MODULES[name]}"), name)
