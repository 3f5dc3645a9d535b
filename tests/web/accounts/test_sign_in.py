"""Throttling, idle sign-out, and the settings for https."""

import os
import subprocess
import sys
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.contrib.sessions.models import Session
from django.db.models import F
from django.test import Client

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.accounts.sign_in import password_path
from tests.shared_data import ROOT
from tests.web import factories

PASSWORD = "correct horse battery"


def with_password(name):
    user = factories.user("manager", "North", name=name)
    user.set_password(PASSWORD)
    user.save()
    return user


def sign_in(name, password=PASSWORD, **sent):
    return Client().post("/sign-in/", {"username": name, "password": password}, **sent).status_code


@pytest.fixture
def locked():
    user = with_password("anna")
    assert [sign_in("anna", "wrong") for _ in range(5)] == [200, 200, 200, 200, 429]
    return user


def test_a_lock_holds_from_every_address_and_for_every_spelling(locked):
    for number, name in enumerate(["anna", " Anna ", "\N{FULLWIDTH LATIN SMALL LETTER A}nna"]):
        headers = {"X-Forwarded-For": f"192.0.2.{number}", "User-Agent": str(number)}
        assert sign_in(name, headers=headers, REMOTE_ADDR=f"192.0.2.{number}") == 429


def test_a_name_signs_in_and_locks_in_any_letter_case():
    with_password("Anna")
    assert sign_in("aNNA") == 302
    assert [sign_in(name, "wrong") for name in ("anna", "ANNA", "Anna", "aNna", "annA")][-1] == 429
    assert set(AccessEntry.objects.values_list("username", flat=True)) == {"Anna"}


def test_a_lock_spares_colleagues_at_the_same_address(locked):
    with_password("ben")
    assert sign_in("ben") == 302


def test_a_lock_ends_by_itself_however_often_it_is_tried(locked):
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=14))
    assert sign_in("anna") == 429
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=2))
    assert sign_in("anna") == 302


def test_an_admin_sees_a_lock_and_lifts_it(locked, admin):
    admins = factories.signed_in(admin)
    assert "Locked" in admins.get("/admin/users/").text
    assert "Locked" not in admins.post(f"/admin/users/{locked.pk}/unlock/", follow=True).text
    assert sign_in("anna") == 302


def test_a_new_password_lifts_a_lock(locked):
    visitor, new = Client(), "another good password"
    form = {"new_password1": new, "new_password2": new}
    visitor.post(visitor.get(password_path(locked)).url, form)
    assert sign_in("anna", new) == 302


def test_a_name_that_is_nobodys_locks_alike_and_is_stored_nowhere():
    assert [sign_in(PASSWORD, "x") for _ in range(5)][-2:] == [200, 429]
    assert PASSWORD not in str([*AccessAttempt.objects.values(), *AccessEntry.objects.values()])
    assert AccessEntry.objects.filter(action="sign_in_failed", username="").count() == 5


def wait(minutes):
    Session.objects.update(expire_date=F("expire_date") - timedelta(minutes=minutes))


@pytest.mark.parametrize(
    ("method", "headers", "stays"),
    [
        ("GET", {}, True),
        ("GET", {"Sec-Fetch-Mode": "navigate"}, True),
        ("GET", {"ColonoQ-Poll": "1"}, False),
        ("GET", {"Sec-Fetch-Mode": "cors"}, False),
        ("PATCH", {"Sec-Fetch-Mode": "cors"}, True),  # as an upload's chunk is sent
    ],
)
def test_only_activity_puts_off_the_idle_sign_out(pages, method, headers, stays):
    wait(20)
    pages.generic(method, "/api/v1/procedures/", headers=headers)
    wait(20)
    assert pages.get("/procedures/").status_code == (200 if stays else 302)


def test_an_expired_session_cannot_be_revived(pages):
    wait(29)
    assert 50 < pages.get("/session/", headers={"ColonoQ-Poll": "1"}).json()["remaining_s"] <= 60
    wait(2)
    assert pages.post("/session/").json() == {"remaining_s": 0}
    assert pages.get("/api/v1/procedures/").status_code == 401


def test_https_is_enforced_except_on_this_machine(settings):
    settings.ALLOWED_HOSTS = ["q.example", "127.0.0.1"]
    settings.SECURE_SSL_REDIRECT, settings.SECURE_HSTS_SECONDS = True, 60
    with_password("anna")
    assert Client().get("/sign-in/", HTTP_HOST="q.example").url == "https://q.example/sign-in/"
    assert "Strict-Transport-Security" in Client().get("/", HTTP_HOST="q.example", secure=True)
    local = Client(HTTP_HOST="127.0.0.1:8000", enforce_csrf_checks=True)
    form = local.get("/sign-in/")
    assert "Strict-Transport-Security" not in form
    fields = {"username": "anna", "password": PASSWORD}
    headers = {"Origin": "http://127.0.0.1:8000", "X-CSRFToken": form.cookies["csrftoken"].value}
    assert local.post("/sign-in/", fields, headers=headers).url == "/"


@pytest.mark.slow
def test_the_deployment_check_is_clean(tmp_path):
    env = {"COLONOQ_URL": "https://q.example", "COLONOQ_DATA_DIR": str(tmp_path)}
    env["DJANGO_SETTINGS_MODULE"] = "colonoq_web.settings"
    command = [sys.executable, ROOT / "manage.py", "check", "--deploy"]
    checked = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert (checked.stdout + checked.stderr).strip().endswith("no issues (0 silenced).")
