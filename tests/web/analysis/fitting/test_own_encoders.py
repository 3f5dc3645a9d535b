"""A hospital's own encoder, from its first embedding to rolling back."""

import shutil
from dataclasses import replace
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.urls import reverse
from django.utils import timezone

from colonoq_web import environment
from colonoq_web.analysis import attempts, edits, worker
from colonoq_web.analysis.fitting import catalog, material
from colonoq_web.analysis.fitting.own_encoders import (
    coverage_of,
    files_of_own_encoders,
    start_adoption,
    store_encoder,
)
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Embedding, Job, JobKind, JobState, Score, StoredModel
from colonoq_web.analysis.scoring.active_model import active_model
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.analysis.videos import extraction, parts, reanalysis
from colonoq_web.audit.gaps import count_gaps
from colonoq_web.audit.selection import Selection
from colonoq_web.operations import checks, job_control, retention, schema
from colonoq_web.operations.check_results import Level
from colonoq_web.procedures.models import Video
from inference.features import load_features
from inference.quality.model import load_model, pack_model
from inference.quality.score import score_procedure
from inference.quality.timeline import build_timeline
from tests.made_encoders import made_encoder
from tests.web import factories
from tests.web.filmed_unit import filmed, filmed_unit, model_on
from tests.web.videos import drawn_video, send, work_off

STARTER = load_model()
pytestmark = pytest.mark.usefixtures("quick_fits")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return [made_encoder(tmp_path_factory.mktemp("encoder"), seed=seed) for seed in (0, 1)]


@pytest.fixture
def encoder(folders):
    return store_encoder(folders[0])


@pytest.fixture
def admins(admin):
    return factories.signed_in(admin)


def work_everything_off():
    kinds = (JobKind.ANALYSE, JobKind.EMBED, JobKind.ADOPT, JobKind.ACTIVATE)
    while Job.objects.filter(kind__in=kinds, state=JobState.QUEUED).exists():
        for kind in kinds:
            work_off(kind)


def activate(admins, name):
    admins.post(reverse("activate-model", args=[name]))
    work_everything_off()
    return queue.task_of(JobKind.ACTIVATE).result


def switch_to(admins, encoder, name="own"):
    catalog.store(model_on(encoder.identity, encoder.width, name))
    return activate(admins, name)


def scores():
    return {pk: rest for pk, *rest in Score.objects.values_list("pk", "model", "q_offline")}


def pooled(api):
    site = api.get("/api/v1/sites/").json()["results"][0]
    return site["model"], site["q_offline"]["n"]


def without_video(procedure):
    procedure.videos.first().original.unlink()
    return procedure


def assert_scored_from_own_features(procedure, encoder):
    extraction = procedure.videos.get().extraction
    own = load_features(extraction.features_by(encoder.identity))
    default = load_features(extraction.features)
    assert default.encoder == STARTER.encoder
    timeline = build_timeline([own], active_model(), by_default=[default])
    expected = score_procedure(timeline).q_offline
    assert scores()[procedure.pk] == [active_model().name, pytest.approx(expected)]


