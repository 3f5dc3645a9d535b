"""Saying, wherever a demo's figures go, that they are simulated."""

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

from colonoq_web.accounts.middleware import Handler

NOTICE = "Simulated data. No real patient, physician or site is shown."


def label_responses(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if settings.SIMULATED:
            response["ColonoQ-Data"] = "simulated"
        return response

    return middleware


def download_name(name: str) -> str:
    return f"colonoq-simulated-{name}" if settings.SIMULATED else f"colonoq-{name}"
