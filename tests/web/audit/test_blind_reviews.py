"""Drawing a sample, keeping the reviewer blind, and the agreement that follows."""

import csv
import io
import json
import re
from datetime import date, timedelta

import plotly.graph_objects as go
import pytest
from django.utils import timezone

from colonoq_web import environment
from colonoq_web.accounts.models import AccessEntry
from colonoq_web.analysis.edits import delete_procedure, update_procedure
from colonoq_web.analysis.models import Score
from colonoq_web.analysis.scoring import automatic
from colonoq_web.analysis.scoring.estimates import Suggestion
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.analysis.scoring.review import Review
from colonoq_web.analysis.videos.parts import reorder_parts
from colonoq_web.audit.checks.results import Results
from colonoq_web.audit.checks.sampling import draw_sample
from colonoq_web.audit.models import BlindReview, Sample
from colonoq_web.audit.selection import Selection
from colonoq_web.operations.backups import layout
from colonoq_web.operations.retention import apply_retention
from colonoq_web.procedures.directory import merge_physicians
from colonoq_web.procedures.models import Video
from tests.web import factories
from tests.web.drawn import draw, send, take, watchable


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    """What the heads say of the made features, which show no cecum."""
    says = {"timing": None, "cecum": [Suggestion(83.0, "like the cecum")]}
    monkeypatch.setattr(automatic, "estimated_withdrawal", lambda *_, **__: says["timing"])
    monkeypatch.setattr(Review, "suggestions", lambda _: says["cecum"])
    return says


@pytest.fixture
def reviewer():
    return factories.signed_in(factories.user("uploader", "North", name="reviewer"))


def account(pages, query=""):
    return dict(pages.get(f"/checks/{query}").context["account"])


def drawn_ids():
    return set(BlindReview.objects.values_list("procedure", flat=True))


def test_a_draw_keeps_to_its_period_its_sites_and_videos_that_can_be_watched(pages):
    wanted = watchable("GG")
    watchable("GG", at="South")
    watchable("GG", performed_on=date(2025, 1, 1))
    factories.procedure()
    half_gone = watchable("GG", "PP")
    half_gone.videos.last().extraction.review_copy.unlink()
    assert "has 1 procedure. No more" in draw(pages, **{"from": "2026-01-01"}).text
    assert drawn_ids() == {wanted.pk}
    sample = Sample.objects.get()
    assert (sample.asked, sample.size, sample.pool) == (30, 1, 2)
    assert (sample.first_day, [*sample.sites.all()]) == (date(2026, 1, 1), [wanted.site])
    entry = AccessEntry.objects.get(route="samples", action="changed")
    assert entry.detail == f"sample {sample.pk}; 1 procedure: {wanted.pk}"

    assert "nothing to draw" in draw(pages, **{"from": "2026-01-01"}).text
    for size in (0, 201, "many"):
        assert "size" in draw(pages, size).context["form"].errors
    assert draw(pages, site="South").status_code == 404
    assert Sample.objects.count() == 1


def test_the_unmarked_come_first_and_each_is_as_likely_as_another(manager):
    marked = watchable("GG", withdrawal_start_s=0)
    unmarked, picks = [watchable("GG").pk for _ in range(3)], []
    for seed in range(30):
        draw_sample(Selection(manager), size=1, seed=seed)
        picks += drawn_ids()
        BlindReview.objects.all().delete()
    assert sorted(set(picks)) == unmarked
    assert min(map(picks.count, unmarked)) >= 5
    draw_sample(Selection(manager), size=4)
    assert BlindReview.objects.get(was_marked=True).procedure == marked


def test_the_machines_answer_is_frozen_at_the_draw_and_says_where_it_came_from(
    manager, pages, machine
):
    first = watchable(withdrawal_min=4, onsets=[100.0])
    draw(pages)
    machine["timing"] = (50.0, 280.0)
    watchable(withdrawal_min=0)
    draw(pages)
    machine.update(timing=None, cecum=[])
    watchable()
    draw(pages)
    update_procedure(user=manager, procedure=first, fields={"withdrawal_min": 2})
    names = ("method", "automatic_start_s", "automatic_end_s", "reported_s", "automatic_onsets")
    assert list(BlindReview.objects.values_list(*names)) == [
        ("cecum", 83, 295, 240, [100]),
        ("timing", 50, 280, None, None),
        ("none", None, None, None, None),
    ]


def test_the_blind_page_is_the_same_whatever_the_machine_and_the_report_say(pages, reviewer):
    procedure = watchable(reference="SECRET", withdrawal_min=3, polyps=2, onsets=[117.0])
    draw(pages)
    review = take(reviewer)

    def shown():
        return re.sub(r'(content|value)="\w{64}"', "", reviewer.get("/checks/review/").text)

    before = shown()
    assert [
        each for each in ("SECRET", "Dr A", "2026", procedure.get_absolute_url()) if each in before
    ] == []
    assert json.loads(re.search(r'id="player-data"[^>]*>(.*?)</script>', before)[1]) == {
        "parts": [{"url": f"/videos/{procedure.videos.get().pk}/review.mp4", "start_s": 0}],
        "duration_s": 300,
    }
    BlindReview.objects.update(automatic_start_s=9, automatic_onsets=None, reported_s=None)
    Score.objects.update(q_offline=0.1, withdrawal_start_s=9)
    assert shown() == before
    for url in ("/checks/", "/checks/?table=reviews&format=csv", review.get_absolute_url()):
        assert "SECRET" not in reviewer.get(url).text
    assert AccessEntry.objects.filter(route="blind-review", procedure_id=procedure.pk).exists()