@pytest.mark.slow
def test_an_adoption_embeds_fits_and_only_then_switches(admin, admins, api, encoder):
    unit = filmed_unit(admin, 11)
    gone, before = without_video(unit[0]), scores()
    start_adoption(encoder, activate=True)
    assert attempts.claim_next(JobKind.ADOPT, "test") is None
    worker.run(attempts.claim_next(JobKind.EMBED, "test"))
    listed = admins.get(reverse("models")).text
    assert "It has embedded 1 of 10 videos." in listed
    assert "The video of 1 procedure is gone" in listed
    assert gone.reference in admins.get(reverse("encoder", args=[encoder.pk])).text

    work_off(JobKind.EMBED)
    work_off(JobKind.ADOPT)
    assert (scores(), pooled(api)) == (before, ("starter-2", 11))
    stored = StoredModel.objects.get()
    assert stored.report["skill"]["auc"]["value"] > 0.7
    assert stored.report["rival_skill"]["auc"]["value"] < 0.3  # from the default features
    assert len(material.placed_polyps()) == 11

    work_off(JobKind.ACTIVATE)
    assert (active_model().encoder, pooled(api)) == (encoder.identity, (stored.name, 10))
    assert_scored_from_own_features(unit[1], encoder)
    assert scores()[gone.pk] == before[gone.pk]
    assert "See which." in admins.get(reverse("model", args=[stored.name])).text
    assert "procedures (10)" in admins.get(reverse("compare-models", args=[stored.name])).text

    # The Fit button now reads the same features.
    admins.post(reverse("fit-model"))
    work_off(JobKind.FIT)
    assert queue.task_of(JobKind.FIT).result == {"model": stored.name}

    # With a video that fails, nothing is activated unasked.
    activate(admins, "starter-2")
    assert (scores(), pooled(api)) == (before, ("starter-2", 11))
    filmed("GGGG").videos.get().original.write_bytes(b"damaged")
    start_adoption(encoder, activate=True)
    work_everything_off()
    assert active_model().name == "starter-2"
    assert "since videos could not be embedded: 1." in admins.get(reverse("models")).text


@pytest.mark.slow
def test_an_adoption_overrides_no_later_decision(admin, admins, encoder):
    filmed_unit(admin)
    start_adoption(encoder, activate=True)
    admins.post(reverse("activate-model", args=["starter-2"]))
    work_off(JobKind.ACTIVATE)
    work_everything_off()
    assert "activated meanwhile" in queue.task_of(JobKind.ADOPT).result["not_activated"]

    task = start_adoption(encoder, activate=True)
    job_control.cancel_job(user=admin, job=task)
    job_control.retry_job(user=admin, job=task)
    work_everything_off()
    assert (queue.task_of(JobKind.ADOPT).state, active_model().name) == (JobState.DONE, "starter-2")


@pytest.mark.slow
def test_too_few_marks_with_a_video_are_refused_before_any_work(admin, encoder):
    without_video(filmed_unit(admin)[0])
    with pytest.raises(ValidationError, match=r"3 more polyps.*whose video is gone do not"):
        start_adoption(encoder)
    assert not Job.objects.exclude(kind=JobKind.ANALYSE).exists()


@pytest.mark.slow
def test_a_procedure_whose_video_is_gone_stays_with_its_model(admin, admins, api, encoder):
    kept, gone = filmed("GGPP"), without_video(filmed("GGPP", "PPGG"))
    preparation = kept.score.poor_preparation_share
    timeline = api.get(f"/api/v1/procedures/{gone.pk}/timeline/").json()
    assert switch_to(admins, encoder) == {"model": "own", "rescored": 1, "left_out": 1}
    assert Score.objects.get(pk=kept.pk).poor_preparation_share == preparation is not None

    add_mark(user=admin, procedure=gone, kind="withdrawal", start_s=2, end_s=8)
    score = Score.objects.get(pk=gone.pk)
    assert (score.model, score.withdrawal_s, pooled(api)) == ("starter-2", 6, ("own", 1))
    assert api.get(f"/api/v1/procedures/{gone.pk}/timeline/").json() == timeline
    assert "by the earlier model starter-2" in admins.get(gone.get_absolute_url()).text
    assert "by the earlier model" not in admins.get(kept.get_absolute_url()).text
    assert admins.get(reverse("procedures")).text.count("by an earlier model") == 1
    assert count_gaps(Selection(admin))["earlier_model"] == 1
    listed = admins.get(reverse("procedures"), {"gap": "earlier_model"}).text
    assert (gone.get_absolute_url() in listed, kept.get_absolute_url() in listed) == (True, False)

    parts.delete_video(user=admin, video=gone.videos.first())
    assert_scored_from_own_features(gone, encoder)


