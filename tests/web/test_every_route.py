"""Every route, with every role and from another site. A new route fails until it is listed."""

from copy import deepcopy
from dataclasses import replace
from datetime import date

import pytest
from django.apps import apps
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse
from knox.models import AuthToken

from colonoq_web.accounts.models import AccessEntry, Identity
from colonoq_web.accounts.roles import Role
from colonoq_web.accounts.sign_in import create_token
from colonoq_web.analysis.fitting.catalog import store
from colonoq_web.analysis.models import Frame, Job, JobKind, JobState, StoredEncoder
from colonoq_web.analysis.mucosa.concept_sets import STARTER_NAME
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.audit.checks.reviewing import answer, take_next
from colonoq_web.audit.checks.sampling import draw_sample
from colonoq_web.audit.selection import Selection, default_profile
from colonoq_web.audit.signoffs.signing import sign_off
from colonoq_web.audit.trainees import Training
from colonoq_web.dashboards.common import access_logging
from colonoq_web.importing.models import Source
from colonoq_web.importing.staging import StagedTable
from colonoq_web.procedures.models import LabReport, LocalMeasure, Physician
from colonoq_web.uploads.models import Upload
from inference.quality.model import load_model
from tests.recordings import write_video
from tests.web import factories
from tests.web.segmented import segment

ADMIN = {"admin"}
MANAGE = ADMIN | {"manager"}
RECORD = MANAGE | {"uploader"}
WATCH = RECORD | {"physician"}
COMPARE = MANAGE | {"integration"}
AUDIT = COMPARE | {"physician"}
EVERYONE = set(Role.values)

