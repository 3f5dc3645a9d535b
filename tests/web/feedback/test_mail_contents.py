from datetime import timedelta
from html import unescape

import pytest
from django.core import serializers
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from colonoq_web.accounts.models import AccessEntry, User
from colonoq_web.audit.advice.suggestion import suggestion_for
from colonoq_web.audit.periods import presets
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoffs.signing import sign_off
from colonoq_web.feedback import disputes
from colonoq_web.feedback.mail import outbox, schedule
from colonoq_web.feedback.models import Message
from colonoq_web.procedures.models import Physician, Procedure
from tests.mail_server import links_in
from tests.web import factories

PASSWORD = "correct horse battery"


def sweep():
    schedule.queue_regular_mail()
    outbox.send_due_mail()


def add_on_the_page(admin, **fields):
    usual = {"username": "new", "role": "manager", "sites": factories.site().pk, "is_active": "on"}
    return factories.signed_in(admin).post(reverse("new-user"), usual | fields, follow=True)


def test_a_physician_gets_one_suggestion_a_month_and_no_figure(
    server, add_physician, manager, pass_time
):
    anna = add_physician("anna", 120, cecum_reached=False, polyps=0, indication="screening")
    procedure, period = Procedure.objects.first(), presets()["Last 12 months"]
    raised = disputes.raise_dispute(user=anna, procedure=procedure, about="other", note="Secret")
    disputes.decline(user=manager, dispute=raised, reason="Secret")
    raised.closed_at -= timedelta(days=20)
    raised.save()
    sweep()
    sweep()
    [message] = server.received
    suggestion = suggestion_for(Selection(anna, *period, physician=anna.physician))
    assert suggestion.asks_for_a_change
    assert suggestion.action in (text := message.get_content())
    assert "answered 1 of your disputes" in text
    private = ("Secret", "R-", "%", "120", "Dr Anna", "North", str(procedure.performed_on))
    assert [each for each in private if each in text + message["Subject"]] == []

    anna.set_password(PASSWORD)
    anna.save()
    phone, link = Client(), links_in(message)[0]
    assert link.endswith(f"?from={period.first_day}&to={period.last_day}")
    asked = phone.get(link, follow=True)
    sign_in = {"username": "anna", "password": PASSWORD, "next": asked.context["next"]}
    opened = phone.post(reverse("sign-in"), sign_in, follow=True)
    assert opened.wsgi_request.build_absolute_uri() == link
    assert suggestion.action in unescape(opened.text)

    pass_time(days=31)
    sweep()
    assert len({each["Subject"] for each in server.received}) == len(server.received) == 2


def test_without_a_change_to_suggest_the_message_only_invites(server, anna):
    sweep()
    assert "One thing" not in (text := server.received[0].get_content())
    assert "See your figures" in text


def test_a_physician_without_procedures_gets_nothing_until_some_arrive(server, add_physician):
    add_physician("anna", 0)
    sweep()
    assert not Message.objects.exists()
    factories.procedure(by="Dr Anna", performed_on=timezone.localdate() - timedelta(days=40))
    sweep()
    assert len(server.received) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda: User.objects.update(is_active=False),
        lambda: User.objects.update(email=""),
        lambda: User.objects.update(role="uploader"),
        lambda: User.objects.update(wants_regular_mail=False),
        lambda: User.objects.get().sites.clear(),
        lambda: Physician.objects.update(user=None),
    ],
)
def test_whoever_is_no_longer_entitled_when_it_is_sent_gets_nothing(server, anna, change):
    schedule.queue_regular_mail()
    change()
    sweep()
    assert (server.received, Message.objects.get().state) == ([], "dropped")


def test_a_manager_gets_a_digest_of_their_own_sites_in_a_week_when_something_waits(
    server, manager, anna, pass_time
):
    User.objects.filter(pk=anna.pk).update(email="")
    for user in (manager, factories.user("manager", "South"), factories.user("uploader", "North")):
        User.objects.filter(pk=user.pk).update(email=f"{user.pk}@hospital.example")
    sweep()
    assert not Message.objects.exists()

    disputes.raise_dispute(
        user=anna, procedure=Procedure.objects.get(), about="other", note="Secret"
    )
    for _ in range(2):
        factories.analysed_video(factories.site(), "G", name="Secret.mp4")
    sweep()
    pass_time(days=2)
    sweep()
    assert server.recipients == [f"{manager.pk}@hospital.example"]
    text = server.received[0].get_content()
    assert "- 2 videos" in text
    assert "- 1 dispute" in text
    assert [each for each in ("Secret", "Anna", "R-", "overdue") if each in text] == []
    pass_time(days=5)
    sweep()
    assert len(server.received) == 2


