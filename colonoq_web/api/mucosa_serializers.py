from typing import Any

from rest_framework import serializers

from colonoq_web.analysis.models import FrameState
from colonoq_web.analysis.mucosa.polyp_suggestions import SuggestionState
from colonoq_web.analysis.mucosa.seen import MucosaStatus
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
