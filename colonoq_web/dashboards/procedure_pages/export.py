"""A list of procedures as a spreadsheet."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from django.http import HttpResponse
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.withdrawal_parts import PARTS
from colonoq_web.dashboards.common.access import Ids
from colonoq_web.dashboards.common.tables import spreadsheet
from colonoq_web.importing.reports.procedure_columns import measure_headings
from colonoq_web.procedures.models import Procedure
from colonoq_web.procedures.models.procedure import SEGMENTS, TIMES

# They include the columns of an import, so that an export can be edited and imported again.
_EXPORTED_FIELDS = [
    "reference",
    "site__name",
    "physician__name",
    "performed_on",
    "polyps",
    "adenomas",
    "serrated_lesions",
    "age",
    "sex",
    "indication",
    "cecum_reached",
    "bbps",
    "withdrawal_min",
    "status",
    "score__q_offline",
    "score__inspection_q_offline",
    "score__mean_q",
    "score__withdrawal_s",
    "score__withdrawal_source",
    "score__comparable",
    "score__model",
    "score__model_kind",
    *SEGMENTS,
    "room",
    *TIMES,
    "trainee",
    "score__rule",
    *(f"score__{part}" for part in PARTS),
]
_TIME_COLUMNS = [_EXPORTED_FIELDS.index(name) for name in TIMES]
_EXPORTED_AT_ONCE = 2000


def exported(selection: Selection, ids: Ids, file_format: str) -> HttpResponse:
    header = [name.removeprefix("score__").removesuffix("__name") for name in _EXPORTED_FIELDS]
    measures = measure_headings()
    rows = _exported_rows(selection, ids, list(measures))
    return spreadsheet("procedures", file_format, [*header, *measures.values()], rows)


def _exported_rows(selection: Selection, in_order: Ids, keys: list[str]) -> Iterator[list[Any]]:
    ids, exported = np.fromiter(in_order, int), list[int]()
    for start in range(0, len(ids), _EXPORTED_AT_ONCE):
        some = ids[start : start + _EXPORTED_AT_ONCE].tolist()
        visible = Procedure.objects.visible_to(selection.user).filter(pk__in=some)
        rows = {
            pk: [*row, *map(answers.get, keys)]
            for pk, answers, *row in visible.values_list("pk", "measures", *_EXPORTED_FIELDS)
        }
        yield from (_with_local_times(rows[pk]) for pk in some if pk in rows)
        exported += rows
    access_log.note_procedures(exported)


def _with_local_times(row: list[Any]) -> list[Any]:
    for index in _TIME_COLUMNS:
        if row[index]:
            row[index] = timezone.localtime(row[index]).isoformat(timespec="seconds")
    return row