def test_an_overdue_follow_up_is_reason_enough_for_a_digest(server, manager, pages):
    User.objects.update(email="manager@hospital.example")
    today = timezone.localdate()
    factories.procedures(120, polyps=0, age=60, performed_on=today - timedelta(days=100))
    audit = sign_off(Selection(manager, *presets()["Last 12 months"]), title="Secret")
    assert audit.flags.update(due_on=today - timedelta(days=1), owner=manager)
    sweep()
    [message] = server.received
    assert "overdue" in (text := message.get_content())
    assert [each for each in ("Secret", "Dr A", "Waiting") if each in text] == []
    assert "Dr A" in pages.get(links_in(message)[0]).text


def test_a_user_turns_the_regular_messages_off_and_on(server, anna, admin):
    phone = factories.signed_in(anna)
    phone.post(reverse("mail-preferences"))
    sweep()
    assert not Message.objects.exists()
    shown = factories.signed_in(admin).get(reverse("mail"))
    assert [*shown.context["opted_out"], *shown.context["without_address"]] == [anna, admin]
    phone.post(reverse("mail-preferences"), {"wanted": "on"})
    sweep()
    assert links_in(server.received[0])[-1].endswith(reverse("mail-preferences"))


def test_a_new_user_chooses_a_password_by_a_link_that_is_stored_nowhere(server, admin):
    name = "Zoë O'Neil <x>\r\nBcc: x@other.example"
    added = add_on_the_page(admin, username=name, email="New@hospital.example")
    assert "being mailed to new@hospital.example" in added.text
    sweep()
    [message] = server.received
    assert (server.recipients, message["Bcc"]) == (["new@hospital.example"], None)
    assert "Zoë O'Neil <x> Bcc" in message.get_content()
    link = links_in(message)[0]
    stored = serializers.serialize("json", [*Message.objects.all(), *AccessEntry.objects.all()])
    assert link.split("/")[-2] not in stored + added.text

    visitor = Client()
    visitor.post(visitor.get(link).url, {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert User.objects.get(email="new@hospital.example").check_password(PASSWORD)


def test_a_link_that_the_server_quotes_is_not_stored(server, admin):
    server.final_reply = "554 Blocked for <{links}>"
    add_on_the_page(admin, email="new@hospital.example")
    sweep()
    assert "554 Blocked for (hidden)" in Message.objects.get().cause


def test_a_mailed_link_does_not_end_one_that_the_admin_has_made(server, admin):
    add_on_the_page(admin, email="new@hospital.example")
    address = reverse("password-link", args=[User.objects.get(username="new").pk])
    by_hand = factories.signed_in(admin).post(address).context["secret"]
    sweep()
    for link in (by_hand, links_in(server.received[0])[0]):
        assert Client().get(link, follow=True).context["validlink"]


def test_correcting_an_address_ends_the_link_that_went_astray(server, admin):
    add_on_the_page(admin, email="typo@hospital.example")
    sweep()
    user, pages = User.objects.get(username="new"), factories.signed_in(admin)
    fields = {
        "username": "new",
        "role": "admin",
        "is_active": "on",
        "email": "new@hospital.example",
    }
    pages.post(reverse("edit-user", args=[user.pk]), fields)
    pages.post(reverse("mail-link", args=[user.pk]))  # It replaces the one that waits.
    sweep()
    opened = [Client().get(links_in(each)[0], follow=True) for each in server.received]
    assert [each.context["validlink"] for each in opened] == [False, True]


def test_with_single_sign_on_a_new_user_gets_no_password_link(server, admin, settings):
    settings.OIDC_ISSUER = "http://127.0.0.1"
    add_on_the_page(admin, email="new@hospital.example")
    sweep()
    assert links_in(server.received[0]) == ["http://testserver/sign-in/"]


def test_without_mail_the_admin_is_shown_the_link(admin):
    assert "/password/" in add_on_the_page(admin, email="new@hospital.example").context["secret"]
    assert not Message.objects.exists()
    assert "Mail is off" in factories.signed_in(admin).get(reverse("mail")).text
