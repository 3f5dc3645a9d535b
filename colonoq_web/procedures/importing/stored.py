"""The procedures already there, as an import compares them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from colonoq_web.accounts.names import name_key, without_invisibles
from colonoq_web.procedures.importing.columns import FIELDS
from colonoq_web.procedures.models import Procedure

UPDATABLE = [name for name in FIELDS if name not in ("reference", "site")]

_LOST_IN_SPREADSHEETS = re.compile(r"^0+(?=\d)|(?<=\d)[.,]0+$")


@dataclass(frozen=True, slots=True)
class Stored:
    id: int
    site_id: int
    reference: str
    row: tuple[Any, ...]

    @property
    def values(self) -> dict[str, Any]:
        """The physician is an id, and None is unknown in every field."""
        pairs = zip(UPDATABLE, self.row, strict=True)
        return {name: None if value == "" else value for name, value in pairs}


def stored_among(procedures: QuerySet[Procedure]) -> list[Stored]:
    rows = procedures.values_list("pk", "site", "reference", *UPDATABLE)
    return [Stored(row[0], row[1], row[2], row[3:]) for row in rows.iterator()]


class StoredProcedures:
    def __init__(self, site_ids: Iterable[int]) -> None:
        self._similar: dict[tuple[int | None, str], list[Stored]] = defaultdict(list)
        for each in stored_among(Procedure.objects.filter(site__in=list(site_ids))):
            self._similar[each.site_id, _as_a_number(each.reference)].append(each)

    def similar(self, site_id: int | None, reference: str) -> list[Stored]:
        """With this reference, apart from letter case and the zeros that spreadsheets drop."""
        return self._similar.get((site_id, _as_a_number(reference)), [])

    def matching(self, site_id: int | None, reference: str) -> list[Stored]:
        """With this very reference, or failing that, with it in another letter case."""
        similar = self.similar(site_id, reference)
        exact = [each for each in similar if each.reference == reference]
        return exact or [each for each in similar if folded(each.reference) == folded(reference)]


def folded(reference: str) -> str:
    return name_key(without_invisibles(reference))


def _as_a_number(reference: str) -> str:
    return _LOST_IN_SPREADSHEETS.sub("", folded(reference))
