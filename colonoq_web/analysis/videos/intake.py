"""Taking a finished file into the installation, whichever way it came.

The file is probed, recognised if it is here already, linked into its own folder, and queued.
"""

import filecmp
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction

from colonoq_web import environment
from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import JobKind
from colonoq_web.analysis.outages import (
    DiskFullError,
    PassingError,
    RefusedVideoError,
    require_volume,
    storage_fault_in,
)
from colonoq_web.analysis.videos import orphan_files, parts, probing
from colonoq_web.procedures.matching.by_reference import procedure_for
from colonoq_web.procedures.matching.origin import Origin, Tags, describe
from colonoq_web.procedures.models import Procedure, Video
from colonoq_web.procedures.transactions import hold_site

_PIECES = 64
_PIECE_BYTES = 1 << 18

_PATIENCE_S = 120
_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


class TooLargeError(RefusedVideoError):
    pass


class NoRoomError(PassingError):
    pass


def receive_video(
    path: Path,
    *,
    name: str,
    site: Site,
    procedure: Procedure | None = None,
    origin: Origin | None = None,
    longer_than: Video | None = None,
) -> tuple[Video, bool]:
    """Store the file and queue its analysis. Returns the video, and whether it is new.

    `path` must lie in the data folder, and stays the caller's to delete: until the database has
    the video, a crash must leave the file where it was. Without a procedure, it is matched by the
    reference in its name, or by its room and time. It takes the place of `longer_than`, an earlier
    state of the same recording.
    """
    header = probe_apart(path)
    tagged_at = header.pop("tagged_at")
    tagged_at = tagged_at and datetime.fromisoformat(tagged_at)
    tags = Tags(tagged_at, header.pop("is_dicom_time"), tuple(header.pop("places")))
    video = Video(site=site, name=plain_name(name), size=path.stat().st_size, **header)
    describe(video, origin or Origin(), tags)
    video.fingerprint = fingerprint(path)
    with reporting_full_disk(), orphan_files.until_stored(video):
        _link_durably(path, video.original)
        with transaction.atomic():
            hold_site(site.pk)  # so that two copies arriving together see each other
            copies = site.videos.filter(fingerprint=video.fingerprint)
            if procedure is None:
                known = copies.first()
                procedure = None if known else procedure_for(video.name, site)
            else:
                known = copies.filter(procedure=procedure).first()
                known = known or copies.filter(procedure=None).first()
            if known is None:
                video.save()
                queue.enqueue(video, JobKind.ANALYSE)
            stored = known or video
            if procedure and stored.procedure_id is None:
                parts.attach(stored, procedure)
    if longer_than and known is None:
        access_log.note(f"in place of video {longer_than.pk}")
        parts.supersede(longer_than, stored)
    parts.match_around(stored)
    stored.refresh_from_db()
    return stored, known is None


def check_room_for(size: int, *, promised: int = 0) -> None:
    """Call this before taking the first byte."""
    if size > environment.MAX_VIDEO_BYTES:
        raise TooLargeError(
            f"The file is larger than the limit of {environment.MAX_VIDEO_BYTES / 1e9:g} GB. "
            "Split it, or ask an admin to raise COLONOQ_MAX_VIDEO_GB."
        )
    require_volume()
    if shutil.disk_usage(settings.DATA_DIR).free - promised - size < environment.MIN_FREE_BYTES:
        raise NoRoomError(
            "The server has too little free disk space for this file. Ask an admin to make room."
        )


def require_room_for_a_job() -> None:
    try:
        check_room_for(0)
    except NoRoomError as error:
        raise ValidationError(str(error)) from error


@contextmanager
def reporting_full_disk() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(storage_fault_in(error), DiskFullError):
            raise
        raise NoRoomError(
            "The server's disk is full. Ask an admin to make room, then try again."
        ) from error


def plain_name(name: str) -> str:
    """Without folders or control characters, and short enough to store."""
    return "".join(filter(str.isprintable, PureWindowsPath(name).name))[-255:] or "video"


def _link_durably(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True)
    target.hardlink_to(source)
    for path in (target, target.parent, target.parent.parent):
        sync_to_disk(path)


def sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def fingerprint(path: Path) -> str:
    """Recognises the same file again without reading gigabytes while an upload waits.

    It is a hash of pieces of the file; of all of it, if a different stored video shares those.
    """
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in range(0, size, max(size // _PIECES, _PIECE_BYTES)):
            file.seek(offset)
            digest.update(file.read(_PIECE_BYTES))
        twin = Video.objects.filter(fingerprint=digest.hexdigest()).first()
        if twin and twin.original.exists() and not filecmp.cmp(path, twin.original, shallow=False):
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256")
    return digest.hexdigest()


def probe_apart(path: Path) -> dict[str, Any]:
    """The fields of its VideoInfo, found by another process: a decoder may crash or hang."""
    try:
        return _ask_a_process(path)
    except RefusedVideoError:
        # A refused file is discarded, so the fault must not be the disk's.
        try:
            with path.open("rb") as file:
                while file.read(1 << 20):
                    pass
        except OSError as error:
            raise PassingError("The server could not read its own disk. Try again.") from error
        raise


def _ask_a_process(path: Path) -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", probing.__name__, str(path)]
    try:
        finished = subprocess.run(command, capture_output=True, timeout=_PATIENCE_S, check=True)
    except (subprocess.TimeoutExpired, subprocess.CalledProcessError) as error:
        if isinstance(error, subprocess.CalledProcessError) and -error.returncode in _FROM_OUTSIDE:
            raise PassingError("The server was interrupted. Try again.") from error
        raise RefusedVideoError(
            "The decoder could not cope with this file. Export it from the recorder again."
        ) from error
    answer: dict[str, Any] = json.loads(finished.stdout)
    if "refusal" in answer:
        raise RefusedVideoError(answer["refusal"])
    return answer
