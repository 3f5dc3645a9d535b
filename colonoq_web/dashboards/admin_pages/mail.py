"""The admin's Mail page, and each user's choice of whether to get the regular messages."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render

from colonoq_web.accounts import access_log
from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, attempt, page
from colonoq_web.feedback.mail import outbox, schedule
from colonoq_web.feedback.models import Message, MessageQuerySet, MessageState
from colonoq_web.operations.heartbeats import sweep_is_running

_PAGE_SIZE = 10


class _TestForm(forms.Form):
    address = forms.EmailField(label="Send it to", max_length=254)


@page(Right.ADMINISTER, "GET", "POST")
def mail(request: SignedInRequest) -> HttpResponse:
    form = _TestForm(request.POST or None, initial={"address": request.user.email})
    if form.is_valid():
        try:
            _send_test(request, form.cleaned_data["address"])
        except ValidationError as error:
            form.add_error(None, error)
        else:
            return redirect("mail")
    latest = Message.objects.select_related("user").order_by("-changed_at", "-pk")
    readers = schedule.possible_readers()
    context = {
        "server": settings.MAIL,
        "is_demo": settings.SIMULATED,
        "lacks_public_url": not settings.PUBLIC_URL,
        "sweep_is_running": sweep_is_running(),
        "form": form,
        "troubled": latest.troubled()[:_PAGE_SIZE],
        "troubled_count": latest.troubled().count(),
        "certainly_unsent": _certainly_unsent().count(),
        "page": Paginator(latest, _PAGE_SIZE).get_page(request.GET.get("page")),
        "without_address": readers.filter(email=""),
        "opted_out": readers.filter(wants_regular_mail=False),
    }
    return render(request, "admin/mail.html", context)


def _send_test(request: SignedInRequest, address: str) -> None:
    test = schedule.send_test(user=request.user, address=address)
    if test.cause:
        raise ValidationError(f"The test failed. {test.cause}")
    if test.state == MessageState.SENT:
        messages.success(request, f"The server has taken the test. Check that {address} gets it.")
    else:
        messages.info(
            request, "The sweep is sending the test. Reload this page to see how it went."
        )


def _certainly_unsent() -> MessageQuerySet:
    return Message.objects.troubled().exclude(state=MessageState.UNSURE)


def _one(message_id: int) -> MessageQuerySet:
    return Message.objects.filter(pk=get_object_or_404(Message, pk=message_id).pk)


@page(Right.ADMINISTER, "POST")
def send_again(request: SignedInRequest, message_id: int | None = None) -> HttpResponseBase:
    chosen = _certainly_unsent() if message_id is None else _one(message_id)
    return attempt(
        request,
        lambda: outbox.send_again(user=request.user, messages=chosen),
        done="It will be sent in a moment. Reload this page to see how it went.",
        then="mail",
    )


@page(Right.ADMINISTER, "POST")
def dismiss(request: SignedInRequest, message_id: int) -> HttpResponse:
    outbox.dismiss(user=request.user, messages=_one(message_id))
    return redirect("mail")


class _PreferencesForm(forms.Form):
    wanted = forms.BooleanField(label="Send me these messages", required=False)


@page(Right.VIEW, "GET", "POST")
def preferences(request: SignedInRequest) -> HttpResponse:
    user = request.user
    sent = request.POST if request.method == "POST" else None
    form = _PreferencesForm(sent, initial={"wanted": user.wants_regular_mail})
    if form.is_valid():
        user.wants_regular_mail = wanted = form.cleaned_data["wanted"]
        access_log.note(f"regular mail {'on' if wanted else 'off'}")
        user.save(update_fields=["wants_regular_mail"])
        messages.success(request, f"These messages are turned {'on' if wanted else 'off'}.")
        return redirect("mail-preferences")
    return render(request, "mail/preferences.html", {"form": form, "is_on": bool(settings.MAIL)})
