"""The features of one video file: all that needs its pixels, and the file that stores them.

A procedure may be recorded in several files, its parts, which share one clock.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from inference.clock import Pause, RecorderTimes, pauses_in_warnings
from inference.encoder_id import EncoderId
from inference.errors import ModelError
from inference.storage import save_arrays


@dataclass(frozen=True)
class FieldOfView:
    """A rectangle in the recording's stored pixels, from its top left corner."""

    x: int
    y: int
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    def area_shared(self, other: "FieldOfView") -> int:
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(width, 0) * max(height, 0)

    def likeness(self, other: "FieldOfView") -> float:
        """Intersection over union."""
        shared = self.area_shared(other)
        return shared / (self.area + other.area - shared)


@dataclass(frozen=True)
class Stretch:
    """The samples from `start` up to `end`, during which the screen keeps one layout."""

    start: int
    end: int
    field_of_view: FieldOfView | None  # None where the endoscope's picture could not be found


class Validity(IntEnum):
    VALID = 0
    MISSING = 1
    FROZEN = 2


@dataclass(frozen=True, eq=False)
class Features:
    """One row for each second: sample i stands for the time from t_s[i] to the next sample.

    The last sample lasts until `duration_s`. A missing sample holds zeros.
    """

    encoder: EncoderId
    field_of_view: FieldOfView  # if the layout changes, of the one that lasts longest
    duration_s: float
    t_s: NDArray[np.float64]  # (n,) seconds from the first picture: 0, 1, 2, ...
    # Half precision from the start, so that a score is the same before and after storing.
    embedding: NDArray[np.float16]  # (n, d), unit length
    cues: dict[str, NDArray[np.float32]]  # (n,) each: photometric measures by name
    validity: NDArray[np.uint8]  # (n,) of Validity
    in_body: NDArray[np.bool_]  # (n,) the review copy is blank wherever this is false
    extras: dict[str, NDArray[np.float32]] = field(default_factory=dict)  # (n,) each
    warnings: tuple[str, ...] = ()  # sentences; times in them are on this file's own clock
    # True where the footage may not be a colonoscopy: its score is shown but never compared.
    doubtful: bool = False
    pauses: tuple[Pause, ...] = ()
    recorder_times: RecorderTimes = field(default_factory=RecorderTimes)
    # Empty if one layout serves throughout. None from releases that never looked for a change.
    stretches: tuple[Stretch, ...] | None = ()
    # A person's word that it shows no other organ. It is no measurement, and is not in the file.
    all_colon: bool = False

    @property
    def counted(self) -> NDArray[np.bool_]:
        """(n,) the samples that earn Q: moving pictures from inside the body."""
        return np.asarray(self.in_body & (self.validity == Validity.VALID))


def part_starts_s(parts: Sequence[Features]) -> list[float]:
    """When each part starts on the procedure's clock, and then when the last one ends."""
    return list(accumulate((part.duration_s for part in parts), initial=0.0))


def sample_edges_s(parts: Sequence[Features]) -> NDArray[np.float64]:
    """(n + 1,) on the procedure's clock: sample i lasts from edge i to edge i + 1."""
    *starts_s, end_s = part_starts_s(parts)
    shifted = [part.t_s + start_s for part, start_s in zip(parts, starts_s, strict=True)]
    return np.concatenate([*shifted, [end_s]])


def check_embedded_by(encoder: EncoderId, parts: Sequence[Features]) -> None:
    for part in parts:
        if part.encoder != encoder:
            raise ModelError(
                f"The model reads {encoder}, but the video was embedded by {part.encoder}."
            )


def runs(flags: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The start and end of each stretch of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


_FORMAT_VERSION = 3
_CUE, _EXTRA = "cue.", "extra."


def save_features(features: Features, path: Path) -> None:
    arrays: dict[str, NDArray[Any]] = {
        "t_s": features.t_s,
        "embedding": features.embedding,
        "validity": features.validity,
        "in_body": features.in_body,
        **{_CUE + name: column for name, column in features.cues.items()},
        **{_EXTRA + name: column for name, column in features.extras.items()},
    }
    header = {
        "format_version": _FORMAT_VERSION,
        "encoder": asdict(features.encoder),
        "field_of_view": asdict(features.field_of_view),
        "duration_s": features.duration_s,
        "warnings": features.warnings,
        "doubtful": features.doubtful,
        "pauses": [asdict(pause) for pause in features.pauses],
        "recorder_times": asdict(features.recorder_times),
        "stretches": features.stretches and [asdict(each) for each in features.stretches],
    }
    save_arrays(path, arrays, header)


def load_features(path: Path) -> Features:
    try:
        with safe_open(path, framework="numpy") as stored:
            header = json.loads(stored.metadata()["colonoq"])
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError("The stored features cannot be read. Analyse the video again.") from error
    if header["format_version"] > _FORMAT_VERSION:
        raise ModelError("The stored features come from a newer ColonoQ. Upgrade to read them.")
    if header["format_version"] == 1:
        pauses = pauses_in_warnings(header["warnings"], header["duration_s"])
    else:
        pauses = tuple(Pause(**pause) for pause in header["pauses"])
    stretches = header.get("stretches")

    def columns(prefix: str) -> dict[str, NDArray[np.float32]]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    return Features(
        encoder=EncoderId(**header["encoder"]),
        field_of_view=FieldOfView(**header["field_of_view"]),
        duration_s=header["duration_s"],
        t_s=arrays["t_s"],
        embedding=arrays["embedding"],
        cues=columns(_CUE),
        validity=arrays["validity"],
        in_body=arrays["in_body"],
        extras=columns(_EXTRA),
        warnings=tuple(header["warnings"]),
        doubtful=header["doubtful"],
        pauses=pauses,
        recorder_times=RecorderTimes(**header.get("recorder_times", {})),
        stretches=None if stretches is None else tuple(_stretch(**each) for each in stretches),
    )


def _stretch(start: int, end: int, field_of_view: dict[str, int] | None) -> Stretch:
    return Stretch(start, end, FieldOfView(**field_of_view) if field_of_view else None)


def is_whole(path: Path) -> bool:
    """Whether a feature file is undamaged, by its header and length alone, which is quick."""
    try:
        with safe_open(path, framework="numpy"):
            return True
    except (OSError, SafetensorError):
        return False
