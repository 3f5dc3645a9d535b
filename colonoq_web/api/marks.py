from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from colonoq_web.analysis import marks, scoring
from colonoq_web.analysis.procedure_clock import ProcedureClock
from colonoq_web.api.access import user_of
from colonoq_web.api.paging import whole_list
from colonoq_web.api.procedures import procedure_or_404
from colonoq_web.api.serializers import (
    LengthDecisionSerializer,
    MarkSerializer,
    ProcedureSerializer,
)


class MarkList(APIView):
    @extend_schema(responses=whole_list(MarkSerializer))
    def get(self, request: Request, procedure_id: int) -> Response:
        timed = ProcedureClock(procedure_or_404(request, procedure_id)).marks()
        return Response({"results": [MarkSerializer(mark).data for mark in timed], "next": None})

    @extend_schema(request=MarkSerializer, responses={201: MarkSerializer})
    def post(self, request: Request, procedure_id: int) -> Response:
        """Add a mark and rescore. A withdrawal mark replaces the earlier one."""
        procedure = procedure_or_404(request, procedure_id)
        serializer = MarkSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        fields = serializer.validated_data
        mark = marks.add_mark(user=user_of(request), procedure=procedure, **fields)
        return Response(MarkSerializer(mark).data, status.HTTP_201_CREATED)


class LengthDecision(APIView):
    @extend_schema(request=LengthDecisionSerializer, responses=ProcedureSerializer)
    def put(self, request: Request, procedure_id: int) -> Response:
        """Say whether a withdrawal whose length is in doubt is right, and rescore."""
        procedure = procedure_or_404(request, procedure_id)
        serializer = LengthDecisionSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        length = serializer.validated_data["withdrawal_length"]
        scoring.decide_length(user=user_of(request), procedure=procedure, length=length)
        return Response(ProcedureSerializer(procedure).data)


class MarkDetail(APIView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, procedure_id: int, mark_id: int) -> Response:
        mark = get_object_or_404(procedure_or_404(request, procedure_id).marks, pk=mark_id)
        marks.delete_mark(user=user_of(request), mark=mark)
        return Response(status=status.HTTP_204_NO_CONTENT)
