"""What every request to the API must pass: its token, its role, the rate limit and its names.

settings.REST_FRAMEWORK applies these classes to every view.
"""

import logging
from collections.abc import Collection, Mapping
from datetime import timedelta
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from django.conf import settings
from django.db import Error as DatabaseError
from django.db.models import Case, F, When
from django.utils import timezone
from drf_spectacular.authentication import SessionScheme
from drf_spectacular.contrib.knox_auth_token import KnoxTokenScheme
from drf_spectacular.utils import OpenApiParameter
from knox.auth import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed, ParseError, ValidationError
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from colonoq_web.accounts.models import RequestCount, User
from colonoq_web.accounts.roles import Right

if TYPE_CHECKING:
    from rest_framework.views import APIView

logger = logging.getLogger(__name__)

_MINUTE = timedelta(minutes=1)

# Names that are taken although no description lists them.
_ALWAYS_IN_AN_ADDRESS = {"format"}
_ALWAYS_IN_A_BODY = {"csrfmiddlewaretoken"}
_OF_THE_DOCS_PAGE = {"script", "lang"}

# An error names this many unknown names at most, each cut to this length.
_MOST_NAMED = 50
_LONGEST_NAME = 100
_DEEPEST_NESTING = 20


def user_of(request: Request) -> User:
    return cast(User, request.user)


class BearerToken(TokenAuthentication):  # type: ignore[misc]
    def authenticate_credentials(self, token: bytes) -> Any:
        if not token.isalnum():  # Knox would raise on bytes that are not text.
            raise AuthenticationFailed("Invalid token.")
        return super().authenticate_credentials(token)


class _BearerTokenScheme(KnoxTokenScheme):  # type: ignore[no-untyped-call]
    target_class = f"{__name__}.BearerToken"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        advice = (
            "Paste an API token: its 64 characters alone, without the word Bearer. An admin "
            "makes one under Admin > API tokens, or with `colonoq token NAME`."
        )
        return {"type": "http", "scheme": "bearer", "description": advice}


class _SessionScheme(SessionScheme):  # type: ignore[no-untyped-call]
    priority = 0

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        advice = "Leave this empty. Without a token, this page sends requests as you."
        return {**super().get_security_definition(auto_schema), "description": advice}  # type: ignore[no-untyped-call]


class RoleAllows(BasePermission):
    """Reading takes the view's `read_right`. Writing takes at least the right to record."""

    message = "Your role may not do this."

    def has_permission(self, request: Request, view: object) -> bool:
        if not request.user.is_authenticated:
            return False
        reading = request.method in SAFE_METHODS
        needed = getattr(view, "read_right", Right.VIEW) if reading else Right.RECORD
        return needed in user_of(request).rights


class PerUser(BaseThrottle):
    """Counts a user's requests by token. The pages' own calls and uploads are never held up."""

    def allow_request(self, request: Request, view: object) -> bool:
        if request.auth is None or _is_upload(request):
            return True
        now = timezone.now()
        try:
            row, _ = RequestCount.objects.get_or_create(pk=request.user.pk, defaults={"since": now})
            self._wait_s = (row.since + _MINUTE - now).total_seconds()
            if self._wait_s > 0 and row.count >= settings.API_REQUESTS_PER_MINUTE:
                return False  # without a write, so that a flood does not hold up SQLite
            over = {"since__lte": now - _MINUTE}
            counted = RequestCount.objects.filter(pk=row.pk).exclude(
                since__gt=now - _MINUTE, count__gte=settings.API_REQUESTS_PER_MINUTE
            )
            return bool(
                counted.update(
                    count=Case(When(**over, then=1), default=F("count") + 1),
                    since=Case(When(**over, then=now), default=F("since")),
                )
            )
        except DatabaseError:
            logger.warning("A request could not be counted.")  # A full disk still lets us read.
            return True

    def wait(self) -> float:
        return max(self._wait_s, 1)


def _is_upload(request: Request) -> bool:
    name = request.resolver_match.url_name if request.resolver_match else ""
    return name in ("uploads", "upload") or (name, request.method) == ("videos", "POST")


class OnlyKnownNames(BasePermission):
    """Refuses the filters and fields that a route would otherwise drop in silence.

    A route knows those that its OpenAPI description names, so the two cannot differ. This is a
    permission because those run before every view, and after the caller has been identified.
    """

    def has_permission(self, request: Request, view: "APIView") -> bool:
        method = (request.method or "").lower()
        if method == "options" or method.upper() not in view.allowed_methods:
            return True
        described = _description(view, method)
        query = request.query_params
        errors = unknown_among(query, _filters(described), "filter", also=_unlisted(request))
        for name in query.keys() - errors.keys():
            if len(set(query.getlist(name))) > 1:
                errors[name] = "Give this filter one value only."
        body = described.get_request_serializer() if method in ("post", "put", "patch") else None
        parser = view.get_content_negotiator().select_parser(request, view.get_parsers())
        # A dictionary describes a body of bytes, which is the view's to read.
        if parser and not isinstance(body, dict):
            _refuse_deep_nesting(request.data)
            if isinstance(request.data, Mapping):
                fields = _fields(body) if body else set()
                errors |= unknown_among(request.data, fields, "field", also=_ALWAYS_IN_A_BODY)
        if errors:
            raise ValidationError(errors)
        return True


def unknown_among(
    given: Collection[str], known: Collection[str], noun: str, *, also: Collection[str] = ()
) -> dict[str, str]:
    """What to say of each name that is not known. Those in `also` pass, and are not suggested."""
    errors = {}
    unknown = (name[:_LONGEST_NAME] for name in given if name not in known and name not in also)
    for name in islice(unknown, _MOST_NAMED):
        if alike := get_close_matches(name.lower(), known, n=1, cutoff=0.55):
            advice = f"Did you mean {alike[0]}?"
        else:
            advice = f"It takes {', '.join(sorted(known)) or 'none'}."
        errors[name] = f"This request has no such {noun}. {advice}"
    return errors


def _description(view: "APIView", method: str) -> Any:
    """As drf-spectacular finds it: what `extend_schema` has left on the method, or the view's."""
    own = getattr(getattr(view, method), "kwargs", {}).get("schema")
    described: Any = (own or type(view.schema))()
    described.view, described.method = view, method.upper()
    return described


def _filters(described: Any) -> set[str]:
    names = set()
    for each in described.get_override_parameters():
        if not isinstance(each, OpenApiParameter):
            names |= _fields(each)
        elif each.location == OpenApiParameter.QUERY:
            names.add(each.name)
    return names


def _unlisted(request: Request) -> set[str]:
    is_docs_page = request.resolver_match and request.resolver_match.url_name == "docs"
    return _ALWAYS_IN_AN_ADDRESS | (_OF_THE_DOCS_PAGE if is_docs_page else set())


def _fields(serializer: Any) -> set[str]:
    """With the read-only ones, so that what was fetched can be sent back."""
    return set((serializer() if callable(serializer) else serializer).fields)


def _refuse_deep_nesting(data: Any) -> None:
    """What the parser has just managed may overflow the stack of whatever handles it next."""
    level = [data]
    for _ in range(_DEEPEST_NESTING):
        level = [
            child
            for each in level
            if isinstance(each, dict | list)
            for child in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise ParseError("The request is nested too deeply.")
