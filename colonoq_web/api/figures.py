"""The audit's figures: every indicator by site and by physician, and the overview's chart."""

from collections.abc import Callable, Iterable
from functools import cache
from operator import attrgetter
from typing import Any

from django.core.exceptions import ValidationError
from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic_core import to_json
from rest_framework import serializers
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.scoring.active_model import RULE_IN_USE, active_model
from colonoq_web.api.access import user_of
from colonoq_web.api.mucosa import MucosaSumsSerializer, sums_as_data
from colonoq_web.api.serializers import whole_list
from colonoq_web.audit.attention import State, assess
from colonoq_web.audit.comparison import X_AXES, Y_AXES, comparison_of
from colonoq_web.audit.definitions import built_in_indicators
from colonoq_web.audit.figures import Row, empty_row, figures_of
from colonoq_web.audit.funnels import Funnel, funnels_of
from colonoq_web.audit.models import Profile
from colonoq_web.audit.mucosa import MeanShares, MucosaSums
from colonoq_web.audit.peers import standing_of
from colonoq_web.audit.selection import WITHOUT_TRAINEES, Selection, SelectionForm
from colonoq_web.audit.verdicts import Figure, Verdict
from colonoq_web.procedures.models import Physician

_INDICATORS = built_in_indicators(Profile(), model="")
_FILTERS = [
    OpenApiParameter("from", OpenApiTypes.DATE, description="The first day."),
    OpenApiParameter("to", OpenApiTypes.DATE, description="The last day."),
    OpenApiParameter("site", description="A site's name."),
    OpenApiParameter("profile", description="A guideline profile's name, if not the default."),
    OpenApiParameter(
        "trainees", enum=[WITHOUT_TRAINEES], description="Leaves out procedures with a trainee."
    ),
]

_DEFAULT_AXES = {"x": X_AXES[0], "y": Y_AXES[0]}
_AXES = [
    OpenApiParameter(
        name, default=key, description=f"A local measure's key, or one of {', '.join(_INDICATORS)}."
    )
    for name, key in _DEFAULT_AXES.items()
]


class EstimateSerializer(serializers.Serializer[Any]):
    value = serializers.FloatField(
        allow_null=True, help_text="Of the n known. Rates are fractions."
    )
    low = serializers.FloatField(allow_null=True)
    high = serializers.FloatField(allow_null=True)
    n = serializers.IntegerField()


class FigureSerializer(EstimateSerializer):
    minimum = serializers.FloatField(allow_null=True)
    target = serializers.FloatField(allow_null=True)
    verdict = serializers.ChoiceField(Verdict.choices, allow_null=True)
    provisional = serializers.BooleanField()
    unknown = serializers.IntegerField(help_text="Eligible procedures that are not in n.")
    known_share = serializers.FloatField(allow_null=True)
    unknown_range = serializers.ListField(
        child=serializers.FloatField(),
        allow_null=True,
        help_text="With every unknown outcome as a miss, and as a hit. Null for a mean.",
    )
    unrecorded = serializers.IntegerField(
        help_text="Procedures at sites that never record it, or before a local measure began."
    )
    pending = serializers.IntegerField(help_text="Those of the unknown that await pathology.")
    pending_range = serializers.ListField(child=serializers.FloatField(), allow_null=True)


class _LocalFigureSerializer(FigureSerializer):
    label = serializers.CharField(help_text="The measure's name. Its key outlives a change of it.")  # type: ignore[assignment]
    higher_is_better = serializers.BooleanField(help_text="If not, `above_target` is what fails.")


class _SiteSerializer(serializers.Serializer[Any]):
    """Each local measure is one more property, under its key, such as `local_2_complication`."""

    id = serializers.IntegerField()
    name = serializers.CharField()
    procedures = serializers.IntegerField()
    model = serializers.CharField(help_text="The model behind every Q figure.")
    model_kind = serializers.CharField(help_text="A starter is not fitted to polyp detection.")
    rule = serializers.IntegerField(help_text="The scoring rule. It rises when Q moves.")
    profile = serializers.CharField()
    mucosa = MucosaSumsSerializer()

    def get_fields(self) -> dict[str, Any]:
        figures = {key: FigureSerializer(help_text=of.meaning) for key, of in _INDICATORS.items()}
        return {**super().get_fields(), **figures}


