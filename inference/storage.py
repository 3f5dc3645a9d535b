"""How inference writes its files, and the one folder format of all small fitted models.

Such a model, or head, is a frozen dataclass. Its folder holds the arrays in model.safetensors and
the other fields, with the format's version, in model.json. Nothing is ever pickled.
"""

import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from inference.encoder_id import EncoderId
from inference.errors import ModelError

SHIPPED = Path(__file__).parent / "shipped"

_FIELDS_FILE, _ARRAYS_FILE = HEAD_FILES = ("model.json", "model.safetensors")
_FORMAT_VERSION = 1
NOT_A_MODEL = "is not a readable model: it needs a whole model.json and model.safetensors."
_UNREADABLE = (
    OSError,
    SafetensorError,
    AttributeError,
    KeyError,
    RecursionError,
    TypeError,
    ValueError,
)

_Head = TypeVar("_Head")


@contextmanager
def written_by_rename(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    scratch = path.with_name(f".{secrets.token_hex(8)}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def save_arrays(path: Path, arrays: Mapping[str, NDArray[Any]], header: dict[str, Any]) -> None:
    """One safetensors file, with `header` as JSON under the metadata key "colonoq"."""
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    with written_by_rename(path) as scratch:
        save_file(contiguous, scratch, metadata={"colonoq": json.dumps(header)})


def save_head(head: Any, folder: Path, *, allow_nan: bool = False) -> None:
    fields = asdict(head)
    arrays = {k: np.ascontiguousarray(v) for k, v in fields.items() if isinstance(v, np.ndarray)}
    described = {key: value for key, value in fields.items() if key not in arrays}
    versioned = {"format_version": _FORMAT_VERSION, **described}
    text = json.dumps(versioned, indent=2, allow_nan=allow_nan)
    folder.mkdir(parents=True, exist_ok=True)
    with written_by_rename(folder / _ARRAYS_FILE) as scratch:
        save_file(arrays, scratch)
    with written_by_rename(folder / _FIELDS_FILE) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def load_head(
    make: Callable[..., _Head],
    folder: Path,
    *,
    if_newer: str = "",
    if_unknown_version: str = "",
    if_unreadable: str = "",
) -> _Head:
    """`make` takes the stored fields by name, and may raise ValueError if they do not agree.

    Lists come back as tuples. The `if_` arguments replace the usual words of a refusal.
    """
    if_newer = if_newer or f"The model in {folder} comes from a newer ColonoQ. Upgrade."
    if_unreadable = if_unreadable or f"{folder} {NOT_A_MODEL}"
    try:
        described = json.loads((folder / _FIELDS_FILE).read_bytes())
        version = described.pop("format_version")
        if version > _FORMAT_VERSION:
            raise ModelError(if_newer)
        if version != _FORMAT_VERSION:
            raise ModelError(if_unknown_version or if_unreadable)
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in described.items()
        }
        if "encoder" in fields:
            fields["encoder"] = EncoderId(**fields["encoder"])
        return make(**fields, **load_file(folder / _ARRAYS_FILE))
    except _UNREADABLE as error:
        raise ModelError(if_unreadable) from error
