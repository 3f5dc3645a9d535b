"""Refusing the filters and fields that a route would otherwise drop in silence.

A route knows those that its OpenAPI description names, so the two cannot differ.
"""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING, Any

from drf_spectacular.utils import OpenApiParameter
from rest_framework.exceptions import ParseError, ValidationError
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

if TYPE_CHECKING:  # That module imports the permissions.
    from rest_framework.views import APIView

_ALWAYS_IN_AN_ADDRESS = {"format"}
_ALWAYS_IN_A_BODY = {"csrfmiddlewaretoken"}
_OF_THE_DOCS_PAGE = {"script", "lang"}
_MOST_NAMED = 50
_LONGEST_NAME = 100
_DEEPEST = 20


class OnlyKnownNames(BasePermission):
    """A permission, as those run before every view, and after the caller has been identified."""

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
    for _ in range(_DEEPEST):
        level = [
            child
            for each in level
            if isinstance(each, dict | list)
            for child in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise ParseError("The request is nested too deeply.")
