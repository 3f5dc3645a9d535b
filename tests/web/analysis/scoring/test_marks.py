import pytest

from colonoq_web.analysis.models import Score
from colonoq_web.analysis.videos import parts
from colonoq_web.procedures.models import Procedure
from tests.web import factories


def url(procedure, tail=""):
    return f"/api/v1/procedures/{procedure.pk}/{tail}"


def mark(api, procedure, kind, start_s, end_s):
    body = {"kind": kind, "start_s": start_s, "end_s": end_s}
    return api.post(url(procedure, "marks/"), body, "application/json")


def score(procedure):
    return Score.objects.get(procedure=procedure)


def spans(api, procedure):
    return [(m["start_s"], m["end_s"]) for m in api.get(url(procedure, "marks/")).json()["results"]]


def test_a_withdrawal_mark_overrides_the_typed_start_and_the_mark_before_it(api):
    procedure = factories.procedure("G" * 100, withdrawal_start_s=10)
    each_second = score(procedure).q_offline / 90
    mark(api, procedure, "withdrawal", 20, 90)
    latest = mark(api, procedure, "withdrawal", 40, 90).json()
    assert spans(api, procedure) == [(40, 90)]
    assert score(procedure).q_offline == pytest.approx(50 * each_second)
    assert score(procedure).marks == [{"kind": "withdrawal", "start_s": 40, "end_s": 90}]
    api.delete(url(procedure, f"marks/{latest['id']}/"))
    assert (score(procedure).withdrawal_source, score(procedure).withdrawal_s) == ("typed", 90)


def test_inspection_q_offline_waits_until_every_polyp_is_marked(api):
    procedure = factories.procedure("G" * 100, polyps=2, withdrawal_start_s=0)
    mark(api, procedure, "polyp", 10, 20)
    mark(api, procedure, "polyp", 10, 20)
    mark(api, procedure, "treatment", 15, 30)
    assert score(procedure).inspection_q_offline is None
    mark(api, procedure, "polyp", 50, 55)
    assert score(procedure).inspection_q_offline == pytest.approx(0.75 * score(procedure).q_offline)


def test_unmarked_is_polyp_free_only_with_a_count_of_zero_or_a_reviewers_word(api, pages):
    none_found, unknown = factories.procedure("GGG", polyps=0), factories.procedure("GGG")
    assert score(none_found).inspection_q_offline == pytest.approx(score(none_found).q_offline)
    assert score(unknown).inspection_q_offline is None
    pages.post(f"/procedures/{unknown.pk}/confirm-marks/", {"confirmed": ""})
    assert score(unknown).inspection_q_offline is not None
    api.patch(url(unknown), {"polyps": 1}, "application/json")
    assert score(unknown).inspection_q_offline is None


@pytest.mark.parametrize("span", [(5, 5), (6, 2), (-1, 3), (2, 12), (10, 10.5), ("NaN", 3)])
def test_a_mark_must_lie_in_the_recording(api, span):
    procedure = factories.procedure("G" * 10)
    assert mark(api, procedure, "polyp", *span).status_code == 400
    assert spans(api, procedure) == []


def test_marks_move_with_their_parts(api):
    procedure = factories.procedure("G" * 10, "P" * 20)
    first, second = procedure.videos.all()
    mark(api, procedure, "polyp", 4, 10)
    mark(api, procedure, "polyp", 10, 13)
    order = {"videos": [second.pk, first.pk]}
    assert api.put(url(procedure, "videos/order/"), order, "application/json").status_code == 204
    assert spans(api, procedure) == [(0, 3), (24, 30)]
    api.delete(url(procedure, f"videos/{second.pk}/"))
    assert spans(api, procedure) == [(4, 10)]


def test_a_mark_that_reordering_turns_inside_out_is_not_trusted(api, pages):
    procedure = factories.procedure("G" * 10, "G" * 10, polyps=1)
    mark(api, procedure, "withdrawal", 8, 14)
    mark(api, procedure, "polyp", 9, 12)
    pages.post(f"/videos/{procedure.videos.last().pk}/move-up/")
    found = score(procedure)
    assert (found.comparable, found.inspection_q_offline, len(found.warnings)) == (False, None, 2)


def test_a_part_added_after_the_withdrawal_was_marked_is_pointed_out(api):
    procedure = factories.procedure("G" * 30)
    mark(api, procedure, "withdrawal", 5, 30)
    parts.attach(factories.analysed_video(procedure.site, "G" * 90), procedure)
    assert "ends 1:30 before" in score(procedure).warnings[0]
    assert not score(procedure).comparable
    mark(api, procedure, "withdrawal", 5, 120)
    assert (score(procedure).comparable, score(procedure).warnings) == (True, [])


def test_a_typed_start_that_a_mark_would_outrank_is_refused(api, pages):
    procedure = factories.procedure("G" * 100, withdrawal_start_s=10)
    mark(api, procedure, "withdrawal", 40.2, 90)
    assert "Not used" in pages.get(procedure.get_absolute_url()).text
    answers = [
        api.patch(url(procedure), {"withdrawal_start_s": start_s}, "application/json")
        for start_s in (20, 10, 40, None)
    ]
    assert [each.status_code for each in answers] == [400, 200, 200, 200]
    assert "marked as starting at 0:40" in answers[0].json()["errors"]["withdrawal_start_s"][0]
    form = {"site": "North", "physician": "Dr A", "performed_on": "2026-03-02", "reference": "7"}
    answer = pages.post(f"/procedures/{procedure.pk}/edit/", {**form, "withdrawal_start_s": "0:20"})
    assert "0:40" in answer.context["form"].errors["withdrawal_start_s"][0]
    procedure.refresh_from_db()
    assert (procedure.withdrawal_start_s, score(procedure).withdrawal_start_s) == (None, 40.2)


@pytest.mark.slow
@pytest.mark.parametrize("part_count", [1, 2])
@pytest.mark.parametrize("change", ["delete", "unassign", "crop"])
def test_a_reviewers_word_holds_only_for_the_footage_that_was_shown(pages, change, part_count):
    procedure = factories.procedure(*["GGG"] * part_count)
    form = {"confirmed": "", "footage": pages.get(procedure.get_absolute_url()).context["footage"]}

    def confirmed():
        return Procedure.objects.get().marks_confirmed

    pages.post(f"/procedures/{procedure.pk}/confirm-marks/", form)
    assert confirmed()
    pages.post(f"/videos/{procedure.videos.last().pk}/{change}/", {"automatic": ""})
    assert not confirmed()
    pages.post(f"/procedures/{procedure.pk}/confirm-marks/", form)  # from a page left open
    assert not confirmed()


def test_marks_cannot_be_complete_without_a_video(api):
    answer = api.patch(url(factories.procedure()), {"marks_confirmed": True}, "application/json")
    assert (answer.status_code, list(answer.json()["errors"])) == (400, ["marks_confirmed"])
