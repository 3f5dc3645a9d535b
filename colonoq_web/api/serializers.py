"""The JSON of a procedure, its score and its timeline, and two helpers for every view.

A serializer's name and docstring appear in the OpenAPI schema. One that only one module's views
use lies beside them.
"""

from datetime import UTC
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request

from colonoq_web.analysis.models import Score, WithdrawalLength
from colonoq_web.procedures.models import Indication, Procedure, Removal, Sex
from colonoq_web.procedures.models.procedure import SEGMENTS


def validated(serializer: type[serializers.Serializer[Any]], request: Request) -> Any:
    """The fields of the request's body, or else a 400."""
    given = serializer(data=request.data)
    given.is_valid(raise_exception=True)
    return given.validated_data


def whole_list(item: type[serializers.Serializer[Any]]) -> type[serializers.Serializer[Any]]:
    """The shape of a list that is always short enough to send at once."""
    fields = {"results": item(many=True), "next": serializers.URLField(allow_null=True)}
    name = item.__name__.removesuffix("Serializer") + "ListSerializer"
    return type(name, (serializers.Serializer,), fields)


class _OptionalChoice(serializers.ChoiceField):
    """Unknown is null in the API and empty in the database."""

    def __init__(self, choices: Any) -> None:
        super().__init__(choices, required=False, allow_null=True, allow_blank=True)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        return super().run_validation(data.lower() if isinstance(data, str) else data) or ""

    def to_representation(self, value: Any) -> Any:
        return value or None


class _UtcTime(serializers.DateTimeField):
    """Ending in Z, as a plus sign would not survive being pasted into an address."""

    def __init__(self) -> None:
        super().__init__(read_only=True, default_timezone=UTC)


class ScoreSerializer(serializers.ModelSerializer[Score]):
    warnings = serializers.ListField(child=serializers.CharField())
    withdrawal_length = _OptionalChoice(WithdrawalLength.choices)

    class Meta:
        model = Score
        fields = [
            "q_offline",
            "inspection_q_offline",
            "mean_q",
            "withdrawal_s",
            "withdrawal_start_s",
            "withdrawal_end_s",
            "withdrawal_source",
            "withdrawal_length",
            "poor_preparation_share",
            "comparable",
            "model",
            "model_kind",
            "warnings",
        ]


class ProcedureSerializer(serializers.ModelSerializer[Procedure]):
    site = serializers.CharField(max_length=100, help_text="By name.")
    physician = serializers.CharField(max_length=100, help_text="By name.")
    sex = _OptionalChoice(Sex.choices)
    indication = _OptionalChoice(Indication.choices)
    score = ScoreSerializer(read_only=True, allow_null=True)
    updated_at = _UtcTime()

    class Meta:
        model = Procedure
        fields = [
            "id",
            "reference",
            "site",
            "physician",
            "performed_on",
            "polyps",
            "adenomas",
            "serrated_lesions",
            "age",
            "sex",
            "indication",
            "cecum_reached",
            "bbps",
            *SEGMENTS,
            "withdrawal_min",
            "withdrawal_start_s",
            "marks_confirmed",
            "status",
            "error",
            "score",
            "updated_at",
        ]
        # The reference's uniqueness is checked once the site's name has been looked up.
        validators: list[Any] = []


class RemovalSerializer(serializers.ModelSerializer[Removal]):
    id = serializers.IntegerField(source="procedure_id", help_text="The procedure's.")
    updated_at = _UtcTime()

    class Meta:
        model = Removal
        fields = ["id", "reason", "updated_at"]


class ProcedurePageSerializer(serializers.Serializer[Any]):
    results = ProcedureSerializer(many=True)
    next = serializers.CharField(allow_null=True, help_text="The next page's address.")
    previous = serializers.CharField(allow_null=True)
    removed = RemovalSerializer(many=True, required=False, help_text="With updated_since only.")
    next_updated_since = serializers.DateTimeField(
        required=False, default_timezone=UTC, help_text="The updated_since of your next pull."
    )


class TimelineSerializer(serializers.Serializer[dict[str, Any]]):
    t_s = serializers.ListField(child=serializers.FloatField())
    q = serializers.ListField(child=serializers.FloatField())
    q_frame = serializers.ListField(child=serializers.FloatField())
    detection_chance = serializers.ListField(
        child=serializers.FloatField(allow_null=True),
        help_text="That a polyp, if there is one, is found. Null without Q, or with the starter.",
    )
    cluster = serializers.ListField(child=serializers.IntegerField(allow_null=True))
    in_body = serializers.ListField(child=serializers.BooleanField())
    validity = serializers.ListField(child=serializers.ChoiceField(["valid", "missing", "frozen"]))


class ProcedureTimelineSerializer(TimelineSerializer):
    timeline = TimelineSerializer(help_text="The same columns, as `colonoq analyze` nests them.")