def test_an_answer_is_final_shows_both_and_becomes_the_mark(pages, reviewer):
    procedure = watchable(withdrawal_min=5, onsets=[103.0, 250.0])
    draw(pages)
    review = take(reviewer)
    shown = send(reviewer, review, onsets="3:00, 1:40").text
    for text in ("1:00 to 4:55", "1:23 to 4:55", "+1.1 minutes", "+3 seconds", "Missed", "Extra"):
        assert text in shown
    score = Score.objects.get(pk=procedure.pk)
    assert (score.withdrawal_source, score.withdrawal_start_s) == ("mark", 60)
    assert "not saved" in send(reviewer, review, start_s="1:23").text
    review.refresh_from_db()
    assert (review.start_s, review.onsets, review.was_blind) == (60, [100, 180], True)


def test_a_mark_that_is_there_stays_and_timing_is_not_judged_on_it(admin, pages, reviewer, machine):
    procedure, machine["timing"] = watchable(withdrawal_min=4), (30.0, 290.0)
    add_mark(user=admin, procedure=procedure, kind="withdrawal", start_s=30, end_s=290)
    draw(pages)
    send(reviewer, take(reviewer))
    assert procedure.marks.get().start_offset_s == 30
    results = Results(Selection(admin))
    assert (results.machine().mean.n, results.report().mean.n) == (0, 1)
    assert "may have learned from this one" in pages.get("/checks/").text


def test_a_wrong_answer_is_refused_and_keeps_what_was_typed(pages, reviewer):
    procedure = watchable()
    draw(pages)
    review = take(reviewer)
    wrong = [
        {"start_s": "1.30"},
        {"start_s": ""},
        {"start_s": "4:56"},
        {"end_s": "5:10"},
        {"withdrawal_unclear": "on"},
        {"onsets": ""},
        {"onsets": "9:00"},
        {"onsets": "2:00", "no_polyp": "on"},
        {"onsets": "soon"},
    ]
    for fields in wrong:
        response = send(reviewer, review, **fields)
        assert response.context["form"].errors, fields
    assert 'value="soon"' in response.text
    assert not procedure.marks.exists()
    assert BlindReview.objects.get().answered_at is None


def test_nobody_can_skip_or_choose_and_two_reviewers_get_different_procedures(pages, reviewer):
    for _ in range(2):
        watchable()
    draw(pages)
    first, second = BlindReview.objects.all()
    assert take(reviewer) == take(reviewer) == first
    assert "not saved" in send(reviewer, second).text
    assert take(pages) == second
    stranger = factories.signed_in(factories.user("manager", "South"))
    latecomer = factories.signed_in(factories.user("uploader", "North"))
    assert take(latecomer) is None
    BlindReview.objects.update(taken_at=timezone.now() - timedelta(hours=3))
    assert (take(stranger), take(latecomer)) == (None, first)
    assert stranger.get(f"/checks/?sample={first.sample_id}").status_code == 404
    assert "not saved" in send(reviewer, first).text


def test_the_procedures_page_warns_first_and_whoever_goes_on_is_not_blind(pages, reviewer):
    url = watchable(withdrawal_min=4).get_absolute_url()
    draw(pages)
    warning = reviewer.get(f"{url}?queue", follow=True)
    assert "Skip to the next" in warning.text
    assert "player-data" not in warning.text
    review = take(reviewer)
    assert "player-data" in reviewer.get(f"{url}?anyway").text
    assert reviewer.get(url).status_code == 200
    assert "had seen" in send(reviewer, review).text
    assert account(pages) == {"Drawn": 1, "Left out: the reviewer had seen ColonoQ's answer": 1}
    assert pages.get(url).status_code == 200


@pytest.mark.parametrize(
    ("source", "url", "seen"),
    [
        ("reported", "/procedures/{}/", True),
        ("reported", "/procedures/{}/edit/", True),
        ("reported", "/api/v1/procedures/{}/timeline/", True),
        ("estimated", "/withdrawals/", True),
        ("estimated", "/procedures/?format=csv", True),
        ("whole_recording", "/withdrawals/", False),
        ("reported", "/checks/reports/", False),
    ],
)
def test_what_was_seen_before_the_draw_goes_to_a_colleague(pages, reviewer, source, url, seen):
    procedure = watchable("GGGG", withdrawal_min=0.05)
    Score.objects.update(withdrawal_source=source)
    assert pages.get(url.format(procedure.pk)).status_code == 200
    draw(pages)
    assert (take(pages) is None) == seen
    if seen:
        assert "Ask a colleague" in pages.get("/checks/review/").text
        assert take(reviewer).procedure == procedure