@pytest.mark.slow
def test_two_own_encoders_are_never_mixed(admins, api, encoder, folders):
    earlier, later = filmed("GGPP"), filmed("PPGG")
    switch_to(admins, encoder)
    before, other = scores(), store_encoder(folders[1])
    without_video(earlier)
    switch_to(admins, other, "newer")
    assert (scores()[earlier.pk], pooled(api)) == (before[earlier.pk], ("newer", 1))
    assert_scored_from_own_features(later, other)
    assert api.get(f"/api/v1/procedures/{earlier.pk}/timeline/").status_code == 200

    extraction = earlier.videos.get().extraction
    shutil.copy(extraction.features_by(encoder.identity), extraction.features_by(other.identity))
    assert activate(admins, "newer")["left_out"] == 1
    activate(admins, "own")
    assert (scores(), pooled(api)) == (before, ("own", 2))


def test_an_activation_waits_for_no_other_encoder(admins, encoder, folders):
    filmed("GGPP")
    switch_to(admins, encoder)
    activate(admins, "starter-2")
    start_adoption(store_encoder(folders[1]), fit=False)
    admins.post(reverse("activate-model", args=["own"]))
    assert attempts.claim_next(JobKind.ADOPT, "test") is None
    work_off(JobKind.ACTIVATE)
    assert active_model().name == "own"


def test_an_adoption_whose_process_was_killed_starts_again(encoder):
    start_adoption(encoder, fit=False)
    attempts.claim_next(JobKind.ADOPT, "test")
    with pytest.raises(ValidationError, match="already under way"):
        start_adoption(encoder, fit=False)
    Job.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
    assert start_adoption(encoder, fit=False).state == JobState.QUEUED


@pytest.mark.slow
def test_uploads_go_first_and_none_is_missed(admin, admins, api, encoder):
    filmed("GGPP")
    start_adoption(encoder, fit=False)
    during, after = factories.procedure(), factories.procedure()
    send(api, during, drawn_video(seconds=6))
    assert attempts.claim_next(JobKind.EMBED, "test") is None
    work_off()
    assert scores()[during.pk][0] == "starter-2"
    catalog.store(model_on(encoder.identity, encoder.width))
    admins.post(reverse("activate-model", args=["own"]))
    assert attempts.claim_next(JobKind.ACTIVATE, "test") is None
    assert "will be activated once its encoder" in admins.get(reverse("models")).text
    work_everything_off()
    assert_scored_from_own_features(during, encoder)

    send(api, after, drawn_video(1, seconds=6))
    work_off()
    assert_scored_from_own_features(after, encoder)

    video, crop = after.videos.get(), {"x": 20, "y": 10, "width": 120, "height": 100}
    stale = video.extraction.features_by(encoder.identity)
    reanalysis.set_crop(user=admin, video=video, crop=crop, for_site=False)
    work_off()
    assert_scored_from_own_features(after, encoder)
    own = load_features(after.videos.get().extraction.features_by(encoder.identity))
    assert (own.field_of_view.width, stale.exists()) == (120, False)

    edits.delete_procedure(user=admin, procedure=after)
    assert (Embedding.objects.count(), video.folder.exists()) == (2, False)


@pytest.mark.slow
def test_a_video_analysed_across_the_switch_catches_up(admins, api, encoder, monkeypatch):
    filmed("GGPP")
    late, save_features = factories.procedure(), extraction.save_features
    send(api, late, drawn_video(seconds=6))

    def switching_meanwhile(*arguments):
        monkeypatch.setattr(extraction, "save_features", save_features)
        save_features(*arguments)
        switch_to(admins, encoder)

    monkeypatch.setattr(extraction, "save_features", switching_meanwhile)
    work_off()
    assert (active_model().name, scores()[late.pk][0]) == ("own", "starter-2")
    work_off(JobKind.EMBED)
    assert_scored_from_own_features(late, encoder)


@pytest.mark.slow
def test_a_cancelled_adoption_resumes_where_it_stopped(admin, admins, encoder, folders):
    for _ in range(3):
        filmed("GGPP")
    task = start_adoption(encoder, fit=False)
    with pytest.raises(ValidationError, match="Another encoder is being adopted"):
        start_adoption(store_encoder(folders[1]), fit=False)
    worker.run(attempts.claim_next(JobKind.EMBED, "test"))
    running = attempts.claim_next(JobKind.EMBED, "test")
    job_control.cancel_job(user=admin, job=task)
    worker.run(running)
    work_everything_off()
    done = Embedding.objects.get()
    assert "It is stopped" in admins.get(reverse("encoder", args=[encoder.pk])).text

    job_control.retry_job(user=admin, job=task)
    work_everything_off()
    assert queue.task_of(JobKind.ADOPT).state == JobState.DONE
    assert (Embedding.objects.count(), Embedding.objects.earliest("pk")) == (3, done)


