"""Taking a finished file into the installation, whichever way it came."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from django.conf import settings
from django.db import transaction
from django.db.models import F

from colonoq_web import environment
from colonoq_web.accounts.models import Site
from colonoq_web.analysis import jobs, parts, unclaimed
from colonoq_web.analysis.fingerprint import fingerprint
from colonoq_web.analysis.models import JobKind
from colonoq_web.analysis.outages import DiskFullError, require_volume, storage_fault_in
from colonoq_web.analysis.probing import PassingError, RefusedVideoError, probe_apart
from colonoq_web.procedures.matching import procedure_for
from colonoq_web.procedures.models import Procedure, Video


class TooLargeError(RefusedVideoError):
    pass


class NoRoomError(PassingError):
    pass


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


def receive_video(
    path: Path, *, name: str, site: Site, procedure: Procedure | None = None
) -> tuple[Video, bool]:
    """Store the file and queue its analysis. Returns the video, and whether it is new.

    `path` must lie in the data folder, and stays the caller's to delete: until the database has
    the video, a crash must leave the file where it was. Without a procedure, the name is searched
    for a reference.
    """
    video = Video(site=site, name=plain_name(name), size=path.stat().st_size, **probe_apart(path))
    video.fingerprint = fingerprint(path)
    with reporting_full_disk(), unclaimed.until_stored(video):
        _link_durably(path, video.original)
        with transaction.atomic():
            # Holds the site, so that two copies arriving together see each other.
            Site.objects.filter(pk=site.pk).update(name=F("name"))
            copies = site.videos.filter(fingerprint=video.fingerprint)
            if procedure is None:
                known = copies.first()
                procedure = None if known else procedure_for(video.name, site)
            else:
                known = copies.filter(procedure=procedure).first()
                known = known or copies.filter(procedure=None).first()
            if known is None:
                video.save()
                jobs.enqueue(video, JobKind.ANALYSE)
            stored = known or video
            if procedure and stored.procedure_id is None:
                parts.attach(stored, procedure)
    return stored, known is None


def _link_durably(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True)
    target.hardlink_to(source)
    for path in (target, target.parent, target.parent.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
