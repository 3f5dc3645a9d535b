"""The mucosa seen in a procedure, its concepts, and the stretches that may show a polyp."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from colonoq_web.analysis.models import FrameState
from colonoq_web.analysis.mucosa import frame_selection, polyp_suggestions
from colonoq_web.analysis.mucosa.concept_sets import active_set
from colonoq_web.analysis.mucosa.polyp_suggestions import SuggestionState
from colonoq_web.analysis.mucosa.procedure_mucosa import MucosaStatus, mucosa_of, timed
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.api.access import user_of
from colonoq_web.api.procedures import procedure_or_404
from colonoq_web.api.serializers import validated, whole_list
from colonoq_web.audit.mucosa import MeanShares
from colonoq_web.procedures.models.procedure import validate_finite

_OF_SET = "Shares by different concept sets cannot be compared."


class _ConceptSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(help_text="Within its concept set.")
    name = serializers.CharField()


class _ListedConceptSerializer(_ConceptSerializer):
    hidden = serializers.BooleanField(help_text="A hidden concept is left out of every share.")


class ConceptSetSerializer(serializers.Serializer[Any]):
    concept_set = serializers.CharField(source="name")
    concepts = _ListedConceptSerializer(many=True)


class _ConceptShareSerializer(_ConceptSerializer):
    share = serializers.FloatField(help_text="A fraction of all that is not hidden.")


class _MeanShareSerializer(_ConceptSerializer):
    value = serializers.FloatField(help_text="The mean of the procedures' shares.")
    low = serializers.FloatField(allow_null=True)
    high = serializers.FloatField(allow_null=True)
    n = serializers.IntegerField()


class MucosaSumsSerializer(serializers.Serializer[Any]):
    concept_set = serializers.CharField(help_text=_OF_SET)
    procedures = serializers.IntegerField(help_text="Segmented, and with a comparable score.")
    concepts = _MeanShareSerializer(many=True)


def sums_as_data(means: MeanShares) -> dict[str, Any]:
    concepts = [{"id": each.id, "name": each.name, **vars(mean)} for each, mean in means.shares]
    return {
        "concept_set": means.concept_set.name,
        "procedures": means.procedures,
        "concepts": concepts,
    }


class MomentSerializer(serializers.Serializer[Any]):
    t_s = serializers.FloatField(min_value=0, max_value=1e6, validators=[validate_finite])


class FrameSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="frame.pk")
    t_s = serializers.FloatField()
    progress = serializers.ChoiceField(FrameState.choices, source="frame.state")
    error = serializers.CharField(source="frame.error", allow_blank=True)
    counts = serializers.BooleanField(
        source="frame.counts", help_text="Chosen automatically, and so part of the shares."
    )
    requested = serializers.BooleanField(source="frame.requested")
    polyp_outlined = serializers.BooleanField(source="frame.shows_polyp")


class MucosaSerializer(serializers.Serializer[Any]):
    segmentation = serializers.ChoiceField(MucosaStatus.choices)
    error = serializers.CharField(allow_blank=True)
    concept_set = serializers.CharField(help_text=_OF_SET)
    frames_counted = serializers.IntegerField()
    concepts = _ConceptShareSerializer(many=True)
    frames = FrameSerializer(many=True)


class PolypSuggestionSerializer(serializers.Serializer[Any]):
    start_s = serializers.FloatField()
    end_s = serializers.FloatField()
    peak_s = serializers.FloatField(help_text="The moment that shows it best.")
    score = serializers.FloatField(help_text="From 0 to 1. Not a probability.")
    decision = serializers.ChoiceField(SuggestionState.choices, source="state")


class Concepts(APIView):
    @extend_schema(responses=ConceptSetSerializer)
    def get(self, request: Request) -> Response:
        """The concept set in use."""
        return Response(ConceptSetSerializer(active_set()).data)


class Mucosa(APIView):
    @extend_schema(responses=MucosaSerializer)
    def get(self, request: Request, procedure_id: int) -> Response:
        """The segmented frames, and each concept's share of the mucosa seen."""
        seen = mucosa_of(ProcedureClock(procedure_or_404(request, procedure_id)))
        shares = [{"id": each.id, "name": each.name, "share": share} for each, share in seen.shares]
        data = {
            "segmentation": seen.status,
            "error": seen.error,
            "concept_set": seen.concept_set.name,
            "frames_counted": seen.frames_counted,
            "concepts": shares,
            "frames": seen.frames,
        }
        return Response(MucosaSerializer(data).data)


class Frames(APIView):
    @extend_schema(request=MomentSerializer, responses={202: FrameSerializer})
    def post(self, request: Request, procedure_id: int) -> Response:
        """Have the frame at a moment segmented. That does not make it count towards the shares."""
        procedure = procedure_or_404(request, procedure_id)
        user, t_s = user_of(request), validated(MomentSerializer, request)["t_s"]
        frame = frame_selection.request_frame(user=user, procedure=procedure, t_s=t_s)
        data = FrameSerializer(timed(ProcedureClock(procedure), frame)).data
        return Response(data, status.HTTP_202_ACCEPTED)


class Suggestions(APIView):
    @extend_schema(responses=whole_list(PolypSuggestionSerializer))
    def get(self, request: Request, procedure_id: int) -> Response:
        """Stretches that may show a polyp. To accept one, add a polyp mark over it."""
        clock = ProcedureClock(procedure_or_404(request, procedure_id))
        found = polyp_suggestions.suggestions_of(clock)
        return Response({"results": PolypSuggestionSerializer(found, many=True).data, "next": None})


class Dismissals(APIView):
    @extend_schema(request=MomentSerializer, responses={204: None})
    def post(self, request: Request, procedure_id: int) -> Response:
        """Dismiss the suggestion that spans a moment."""
        procedure = procedure_or_404(request, procedure_id)
        t_s = validated(MomentSerializer, request)["t_s"]
        polyp_suggestions.dismiss(user=user_of(request), procedure=procedure, t_s=t_s)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, procedure_id: int) -> Response:
        """Bring back every suggestion that was dismissed."""
        procedure = procedure_or_404(request, procedure_id)
        polyp_suggestions.restore_dismissed(user=user_of(request), procedure=procedure)
        return Response(status=status.HTTP_204_NO_CONTENT)
