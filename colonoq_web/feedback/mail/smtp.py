"""Handing one message to the mail server, and knowing afterwards whether it may have gone.

Django's backend raises the same errors before and after the point of no return, so this takes
smtplib's steps itself.
"""

import re
import smtplib
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid, parseaddr
from enum import Enum, auto
from urllib.parse import urlsplit

from django.core.mail.message import sanitize_address

from colonoq_web.environment import MailSettings

TIMEOUT_S = 30  # for each step
_LONGEST_CAUSE = 300


class Fault(Enum):
    SERVER = auto()  # Nothing went, and no other message would go now.
    FOR_NOW = auto()  # The server put this message off.
    FOR_GOOD = auto()  # The server refused it, and SMTP forbids asking again (RFC 5321, 4.2.1).
    UNKNOWN = auto()  # It may have been delivered.


class NotSentError(Exception):
    """The message is for the admin, and holds no secret."""

    def __init__(self, fault: Fault, cause: str) -> None:
        super().__init__(cause)
        self.fault = fault


def deliver(
    server: MailSettings, *, to: str, subject: str, body: str, last_check: Callable[[], None]
) -> None:
    """`last_check` is called just before the point of no return, and may raise to stop."""
    try:
        recipient = sanitize_address(to, "ascii")
    except ValueError:
        raise NotSentError(Fault.FOR_GOOD, "This is not an address that mail can reach.") from None
    sender = parseaddr(server.sender)[1]
    message = EmailMessage(SMTP)
    message["From"], message["To"], message["Subject"] = server.sender, recipient, subject
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=sender.rpartition("@")[2])
    message["Auto-Submitted"] = "auto-generated"  # No out-of-office replies.
    message.set_content(body, cte="7bit" if body.isascii() else "quoted-printable")
    with _connected(server) as smtp:
        with _step(server, "The server refused the sender", refused=Fault.SERVER):
            _expect_success(smtp.mail(sender))
        with _step(server, "The server refused the address"):
            _expect_success(smtp.rcpt(recipient))
        last_check()
        with _step(server, "The server refused the message", broken=Fault.UNKNOWN):
            _expect_success(smtp.data(message.as_bytes()))
        with suppress(OSError):
            smtp.quit()


@contextmanager
def _connected(server: MailSettings) -> Iterator[smtplib.SMTP]:
    place, name = (server.host, server.port), urlsplit(server.links_start).hostname
    name = f"[{name}]" if name and name.replace(".", "").isdigit() else name
    smtp: smtplib.SMTP
    with _step(server, "The server refused the connection", refused=Fault.SERVER):
        if server.encryption == "ssl":
            checked = ssl.create_default_context()
            smtp = smtplib.SMTP_SSL(*place, name, timeout=TIMEOUT_S, context=checked)
        else:
            smtp = smtplib.SMTP(*place, name, timeout=TIMEOUT_S)
    with closing(smtp):
        with _step(server, "The server refused the connection", refused=Fault.SERVER):
            if server.encryption == "tls":
                smtp.starttls(context=ssl.create_default_context())
            smtp.ehlo_or_helo_if_needed()
            if server.user:
                smtp.login(server.user, server.password)
        yield smtp


def check_connection(server: MailSettings) -> None:
    """Connects and signs in, and sends nothing."""
    with _connected(server) as smtp, suppress(OSError):
        smtp.quit()


def _expect_success(reply: tuple[int, bytes]) -> None:
    if not 200 <= reply[0] < 300:
        raise smtplib.SMTPResponseException(*reply)


@contextmanager
def _step(
    server: MailSettings, refusal: str, refused: Fault | None = None, broken: Fault = Fault.SERVER
) -> Iterator[None]:
    try:
        yield
    except smtplib.SMTPAuthenticationError as error:
        cause = f"The server refused the user name or password in EMAIL_URL ({error.smtp_code})."
        raise NotSentError(Fault.SERVER, cause) from None
    except smtplib.SMTPResponseException as error:
        reply = _without_secrets(server, error.smtp_error)
        if not 400 <= error.smtp_code < 600:
            raise NotSentError(broken, f"The server's answer is not SMTP: {reply}") from None
        fault = refused or (Fault.FOR_NOW if error.smtp_code < 500 else Fault.FOR_GOOD)
        raise NotSentError(fault, f"{refusal}: {error.smtp_code} {reply}") from None
    except OSError as error:  # smtplib's and ssl's errors are of this kind too.
        what = _without_secrets(server, error.strerror or str(error))
        if broken == Fault.UNKNOWN:
            cause = f"The server did not say whether it took the message: {what}"
        else:
            cause = f"The server at {server.host}:{server.port} cannot be used: {what}"
        raise NotSentError(broken, cause) from None


def _without_secrets(server: MailSettings, said: bytes | str) -> str:
    """A spam filter may quote the message's link, which can be one to choose a password."""
    text = said.decode(errors="replace") if isinstance(said, bytes) else said
    text = text.replace(server.password, "(hidden)") if server.password else text
    text = re.sub(r"\S*/password/\S*", "(hidden)", text)
    return "".join(filter(str.isprintable, " ".join(text.split())))[:_LONGEST_CAUSE]
