"""A procedure's videos and its marks."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from django.core.files.uploadedfile import TemporaryUploadedFile
from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers, status
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from colonoq_web.analysis.models import MarkKind, WithdrawalLength
from colonoq_web.analysis.scoring import marks
from colonoq_web.analysis.scoring.clock import ProcedureClock, TimedMark
from colonoq_web.analysis.videos import intake, parts
from colonoq_web.api.access import user_of
from colonoq_web.api.procedures import procedure_or_404
from colonoq_web.api.serializers import ProcedureSerializer, validated, whole_list
from colonoq_web.procedures.matching import rooms
from colonoq_web.procedures.matching.origin import Origin
from colonoq_web.procedures.models import Video
from colonoq_web.procedures.models.procedure import validate_finite, validate_performed_on


class VideoSerializer(serializers.ModelSerializer[Video]):
    copy_of = serializers.ListField(
        source="copy.originals",
        child=serializers.IntegerField(),
        read_only=True,
        allow_null=True,
        help_text="The videos that show the same footage, and are counted in its place.",
    )

    time_match = serializers.SerializerMethodField(
        help_text="`clear` or `doubtful` for a match by room and time that nobody has confirmed."
    )

    class Meta:
        model = Video
        fields = ["id", "procedure", "position", "size", "duration_s", "copy_of", "time_match"]

    def get_time_match(self, video: Video) -> str | None:
        return video.time_match or None


class OriginSerializer(serializers.Serializer[None]):
    room = serializers.CharField(max_length=rooms.LONGEST, required=False, allow_blank=True)
    started_at = serializers.DateTimeField(
        required=False,
        help_text="When the recording began, by the recorder's clock. Without a zone it is local.",
    )

    def validate_started_at(self, moment: datetime) -> datetime:
        validate_performed_on(moment.date())
        return moment


def origin_in(fields: Mapping[str, Any]) -> Origin:
    given = OriginSerializer(data=fields)
    given.is_valid(raise_exception=True)
    return Origin(**given.validated_data)


class VideoFileSerializer(OriginSerializer):
    file = serializers.FileField(allow_empty_file=True)


class _OrderSerializer(serializers.Serializer[None]):
    videos = serializers.ListField(child=serializers.IntegerField(), help_text="Ids, in order.")


class VideoList(APIView):
    parser_classes = [MultiPartParser]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        # Here, because the CSRF check of a signed-in browser reads the body.
        if request.method == "POST":
            request._request.upload_handlers = [_CheckedFile(request._request)]
        super().initial(request, *args, **kwargs)

    @extend_schema(responses=whole_list(VideoSerializer))
    def get(self, request: Request, procedure_id: int) -> Response:
        """The procedure's parts, in order."""
        videos = procedure_or_404(request, procedure_id).videos.all()
        return Response({"results": VideoSerializer(videos, many=True).data, "next": None})

    @extend_schema(
        request=VideoFileSerializer, responses={200: VideoSerializer, 201: VideoSerializer}
    )
    def post(self, request: Request, procedure_id: int) -> Response:
        """Add the next part and start its analysis. 200 if the procedure has this video already."""
        procedure = procedure_or_404(request, procedure_id)
        files = cast(list[TemporaryUploadedFile], request.FILES.getlist("file"))
        if len(files) != 1:
            raise exceptions.ValidationError({"file": "Send one video, as multipart form data."})
        with files[0] as file:
            path = Path(file.temporary_file_path())
            video, new = intake.receive_video(
                path,
                name=file.name or "",
                site=procedure.site,
                procedure=procedure,
                origin=origin_in(request.POST),
            )
        code = status.HTTP_201_CREATED if new else status.HTTP_200_OK
        return Response(VideoSerializer(video).data, code)


class _CheckedFile(TemporaryFileUploadHandler):
    """Streams to disk, once it is known that the file will fit."""

    def handle_raw_input(self, _input: Any, _meta: Any, length: int, *args: Any) -> None:
        intake.check_room_for(length)

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        with intake.reporting_full_disk():
            super().receive_data_chunk(raw_data, start)


class VideoOrder(APIView):
    @extend_schema(request=_OrderSerializer, responses={204: None})
    def put(self, request: Request, procedure_id: int) -> Response:
        """Reorder the parts. Marks move with them."""
        procedure = procedure_or_404(request, procedure_id)
        video_ids = validated(_OrderSerializer, request)["videos"]
        parts.reorder_parts(user=user_of(request), procedure=procedure, video_ids=video_ids)
        return Response(status=status.HTTP_204_NO_CONTENT)


class VideoDetail(APIView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, procedure_id: int, video_id: int) -> Response:
        """Delete a part, with the marks in it."""
        video = get_object_or_404(procedure_or_404(request, procedure_id).videos, pk=video_id)
        parts.delete_video(user=user_of(request), video=video)
        return Response(status=status.HTTP_204_NO_CONTENT)


class MarkSerializer(serializers.Serializer[TimedMark]):
    id = serializers.IntegerField(read_only=True)
    kind = serializers.ChoiceField(MarkKind.choices)
    start_s = serializers.FloatField(min_value=0, max_value=1e6, validators=[validate_finite])
    end_s = serializers.FloatField(min_value=0, max_value=1e6, validators=[validate_finite])


class LengthDecisionSerializer(serializers.Serializer[None]):
    withdrawal_length = serializers.ChoiceField(WithdrawalLength.choices)


class MarkList(APIView):
    @extend_schema(responses=whole_list(MarkSerializer))
    def get(self, request: Request, procedure_id: int) -> Response:
        timed = ProcedureClock(procedure_or_404(request, procedure_id)).marks()
        return Response({"results": [MarkSerializer(mark).data for mark in timed], "next": None})

    @extend_schema(request=MarkSerializer, responses={201: MarkSerializer})
    def post(self, request: Request, procedure_id: int) -> Response:
        """Add a mark and rescore. A withdrawal mark replaces the earlier one."""
        procedure = procedure_or_404(request, procedure_id)
        fields = validated(MarkSerializer, request)
        mark = marks.add_mark(user=user_of(request), procedure=procedure, **fields)
        return Response(MarkSerializer(mark).data, status.HTTP_201_CREATED)


class MarkDetail(APIView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, procedure_id: int, mark_id: int) -> Response:
        mark = get_object_or_404(procedure_or_404(request, procedure_id).marks, pk=mark_id)
        marks.delete_mark(user=user_of(request), mark=mark)
        return Response(status=status.HTTP_204_NO_CONTENT)


class LengthDecision(APIView):
    @extend_schema(request=LengthDecisionSerializer, responses=ProcedureSerializer)
    def put(self, request: Request, procedure_id: int) -> Response:
        """Say whether a withdrawal whose length is in doubt is right, and rescore."""
        procedure = procedure_or_404(request, procedure_id)
        length = validated(LengthDecisionSerializer, request)["withdrawal_length"]
        marks.decide_length(user=user_of(request), procedure=procedure, length=length)
        return Response(ProcedureSerializer(procedure).data)
