"""What entries say. That every route makes one is held by test_every_route.py."""

import base64
import logging
import warnings
from datetime import timedelta

import numpy as np
import pytest
from django.db import OperationalError
from django.db.models import F
from django.test import Client

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.api import procedures
from colonoq_web.private_logs import PrivateFormatter
from colonoq_web.procedures.models import Procedure
from tests.web import factories

URL, REFERENCE = "/api/v1/procedures/", "MRN-4711"
BASIC = {"reference": REFERENCE, "site": "North", "physician": "Dr A", "performed_on": "2026-03-02"}


def logged(*fields):
    return list(AccessEntry.objects.order_by("pk").values_list(*fields, flat=not fields[1:]))


def test_a_procedures_story_outlasts_it_and_its_user_and_holds_no_reference(api, manager):
    made, name = api.post(URL, BASIC).json()["id"], manager.username
    api.get(URL, {"site": "north", "reference": REFERENCE})
    api.patch(f"{URL}{made}/", {"polyps": 2, "reference": REFERENCE + "a"}, "application/json")
    api.delete(f"{URL}{made}/")
    manager.delete()
    assert logged("action", "detail") == [
        ("changed", ""),
        ("viewed", f"looked up by reference; site North; 1 procedure: {made}"),
        ("changed", "reference, polyps"),
        ("deleted", ""),
    ]
    assert set(logged("username", "procedure_id")) == {(name, made)}
    assert logged("via")[0] == "token " + api.defaults["HTTP_AUTHORIZATION"].split()[1][:8]
    assert REFERENCE not in str(AccessEntry.objects.values())


@pytest.mark.slow
def test_polling_and_seeking_are_one_viewing_but_every_export_counts(pages):
    procedure = factories.procedure("GG")
    video = procedure.videos.get()
    video.extraction.review_copy.write_bytes(bytes(100))
    for start in (None, 0, 50):
        pages.get(f"/procedures/{procedure.pk}/", headers={"ColonoQ-Poll": "1"})
        headers = {} if start is None else {"Range": f"bytes={start}-"}
        pages.get(f"/videos/{video.pk}/review.mp4", headers=headers).getvalue()
        pages.get("/procedures/", {"format": "csv", "from": "2026-01-01", "reference": "R"})
    assert logged("action") == ["viewed", "played", "exported", "exported", "exported"]
    assert logged("detail")[1:3] == [
        f"video {video.pk}",
        f"from 2026-01-01; 1 procedure: {procedure.pk}",
    ]
    AccessEntry.objects.update(at=F("at") - timedelta(minutes=11))
    pages.get(f"/procedures/{procedure.pk}/")
    assert logged("action")[5:] == ["viewed"]


def test_an_upload_is_entered_under_its_procedure_and_its_chunks_once(api):
    procedure, tus = factories.procedure(), {"Tus-Resumable": "1.0.0"}
    values = {"procedure": str(procedure.pk), "filename": f"{REFERENCE}.mp4"}
    metadata = ",".join(f"{k} {base64.b64encode(v.encode()).decode()}" for k, v in values.items())
    headers = tus | {"Upload-Length": "99", "Upload-Metadata": metadata}
    upload = api.post("/api/v1/uploads/", headers=headers)["Location"]
    for offset in range(4):
        headers = tus | {"Upload-Offset": str(offset)}
        api.patch(upload, b"x", "application/offset+octet-stream", headers=headers)
    assert logged("method", "status") == [("POST", 201), ("PATCH", 204)]
    assert logged("procedure_id") == [procedure.pk] * 2
    assert REFERENCE not in str(AccessEntry.objects.values())


def test_what_was_not_done_is_not_entered_as_done(admin):
    procedure, admins = factories.procedure(), factories.signed_in(admin)
    admins.post("/admin/sites/new/", {"name": "north"})
    admins.post(f"/admin/sites/{procedure.site_id}/delete/")
    admins.post(f"/admin/sites/{factories.site('South').pk}/delete/")
    Client(headers={"Authorization": "Bearer guessed"}).get(URL)
    assert logged("action", "detail", "via") == [
        ("submitted", "", "browser"),
        ("refused", "site North", "browser"),
        ("deleted", "site South", "browser"),
        ("refused", "", "unknown token"),
    ]


def test_a_change_of_rights_says_what_they_became(admin, manager):
    form = {"username": "m", "role": "admin", "sites": [factories.site().pk], "is_active": "on"}
    factories.signed_in(admin).post(f"/admin/users/{manager.pk}/", form)
    assert logged("detail") == [f"user {manager.username}; changed username, role; m is admin"]