OPEN_TO_ALL = {"health", "setup", "sign-in", "choose-password", "session"}
OPEN_TO_ALL |= {"single-sign-on", "single-sign-on-return"}
# For each route's name, who may use each of its methods.
ROUTES = {
    "home": {"GET": EVERYONE},
    "sign-out": {"POST": EVERYONE},
    "change-password": {"GET": EVERYONE, "POST": EVERYONE},
    "indicators": {"GET": COMPARE},
    "funnels": {"GET": COMPARE},
    "trends": {"GET": COMPARE},
    "data-quality": {"GET": EVERYONE},
    "physician": {"GET": AUDIT},
    "site": {"GET": COMPARE},
    "physician-card": {"GET": AUDIT},
    "site-card": {"GET": COMPARE},
    "audits": {"GET": COMPARE, "POST": MANAGE},
    "audit": {"GET": COMPARE},
    "audit-pdf": {"GET": COMPARE},
    "follow-up": {"GET": COMPARE, "POST": MANAGE},
    "follow-ups": {"GET": COMPARE},
    "all-cards": {"GET": COMPARE},
    "trainees": {"GET": COMPARE},
    "trainee": {"GET": COMPARE},
    "new-dispute": {"GET": {"physician"}, "POST": {"physician"}},
    "disputes": {"GET": MANAGE | {"physician"}},
    "dispute": {"GET": MANAGE | {"physician"}, "POST": MANAGE},
    "withdraw-dispute": {"POST": {"physician"}},
    "decide-correction": {"POST": MANAGE},
    "waiting-corrections": {"GET": MANAGE},
    "procedures": {"GET": EVERYONE},
    "new-procedure": {"GET": RECORD, "POST": RECORD},
    "procedure": {"GET": EVERYONE},
    "edit-procedure": {"GET": RECORD, "POST": RECORD},
    "delete-procedure": {"POST": MANAGE},
    "new-finding": {"GET": RECORD, "POST": RECORD},
    "edit-finding": {"GET": RECORD, "POST": RECORD},
    "delete-finding": {"POST": RECORD},
    "retry": {"POST": RECORD},
    "confirm-marks": {"POST": RECORD},
    "ask-full-rate": {"POST": WATCH},
    "import": {"GET": MANAGE, "POST": MANAGE},
    "import-preview": {"GET": MANAGE, "POST": MANAGE},
    "rules": {"GET": MANAGE},
    "sources": {"GET": MANAGE},
    "new-source": {"GET": MANAGE, "POST": MANAGE},
    "source": {"GET": MANAGE, "POST": MANAGE},
    "edit-source": {"GET": MANAGE, "POST": MANAGE},
    "delete-source": {"POST": MANAGE},
    "forget-choice": {"POST": MANAGE},
    "delivery": {"GET": MANAGE, "POST": MANAGE},
    "merge-physician": {"GET": MANAGE, "POST": MANAGE},
    "next-unconfirmed": {"GET": RECORD},
    "decide-length": {"POST": RECORD},
    "decide-organ": {"POST": RECORD},
    "withdrawals": {"GET": RECORD},
    "learn-timing": {"POST": ADMIN},
    "checks": {"GET": EVERYONE},
    "report-check": {"GET": AUDIT},
    "samples": {"GET": MANAGE, "POST": MANAGE},
    "blind-review": {"GET": RECORD, "POST": RECORD},
    "next-blind-review": {"POST": RECORD},
    "procedure-check": {"GET": EVERYONE},
    "import-marks": {"GET": MANAGE, "POST": MANAGE},
    "waiting": {"GET": RECORD},
    "waiting-jars": {"GET": MANAGE},
    "dismiss-jars": {"POST": MANAGE},
    "assign-jars": {"POST": MANAGE},
    "declare-complete": {"POST": MANAGE},
    "waiting-diagnoses": {"GET": MANAGE},
    "classify-diagnosis": {"POST": MANAGE},
    "videos": {"GET": RECORD},
    "dismiss-refusals": {"POST": RECORD},
    "room-day": {"GET": RECORD},
    "set-video-room": {"POST": RECORD},
    "confirm-video": {"POST": RECORD},
    "assign-video": {"POST": RECORD},
    "unassign-video": {"POST": RECORD},
    "move-video-to-site": {"POST": RECORD},
    "move-video-up": {"POST": RECORD},
    "delete-video": {"POST": RECORD},
    "crop": {"GET": MANAGE, "POST": MANAGE},
    "review-copy": {"GET": WATCH},
    "full-rate-copy": {"GET": WATCH},
    "layout-picture": {"GET": MANAGE},
    "picture": {"GET": WATCH},
    "models": {"GET": MANAGE},
    "fit-model": {"POST": ADMIN},
    "import-model": {"POST": ADMIN},
    "model": {"GET": MANAGE},
    "compare-models": {"GET": MANAGE},
    "activate-model": {"POST": ADMIN},
    "export-model": {"GET": ADMIN},
    "name-cluster": {"POST": MANAGE},
    "encoder": {"GET": MANAGE},
    "adopt-encoder": {"POST": ADMIN},
    "stop-encoder": {"POST": ADMIN},
    "concepts": {"GET": MANAGE},
    "discover-concepts": {"POST": MANAGE},
    "concept-set": {"GET": MANAGE},
    "activate-concepts": {"POST": MANAGE},
    "edit-concept": {"POST": MANAGE},
    "concept-procedures": {"GET": AUDIT},
    "frame-picture": {"GET": WATCH},
    "frame-overlay": {"GET": WATCH},
    "frame-segment": {"GET": WATCH},
    "segment-procedure": {"POST": RECORD},
    "jobs": {"GET": ADMIN},
    "retry-jobs": {"POST": ADMIN},
    "retry-job": {"POST": ADMIN},
    "cancel-job": {"POST": ADMIN},
    "metrics": {"GET": ADMIN},
    "users": {"GET": ADMIN},
    "new-user": {"GET": ADMIN, "POST": ADMIN},
    "edit-user": {"GET": ADMIN, "POST": ADMIN},
    "password-link": {"POST": ADMIN},
    "unlock-user": {"POST": ADMIN},
    "dismiss-identity": {"POST": ADMIN},
    "access-log": {"GET": ADMIN},
    "tokens": {"GET": ADMIN, "POST": ADMIN},
    "revoke-token": {"POST": ADMIN},
    "sites": {"GET": ADMIN},
    "new-site": {"GET": ADMIN, "POST": ADMIN},
    "edit-site": {"GET": ADMIN, "POST": ADMIN},
    "delete-site": {"POST": ADMIN},
    "physicians": {"GET": ADMIN},
    "new-physician": {"GET": ADMIN, "POST": ADMIN},
    "edit-physician": {"GET": ADMIN, "POST": ADMIN},
    "delete-physician": {"POST": ADMIN},
    "profiles": {"GET": ADMIN},
    "new-profile": {"GET": ADMIN, "POST": ADMIN},
    "edit-profile": {"GET": ADMIN, "POST": ADMIN},
    "default-profile": {"POST": ADMIN},
    "measures": {"GET": ADMIN},
    "new-measure": {"GET": ADMIN, "POST": ADMIN},
    "edit-measure": {"GET": ADMIN, "POST": ADMIN},
    "delete-measure": {"GET": ADMIN, "POST": ADMIN},
    "mail-preferences": {"GET": EVERYONE, "POST": EVERYONE},
    "mail": {"GET": ADMIN, "POST": ADMIN},
    "resend-messages": {"POST": ADMIN},
    "resend-message": {"POST": ADMIN},
    "dismiss-message": {"POST": ADMIN},
    "mail-link": {"POST": ADMIN},
    "api:procedures": {"GET": EVERYONE, "POST": RECORD},
    "api:batch": {"POST": RECORD},
    "api:procedure": {"GET": EVERYONE, "PATCH": RECORD, "DELETE": MANAGE},
    "api:comparison": {"GET": COMPARE},
    "api:retry": {"POST": RECORD},
    "api:timeline": {"GET": EVERYONE},
    "api:history": {"GET": EVERYONE},
    "api:fhir": {"GET": EVERYONE},
    "api:fhir-code-system": {"GET": EVERYONE},
    "api:marks": {"GET": EVERYONE, "POST": RECORD},
    "api:mark": {"DELETE": RECORD},
    "api:withdrawal-length": {"PUT": RECORD},
    "api:videos": {"GET": EVERYONE, "POST": RECORD},
    "api:video-order": {"PUT": RECORD},
    "api:video": {"DELETE": RECORD},
    "api:concepts": {"GET": EVERYONE},
    "api:mucosa": {"GET": EVERYONE},
    "api:frames": {"POST": RECORD},
    "api:polyp-suggestions": {"GET": EVERYONE},
    "api:dismissals": {"POST": RECORD, "DELETE": RECORD},
    "api:uploads": {"POST": RECORD},
    "api:upload": {"GET": RECORD, "HEAD": RECORD, "PATCH": RECORD, "DELETE": RECORD},
    "api:physicians": {"GET": AUDIT},
    "api:sites": {"GET": AUDIT},
    "api:schema": {"GET": EVERYONE},
    "api:docs": {"GET": EVERYONE},
}
# A route with one of these in its address is about an object of one site.
SITE_OBJECTS = {"procedure_id", "video_id", "physician_id", "site_id", "audit_id", "upload_id"}
SITE_OBJECTS |= {"report_id", "frame_id"}
SITE_OBJECTS |= {"source_id", "delivery_id", "dispute_id", "trainee_key"}
SECRETS = ("North", "Dr A", "REF-OF-NORTH", "north.mp4")
SENT_AS = {"video/mp4": "played", "application/pdf": "exported", "application/zip": "exported"}


