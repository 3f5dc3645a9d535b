"""What a worker does when it is woken: claim a job, run its step, and record how that ended."""

import logging
import shutil
from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import close_old_connections
from django.utils.module_loading import import_string

from colonoq_web import environment
from colonoq_web.analysis import attempts
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.jobs.lease import Lease, LeaseLostError, Watcher
from colonoq_web.analysis.models import Job, JobKind, JobState
from colonoq_web.analysis.outages import (
    DATABASE_OUTAGES,
    StorageOutageError,
    require_volume,
    retry_during_outage,
    storage_fault_in,
    storage_outage,
)
from colonoq_web.celery import app
from inference.errors import InferenceError, RefusedInputError

logger = logging.getLogger(__name__)

# A step does the long work outside any transaction, and returns what to write once it is done.
# A task's step reads `job.options` and may set `job.result`.
Step = Callable[[Job, Lease], Callable[[], None]]
_STEPS: dict[str, Step] = {
    kind: import_string(f"colonoq_web.analysis.{kind.rules.step}") for kind in JobKind
}


def work(kind: str) -> None:
    """Do the job of this kind whose turn it is, if there is one."""
    close_old_connections()
    if job := retry_during_outage(lambda: attempts.claim_next(kind, environment.worker_name())):
        run(job)
        retry_during_outage(queue.wake_for_waiting)


app.task(name=queue.WORK_TASK)(work)


def run_task_here(
    kind: str, options: dict[str, Any] | None = None, on_progress: Watcher | None = None
) -> Job:
    """Do a task in this process, whether or not workers are running, and return it as it ended.

    Raises TaskUnderWayError if a worker is at one of its kind.
    """
    job = queue.claim_new_task(kind, options, environment.worker_name())
    try:
        run(job, on_progress)
    except KeyboardInterrupt:
        attempts.fail(job, "It was stopped from the command line.")
        raise
    job.refresh_from_db()
    if job.state == JobState.QUEUED and job.error:
        job.error += " The task stays queued, for a worker to take up."
    return job


def run(job: Job, on_progress: Watcher | None = None) -> None:
    logger.info("Started %s.", job)
    done, cause = False, ""
    fault: StorageOutageError | None = None
    try:
        _attempt(job, on_progress)
        done = True
    except queue.GivingWayError:
        logger.info("Put off %s, as other work comes first.", job)
        retry_during_outage(lambda: attempts.give_back(job))
    except Exception as error:
        # At once, as the data folder may be back by the time that the database answers.
        fault = storage_fault_in(error) or storage_outage()
        # The database decides: a commit can succeed unheard, and a job that is deleted or taken
        # over meets all kinds of errors as its folder goes.
        state = retry_during_outage(lambda: queue.state_of_attempt(job))
        if state == JobState.DONE:
            done = True
        elif state != JobState.RUNNING:
            logger.info("Dropped %s, which is no longer this worker's.", job)
        elif fault:
            logger.warning("Put off %s. %s", job, fault)
        elif isinstance(error, DATABASE_OUTAGES):
            logger.warning("The database broke off during %s. The sweep will queue it again.", job)
        else:
            if not isinstance(error, InferenceError):
                logger.exception("%s failed.", job)
            cause = _cause(error)
    if done:
        logger.info("Finished %s.", job)
    # A task's folder is only for scratch: its step moves out whatever is to last.
    for attempt in range(1, job.attempt + (0 if done and job.video else 1)):
        shutil.rmtree(job.folder_of(attempt), ignore_errors=True)
    # Last, because on a full disk these need the room that the folder took.
    if fault:
        retry_during_outage(lambda: attempts.wait_for_storage(job, fault))
    elif cause:
        retry_during_outage(lambda: attempts.fail(job, cause))


def _attempt(job: Job, on_progress: Watcher | None) -> None:
    require_volume()
    if job.video and not job.video.folder.exists():
        raise RefusedInputError(
            "This video's files are no longer stored. Delete it, and upload it again."
        )
    with Lease(job, on_stall=partial(attempts.end_stalled, job), on_progress=on_progress) as lease:
        # A backup can hold files of an attempt that its database had not yet heard of.
        shutil.rmtree(job.folder, ignore_errors=True)
        job.folder.mkdir(parents=job.video is None)
        record = _STEPS[job.kind](job, lease)
        with lease.unhurried():
            retry_during_outage(Job.objects.exists)
        require_volume()  # or else the step may have passed over what it could not find
        with attempts.finishing(job) as held:
            if not held:
                raise LeaseLostError
            record()


def _cause(error: Exception) -> str:
    if isinstance(error, InferenceError):
        return str(error)
    return (
        f"The worker met an unexpected error ({type(error).__name__}). "
        "Try again; if it recurs, an admin will find the details in the server's log."
    )
