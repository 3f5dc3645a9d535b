"""Heartbeats, which say which workers and sweeps are running.

A worker beats from its main process, which outlives the child that does the jobs.
"""

import logging
import socket
import threading
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from importlib.metadata import version
from typing import Any

from celery import signals
from django.db import Error as DatabaseError
from django.db import connection
from django.utils import timezone

from colonoq_web import environment
from colonoq_web.analysis import attempts
from colonoq_web.analysis.jobs import queue
from colonoq_web.celery import QUEUES
from colonoq_web.operations.models import Heartbeat, Service

logger = logging.getLogger(__name__)

BEAT_EVERY_S = min(environment.JOB_LEASE_S / 3, 10)
VERSION = version("colonoq")
_LISTED_FOR = timedelta(hours=1)


def beat(service: Service, name: str, queues: Iterable[str] = ()) -> None:
    now = timezone.now()
    # The sweep beats between its chores, so that one that is stuck shows.
    lasts_s = environment.JOB_LEASE_S * (4 if service == Service.SWEEP else 1)
    times = {"seen_at": now, "alive_until": now + timedelta(seconds=lasts_s)}
    Heartbeat.objects.update_or_create(
        service=service, name=name, defaults={**times, "queues": sorted(queues), "version": VERSION}
    )


def check_out(name: str) -> None:
    """For a process that is stopped on purpose. Its job goes back to the queue."""
    attempts.release(name)
    Heartbeat.objects.filter(name=name).delete()


def forget_the_silent() -> None:
    Heartbeat.objects.filter(alive_until__lt=timezone.now() - _LISTED_FOR).delete()


def workers_by_queue() -> dict[str, int]:
    alive = Heartbeat.objects.alive().values_list("queues", flat=True)
    counts = Counter(name for names in alive for name in names)
    return {name: counts[name] for name in QUEUES}


def sweep_is_running() -> bool:
    return Heartbeat.objects.alive().filter(service=Service.SWEEP).exists()


def runs_on_this_host(service: str) -> bool:
    here = Heartbeat.objects.alive().filter(name__startswith=f"{socket.gethostname()}:")
    return here.filter(service=service).exists()


def _keep_beating(queues: list[str], stopping: threading.Event) -> None:
    name = environment.worker_name()
    while not stopping.is_set():
        try:
            beat(Service.WORKER, name, queues)
        except DatabaseError:
            logger.warning("The database did not take the worker's heartbeat.")
        connection.close()
        stopping.wait(BEAT_EVERY_S)
    try:
        # The child finds its lease gone and drops the job, so that a stop takes seconds.
        check_out(name)
        queue.wake_for_waiting()
    except DatabaseError:
        logger.warning("The worker could not hand its job back. The sweep will.")
    connection.close()


def _start(sender: Any, **_: Any) -> None:
    queues, stopping = list(sender.app.amqp.queues.consume_from), threading.Event()
    thread = threading.Thread(target=_keep_beating, args=(queues, stopping), daemon=True)
    thread.start()

    def stop(**_: Any) -> None:
        stopping.set()

    def wait(**_: Any) -> None:
        stopping.set()
        thread.join(BEAT_EVERY_S)

    signals.worker_shutting_down.connect(stop, weak=False)
    signals.worker_shutdown.connect(wait, weak=False)


signals.worker_ready.connect(_start)
