"""The change feed's clock, holding a site, snapshots, and erasing what was deleted.

A change is stamped before it is committed, so a reader could pass that time and never see it.
Hence writers hold a lock from their stamp to their commit, and a reader waits for them.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from django.db import OperationalError, connection, transaction
from django.db.models import F
from django.utils import timezone

from colonoq_web.accounts.models import Site

_LOCK = 73761001  # any number that no other advisory lock has
_CHECKPOINT_MS = 500


def stamp() -> datetime:
    """The time for a change that the current transaction makes. Writers do not hold each other."""
    assert connection.in_atomic_block
    return _time_holding("pg_advisory_xact_lock_shared")


@transaction.atomic
def settled_time() -> datetime:
    """Every change stamped before this time has been committed, or never will be."""
    return _time_holding("pg_advisory_xact_lock")


def _time_holding(lock: str) -> datetime:
    if connection.vendor != "postgresql":
        return timezone.now()  # A transaction on SQLite begins by taking its one write lock.
    with connection.cursor() as cursor:
        # The database's clock, because those of several servers differ.
        cursor.execute(f"SELECT clock_timestamp() FROM {lock}(%s)", [_LOCK])
        now: datetime = cursor.fetchone()[0]
    return now


def hold_site(site_id: int) -> None:
    """Until the transaction ends, so that those who add to a site take turns."""
    Site.objects.filter(pk=site_id).update(name=F("name"))


def erase_on_commit() -> None:
    """SQLite's log holds what was deleted until later writes cover it, so this empties the log."""
    if connection.vendor == "sqlite":
        transaction.on_commit(_empty_the_log)


def _empty_the_log() -> None:
    with suppress(OperationalError), connection.cursor() as cursor:
        patience = cursor.execute("PRAGMA busy_timeout").fetchone()[0]
        cursor.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_MS}")  # A backup reads for minutes.
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {patience}")


@contextmanager
def snapshot() -> Iterator[None]:
    """Every query within sees one moment, and no writer waits. Django's own would stop SQLite's."""
    on_sqlite = connection.vendor == "sqlite"
    with connection.cursor() as cursor:
        cursor.execute("BEGIN" if on_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
