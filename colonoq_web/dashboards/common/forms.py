"""What every form gets: Bootstrap's look, and being carried out only once.

A form may be sent again by a double click or a reload. Django masks the CSRF token anew whenever
it renders a page, so two requests of one session with the same address, token and content are one
form, and a page needs nothing for this. The first claims a row in the database. The others wait
for it, and are given its answer.
"""

import base64
import hashlib
import json
import logging
import time
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from cryptography.fernet import Fernet
from django import forms
from django.contrib import messages
from django.db import Error as DatabaseError
from django.db.models import QuerySet
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.decorators import decorator_from_middleware
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.safestring import SafeString

from colonoq_web.accounts import access_log
from colonoq_web.accounts.middleware import Handler
from colonoq_web.accounts.models import Action, SentForm
from colonoq_web.dashboards.common.access_logging import has_written, messages_left

logger = logging.getLogger(__name__)

# Part of the fingerprint, so that an answer in another format is never found.
_FORMAT_VERSION = 1
_DOUBLE_CLICK_S = 30
_LONGEST_WAIT = timedelta(minutes=2)
_REMEMBERED_FOR = timedelta(days=7)
_LOOK_EVERY_S = 0.1


class _BootstrapField(forms.BoundField):
    def as_widget(
        self, widget: Any = None, attrs: Any = None, only_initial: bool = False
    ) -> SafeString:
        shown = widget or self.field.widget
        if isinstance(shown, forms.Select):
            style = "form-select"
        elif isinstance(shown, forms.CheckboxInput):
            style = "form-check-input"
        elif isinstance(shown, forms.CheckboxSelectMultiple | forms.RadioSelect):
            style = "choices"
        else:
            style = "form-control"
        attrs = {"class": style + (" is-invalid" if self.errors else ""), **(attrs or {})}
        return super().as_widget(widget, attrs, only_initial)


class BootstrapRenderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"
    bound_field_class = _BootstrapField


class RepeatedFormMiddleware:
    def __init__(self, get_response: Handler) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self._get_response(request)
        if form := vars(request).get("_claimed_form"):
            try:
                _settle(form, request, response)
            except DatabaseError:  # The work is done, and must be acknowledged.
                logger.error("The answer to a form could not be kept.")
        return response

    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> HttpResponse | None:
        # An exempt view has yet to say how its body is to be read.
        if request.method != "POST" or getattr(view, "csrf_exempt", False):
            return None
        if not (request.session.session_key and "csrfmiddlewaretoken" in request.POST):
            return None
        form = _Submission(request)
        while True:
            row, claimed = SentForm.objects.get_or_create(pk=form.fingerprint)
            if claimed:
                vars(request)["_claimed_form"] = form
                return None
            if row.sealed_answer or row.sent_at < timezone.now() - _LONGEST_WAIT:
                break
            time.sleep(_LOOK_EVERY_S)
        access_log.note("sent again, and not repeated", action=Action.SUBMITTED)
        if not row.sealed_answer:
            return _already_sent(request, done=False)
        return _answer_again(request, form.answer_in(row))


# For a view that checks its CSRF token itself. It goes below `csrf_protect`.
carried_out_once = decorator_from_middleware(RepeatedFormMiddleware)


@dataclass(frozen=True)
class _Answer:
    status: int
    location: str
    content_type: str
    body: str
    messages: dict[str, int]  # each with its level
    given_at: float


class _Submission:
    """An answer can hold a secret. Its key comes from the CSRF token, which no server stores."""

    def __init__(self, request: HttpRequest) -> None:
        self.session_key = request.session.session_key
        address, fields = request.get_full_path(), [*request.POST.lists()]
        sent = json.dumps(
            [_FORMAT_VERSION, self.session_key, address, fields, _file_digests(request)]
        )
        digest = salted_hmac("sent form", sent, algorithm="sha512").digest()
        self.fingerprint = digest[:32].hex()
        self._seal = Fernet(base64.urlsafe_b64encode(digest[32:]))

    @property
    def row(self) -> QuerySet[SentForm]:
        return SentForm.objects.filter(pk=self.fingerprint)

    def keep(self, answer: _Answer) -> None:
        sealed = self._seal.encrypt(json.dumps(asdict(answer)).encode())
        self.row.update(sealed_answer=sealed.decode())

    def answer_in(self, row: SentForm) -> _Answer:
        return _Answer(**json.loads(self._seal.decrypt(row.sealed_answer)))


def _file_digests(request: HttpRequest) -> list[tuple[str, str]]:
    digests = []
    for field, files in request.FILES.lists():
        for file in files:
            digest = hashlib.sha256()
            for chunk in file.chunks():
                digest.update(chunk)
            file.seek(0)
            digests.append((field, digest.hexdigest()))
    return digests


def _settle(form: _Submission, request: HttpRequest, response: HttpResponseBase) -> None:
    """A refused form may be sent again. So may a sign-in, whose answer is a new session."""
    same_session = request.session.session_key == form.session_key
    if not (same_session and has_written(request, response)):
        form.row.delete()
        return
    form.keep(
        _Answer(
            status=response.status_code,
            location=response.get("Location", ""),
            content_type=response.get("Content-Type", ""),
            body=response.text if isinstance(response, HttpResponse) else "",
            messages={str(each): each.level for each in messages_left(request)},
            given_at=time.time(),
        )
    )
    SentForm.objects.filter(sent_at__lt=timezone.now() - _REMEMBERED_FOR).delete()


def _answer_again(request: HttpRequest, answer: _Answer) -> HttpResponse:
    if time.time() - answer.given_at < _DOUBLE_CLICK_S:
        # The browser may have dropped the page that showed them, or not yet have asked for it.
        waiting = {str(each): each.level for each in messages.get_messages(request)}
        for text, level in (waiting | answer.messages).items():
            messages.add_message(request, level, text)
    elif answer.location:
        messages.info(request, "This form had already been sent, so nothing was done again.")
    elif answer.content_type.startswith("text/html"):
        # Such a page shows a secret, and someone else may be at the computer by now.
        return _already_sent(request, done=True)
    if answer.location:
        return HttpResponseRedirect(answer.location)
    return HttpResponse(answer.body, answer.content_type, answer.status)


def _already_sent(request: HttpRequest, *, done: bool) -> HttpResponse:
    origin = request.headers.get("Referer", "")
    back = origin if url_has_allowed_host_and_scheme(origin, request.get_host()) else "/"
    context = {"done": done, "back": back}
    return render(request, "already_sent.html", context, status=200 if done else 409)
