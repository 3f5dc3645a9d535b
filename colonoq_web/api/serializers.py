"""The JSON of a procedure, its score and its timeline, and two helpers for every view.

A serializer's name and docstring appear in the OpenAPI schema. One that only one module's views
use lies beside them.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request

from colonoq_web.accounts.names import name_key
from colonoq_web.analysis.models import Score, WithdrawalLength
from colonoq_web.api.access import unknown_among
from colonoq_web.api.errors import by_path
from colonoq_web.importing.cells.values import names_no_one
from colonoq_web.procedures.models import (
    Correction,
    CountsFrom,
    Finding,
    Histology,
    HistoryEntry,
    Indication,
    LocalMeasure,
    Place,
    Procedure,
    Removal,
    Sex,
)
from colonoq_web.procedures.models.procedure import SEGMENTS, TIMES

_MOST_FINDINGS = 500
_LONGEST_DIAGNOSIS = 10_000
_DAY_AND_CLOCK = re.compile(r"\d[T ]\d")
_REQUIRED = "This field is required."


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

    def __init__(self, choices: Any, **options: Any) -> None:
        super().__init__(choices, required=False, allow_null=True, allow_blank=True, **options)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        return super().run_validation(data.lower() if isinstance(data, str) else data) or ""

    def to_representation(self, value: Any) -> Any:
        return value or None


class _OptionalText(serializers.CharField):
    """Likewise."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, allow_null=True, allow_blank=True, **options)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        return super().run_validation(data) or ""

    def to_representation(self, value: Any) -> Any:
        return value or None


class _LocalTime(serializers.DateTimeField):
    def __init__(self) -> None:
        advice = "A time without a zone is read in the installation's."
        super().__init__(required=False, allow_null=True, help_text=advice)

    def to_internal_value(self, value: Any) -> datetime:
        if not _DAY_AND_CLOCK.search(str(value)):  # A date alone would be read as midnight.
            raise serializers.ValidationError("Give the date and time, as in 2026-03-02T09:30.")
        try:
            return super().to_internal_value(value).astimezone(UTC)
        except OverflowError:
            self.fail("overflow")


class _UtcTime(serializers.DateTimeField):
    """Ending in Z, as a plus sign would not survive being pasted into an address."""

    def __init__(self) -> None:
        super().__init__(read_only=True, default_timezone=UTC)


class _Answers(serializers.DictField):
    def __init__(self) -> None:
        advice = (
            "Yes or no for local measures, by key. An unknown one is absent. When you write, a "
            "measure's name may stand for its key, null erases, and those left out stay."
        )
        child = serializers.BooleanField(allow_null=True)
        super().__init__(child=child, required=False, help_text=advice)

    @cached_property
    def _keys(self) -> dict[str, str]:
        """Read once for a whole batch."""
        every = list(LocalMeasure.objects.all())
        return {name_key(m.name): m.key for m in every} | {m.key: m.key for m in every}

    def to_internal_value(self, data: Any) -> dict[str, bool | None]:
        answers: dict[str, bool | None] = {}
        for name, answer in super().to_internal_value(data).items():
            if not (key := self._keys.get(name_key(name))):
                known = ", ".join(dict.fromkeys(self._keys.values())) or "none"
                message = f'There is no local measure "{name[:70]}". The keys are: {known}.'
                raise serializers.ValidationError(message)
            if answers.setdefault(key, answer) != answer:
                raise serializers.ValidationError(f"{key} has two different answers.")
        return answers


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
            "clear_s",
            "poor_s",
            "parked_s",
            "polyp_time_s",
            "outside_s",
            "poor_preparation_share",
            "comparable",
            "model",
            "model_kind",
            "rule",
            "warnings",
        ]


class _Nestable(serializers.ModelSerializer[Any]):
    """Inside a list, it still refuses unknown names, and says where each error lies."""

    def required_in(self, data: Mapping[str, Any]) -> list[str]:
        """The fields that even a partial request must give."""
        return []

    def to_internal_value(self, data: Any) -> Any:
        errors: dict[str, Any] = {}
        if isinstance(data, Mapping):
            errors |= unknown_among(data, self.fields, "field", also=["csrfmiddlewaretoken"])
            errors |= {name: _REQUIRED for name in self.required_in(data) if name not in data}
        try:
            values = super().to_internal_value(data)
        except serializers.ValidationError as error:
            errors |= by_path(error.detail)
        if errors:
            raise serializers.ValidationError(errors)
        return values


