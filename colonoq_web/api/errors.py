"""One shape for every error: a sentence in `detail`, and by field in `errors`."""

import json
import logging
from http import HTTPStatus
from typing import Any

from django.core.exceptions import ValidationError as DjangoValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from rest_framework import exceptions, status
from rest_framework.fields import get_error_detail
from rest_framework.response import Response
from rest_framework.views import exception_handler

from colonoq_web.accounts.middleware import Handler
from colonoq_web.analysis.outages import (
    DATABASE_OUTAGES,
    PassingError,
    RefusedVideoError,
    outage_behind,
)
from colonoq_web.analysis.videos.intake import NoRoomError, TooLargeError

logger = logging.getLogger(__name__)

# The status of a refused video is that of the first class that fits.
_VIDEO_STATUS: dict[type[Exception], int] = {
    TooLargeError: status.HTTP_413_REQUEST_ENTITY_TOO_LARGE,
    NoRoomError: status.HTTP_507_INSUFFICIENT_STORAGE,
    PassingError: status.HTTP_503_SERVICE_UNAVAILABLE,
    RefusedVideoError: status.HTTP_400_BAD_REQUEST,
}
_OF_THE_SERVER = (*DATABASE_OUTAGES, OSError)
_ABOUT_NO_FIELD = ("non_field_errors", "__all__")
_MOST_IN_DETAIL = 10
_OUTSIDE_THE_VIEWS = {
    400: "The address or body of this request cannot be read.",
    404: "There is no such route. /api/v1/schema/ lists them.",
    411: "State the body's Content-Length.",
    500: "The server could not finish this request. An admin will find the details in its log.",
}
_SCHEMA = {
    "type": "object",
    "required": ["detail", "errors"],
    "properties": {
        "detail": {"type": "string", "description": "The cause, for a person to read."},
        "errors": {
            "type": "object",
            "description": "What is wrong with each field, if the cause lies in fields.",
            "additionalProperties": {"type": "array", "items": {"type": "string"}},
        },
    },
}


def refusal(message: str, status_code: int) -> exceptions.APIException:
    error = exceptions.APIException(message)
    error.status_code = status_code
    return error


def error_response(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, RefusedVideoError):
        code = next(code for kind, code in _VIDEO_STATUS.items() if isinstance(error, kind))
        error = refusal(str(error), code)
    if isinstance(error, _OF_THE_SERVER) and (cause := outage_behind(error)):
        logger.error("A request met an outage. %s", cause, exc_info=error)
        error = refusal(cause, status.HTTP_503_SERVICE_UNAVAILABLE)
    if isinstance(error, RecursionError):
        error = exceptions.ParseError("The request is nested too deeply.")
    if isinstance(error, DjangoValidationError):
        error = exceptions.ValidationError(get_error_detail(error))
    response = exception_handler(error, context)
    if response is not None and isinstance(error, exceptions.ValidationError):
        by_field = error.detail if isinstance(error.detail, dict) else {"__all__": error.detail}
        errors = {_as_text(field): _sentences(found) for field, found in by_field.items()}
        general = [text for field in _ABOUT_NO_FIELD for text in errors.pop(field, [])]
        named = [f"{field}: {' '.join(texts)}" for field, texts in errors.items()]
        if named[_MOST_IN_DETAIL:]:
            named[_MOST_IN_DETAIL:] = ["The rest are in errors."]
        response.data = {"detail": " ".join([*general, *named]), "errors": errors}
    return response


def by_path(detail: Any, path: str = "") -> dict[str, Any]:
    """Nested errors under names such as `findings[0].place`, so that they fit the one shape."""
    if isinstance(detail, list) and not all(isinstance(each, str) for each in detail):
        detail = dict(enumerate(detail))
    if not isinstance(detail, dict):
        return {path or _ABOUT_NO_FIELD[0]: detail} if detail else {}
    found: dict[str, Any] = {}
    for key, inner in detail.items():
        step = f"[{key}]" if isinstance(key, int) else f"{'.' * bool(path)}{key}"
        found |= by_path(inner, path if key in _ABOUT_NO_FIELD else path + step)
    return found


def _sentences(detail: Any) -> list[str]:
    if isinstance(detail, dict):
        detail = list(detail.values())
    if isinstance(detail, list):
        return [text for each in detail for text in _sentences(each)]
    return [_as_text(detail)]


def _as_text(quoted: object) -> str:
    """JSON can spell half of a character, which no answer could be encoded with."""
    return str(quoted).encode(errors="backslashreplace").decode()


def keep_one_error_shape(get_response: Handler) -> Handler:
    """Also where no view of the API gave the answer, or one that does not speak JSON."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        code = response.status_code
        if code >= 400 and request.path.startswith("/api/") and isinstance(response, HttpResponse):
            given = getattr(response, "data", None)
            body = {
                "detail": _OUTSIDE_THE_VIEWS.get(code, f"{HTTPStatus(code).phrase}."),
                "errors": {},
            }
            if isinstance(given, dict):
                body = {key: given.get(key, default) for key, default in body.items()}
            response.content = json.dumps(body)
            response["Content-Type"] = "application/json"
            response["Content-Length"] = len(response.content)
            if code == status.HTTP_503_SERVICE_UNAVAILABLE:
                response.setdefault("Retry-After", "5")
        return response

    return middleware


def describe_errors(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Adds the shape to each operation of the OpenAPI schema."""
    result["components"]["schemas"]["Error"] = _SCHEMA
    meanings = {"4XX": "Refused. After a 429, wait for Retry-After.", "5XX": "The server's fault."}
    for path in result["paths"].values():
        for operation in path.values():
            for codes, meaning in meanings.items():
                content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
                operation["responses"][codes] = {"description": meaning, "content": content}
    return result
