from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Page, Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.mirror.columns import Numbers
from colonoq_web.procedures.models import Procedure, Video
from colonoq_web.uploads.models import Upload

_View = Callable[..., HttpResponseBase]

Ids = Numbers | QuerySet[Procedure, int]

_PAGE_SIZE = 50


class SignedInRequest(HttpRequest):
    user: User


def page(right: Right, *methods: str) -> Callable[[_View], _View]:
    """A view for those who have the right. It answers GET unless other methods are named."""

    def decorate(view: _View) -> _View:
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


def page_of_procedures(request: SignedInRequest, ids: Ids) -> "Page[Any]":
    """The page that the address asks for. Only its own procedures are read from the database."""
    page: Page[Any] = Paginator(ids, _PAGE_SIZE).get_page(request.GET.get("page"))
    wanted = [*map(int, page)]
    visible = Procedure.objects.visible_to(request.user)
    found = visible.select_related("site", "physician", "score").filter(pk__in=wanted).in_bulk()
    page.object_list = [found[pk] for pk in wanted if pk in found]
    access_log.note_procedures(found)
    return page


def procedure_or_404(request: SignedInRequest, procedure_id: int) -> Procedure:
    visible = Procedure.objects.visible_to(request.user)
    return get_object_or_404(visible.select_related("site", "physician", "score"), pk=procedure_id)


def video_or_404(request: SignedInRequest, video_id: int) -> Video:
    return get_object_or_404(Video.objects.visible_to(request.user), pk=video_id)


def unfinished_uploads(request: SignedInRequest, which: Q) -> dict[str, Any]:
    """Any can be discarded. One's own goes on from where it stopped if its file is dropped in."""
    visible = Upload.objects.visible_to(request.user).filter(which, video=None)
    uploads = list(visible.select_related("site", "user", "procedure").order_by("started_at"))
    resumable = [
        {
            "url": upload.get_absolute_url(),
            "name": upload.name,
            "resume_key": upload.resume_key,
            "target": {"procedure": str(upload.procedure_id)}
            if upload.procedure_id
            else {"site": upload.site.name},
        }
        for upload in uploads
        if upload.user == request.user
    ]
    return {"uploads": uploads, "resumable": resumable}
