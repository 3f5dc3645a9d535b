"""Creating or updating up to 1,000 procedures in one request."""

from collections import Counter
from collections.abc import Mapping
from io import BytesIO
from typing import IO, Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.exceptions import ValidationError
from rest_framework.fields import get_error_detail
from rest_framework.parsers import BaseParser, JSONParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from colonoq_web.api.access import user_of
from colonoq_web.api.bodies import MOST_BATCH_BYTES
from colonoq_web.api.errors import by_path, refusal
from colonoq_web.api.serializers import ProcedureSerializer
from colonoq_web.importing.batch import Outcome, RowsError, write_batch

_MOST_ROWS = 1000


class _BatchParser(BaseParser):
    """Not a JSONParser, whose body Django would hold to the limit of a single procedure's."""

    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None
    ) -> Any:
        body = stream.read(MOST_BATCH_BYTES + 1)
        if len(body) > MOST_BATCH_BYTES:
            message = (
                f"A batch may have {MOST_BATCH_BYTES >> 20} MB. Send fewer procedures at once."
            )
            raise refusal(message, status.HTTP_413_REQUEST_ENTITY_TOO_LARGE)
        return JSONParser().parse(BytesIO(body), media_type, parser_context)


class _BatchRowSerializer(ProcedureSerializer):
    """`site` and `reference` find the procedure. A new one also needs its physician and date."""

    class Meta(ProcedureSerializer.Meta):
        extra_kwargs = {"performed_on": {"required": False}}

    def required_in(self, data: Mapping[str, Any]) -> list[str]:
        return ["reference", "site"]


class _BatchSerializer(serializers.Serializer[Any]):
    """The list may also be sent by itself."""

    procedures = serializers.ListField(child=_BatchRowSerializer(), max_length=_MOST_ROWS)


class _RowResultSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    reference = serializers.CharField()
    outcome = serializers.ChoiceField(Outcome.choices)
    ignored = serializers.ListField(
        child=serializers.CharField(),
        help_text="The sent values that its findings, or a correction, overrule.",
    )


class _BatchResultSerializer(serializers.Serializer[Any]):
    created = serializers.IntegerField()
    updated = serializers.IntegerField()
    unchanged = serializers.IntegerField()
    results = _RowResultSerializer(many=True, help_text="In the order of the request.")


class ProcedureBatch(APIView):
    parser_classes = [_BatchParser]

    @extend_schema(
        operation_id="procedures_batch", request=_BatchSerializer, responses=_BatchResultSerializer
    )
    def post(self, request: Request) -> Response:
        """Create or update procedures by site and reference. One wrong row keeps all out."""
        sent, reader = _rows_in(request.data), _BatchRowSerializer(partial=True)
        rows: dict[int, Any] = {}
        errors: dict[int, Any] = {}
        for index, row in enumerate(sent):
            try:
                rows[index] = reader.run_validation(row)
            except ValidationError as error:
                errors[index] = error.detail
        try:
            results = write_batch(user=user_of(request), rows=rows, only_check=bool(errors))
        except RowsError as refused:
            errors |= {index: get_error_detail(each) for index, each in refused.by_row.items()}
            summary = f"Nothing was saved. Rows with errors: {len(errors):,} of {len(sent):,}."
            by_field = by_path(dict(sorted(errors.items())), "procedures")
            raise ValidationError({"non_field_errors": [summary], **by_field}) from None
        counts = Counter(each.outcome for each in results)
        answer = {outcome.value: counts[outcome] for outcome in Outcome}
        return Response({**answer, "results": [each._asdict() for each in results]})


def _rows_in(body: Any) -> list[Any]:
    rows = body.get("procedures") if isinstance(body, Mapping) else body
    if not isinstance(rows, list):
        raise ValidationError({"procedures": "Send a list of procedures."})
    if len(rows) > _MOST_ROWS:
        message = f"A batch may have {_MOST_ROWS:,} procedures, and this has {len(rows):,}."
        raise ValidationError({"procedures": message})
    return rows
