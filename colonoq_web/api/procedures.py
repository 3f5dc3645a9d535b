"""Procedures: listing, entering, editing and deleting them, and their change feed."""

import base64
import re
from datetime import UTC, datetime
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import Exists, Model, OuterRef, Q, QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.exceptions import NotFound
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site, User
from colonoq_web.analysis import edits
from colonoq_web.analysis.scoring.review import review_of
from colonoq_web.analysis.videos import reanalysis
from colonoq_web.api.access import user_of
from colonoq_web.api.errors import refusal
from colonoq_web.api.serializers import (
    HistoryEntrySerializer,
    ProcedurePageSerializer,
    ProcedureSerializer,
    ProcedureTimelineSerializer,
    validated,
    whole_list,
)
from colonoq_web.importing.batch import entries_of
from colonoq_web.importing.diagnoses import Diagnoses
from colonoq_web.procedures import history
from colonoq_web.procedures.corrections import FormerReferences
from colonoq_web.procedures.directory import find_site, with_names_looked_up
from colonoq_web.procedures.models import Physician, Procedure, Removal, Status, Via
from colonoq_web.procedures.models.procedure import ProcedureQuerySet
from colonoq_web.procedures.models.removal import RemovalQuerySet
from colonoq_web.procedures.revisions import Entry
from colonoq_web.procedures.transactions import settled_time

# Other empty filters are ignored. Ignoring these would answer a look-up with the wrong procedure.
_NEVER_EMPTY = ("reference", "updated_since")
# In a time pasted into an address, the + of its offset arrives as a space.
_PLUS_READ_AS_SPACE = re.compile(r"(?<=:\d\d)([.,]\d+)? (?=\d\d(:?\d\d)?$)")

_Row = TypeVar("_Row", bound=Model)
_Position = tuple[datetime, int]


class _ByCursor(CursorPagination):
    """By id, so that rows added or changed meanwhile are neither skipped nor repeated."""

    ordering = "id"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000

    def decode_cursor(self, request: Request) -> Cursor | None:
        cursor = super().decode_cursor(request)
        if cursor and not re.fullmatch(r"[0-9]{1,18}", str(cursor.position or 0)):
            raise NotFound(self.invalid_cursor_message)
        return cursor


