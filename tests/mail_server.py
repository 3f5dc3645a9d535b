"""A real SMTP server on loopback, which misbehaves when a test asks it to."""

import asyncio
import re
import threading
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.servers import free_port


class MailServer:
    def __init__(self, *, login=None, port=None, **options):
        self.port = port or free_port()
        self.received, self.recipients, self.logins = [], [], 0
        self.refusals = {}  # an address's reply to RCPT
        self.final_reply = "250 OK"  # None drops the connection instead
        self.holds_at = None  # "RCPT" or "DATA", where it keeps the client waiting
        self.is_holding = threading.Event()
        self._login = login
        if login:
            options = {"auth_require_tls": False, **options, "authenticator": self._authenticate}
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="mail.test", ready_timeout=60, **options
        )

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self.holds_at = None
        self._controller.stop()

    @property
    def url(self):
        return f"smtp://127.0.0.1:{self.port}"

    def _authenticate(self, _server, _session, _envelope, _mechanism, given):
        self.logins += 1
        is_right = (given.login.decode(), given.password.decode()) == self._login
        return AuthResult(success=is_right, handled=False)

    async def _hold(self, step):
        while self.holds_at == step:
            self.is_holding.set()
            await asyncio.sleep(0.02)

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        await self._hold("RCPT")
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, _session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        if self.final_reply and not self.final_reply.startswith("2"):
            return self.final_reply.format(links=" ".join(links_in(message)))
        self.received.append(message)
        self.recipients += envelope.rcpt_tos
        await self._hold("DATA")
        if self.final_reply is None:
            server.transport.abort()
        return self.final_reply or ""


def links_in(message):
    return re.findall(r"https?://\S+", message.get_content())
