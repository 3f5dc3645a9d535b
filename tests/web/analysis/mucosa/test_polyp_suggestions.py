import numpy as np
import pytest

from colonoq_web.analysis.videos import parts
from inference.heads.polyps import POLYP_SCORE
from tests.web import factories


def part_with_polyps(*starts_s, seconds=40):
    scores = np.zeros(seconds, np.float32)
    for start_s in starts_s:
        scores[start_s : start_s + 4] = 0.98, 1, 0.98, 0.98
    return factories.analysed_video(factories.site(), "G" * seconds, extras={POLYP_SCORE: scores})


@pytest.fixture
def procedure():
    made = factories.procedure(polyps=1, withdrawal_start_s=0)
    for part in (part_with_polyps(5), part_with_polyps(5, 30)):
        parts.attach(part, made)
    return made


def decisions(api, procedure):
    listed = api.get(f"/api/v1/procedures/{procedure.pk}/polyp-suggestions/").json()["results"]
    return {each["peak_s"]: each["decision"] for each in listed}


def post(api, procedure, route, **body):
    return api.post(f"/api/v1/procedures/{procedure.pk}/{route}/", body, "application/json")


def test_no_suggestion_counts_towards_ppc_or_completes_the_marks(api, procedure):
    def figures():
        [physician] = api.get("/api/v1/physicians/").json()["results"]
        return physician["ppc"]["value"], physician["inspection_q_offline"]["n"]

    assert decisions(api, procedure) == {6: "open", 46: "open", 71: "open"}
    assert figures() == (1, 0)
    post(api, procedure, "marks", kind="polyp", start_s=5, end_s=9)
    assert figures() == (1, 1)
    post(api, procedure, "marks", kind="polyp", start_s=45, end_s=70.5)
    assert decisions(api, procedure) == {6: "marked", 46: "marked", 71: "open"}
    assert figures() == (1, 0)


def test_a_dismissal_stays_with_its_part_until_it_is_taken_back(api, pages, manager, procedure):
    assert post(api, procedure, "polyp-suggestions/dismissals", t_s=47).status_code == 204
    assert post(api, procedure, "polyp-suggestions/dismissals", t_s=20).status_code == 400
    first, second = procedure.videos.all()
    parts.reorder_parts(user=manager, procedure=procedure, video_ids=[second.pk, first.pk])
    assert decisions(api, procedure) == {6: "dismissed", 31: "open", 46: "open"}
    assert "2 possible polyps to check" in pages.get(procedure.get_absolute_url()).text

    parts.supersede(procedure.videos.first(), part_with_polyps(5, 30, seconds=50))
    assert decisions(api, procedure) == {6: "dismissed", 31: "open", 56: "open"}
    api.delete(f"/api/v1/procedures/{procedure.pk}/polyp-suggestions/dismissals/")
    assert set(decisions(api, procedure).values()) == {"open"}
