"""The request bodies that Django does not read well: chunked, silent and refused ones."""

import select
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from io import BytesIO

from django.conf import settings
from django.core.exceptions import BadRequest, RequestDataTooBig
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import reverse
from gunicorn.http.body import Body, ChunkedReader, LengthReader
from gunicorn.http.errors import NoMoreData, ParseException
from rest_framework.exceptions import ParseError

from colonoq_web.accounts.middleware import Handler
from colonoq_web.uploads.models import SILENCE_S

MOST_BATCH_BYTES = 16 << 20  # 1,000 procedures, each with several diagnoses in full

_BLOCK_BYTES = 1 << 20
_PAUSE_MS = 5
_LINGER_S = 5
_MULTIPART = "multipart/form-data"
_TYPES_WITH_FIELDS = ("application/json", "application/x-www-form-urlencoded", _MULTIPART)
_BODY_BROKE_OFF = (OSError, ParseException)


def arriving_blocks(request: HttpRequest) -> Iterator[bytes]:
    """The body in large blocks, but with nothing held back while the sender pauses."""
    connection: socket.socket | None = request.META.get("gunicorn.socket")
    if connection is None:
        yield from iter(partial(request.read, _BLOCK_BYTES), b"")
        return
    # Or else each connection that dies without a word would keep one of the server's threads.
    connection.settimeout(SILENCE_S)
    more = select.poll()
    more.register(connection, select.POLLIN)
    body, block, fault = request.META["wsgi.input"], bytearray(), None
    try:
        for piece in _pieces(body.reader):
            block += piece
            if block and (len(block) >= _BLOCK_BYTES or not more.poll(_PAUSE_MS)):
                yield bytes(block)
                block.clear()
    except _BODY_BROKE_OFF as error:
        body.failed, fault = True, error  # Gunicorn then reads no further request from it.
    if block:
        yield bytes(block)
    if isinstance(fault, TimeoutError):
        with suppress(OSError):  # A tus client tries again after no answer, but not after a 400.
            connection.shutdown(socket.SHUT_RDWR)
    if fault:
        raise ParseError("The body broke off. Ask with HEAD how much has been kept.")


def discard_the_rest(body: Body, connection: socket.socket) -> None:
    """Closing on unread bytes resets the connection, which can lose an early answer."""
    if body.failed:
        return
    deadline, usual_timeout = time.monotonic() + _LINGER_S, connection.gettimeout()
    connection.settimeout(_LINGER_S)
    try:
        body.failed = any(time.monotonic() > deadline for _ in _pieces(body.reader))
    except _BODY_BROKE_OFF:
        body.failed = True
    connection.settimeout(usual_timeout)


def _pieces(reader: ChunkedReader | LengthReader) -> Iterator[bytes]:
    """From below gunicorn's `read`, which waits for a full count and drops it on an error."""
    if isinstance(reader, ChunkedReader):
        while reader.parser and (piece := next(reader.parser, None)) is not None:
            yield piece
        return
    while reader.length:
        if not (piece := reader.unreader.read(read_ahead=reader.length)):
            raise NoMoreData
        reader.unreader.unread(piece[reader.length :])
        piece = piece[: reader.length]
        reader.length -= len(piece)
        yield piece


def read_chunked_fields(get_response: Handler) -> Handler:
    """Django takes a body of unstated length for an empty one, and an edit would be lost."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if "Transfer-Encoding" in request.headers and request.content_type in _TYPES_WITH_FIELDS:
            if request.content_type == _MULTIPART:  # Room for a file is checked by its length.
                return HttpResponse(status=HTTPStatus.LENGTH_REQUIRED)
            is_batch = request.path == reverse("api:batch")
            most = MOST_BATCH_BYTES if is_batch else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
            try:
                body = request.META["wsgi.input"].read(most + 1)
            except _BODY_BROKE_OFF:
                raise BadRequest("The body broke off.") from None
            if len(body) > most and not is_batch:  # which says its own limit
                raise RequestDataTooBig
            vars(request)["_stream"] = BytesIO(body)
            request.META["CONTENT_LENGTH"] = str(len(body))
        return get_response(request)

    return middleware
