"""Resumable uploads by tus 1.0, with its creation, expiration and termination extensions."""

import base64
import re
import time
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils.http import http_date
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from colonoq_web import environment
from colonoq_web.accounts.middleware import Handler
from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.api.access import unknown_among, user_of
from colonoq_web.api.bodies import arriving_blocks
from colonoq_web.api.errors import refusal
from colonoq_web.api.procedures import procedure_or_404
from colonoq_web.api.videos import origin_in
from colonoq_web.procedures.directory import find_site
from colonoq_web.procedures.matching.origin import moment_at
from colonoq_web.uploads import resumable
from colonoq_web.uploads.models import Upload

_VERSION = "1.0.0"
_BODY_TYPE = "application/offset+octet-stream"
_WHOLE_NUMBER = re.compile(r"[0-9]{1,40}")
_METADATA_KEYS = (
    "filename",
    "procedure",
    "site",
    "resume_key",
    "room",
    "started_at",
    "last_modified",
)
_ADDED_BY_CLIENTS = ("filetype", "name", "type", "contentType", "relativePath")


def speak_tus(get_response: Handler) -> Handler:
    """As middleware, so that the CSRF check and the access log see the method that is meant."""
    root = reverse("api:uploads")

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not request.path.startswith(root):
            return get_response(request)
        if meant := request.headers.get("X-HTTP-Method-Override"):
            request.method = request.META["REQUEST_METHOD"] = meant.upper()
        response = get_response(request)
        response["Tus-Resumable"] = response["Tus-Version"] = _VERSION
        return response

    return middleware


def _header(name: str, description: str) -> OpenApiParameter:
    return OpenApiParameter(name, str, "header", required=True, description=description)


_RESUMABLE = _header("Tus-Resumable", _VERSION)


class _UploadSerializer(serializers.Serializer[Upload]):
    offset = serializers.IntegerField()
    length = serializers.IntegerField()
    video = serializers.IntegerField(source="video_id", allow_null=True)
    procedure = serializers.IntegerField(source="video.procedure_id", allow_null=True)
    was_known = serializers.BooleanField(help_text="The video had been received before.")