class _WithLocalMeasures(OpenApiSerializerExtension):  # type: ignore[no-untyped-call]
    """The schema is the same for every installation, so it cannot name their keys."""

    target_class = _SiteSerializer
    match_subclasses = True

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        named = auto_schema._map_serializer(self.target, direction, bypass_extensions=True)
        local = auto_schema.resolve_serializer(_LocalFigureSerializer, direction)
        return {**named, "additionalProperties": local.ref}


class _FunnelPointSerializer(serializers.Serializer[Any]):
    n = serializers.IntegerField()
    observed = serializers.FloatField()
    expected = serializers.FloatField()
    ratio = serializers.FloatField()
    limits_95 = serializers.ListField(child=serializers.FloatField())
    limits_998 = serializers.ListField(child=serializers.FloatField())
    flagged = serializers.BooleanField(help_text="Beyond the 99.8% limit, on the wrong side.")
    unknown = serializers.IntegerField(help_text="Eligible procedures that are not in n.")
    undecided = serializers.BooleanField(help_text="A flag hangs on the unknown outcomes.")


class _PeersSerializer(serializers.Serializer[Any]):
    n = serializers.IntegerField(help_text="Of colleagues.")
    lower_quartile = serializers.FloatField(help_text="Blended from neighbours, and rounded.")
    median = serializers.FloatField(help_text="Likewise.")
    upper_quartile = serializers.FloatField(help_text="Likewise.")


class _PeerGroupSerializer(serializers.Serializer[Any]):
    sites = serializers.ListField(child=serializers.CharField())
    first_day = serializers.DateField()
    last_day = serializers.DateField(help_text="An indicator with few procedures may end sooner.")
    profile = serializers.CharField(help_text="Whose ages and indications count.")


class _PhysicianSerializer(_SiteSerializer):
    identifier = serializers.CharField(allow_null=True, help_text="Such as an NPI or a GMC number.")
    state = serializers.ChoiceField(State.choices)
    needs_attention = serializers.ListField(child=serializers.CharField(), help_text="Why, if so.")
    not_judged = serializers.ListField(
        child=serializers.CharField(), help_text="What could not be judged, and why."
    )
    funnels = serializers.DictField(child=_FunnelPointSerializer(), help_text="By indicator.")
    peers = serializers.DictField(
        child=_PeersSerializer(), required=False, help_text="For a physician's own request."
    )
    peer_group = _PeerGroupSerializer(
        required=False,
        allow_null=True,
        help_text="For a physician's own request: what `peers` and `funnels` compare them with.",
    )


class _QuickRenderer(JSONRenderer):
    """A large unit's answer has 40,000 floats, which the standard library is slow to write."""

    def render(self, data: Any, *_: Any, **__: Any) -> bytes:
        return to_json(data, inf_nan_mode="null", fallback=str)


class SiteFigures(APIView):
    read_right = Right.AUDIT

    @extend_schema(parameters=_FILTERS, responses=whole_list(_SiteSerializer))
    def get(self, request: Request) -> Response:
        """Every indicator for each site. A physician gets those of their own procedures."""
        selection = _selection_of(request)
        sites = [selection.site] if selection.site else Site.objects.visible_to(selection.user)
        by_id = {row.id: row for row in figures_of(selection).sites}
        rows = [by_id.get(site.pk) or empty_row(selection, site) for site in sites]
        results = _results(selection, rows, MucosaSums(selection).of_site)
        return Response({"results": results, "next": None})


