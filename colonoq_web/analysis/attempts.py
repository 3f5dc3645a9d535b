"""How an attempt at a job begins and ends.

A procedure's status shows the state of its videos' analyses. So when an analysis changes its
state here, the same transaction rescores that procedure. Other kinds of job leave it alone.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from colonoq_web import environment
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Job, JobState
from colonoq_web.analysis.outages import StorageOutageError, storage_outage
from colonoq_web.analysis.scoring.rescoring import rescoring_if_analysis

logger = logging.getLogger(__name__)


def claim_next(kind: str, worker: str) -> Job | None:
    """None while the data folder is out. The sweep wakes the workers again."""
    if storage_outage():
        return None
    while job := queue.next_in_turn(kind):
        with rescoring_if_analysis(job):
            if queue.claim(job, worker):
                return job
    return None


@contextmanager
def finishing(job: Job) -> Iterator[bool]:
    """The transaction in which to record the results, if it yields True. Saves `job.result`."""
    with rescoring_if_analysis(job):
        held = queue.finish(job)
        yield held
        if held and job.result is not None:
            queue.note(job, result=job.result)


def fail(job: Job, cause: str) -> None:
    with rescoring_if_analysis(job):
        queue.fail(job, cause)


def give_back(job: Job) -> None:
    with rescoring_if_analysis(job):
        queue.give_back(job)


def wait_for_storage(job: Job, fault: StorageOutageError) -> None:
    # Asked before any lock is taken, as a share may hang.
    ongoing = storage_outage() is not None
    with rescoring_if_analysis(job):
        queue.put_off(job, fault, ongoing=ongoing)


def end_stalled(job: Job) -> None:
    asked_at = time.monotonic()
    # A share that hangs holds up this question too, until it is back.
    if storage_outage() or time.monotonic() - asked_at > environment.JOB_LEASE_S:
        give_back(job)
    elif job.video_id:
        fail(
            job, "The decoder hung on this video. Try again, or export it from the recorder again."
        )
    else:
        fail(job, "The work stopped advancing. Try again.")


def recover_lapsed() -> None:
    """Queue again the jobs whose worker has died."""
    for job in list(queue.lapsed()):
        with rescoring_if_analysis(job):
            state = queue.take_back_lapsed(job)
        logger.warning("The worker of %s stopped answering; the job is now %s.", job, state)
        queue.wake(job.kind)


def release(worker: str) -> None:
    """Give back the jobs of a worker that was stopped on purpose. That is not their fault."""
    for job in list(Job.objects.filter(state=JobState.RUNNING, worker=worker)):
        give_back(job)
