from importlib import import_module

from django.apps import apps

from colonoq_web.analysis.fitting.material import marked_procedures
from colonoq_web.analysis.models import Copy, OwedScore, Score
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.analysis.scoring.rescoring import rescore, rescore_owed
from colonoq_web.analysis.videos import parts
from colonoq_web.audit.gaps import count_gaps
from colonoq_web.audit.selection import Selection
from inference.clock import Pause
from inference.features import save_features
from tests.made_features import moving
from tests.web import factories


def add(procedure, features, name="video.mp4"):
    video = factories.analysed_video(procedure.site, "G" * len(features.t_s), name)
    save_features(features, video.extraction.features)
    parts.attach(video, procedure)
    return video


def score_of(api, procedure):
    return api.get(f"/api/v1/procedures/{procedure.pk}/").json()["score"]


def marks_of(api, procedure):
    marks = api.get(f"/api/v1/procedures/{procedure.pk}/marks/").json()["results"]
    return [(mark["start_s"], mark["end_s"]) for mark in marks]


def test_a_copy_is_kept_and_not_counted_until_its_original_goes(api, pages, manager):
    procedure = factories.procedure(withdrawal_start_s=5, polyps=0)
    original = add(procedure, moving(40))
    alone = score_of(api, procedure)

    copy = add(procedure, moving(40, noise=0.02), "again.avi")

    notice = "A video of 0:40 is not counted: it shows the same footage as part 1."
    assert score_of(api, procedure) == alone | {"warnings": [notice]}
    listed = api.get(f"/api/v1/procedures/{procedure.pk}/videos/").json()["results"]
    assert [video["copy_of"] for video in listed] == [None, [original.pk]]
    page = pages.get(procedure.get_absolute_url()).text
    assert 'again.avi<span class="detail">The same footage as part 1<' in page
    assert len(marked_procedures()[0].load()) == 1

    parts.unassign_video(user=manager, video=original)
    assert not Copy.objects.exists()
    assert (copy.original.exists(), score_of(api, procedure)["withdrawal_s"]) == (True, 35)


def test_marks_move_from_an_excerpt_to_the_whole_recording(api, manager):
    procedure = factories.procedure()
    excerpt = add(procedure, moving(30, start_s=20))
    add_mark(user=manager, procedure=procedure, kind="withdrawal", start_s=4, end_s=30)
    add(procedure, moving(60))
    parts.delete_video(user=manager, video=excerpt)
    assert marks_of(api, procedure) == [(24, 50)]


def test_marks_and_a_pause_stay_with_the_footage_whichever_file_counts(api, manager):
    procedure = factories.procedure()
    smooth = add(procedure, moving(60, noise=0.02))
    add_mark(user=manager, procedure=procedure, kind="withdrawal", start_s=5, end_s=60)
    paused = add(procedure, moving(60, pauses=(Pause(20, 90),)))
    add(procedure, moving(60, noise=0.03))
    for deleted in (paused, smooth):
        assert score_of(api, procedure)["withdrawal_length"] == "in_doubt"
        parts.delete_video(user=manager, video=deleted)
    assert score_of(api, procedure)["withdrawal_length"] == "in_doubt"
    assert (marks_of(api, procedure), len(Score.objects.get().length_doubts)) == ([(5, 60)], 1)


def test_what_was_said_of_an_excerpt_is_not_trusted_of_the_whole(api, manager):
    typed, marked = factories.procedure(withdrawal_start_s=2), factories.procedure()
    add(typed, moving(30, start_s=30))
    add(marked, moving(30))
    add_mark(user=manager, procedure=marked, kind="withdrawal", start_s=5, end_s=30)
    for procedure in (typed, marked):
        assert score_of(api, procedure)["comparable"]
        add(procedure, moving(60))
        assert not score_of(api, procedure)["comparable"]
        add_mark(user=manager, procedure=procedure, kind="withdrawal", start_s=32, end_s=60)
        assert score_of(api, procedure)["comparable"]


def test_a_fuller_recording_takes_its_excerpts_place_and_outlasts_its_features(api):
    procedure = factories.procedure(withdrawal_start_s=5)
    excerpt = add(procedure, moving(30, start_s=20), "a.mp4")
    end = add(procedure, moving(60, start_s=100), "b.mp4")
    fuller = add(procedure, moving(100), "c.avi")
    excerpt.extraction.features.unlink()
    rescore(procedure.pk)
    assert ProcedureClock(procedure).parts == [fuller, end]
    assert score_of(api, procedure)["withdrawal_s"] == 155


def test_an_upgrade_mends_a_doubled_score_and_holds_back_a_paused_one(api, manager, monkeypatch):
    doubled, paused, sound = (factories.procedure(withdrawal_start_s=5) for _ in range(3))
    warning = "The timestamps jump forward by 1:30 at 0:20."
    with monkeypatch.context() as released:
        released.setattr("colonoq_web.analysis.scoring.copies.set_aside", lambda clock: clock)
        released.setattr("inference.quality.score.length_doubts", lambda *_: ())
        add(doubled, moving(40))
        add(doubled, moving(40, noise=0.02))
        add_mark(user=manager, procedure=doubled, kind="withdrawal", start_s=5, end_s=80)
        add(paused, moving(40, pauses=(Pause(20, 90),), warnings=(warning,)))
        add(sound, moving(40))

    migration = "colonoq_web.analysis.migrations.0010_owe_scores_with_copies_or_pauses"
    import_module(migration).owe_scores(apps, None)
    assert set(OwedScore.objects.values_list("pk", flat=True)) == {doubled.pk, paused.pk}
    rescore_owed()

    scores = Score.objects.order_by("pk").values_list("withdrawal_s", "comparable")
    assert list(scores) == [(35, True), (35, False), (35, True)]
    assert marks_of(api, doubled) == [(5, 40)]


def test_a_pause_within_the_withdrawal_waits_for_a_reviewer(api, pages, manager):
    procedure = factories.procedure(withdrawal_start_s=25)
    add(procedure, moving(60, pauses=(Pause(10, 70), Pause(20, 90))))
    address = f"/api/v1/procedures/{procedure.pk}/withdrawal-length/"

    def state():
        score = score_of(api, procedure)
        waits = "its length is in doubt" in pages.get("/withdrawals/").text
        assert count_gaps(Selection(manager))["length"] == waits
        return score["withdrawal_length"], score["comparable"], waits

    def withdraw_from(start_s):
        add_mark(user=manager, procedure=procedure, kind="withdrawal", start_s=start_s, end_s=60)

    assert state() == (None, True, False)
    assert api.put(address, {"withdrawal_length": "right"}, "application/json").status_code == 400

    withdraw_from(15)
    assert state() == ("in_doubt", False, True)
    assert "may have been paused for 1:30 at 0:20" in pages.get(procedure.get_absolute_url()).text

    pages.post(f"/procedures/{procedure.pk}/length/", {"length": "right"})
    withdraw_from(16)
    assert state() == ("right", True, False)

    withdraw_from(5)  # Nobody has answered for the earlier pause.
    assert state() == ("in_doubt", False, True)

    answer = api.put(address, {"withdrawal_length": "wrong"}, "application/json").json()
    assert answer["score"] == score_of(api, procedure)
    assert state() == ("wrong", False, False)

    pages.post(f"/procedures/{procedure.pk}/length/", {"length": "in_doubt"})
    assert state() == ("in_doubt", False, True)
