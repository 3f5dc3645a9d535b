"""What every request passes through: caching, addresses behind a proxy, and idle sign-out."""

import logging
from collections.abc import Callable
from datetime import timedelta
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.sessions.models import Session
from django.core.exceptions import BadRequest
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponseBase
from django.http.request import split_domain_port
from django.utils import timezone
from django.utils.cache import add_never_cache_headers

from colonoq_web import environment

logger = logging.getLogger(__name__)

Handler = Callable[[HttpRequest], HttpResponseBase]


def keep_out_of_caches(get_response: Handler) -> Handler:
    """Ward computers are shared, so nothing may be left for the next person who sits down."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        add_never_cache_headers(response)
        return response

    return middleware


def refuse_null_characters(get_response: Handler) -> Handler:
    """PostgreSQL raises on them, which would turn a bad filter into a server error."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            raise BadRequest("The address holds a null character.")
        return get_response(request)

    return middleware


def use_public_address(get_response: Handler) -> Handler:
    """Many proxies drop the port from Host, or put their target there. Links would follow suit."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if settings.PUBLIC_URL and "X-Forwarded-Proto" in request.headers:
            request.get_host()  # refuses a host that is not ours
            request.META["HTTP_HOST"] = urlsplit(settings.PUBLIC_URL).netloc
        return get_response(request)

    return middleware


def spare_loopback(get_response: Handler) -> Handler:
    """Keeps SecurityMiddleware, which follows, from sending this machine's own requests to https.

    Django can exempt paths from that redirect, but not hosts.
    """

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if split_domain_port(request.get_host())[0] in environment.LOOPBACK_HOSTS:
            vars(request)["is_secure"] = lambda: True
        return get_response(request)

    return middleware


def stop_sparing_loopback(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        vars(request).pop("is_secure", None)
        return get_response(request)

    return middleware


def extend_active_sessions(get_response: Handler) -> Handler:
    """A session expires in the database, and only a person's activity puts that off."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.session.session_key and not _is_background(request):
            _extend(request)
        return get_response(request)

    return middleware


def remaining_s(request: HttpRequest) -> float:
    session = Session.objects.filter(pk=request.session.session_key).first()
    if session is None or not request.user.is_authenticated:
        return 0
    return max((session.expire_date - timezone.now()).total_seconds(), 0)


def _is_background(request: HttpRequest) -> bool:
    """What a page fetches by itself. An upload's chunks are writes, and so count as activity."""
    by_script = request.headers.get("Sec-Fetch-Mode", "navigate") != "navigate"
    # Browsers send Sec-Fetch-Mode to secure addresses only.
    return request.method in ("GET", "HEAD") and (by_script or "ColonoQ-Poll" in request.headers)


def _extend(request: HttpRequest) -> None:
    """The date alone: saving the whole session could undo what another request has put in it."""
    now, idle = timezone.now(), timedelta(seconds=settings.SESSION_COOKIE_AGE)
    alive = Session.objects.filter(pk=request.session.session_key, expire_date__gt=now)
    # Read first, so that most requests need no turn at SQLite's one write lock.
    due = alive.exclude(expire_date__range=(now + idle * 0.98, now + idle))
    try:
        if due.exists():
            due.update(expire_date=now + idle)
    except DatabaseError:
        logger.warning("A session could not be extended.")
