"""An uploaded table while its preview is open.

It may hold patients' names, so it lies in the folder that is swept hourly and never in the
database. Its path starts with the uploader's id, so no address leads to another user's.
"""

import json
import os
import time
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Self

from django.conf import settings

from colonoq_web.accounts.models import User
from colonoq_web.importing.columns import Choices, Memory
from colonoq_web.importing.reports.procedure_columns import find_procedures
from colonoq_web.importing.sheet import Sheet, UnreadableError
from colonoq_web.importing.tables import read_table

_LIFETIME_S = 3600
_TOKEN = "[0-9a-f]" * 32
_ROWS_COMPARED = 2000


class StagedTable:
    """Its methods raise FileNotFoundError once it has been imported, discarded or swept."""

    def __init__(self, user: User, token: uuid.UUID) -> None:
        self.token = token
        self.corrects_another = False
        self._file = Path(settings.FILE_UPLOAD_TEMP_DIR, f"import-{user.pk}-{token.hex}.table")

    @classmethod
    def create(
        cls, user: User, content: bytes, source_id: int | None = None, delivery_id: int = 0
    ) -> Self:
        """Replaces any table that this user left behind. A correction takes over its choices."""
        left = list(Path(settings.FILE_UPLOAD_TEMP_DIR).glob(f"import-{user.pk}-{_TOKEN}.*"))
        staged, choices = cls(user, uuid.uuid4()), Memory(user, source_id).choices()
        staged._file.write_bytes(content)
        for path in (each for each in left if each.suffix == ".table" and not delivery_id):
            with suppress(FileNotFoundError, UnreadableError):
                earlier = cls(user, uuid.UUID(path.stem.rpartition("-")[2]))
                chosen = earlier.choices()
                is_alike = source_id in (None, chosen.source_id)
                if is_alike and chosen != choices and (kept := staged._choices_from(earlier)):
                    choices, staged.corrects_another = kept, True
                    delivery_id = earlier.delivery_id
        for path in left:
            path.unlink(missing_ok=True)
        staged.save_choices(choices)
        staged._write(".delivery", delivery_id)
        return staged

    @property
    def delivery_id(self) -> int:
        """The file from a source's folder that this is, or corrects; 0 for none."""
        return int(self._file.with_suffix(".delivery").read_bytes())

    def _choices_from(self, earlier: Self) -> Choices | None:
        """Only if half the cells are the same, since another file may have other codes."""
        chosen = earlier.choices()
        before = _cells(earlier.sheet(chosen), chosen)
        # Saved again, a file may have become UTF-8 or lost its other sheets.
        for choices in (replace(chosen, encoding=""), replace(chosen, sheet="")):
            with suppress(UnreadableError):
                now = _cells(self.sheet(choices), choices)
                if not _keeps_half(set().union(*now.values()), set().union(*before.values())):
                    return None
                rewritten = {name for name in before if not _keeps_half(now[name], before[name])}
                return _without_choices_for(rewritten, choices)
        return None

    def choices(self) -> Choices:
        if time.time() - self._file.stat().st_mtime > _LIFETIME_S:
            self.discard()
        return Choices(**json.loads(self._file.with_suffix(".choices").read_bytes()))

    def save_choices(self, choices: Choices) -> None:
        self._write(".choices", asdict(choices))

    def sheet(self, choices: Choices) -> Sheet:
        """A large workbook is slow to read, so its rows are kept from one preview to the next."""
        kept = self._file.with_suffix(".rows")
        if kept.exists():
            chosen, fields = json.loads(kept.read_bytes())
            if choices.sheet in (chosen, fields["name"]):
                return Sheet(**fields)
        sheet = read_table(self._file.read_bytes(), choices)
        if not sheet.is_delimited:
            self._write(".rows", [choices.sheet, vars(sheet)])
        return sheet

    def discard(self) -> None:
        for path in self._file.parent.glob(f"{self._file.stem}.*"):
            path.unlink(missing_ok=True)

    def _write(self, suffix: str, content: Any) -> None:
        uploaded_at = self._file.stat().st_mtime
        folder, prefix = self._file.parent, f"{self._file.stem}."
        with NamedTemporaryFile("w", dir=folder, prefix=prefix, delete=False) as scratch:
            scratch.write(json.dumps(content))
        os.utime(scratch.name, (uploaded_at, uploaded_at))  # to be swept together with the table
        Path(scratch.name).replace(self._file.with_suffix(suffix))


def _cells(sheet: Sheet, choices: Choices) -> dict[str, set[int]]:
    """By field, each filled cell of the first rows, with its heading and its row's reference."""
    table = find_procedures(replace(sheet, rows=sheet.rows[:_ROWS_COMPARED]), choices)
    reference, found = table.by_field.get("reference"), defaultdict(set)
    for number, cells in table.rows:
        row = cells[reference.index] if reference else number
        for column in (each for each in table.columns if cells[each.index]):
            found[column.field].add(hash((row, column.key, cells[column.index])))
    return found


def _keeps_half(now: set[int], before: set[int]) -> bool:
    return 2 * len(now & before) >= len(before)


def _without_choices_for(fields: set[str], choices: Choices) -> Choices:
    """A column that was rewritten may now be in another unit, order or code."""
    return replace(
        choices,
        date_order="" if "performed_on" in fields else choices.date_order,
        withdrawal_unit="" if "withdrawal_min" in fields else choices.withdrawal_unit,
        values={name: each for name, each in choices.values.items() if name not in fields},
    )