def every_route(resolver=None, prefix=""):
    for pattern in (resolver or get_resolver()).url_patterns:
        if isinstance(pattern, URLResolver):
            yield from every_route(pattern, f"{pattern.namespace}:" if pattern.namespace else "")
        else:
            yield prefix + pattern.name, list(pattern.pattern.converters)


PARAMETERS = dict(every_route())


@pytest.fixture(scope="module")
def small_video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("routes") / "copy.mp4", seconds=2).read_bytes()


@pytest.fixture
def north(admin, small_video, monkeypatch):
    """One object of each kind, at the site North, by the parameter that names it."""
    reported = {"polyps": 1, "withdrawal_min": 9, "trainee": "Dr T"}
    procedure = factories.procedure("GGPP", reference="REF-OF-NORTH", **reported)
    video = procedure.videos.get()
    factories.analysed_video(procedure.site, "GG", name="north.mp4")
    copy = Job.objects.create(video=video, kind=JobKind.FULL_RATE, state=JobState.DONE)
    copy.folder.mkdir()
    extraction = video.extraction
    for path in (extraction.review_copy, extraction.layout_picture, copy.full_rate_copy):
        path.write_bytes(small_video)
    mark = add_mark(user=admin, procedure=procedure, kind="withdrawal", start_s=0, end_s=3)
    audit = sign_off(Selection(admin, date(2026, 1, 1), date(2026, 12, 1)), title="North's audit")
    upload = Upload.objects.create(user=admin, site=procedure.site, length=9, name="north.mp4")
    create_token(admin)
    frame = Frame.objects.of_procedure(segment(procedure).pk).first()
    job = Job.objects.filter(video=video).earliest("pk")
    draw_sample(Selection(admin), size=1)
    answer(user=admin, review=take_next(user=admin, even_if_seen=True), withdrawal=None, onsets=[])
    # An own encoder's page lists this one, because its video is gone.
    gone = factories.procedure("GG", reference="REF-OF-NORTH-2")
    gone.videos.get().original.unlink()
    encoder = StoredEncoder.objects.create(name="own", weights_sha256="0", preprocessing=1, width=4)
    source = Source.objects.create(name="North's reports")
    source.sites.add(procedure.site)
    delivery = source.deliveries.create(name="north.csv", state="waiting")
    # Each request below is rolled back, so its files have to stay as well.
    monkeypatch.setattr(transaction, "on_commit", lambda action, **_: None)
    return {
        "procedure_id": procedure.pk,
        "video_id": video.pk,
        "report_id": LabReport.objects.create(site=procedure.site, reference="REF-OF-NORTH-3").pk,
        "mark_id": mark.id,
        "finding_id": procedure.findings.create(kind="polyp").pk,
        "physician_id": procedure.physician_id,
        "site_id": procedure.site_id,
        "audit_id": audit.pk,
        "upload_id": upload.pk,
        "source_id": source.pk,
        "delivery_id": delivery.pk,
        "user_id": admin.pk,
        "identity_id": Identity.objects.create(issuer="https://id.example", subject="1").pk,
        "profile_id": default_profile().pk,
        "digest": AuthToken.objects.get().digest,
        "name": store(replace(load_model(), name="imported")).name,
        "cluster": 0,
        "second": 1,
        "flag": 0,
        "frame_id": frame.pk,
        "segment": 0,
        "set_name": STARTER_NAME,
        "concept_id": 1,
        "job_id": job.pk,
        "encoder_id": encoder.pk,
        "dispute_id": procedure.disputes.create(physician=procedure.physician, about="other").pk,
        "message_id": admin.messages.create(kind="test", expires_at=procedure.updated_at).pk,
        "measure_id": LocalMeasure.objects.create(name="Complication", target=1).pk,
        "trainee_key": Training(Selection(admin)).trainees[0].key,
    }


