"""From confirmed withdrawals, through the worker's real code, to estimated ones."""

import pytest

from colonoq_web import environment
from colonoq_web.analysis import worker
from colonoq_web.analysis.fitting import timing
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import JobKind, Score, Timing
from colonoq_web.analysis.scoring.marks import add_mark
from tests.web import factories
from tests.web.videos import work_off


@pytest.fixture(autouse=True)
def _no_lease_thread(monkeypatch):
    monkeypatch.setattr(worker.Lease, "_beat", lambda self: None)


def recording(insertion_s, look="P"):
    return "O" * 5 + look * insertion_s + "G" * (400 - insertion_s) + "O" * 5


def confirm(count, look="P"):
    for number in range(count):
        insertion_s = 40 + number * 137 % 300
        factories.procedure(recording(insertion_s, look), withdrawal_start_s=5 + insertion_s)


def learn():
    timing.learn_timing_when_due()
    work_off(JobKind.TIMING)


def score(procedure):
    return Score.objects.get(procedure=procedure)


@pytest.mark.slow
def test_accurate_timing_is_learned_by_itself_and_used_until_someone_marks(manager, pages):
    waiting = factories.procedure(recording(100))
    confirm(19)
    learn()
    assert "Confirm 1 more withdrawal," in pages.get("/withdrawals/").text
    confirm(1)
    learn()
    found = score(waiting)
    assert (found.withdrawal_source, found.comparable) == ("estimated", True)
    assert (found.withdrawal_start_s, found.withdrawal_end_s) == pytest.approx((105, 405), abs=3)
    queue = pages.get("/withdrawals/")
    assert ("is under the limit" in queue.text, list(queue.context["page"])) == (True, [waiting])
    learn()
    assert Timing.objects.count() == 1

    add_mark(user=manager, procedure=waiting, kind="withdrawal", start_s=90, end_s=405)
    assert (score(waiting).withdrawal_source, score(waiting).withdrawal_s) == ("mark", 315)
    assert list(pages.get("/withdrawals/").context["page"]) == []


@pytest.mark.slow
def test_timing_with_a_large_error_only_suggests(pages):
    waiting = factories.procedure(recording(100, "G"))
    confirm(20, look="G")
    learn()
    assert Timing.objects.get().p90_error_s > environment.TIMING_LIMIT_S
    assert (score(waiting).withdrawal_source, score(waiting).comparable) == (
        "whole_recording",
        False,
    )
    assert "by learned timing" in pages.get(waiting.get_absolute_url()).text


@pytest.mark.slow
def test_timing_that_never_saw_an_insertion_only_suggests(pages):
    waiting = factories.procedure(recording(100))
    for _ in range(20):
        factories.procedure("G" * 100, withdrawal_start_s=0)
    learn()
    assert score(waiting).withdrawal_source == "whole_recording"
    assert "start at the cecum" in pages.get("/withdrawals/").text


@pytest.mark.slow
def test_estimates_are_withdrawn_when_newer_timing_is_not_trusted(admin, monkeypatch):
    waiting = factories.procedure(recording(100))
    confirm(20)
    learn()
    assert score(waiting).withdrawal_source == "estimated"
    monkeypatch.setattr(environment, "TIMING_LIMIT_S", 0)
    factories.signed_in(admin).post("/withdrawals/learn/")
    work_off(JobKind.TIMING)
    assert queue.task_of(JobKind.TIMING).error == ""
    assert score(waiting).withdrawal_source == "whole_recording"


def test_the_queue_leads_through_the_users_own_unconfirmed_procedures(pages):
    first = factories.procedure("GGG")
    factories.procedure("GGG", withdrawal_start_s=0)
    factories.procedure("GGG", at="South")
    last = factories.procedure("GGG")
    assert (
        pages.get(f"/procedures/{first.pk}/next-unconfirmed/").url
        == f"/procedures/{last.pk}/?queue"
    )
    assert pages.get(f"/procedures/{last.pk}/next-unconfirmed/").url == "/withdrawals/"
