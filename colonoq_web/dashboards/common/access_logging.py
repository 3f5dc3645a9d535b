"""An entry in the access log for every request, derived from its route and its answer."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from django.contrib import messages
from django.contrib.messages.storage.base import Message
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponseBase
from django.urls import Resolver404, resolve

from colonoq_web.accounts import access_log
from colonoq_web.accounts.middleware import Handler
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.sign_in import token_label
from colonoq_web.analysis.models import StoredModel
from colonoq_web.procedures.models import Physician, Video
from colonoq_web.uploads.models import Upload

logger = logging.getLogger(__name__)

# They show and change no data, and are asked for by machines.
_UNLOGGED = {"health", "metrics", "session"}

_READS = ("GET", "HEAD", "OPTIONS")
# Each of these gets an entry of its own, however soon it is repeated.
_ALWAYS_ANEW = {Action.EXPORTED, Action.SIGNED_IN, Action.SIGNED_OUT, Action.SIGN_IN_FAILED}
_OF_A_PROCEDURE: dict[str, Any] = {"video_id": Video, "upload_id": Upload}
# Names of staff and places, so that an entry can be read after they have been deleted.
_NAMED: dict[str, Any] = {"user_id": User, "site_id": Site, "physician_id": Physician}


@dataclass
class _Subject:
    procedure_id: int | None = None
    details: list[str] = field(default_factory=list)


class AccessLogMiddleware:
    def __init__(self, get_response: Handler) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        with access_log.taking_notes(partial(_as_write, request)) as notes:
            vars(request)["_logged_notes"] = notes
            response = self._get_response(request)
        match = request.resolver_match
        if match and match.view_name not in _UNLOGGED:
            try:
                _record(request, response, notes, match.view_name)
            except DatabaseError:
                logger.error("The access log missed a request for %s.", match.view_name)
        return response

    def process_view(self, request: HttpRequest, _view: Any, _: Any, given: dict[str, Any]) -> None:
        """Before the view, which may delete what the request is about."""
        with suppress(DatabaseError):
            vars(request)["_logged_subject"] = _subject_of(given)


def has_written(request: HttpRequest, response: HttpResponseBase) -> bool:
    """Whether the request's entry will say that it changed something."""
    action = _action(request, response, vars(request)["_logged_notes"], route="")
    return action in (Action.CHANGED, Action.DELETED)


def messages_left(request: HttpRequest) -> list[Message]:
    """The messages that this request leaves for the next page."""
    storage: Any = messages.get_messages(request)
    return list(storage._queued_messages)


def _record(
    request: HttpRequest, response: HttpResponseBase, notes: access_log.Notes, route: str
) -> None:
    known = notes.user or request.user.is_authenticated or _is_by_token(request)
    if not (known or notes.action or notes.has_written):
        return  # A visitor, who has seen no more than the sign-in page.
    action = _action(request, response, notes, route)
    if action == Action.FAILED and notes.has_written and request.method not in _READS:
        action = notes.action or _kind_of_write(request, route)
    if response.status_code == 201 and "Location" in response:
        with suppress(Resolver404):
            made = resolve(urlsplit(response["Location"]).path).kwargs
            vars(request)["_logged_subject"] = _subject_of(made)
    if response.status_code >= 400:
        notes.procedures = None
    # Seeking in a video is one viewing, whether it is sent whole, in part or not again.
    status = 200 if response.status_code in (206, 304) else response.status_code
    entry = {**_entry(request, notes, action, route), "status": status}
    repeats = request.method in _READS or route == "api:upload" or response.status_code >= 400
    notes.record(entry, unless_repeated=repeats and action not in _ALWAYS_ANEW)


def _as_write(request: HttpRequest, notes: access_log.Notes) -> access_log.Fields:
    route = request.resolver_match.view_name if request.resolver_match else ""
    return _entry(request, notes, notes.action or _kind_of_write(request, route), route)


def _entry(
    request: HttpRequest, notes: access_log.Notes, action: Action, route: str
) -> access_log.Fields:
    user = notes.user or (request.user if request.user.is_authenticated else None)
    subject = vars(request).get("_logged_subject") or _Subject()
    token = getattr(request, "auth", None)
    without_token = "unknown token" if _is_by_token(request) else "browser"
    return {
        "user_id": user.pk if user else None,
        "username": user.username if user else "",
        "via": token_label(token.token_key) if token else without_token,
        "address": access_log.client_address(request),
        "action": action,
        "route": route,
        "method": (request.method or "")[:10],
        "procedure_id": notes.procedure_id or subject.procedure_id,
        "detail": "; ".join([*subject.details, *notes.details, *_filters(request, action)]),
    }


def _is_by_token(request: HttpRequest) -> bool:
    return request.headers.get("Authorization", "").lower().startswith("bearer")


def _subject_of(given: dict[str, Any]) -> _Subject:
    """Numbers and looked-up names only: anything else in an address may be a secret."""
    subject = _Subject(given.get("procedure_id"))
    if subject.procedure_id and subject.procedure_id >= 2**63:
        subject.procedure_id = None
    for name, value in given.items():
        if name == "name" and StoredModel.objects.filter(name=value).exists():
            subject.details.append(f"model {value}")
        if name == "procedure_id" or not name.endswith("_id"):
            continue
        if name in _OF_A_PROCEDURE and not subject.procedure_id:
            owner = (
                _OF_A_PROCEDURE[name].objects.filter(pk=value).values_list("procedure", flat=True)
            )
            subject.procedure_id = owner.first()
        named = _NAMED[name].objects.filter(pk=value).first() if name in _NAMED else None
        subject.details.append(f"{name.removesuffix('_id')} {named or str(value)[:20]}")
    return subject


def _action(
    request: HttpRequest, response: HttpResponseBase, notes: access_log.Notes, route: str
) -> Action:
    content_type = response.get("Content-Type", "")
    if response.status_code >= 500:
        return Action.FAILED
    if notes.action:
        return notes.action
    if response.status_code >= 400:
        return Action.REFUSED
    # A button's refusal is a redirect like its success, apart from the message that it leaves.
    if request.method not in _READS and any(
        message.level == messages.ERROR for message in messages_left(request)
    ):
        return Action.REFUSED
    if response.get("Content-Disposition", "").startswith("attachment"):
        return Action.EXPORTED
    if request.method in _READS:
        return Action.PLAYED if content_type.startswith("video/") else Action.VIEWED
    if response.status_code == 200 and content_type.startswith("text/html"):
        return Action.SUBMITTED  # A form that has done its work leads on to another page.
    return _kind_of_write(request, route)


def _kind_of_write(request: HttpRequest, route: str) -> Action:
    deletes = request.method == "DELETE" or route.startswith("delete-")
    return Action.DELETED if deletes else Action.CHANGED


def _filters(request: HttpRequest, action: Action) -> list[str]:
    """The filters that say how much was seen, and cannot hold a reference."""
    site, table = request.GET.get("site", ""), request.GET.get("table", "")
    found = [f"site {each}" for each in Site.objects.filter(key=name_key(site))] if site else []
    for name in ("from", "to"):
        with suppress(ValueError):
            found.append(f"{name} {date.fromisoformat(request.GET.get(name, ''))}")
    if action == Action.EXPORTED and re.fullmatch(r"[a-z_-]{1,40}", table):
        found.append(f"table {table}")
    return found
