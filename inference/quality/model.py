"""A model of Q: an immutable folder of JSON and safetensors."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from inference.encoder_id import EncoderId
from inference.errors import ModelError
from inference.quality.clusters import soft_assign, squared_distances
from inference.quality.model_checks import fault_in

STARTER_MODEL = Path(__file__).parent.parent / "shipped" / "starter-1"
MODEL_FILES = ("model.json", "model.safetensors")
SIMULATED_NOTE = "It comes from a demo, whose data is simulated: judge nobody by it."

_FORMAT_VERSION = 1
_ARRAYS = ("cue_mean", "cue_scale", "centres", "weights")
_UNREADABLE = (
    OSError,
    SafetensorError,
    AttributeError,
    KeyError,
    RecursionError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class DetectionCurve:
    """Kligvasser et al., Eq. 4, at the mean Q of each bin, in rising order of Q."""

    q: tuple[float, ...]
    chance: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class QualityModel:
    name: str
    kind: Literal["starter", "fitted"]
    encoder: EncoderId
    fitted_on: dict[str, Any]
    cue_names: tuple[str, ...]
    cue_mean: NDArray[np.float64]  # (c,)
    cue_scale: NDArray[np.float64]  # (c,) each cue's weight over its standard deviation
    centres: NDArray[np.float64]  # (k, d + c)
    cluster_names: tuple[str, ...]  # (k,) what a reader sees in place of a number
    weights: NDArray[np.float64]  # (k,)
    bias: float
    alpha: float = 16.0
    window_s: float = 10.0
    detection: DetectionCurve | None = None
    # A recording whose median `distances` is greater is unlike those the model was fitted to.
    familiar_within: float | None = None

    @property
    def simulated(self) -> bool:
        """Whether it comes from a demo."""
        return bool(self.fitted_on.get("simulated"))

    @property
    def embedding_width(self) -> int:
        return int(self.centres.shape[1]) - len(self.cue_names)

    def points(
        self, embedding: NDArray[np.floating], cues: Mapping[str, NDArray[np.float32]]
    ) -> NDArray[np.float64]:
        """(n, d) embeddings and their cues as (n, d + c) points in the space of the centres."""
        if not cues.keys() >= set(self.cue_names):
            raise ModelError("The model needs a cue that was not measured on this video.")
        scaled = zip(self.cue_names, self.cue_mean, self.cue_scale, strict=True)
        columns = [(cues[name] - mean) * scale for name, mean, scale in scaled]
        return np.hstack([embedding, *(column[:, None] for column in columns)], dtype=np.float64)

    def assign(
        self, embedding: NDArray[np.floating], cues: Mapping[str, NDArray[np.float32]]
    ) -> NDArray[np.float64]:
        """The paper's r, (n, k), for (n, d) embeddings and their cues."""
        return self.assign_points(self.points(embedding, cues))

    def assign_points(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        if points.shape[1] != self.centres.shape[1]:
            raise ModelError("The model's centres are not the size of its encoder's embeddings.")
        return soft_assign(points, self.centres, self.alpha)

    def distances(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """(n,) from each point to the nearest centre."""
        return np.asarray(np.sqrt(squared_distances(points, self.centres).min(1)))

    def q(self, assignment: NDArray[np.float64]) -> NDArray[np.float64]:
        """The sigmoid of the linear layer on (n, k) assignments, or on their window means."""
        return 0.5 + 0.5 * np.tanh(0.5 * (assignment @ self.weights + self.bias))

    def q_of_clusters(self) -> NDArray[np.float64]:
        """(k,) the Q of a window that shows one kind of view alone."""
        return self.q(np.eye(len(self.weights)))

    def detection_chance(self, q: NDArray[np.float64]) -> NDArray[np.float64] | None:
        """The chance that a polyp is found, if there is one, at each Q. The starter cannot say."""
        if self.detection is None:
            return None
        return np.asarray(np.interp(q, self.detection.q, self.detection.chance), np.float64)


def save_model(model: QualityModel, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    described = {key: value for key, value in asdict(model).items() if key not in _ARRAYS}
    text = json.dumps({"format_version": _FORMAT_VERSION, **described}, indent=2)
    (folder / "model.json").write_text(text + "\n", encoding="utf-8")
    arrays = {key: np.ascontiguousarray(getattr(model, key), np.float64) for key in _ARRAYS}
    save_file(arrays, folder / "model.safetensors")


def load_model(folder: Path = STARTER_MODEL, *, called: str = "") -> QualityModel:
    """Refuses whatever could give a wrong Q. `called` stands for the folder in a refusal."""
    called = called or f"The model in {folder}"
    try:
        described = json.loads((folder / "model.json").read_bytes())
        version = described.pop("format_version")
        if version > _FORMAT_VERSION:
            raise ModelError(f"{called} comes from a newer ColonoQ. Upgrade to use it.")
        if version != _FORMAT_VERSION:
            raise ModelError(f"{called} has a format version that ColonoQ never wrote.")
        described["encoder"] = EncoderId(**described["encoder"])
        for key in ("cue_names", "cluster_names"):
            described[key] = tuple(described[key])
        if (curve := described.get("detection")) is not None:
            described["detection"] = DetectionCurve(tuple(curve["q"]), tuple(curve["chance"]))
        arrays: dict[str, Any] = load_file(folder / "model.safetensors")
        model = QualityModel(**described, **arrays)
        fault = fault_in(model)
    except _UNREADABLE as error:
        raise ModelError(
            f"{called} is not a readable model: it needs a whole model.json and model.safetensors."
        ) from error
    if fault:
        raise ModelError(f"{called} cannot be used: {fault}.")
    return model