class PhysicianFigures(APIView):
    read_right = Right.AUDIT
    renderer_classes = [_QuickRenderer]

    @extend_schema(parameters=_FILTERS, responses=whole_list(_PhysicianSerializer))
    def get(self, request: Request) -> Response:
        """Every indicator for each physician with procedures in the selection."""
        selection = _selection_of(request)
        rows = figures_of(selection).physicians
        funnels: list[Funnel] = []
        extra: dict[str, Any] = {}
        if Right.COMPARE in selection.user.rights:
            funnels = funnels_of(selection, local_too=True)
        elif own := Physician.objects.visible_to(selection.user).first():
            standing = standing_of(selection, own)
            peers = {key: _plain(_PeersSerializer, each) for key, each in standing.peers.items()}
            group = standing.group and _PeerGroupSerializer(standing.group).data
            funnels, extra = standing.funnels, {"peers": peers, "peer_group": group}
        results = _results(selection, rows, MucosaSums(selection).of_physician)
        by_id = {each["id"]: each for each in results}
        identifiers = dict(Physician.objects.exclude(identifier="").values_list("pk", "identifier"))
        for found in assess(selection, rows, funnels):
            by_id[found.physician_id] |= {
                "identifier": identifiers.get(found.physician_id),
                "state": found.state,
                "needs_attention": [each.sentence for each in found.flags],
                "not_judged": [each.sentence for each in found.unjudged],
                "funnels": {},
                **extra,
            }
        for funnel in funnels:
            for point in funnel.points:
                if point.id in by_id:
                    by_id[point.id]["funnels"][funnel.key] = _plain(_FunnelPointSerializer, point)
        return Response({"results": results, "next": None})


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
    rule = serializers.IntegerField(help_text="The scoring rule. It rises when Q moves.")


class ComparisonChart(APIView):
    read_right = Right.COMPARE

    @extend_schema(parameters=[*_FILTERS, *_AXES], responses=_ComparisonSerializer)
    def get(self, request: Request) -> Response:
        """One indicator against another, with a point for each physician."""
        selection = _selection_of(request)
        axes = {name: request.query_params.get(name) or key for name, key in _DEFAULT_AXES.items()}
        known = selection.indicators
        if wrong := [name for name, key in axes.items() if key not in known]:
            raise ValidationError(dict.fromkeys(wrong, f"Choose one of {', '.join(known)}."))
        found, model = comparison_of(selection, axes["x"], axes["y"]), active_model()
        answer = {
            **axes,
            "points": [point for point in found.physicians if point.is_drawn],
            "correlation": found.correlation,
            "within_sites": found.within_sites,
            "includes_removal": found.includes_removal,
            "model": model.name,
            "model_kind": model.kind,
            "rule": RULE_IN_USE,
        }
        return Response(_ComparisonSerializer(answer).data)


def _selection_of(request: Request) -> Selection:
    form = SelectionForm(user_of(request), request.query_params)
    if not form.is_valid():
        raise ValidationError(form.errors.as_data())
    selection = form.selection()
    access_log.note_figures_of(selection.columns["pk"])
    return selection


def _results(
    selection: Selection, rows: Iterable[Row], shares_of: Callable[[int | None], MeanShares]
) -> list[dict[str, Any]]:
    model = active_model()
    context = {
        "model": model.name,
        "model_kind": model.kind,
        "rule": RULE_IN_USE,
        "profile": selection.profile.name,
    }
    return [
        {
            "id": row.id,
            "name": row.name,
            "procedures": row.procedures,
            **context,
            "mucosa": sums_as_data(shares_of(row.id)),
            **{key: _as_data(figure) for key, figure in row.figures.items()},
        }
        for row in rows
    ]


def _as_data(figure: Figure) -> dict[str, Any]:
    return _plain(_LocalFigureSerializer if figure.local else FigureSerializer, figure)


def _plain(serializer: type[serializers.Serializer[Any]], source: object) -> dict[str, Any]:
    """Its fields, which are JSON's types already. Serializing them would take most of a request."""
    names, values = _fields_of(serializer)
    return dict(zip(names, values(source), strict=True))


@cache
def _fields_of(
    serializer: type[serializers.Serializer[Any]],
) -> tuple[tuple[str, ...], Callable[[object], tuple[Any, ...]]]:
    names = tuple(serializer().fields)
    return names, attrgetter(*names)