def test_the_encoder_in_use_cannot_be_stopped(admins, encoder):
    switch_to(admins, encoder)
    refused = admins.post(reverse("stop-encoder", args=[encoder.pk]), follow=True)
    assert "Activate another model first" in refused.text
    activate(admins, "starter-2")
    admins.post(reverse("stop-encoder", args=[encoder.pk]))
    encoder.refresh_from_db()
    assert encoder.stopped


def test_retention_keeps_an_original_until_it_is_embedded(admins, api, encoder, monkeypatch):
    procedure = filmed("GGPP")
    video = procedure.videos.get()
    video.extraction.review_copy.touch()
    Video.objects.update(received_at=timezone.now() - timedelta(days=40))
    monkeypatch.setattr(environment, "KEEP_ORIGINALS_DAYS", 30)
    monkeypatch.setattr(environment, "KEEP_REVIEW_COPIES_DAYS", 30)
    start_adoption(encoder, fit=False)
    retention.apply_retention()
    assert (video.original.exists(), video.extraction.review_copy.exists()) == (True, False)
    assert retention.originals_overdue() == 1
    work_everything_off()
    retention.apply_retention()
    assert (video.original.exists(), retention.originals_overdue()) == (False, 0)
    assert not coverage_of(encoder.identity).gone
    switch_to(admins, encoder)
    assert_scored_from_own_features(procedure, encoder)


@pytest.mark.slow
def test_lost_files_are_reported_and_mended(admins, encoder, folders, settings):
    def finding():
        return next(each for each in checks.check_installation() if each.subject == "Encoder")

    procedure = filmed("GGPP")
    switch_to(admins, encoder)
    assert finding().level == Level.FINE
    features = procedure.videos.get().extraction.features_by(encoder.identity)
    backed_up = files_of_own_encoders(schema.state_after(schema.applied_migrations()))
    assert {settings.DATA_DIR / name for name in backed_up} == {features, *encoder.folder.iterdir()}
    features.write_bytes(features.read_bytes()[:-1])
    assert "have lost their features" in finding().text
    features.unlink()
    assert "have lost their features" in finding().text
    (encoder.folder / "model.safetensors").write_bytes(b"damaged")
    extraction._loaded.cache_clear()
    assert "damaged or missing" in finding().text
    admins.post(reverse("adopt-encoder", args=[encoder.pk]))
    work_everything_off()
    assert "is missing from the data folder, or damaged" in admins.get(reverse("jobs")).text
    assert "Videos that could not be embedded: 1." in admins.get(reverse("models")).text

    start_adoption(store_encoder(folders[0]), fit=False)
    work_everything_off()
    assert finding().level == Level.FINE
    assert_scored_from_own_features(procedure, encoder)


@pytest.mark.parametrize("name", ["encoder.json", "model.safetensors"])
def test_the_doctor_finds_damage_in_either_file_of_an_encoder(name, encoder):
    (encoder.folder / name).write_bytes(b"damaged")
    [finding] = [each for each in checks.check_installation() if each.subject == "Encoder"]
    assert "damaged or missing" in finding.text


def test_a_model_is_imported_only_where_its_encoder_is(admin, encoder, folders):
    model = model_on(encoder.identity, encoder.width)
    for changes, cause in [
        ({"encoder": folders[1].id}, "has not been adopted here"),
        ({"centres": model.centres[:, 1:]}, "not the size"),
    ]:
        with pytest.raises(ValidationError, match=cause):
            catalog.import_model(user=admin, archive=pack_model(replace(model, **changes)))
    catalog.import_model(user=admin, archive=pack_model(model))
    entry = catalog.entry_named("own")
    assert entry.own_encoder == encoder
    assert catalog.export_model(user=admin, entry=entry) == pack_model(model)