class _TusView(APIView):
    read_right = Right.RECORD

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        stated = request.headers.get("Tus-Resumable")
        if request.method not in ("OPTIONS", "GET") and stated != _VERSION:
            raise refusal(f"Send Tus-Resumable: {_VERSION}.", status.HTTP_412_PRECONDITION_FAILED)

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, resumable.BusyError):
            exc = refusal("This upload is still being checked.", status.HTTP_423_LOCKED)
        elif isinstance(exc, resumable.WrongOffsetError):
            exc = refusal("Upload-Offset is not the upload's offset.", status.HTTP_409_CONFLICT)
        return super().handle_exception(exc)

    def options(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Response:
        headers = {
            "Tus-Extension": "creation,expiration,termination",
            "Tus-Max-Size": str(environment.MAX_VIDEO_BYTES),
        }
        return Response(status=status.HTTP_204_NO_CONTENT, headers=headers)


class UploadList(_TusView):
    @extend_schema(
        request=None,
        responses={201: None},
        parameters=[
            _RESUMABLE,
            _header("Upload-Length", "The file's size in bytes."),
            _header(
                "Upload-Metadata",
                "`filename`, and either `procedure` (its id) or `site` (its name). "
                "With a site, the video is matched by the reference in its name, or by room and "
                "time. For that you may add `room`, and `started_at` (ISO 8601) or "
                "`last_modified` (the file's, in milliseconds since 1970).",
            ),
        ],
    )
    def post(self, request: Request) -> Response:
        """Start a resumable upload. Its address is in the Location header."""
        length = _number(request.headers.get("Upload-Length"), "Upload-Length")
        as_sent = request.headers.get("Upload-Metadata", "")
        metadata = _metadata(as_sent)
        if unknown := unknown_among(
            metadata, _METADATA_KEYS, "Upload-Metadata key", also=_ADDED_BY_CLIENTS
        ):
            raise serializers.ValidationError(unknown)
        user, procedure = user_of(request), None
        if "procedure" in metadata:
            procedure = procedure_or_404(request, _number(metadata["procedure"], "procedure"))
            site = procedure.site
        elif "site" in metadata:
            if not (named := find_site(metadata["site"], Site.objects.visible_to(user))):
                raise Http404("None of your sites has this name.")
            site = named
        else:
            message = "Upload-Metadata must give `procedure` (an id) or `site` (a name)."
            raise refusal(message, status.HTTP_400_BAD_REQUEST)
        modified_ms = _number(metadata.get("last_modified") or "0", "last_modified")
        upload = resumable.start_upload(
            user=user,
            site=site,
            procedure=procedure,
            name=metadata.get("filename", ""),
            length=length,
            resume_key=metadata.get("resume_key", ""),
            metadata=as_sent,
            origin=replace(origin_in(metadata), modified_at=moment_at(modified_ms / 1000)),
        )
        # A path, which is right by whatever name, port and scheme the client has come.
        headers = {"Location": upload.get_absolute_url()}
        return Response(status=status.HTTP_201_CREATED, headers=headers | _expiry(upload))


class UploadDetail(_TusView):
    def _upload(self, upload_id: UUID) -> Upload:
        user = user_of(self.request)
        uploads = Upload.objects.visible_to(user)
        if self.request.method != "DELETE":
            uploads = uploads.filter(user=user)
        return get_object_or_404(uploads, pk=upload_id)

    def head(self, request: Request, upload_id: UUID) -> Response:
        upload = self._upload(upload_id)
        offset = resumable.settled_offset(upload)
        headers = {"Upload-Offset": str(offset), "Upload-Length": str(upload.length)}
        if upload.metadata:
            headers["Upload-Metadata"] = upload.metadata
        return Response(headers=headers | _expiry(upload))

    @extend_schema(responses=_UploadSerializer)
    def get(self, request: Request, upload_id: UUID) -> Response:
        """What became of an upload. To resume one, ask with HEAD as tus prescribes."""
        return Response(_UploadSerializer(self._upload(upload_id)).data)

    @extend_schema(
        request={_BODY_TYPE: OpenApiTypes.BINARY},
        responses={204: None},
        parameters=[_RESUMABLE, _header("Upload-Offset", "Where these bytes begin.")],
    )
    def patch(self, request: Request, upload_id: UUID) -> Response:
        """Send more bytes. The last ones are acknowledged once the video is stored and queued."""
        upload = self._upload(upload_id)
        self.headers |= _expiry(upload)  # for a refusal too
        sent = request._request
        if sent.content_type != _BODY_TYPE:
            raise refusal(f"Send {_BODY_TYPE}.", status.HTTP_415_UNSUPPORTED_MEDIA_TYPE)
        offset = resumable.append(
            upload,
            offset=_number(request.headers.get("Upload-Offset"), "Upload-Offset"),
            size=_number(sent.headers.get("Content-Length") or "0", "Content-Length"),
            blocks=arriving_blocks(sent),
        )
        self.headers.pop("Upload-Expires", None)
        headers = {"Upload-Offset": str(offset), **_expiry(upload)}
        return Response(status=status.HTTP_204_NO_CONTENT, headers=headers)

    @extend_schema(responses={204: None}, parameters=[_RESUMABLE])
    def delete(self, request: Request, upload_id: UUID) -> Response:
        """Discard an unfinished upload, be it one's own or a colleague's at the same site."""
        resumable.cancel(self._upload(upload_id))
        return Response(status=status.HTTP_204_NO_CONTENT)


def _number(text: str | None, name: str) -> int:
    if text is None or not _WHOLE_NUMBER.fullmatch(text):
        raise refusal(f"{name} must be a whole number.", status.HTTP_400_BAD_REQUEST)
    return int(text)


def _metadata(header: str) -> dict[str, str]:
    pairs = [pair.strip(" \t").partition(" ") for pair in header.split(",") if pair.strip(" \t")]
    try:
        values = {key: base64.b64decode(value, validate=True) for key, _, value in pairs}
    except ValueError:
        message = "Upload-Metadata must hold keys with base64 values."
        raise refusal(message, status.HTTP_400_BAD_REQUEST) from None
    if len(values) < len(pairs):
        raise refusal("Upload-Metadata must give each key once.", status.HTTP_400_BAD_REQUEST)
    return {key: value.decode(errors="replace").replace("\0", "") for key, value in values.items()}


def _expiry(upload: Upload) -> dict[str, str]:
    if upload.video_id is not None:
        return {}
    left_s = resumable.ABANDONED_AFTER_S - upload.silent_s
    return {"Upload-Expires": http_date(time.time() + left_s)}
