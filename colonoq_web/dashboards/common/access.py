"""Who may open a page, and finding the procedures and videos that they may see."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.mirror.columns import Numbers
from colonoq_web.procedures.models import Procedure, Video

PageView = Callable[..., HttpResponseBase]
Ids = Numbers | QuerySet[Procedure, int]

_PAGE_SIZE = 50


class SignedInRequest(HttpRequest):
    user: User


def page(right: Right, *methods: str) -> Callable[[PageView], PageView]:
    """A view for those who have the right. It answers GET unless other methods are named."""

    def decorate(view: PageView) -> PageView:
        @wraps(view)
        def checked(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            cast(User, request.user).require(right)
            return view(request, **arguments)

        return require_http_methods(list(methods or ("GET", "HEAD")))(checked)

    return decorate


def attempt(
    request: HttpRequest, action: Callable[[], object], *, done: str, then: Any
) -> HttpResponseBase:
    """For a button without a form around it: act, say how it went, and go on to `then`."""
    try:
        action()
        messages.success(request, done)
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    return redirect(then)


def procedure_or_404(request: SignedInRequest, procedure_id: int) -> Procedure:
    visible = Procedure.objects.visible_to(request.user)
    return get_object_or_404(visible.select_related("site", "physician", "score"), pk=procedure_id)


def video_or_404(request: SignedInRequest, video_id: int) -> Video:
    return get_object_or_404(Video.objects.visible_to(request.user), pk=video_id)


def page_of_procedures(request: SignedInRequest, ids: Ids) -> "Page[Any]":
    """The page that the address asks for. Only its own procedures are read from the database."""
    shown: Page[Any] = Paginator(ids, _PAGE_SIZE).get_page(request.GET.get("page"))
    wanted = [*map(int, shown)]
    visible = Procedure.objects.visible_to(request.user)
    found = visible.select_related("site", "physician", "score").filter(pk__in=wanted).in_bulk()
    shown.object_list = [found[pk] for pk in wanted if pk in found]
    access_log.note_procedures(found)
    return shown
