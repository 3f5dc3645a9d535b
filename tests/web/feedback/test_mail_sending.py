"""tests/system/test_mail.py kills real processes in the middle of a message."""

import ssl
import threading
from datetime import timedelta

import pytest
import trustme
from django.db import connection
from django.urls import reverse
from django.utils import timezone

from colonoq_web import environment
from colonoq_web.feedback.mail import outbox, schedule, smtp
from colonoq_web.feedback.models import Message
from colonoq_web.operations import checks
from tests.mail_server import MailServer
from tests.servers import free_port
from tests.web import factories

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


def sweep():
    schedule.queue_regular_mail()
    outbox.send_due_mail()


def states():
    return [each.state for each in Message.objects.order_by("pk")]


@pytest.fixture
def admins_pages(admin):
    return factories.signed_in(admin)


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    def issue(host):
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(host).configure_cert(context)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        return context

    return issue


@pytest.mark.parametrize(("scheme", "option"), [("tls", "tls_context"), ("ssl", "ssl_context")])
def test_it_signs_in_over_tls(use_mail, certificate, anna, scheme, option):
    options = {option: certificate("127.0.0.1"), "auth_require_tls": scheme == "tls"}
    with MailServer(login=("me@hospital.example", "$p/ss+#"), **options) as server:
        use_mail(f"smtp+{scheme}://me%40hospital.example:$p%2Fss+%23@127.0.0.1:{server.port}")
        sweep()
    assert (server.logins, server.recipients) == (1, [anna.email])
    assert server.received[0]["From"] == "ColonoQ <me@hospital.example>"


@pytest.mark.parametrize("fault", ["certificate verify failed", "STARTTLS extension not supported"])
def test_nothing_is_sent_without_the_tls_that_was_asked_for(use_mail, certificate, anna, fault):
    context = certificate("another.example") if "certificate" in fault else None
    with MailServer(login=("me", "hunter2"), tls_context=context) as server:
        use_mail(f"smtp+tls://me:hunter2@127.0.0.1:{server.port}")
        sweep()
    assert (server.logins, server.received) == (0, [])
    assert fault in Message.objects.get().cause


def test_a_wrong_password_is_tried_for_one_message_and_never_shown(
    use_mail, anna, add_physician, admins_pages, caplog, settings
):
    add_physician("ben")
    with MailServer(login=("me", "right"), auth_exclude_mechanism=["LOGIN"]) as server:
        use_mail(f"smtp://me:hunter2@127.0.0.1:{server.port}")
        sweep()
        assert (server.logins, states()) == (1, ["queued", "queued"])
        found = [*checks._mail_server(), *checks._unsent_mail()]
    shown = admins_pages.get(reverse("mail")).text
    assert "2 messages have met a problem" in shown
    assert "refused the user name or password" in shown
    assert [each.level for each in found] == ["PROBLEM", "warning", "warning"]
    ours = [each.getMessage() for each in caplog.records if each.name.startswith("colonoq")]
    assert "hunter2" not in f"{shown} {found} {ours} {settings.MAIL!r}"


def test_while_the_server_is_down_the_waits_grow_and_then_it_goes_once(use_mail, anna, pass_time):
    use_mail(f"smtp://127.0.0.1:{(port := free_port())}")
    waits = []
    for _ in range(9):
        sweep()
        sweep()
        waits.append(round((Message.objects.get().due_at - timezone.now()) / timedelta(seconds=30)))
        pass_time(seconds=30 * waits[-1] + 1)
    assert waits == [1, 2, 4, 8, 16, 32, 64, 120, 120]
    with MailServer(port=port) as server:
        sweep()
        sweep()
    assert (server.recipients, states()) == ([anna.email], ["sent"])


def test_a_message_that_is_put_off_goes_later_and_a_refused_one_waits_for_the_admin(
    server, anna, add_physician, pass_time, admins_pages
):
    ben, cy = add_physician("ben"), add_physician("cy")
    server.refusals = {anna.email: "451 Try later", ben.email: "550 <b>No</b> such user"}
    sweep()
    assert states() == ["queued", "failed", "sent"]
    assert "550 &lt;b&gt;No&lt;/b&gt; such user" in admins_pages.get(reverse("mail")).text
    server.refusals = {}
    pass_time(minutes=1)
    sweep()
    assert server.recipients == [cy.email, anna.email]

    ben.email = "benjamin@hospital.example"
    ben.save()
    admins_pages.post(reverse("resend-messages"))
    sweep()
    assert server.recipients[2:] == [ben.email]


@pytest.mark.parametrize("fault", ["dropped", "silent"])
def test_a_message_that_may_have_gone_is_sent_again_only_by_the_admin(
    server, anna, pass_time, admins_pages, monkeypatch, fault
):
    with monkeypatch.context() as patch:
        if fault == "silent":
            server.holds_at, data = "DATA", smtp.smtplib.SMTP.data
            impatient = lambda self, text: self.sock.settimeout(0.5) or data(self, text)  # noqa: E731
            patch.setattr(smtp.smtplib.SMTP, "data", impatient)
        server.final_reply = None
        sweep()
    server.holds_at, server.final_reply = None, "250 OK"
    assert "May have been sent" in admins_pages.get(reverse("mail")).text
    admins_pages.post(reverse("resend-messages"))
    pass_time(minutes=10)
    sweep()
    assert (len(server.received), states()) == (1, ["unsure"])

    for _ in range(2):  # The second finds it sent.
        admins_pages.post(reverse("resend-message", args=[Message.objects.get().pk]))
        sweep()
    assert (len(server.received), states()) == (2, ["sent"])


