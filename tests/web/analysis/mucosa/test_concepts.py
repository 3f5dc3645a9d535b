"""Shares and their sums, and what a manager does with concept sets."""

import io
import re
import shutil

import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from PIL import Image
from scipy import stats

from colonoq_web.analysis import attempts, worker
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import (
    ConceptShares,
    Frame,
    JobKind,
    Sampling,
    Score,
    StoredConceptSet,
)
from colonoq_web.analysis.models.mucosa import concept_folder
from colonoq_web.analysis.mucosa import discovery, frame_selection
from colonoq_web.analysis.mucosa.concept_sets import STARTER_NAME, active_set, set_named
from colonoq_web.analysis.mucosa.frame_selection import shares_of
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.audit.mucosa import MucosaSums
from colonoq_web.audit.selection import Selection
from inference.segmentation.concepts import load_concepts
from inference.segmentation.overlay import describe_concepts
from tests.web import factories
from tests.web.segmented import GREY, segment
from tests.web.videos import work_off


@pytest.fixture(autouse=True)
def _clusters_named_by_letter(monkeypatch, settings):
    monkeypatch.setattr(worker.Lease, "_beat", lambda self: None)
    letters = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ")[: len(load_concepts().names)]
    StoredConceptSet.objects.create(name=STARTER_NAME, cluster_names=letters)
    yield
    shutil.rmtree(settings.DATA_DIR / "concepts", ignore_errors=True)


def seen(clusters, script="GG", **fields):
    return segment(factories.procedure(script, **{"withdrawal_start_s": 0, **fields}), clusters)


def shares(api, procedure):
    concepts = api.get(f"/api/v1/procedures/{procedure.pk}/mucosa/").json()["concepts"]
    return pytest.approx({each["name"]: each["share"] for each in concepts if each["share"]})


def summed(api, route="physicians", **query):
    return {
        row["name"]: row["mucosa"] for row in api.get(f"/api/v1/{route}/", query).json()["results"]
    }


def means(sums):
    return pytest.approx(
        {each["name"]: each["value"] for each in sums["concepts"] if each["value"]}
    )


def edit(pages, concept_id, change, set_name=STARTER_NAME, **fields):
    address = reverse("edit-concept", args=[set_name, concept_id])
    return pages.post(address, {"change": change, **fields}, follow=True).text


def discover(pages, count):
    pages.post("/concepts/discover/", {"count": count})
    work_off(JobKind.DISCOVER_CONCEPTS)


def test_a_procedures_shares_are_the_mean_of_its_frames(api):
    assert shares(api, seen(lambda second: [[0, 0, 0, 1], [2]][second])) == {
        "A": 0.375,
        "B": 0.125,
        "C": 0.5,
    }


@pytest.mark.slow
def test_sums_weigh_procedures_alike_and_count_only_comparable_ones(api, pages):
    first = seen([0, 0, 0, 1], "GGGGGG")
    seen([0, 1]), seen([1]), seen([2], by="Dr B"), seen([3], at="South")
    Score.objects.filter(pk=seen([4]).pk).update(rule=1)
    seen([4], withdrawal_start_s=None), factories.procedure("GG", withdrawal_start_s=0)
    own = summed(api)["Dr A"]
    assert (own["procedures"], means(own)) == (3, {"A": 1.25 / 3, "B": 1.75 / 3})
    assert means(summed(api, "sites")["North"]) == {"A": 1.25 / 4, "B": 1.75 / 4, "C": 0.25}
    high = stats.ttest_1samp([0.75, 0.5, 0, 0], 0).confidence_interval().high
    assert summed(api, "sites")["North"]["concepts"][0]["high"] == pytest.approx(high)
    assert summed(api, "sites", to="2026-01-01")["North"]["concepts"] == []

    assert "“B” (58%), “A” (42%)" in pages.get(f"/physicians/{first.physician_id}/").text
    table = pages.get(f"/sites/{first.site_id}/?table=mucosa_by_physician&format=csv")
    assert b'"Dr B",1,0.0,0.0,1.0' in table.getvalue()
    address = reverse("concept-procedures", args=[STARTER_NAME, 1])
    behind = pages.get(address, {"physician": first.physician_id}).context["page"]
    assert [procedure.share for procedure in behind] == [0.75, 0.5, 0]


