"""Files that appear whole or not at all.

A small fitted model as a folder: a versioned model.json beside model.safetensors.
"""

import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from inference.encoder_id import EncoderId
from inference.errors import ModelError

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


def save_head(head: Any, folder: Path, format_version: int) -> None:
    """`head` is a dataclass. Its arrays go to one file, the rest to the other."""
    fields = asdict(head)
    arrays = {k: np.ascontiguousarray(v) for k, v in fields.items() if isinstance(v, np.ndarray)}
    described = {key: value for key, value in fields.items() if key not in arrays}
    text = json.dumps({"format_version": format_version, **described}, indent=2, allow_nan=False)
    folder.mkdir(parents=True, exist_ok=True)
    with written_by_rename(folder / "model.safetensors") as scratch:
        save_file(arrays, scratch)
    with written_by_rename(folder / "model.json") as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def load_head(make: Callable[..., _Head], folder: Path, format_version: int) -> _Head:
    """`make` takes the stored fields by name, and may raise ValueError if they do not agree."""
    try:
        described = json.loads((folder / "model.json").read_bytes())
        if described.pop("format_version") > format_version:
            raise ModelError(f"The model in {folder} comes from a newer ColonoQ. Upgrade.")
        if "encoder" in described:
            described["encoder"] = EncoderId(**described["encoder"])
        return make(**described, **load_file(folder / "model.safetensors"))
    except (OSError, SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"{folder} is not a readable model: it needs a whole model.json and model.safetensors."
        ) from error
