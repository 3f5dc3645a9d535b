"""The overview's chart."""

from typing import Any

from django.core.exceptions import ValidationError
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.active_model import active_model
from colonoq_web.api.figures import FILTERS, INDICATORS, EstimateSerializer, selection_of
from colonoq_web.audit.comparison import X_AXES, Y_AXES, comparison_of

_DEFAULTS = {"x": X_AXES[0], "y": Y_AXES[0]}
_AXES = [
    OpenApiParameter(name, enum=[*INDICATORS], default=key, description="An indicator.")
    for name, key in _DEFAULTS.items()
]


class _CoordinateSerializer(EstimateSerializer):
    unknown = serializers.IntegerField(help_text="Eligible procedures that are not in n.")


class _PointSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(help_text="The physician's.")
    name = serializers.CharField()
    site_id = serializers.IntegerField(help_text="Where most of their procedures were done.")
    x = _CoordinateSerializer()
    y = _CoordinateSerializer()
    stand_in = _CoordinateSerializer(
        allow_null=True, help_text="Q_offline with polyp removal, for a point that has no x yet."
    )
    coverage = serializers.FloatField(help_text="The share of their procedures that are scored.")
    in_correlation = serializers.BooleanField(source="is_steady")


class _ComparisonSerializer(serializers.Serializer[Any]):
    x = serializers.CharField(help_text="An indicator's name.")
    y = serializers.CharField(help_text="An indicator's name.")
    points = _PointSerializer(many=True)
    correlation = EstimateSerializer(help_text="Its n counts physicians.")
    within_sites = EstimateSerializer(allow_null=True, help_text="Null with one site.")
    includes_removal = serializers.BooleanField(
        help_text="Removing polyps moves an axis by itself, so the correlation is no evidence."
    )
    model = serializers.CharField(help_text="The model behind every Q figure.")
    model_kind = serializers.CharField(help_text="A starter is not fitted to polyp detection.")


class ComparisonChart(APIView):
    read_right = Right.COMPARE

    @extend_schema(parameters=[*FILTERS, *_AXES], responses=_ComparisonSerializer)
    def get(self, request: Request) -> Response:
        """One indicator against another, with a point for each physician."""
        selection = selection_of(request)
        axes = {name: request.query_params.get(name) or key for name, key in _DEFAULTS.items()}
        if wrong := [name for name, key in axes.items() if key not in INDICATORS]:
            raise ValidationError(dict.fromkeys(wrong, f"Choose one of {', '.join(INDICATORS)}."))
        found, model = comparison_of(selection, axes["x"], axes["y"]), active_model()
        answer = {
            **axes,
            "points": [point for point in found.physicians if point.is_drawn],
            "correlation": found.correlation,
            "within_sites": found.within_sites,
            "includes_removal": found.includes_removal,
            "model": model.name,
            "model_kind": model.kind,
        }
        return Response(_ComparisonSerializer(answer).data)
