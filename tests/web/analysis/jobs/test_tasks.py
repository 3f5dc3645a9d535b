"""Jobs that belong to no video."""

from datetime import timedelta

import pytest
from django.utils import timezone

from colonoq_web.analysis import attempts, worker
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Job, JobKind, JobState
from tests.web import factories


@pytest.fixture(autouse=True)
def _a_step_that_echoes(monkeypatch):
    def echo(job, lease):
        job.result = job.options
        return lambda: None

    monkeypatch.setattr(worker.Lease, "_beat", lambda self: None)
    monkeypatch.setitem(worker._STEPS, JobKind.FIT, echo)


def test_one_task_of_a_kind_is_under_way_at_a_time():
    queue.enqueue_task(JobKind.FIT, {"first": 1})
    with pytest.raises(queue.TaskUnderWayError):
        queue.enqueue_task(JobKind.FIT)
    job = attempts.claim_next(JobKind.FIT, "worker")
    with pytest.raises(queue.TaskUnderWayError):
        worker.run_task_here(JobKind.FIT)
    worker.run(job)
    assert queue.task_of(JobKind.FIT).result == {"first": 1}
    assert not job.folder.exists()
    assert queue.enqueue_task(JobKind.FIT).result is None


def test_a_command_takes_over_from_a_dead_worker_whose_result_then_does_not_count():
    queue.enqueue_task(JobKind.FIT, {"by": "worker"})
    stale = attempts.claim_next(JobKind.FIT, "worker")
    Job.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
    assert worker.run_task_here(JobKind.FIT, {"by": "command"}).state == JobState.DONE
    worker.run(stale)
    assert queue.task_of(JobKind.FIT).result == {"by": "command"}


def test_a_task_does_not_wait_for_analyses():
    queue.enqueue(factories.analysed_video(factories.site(), "GG"), JobKind.ANALYSE)
    queue.enqueue_task(JobKind.FIT)
    assert attempts.claim_next(JobKind.FIT, "worker") is not None


def test_a_task_that_keeps_killing_workers_fails():
    queue.enqueue_task(JobKind.FIT)
    while attempts.claim_next(JobKind.FIT, "worker"):
        Job.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
        attempts.recover_lapsed()
    assert "stopped 3 times." in queue.task_of(JobKind.FIT).error
