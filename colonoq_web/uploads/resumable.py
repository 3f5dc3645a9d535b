"""The storage behind tus: bytes are appended to one file, which then becomes a video.

No lock is held while a request waits for the network. A block is appended only if the file still
ends where the request left it, so a new request takes over from a silent one just by writing, and
the old one can add nothing if it wakes. That holds between processes, and needs no bookkeeping.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Literal

from django.db import transaction
from django.http import Http404

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.outages import PassingError, RefusedVideoError
from colonoq_web.analysis.scoring.rescoring import rescore
from colonoq_web.analysis.videos import orphan_files
from colonoq_web.analysis.videos.intake import (
    TooLargeError,
    check_room_for,
    plain_name,
    receive_video,
    reporting_full_disk,
)
from colonoq_web.procedures.matching.origin import Origin
from colonoq_web.procedures.models import Procedure
from colonoq_web.uploads.models import Upload, WatchedFile

_LOCK_PATIENCE_S = 10
ABANDONED_AFTER_S = 7 * 24 * 3600


class WrongOffsetError(Exception):
    pass


class BusyError(Exception):
    """Another request is still making a video of this upload."""


@transaction.atomic
def start_upload(
    *,
    user: User,
    site: Site,
    procedure: Procedure | None,
    name: str,
    length: int,
    resume_key: str,
    metadata: str = "",
    origin: Origin = Origin(),  # noqa: B008 - it is frozen
) -> Upload:
    user.require(Right.RECORD)
    if length == 0:
        raise RefusedVideoError("The file is empty. Copy it from the recorder again.")
    # Uploads under way have been promised their room already.
    under_way = Upload.objects.filter(video=None)
    check_room_for(
        length, promised=sum(each.length - each.offset for each in under_way if each.is_live)
    )
    upload = Upload.objects.create(
        user=user,
        site=site,
        procedure=procedure,
        name=plain_name(name),
        length=length,
        metadata=metadata,
        room=origin.room,
        recorded_at=origin.started_at,
        modified_at=origin.modified_at,
        resume_key=plain_name(resume_key)[:100] if resume_key else "",
    )
    rescore(upload.procedure_id)
    return upload


def append(upload: Upload, *, offset: int, size: int, blocks: Iterator[bytes]) -> int:
    """Returns the offset after them. What arrived before a connection broke is kept.

    `size` is what the request has announced, which is 0 for a chunked one.
    """
    too_many = TooLargeError("The request holds more bytes than the upload's stated length.")
    with _holding(upload):
        if offset != upload.offset:
            raise WrongOffsetError
    if offset + size > upload.length:
        raise too_many
    for block in blocks:
        end = offset + len(block)
        # Asked before the last block is written, or the start of a longer file would pass as whole.
        if end > upload.length or (end == upload.length and next(blocks, None)):
            raise too_many
        _write(upload, block, at=offset)
        offset = end
    with _holding(upload) as file:
        if file is not None:
            os.fsync(file.fileno())
            _finish_if_whole(upload)
    return offset


def _write(upload: Upload, block: bytes, *, at: int) -> None:
    try:
        with _locked(upload, "r+b") as file:
            if file.seek(0, os.SEEK_END) != at:
                raise WrongOffsetError
            file.write(block)
    except FileNotFoundError:  # Another request has finished or cancelled it.
        raise WrongOffsetError from None


def settled_offset(upload: Upload) -> int:
    """The offset to tell a client, which stops asking once that is the full length.

    So an upload whose last byte arrived just before the server stopped is finished first.
    """
    offset = upload.offset
    if upload.video_id is None and offset == upload.length:
        with _holding(upload) as file:
            if file is not None:
                _finish_if_whole(upload)
    return offset


def cancel(upload: Upload) -> None:
    with _holding(upload):
        _forget(upload)


def tidy_uploads() -> None:
    """Finish or give up uploads that nobody came back for, and delete what dead ones left."""
    for upload in Upload.objects.filter(video=None):
        with suppress(BusyError, PassingError, Http404), access_log.command("sweep"):
            _tidy(upload)
    orphan_files.remove_leftovers(
        keep={upload.path for upload in Upload.objects.filter(video=None)}
    )


def _tidy(upload: Upload) -> None:
    cause = ""
    try:
        whole = not upload.is_live and settled_offset(upload) == upload.length
        if not whole and upload.silent_s > ABANDONED_AFTER_S:
            cancel(upload)
            access_log.note("an abandoned upload", action=Action.DELETED)
            cause = "Its upload stopped part-way and was given up after a week. Upload it again."
    except PassingError:
        raise
    except RefusedVideoError as refusal:
        cause = str(refusal)
    if cause:
        # Its sender is no longer listening, so this goes on the Videos page.
        place = {"site": upload.site, "path_hash": upload.id.hex, "modified_ns": 0}
        WatchedFile.objects.create(**place, size=upload.length, name=upload.name, refusal=cause)


@contextmanager
def _locked(upload: Upload, mode: Literal["ab", "r+b"]) -> Iterator[BinaryIO]:
    deadline = time.monotonic() + _LOCK_PATIENCE_S
    with reporting_full_disk(), upload.path.open(mode) as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise BusyError from None
                time.sleep(0.02)
        yield file


@contextmanager
def _holding(upload: Upload) -> Iterator[BinaryIO | None]:
    """The file, locked, with the upload as it is now; None if it has been finished."""
    with _locked(upload, "ab") as file:
        try:
            upload.refresh_from_db()
        except Upload.DoesNotExist:
            upload.path.unlink(missing_ok=True)
            raise Http404("This upload has been cancelled.") from None
        if upload.video_id is not None:
            upload.path.unlink(missing_ok=True)
        yield file if upload.video_id is None else None


def _finish_if_whole(upload: Upload) -> None:
    if upload.offset < upload.length:
        return
    site = upload.procedure.site if upload.procedure else upload.site
    origin = Origin(upload.room, upload.recorded_at, modified_at=upload.modified_at)
    try:
        video, new = receive_video(
            upload.path, name=upload.name, site=site, procedure=upload.procedure, origin=origin
        )
    except PassingError:
        raise
    except RefusedVideoError:
        _forget(upload)
        raise
    with transaction.atomic():
        # Anyone's earlier tries at this file would keep the procedure waiting for a part it has.
        same = {"procedure": upload.procedure, "name": upload.name, "length": upload.length}
        tries = Upload.objects.filter(**same, video=None).exclude(pk=upload.pk)
        if upload.procedure:
            tries.filter(resume_key=upload.resume_key, started_at__lt=upload.started_at).delete()
        upload.video, upload.was_known, upload.name = video, not new, ""
        upload.save(update_fields=["video", "was_known", "name"])
        access_log.note(f"video {video.pk}", action=Action.CHANGED, procedure_id=video.procedure_id)
        rescore(upload.procedure_id)
    upload.path.unlink()


@transaction.atomic
def _forget(upload: Upload) -> None:
    """Its bytes are deleted once this has been committed."""
    Upload.objects.filter(pk=upload.pk).delete()
    rescore(upload.procedure_id)
