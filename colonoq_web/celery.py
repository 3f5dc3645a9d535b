"""The Celery app and its broker. The database owns a job's state; a message only wakes a worker."""

import logging
import os
import sqlite3
import ssl
import time
from contextlib import closing
from urllib.parse import urlsplit

from celery import Celery
from django.conf import settings

from colonoq_web import environment
from colonoq_web.private_logs import describe

logger = logging.getLogger(__name__)

# The last resort for a job that neither ends nor stalls: six times the longest video.
_TIME_LIMIT_S = 6 * environment.MAX_VIDEO_S + environment.JOB_STALL_S
QUEUES = ("cpu", "gpu")
_REDIS_TIMEOUT_S = 2
_LONGEST_PAUSE_S = 20

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "colonoq_web.settings")

app = Celery(
    "colonoq", include=["colonoq_web.analysis.worker", "colonoq_web.operations.heartbeats"]
)
app.conf.update(
    broker_url=settings.REDIS_URL or f"sqla+sqlite:///{settings.EMBEDDED_BROKER_FILE}",
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_ignore_result=True,
    task_time_limit=_TIME_LIMIT_S,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    # CUDA and OpenMP do not survive a fork.
    worker_pool_start_method="spawn",
    worker_prefetch_multiplier=1,
    worker_proc_alive_timeout=120,
)
if settings.REDIS_URL:
    app.conf.update(
        # Nothing may wait for a Redis that is down or hangs: the sweep repeats lost messages.
        broker_transport_options={
            "max_retries": 0,
            "socket_connect_timeout": _REDIS_TIMEOUT_S,
            "socket_timeout": _REDIS_TIMEOUT_S,
            "socket_keepalive": True,
            # Or an acknowledgement that timed out would leave the worker busy for good.
            "ack_emulation": False,
        },
        # Otherwise a busy worker takes the next message too, while another stands idle.
        task_acks_late=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
if urlsplit(settings.REDIS_URL).scheme == "rediss":
    # Celery would accept any certificate. An address with ssl_ options of its own replaces this,
    # and then redis-py checks both the chain and the host name unless told not to.
    app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}

_paused_until = 0.0


def publish(task: str, argument: str, *, queue: str) -> None:
    """Send a message that may be lost, as its job is safe and the sweep will ask again.

    A failure is followed by a pause of ten times what it took. So a broker that hangs costs a
    thousand messages one time-out, and one that merely refuses is tried again at once.
    """
    global _paused_until
    if (started := time.monotonic()) < _paused_until:
        return
    try:
        app.send_task(task, args=[argument], queue=queue, retry=False)
    except Exception as error:
        now = time.monotonic()
        _paused_until = now + min(10 * (now - started), _LONGEST_PAUSE_S)
        logger.warning("The broker did not take a message (%s).", describe(error))


def prepare_broker() -> None:
    """Create the embedded broker's tables and queues before several processes race to."""
    if settings.REDIS_URL:
        return
    with app.connection_for_write() as connection:
        for queue in QUEUES:
            connection.default_channel.queue_declare(queue)
    _execute("PRAGMA journal_mode=WAL")


def purge_delivered() -> None:
    """Celery's SQL transport never deletes a message."""
    if not settings.REDIS_URL:
        _execute("DELETE FROM kombu_message WHERE NOT visible")


def _execute(statement: str) -> None:
    with closing(sqlite3.connect(settings.EMBEDDED_BROKER_FILE, timeout=30)) as broker, broker:
        broker.execute(statement)
