"""Every setting, read from the environment here alone.

Importing this creates nothing, so commands that need no server use its constants too.
`settings.py` turns `ServerSettings` into Django's.
`inference` stands alone, and reads its two in `inference/machine.py`.
docs/administrators/installation.md, access.md and mail.md describe them all.
"""

import os
import re
import secrets
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import formataddr, getaddresses
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_data_path

LOOPBACK_HOSTS = ("127.0.0.1", "localhost")
# A file in a demo's data folder. It goes with the data, so no variable can mislabel real figures.
SIMULATED_MARKER = "simulated"
# Not for users: it gives a worker's processes one name.
WORKER_NAME_VARIABLE = "COLONOQ_WORKER_NAME"
# Nor this: it tells the services of `colonoq up` where its web server listens.
LOCAL_URL_VARIABLE = "COLONOQ_LOCAL_URL"
_USUAL_FRAMES, _MOST_FRAMES = 16, 200


def _folder(name: str) -> Path | None:
    value = os.environ.get(name)
    return Path(value).expanduser().resolve() if value else None


def _positive(name: str, default: float) -> float:
    try:
        value = float(os.environ.get(name) or default)
    except ValueError:
        value = 0
    if not 0 < value < float("inf"):
        print(f"{name} must be a number above zero, such as {default:g}.", file=sys.stderr)
        raise SystemExit(2)
    return value


def _days(name: str) -> float | None:
    """None is for ever. Zero is refused, since people write it for "never" and for "at once"."""
    return min(_positive(name, 90), 100 * 365) if os.environ.get(name) else None


DATA_DIR = _folder("COLONOQ_DATA_DIR") or user_data_path("colonoq")
WEIGHTS_DIR = _folder("COLONOQ_WEIGHTS_DIR")

MAX_VIDEO_BYTES = int(_positive("COLONOQ_MAX_VIDEO_GB", 100) * 1e9)
MAX_VIDEO_S = _positive("COLONOQ_MAX_VIDEO_HOURS", 4) * 3600
MAX_VIDEO_PIXELS = int(_positive("COLONOQ_MAX_VIDEO_MEGAPIXELS", 36) * 1e6)
MIN_FREE_BYTES = int(_positive("COLONOQ_MIN_FREE_GB", 1) * 1e9)

TIMING_LIMIT_S = _positive("COLONOQ_TIMING_LIMIT_S", 60)

JOB_LEASE_S = _positive("COLONOQ_JOB_LEASE_S", 30)
JOB_STALL_S = _positive("COLONOQ_JOB_STALL_S", 600)

KEEP_ORIGINALS_DAYS = _days("COLONOQ_KEEP_ORIGINALS_DAYS")
KEEP_REVIEW_COPIES_DAYS = _days("COLONOQ_KEEP_REVIEW_COPIES_DAYS")

METRICS_TOKEN = os.environ.get("COLONOQ_METRICS_TOKEN", "")


@dataclass(frozen=True)
class MailSettings:
    host: str
    port: int
    encryption: str  # "tls" for STARTTLS, "ssl" for TLS from the start, or none
    user: str
    password: str = field(repr=False)
    sender: str
    links_start: str

    def __str__(self) -> str:
        how = {"tls": "with STARTTLS", "ssl": "with TLS"}.get(self.encryption, "not encrypted")
        return f"{self.host}:{self.port}, {how}"


def mail_settings(public_url: str) -> MailSettings | None:
    """Its errors quote nothing of EMAIL_URL, which may hold a password in any part."""
    from environ import Env

    if not (url := os.environ.get("EMAIL_URL", "").strip()):
        return None
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("smtp", "smtp+tls", "smtps", "smtp+ssl"):
            raise SystemExit("EMAIL_URL must start with smtp://, smtp+tls:// or smtp+ssl://.")
        given = Env.email_url_config(url)
        host = (given["EMAIL_HOST"] or "").encode("idna").decode()
        beyond_the_port = parts.path.strip("/") or parts.query or parts.fragment
        if beyond_the_port or parts.port == 0 or not re.fullmatch(r"[\w.:-]+", host):
            raise ValueError
    except ValueError:
        raise SystemExit(
            "EMAIL_URL must look like smtp+tls://user:password@host:587, with nothing after the "
            "port. In the user and password, write / as %2F, ? as %3F, # as %23 and % as %25."
        ) from None
    user, password = given["EMAIL_HOST_USER"] or "", given["EMAIL_HOST_PASSWORD"] or ""
    if bool(user) != bool(password) or not (user + password).isascii():
        raise SystemExit("EMAIL_URL needs both a user and a password, in ASCII, or neither.")
    encryption = "tls" if "EMAIL_USE_TLS" in given else "ssl" if "EMAIL_USE_SSL" in given else ""
    port = parts.port or {"tls": 587, "ssl": 465}.get(encryption, 25)
    start = public_url or os.environ.get(LOCAL_URL_VARIABLE) or "http://127.0.0.1:8000"
    return MailSettings(host, port, encryption, user, password, _sender(user, start), start)


