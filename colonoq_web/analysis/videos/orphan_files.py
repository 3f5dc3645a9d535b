"""Removing orphan files: what a process that died has left in the data folder, and only that.

A video's folder may have no row. Only one with a note is ever removed: removing every folder
without a row would destroy all videos on the day that someone starts ColonoQ with the wrong
database. In incoming/, ColonoQ knows its own files by their names.
"""

import re
import shutil
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings
from django.db import Error as DatabaseError

from colonoq_web.analysis.outages import StorageOutageError, require_volume
from colonoq_web.procedures.models import Video

_NOTE_SUFFIX = ".unclaimed"
_SCRATCH_PREFIX = "colonoq-scratch-"
_OWN_FOLDER = re.compile(rf"{_SCRATCH_PREFIX}\w{{8}}")
_OWN_FILE = re.compile(
    r"""[0-9a-f]{32}\.(tus|unclaimed)  # a resumable upload, or a note
    | import-\d+-[0-9a-f]{32}\.\w+     # a table whose preview is open
    | tmp[a-z0-9_]{8}\.upload(\..*)?   # the body of a request, as Django names it""",
    re.VERBOSE,
)
_LEFT_OVER_AFTER_S = 3600


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Beside the videos, so that a file can be linked from it. The sweep removes one that stays."""
    with TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=settings.FILE_UPLOAD_TEMP_DIR) as folder:
        yield Path(folder)


def _is_own(path: Path) -> bool:
    pattern = _OWN_FOLDER if path.is_dir() else _OWN_FILE
    return bool(pattern.fullmatch(path.name)) and not path.is_symlink()


def put_there_by_others() -> list[Path]:
    entries = Path(settings.FILE_UPLOAD_TEMP_DIR).iterdir()
    return [path for path in entries if not _is_own(path) and path.exists()]


def remove_leftovers(*, keep: Collection[Path]) -> None:
    for path in filter(_is_own, Path(settings.FILE_UPLOAD_TEMP_DIR).iterdir()):
        with suppress(FileNotFoundError):
            touched = max(each.stat().st_mtime for each in (path, *path.rglob("*")))
            if path in keep or time.time() - touched < _LEFT_OVER_AFTER_S:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name == path.stem[:32] + _NOTE_SUFFIX:
                settle_note(path)
            else:
                path.unlink()


def _note_of(video: Video) -> Path:
    return Path(settings.FILE_UPLOAD_TEMP_DIR, video.key.hex + _NOTE_SUFFIX)


def note(video: Video) -> None:
    with suppress(OSError):  # A full disk must not stop a deletion.
        _note_of(video).touch()


def settle(video: Video) -> None:
    """Remove its folder unless the database has it. Whatever fails is left to the sweep."""
    with suppress(DatabaseError, OSError, StorageOutageError):
        require_volume()
        if not Video.objects.filter(key=video.key).exists() and video.folder.exists():
            shutil.rmtree(video.folder)
        _note_of(video).unlink()


def settle_note(path: Path) -> None:
    settle(Video(key=uuid.UUID(path.stem)))


@contextmanager
def until_stored(video: Video) -> Iterator[None]:
    require_volume()  # What is stored under a mount point is gone once the volume is back.
    note(video)
    try:
        yield
    finally:
        settle(video)
