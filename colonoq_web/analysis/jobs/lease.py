"""A worker's hold on its job while it works."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from django.db import Error as DatabaseError
from django.db import connection

from colonoq_web import environment
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Job
from colonoq_web.analysis.outages import require_volume

logger = logging.getLogger(__name__)

_LONGEST_BEAT_S = 2.0

Watcher = Callable[[float], object]  # is told the share that is done


class LeaseLostError(Exception):
    """The job was deleted, queued again or given to another worker."""


class Lease:
    """Renews the lease from a thread, and ends the process if the work stops advancing."""

    def __init__(
        self, job: Job, *, on_stall: Callable[[], None], on_progress: Watcher | None
    ) -> None:
        self._job = job
        self._on_stall = on_stall
        self._on_progress = on_progress
        self._progress: float | None = None
        self._pass, self._passes = 0, 1
        self._advanced_at = time.monotonic()
        self._lost = False
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()

    def report(self, done: float, total: float | None) -> None:
        """Call this more often than every COLONOQ_JOB_STALL_S seconds."""
        if self._lost:
            raise LeaseLostError
        require_volume()  # Steps pass over lost files, and must not take all for lost.
        self._progress = (self._pass + min(done / total, 1.0)) / self._passes if total else None
        self._advanced_at = time.monotonic()
        if self._on_progress and self._progress is not None:
            self._on_progress(self._progress)

    def begin_pass(self, number: int, *, of: int) -> None:
        """From 0. Later reports stand for this pass's share of the work."""
        self._pass, self._passes = number, of

    @contextmanager
    def unhurried(self) -> Iterator[None]:
        """For work that reports nothing and may rightly take long, such as fetching weights."""
        self._advanced_at = math.inf
        try:
            yield
        finally:
            self._advanced_at = time.monotonic()

    def _beat(self) -> None:
        while not self._over.wait(min(environment.JOB_LEASE_S / 4, _LONGEST_BEAT_S)):
            try:
                if time.monotonic() - self._advanced_at > environment.JOB_STALL_S:
                    self._abandon()
                self._lost = not queue.renew(self._job, self._progress)
            except DatabaseError:
                logger.warning("The lease of %s could not be renewed.", self._job)
                connection.close()
        connection.close()

    def _abandon(self) -> None:
        logger.error("%s has stalled; its worker process is being replaced.", self._job)
        self._on_stall()
        # Nothing else interrupts a call that is stuck in native code. Celery starts a new child.
        os._exit(1)