@pytest.mark.parametrize(
    ("proxies", "forwarded", "address"),
    [
        (0, "192.0.2.1", "127.0.0.1"),
        (1, "192.0.2.1, 192.0.2.2:4000", "192.0.2.2"),
        (2, "192.0.2.1, 2001:db8::1, 192.0.2.3", "2001:db8::1"),
        (1, "", "127.0.0.1"),
        (1, "nonsense", None),
    ],
)
def test_only_our_own_proxies_are_believed(api, settings, proxies, forwarded, address):
    settings.PROXIES = proxies
    api.get(URL, headers={"X-Forwarded-For": forwarded})
    assert logged("address") == [address]


def test_an_admin_searches_pages_and_downloads(admin, pages, manager):
    seen, other = factories.procedure(reference=REFERENCE), factories.procedure()
    for procedure in (seen, other):
        pages.get(f"/procedures/{procedure.pk}/")
    old = {"username": "=old", "action": "played", "at": "2026-01-05T12:00Z", "route": "x"}
    AccessEntry.objects.bulk_create(AccessEntry(**old) for _ in range(150))
    manager.username = "renamed"
    manager.save()
    admins = factories.signed_in(admin)

    def found(**query):
        return [e.procedure_id for e in admins.get("/admin/access-log/", query).context["page"]]

    assert found(reference=REFERENCE.lower()) == found(procedure=seen.pk) == [seen.pk]
    assert found(user="renamed", text="127.0.0") == [other.pk, seen.pk]
    assert len(found(first_day="2026-01-05", last_day="2026-01-05", page=5)) == 30
    assert found(reference="unknown") == found(first_day="never") == []
    download = admins.get("/admin/access-log/", {"action": "played", "format": "csv"})
    assert download.text.count("'=old") == 150


@pytest.fixture
def server_log(caplog):
    caplog.handler.setFormatter(PrivateFormatter())
    return caplog


def test_a_full_database_sends_the_entry_to_the_server_log(pages, monkeypatch, server_log):
    ids = [each.pk for each in factories.procedures(24)]
    Procedure.objects.filter(pk__in=ids[::2]).delete()

    def full(**_):
        raise OperationalError("database or disk is full")

    monkeypatch.setattr(AccessEntry.objects, "create", full)
    assert pages.get("/procedures/").status_code == 200
    assert "'route': 'procedures'" in server_log.text
    assert ", ".join(map(str, ids[1::2])) in server_log.text


def test_a_crash_is_traceable_and_quotes_nothing(api, monkeypatch, server_log):
    def crash(request):
        try:
            open(request.query_params["reference"])  # noqa: PTH123, SIM115
        except OSError as error:
            raise ValueError(str(error)) from error

    monkeypatch.setattr(procedures, "_visible", crash)
    api.raise_request_exception = False
    assert api.get(URL, {"reference": REFERENCE}).status_code == 500
    for expected in ("500 for GET /api/v1/procedures/", "in crash", "No such file", "ValueError"):
        assert expected in server_log.text
    assert REFERENCE not in server_log.text
    assert logged("action") == ["failed"]


def test_refusals_and_libraries_quote_nothing_either(server_log):
    Client(enforce_csrf_checks=True).post(f"/setup/{REFERENCE}/")
    Client().get("/", HTTP_HOST=f"{REFERENCE}.example")
    logging.getLogger("pydicom").warning(f"Invalid name {REFERENCE}")
    logging.getLogger("celery.app.trace").error("Task %(n)d: %(e)s", {"n": 7, "e": REFERENCE})
    text = warnings.formatwarning(REFERENCE, UserWarning, "dicom.py", 3)
    logging.getLogger("py.warnings").warning(text)
    for expected in (
        "csrf: 403 for POST /setup/<token>/",
        "DisallowedHost",
        "Task 7",
        "dicom.py:3",
    ):
        assert expected in server_log.text
    assert REFERENCE.lower() not in server_log.text.lower()


def test_numpys_numbers_are_shown_and_text_is_not():
    arguments = np.float32(0.5), np.int64(3), "Smith"
    record = logging.makeLogRecord({"name": "inference", "msg": "%.2f %d %s", "args": arguments})
    assert PrivateFormatter().format(record) == "inference: 0.50 3 (hidden)"