class FindingSerializer(_Nestable):
    label = _OptionalText(max_length=20)  # type: ignore[assignment]
    place = _OptionalText(
        max_length=200, help_text=f"{', '.join(Place.values)}. Beside a diagnosis, any words."
    )
    histology = _OptionalChoice(Histology.choices, help_text="Null is pending.")
    diagnosis = _OptionalText(
        max_length=_LONGEST_DIAGNOSIS,
        write_only=True,
        help_text="In the laboratory's words, in place of histology. It is never sent back.",
    )

    class Meta:
        model = Finding
        fields = ["kind", "label", "place", "size_mm", "histology", "diagnosis", "corrected"]
        read_only_fields = ["corrected"]

    def required_in(self, data: Mapping[str, Any]) -> list[str]:
        return ["kind"]

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        finding = {"label": "", "place": "", "size_mm": None, **attrs}
        if finding.get("diagnosis"):
            if finding.pop("histology", ""):
                raise serializers.ValidationError(
                    {"diagnosis": "Give this or histology, not both."}
                )
            return finding
        finding.pop("diagnosis", None)
        finding["place"] = finding["place"].lower()
        if finding["place"] not in ("", *Place):
            raise serializers.ValidationError({"place": f"Choose one of {', '.join(Place)}."})
        return finding


class ProcedureSerializer(_Nestable):
    site = serializers.CharField(max_length=100, help_text="By name.")
    physician = serializers.CharField(
        max_length=100, required=False, help_text="By name. A known identifier can stand for it."
    )
    physician_identifier = _OptionalText(max_length=50, help_text="Such as an NPI or a GMC number.")
    room = _OptionalText(max_length=50)
    started_at = _LocalTime()
    ended_at = _LocalTime()
    trainee = _OptionalText(max_length=100)
    counts_from = _OptionalChoice(
        CountsFrom.choices,
        read_only=True,
        help_text="Where adenomas and serrated_lesions come from. Null if they are entered.",
    )
    findings = serializers.ListSerializer[Finding](
        child=FindingSerializer(),
        required=False,
        max_length=_MOST_FINDINGS,
        help_text="A list replaces the findings of the kinds that it holds, an empty one both.",
    )
    sex = _OptionalChoice(Sex.choices)
    indication = _OptionalChoice(Indication.choices)
    measures = _Answers()
    corrected = serializers.SlugRelatedField[Correction](
        source="corrections",
        slug_field="name",
        many=True,
        read_only=True,
        help_text="The fields and measures that a person has corrected.",
    )
    score = ScoreSerializer(read_only=True, allow_null=True)
    updated_at = _UtcTime()

    class Meta:
        model = Procedure
        fields = [
            "id",
            "reference",
            "site",
            "physician",
            "physician_identifier",
            "performed_on",
            "room",
            *TIMES,
            "trainee",
            "polyps",
            "adenomas",
            "serrated_lesions",
            "counts_from",
            "findings",
            "age",
            "sex",
            "indication",
            "cecum_reached",
            "bbps",
            *SEGMENTS,
            "withdrawal_min",
            "withdrawal_start_s",
            "marks_confirmed",
            "measures",
            "corrected",
            "status",
            "error",
            "score",
            "updated_at",
        ]
        # The reference's uniqueness is checked once the site's name has been looked up.
        validators: list[Any] = []

    def validate_trainee(self, name: str | None) -> str:
        return "" if not name or names_no_one(name) else name

    def required_in(self, data: Mapping[str, Any]) -> list[str]:
        return [] if self.partial or data.get("physician_identifier") else ["physician"]


class _ChangeSerializer(serializers.Serializer[Any]):
    field = serializers.CharField()
    before = serializers.JSONField(allow_null=True)
    after = serializers.JSONField(allow_null=True)

    def to_representation(self, instance: list[Any]) -> dict[str, Any]:
        return dict(zip(self.fields, instance, strict=True))


class HistoryEntrySerializer(serializers.ModelSerializer[HistoryEntry]):
    at = _UtcTime()
    user = _OptionalText(help_text="Null for a command, a watched folder and ColonoQ itself.")
    source = _OptionalText()  # type: ignore[assignment]
    reason = _OptionalText()
    changes = _ChangeSerializer(many=True)

    class Meta:
        model = HistoryEntry
        fields = ["at", "event", "via", "user", "source", "reason", "changes"]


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
    other_organ = serializers.ListField(
        child=serializers.BooleanField(), help_text="It looks like a gastroscopy or surgery."
    )
    parked = serializers.ListField(
        child=serializers.BooleanField(), help_text="The view has gone nowhere, so q is 0."
    )
    validity = serializers.ListField(child=serializers.ChoiceField(["valid", "missing", "frozen"]))


class ProcedureTimelineSerializer(TimelineSerializer):
    timeline = TimelineSerializer(help_text="The same columns, as `colonoq analyze` nests them.")
