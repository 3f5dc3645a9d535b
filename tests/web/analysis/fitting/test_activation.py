"""Importing, activating and rolling back models."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from django.utils import timezone

from colonoq_web.analysis import edits, worker
from colonoq_web.analysis.fitting import activation, catalog
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Job, JobKind, JobState, Score, StoredModel
from colonoq_web.analysis.scoring.active_model import active_model
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.audit.definitions import built_in_indicators
from colonoq_web.audit.models import Profile
from inference.quality.model import DetectionCurve, load_model, pack_model, unpack_model
from tests.made_units import TOY_ENCODER
from tests.web import factories
from tests.web.videos import work_off

STARTER = load_model()
# Its Q is 1 less the starter's.
OPPOSITE = replace(
    STARTER,
    name="opposite",
    kind="fitted",
    weights=-STARTER.weights,
    bias=-STARTER.bias,
    detection=DetectionCurve((0.0, 1.0), (0.5, 1.0)),
)


@pytest.fixture(autouse=True)
def _no_lease_thread(monkeypatch):
    monkeypatch.setattr(worker.Lease, "_beat", lambda self: None)


@pytest.fixture
def admins(admin):
    return factories.signed_in(admin)


@pytest.fixture
def unit():
    catalog.store(OPPOSITE)
    return [factories.procedure("G" * 60, polyps=0, withdrawal_start_s=0) for _ in range(3)]


def activate(admins, name):
    admins.post(reverse("activate-model", args=[name]))
    work_off(JobKind.ACTIVATE)
    return queue.task_of(JobKind.ACTIVATE)


def scores():
    return {pk: rest for pk, *rest in Score.objects.values_list("pk", "model", "q_offline")}


def site_figure(api):
    site = api.get("/api/v1/sites/").json()["results"][0]
    return site["model"], site["q_offline"]["n"], site["q_offline"]["value"]


def upload(admins, archive):
    file = {"file": SimpleUploadedFile("model.zip", archive)}
    return admins.post(reverse("import-model"), file, follow=True).text


@pytest.mark.slow
def test_activation_rescores_everything_and_rolling_back_restores_it(admins, api, unit):
    before, (_, _, q_offline) = scores(), site_figure(api)
    assert activate(admins, "opposite").result["rescored"] == 3
    assert site_figure(api) == ("opposite", 3, pytest.approx(1 - q_offline))
    timeline = api.get(f"/api/v1/procedures/{unit[0].pk}/timeline/").json()
    assert timeline["detection_chance"][0] == pytest.approx(0.5 + timeline["q"][0] / 2, abs=1e-3)
    assert factories.procedure("GG").score.model == "opposite"

    assert "Roll back to starter-2" in admins.get(reverse("models")).text
    activate(admins, "starter-2")
    assert all(scores()[pk] == score for pk, score in before.items())
    assert catalog.previous_name() == "opposite"


def test_nothing_shows_until_the_switch_and_edits_meanwhile_are_kept(
    admin, admins, api, unit, monkeypatch
):
    before, score_with, added = site_figure(api), activation.score_with, []

    def meddling(model, procedure, clock):
        score = score_with(model, procedure, clock)
        if procedure == unit[2] and not added:
            assert site_figure(api) == before
            assert "Rescoring with opposite" in admins.get(reverse("models")).text
            add_mark(user=admin, procedure=unit[2], kind="withdrawal", start_s=30, end_s=60)
            edits.delete_procedure(user=admin, procedure=unit[1])
            added.append(factories.procedure("PP"))
        return score

    monkeypatch.setattr(activation, "score_with", meddling)
    assert activate(admins, "opposite").state == JobState.DONE
    assert set(Score.objects.values_list("pk", "model", "withdrawal_s")) == {
        (unit[0].pk, "opposite", 60),
        (unit[2].pk, "opposite", 30),
        (added[0].pk, "opposite", 2),
    }


def test_a_switch_that_fails_changes_nothing(admins, unit, monkeypatch):
    before = scores()
    monkeypatch.setattr(activation.Activation.objects, "create", lambda **_: 1 / 0)
    assert activate(admins, "opposite").state == JobState.FAILED
    assert (scores(), active_model().name) == (before, "starter-2")
    assert "failed, and nothing has changed" in admins.get(reverse("models")).text


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (JobKind.ACTIVATE, {"model": "opposite"}),
        (JobKind.ACTIVATE_CONCEPTS, {"name": "concepts-1", "user": None}),
    ],
)
def test_a_cancelled_or_old_activation_is_not_tried_again(admins, unit, kind, options):
    task = queue.enqueue_task(kind, options)
    admins.post(reverse("cancel-job", args=[task.pk]))
    refused = admins.post(reverse("retry-job", args=[task.pk]), follow=True).text
    assert "was cancelled, so nothing was changed" in refused
    assert f"{task.get_kind_display()} {next(iter(options.values()))}" in refused
    Job.objects.update(error="The worker stopped.", queued_at=timezone.now() - timedelta(days=2))
    assert "a day ago" in admins.post(reverse("retry-job", args=[task.pk]), follow=True).text
    assert queue.task_of(kind).state == JobState.FAILED


def test_a_score_that_cannot_be_redone_is_kept_but_not_pooled(admins, api, unit):
    unit[0].videos.get().extraction.features.unlink()
    assert activate(admins, "opposite").result["left_out"] == 1
    assert site_figure(api)[:2] == ("opposite", 2)
    activate(admins, "starter-2")
    assert site_figure(api)[:2] == ("starter-2", 3)


def test_a_model_that_scores_nothing_is_not_activated(admins, unit):
    catalog.store(replace(OPPOSITE, name="foreign", encoder=TOY_ENCODER))
    assert "could score no procedure" in activate(admins, "foreign").error
    assert active_model().name == "starter-2"


def test_the_list_of_models_outlives_a_lost_folder(admins, unit):
    (StoredModel.objects.get().folder / "model.json").unlink()
    assert "Its files cannot be read" in admins.get(reverse("models")).text
    assert activate(admins, "opposite") is None


def test_the_active_model_costs_one_query_and_the_schema_none(
    admins, unit, django_assert_num_queries
):
    activate(admins, "opposite")
    loaded = active_model()
    with django_assert_num_queries(1):
        assert active_model().centres is loaded.centres
        built_in_indicators(Profile(), model="")


def test_a_named_cluster_shows_on_timelines_and_travels_with_the_model(admins, pages, unit):
    activate(admins, "opposite")
    address = reverse("name-cluster", args=["opposite", 2])
    pages.post(address, {"name": "  Behind <a> fold "})
    assert "1 to 40 characters" in pages.post(address, {"name": "x" * 41}, follow=True).text
    assert pages.post(reverse("name-cluster", args=["opposite", 10])).status_code == 404
    player = pages.get(unit[0].get_absolute_url()).context["player"]
    assert {"number": 2, "name": "Behind <a> fold"} in player["clusters"]
    exported = admins.get(reverse("export-model", args=["opposite"])).content
    assert unpack_model(exported).cluster_names[2] == "Behind <a> fold"
    assert load_model(StoredModel.objects.get().folder).cluster_names == STARTER.cluster_names


def test_an_imported_model_is_listed_as_unchecked_and_is_not_active(admins):
    boastful = replace(OPPOSITE, fitted_on={"polyps": "<b>millions</b>", "procedures": 3})
    listed = upload(admins, pack_model(boastful))
    assert "Fitted elsewhere; not checked here." in listed
    assert active_model().name == "starter-2"
    assert "already a model called opposite" in upload(admins, pack_model(OPPOSITE))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"encoder": TOY_ENCODER}, "This model reads toy"),
        ({"centres": STARTER.centres[:, 1:]}, "not the size"),
        ({"cue_names": ("a", "b", "c")}, "needs a cue"),
        ({"name": "starter-2"}, "already a model"),
        ({"bias": float("nan")}, "finite"),
    ],
)
def test_a_model_that_does_not_fit_here_is_refused(admins, changes, cause):
    assert cause in upload(admins, pack_model(replace(OPPOSITE, **changes)))
    assert not StoredModel.objects.exists()


def test_a_huge_upload_is_refused(admins):
    assert "less than 2 MB" in upload(admins, bytes(3_000_000))
