"""What an import would do, worked out without writing anything."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from colonoq_web.accounts.names import name_key
from colonoq_web.procedures.importing.choices import Choices
from colonoq_web.procedures.importing.empty_counts import EmptyCells
from colonoq_web.procedures.importing.names import Directory, Name
from colonoq_web.procedures.importing.problems import Problem
from colonoq_web.procedures.importing.records import Reading, Record
from colonoq_web.procedures.importing.stored import Stored
from colonoq_web.procedures.importing.table import Table


@dataclass(frozen=True, slots=True)
class Change:
    row: int
    site: Name
    stored: Stored
    values: dict[str, Any]  # only those that differ from the stored ones


@dataclass
class Plan:
    table: Table
    choices: Choices
    directories: dict[str, Directory]  # of "site" and "physician"
    readings: dict[str, Reading] = field(default_factory=dict)
    empty_counts: list[EmptyCells] = field(default_factory=list)
    new: list[Record] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    unchanged: int = 0

    @property
    def problems(self) -> list[Problem]:
        return self.table.problems

    @property
    def notes(self) -> list[str]:
        return self.table.notes

    @property
    def counts(self) -> str:
        return f"{len(self.new):,} new, {len(self.changes):,} changed, {self.unchanged:,} unchanged"

    def new_names(self, kind: str) -> list[str]:
        return [each.name for each in self.directories[kind].new.values()]

    def respellings(self) -> dict[str, Name]:
        """The file's physicians that the user has mapped to another spelling."""
        directory, reading = self.directories["physician"], self.readings.get("physician")
        return {
            text: name
            for text, name in (reading.outcomes.items() if reading else ())
            if isinstance(name, Name) and directory.mapped.get(key := name_key(text))
            if key not in directory.known and key not in directory.new
        }

    def effects(self) -> Counter[tuple[str, str]]:
        """For each field, how many stored values are "filled in", "replaced" and "erased"."""
        effects: Counter[tuple[str, str]] = Counter()
        for change in self.changes:
            before = change.stored.values
            for name, value in change.values.items():
                known = "filled in" if before[name] is None else "replaced"
                effects[name, "erased" if value is None else known] += 1
        return effects

    def digest(self) -> str:
        """Equal for two plans that write the same, so that only what was shown gets written."""
        digest = hashlib.sha256()
        for each in (*self.new, *self.changes):
            digest.update(repr(each).encode())
        return digest.hexdigest()
