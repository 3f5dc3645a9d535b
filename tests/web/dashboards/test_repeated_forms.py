"""A double click or a reload carries a form out once, and leads where the first request led."""

import copy
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.utils import timezone
from knox.models import AuthToken

from colonoq_web.accounts.models import AccessEntry, Action, SentForm
from colonoq_web.accounts.sign_in import password_path
from colonoq_web.audit.models import FrozenAudit
from colonoq_web.dashboards.admin_pages import users
from colonoq_web.dashboards.common import forms
from colonoq_web.procedures.models import Procedure
from tests.web import factories

PERIOD = {"from": "2026-03-01", "to": "2026-03-31", "title": "March"}


@pytest.fixture
def browser(admin):
    client = Client(enforce_csrf_checks=True)
    client.force_login(admin)
    return client


def filled_in(browser, url, **fields):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(url).text)[1]
    return {"csrfmiddlewaretoken": token, **fields}


def secret_in(response):
    return re.search(r'id="secret"[^>]*>([^<]+)<', response.text)[1]


def said(response):
    return [str(message) for message in response.context["messages"]]


@pytest.mark.parametrize("first_was_followed", [True, False])
def test_a_double_click_freezes_once_and_says_so_once(browser, first_was_followed):
    factories.procedure()
    form = filled_in(browser, "/audits/", **PERIOD)
    browser.post("/audits/", form, follow=first_was_followed)
    again = browser.post("/audits/", form, follow=True)
    assert again.redirect_chain == [(FrozenAudit.objects.get().get_absolute_url(), 302)]
    assert said(again) == ["Signed off. Later edits will not change these figures."]
    posts = AccessEntry.objects.filter(method="POST").order_by("pk")
    assert [entry.action for entry in posts] == [Action.CHANGED, Action.SUBMITTED]


def test_other_content_or_a_fresh_page_is_another_form(browser):
    factories.procedure()
    form = filled_in(browser, "/audits/", **PERIOD)
    for each in (form, {**form, "title": "Again"}, filled_in(browser, "/audits/", **PERIOD), form):
        browser.post("/audits/", each)
    assert sorted(FrozenAudit.objects.values_list("title", flat=True)) == ["Again", *["March"] * 2]


def test_a_refused_form_works_once_its_cause_is_gone(browser):
    form = filled_in(browser, "/audits/", **PERIOD)
    assert "no procedures in this period" in browser.post("/audits/", form).text
    procedure = factories.procedure()
    assert browser.post("/audits/", form).url == FrozenAudit.objects.get().get_absolute_url()

    delete = f"/admin/sites/{factories.site('South').pk}/delete/"
    Procedure.objects.update(site=factories.site("South"))
    assert "alert-danger" in browser.post(delete, form, follow=True).text
    procedure.delete()
    assert "alert-success" in browser.post(delete, form, follow=True).text
    assert "alert-success" in browser.post(delete, form, follow=True).text  # and not a 404


def test_a_scripts_form_gets_the_procedure_that_it_made(browser):
    factories.site()
    fields = {"site": "North", "physician": "Dr Z", "performed_on": "2026-03-02", "reference": "7"}
    form, url = filled_in(browser, "/procedures/new/", **fields), "/procedures/new/"
    answers = [browser.post(url, form, headers={"Accept": "application/json"}) for _ in range(2)]
    made = (201, Procedure.objects.get().pk)
    assert [(each.status_code, each.json()["id"]) for each in answers] == [made, made]


def test_another_file_under_the_same_name_is_another_form(browser):
    procedure = factories.procedure("G" * 20, reference="7")
    form = filled_in(browser, "/marks/import/", site=procedure.site_id)
    for start in (2, 2, 9):
        table = f"site,reference,kind,start,end\nNorth,7,polyp,0:0{start},0:1{start}\n"
        file = SimpleUploadedFile("marks.csv", table.encode())
        assert browser.post("/marks/import/", {**form, "file": file}).status_code == 302
    posts = AccessEntry.objects.filter(method="POST").order_by("pk")
    assert [entry.action for entry in posts] == [Action.CHANGED, Action.SUBMITTED, Action.CHANGED]


def test_a_password_chosen_twice_leads_to_the_sign_in(client, manager):
    url = client.get(password_path(manager)).url
    form = filled_in(client, url, new_password1="a long password", new_password2="a long password")
    assert [client.post(url, form).url for _ in range(2)] == ["/sign-in/"] * 2


def test_a_secret_survives_a_double_click_but_is_neither_stored_nor_shown_later(
    browser, admin, monkeypatch
):
    url = "/admin/tokens/"
    form = filled_in(browser, url, user=admin.pk)
    secret = secret_in(browser.post(url, form))
    assert secret_in(browser.post(url, form)) == secret
    sessions = [SessionStore().decode(each.session_data) for each in Session.objects.all()]
    stored = str([*SentForm.objects.values(), *AccessEntry.objects.values(), *sessions])
    assert secret not in stored
    assert form["csrfmiddlewaretoken"] not in stored

    monkeypatch.setattr(forms, "_DOUBLE_CLICK_S", 0)
    later = browser.post(url, form).text
    assert ("already sent" in later, secret in later) == (True, False)
    browser.post("/sign-out/", form)
    assert browser.post(url, form).url.startswith("/sign-in/")
    assert AuthToken.objects.count() == 1


def test_a_late_repeat_says_so_and_one_whose_server_died_is_not_run_again(browser, monkeypatch):
    monkeypatch.setattr(forms, "_DOUBLE_CLICK_S", 0)
    factories.procedure()
    form = filled_in(browser, "/audits/", **PERIOD)
    browser.post("/audits/", form, follow=True)
    assert "already been sent" in said(browser.post("/audits/", form, follow=True))[0]
    SentForm.objects.update(sealed_answer="", sent_at=timezone.now() - timedelta(days=8))
    assert browser.post("/audits/", form).status_code == 409
    assert FrozenAudit.objects.count() == 1
    browser.post("/audits/", {**form, "title": "Again"})
    assert SentForm.objects.get().sealed_answer  # The old row has gone.


@pytest.mark.django_db(transaction=True)
@pytest.mark.usefixtures("_profiles_put_back")
def test_requests_at_once_wait_for_the_first(browser, admin, monkeypatch):
    form = filled_in(browser, "/admin/tokens/", user=admin.pk)
    waiting, create_token, sleep = threading.Event(), users.create_token, forms.time.sleep

    def create_once_another_waits(*arguments):
        assert waiting.wait(30)
        return create_token(*arguments)

    def send(_):
        twin = Client(enforce_csrf_checks=True)
        twin.cookies = copy.deepcopy(browser.cookies)
        try:
            return secret_in(twin.post("/admin/tokens/", form))
        finally:
            connection.close()

    monkeypatch.setattr(users, "create_token", create_once_another_waits)
    monkeypatch.setattr(forms.time, "sleep", lambda s: waiting.set() or sleep(s))
    with ThreadPoolExecutor(4) as pool:
        [secret] = set(pool.map(send, range(4)))
    assert secret.startswith(AuthToken.objects.get().token_key)
