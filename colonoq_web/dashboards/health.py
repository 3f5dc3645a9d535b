"""What the server says of its own state: /healthz, /metrics, and the page shown in an outage."""

import sys

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.crypto import constant_time_compare
from django.views import defaults
from django.views.decorators.http import require_safe
from knox.auth import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from colonoq_web import environment
from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.outages import outage_behind, storage_fault_in, storage_outage
from colonoq_web.operations.metrics import metrics_text

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


@login_not_required
def health(request: HttpRequest) -> HttpResponse:
    if outage := storage_outage():
        return HttpResponse(f"{outage}\n", "text/plain", status=503)
    try:
        User.objects.exists()
    except DatabaseError:
        return HttpResponse("The database is not ready.\n", "text/plain", status=503)
    return HttpResponse("ok\n", "text/plain")


@login_not_required
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    """Prometheus has a token of its own, which opens nothing else. An admin's works too."""
    given = request.headers.get("Authorization", "")
    if not (
        environment.METRICS_TOKEN
        and constant_time_compare(given, f"Bearer {environment.METRICS_TOKEN}")
    ):
        if (user := _user_of(request)) is None:
            refusal = "Send COLONOQ_METRICS_TOKEN as a bearer token.\n"
            return HttpResponse(
                refusal, _PROMETHEUS_TEXT, 401, headers={"WWW-Authenticate": "Bearer"}
            )
        user.require(Right.ADMINISTER)
    return HttpResponse(metrics_text(), _PROMETHEUS_TEXT)


def _user_of(request: HttpRequest) -> User | None:
    try:
        user, _ = TokenAuthentication().authenticate(request) or (request.user, None)
    except (AuthenticationFailed, UnicodeError):
        return None
    return user if isinstance(user, User) else None


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles the exception, wherever that arose."""
    error = sys.exception()
    cause = outage_behind(error) if error else ""
    return _unavailable(cause) if cause else defaults.server_error(request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Django blames the request for a session that the disk would not take."""
    fault = storage_fault_in(exception)
    return _unavailable(str(fault)) if fault else defaults.bad_request(request, exception)


def _unavailable(cause: str) -> HttpResponse:
    # Without the request, whose user and session are in the database.
    content = render_to_string("503.html", {"cause": cause})
    response = HttpResponse(content, status=503, headers={"Retry-After": "5"})
    vars(response)["data"] = {"detail": cause}  # for the API's shape of an error
    return response