def test_changed_parts_void_a_review_in_sight_and_a_deleted_procedure_takes_it(
    manager, pages, reviewer
):
    procedure = watchable("G" * 200, "P" * 100)
    ids = [video.pk for video in procedure.videos.all()]
    draw(pages)
    review = take(reviewer)
    reorder_parts(user=manager, procedure=procedure, video_ids=ids[::-1])
    assert "not saved" in send(reviewer, review).text
    reorder_parts(user=manager, procedure=procedure, video_ids=ids)
    send(reviewer, review)
    assert account(pages)["Answered blind"] == 1
    reorder_parts(user=manager, procedure=procedure, video_ids=ids[::-1])
    assert account(pages) == {"Drawn": 1, "Void: its parts have changed since the draw": 1}
    delete_procedure(user=manager, procedure=procedure)
    assert not BlindReview.objects.exists()
    assert pages.get("/checks/samples/").context["page"][0].deleted == 1


def test_answers_outlast_retention_and_a_merge_of_physicians(admin, pages, reviewer, monkeypatch):
    for _ in range(2):
        watchable(by="Dr Aa")
    draw(pages)
    send(reviewer, take(reviewer))
    monkeypatch.setattr(environment, "KEEP_REVIEW_COPIES_DAYS", 1)
    Video.objects.update(received_at=timezone.now() - timedelta(days=2))
    apply_retention()
    own, colleague = (factories.user("physician", "North") for _ in range(2))
    kept = factories.physician("Dr A")
    kept.user = own
    kept.save()
    merged = factories.physician("Dr Aa")
    merge_physicians(user=admin, merged=merged, kept=kept, agreed_user_id=own.pk)
    counts = account(factories.signed_in(own))
    assert counts["Answered blind"] == 1
    assert counts["Not answered: its video can no longer be watched"] == 1
    assert account(factories.signed_in(colleague)) == {}
    assert take(reviewer) is None


def test_a_backup_holds_draws_and_answers_and_tells_none_from_cannot_tell(
    pages, reviewer, tmp_path
):
    for answer in ({}, {"polyps_unclear": "on"}):
        watchable()
        draw(pages)
        send(reviewer, take(reviewer), **answer)
    models = (Sample, Sample.sites.through, BlindReview)
    before = [list(each.objects.order_by("pk").values()) for each in models]
    (tmp_path / "database").mkdir()
    tables = [layout.dump(each, tmp_path) for each in models]
    for each in models[::-1]:
        each.objects.all().delete()
    for each, table in zip(models, tables, strict=True):
        layout.load(each, table, tmp_path)
    assert [list(each.objects.order_by("pk").values()) for each in models] == before
    assert [each.onsets for each in BlindReview.objects.all()] == [[], None]


def test_the_results_pool_every_draw_and_count_what_is_missing(pages, reviewer, machine):
    unclear = {"start_s": "", "end_s": "", "withdrawal_unclear": "on", "polyps_unclear": "on"}
    cases = [
        (83, {"withdrawal_min": 4, "onsets": [104.0, 200.0]}, {"onsets": "1:40 4:30"}),
        (150, {"withdrawal_min": 6, "onsets": [122.0]}, {"onsets": "2:00"}),
        (70, {"withdrawal_min": 4, "onsets": []}, {}),
        (None, {}, {"onsets": "2:00"}),
        (83, {"withdrawal_min": 4}, unclear),
    ]
    for start_s, fields, answer in cases:
        machine["cecum"] = [Suggestion(start_s, "")] if start_s else []
        watchable(**fields)
        draw(pages)
        send(reviewer, take(reviewer), **answer)
    page = pages.get("/checks/")
    assert "within a minute of the reviewer's in 2 of 3 procedures" in page.context["answer"]
    assert "no answer for 1 procedure" in page.context["answer"]
    assert "too few" in page.context["answer"]
    assert page.context["onset_answer"] == (
        "In 3 procedures, reviewers saw 3 polyps. ColonoQ found 2 of them, and had 1 extra onset. "
        "It gave no answer for 1 procedure, in which reviewers saw 1 polyp."
    )
    assert [tile.value for tile in page.context["onset_tiles"]] == ["67%", "33%", "+3.0"]
    assert account(pages)["The reviewer could not tell the withdrawal"] == 1
    assert len(go.Figure(page.context["chart"]).data) == 2
    table = pages.get("/checks/?table=agreement&format=csv").content.decode("utf-8-sig")
    means = {row[0]: (row[1], float(row[2])) for row in [*csv.reader(io.StringIO(table))][1:]}
    assert means["ColonoQ"] == ("3", pytest.approx((-23 - 90 - 10) / 3 / 60, abs=1e-3))
    assert means["The report"] == ("3", pytest.approx((5 + 125 + 5) / 3 / 60))
    assert means["The report, where the reviewer saw no polyp"][0] == "1"
    assert account(pages, f"?sample={Sample.objects.first().pk}")["Drawn"] == 1
    assert account(pages, "?to=2025-01-01") == {}
