"""Every physician's report card for a period, as one ZIP that is sent while it is made."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from django.contrib import messages
from django.http import HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect
from django.utils.text import slugify

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.tallies import distinct
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import FilteredRequest, filtered, link
from colonoq_web.dashboards.common.simulated import download_name
from colonoq_web.dashboards.physician_pages.card import card_pdf
from colonoq_web.procedures.models import Physician

_LONGEST_NAME = 45  # A letter can take four of a file name's 255 bytes.


@page(Right.COMPARE)
@filtered
def download(request: FilteredRequest) -> HttpResponseBase:
    selection = request.selection
    working, _ = distinct(selection.columns["physician"])
    if not (physicians := list(Physician.objects.visible_to(request.user).filter(pk__in=working))):
        messages.warning(request, "No physician has procedures here, so there is no report card.")
        return redirect(link(selection, "home"))
    # The copies of the selection share one reading of the mirror, so all cards are of one moment.
    cards = (
        (_file_name(each), card_pdf(request, replace(selection, physician=each)))
        for each in (physicians if request.method == "GET" else ())
    )
    ends = {"from": selection.first_day, "to": selection.last_day}
    name = "-".join(["report-cards", *(f"{end}-{day}" for end, day in ends.items() if day)])
    headers = {
        "Content-Disposition": f'attachment; filename="{download_name(name)}.zip"',
        "X-Accel-Buffering": "no",  # or nginx would hold back the first cards
    }
    return StreamingHttpResponse(_zipped(cards), content_type="application/zip", headers=headers)


def _file_name(physician: Physician) -> str:
    """With the id, since two names can differ only in what a file name cannot hold."""
    name = slugify(physician.name, allow_unicode=True)[:_LONGEST_NAME]
    return download_name(slugify(f"report card {name} {physician.pk}", allow_unicode=True)) + ".pdf"


class _Pipe(io.RawIOBase):
    """It cannot seek, so zipfile never goes back to what has been sent."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, content: Any, /) -> int:
        self._written += content
        return len(memoryview(content))

    def take(self) -> bytes:
        taken, self._written = bytes(self._written), bytearray()
        return taken


def _zipped(files: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
    """After an error its directory is never sent, so a part cannot pass for the whole."""
    pipe = _Pipe()
    with ZipFile(pipe, "w", ZIP_DEFLATED) as archive:
        for name, content in files:
            archive.writestr(name, content)
            yield pipe.take()
    yield pipe.take()
