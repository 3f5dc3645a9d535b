"""Copying a data folder that is in use."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from colonoq_web.operations.backups.layout import LAST_BACKUP

# The database travels as rows. The rest is scratch, or belongs to this machine.
_LEFT_OUT = (
    *("colonoq.sqlite3*", "broker.sqlite3*", "*.lock", ".*", LAST_BACKUP),
    *("incoming", "tasks", "encoder-cache", "lost+found"),
)
_BLOCK_BYTES = 1 << 20

Listing = dict[str, tuple[int, int]]  # each path's size and time
OnBytes = Callable[[int], object]


def lasting_entries(data_dir: Path) -> list[Path]:
    entries = sorted(data_dir.iterdir())
    return [path for path in entries if not any(fnmatch(path.name, each) for each in _LEFT_OUT)]


def list_files(data_dir: Path) -> Listing:
    """A hidden file is still being written, and will be renamed."""
    paths = lasting_entries(data_dir)
    for top in list(filter(Path.is_dir, paths)):
        for folder, _, names in os.walk(top, onerror=_unless_gone, followlinks=True):
            paths += [Path(folder, name) for name in names if not name.startswith(".")]
    listing = {}
    for path in filter(Path.is_file, paths):
        with suppress(FileNotFoundError):
            stat = path.stat()
            listing[path.relative_to(data_dir).as_posix()] = stat.st_size, stat.st_mtime_ns
    return listing


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def copy(source: Path, target: Path, on_bytes: OnBytes) -> str:
    """Returns the SHA-256 of what was read."""
    digest = hashlib.sha256()
    with source.open("rb") as reading:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as writing:
            while block := reading.read(_BLOCK_BYTES):
                digest.update(block)
                writing.write(block)
                on_bytes(len(block))
            writing.flush()
            os.fsync(writing.fileno())
    return digest.hexdigest()


def write_whole(path: Path, content: bytes) -> None:
    """For a holder of the backup's lock or the migrations'. A kill leaves the old content."""
    scratch = path.with_name(f".{path.name}.new")
    scratch.write_bytes(content)
    scratch.replace(path)