class _Time(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> datetime:
        time = super().to_internal_value(_PLUS_READ_AS_SPACE.sub(r"\1+", value))
        try:
            return time.astimezone(UTC)
        except OverflowError:
            self.fail("overflow")


class _Filters(serializers.Serializer[None]):
    site = serializers.CharField(required=False, help_text="By name.")
    physician = serializers.CharField(required=False, help_text="By name.")
    reference = serializers.CharField(required=False, help_text="With site, one at most matches.")
    status = serializers.ChoiceField(Status.choices, required=False)
    vars()["from"] = serializers.DateField(required=False)  # a keyword in Python
    to = serializers.DateField(required=False)
    updated_since = _Time(required=False, help_text="Changed or removed at this time or later.")
    cursor = serializers.CharField(required=False, help_text="As it comes in `next`.")
    page_size = serializers.IntegerField(
        required=False,
        help_text=f"{_ByCursor.page_size} by default, {_ByCursor.max_page_size} at most.",
    )

    def to_internal_value(self, data: dict[str, str]) -> Any:
        given = {name: text for name, text in data.items() if text.strip() or name in _NEVER_EMPTY}
        return super().to_internal_value(given)

    def matching(self, procedures: ProcedureQuerySet) -> ProcedureQuerySet:
        wanted = self.validated_data
        lookups = {"status": "status", "from": "performed_on__gte", "to": "performed_on__lte"}
        plain = {lookup: wanted[name] for name, lookup in lookups.items() if name in wanted}
        found = procedures.filter(self._place(), **plain)
        return found.with_reference(wanted["reference"]) if "reference" in wanted else found

    def removals(self, user: User) -> RemovalQuerySet:
        """Of procedures that the reader had at this site or physician, and has there no longer."""
        still_there = Procedure.objects.visible_to(user).filter(self._place())
        left = Removal.objects.visible_to(user)
        if place := self._place(or_deleted=True):
            left = left.filter(place | Q(under_any_name=True))
        return left.exclude(Exists(still_there.filter(pk=OuterRef("procedure_id"))))

    def _place(self, *, or_deleted: bool = False) -> Q:
        wanted, conditions = self.validated_data, {}
        if "site" in wanted:
            site = find_site(wanted["site"], Site.objects.all())
            conditions["site"] = Q(site=site) if site else Q(pk=None)
        if "physician" in wanted:
            physician = Physician.objects.named(wanted["physician"])
            conditions["physician"] = Q(physician=physician) if physician else Q(pk=None)
        if or_deleted:
            return Q(*(each | Q(**{name: None}) for name, each in conditions.items()))
        return Q(*conditions.values())


class ProcedureList(APIView):
    serializer_class = ProcedureSerializer

    @extend_schema(
        operation_id="procedures_list", parameters=[_Filters], responses=ProcedurePageSerializer
    )
    def get(self, request: Request) -> Response:
        """By id, or with updated_since in the order of their changes and with those removed."""
        filters, paging = _Filters(data=request.query_params.dict()), _ByCursor()
        filters.is_valid(raise_exception=True)
        procedures = filters.matching(_visible(request)).prefetch_related("findings", "corrections")
        if since := filters.validated_data.get("updated_since"):
            removals = filters.removals(user_of(request))
            size = paging.get_page_size(request) or paging.page_size
            page = _page_of_changes(request, procedures, removals, since=since, size=size)
            body = ProcedurePageSerializer(page).data
        else:
            rows = paging.paginate_queryset(procedures, request)
            links = {"next": paging.get_next_link(), "previous": paging.get_previous_link()}
            body = ProcedurePageSerializer({"results": rows, **links}).data
        access_log.note_procedures(each["id"] for each in body["results"])
        if "reference" in filters.validated_data and body["results"]:
            access_log.note("looked up by reference", procedure_id=body["results"][0]["id"])
        return Response(body)

    @extend_schema(responses={201: ProcedureSerializer})
    def post(self, request: Request) -> Response:
        """Enter a procedure. A first use of a name creates the physician or, for an admin, site."""
        given = validated(ProcedureSerializer, request)
        with transaction.atomic(), history.made_by(user_of(request), Via.API):
            fields, findings = _looked_up(given, user_of(request))
            site_id, day = fields["site"].pk, fields["performed_on"]
            if FormerReferences([site_id]).find(site_id, fields["reference"], day):
                message = "This procedure is stored, and its site or reference has been corrected."
                raise serializers.ValidationError({"reference": message})
            procedure = edits.create_procedure(
                user=user_of(request), fields=fields, findings=findings
            )
        return Response(ProcedureSerializer(procedure).data, status.HTTP_201_CREATED)


class ProcedureDetail(APIView):
    serializer_class = ProcedureSerializer

    def get(self, request: Request, procedure_id: int) -> Response:
        return Response(ProcedureSerializer(procedure_or_404(request, procedure_id)).data)

    def patch(self, request: Request, procedure_id: int) -> Response:
        """Change the fields that are sent, unless that would undo a person's correction."""
        procedure = procedure_or_404(request, procedure_id)
        given, user = ProcedureSerializer(data=request.data, partial=True), user_of(request)
        given.is_valid(raise_exception=True)
        with transaction.atomic(), history.made_by(user, Via.API):
            fields, findings = _looked_up(given.validated_data, user, procedure)
            edits.update_procedure(user=user, procedure=procedure, fields=fields, findings=findings)
        return Response(ProcedureSerializer(procedure).data)

    def delete(self, request: Request, procedure_id: int) -> Response:
        """Delete the procedure with its videos and every file made from them."""
        procedure = procedure_or_404(request, procedure_id)
        edits.delete_procedure(user=user_of(request), procedure=procedure)
        return Response(status=status.HTTP_204_NO_CONTENT)


class ProcedureHistory(APIView):
    @extend_schema(responses=whole_list(HistoryEntrySerializer))
    def get(self, request: Request, procedure_id: int) -> Response:
        """Who or what changed which value, the latest first."""
        entries = history.history_of(procedure_or_404(request, procedure_id), user_of(request))
        return Response({"results": HistoryEntrySerializer(entries, many=True).data, "next": None})


class ProcedureRetry(APIView):
    @extend_schema(request=None, responses=ProcedureSerializer)
    def post(self, request: Request, procedure_id: int) -> Response:
        """Queue a failed analysis again."""
        procedure = procedure_or_404(request, procedure_id)
        reanalysis.retry_procedure(user=user_of(request), procedure=procedure)
        return Response(ProcedureSerializer(procedure).data)


class ProcedureTimeline(APIView):
    @extend_schema(responses=ProcedureTimelineSerializer)
    def get(self, request: Request, procedure_id: int) -> Response:
        """Q for each second, on the procedure's clock. 409 until the procedure is scored."""
        review = review_of(procedure_or_404(request, procedure_id))
        if review is None:
            raise refusal("This procedure has no timeline yet.", status.HTTP_409_CONFLICT)
        columns = review.timeline.as_json()
        return Response({**columns, "timeline": columns})


def procedure_or_404(request: Request, procedure_id: int) -> Procedure:
    return get_object_or_404(_visible(request), pk=procedure_id)


def _visible(request: Request) -> ProcedureQuerySet:
    procedures = Procedure.objects.visible_to(user_of(request))
    return procedures.select_related("site", "physician", "score")


def _looked_up(
    given: dict[str, Any], user: User, procedure: Procedure | None = None
) -> tuple[dict[str, Any], list[Entry] | None]:
    """The fields, and the findings if there are any. Call it in the transaction that saves."""
    fields = with_names_looked_up(given, user=user, procedure=procedure)
    if (sent := fields.pop("findings", None)) is None:
        return fields, None
    site = fields["site"] if "site" in fields or not procedure else procedure.site
    diagnoses = Diagnoses()
    return fields, diagnoses.keep({0: entries_of(sent, site.pk, diagnoses)})[0]


# The change feed: what has changed or been removed since a time, in the order of the changes.


def _page_of_changes(
    request: Request,
    procedures: QuerySet[Procedure],
    removals: QuerySet[Removal],
    *,
    since: datetime,
    size: int,
) -> dict[str, Any]:
    """A procedure that changes again meanwhile moves to the end, and so comes once more."""
    cursor = request.query_params.get("cursor")
    start, until = _position_in(cursor) if cursor else (since, 0), settled_time()
    changes: list[Procedure | Removal] = [
        *_after(procedures, "id", start, until)[: size + 1],
        *_after(removals, "procedure_id", start, until)[: size + 1],
    ]
    changes.sort(key=_position)
    page, link = changes[:size], None
    if changes[size:]:
        link = replace_query_param(request.build_absolute_uri(), "cursor", _cursor_of(page[-1]))
    return {
        "results": [each for each in page if isinstance(each, Procedure)],
        "removed": [each for each in page if isinstance(each, Removal)],
        "next": link,
        "previous": None,
        "next_updated_since": page[-1].updated_at if link else until,
    }


def _after(rows: QuerySet[_Row], key: str, start: _Position, until: datetime) -> QuerySet[_Row]:
    time, last_id = start
    later: dict[str, Any] = {f"{key}__gt": last_id}
    window = rows.filter(updated_at__gte=time, updated_at__lt=until)
    return window.filter(Q(updated_at__gt=time) | Q(**later)).order_by("updated_at", key)


def _position(change: Procedure | Removal) -> _Position:
    return change.updated_at, change.procedure_id if isinstance(change, Removal) else change.pk


def _cursor_of(change: Procedure | Removal) -> str:
    time, last_id = _position(change)
    return base64.urlsafe_b64encode(f"{time.isoformat()} {last_id}".encode()).decode()


def _position_in(cursor: str) -> _Position:
    try:
        time, last_id = base64.urlsafe_b64decode(cursor).decode().split()
        return datetime.fromisoformat(time).astimezone(UTC), int(last_id)
    except (ValueError, OverflowError):
        raise NotFound("Invalid cursor") from None