def test_a_physician_sums_only_their_own_in_a_fixed_number_of_queries(manager):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            MucosaSums(Selection(manager)).of_all()
        return len(captured)

    own, who = seen([0]).physician, factories.user("physician", "North")
    own.user = who
    own.save()
    few = queries()
    seen([1], by="Dr B"), seen([1], by="Dr C")
    assert queries() == few
    assert means(summed(factories.with_token(who), "sites")["North"]) == {"A": 1}


@pytest.mark.slow
def test_names_merges_and_hiding_reach_every_share_and_can_be_undone(api, pages):
    procedure = seen([0, 1, 2, 3])
    seen([3])
    edit(pages, 1, "rename", name="<b>Vessels</b>")
    edit(pages, 2, "merge", into=1)
    assert "<b>Vessels" not in edit(pages, 4, "hide")
    assert shares(api, procedure) == {"<b>Vessels</b>": 2 / 3, "C": 1 / 3}
    sums = summed(api)["Dr A"]
    assert (sums["procedures"], means(sums)) == (1, {"<b>Vessels</b>": 2 / 3, "C": 1 / 3})
    assert "<b>Vessels" not in pages.get(procedure.get_absolute_url()).text

    edit(pages, 4, "rename", name="Glare")
    assert {"id": 4, "name": "Glare", "hidden": True} in api.get("/api/v1/concepts/").json()[
        "concepts"
    ]
    edit(pages, 4, "show")
    edit(pages, 1, "rename", name=" c ")
    assert shares(api, procedure) == {"C": 0.75, "Glare": 0.25}
    edit(pages, 1, "split")
    assert shares(api, procedure) == dict.fromkeys(["<b>Vessels</b>", "B", "C", "Glare"], 0.25)


@pytest.mark.slow
@pytest.mark.parametrize(("merged", "into"), [(1, 2), (2, 1), (2, 4), (4, 3), (3, 4), (4, 4)])
def test_a_split_undoes_a_merge(pages, merged, into):
    """The starter's concepts 2 and 4 have several clusters each."""
    StoredConceptSet.objects.all().delete()
    edit(pages, 3, "hide")
    before = active_set()
    edit(pages, merged, "merge", into=into)
    if merged != into:
        edit(pages, min(merged, into), "rename", name="Both")
        edit(pages, min(merged, into), "split")
    assert active_set() == before


def test_a_split_keeps_later_choices_and_merges_nothing(pages):
    edit(pages, 1, "merge", into=2)
    edit(pages, 3, "rename", name="a")
    edit(pages, 1, "hide")
    edit(pages, 1, "split")
    named = active_set()
    assert (named.cluster_names[:3], named.hidden_names) == (("A (2)", "B", "a"), {"A (2)", "B"})

    StoredConceptSet.objects.all().delete()
    edit(pages, 4, "split")
    names = active_set().cluster_names
    assert (names[3], names[4], names[6]) == ("Folds", "Folds (2)", "Folds (3)")


def test_an_edit_that_makes_no_sense_changes_nothing(pages):
    StoredConceptSet.objects.update(cluster_names=["A"] * len(load_concepts().names))
    before = active_set()
    assert "1 to 60 characters" in edit(pages, 1, "rename", name="x" * 61)
    assert "no such concept" in edit(pages, 2, "rename", name="B")
    assert "no such concept" in edit(pages, 1, "merge", into="x")
    assert "must stay in view" in edit(pages, 1, "hide")
    assert active_set() == before


def test_an_overlay_leaves_a_hidden_concept_untinted_and_outlines_a_polyp(pages):
    segment(factories.procedure("G"), [0, 1], polyp=True)
    frame = Frame.objects.get()
    edit(pages, 2, "hide")
    drawn = pages.get(reverse("frame-overlay", args=[frame.extraction.video_id, frame.pk]))
    change = np.abs(np.asarray(Image.open(io.BytesIO(drawn.content)), int) - GREY).max(axis=2)
    assert change[10, 20] > 20
    assert change[10, 140] < 5
    assert change[64, 95:115].max() > 80