def _sender(smtp_user: str, links_start: str) -> str:
    an_address = re.compile(r"[\w.+'-]+@[\w.-]+", re.ASCII).fullmatch
    if not (given := os.environ.get("COLONOQ_EMAIL_FROM", "").strip()):
        host = urlsplit(links_start).hostname or ""
        domain = host if re.fullmatch(r"[a-z0-9.-]*[a-z]", host) else "localhost"
        return formataddr(("ColonoQ", smtp_user if an_address(smtp_user) else f"colonoq@{domain}"))
    (name, address), *more = getaddresses([given]) or [("", "")]
    if more or not (given.isprintable() and an_address(address)):
        raise SystemExit("COLONOQ_EMAIL_FROM must be one address, such as audit@hospital.example.")
    return formataddr((name or "ColonoQ", address))


class ServerSettings:
    """Read when Django starts, so that a wrong one stops no command that does without Django."""

    def __init__(self) -> None:
        from environ import Env

        env = Env()

        def number(name: str, default: float, least: float, most: float) -> float:
            with suppress(ValueError):
                if least <= (value := float(env.str(name, "") or default)) <= most:
                    return value
            raise SystemExit(f"{name} must be a number from {least:g} to {most:g}.")

        self.public_url: str = env.str("COLONOQ_URL", "").rstrip("/")
        self.proxies = int(number("COLONOQ_PROXIES", 0, least=0, most=10))
        self.database = env.db("DATABASE_URL") if env.str("DATABASE_URL", "") else None
        self.redis_url: str = env.str("REDIS_URL", "")
        self.mail = mail_settings(self.public_url)
        self.idle_minutes = number("COLONOQ_IDLE_MINUTES", 30, least=0.05, most=1440)
        self.api_requests_per_minute = int(
            number("COLONOQ_API_REQUESTS_PER_MINUTE", 3000, least=1, most=1e9)
        )
        frames_per_withdrawal()  # A wrong value stops the start, and not some later score.

        self.oidc_issuer: str = env.str("COLONOQ_OIDC_ISSUER", "")
        self.oidc_client_id: str = env.str("COLONOQ_OIDC_CLIENT_ID", "")
        # Not through django-environ, which reads a leading $ as the name of another variable.
        self.oidc_client_secret = os.environ.get("COLONOQ_OIDC_CLIENT_SECRET", "")
        if self.oidc_issuer:
            if not (self.oidc_client_id and self.oidc_client_secret):
                raise SystemExit(
                    "Single sign-on needs COLONOQ_OIDC_CLIENT_ID and COLONOQ_OIDC_CLIENT_SECRET."
                )
            issuer = urlsplit(self.oidc_issuer)
            if issuer.scheme != "https" and issuer.hostname not in LOOPBACK_HOSTS:
                raise SystemExit("COLONOQ_OIDC_ISSUER must start with https://.")


def secret_key(data_dir: Path) -> str:
    """COLONOQ_SECRET_KEY, or else the installation's own, which is made on first use."""
    from environ import Env
    from filelock import FileLock

    if given := Env().str("COLONOQ_SECRET_KEY", ""):
        return str(given)
    path = data_dir / "secret-key"
    # Several processes start at once, and all must end up with the same key.
    with FileLock(data_dir / "secret-key.lock"):
        if not path.exists() or not path.stat().st_size:
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(50))
        return path.read_text().strip()


def frames_per_withdrawal() -> int:
    """How many are segmented. 0 turns segmentation off."""
    name = "COLONOQ_SEGMENTED_FRAMES"
    text = os.environ.get(name, "").strip() or str(_USUAL_FRAMES)
    if text not in map(str, range(_MOST_FRAMES + 1)):
        raise SystemExit(f"{name} must be a whole number from 0 to {_MOST_FRAMES}.")
    return int(text)


def chosen_time_zone() -> str:
    return os.environ.get("COLONOQ_TIME_ZONE", "")


def machine_time_zone() -> str:
    """A zone's name or a file's path, if TZ gives either."""
    return os.environ.get("TZ", "").removeprefix(":")


def worker_name() -> str:
    return os.environ.get(WORKER_NAME_VARIABLE) or f"{socket.gethostname()}:{os.getpid()}"
