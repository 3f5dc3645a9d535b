"""The Fit button, and the page that it leads to."""

import io
import json
import re
import zipfile

import pytest
from django.urls import reverse

from colonoq_web.analysis import edits, worker
from colonoq_web.analysis.fitting import material
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import HeldOutScore, JobKind, Score, StoredModel
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.procedures.models import Video
from tests.web import factories
from tests.web.marked_unit import marked_unit
from tests.web.videos import work_off

pytestmark = pytest.mark.usefixtures("quick_fits")


def fit(admin):
    factories.signed_in(admin).post(reverse("fit-model"))
    work_off(JobKind.FIT)
    return reverse("model", args=[queue.task_of(JobKind.FIT).result["model"]])


def linked(pattern, page):
    return {int(number) for number in re.findall(pattern, page.text)}


def test_too_few_marks_are_refused_with_what_is_missing(admin):
    marked_unit(admin, ["North"] * 2)
    page = factories.signed_in(admin).post(reverse("fit-model"), follow=True)
    assert "it needs 24 more polyps and 8 more procedures" in page.text
    assert queue.task_of(JobKind.FIT) is None


@pytest.mark.slow
def test_only_complete_marks_on_recordings_of_their_own_count(admin):
    def with_a_mark(**fields):
        procedure = factories.procedure("G" * 20, "G" * 20, **fields)
        add_mark(user=admin, procedure=procedure, kind="polyp", start_s=25, end_s=28)
        return procedure

    complete, confirmed = with_a_mark(polyps=1), with_a_mark(polyps=2)
    edits.update_procedure(user=admin, procedure=confirmed, fields={"marks_confirmed": True})
    polyp_free = factories.procedure("GG", polyps=0, withdrawal_start_s=0)
    with_a_mark(polyps=2), with_a_mark(), factories.procedure("GG"), factories.procedure(polyps=0)
    copy = with_a_mark(polyps=1).videos.first()
    Video.objects.filter(pk=copy.pk).update(fingerprint=complete.videos.first().fingerprint)

    found = material.marked_procedures()
    assert [(each.key, each.polyps, each.polyp_count, each.withdrawal) for each in found] == [
        (complete.pk, ((25, 28),), 1, None),
        (confirmed.pk, ((25, 28),), 2, None),
        (polyp_free.pk, (), 0, (0, 2)),
    ]
    assert len(found[0].load()) == 2
    assert material.placed_polyps() == [1, 1, 0]


@pytest.mark.slow
def test_a_fit_shows_its_evidence_to_each_manager_without_other_sites(admin, pages):
    unit = marked_unit(admin, ["North"] * 10 + ["South"] * 2)
    north = {procedure.pk for procedure in unit[:10]}
    url = fit(admin)
    assert set(Score.objects.values_list("model", flat=True)) == {"starter-2"}

    page = pages.get(url)
    assert "from other moments better than chance" in page.text
    assert "Provisional" in page.text
    assert "Too few procedures to tell" in page.text
    assert page.text.count("data-chart=") == 9
    assert linked(r"/procedures/(\d+)/", page) == north
    videos = linked(r"/videos/(\d+)/pictures/", page)
    assert videos
    assert set(Video.objects.filter(pk__in=videos).values_list("procedure", flat=True)) <= north
    fifths = pages.get(url, {"table": "fifths", "format": "csv", "x": "mean_q"})
    assert fifths.getvalue().decode().count(',2,"3.00 (') == 5

    southern = factories.signed_in(factories.user("manager", "South"))
    assert "this fit had 2." in southern.get(url).text
    for address in (url, url + "compare/"):
        shown = linked(r"/procedures/(\d+)/", southern.get(address))
        assert shown == {procedure.pk for procedure in unit[10:]}

    exported = factories.signed_in(admin).get(url + "export/").content
    with zipfile.ZipFile(io.BytesIO(exported)) as archive:
        assert archive.namelist() == ["model.json", "model.safetensors"]
        fitted_on = json.loads(archive.read("model.json"))["fitted_on"]
    assert fitted_on.keys() == {"procedures", "polyps", "seed", "provisional", "held_out_auc"}

    edits.delete_procedure(user=admin, procedure=unit[0])
    assert HeldOutScore.objects.count() == 11


@pytest.mark.slow
def test_shuffled_marks_give_a_page_that_says_so(admin, pages):
    marked_unit(admin, shuffle=True)
    url = fit(admin)
    stored = StoredModel.objects.get()
    assert stored.report["skill"]["auc"]["value"] == pytest.approx(0.5, abs=0.15)
    assert "Q does no better than chance" in pages.get(url).text
    worker.run_task_here(JobKind.ACTIVATE, {"model": stored.name})
    assert "no better than chance on held-out procedures" in pages.get(reverse("home")).text


@pytest.mark.slow
def test_fitting_again_to_the_same_marks_keeps_the_model_and_its_names(admin, pages):
    marked_unit(admin)
    url = fit(admin)
    pages.post(url + "clusters/1/", {"name": "Behind a fold"})
    assert fit(admin) == url
    assert StoredModel.objects.get().cluster_names[1] == "Behind a fold"
    assert HeldOutScore.objects.count() == 10


@pytest.mark.slow
def test_a_large_units_marks_are_counted_only_as_far_as_a_fit_needs(admin, pages, monkeypatch):
    marked_unit(admin, ("North",) * 12)
    for most, told in ((2, "in 12 scored"), (11, "in at least 11 scored"), (13, "in 12 scored")):
        monkeypatch.setattr("colonoq_web.dashboards.model_pages.listing.MOST_COUNTED", most)
        text = pages.get(reverse("models")).text
        assert (told in text, "Too few marks" in text) == (True, False)
