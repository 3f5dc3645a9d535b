"""A write and its entry in the access log commit together. These tests really commit."""

import os
import time
from contextlib import contextmanager, suppress

import pytest
from django.db import DatabaseError, IntegrityError, connection, transaction
from knox.models import AuthToken

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import AccessEntry, Site, User
from colonoq_web.cli import accounts as commands
from colonoq_web.dashboards.common import access_logging
from colonoq_web.procedures.models import Procedure, Video
from colonoq_web.uploads import resumable
from colonoq_web.uploads.models import Upload
from tests.web import factories
from tests.web.api.test_tus import TUS, drawn_video, start
from tests.web.operations.test_retention import aged, files_of, keep  # noqa: F401

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.usefixtures("_profiles_put_back"),
]

FIELDS = {"reference": "NEW", "site": "North", "physician": "Dr A", "performed_on": "2026-03-02"}


@contextmanager
def without_a_log():
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE accounts_accessentry RENAME TO away")
    try:
        yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute("ALTER TABLE away RENAME TO accounts_accessentry")


def stored():
    return [list(each.objects.values()) for each in (Procedure, Site, User, AuthToken)]


@pytest.fixture
def writes(admin, monkeypatch):
    """One of each kind, by the route and the detail of its entry."""
    monkeypatch.setattr(commands, "start_django", lambda: None)
    pages, api = factories.signed_in(admin), factories.with_token(admin)
    pages.raise_request_exception = api.raise_request_exception = False
    one = f"procedures/{factories.procedure().pk}/"
    return {
        ("api:procedures", ""): lambda: api.post("/api/v1/procedures/", FIELDS),
        ("api:procedure", "age"): lambda: api.patch(
            f"/api/v1/{one}", {"age": 60}, "application/json"
        ),
        ("delete-procedure", ""): lambda: pages.post(f"/{one}delete/"),
        ("new-site", "saved as South"): lambda: pages.post("/admin/sites/new/", {"name": "South"}),
        ("tokens", "made token"): lambda: pages.post("/admin/tokens/", {"user": admin.pk}),
        ("adduser", "ben is admin"): lambda: commands.adduser("ben", role="admin"),
        ("passwd", "user admin"): lambda: commands.passwd(admin.username),
        ("token", "made token"): lambda: commands.token(admin.username),
    }


def test_nothing_is_written_while_the_log_takes_no_entry(writes, capsys):
    before = stored()
    with without_a_log():
        for name, write in writes.items():
            with suppress(SystemExit, DatabaseError):
                assert write().status_code >= 500, name
            assert stored() == before, name
    assert capsys.readouterr().out == ""


def test_a_write_has_its_entry_though_the_process_dies_as_it_commits(writes, monkeypatch):
    monkeypatch.setattr(access_logging, "_record", lambda *_: None)
    monkeypatch.setattr(access_log.Notes, "record", lambda *_: None)
    for (route, detail), write in writes.items():
        before = stored()
        write()
        entry = AccessEntry.objects.get(route=route)
        assert (stored() != before, detail in entry.detail, entry.status) == (True, True, None)
        assert entry.action == ("deleted" if route == "delete-procedure" else "changed")
    assert (
        AccessEntry.objects.get(route="api:procedures").procedure_id == Procedure.objects.get().pk
    )


def test_the_answer_completes_the_entry_and_makes_no_second(writes):
    for write in writes.values():
        write()
    entries = AccessEntry.objects.order_by("pk")
    assert [each.route for each in entries] == [route for route, _ in writes]
    assert [each.status for each in entries] == [201, 200, 302, 302, 200, None, None, None]


def test_retention_deletes_nothing_while_the_log_takes_no_entry(keep):  # noqa: F811
    old = aged(100)
    before = files_of(old)
    for days in ({"originals": 30}, {"copies": 30}):
        with without_a_log(), pytest.raises(DatabaseError):
            keep(**days)
    assert files_of(old) == before


@pytest.mark.slow
@pytest.mark.parametrize("route", ["sweep", "api:upload"])
def test_whoever_finishes_an_upload_enters_its_video(api, route):
    url = start(api, content := drawn_video())
    (path := Upload.objects.get().path).write_bytes(content)
    os.utime(path, (time.time() - 500,) * 2)
    resumable.tidy_uploads() if route == "sweep" else api.head(url, headers=TUS)
    entry = AccessEntry.objects.get(route=route)
    assert (entry.action, f"video {Video.objects.get().pk}" in entry.detail) == ("changed", True)


def test_an_entry_goes_with_a_lone_statement_that_fails():
    with access_log.command("first"):
        made = Site.objects.bulk_create([Site(name="A", key="a")])
    with access_log.command("second"):
        made.append(Site.objects.create(name="B"))
    with access_log.command("double"), pytest.raises(IntegrityError):
        Site.objects.create(name="B")
    assert list(Site.objects.order_by("pk")) == made
    assert [each.route for each in AccessEntry.objects.order_by("pk")] == ["first", "second"]


@pytest.mark.parametrize("kept", [[], ["Kept"]])
def test_an_entry_is_rolled_back_with_its_write_and_comes_again_with_the_next(kept):
    with access_log.command("both"), transaction.atomic():
        with suppress(ZeroDivisionError), transaction.atomic():
            Site.objects.create(name="Undone")
            raise ZeroDivisionError
        for name in kept:
            Site.objects.create(name=name)
    assert Site.objects.count() == AccessEntry.objects.count() == len(kept)


def test_a_crash_after_the_commit_is_entered_as_the_change_that_it_was(api, monkeypatch):
    monkeypatch.setattr("colonoq_web.api.procedures.Response", None)
    api.raise_request_exception = False
    api.delete(f"/api/v1/procedures/{factories.procedure().pk}/")
    assert not Procedure.objects.exists()
    assert list(AccessEntry.objects.values_list("action", "status")) == [("deleted", 500)]
