"""Training frames on disk: frames.json, and a safetensors shard of JPEGs for each video.

Only a few numbers for each frame are held in memory, so a million frames take about 40 MB.
The pictures are patient data: the folder is its owner's alone, and no file's name is kept.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from inference.errors import RefusedInputError
from inference.pictures import CHECK_VERSION
from inference.pictures.blanking import blank_overlays
from inference.pictures.checks import checked_jpeg
from inference.pictures.review_copies import decode_jpeg, encode_jpeg
from inference.storage import written_by_rename

FRAME_SIDE = 256
_INDEX_FILE = "frames.json"

_FORMAT_VERSION = 1
_INDEX_START = b'{\n  "format_version":'
_UNREADABLE = (OSError, SafetensorError, KeyError, TypeError, ValueError)


@dataclass(frozen=True)
class CacheOptions:
    """What a cache was made of, and how."""

    origin: str  # a hash, since a path may name a patient
    most_frames: int
    nearby_views: bool
    images_judged: bool


class Frame(NamedTuple):
    jpeg: bytes
    polyp: bool = False  # or a treatment
    poor_view: bool = False
    nearby_jpeg: bytes = b""


def encode(picture: NDArray[np.uint8]) -> bytes:
    return encode_jpeg(blank_overlays(picture))


def is_cache(folder: Path) -> bool:
    """An export of frames may bring a frames.json of its own, and must not pass for damaged."""
    index = folder / _INDEX_FILE
    if not index.is_file():
        return False
    with index.open("rb") as file:
        if file.read(len(_INDEX_START)) == _INDEX_START:
            return True
    return all(path == index or path.suffix == ".safetensors" for path in _visible(folder))


class CacheWriter:
    """Several processes may fill one cache, and an interrupted one keeps its whole shards."""

    def __init__(self, folder: Path, options: CacheOptions) -> None:
        self.folder, self.options = folder, options
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _visible(folder) and not is_cache(folder):
            raise RefusedInputError(f"{folder} holds other files. Name a new folder as the cache.")
        folder.chmod(0o700)
        with self.lock("index"):
            if not is_cache(folder):
                self._write_index(options, None)
        if _read_index(folder)[0] != options:
            raise RefusedInputError(
                f"The frames in {folder} were gathered from other data or with other options. "
                "Give that folder as DATA to use them as they are, or delete it."
            )

    @property
    def finished(self) -> bool:
        return _read_index(self.folder)[1] is not None

    def lock(self, key: str) -> FileLock:
        return _lock(self.folder, key)

    def has(self, key: str) -> bool:
        return _shard_path(self.folder, key).exists()

    def write(self, key: str, frames: Sequence[Frame]) -> None:
        """`frames` are in order of time."""
        pieces = [piece for frame in frames for piece in (frame.jpeg, frame.nearby_jpeg)]
        flags = {
            "polyp": np.array([frame.polyp for frame in frames], bool),
            "poor_view": np.array([frame.poor_view for frame in frames], bool),
        }
        sha256 = hashlib.sha256(b"".join(pieces)).hexdigest()
        _write_shard(_shard_path(self.folder, key), pieces, flags, sha256)

    def finish(self, keys: Sequence[str]) -> None:
        with self.lock("index"):
            if not self.finished:
                self._write_index(self.options, list(keys))

    def discard(self) -> None:
        for path in self.folder.iterdir():
            if path.name == _INDEX_FILE or path.suffix in (".safetensors", ".lock"):
                path.unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _write_index(self, options: CacheOptions, keys: list[str] | None) -> None:
        index = {"format_version": _FORMAT_VERSION, "sampling": asdict(options), "shards": keys}
        with written_by_rename(self.folder / _INDEX_FILE) as scratch:
            scratch.touch(0o600)
            scratch.write_text(json.dumps(index, indent=2) + "\n", encoding="utf-8")


class FrameCache:
    """Frames are numbered through all shards, in order of time within each.

    Shards from an earlier release are first checked for text and insets, and `on_check` is told.
    """

    def __init__(self, folder: Path, on_check: Callable[[str], None] = lambda _: None) -> None:
        self.folder = folder
        self.options, keys = _read_index(folder)
        if keys is None:
            raise RefusedInputError(
                f"The gathering into {folder} is unfinished. Run the command that began it again."
            )
        _check_again(folder, keys, on_check)
        self._keys, self._edges = keys, []
        polyp, poor_view, digest = [np.zeros(0, bool)], [np.zeros(0, bool)], hashlib.sha256()
        try:
            for key in keys:
                with safe_open(_shard_path(folder, key), framework="numpy") as shard:
                    self._edges.append(shard.get_tensor("edges"))
                    polyp.append(shard.get_tensor("polyp"))
                    poor_view.append(shard.get_tensor("poor_view"))
                    digest.update(shard.metadata()["sha256"].encode())
        except _UNREADABLE as error:
            raise _damaged(folder) from error
        counts = [len(edges) // 2 for edges in self._edges]
        self._starts = np.cumsum([0, *counts])
        self.shard: NDArray[np.intp] = np.repeat(np.arange(len(keys)), counts)  # (n,)
        self.polyp, self.poor_view = np.concatenate(polyp), np.concatenate(poor_view)  # (n,)
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self.shard)

    def has_nearby_view(self, number: int) -> bool:
        start, end = self._span(number, nearby=True)
        return end > start

    def picture(self, number: int, *, nearby: bool = False) -> NDArray[np.uint8]:
        """(FRAME_SIDE, FRAME_SIDE, 3) RGB."""
        start, end = self._span(number, nearby)
        path = _shard_path(self.folder, self._keys[self.shard[number]])
        try:
            with safe_open(path, framework="numpy") as shard:
                jpeg = shard.get_slice("jpegs")[start:end].tobytes()
            return decode_jpeg(jpeg)
        except _UNREADABLE as error:
            raise _damaged(self.folder) from error

    def _span(self, number: int, nearby: bool) -> tuple[int, int]:
        shard = self.shard[number]
        place = 2 * (number - self._starts[shard]) + nearby
        return int(self._edges[shard][place]), int(self._edges[shard][place + 1])


def _write_shard(
    path: Path, pieces: Sequence[bytes], flags: dict[str, NDArray[Any]], sha256: str
) -> None:
    arrays: dict[str, NDArray[Any]] = {
        "jpegs": np.frombuffer(b"".join(pieces), np.uint8),
        # Frame i lies between edges 2i and 2i + 1, and its nearby view reaches to the next.
        "edges": np.cumsum([0, *map(len, pieces)], dtype=np.int64),
        **flags,
    }
    with written_by_rename(path) as scratch:
        save_file(arrays, scratch, {"sha256": sha256, "checked": str(CHECK_VERSION)})
        scratch.chmod(0o600)


def _check_again(folder: Path, keys: Sequence[str], say: Callable[[str], None]) -> None:
    """A shard keeps the hash of its frames as they were gathered, so that a stopped run goes on."""
    unchecked = [key for key in keys if _unchecked_hash(folder, key)]
    if unchecked:
        say(f"Checking the frames in {folder} for text and insets, once after an upgrade.")
    for key in unchecked:
        with _lock(folder, key):
            if not (sha256 := _unchecked_hash(folder, key)):  # Another process has done it.
                continue
            try:
                flags = load_file(_shard_path(folder, key))
                joined, edges = flags.pop("jpegs").tobytes(), flags.pop("edges")
                pieces = [checked_jpeg(joined[a:b]) if a < b else b"" for a, b in pairwise(edges)]
            except _UNREADABLE as error:
                raise _damaged(folder) from error
            _write_shard(_shard_path(folder, key), pieces, flags, sha256)


def _unchecked_hash(folder: Path, key: str) -> str | None:
    try:
        with safe_open(_shard_path(folder, key), framework="numpy") as shard:
            header: dict[str, str] = shard.metadata()
        return header["sha256"] if int(header.get("checked", 0)) < CHECK_VERSION else None
    except (*_UNREADABLE, AttributeError) as error:
        raise _damaged(folder) from error


def _lock(folder: Path, key: str) -> FileLock:
    return FileLock(folder / f".{key}.lock", mode=0o600)


def _read_index(folder: Path) -> tuple[CacheOptions, list[str] | None]:
    """The shards are None until the last has been written."""
    try:
        index = json.loads((folder / _INDEX_FILE).read_bytes())
        if index["format_version"] > _FORMAT_VERSION:
            raise RefusedInputError(f"The frames in {folder} come from a newer ColonoQ. Upgrade.")
        return CacheOptions(**index["sampling"]), index["shards"]
    except _UNREADABLE as error:
        raise _damaged(folder) from error


def _visible(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def _shard_path(folder: Path, key: str) -> Path:
    return folder / f"{key}.safetensors"


def _damaged(folder: Path) -> RefusedInputError:
    return RefusedInputError(f"The frames in {folder} are damaged. Delete it to sample again.")
