"""Ways to get in, other than single sign-on: one-time links, passwords' lockout, and API tokens.

One-time links stand in for default and emailed passwords. django-axes does the lockout.
"""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.core import signing
from django.db import transaction
from django.db.models import F, Sum
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.http import urlsafe_base64_encode
from knox.models import AuthToken

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Role

_SETUP_SALT = "first-admin"
_SETUP_LIFETIME = timedelta(days=1)

DEFAULT_DAYS, MOST_DAYS = 365, 730
_SHOWN_CHARACTERS = 8


def needs_first_admin() -> bool:
    admins = User.objects.filter(role=Role.ADMIN)
    return not admins.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX, identity=None).exists()


def setup_path() -> str:
    return reverse("setup", args=[signing.dumps("", salt=_SETUP_SALT)])


def setup_is_open(token: str) -> bool:
    try:
        signing.loads(token, salt=_SETUP_SALT, max_age=_SETUP_LIFETIME)
    except signing.BadSignature:
        return False
    return needs_first_admin()


class _PasswordTokens(PasswordResetTokenGenerator):
    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        usual, generation = super()._make_hash_value(user, timestamp), user.link_generation
        return f"{generation}:{usual}" if generation else usual


password_tokens = _PasswordTokens()


@transaction.atomic
def password_path(user: User) -> str:
    """Where the user chooses a password. It works once, for three days, and ends earlier links."""
    User.objects.filter(pk=user.pk).update(link_generation=F("link_generation") + 1)
    return current_password_path(user)


def current_password_path(user: User) -> str:
    """One more link, which ends none: a mail that is tried again must not spoil an admin's."""
    token = password_tokens.make_token(User.objects.get(pk=user.pk))
    return reverse("choose-password", args=[urlsafe_base64_encode(str(user.pk).encode()), token])


def counted_by(request: HttpRequest, credentials: Any = None) -> list[str]:
    """Failures count by name alone: an address can be forged, and a hospital may share one."""
    return ["username"]


def typed_name(request: HttpRequest, credentials: dict[str, Any] | None = None) -> str | None:
    """Every spelling counts against one user, and signing in clears no namesake's count."""
    if not (name := (credentials or {}).get("username")):
        return None
    user = User.objects.named(name)
    return _lockout_key(user.username if user else name_key(name))


def locked_among(users: Iterable[User]) -> list[User]:
    recent = AccessAttempt.objects.filter(
        attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME
    )
    failures = dict(recent.order_by().values_list("username").annotate(Sum("failures_since_start")))
    return [
        u for u in users if failures.get(_lockout_key(u.username), 0) >= settings.AXES_FAILURE_LIMIT
    ]


def unlock(user: User) -> None:
    AccessAttempt.objects.filter(username=_lockout_key(user.username)).delete()


def _lockout_key(name: str) -> str:
    """Hashed, because people type their password into the wrong field."""
    return salted_hmac("lockout", name, algorithm="sha256").hexdigest()


@transaction.atomic
def create_token(user: User, days: int = DEFAULT_DAYS) -> str:
    """A new API token with the user's rights. Only its hash is stored."""
    _, token = AuthToken.objects.create(user=user, expiry=timedelta(days=days))
    access_log.note(f"made {token_label(token)} for {user}", action=Action.CHANGED)
    return str(token)


def token_label(token_or_key: str) -> str:
    """Enough to tell tokens apart, and far too little to use one."""
    return f"token {token_or_key[:_SHOWN_CHARACTERS]}"