def test_a_dismissed_problem_is_no_longer_one(server, anna, admins_pages):
    server.final_reply = "554 No"
    sweep()
    assert "1 message has met a problem" in admins_pages.get(reverse("mail")).text
    shown = admins_pages.post(
        reverse("dismiss-message", args=[anna.messages.get().pk]), follow=True
    )
    assert "no message has a problem" in shown.text


def test_a_process_that_was_taken_for_dead_does_not_send_as_well(
    server, anna, pass_time, monkeypatch
):
    letter_for = outbox.letter_for

    def overtaken(*given):
        monkeypatch.setattr(outbox, "letter_for", letter_for)
        pass_time(minutes=5)
        sweep()
        return letter_for(*given)

    monkeypatch.setattr(outbox, "letter_for", overtaken)
    sweep()
    assert (server.recipients, states()) == ([anna.email], ["sent"])


@pytest.mark.django_db(transaction=True)
@pytest.mark.usefixtures("_profiles_put_back")
def test_several_sweeps_at_once_send_each_message_once(server, add_physician):
    users = [add_physician(f"user{number}") for number in range(6)]
    together, ended = threading.Barrier(3), []

    def run():
        together.wait()
        try:
            ended.append(sweep())
        finally:
            connection.close()

    threads = [threading.Thread(target=run) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(ended) == 3
    assert sorted(server.recipients) == [each.email for each in users]


def test_months_without_mail_are_not_caught_up_on(server, anna, pass_time):
    schedule.queue_regular_mail()
    pass_time(days=92)
    sweep()
    assert (len(server.received), states()) == (1, ["dropped", "sent"])


def test_a_message_that_never_got_through_ends_as_failed(server, anna, pass_time):
    server.refusals = {anna.email: "452 Mailbox full"}
    sweep()
    pass_time(days=31)
    outbox.send_due_mail()
    assert states() == ["failed"]
    assert "Mailbox full" in Message.objects.troubled().get().cause


def test_a_restore_holds_back_what_may_have_been_sent_since(server, anna, add_physician, pass_time):
    schedule.queue_regular_mail()
    add_physician("ben")
    schedule.hold_back_after_restore()
    sweep()
    assert (server.received, states()) == ([], ["dropped", "dropped"])
    pass_time(days=31)
    sweep()
    assert len(server.received) == 2


def test_the_admin_sends_a_test_and_sees_how_it_went(server, admins_pages, anna, settings):
    def send(address):
        return admins_pages.post(reverse("mail"), {"address": address}, follow=True).text

    assert "has taken the test" in send("it@hospital.example")
    server.refusals = {"it@other.example": "550 Relaying denied"}
    assert "The test failed. The server refused the address: 550 Relay" in send("it@other.example")
    assert "valid email address" in send("it@hospital.example\nBcc: x@other.example")
    assert (server.recipients, states()) == (["it@hospital.example"], ["sent", "failed"])
    settings.MAIL = None
    assert "because EMAIL_URL is not set" in send("it@hospital.example")


def read(monkeypatch, url, sender="", public_url="https://colonoq.hospital.example"):
    monkeypatch.setenv("EMAIL_URL", url)
    monkeypatch.setenv("COLONOQ_EMAIL_FROM", sender)
    return environment.mail_settings(public_url)


@pytest.mark.parametrize(
    ("url", "described"),
    [
        ("", "None"),
        ("smtp://mail.example/", "mail.example:25, not encrypted"),
        ("smtp+tls://mail.example", "mail.example:587, with STARTTLS"),
        ("smtps://mail.example:2525", "mail.example:2525, with STARTTLS"),
        ("smtp+ssl://me:hunter2@mail.example", "mail.example:465, with TLS"),
    ],
)
def test_email_url_is_read(monkeypatch, url, described):
    assert str(read(monkeypatch, url)) == described


@pytest.mark.parametrize(
    "url",
    [
        *("mail.example", "hunter2://x", "consolemail://", "smtp://", "smtp://[hunter2"),
        *("smtp://me:hunter2", "smtp://me:hunter2/x@mail.example", "smtp://me:12#hunter2@x"),
        *("smtp://hunter2@mail.example", "smtp://me:hunter2é@x", "smtp://x:99999", "smtp://x:0"),
        *("smtp://me:hunter2@x?tls=True", "smtp://a..b", "smtp://a b"),
    ],
)
def test_a_bad_email_url_stops_the_start_and_is_not_quoted(monkeypatch, url):
    with pytest.raises(SystemExit, match=r"^EMAIL_URL") as stop:
        read(monkeypatch, url)
    assert "hunter2" not in str(stop.value)


def test_the_sender(monkeypatch):
    url = "smtp://mail.example"
    assert read(monkeypatch, url).sender == "ColonoQ <colonoq@colonoq.hospital.example>"
    assert read(monkeypatch, url, public_url="").sender == "ColonoQ <colonoq@localhost>"
    assert read(monkeypatch, url, "Audit <a@b.example>").sender == "Audit <a@b.example>"
    for bad in ("audit", "a@b.example, c@d.example", "a@b.example\nBcc: c@d.example"):
        with pytest.raises(SystemExit, match="COLONOQ_EMAIL_FROM"):
            read(monkeypatch, url, bad)
