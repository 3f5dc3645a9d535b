"""What an import would do, worked out without writing anything."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from colonoq_web.accounts.names import name_key, names_nothing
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


@dataclass(frozen=True, slots=True)
class Namesake:
    """A physician's name at a site where they have not worked yet."""

    text: str
    site: Name
    in_doubt: bool  # whether the import waits to be told who is meant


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
    left_out: int = 0  # rows of other examinations
    conflicts: int = 0  # rows with another physician or date than the stored one
    namesakes: dict[str, Namesake] = field(default_factory=dict)  # by loose key

    @property
    def problems(self) -> list[Problem]:
        return self.table.problems

    @property
    def notes(self) -> list[str]:
        return self.table.notes

    @property
    def counts(self) -> str:
        done = f"{len(self.new):,} new, {len(self.changes):,} changed, {self.unchanged:,} unchanged"
        return f"{done}, {self.left_out:,} left out" if self.left_out else done

    def sites(self) -> set[Name]:
        return {each for each in self.readings["site"].outcomes.values() if isinstance(each, Name)}

    def places(self) -> set[tuple[Name, Name]]:
        """Each site and physician that a procedure would be filed under anew."""
        moved = {(c.site, c.values["physician"]) for c in self.changes if "physician" in c.values}
        return moved | {(values["site"], values["physician"]) for _, values in self.new}

    def new_names(self, kind: str) -> list[str]:
        """Those that the import would create, or while it has errors, that it might."""
        used = set(chain.from_iterable(self.places()))
        new = self.directories[kind].new.values()
        return [each.name for each in new if self.problems or each in used]

    def respellings(self) -> dict[str, Name]:
        """The file's physicians that the user has mapped to another spelling."""
        directory, reading = self.directories["physician"], self.readings.get("physician")
        return {
            text: name
            for text, name in (reading.outcomes.items() if reading else ())
            if isinstance(name, Name) and name_key(text) in directory.mapped
            if not (directory.stored(text) or directory.new.fitting(text) or names_nothing(text))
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
