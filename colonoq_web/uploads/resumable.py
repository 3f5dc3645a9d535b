"""The storage behind tus: bytes are appended to one file, which then becomes a video."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from django.db import transaction
from django.http import Http404

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis import unclaimed
from colonoq_web.analysis.intake import (
    TooLargeError,
    check_room_for,
    plain_name,
    receive_video,
    reporting_full_disk,
)
from colonoq_web.analysis.probing import PassingError, RefusedVideoError
from colonoq_web.analysis.scoring import rescore
from colonoq_web.procedures.models import Procedure
from colonoq_web.uploads.models import Upload, WatchedFile

_BLOCK_BYTES = 1 << 20
ABANDONED_AFTER_S = 7 * 24 * 3600


class WrongOffsetError(Exception):
    pass


class BusyError(Exception):
    """Another request is writing to this upload."""


@transaction.atomic
def start_upload(
    *, user: User, site: Site, procedure: Procedure | None, name: str, length: int, resume_key: str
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
        resume_key=plain_name(resume_key)[:100] if resume_key else "",
    )
    rescore(upload.procedure_id)
    return upload


def append(upload: Upload, *, offset: int, size: int, read: Callable[[int], bytes]) -> None:
    """Add up to `size` bytes. What arrived before a connection broke is kept."""
    with _holding(upload) as file:
        if offset != upload.offset:
            raise WrongOffsetError
        if offset + size > upload.length:
            raise TooLargeError("The request holds more bytes than the upload's stated length.")
        if file is None:
            return
        while size and (block := read(min(size, _BLOCK_BYTES))):
            file.write(block)
            size -= len(block)
        file.flush()
        os.fsync(file.fileno())
        _finish_if_whole(upload)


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
        with suppress(BusyError, PassingError, Http404):
            _tidy(upload)
    unclaimed.remove_leftovers(keep={upload.path for upload in Upload.objects.filter(video=None)})


def _tidy(upload: Upload) -> None:
    cause = ""
    try:
        whole = not upload.is_live and settled_offset(upload) == upload.length
        if not whole and upload.silent_s > ABANDONED_AFTER_S:
            cancel(upload)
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
def _holding(upload: Upload) -> Iterator[BinaryIO | None]:
    """The file, locked and open for appending; None if the upload has been finished."""
    with reporting_full_disk(), upload.path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BusyError from None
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
    try:
        video, new = receive_video(
            upload.path, name=upload.name, site=site, procedure=upload.procedure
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
        rescore(upload.procedure_id)
    upload.path.unlink()


def _forget(upload: Upload) -> None:
    upload.path.unlink(missing_ok=True)
    with transaction.atomic():
        Upload.objects.filter(pk=upload.pk).delete()
        rescore(upload.procedure_id)