def answers(who, north, afterwards=lambda: None):
    table = StagedTable.create(who or factories.user("admin"), b"reference,site,physician\n1,X,Y")
    north = {**north, "token": table.token}
    client = Client()  # One for all, as each new one searches the static files.
    if who:
        client.force_login(who)  # Once: a request that ends the session is rolled back.
    cookies = deepcopy(client.cookies)
    for name, methods in ROUTES.items():
        url = reverse(name, kwargs={key: north[key] for key in PARAMETERS[name]})
        for method, allowed in methods.items():
            with transaction.atomic():
                client.cookies = deepcopy(cookies)
                response = client.generic(method, url, headers={"Tus-Resumable": "1.0.0"})
                response.logged = list(AccessEntry.objects.values())
                response.afterwards = method != "GET" and afterwards()
                transaction.set_rollback(True)
            yield name, method, allowed, response


def test_every_route_is_listed():
    assert set(PARAMETERS) == set(ROUTES) | OPEN_TO_ALL


def test_a_route_about_a_sites_object_is_known_as_one():
    """Or the tests of other sites, below, would pass it by."""
    of_no_site = {"user_id", "profile_id", "identity_id", "concept_id", "encoder_id"}
    for name, methods in ROUTES.items():
        ids = {each for each in PARAMETERS[name] if each.endswith("_id")} - of_no_site
        if ids and any(allowed != ADMIN for allowed in methods.values()):
            assert ids & SITE_OBJECTS, name


