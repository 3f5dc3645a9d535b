"""The process that mends what a death left undone, and does the installation's housekeeping."""

import logging
import math
import time
from collections.abc import Callable

from django.db import connection

from colonoq_web import environment
from colonoq_web.analysis import broker, jobs
from colonoq_web.analysis.mucosa.sampling import choose_due_frames, segment_earlier_videos
from colonoq_web.analysis.outages import OUTAGES
from colonoq_web.analysis.scoring import rescore_owed
from colonoq_web.analysis.timing import learn_timing_when_due
from colonoq_web.audit.mirror.change_log import shorten_the_change_log
from colonoq_web.operations import heartbeats
from colonoq_web.operations.models import Service
from colonoq_web.operations.retention import apply_retention
from colonoq_web.uploads.resumable import tidy_uploads

logger = logging.getLogger(__name__)

_QUICK_S = min(environment.JOB_LEASE_S / 4, 2)
_SLOW_S = min(environment.JOB_LEASE_S, 20)


def _report_itself() -> None:
    heartbeats.beat(Service.SWEEP, jobs.worker_name())


# With the seconds from the end of one turn to the next.
_CHORES: dict[Callable[[], object], float] = {
    _report_itself: heartbeats.BEAT_EVERY_S,
    jobs.recover_lapsed: _QUICK_S,
    rescore_owed: _QUICK_S,
    choose_due_frames: _QUICK_S,
    jobs.wake_for_waiting: _SLOW_S,
    broker.purge_delivered: _SLOW_S,
    tidy_uploads: _SLOW_S,
    learn_timing_when_due: _SLOW_S,
    segment_earlier_videos: _SLOW_S,
    apply_retention: _SLOW_S,
    heartbeats.forget_the_silent: 600,
    shorten_the_change_log: 600,
}


def sweep_for_ever() -> None:
    broker.prepare_broker()
    due = dict.fromkeys(_CHORES, -math.inf)
    while True:
        for chore, every_s in _CHORES.items():
            if time.monotonic() < due[chore]:
                continue
            reached_database = _do(chore)
            due[chore] = time.monotonic() + every_s
            if not reached_database:
                # Nobody could renew a lease meanwhile, and that is not the videos' fault.
                due[jobs.recover_lapsed] = time.monotonic() + environment.JOB_LEASE_S
        time.sleep(_QUICK_S)


def _do(chore: Callable[[], object]) -> bool:
    """No failure may end the sweep. False if it was the database that failed."""
    what = chore.__name__.replace("_", " ").strip()
    try:
        chore()
    except OUTAGES as error:
        logger.warning("The sweep could not %s: %s", what, str(error).partition("\n")[0])
        connection.close()
        return False
    except Exception:
        logger.exception("The sweep could not %s.", what)
    return True
