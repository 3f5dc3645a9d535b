"""The tus 1.0 protocol, with its creation, expiration and termination extensions."""

import base64
import re
import time
from typing import Any
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.utils.http import http_date
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from colonoq_web import environment
from colonoq_web.accounts.models import Site
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Right
from colonoq_web.api.access import user_of
from colonoq_web.api.errors import refusal
from colonoq_web.api.known_names import unknown_among
from colonoq_web.api.procedures import procedure_or_404
from colonoq_web.uploads import resumable
from colonoq_web.uploads.models import Upload

_VERSION = "1.0.0"
_BODY_TYPE = "application/offset+octet-stream"
_WHOLE_NUMBER = re.compile(r"[0-9]{1,18}")
_METADATA = ("filename", "procedure", "site", "resume_key")
_FROM_CLIENTS = ("filetype", "name", "type", "contentType", "relativePath")  # added unasked


def _header(name: str, description: str) -> OpenApiParameter:
    return OpenApiParameter(name, str, "header", required=True, description=description)


_RESUMABLE = _header("Tus-Resumable", _VERSION)


def _number(text: str | None, name: str) -> int:
    if text is None or not _WHOLE_NUMBER.fullmatch(text):
        raise refusal(f"{name} must be a whole number.", status.HTTP_400_BAD_REQUEST)
    return int(text)


def body_length(request: Request) -> int:
    """Django reads nothing of a body whose length is not stated."""
    if not request.headers.get("Content-Length"):
        raise refusal("State the body's Content-Length.", status.HTTP_411_LENGTH_REQUIRED)
    return _number(request.headers["Content-Length"], "Content-Length")


def _metadata(header: str) -> dict[str, str]:
    pairs = (pair.strip().partition(" ") for pair in header.split(",") if pair.strip())
    try:
        values = {key: base64.b64decode(value, validate=True) for key, _, value in pairs}
    except ValueError:
        message = "Upload-Metadata must hold keys with base64 values."
        raise refusal(message, status.HTTP_400_BAD_REQUEST) from None
    return {key: value.decode(errors="replace").replace("\0", "") for key, value in values.items()}


def _expiry(upload: Upload) -> dict[str, str]:
    if upload.video_id is not None:
        return {}
    left_s = resumable.ABANDONED_AFTER_S - upload.silent_s
    return {"Upload-Expires": http_date(time.time() + left_s)}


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

    @property
    def default_response_headers(self) -> dict[str, str]:
        tus = {"Tus-Resumable": _VERSION, "Tus-Version": _VERSION}
        return {**super().default_response_headers, **tus}

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, resumable.BusyError):
            exc = refusal("Another request is writing to this upload.", status.HTTP_423_LOCKED)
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
                "With a site, the file name is searched for a reference.",
            ),
        ],
    )
    def post(self, request: Request) -> Response:
        """Start a resumable upload. Its address is in the Location header."""
        length = _number(request.headers.get("Upload-Length"), "Upload-Length")
        metadata = _metadata(request.headers.get("Upload-Metadata", ""))
        if unknown := unknown_among(metadata, _METADATA, "Upload-Metadata key", also=_FROM_CLIENTS):
            raise serializers.ValidationError(unknown)
        user, procedure = user_of(request), None
        if "procedure" in metadata:
            procedure = procedure_or_404(request, _number(metadata["procedure"], "procedure"))
            site = procedure.site
        elif "site" in metadata:
            site = get_object_or_404(Site.objects.visible_to(user), key=name_key(metadata["site"]))
        else:
            message = "Upload-Metadata must give `procedure` (an id) or `site` (a name)."
            raise refusal(message, status.HTTP_400_BAD_REQUEST)
        upload = resumable.start_upload(
            user=user,
            site=site,
            procedure=procedure,
            name=metadata.get("filename", ""),
            length=length,
            resume_key=metadata.get("resume_key", ""),
        )
        headers = {"Location": request.build_absolute_uri(upload.get_absolute_url())}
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
        return Response(headers={"Upload-Offset": str(offset), "Upload-Length": str(upload.length)})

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
        if request.content_type != _BODY_TYPE:
            raise refusal(f"Send {_BODY_TYPE}.", status.HTTP_415_UNSUPPORTED_MEDIA_TYPE)
        offset = _number(request.headers.get("Upload-Offset"), "Upload-Offset")
        resumable.append(
            upload, offset=offset, size=body_length(request), read=request._request.read
        )
        headers = {"Upload-Offset": str(upload.offset), **_expiry(upload)}
        return Response(status=status.HTTP_204_NO_CONTENT, headers=headers)

    @extend_schema(responses={204: None}, parameters=[_RESUMABLE])
    def delete(self, request: Request, upload_id: UUID) -> Response:
        """Discard an unfinished upload, be it one's own or a colleague's at the same site."""
        resumable.cancel(self._upload(upload_id))
        return Response(status=status.HTTP_204_NO_CONTENT)
