"""What a worker does when it is woken. No other process of the server loads an encoder."""

import logging
import shutil
from collections.abc import Callable
from typing import Any

from django.db import close_old_connections

from colonoq_web.analysis.fitting.activation import activate
from colonoq_web.analysis.fitting.fit import adopt, fit
from colonoq_web.analysis.fitting.timing import learn_timing
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.jobs.lease import Lease, LeaseLostError, Watcher
from colonoq_web.analysis.models import Job, JobKind, JobState
from colonoq_web.analysis.mucosa.discovery import activate_concepts, discover
from colonoq_web.analysis.mucosa.segmenting import segment_frames
from colonoq_web.analysis.outages import (
    DATABASE_OUTAGES,
    StorageOutageError,
    require_volume,
    retry_during_outage,
    storage_fault_in,
    storage_outage,
)
from colonoq_web.analysis.videos.extraction import (
    analyse,
    copy_at_full_rate,
    default_encoder,
    embed_video,
)
from colonoq_web.analysis.videos.picture_checks import check_full_rate, check_pictures
from colonoq_web.celery import app
from inference.errors import InferenceError, RefusedInputError

logger = logging.getLogger(__name__)

# A step does the long work outside any transaction, and returns what to write once it is done.
# A task's step reads `job.options` and may set `job.result`.
_STEPS: dict[str, Callable[[Job, Lease], Callable[[], None]]] = {
    JobKind.ANALYSE: analyse,
    JobKind.EMBED: embed_video,
    JobKind.FULL_RATE: copy_at_full_rate,
    JobKind.TIMING: learn_timing,
    JobKind.FIT: fit,
    JobKind.ADOPT: adopt,
    JobKind.ACTIVATE: activate,
    JobKind.SEGMENT: segment_frames,
    JobKind.DISCOVER_CONCEPTS: discover,
    JobKind.ACTIVATE_CONCEPTS: activate_concepts,
    JobKind.CHECK_PICTURES: check_pictures,
    JobKind.CHECK_FULL_RATE: lambda job, lease: check_full_rate(job, lease, default_encoder(lease)),
}


def work(kind: str) -> None:
    """Do the job of this kind that has waited longest, if there is one."""
    close_old_connections()
    if job := retry_during_outage(lambda: queue.claim_next(kind, queue.worker_name())):
        run(job)
        retry_during_outage(queue.wake_for_waiting)


app.task(name=queue.WORK_TASK)(work)


def run_task_here(
    kind: str, options: dict[str, Any] | None = None, on_progress: Watcher | None = None
) -> Job:
    """Do a task in this process, whether or not workers are running, and return it as it ended.

    Raises TaskUnderWayError if a worker is at one of its kind.
    """
    job = queue.claim_task(kind, options, queue.worker_name())
    try:
        run(job, on_progress)
    except KeyboardInterrupt:
        queue.fail(job, "It was stopped from the command line.")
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
        retry_during_outage(lambda: queue.give_back(job))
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
        retry_during_outage(lambda: queue.wait_for_storage(job, fault))
    elif cause:
        retry_during_outage(lambda: queue.fail(job, cause))


def _attempt(job: Job, on_progress: Watcher | None) -> None:
    require_volume()
    if job.video and not job.video.folder.exists():
        raise RefusedInputError(
            "This video's files are no longer stored. Delete it, and upload it again."
        )
    with Lease(job, on_progress) as lease:
        # A backup can hold files of an attempt that its database had not yet heard of.
        shutil.rmtree(job.folder, ignore_errors=True)
        job.folder.mkdir(parents=job.video is None)
        record = _STEPS[job.kind](job, lease)
        with lease.unhurried():
            retry_during_outage(Job.objects.exists)
        require_volume()  # or else the step may have passed over what it could not find
        with queue.finishing(job) as held:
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
