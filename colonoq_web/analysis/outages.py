"""Outlasting a database that is restarting, and a data folder that is full or out of reach."""

import errno
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import InterfaceError, OperationalError, connection

from colonoq_web.procedures.models import Video
from inference.errors import InferenceError

logger = logging.getLogger(__name__)

DATABASE_OUTAGES = (OperationalError, InterfaceError)
_PAUSE_S = 1
_LEAST_FREE_BYTES = 1 << 20
_FULL = {errno.ENOSPC, errno.EDQUOT}
# What a disk or a network share answers when the fault is its own, and not the file's.
_OUT_OF_REACH = {
    *(errno.EIO, errno.EROFS, errno.ESTALE, errno.ENODEV, errno.ENXIO),
    *(errno.ENOTCONN, errno.EHOSTDOWN),
}

_Result = TypeVar("_Result")


class RefusedVideoError(Exception):
    """The file was not taken. The message gives the cause and what to do."""


class PassingError(RefusedVideoError):
    """The cause lies with the server, so whatever has been received of the file is kept."""


class StorageOutageError(PassingError):
    """The data folder fails. Whatever met this is to wait, and must not conclude anything."""


class DiskFullError(StorageOutageError):
    def __init__(self) -> None:
        super().__init__("The server's disk is full. An admin must make room.")


def retry_during_outage(action: Callable[[], _Result]) -> _Result:
    """Waits for the database. For what may be repeated, outside any transaction."""
    failures = 0
    while True:
        try:
            return action()
        except DATABASE_OUTAGES:
            connection.close()
            failures += 1
            # The first may only be a connection from before a restart.
            if failures == 2:
                logger.warning("Waiting for the database.")
            time.sleep(_PAUSE_S)


def require_volume() -> None:
    """Call this before taking an absent file for a lost one.

    A volume that is not mounted leaves no folder or an empty one, whatever the database holds.
    """
    try:
        Path(settings.FILE_UPLOAD_TEMP_DIR).stat()
        # Looked at twice, as the first video of all may arrive in between.
        if _lacks_all_videos() and Video.objects.exists() and _lacks_all_videos():
            raise StorageOutageError(
                "The videos are missing from the server's data folder. "
                "An admin must check that its volume is mounted."
            )
    except OSError as error:
        raise _outage_of(error.errno) from error


def _lacks_all_videos() -> bool:
    try:
        with os.scandir(Path(settings.DATA_DIR, "videos")) as entries:
            return next(entries, None) is None
    except FileNotFoundError:
        return True


def storage_outage() -> StorageOutageError | None:
    """What keeps the data folder from being read or written at this moment."""
    try:
        with suppress(DatabaseError):  # It may be on this very disk.
            require_volume()
        if shutil.disk_usage(settings.DATA_DIR).free < _LEAST_FREE_BYTES:
            return DiskFullError()
        with TemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR) as file:
            file.write(bytes(4096))
    except OSError as error:
        return _outage_of(error.errno)
    except StorageOutageError as outage:
        return outage
    return None


def storage_fault_in(error: BaseException) -> StorageOutageError | None:
    """The data folder's part in an error, which readers wrap in errors of their own."""
    link: BaseException | None = error
    while link:
        if isinstance(link, StorageOutageError):
            return link
        number = _errno_of(link)
        # FFmpeg also says EIO of a damaged file, which is then refused.
        is_damage = isinstance(error, InferenceError) and type(link).__module__ == "av.error"
        if number in _FULL or (number in _OUT_OF_REACH and not is_damage):
            return _outage_of(number)
        link = link.__cause__ or link.__context__
    return None


@contextmanager
def ruling_out_an_outage() -> Iterator[None]:
    """Around a read of stored files, so that only those which are truly lost seem so."""
    try:
        yield
    except InferenceError as error:
        if fault := storage_fault_in(error):
            raise fault from error
        require_volume()
        raise


def outage_behind(error: BaseException) -> str:
    """The sentence for a request that has met this error; empty if no outage explains it."""
    if outage := storage_fault_in(error) or storage_outage():
        return str(outage)
    if isinstance(error, DATABASE_OUTAGES):
        return "The database is not available at the moment. Try again."
    return ""


def _errno_of(error: BaseException) -> int | None:
    # safetensors and the databases say it in words alone.
    if isinstance(error, OperationalError):
        words = ("database or disk is full", *map(os.strerror, _FULL))
        return errno.ENOSPC if any(each in str(error) for each in words) else None
    if isinstance(error, OSError) and error.errno:
        return error.errno
    from_safetensors = isinstance(error, OSError) or type(error).__name__ == "SafetensorError"
    found = from_safetensors and re.search(r"\(os error (\d+)\)", str(error))
    return int(found[1]) if found else None


def _outage_of(number: int | None) -> StorageOutageError:
    if number in _FULL:
        return DiskFullError()
    return StorageOutageError(
        f"The server's data folder cannot be used ({os.strerror(number or errno.EIO)}). "
        "An admin must check its disk, and that its volume is mounted."
    )
