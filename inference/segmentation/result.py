"""What segmenting one picture gives, and the file that stores it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from inference.encoder_id import EncoderId
from inference.errors import ModelError
from inference.storage import save_arrays

_FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The maps are small, and each is stretched over the whole picture."""

    encoder: EncoderId  # of the features
    labels: NDArray[np.int16]  # a segment's number; -1 outside the view or where there is none
    features: NDArray[np.float16]  # (segments, d)
    polyp: NDArray[np.bool_] | None  # None if no probe was asked

    @property
    def areas(self) -> NDArray[np.float64]:
        """(segments,) shares of all that was segmented."""
        counts = np.bincount(self.labels[self.labels >= 0], minlength=len(self.features))
        return np.asarray(counts / max(counts.sum(), 1))

    @property
    def has_polyp(self) -> bool:
        return self.polyp is not None and bool(self.polyp.any())


def save_segmentation(segmentation: Segmentation, path: Path) -> None:
    polyp = segmentation.polyp
    arrays = {"labels": segmentation.labels, "features": segmentation.features}
    packed = {} if polyp is None else {"polyp": np.packbits(polyp, axis=1)}
    header = {
        "format_version": _FORMAT_VERSION,
        "encoder": asdict(segmentation.encoder),
        "polyp_columns": None if polyp is None else polyp.shape[1],
    }
    save_arrays(path, {**arrays, **packed}, header)


def load_segmentation(path: Path) -> Segmentation:
    try:
        with safe_open(path, framework="numpy") as stored:
            header = json.loads(stored.metadata()["colonoq"])
            if header["format_version"] > _FORMAT_VERSION:
                raise ModelError("The stored segments come from a newer ColonoQ. Upgrade.")
            polyp = None
            if columns := header["polyp_columns"]:
                polyp = np.unpackbits(stored.get_tensor("polyp"), axis=1, count=columns) > 0
            labels, features = stored.get_tensor("labels"), stored.get_tensor("features")
            return Segmentation(EncoderId(**header["encoder"]), labels, features, polyp)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError("The stored segments cannot be read. Segment the frame again.") from error
