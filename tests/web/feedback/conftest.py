from datetime import timedelta

import pytest
from django.utils import timezone

from colonoq_web import environment
from colonoq_web.procedures.directory import link_physician
from tests.mail_server import MailServer
from tests.web import factories


@pytest.fixture
def use_mail(settings, monkeypatch):
    def use(url):
        monkeypatch.setenv("EMAIL_URL", url)
        settings.MAIL = environment.mail_settings("http://testserver")

    return use


@pytest.fixture
def server(use_mail):
    with MailServer() as started:
        use_mail(started.url)
        yield started


@pytest.fixture
def add_physician():
    """A user with an address, and procedures in the last month."""

    def add(name, procedures=1, **fields):
        user = factories.user("physician", "North", name=name)
        user.email = f"{name}@hospital.example"
        user.save()
        link_physician(user, factories.physician(f"Dr {name.title()}"))
        last_month = timezone.localdate().replace(day=1) - timedelta(days=9)
        factories.procedures(procedures, by=user.physician.name, performed_on=last_month, **fields)
        return user

    return add


@pytest.fixture
def anna(add_physician):
    return add_physician("anna")


@pytest.fixture
def pass_time(monkeypatch):
    def move(**how_long):
        before = timezone.now
        monkeypatch.setattr(timezone, "now", lambda: before() + timedelta(**how_long))

    return move


@pytest.fixture(autouse=True)
def _on_a_tuesday_in_mid_month(pass_time):
    """So that no test runs into the next week or month. It is ahead, as rows' defaults are not."""
    day = timezone.localdate() + timedelta(days=1)
    while day.weekday() != 1 or not 8 <= day.day <= 14:
        day += timedelta(days=1)
    pass_time(days=(day - timezone.localdate()).days)