def test_examples_come_only_from_the_managers_sites_and_only_with_pictures(pages):
    own, _, deleted = seen([0]), seen([0, 1], at="South"), seen([0])
    for frame in Frame.objects.of_procedure(deleted.pk):
        frame.picture.unlink()
    page = pages.get(reverse("concept-set", args=[STARTER_NAME])).text
    assert re.findall(r'src="/videos/(\d+)/frames', page) == [str(own.videos.get().pk)] * 2


@pytest.mark.slow
def test_a_discovered_set_is_activated_without_video_and_rolled_back(api, pages, admin):
    procedures = [seen([0, 0, 0, 5], "G" * 8), seen([0, 5, 9, 9], "G" * 8)]
    seen([3], at="South")
    for video in procedures[0].site.videos.all():
        video.original.unlink()
    discover(pages, 30)
    assert "ask for fewer concepts" in pages.get("/concepts/").text
    discover(pages, 3)
    assert "Discovered in 16 frames of 2 procedures" in pages.get("/concepts/").text
    assert shares(api, procedures[0]) == {"A": 0.75, "F": 0.25}

    assert pages.post(reverse("activate-concepts", args=["own-1"])).status_code == 403
    factories.signed_in(admin).post(reverse("activate-concepts", args=["own-1"]))
    work_off(JobKind.ACTIVATE_CONCEPTS)
    sums = summed(api)["Dr A"]
    assert (sums["concept_set"], sums["procedures"]) == ("own-1", 2)
    assert [each["value"] for each in sums["concepts"]] == pytest.approx([0.5, 0.25, 0.25])

    seen([9])
    factories.signed_in(admin).post(reverse("activate-concepts", args=[STARTER_NAME]))
    work_off(JobKind.ACTIVATE_CONCEPTS)
    assert means(summed(api)["Dr A"]) == {"A": 1 / 3, "F": 1 / 6, "J": 1 / 2}


@pytest.mark.parametrize("simulated", [True, False])
def test_a_set_from_a_demo_says_so_in_its_folder(pages, settings, simulated):
    settings.SIMULATED = simulated
    seen([0, 1], "GGGGGG")
    discover(pages, 2)
    legend = describe_concepts(load_concepts(concept_folder(set_named("own-1").key)))
    assert ("simulated" in legend) == simulated
    assert ("1 simulated procedure" in pages.get("/concepts/").text) == simulated


def test_an_activation_gives_way_to_scores_and_misses_nothing(api, pages, monkeypatch):
    monkeypatch.setattr(discovery, "_BATCH", 1)
    seen([0, 5], "G" * 8), seen([0, 5])
    discover(pages, 2)
    pages.post(reverse("activate-concepts", args=["own-1"]))
    queue.enqueue(factories.analysed_video(factories.site(), "GG"), JobKind.ANALYSE)
    worker.run(attempts.claim_next(JobKind.ACTIVATE_CONCEPTS, "test"))
    assert summed(api)["Dr A"]["concept_set"] == STARTER_NAME
    work_off(JobKind.ACTIVATE_CONCEPTS)
    assert summed(api)["Dr A"]["procedures"] == 2

    ConceptShares.objects.filter(concept_set="own-1").first().delete()
    assert summed(api)["Dr A"]["procedures"] == 1
    frame_selection.segment_earlier_videos()
    assert summed(api)["Dr A"]["procedures"] == 2


def test_shares_of_a_withdrawal_that_has_moved_meanwhile_are_not_stored(manager):
    procedure = seen([0], "GGGG")
    stale = shares_of(Sampling.objects.get(), active_set())
    add_mark(user=manager, procedure=procedure, kind="withdrawal", start_s=2, end_s=4)
    frame_selection.save_shares([stale])
    assert not ConceptShares.objects.exists()
