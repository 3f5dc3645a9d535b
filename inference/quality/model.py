"""A model of Q: its soft assignment of samples to clusters, its folder, and its zip for export.

A model's files may have come from anywhere, so loading checks every field.
"""

import io
import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from inference.encoder_id import EncoderId
from inference.errors import ModelError
from inference.storage import HEAD_FILES, NOT_A_MODEL, SHIPPED, load_head, save_head

STARTER_MODEL = SHIPPED / "starter-2"
SIMULATED_NOTE = "It comes from a demo, whose data is simulated: judge nobody by it."

_ARRAYS = ("cue_mean", "cue_scale", "centres", "weights")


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


def soft_assign(
    points: NDArray[np.float64], centres: NDArray[np.float64], alpha: float
) -> NDArray[np.float64]:
    """Kligvasser et al., Eq. 2: (n, d) points and (k, d) centres give (n, k) rows that sum to 1.

    Computed as softmax(-alpha * log(squared distance)), because the printed powers overflow.
    """
    logits = -alpha * np.log(squared_distances(points, centres))
    weights: NDArray[np.float64] = np.exp(logits - logits.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    return weights


def squared_distances(
    points: NDArray[np.float64], centres: NDArray[np.float64]
) -> NDArray[np.float64]:
    """(n, k), from (n, d) points to (k, d) centres. Never quite zero, so that it has a log."""
    # Written so that nothing as large as the points is copied.
    lengths = np.einsum("nd,nd->n", points, points)
    squared = lengths[:, None] - 2 * (points @ centres.T) + (centres**2).sum(1)
    return np.asarray(np.maximum(squared, np.finfo(np.float64).tiny))


def save_model(model: QualityModel, folder: Path) -> None:
    """In float64, as loading requires. A NaN is written, since loading names that fault."""
    arrays: dict[str, Any] = {key: np.asarray(getattr(model, key), np.float64) for key in _ARRAYS}
    save_head(replace(model, **arrays), folder, allow_nan=True)


def load_model(folder: Path = STARTER_MODEL, *, called: str = "") -> QualityModel:
    """Refuses whatever could give a wrong Q. `called` stands for the folder in a refusal."""
    called = called or f"The model in {folder}"

    def checked(**fields: Any) -> QualityModel:
        for key in ("cue_names", "cluster_names"):
            fields[key] = tuple(fields[key])
        if (curve := fields.get("detection")) is not None:
            fields["detection"] = DetectionCurve(tuple(curve["q"]), tuple(curve["chance"]))
        model = QualityModel(**fields)
        if fault := fault_in(model):
            raise ModelError(f"{called} cannot be used: {fault}.")
        return model

    return load_head(
        checked,
        folder,
        if_newer=f"{called} comes from a newer ColonoQ. Upgrade to use it.",
        if_unknown_version=f"{called} has a format version that ColonoQ never wrote.",
        if_unreadable=f"{called} {NOT_A_MODEL}",
    )


LONGEST_CLUSTER_NAME = 40

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_MOST_CLUSTERS = 100
# Far beyond anything that fitting gives, and far below what could overflow.
_LARGEST_VALUE = 1e6


def fault_in(model: QualityModel) -> str | None:
    """The first thing that is wrong with the model, as a clause."""
    return next((fault for holds, fault in _conditions(model) if not holds), None)


def _conditions(model: QualityModel) -> Iterator[tuple[object, str]]:
    """Each may rely on those before it."""
    yield (
        isinstance(model.name, str) and _NAME.fullmatch(model.name),
        "its name must be up to 100 letters, digits, dots and dashes",
    )
    yield model.kind in ("starter", "fitted"), "its kind must be starter or fitted"
    encoder = model.encoder
    yield (
        _is_text(encoder.name, 255)
        and _is_text(encoder.weights_sha256, 64)
        and type(encoder.preprocessing) is int,
        "it does not name its encoder",
    )
    yield _is_record(model.fitted_on), "it does not say properly what it was fitted on"
    yield all(_is_text(name, 100) for name in model.cue_names), "its cues are not named"
    yield (
        all(_is_text(name, LONGEST_CLUSTER_NAME) for name in model.cluster_names),
        f"each cluster needs a name of up to {LONGEST_CLUSTER_NAME} characters",
    )
    clusters, cues = len(model.cluster_names), len(model.cue_names)
    yield 2 <= clusters <= _MOST_CLUSTERS, f"it must have 2 to {_MOST_CLUSTERS} clusters"
    yield (
        model.centres.ndim == 2
        and model.centres.shape[1] > cues
        and model.weights.shape == model.centres.shape[:1] == (clusters,)
        and model.cue_mean.shape == model.cue_scale.shape == (cues,),
        "the sizes of its arrays do not agree",
    )
    arrays = (model.centres, model.weights, model.cue_mean, model.cue_scale)
    yield (
        all(
            array.dtype == np.float64 and (np.abs(array) <= _LARGEST_VALUE).all()
            for array in arrays
        )
        and _between(model.bias, -_LARGEST_VALUE, _LARGEST_VALUE),
        "it holds a value that is not an ordinary finite number",
    )
    yield _between(model.alpha, 0.1, 1000), "its alpha must lie between 0.1 and 1000"
    yield _between(model.window_s, 1, 600), "its window must last 1 to 600 seconds"
    yield (
        model.familiar_within is None or _between(model.familiar_within, 0, _LARGEST_VALUE),
        "its limit for familiar recordings is not a distance",
    )
    if curve := model.detection:
        yield (
            len(curve.q) == len(curve.chance) > 0
            and all(_between(value, 0, 1) for value in (*curve.q, *curve.chance))
            and list(curve.q) == sorted(curve.q),
            "its chances of detection must lie between 0 and 1, in rising order of Q",
        )


def _is_text(value: object, longest: int) -> bool:
    return isinstance(value, str) and value.isprintable() and 0 < len(value.strip()) <= longest


def _between(value: float, low: float, high: float) -> bool:
    return type(value) in (int, float) and low <= value <= high


def _is_record(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        return False
    return isinstance(value, dict)


_LARGEST_ARCHIVE_BYTES = 2_000_000

_DAMAGED_ZIP = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,  # a password, or an unknown kind of compression
    ValueError,
)


def pack_model(model: QualityModel) -> bytes:
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(archive, "w") as packing:
        save_model(model, Path(scratch))
        for name in HEAD_FILES:
            packing.writestr(zipfile.ZipInfo(name), Path(scratch, name).read_bytes())
    return archive.getvalue()


def unpack_model(archive: bytes) -> QualityModel:
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as packed:
            if sorted(packed.namelist()) != sorted(HEAD_FILES):
                raise ModelError(
                    "This is not an exported model: it must hold "
                    f"{' and '.join(HEAD_FILES)}, and nothing else."
                )
            contents = {name: _read_member(packed, name) for name in HEAD_FILES}
    except _DAMAGED_ZIP as error:
        raise ModelError("This is not a whole zip file. Export the model again.") from error
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in contents.items():
            Path(scratch, name).write_bytes(content)
        return load_model(Path(scratch), called="This file")


def _read_member(packed: zipfile.ZipFile, name: str) -> bytes:
    member = packed.getinfo(name)
    if member.file_size > _LARGEST_ARCHIVE_BYTES:
        raise ModelError(f"This is not an exported model: its {name} is far too large.")
    # Only these two are unpacked a piece at a time, whatever size the archive claims.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ModelError("This zip file uses an unusual compression. Export the model again.")
    with packed.open(member) as content:
        return content.read(_LARGEST_ARCHIVE_BYTES)
