"""A trained encoder as a folder: a versioned encoder.json beside model.safetensors.

Reading one needs no torch. Whatever decides an embedding is repeated in the weights' header, so
the weights' hash stands for all of it.
"""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from inference.encoder_id import PREPROCESSING, EncoderId
from inference.errors import ModelError
from inference.storage import written_by_rename

_DESCRIPTION_FILE = "encoder.json"
WEIGHTS_FILE = "model.safetensors"
ENCODER_FILES = (_DESCRIPTION_FILE, WEIGHTS_FILE)

_FORMAT_VERSION = 1
_HEADER_KEY = "colonoq_encoder"
_UNREADABLE = (OSError, SafetensorError, KeyError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class EncoderFolder:
    path: Path
    id: EncoderId  # named METHOD-ARCHITECTURE, which no pretrained encoder is
    architecture: str  # timm's name
    picture_size: int
    width: int  # of an embedding
    mean: tuple[float, ...]  # of red, green and blue, from 0 to 1
    std: tuple[float, ...]
    method: str
    training: dict[str, Any]  # the recipe, and how much it was trained on; for people to read


def names_a_folder(name: str | Path) -> bool:
    """Whether an encoder's `name` is a path, and not one of timm's names."""
    path = Path(name)
    return isinstance(name, Path) or path.name != name or (path / _DESCRIPTION_FILE).exists()


def save_encoder_folder(
    folder: Path,
    backbone: Any,
    *,
    architecture: str,
    picture_size: int,
    method: str,
    training: dict[str, Any],
) -> EncoderFolder:
    """`backbone` is what `build_backbone(architecture, picture_size)` gives, trained."""
    header = {
        "architecture": architecture,
        "method": method,
        "picture_size": picture_size,
        "width": embedding_width(backbone),
        "mean": list(backbone.pretrained_cfg["mean"]),
        "std": list(backbone.pretrained_cfg["std"]),
    }
    arrays = {key: value.cpu().contiguous().numpy() for key, value in backbone.state_dict().items()}
    folder.mkdir(parents=True, exist_ok=True)
    with written_by_rename(folder / WEIGHTS_FILE) as scratch:
        save_file(arrays, scratch, {_HEADER_KEY: json.dumps(header)})
    described = {
        "format_version": _FORMAT_VERSION,
        **header,
        "weights_sha256": file_sha256(folder / WEIGHTS_FILE),
        "training": training,
    }
    with written_by_rename(folder / _DESCRIPTION_FILE) as scratch:
        text = json.dumps(described, indent=2, allow_nan=False)
        scratch.write_text(text + "\n", encoding="utf-8")
        # safetensors ignores the umask, which would lock out the service's own user.
        shutil.copymode(scratch, folder / WEIGHTS_FILE)
    return read_encoder_folder(folder)


def read_encoder_folder(folder: Path) -> EncoderFolder:
    """Checks the weights against their hash."""
    called = f"The encoder in {folder}"
    try:
        described = json.loads((folder / _DESCRIPTION_FILE).read_bytes())
        if described["format_version"] > _FORMAT_VERSION:
            raise ModelError(f"{called} comes from a newer ColonoQ. Upgrade to use it.")
        digest = file_sha256(folder / WEIGHTS_FILE)
        if digest != described["weights_sha256"]:
            raise ModelError(f"{called} has damaged or replaced weights. Copy the folder again.")
        with safe_open(folder / WEIGHTS_FILE, framework="numpy") as stored:
            header = json.loads(stored.metadata()[_HEADER_KEY])
        if any(described[key] != header[key] for key in header):
            raise ModelError(f"{called} has an edited {_DESCRIPTION_FILE}. Copy the folder again.")
        name = f"{header['method']}-{header['architecture']}"
        return EncoderFolder(
            path=folder,
            id=EncoderId(name, digest, PREPROCESSING),
            architecture=str(header["architecture"]),
            picture_size=int(header["picture_size"]),
            width=int(header["width"]),
            mean=tuple(map(float, header["mean"])),
            std=tuple(map(float, header["std"])),
            method=str(header["method"]),
            training=dict(described["training"]),
        )
    except _UNREADABLE as error:
        raise ModelError(
            f"{called} cannot be read: it needs the whole {_DESCRIPTION_FILE} and {WEIGHTS_FILE} "
            "that `colonoq train` writes when it finishes."
        ) from error


def embedding_width(backbone: Any) -> int:
    """Of a timm model without its classifier. Some have a further layer after the pooling."""
    return int(getattr(backbone, "head_hidden_size", backbone.num_features))


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