def test_nothing_answers_without_a_sign_in(north):
    for name, method, _, response in answers(None, north):
        if name.startswith("api:") or name == "metrics":
            assert response.status_code == 401, (name, method)
        else:
            assert response.status_code == 302, (name, method)
            assert response.url.startswith("/sign-in/"), (name, method)


@pytest.mark.slow
@pytest.mark.parametrize("role", Role.values)
def test_each_role_gets_what_it_may_and_no_more(role, north):
    who = factories.user(role, "North")
    Upload.objects.update(user=who)
    if role == "physician":
        Physician.objects.filter(pk=north["physician_id"]).update(user=who)
    for name, method, allowed, response in answers(who, north):
        if role not in allowed:
            assert response.status_code == 403, (name, method)
        elif method == "GET":
            assert response.status_code in (200, 302), (name, method)
            assert "no-store" in response["Cache-Control"], name
        else:
            assert response.status_code not in (401, 403, 404, 405), (name, method)
        assert "default-src 'none'" in response["Content-Security-Policy"], name
        if name.startswith("api:") and response.status_code >= 400 and method != "HEAD":
            assert set(response.json()) == {"detail", "errors"}, (name, method)
        if name != "metrics":
            assert_logged(response, name, method, who, north)


def assert_logged(response, name, method, who, north):
    # A card's download has a second entry, for the procedures whose moments it names.
    with_moments = name == "physician-card" and response.status_code == 200
    assert len(response.logged) == 1 + with_moments, (name, method)
    entry = response.logged[-1]
    assert (entry["username"], entry["route"], entry["method"]) == (who.username, name, method)
    if {"procedure_id", "video_id"}.intersection(PARAMETERS[name]):
        assert entry["procedure_id"] == north["procedure_id"], name
    if response.status_code >= 400:
        assert entry["action"] == "refused", (name, method)
    elif method == "GET":
        assert entry["action"] == SENT_AS.get(response["Content-Type"], "viewed"), name
    else:
        assert entry["action"] != "viewed" or method == "HEAD", (name, method)
    assert [secret for secret in SECRETS[2:] if secret in str(entry)] == [], name


@pytest.mark.slow
def test_every_write_has_its_entry_though_the_server_dies_before_answering(
    admin, north, monkeypatch
):
    def stored():
        upkeep = {"AccessEntry", "RequestCount", "Session", "User"}  # A sign-in changes its user.
        tables = [each for each in apps.get_models(True) if each.__name__ not in upkeep]
        return [list(each._base_manager.order_by("pk").values_list()) for each in tables]

    monkeypatch.setattr(access_logging, "_record", lambda *_: None)
    before, wrote = stored(), set()
    for name, method, _, response in answers(admin, north, stored):
        if method != "GET" and response.afterwards != before:
            wrote.add(name)
            [entry] = response.logged
            assert (entry["username"], entry["route"]) == (admin.username, name)
            assert entry["action"] in ("changed", "deleted"), name
    assert wrote > {"delete-procedure", "revoke-token", "api:mark", "api:upload", "delete-video"}


@pytest.mark.slow
@pytest.mark.parametrize("role", sorted(EVERYONE - ADMIN))
def test_another_sites_objects_are_not_found_and_never_shown(role, north):
    stranger = factories.user(role, "South")
    factories.procedure("GG", at="South", by="Dr B", polyps=1, withdrawal_start_s=0)
    for name, method, allowed, response in answers(stranger, north):
        if role in allowed and SITE_OBJECTS.intersection(PARAMETERS[name]):
            assert response.status_code == 404, (name, method)
        shown = response.getvalue().decode(errors="replace")
        assert [secret for secret in SECRETS if secret in shown] == [], (name, method)


@pytest.mark.slow
def test_a_physician_finds_nothing_of_a_colleague_at_the_same_site(north):
    who, colleague = factories.user("physician", "North"), factories.physician("Dr B")
    colleague.user = who
    colleague.save()
    factories.procedure("GG", by=colleague, polyps=0, withdrawal_start_s=0)
    for name, method, allowed, response in answers(who, north):
        if "physician" in allowed and SITE_OBJECTS.intersection(PARAMETERS[name]):
            assert response.status_code == 404, (name, method)
        shown = response.getvalue().decode(errors="replace")
        assert [secret for secret in SECRETS[1:] if secret in shown] == [], (name, method)
