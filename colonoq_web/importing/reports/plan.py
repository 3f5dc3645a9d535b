"""The plan of an import of procedures: what is new and what changes, and how to say so.

`planning` makes one of a table, and `writing` carries it out.
"""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import chain
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from colonoq_web.accounts.names import name_key, names_nothing
from colonoq_web.importing.cells.free_text import FREE_TEXT, answer_key, masked
from colonoq_web.importing.cells.values import Segments
from colonoq_web.importing.columns import Choices
from colonoq_web.importing.kinds import Plan
from colonoq_web.importing.reports.empty_counts import EmptyCells
from colonoq_web.importing.reports.polyps import Polyp
from colonoq_web.importing.reports.procedure_columns import FIELDS, STORED, field_named, mappable
from colonoq_web.importing.reports.records import (
    Directory,
    Name,
    Reading,
    Record,
    Unread,
)
from colonoq_web.importing.sheet import Remedy, listed
from colonoq_web.procedures.corrections import Withheld
from colonoq_web.procedures.directory import lookalikes
from colonoq_web.procedures.models import Procedure
from colonoq_web.procedures.values import typed

UPDATABLE = [name for name in STORED if name not in ("reference", "site")]
_NAMES = ("room", "trainee")
_MOST_NAMES_COMPARED = 300


@dataclass(frozen=True, slots=True)
class Stored:
    """A procedure that is there already, as an import compares it."""

    id: int
    site_id: int
    reference: str
    counts_from: str
    row: tuple[Any, ...]  # its UPDATABLE fields
    answers: tuple[tuple[str, bool], ...]  # to local measures

    @property
    def values(self) -> dict[str, Any]:
        """The physician is an id, and None is unknown. An unknown measure is absent."""
        pairs = zip(UPDATABLE, self.row, strict=True)
        return {name: None if value == "" else value for name, value in (*pairs, *self.answers)}


def stored_among(procedures: QuerySet[Procedure]) -> list[Stored]:
    rows = procedures.values_list("pk", "site", "reference", "counts_from", *UPDATABLE, "measures")
    return [
        Stored(row[0], row[1], row[2], row[3], row[4:-1], tuple(sorted(row[-1].items())))
        for row in rows.iterator()
    ]


@dataclass(frozen=True, slots=True)
class Change:
    row: int
    site: Name
    stored: Stored
    values: dict[str, Any]  # only those that differ from the stored ones; none if only polyps do


@dataclass(frozen=True, slots=True)
class Kept:
    """A row's values that corrections keep out."""

    row: int
    stored: Stored
    withheld: list[Withheld]


@dataclass(frozen=True, slots=True)
class Namesake:
    """A physician's name at a site where they have not worked yet."""

    text: str
    site: Name
    in_doubt: bool  # whether the import waits to be told who is meant


@dataclass(frozen=True, slots=True)
class LowerExamination:
    """A sigmoidoscopy or the like. It is left out, and its jars must not join a colonoscopy."""

    site: Name
    reference: str
    patient: str = field(repr=False)
    days: frozenset[date]  # several if its date fits several orders


@dataclass
class ProcedurePlan(Plan):
    new: list[Record] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    further_sites: set[Name] = field(default_factory=set)  # to which corrections moved procedures
    # These two are by site and reference. The polyps are those that are not yet findings.
    polyps: dict[Name, dict[str, list[Polyp]]] = field(default_factory=lambda: defaultdict(dict))
    patients: dict[Name, dict[str, str]] = field(
        default_factory=lambda: defaultdict(dict), repr=False
    )
    lower_examinations: list[LowerExamination] = field(default_factory=list)
    identifiers: dict[Name, str] = field(default_factory=dict)  # that physicians gain
    # The field of each column that took this file's rows to tell. One night's may be too few.
    shown_columns: dict[str, str] = field(default_factory=dict)
    # The rest is for the preview: how the table was read, and what became of its other rows.
    choices: Choices = field(default_factory=Choices)
    directories: dict[str, Directory] = field(default_factory=dict)  # of "site" and "physician"
    readings: dict[str, Reading] = field(default_factory=dict)
    empty_counts: list[EmptyCells] = field(default_factory=list)
    unchanged: int = 0
    left_out: int = 0  # rows of other examinations, and of those that did not take place
    conflicts: int = 0  # rows with another physician or date than the stored one
    namesakes: dict[str, Namesake] = field(default_factory=dict)  # by loose key

    @property
    def counts(self) -> str:
        done = f"{len(self.new):,} new, {len(self.changes):,} changed, {self.unchanged:,} unchanged"
        further = {"left out": self.left_out, "with corrections kept": len(self.kept)}
        return ", ".join([done, *(f"{count:,} {what}" for what, count in further.items() if count)])

    @property
    def leaves_some_waiting(self) -> bool:
        return any(not each.is_outdated for kept in self.kept for each in kept.withheld)

    def label(self, name: str) -> str:
        return self.table.fields[name].label

    def sites(self) -> set[Name]:
        outcomes = self.readings["site"].outcomes if "site" in self.readings else {}
        return {each for each in outcomes.values() if isinstance(each, Name)} | self.further_sites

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

    def meanings(self, name: str) -> dict[str, str]:
        """The mappings that a field's values are read with."""
        return self.readings[name].remembered | self.choices.values.get(name, {})

    def digest(self) -> str:
        """Equal for two plans that write the same, so that only what was shown gets written."""
        digest = hashlib.sha256()
        for each in (*self.new, *self.changes, *self.kept, *self.polyps.items(), self.identifiers):
            digest.update(repr(each).encode())
        return digest.hexdigest()


@dataclass
class Spelling:
    """A text in the file that the user can map to something else."""

    kind: str  # the field's name
    written: str
    key: str
    outcome: Any
    rows: int = 0
    resembles: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """As a command may print it."""
        return masked(self.written) if self.kind in FREE_TEXT else self.written

    @property
    def is_unread(self) -> bool:
        return isinstance(self.outcome, Unread)


def words_in(plan: ProcedurePlan) -> list[Spelling]:
    """Every phrase of a field with few options, and the words among numbers. Unread ones first."""
    found = [
        each
        for name in mappable(plan.table.fields)
        if name not in FIELDS.required
        for each in _spellings(plan, name)
        if field_named(name).options
        or each.key in plan.meanings(name)
        or getattr(each.outcome, "remedy", None) == Remedy.VALUE
        or not (name in _NAMES or any(map(str.isdigit, each.key)))
    ]
    return sorted(found, key=lambda each: not each.is_unread)


def unknown_names(plan: ProcedurePlan, kind: str) -> list[Spelling]:
    """The sites or physicians that are not stored, with those in need of a look first."""
    directory = plan.directories[kind]
    new_names = plan.new_names(kind)
    new_keys = set(map(name_key, new_names))
    found = [
        each
        for each in _spellings(plan, kind)
        if not directory.known.fitting(each.text)
        if each.is_unread or each.key in new_keys or each.key in directory.mapped
    ]
    others = [*directory.visible, *new_names[:_MOST_NAMES_COMPARED]]
    for each in found[:_MOST_NAMES_COMPARED]:
        own = directory.new.get(each.key)
        alike = directory.doubtful.get(own) if own else None
        each.resembles = alike or lookalikes(own.name if own else each.text, others)
    return sorted(found, key=lambda each: (not each.is_unread, not each.resembles))


def _spellings(plan: ProcedurePlan, name: str) -> list[Spelling]:
    found: dict[str, Spelling] = {}
    if reading := plan.readings.get(name):
        reading = reading.phrases or reading
        for text, count in reading.counts.items():
            if key := answer_key(name, text):
                outcome = reading.outcomes[text]
                spelling = found.setdefault(key, Spelling(name, text, key, outcome))
                spelling.rows += count
                if isinstance(outcome, Unread):
                    spelling.outcome = outcome
    return list(found.values())


def effects_in_words(plan: ProcedurePlan) -> list[str]:
    """For each field, how many stored values are filled in, replaced and erased."""
    effects: dict[str, Counter[str]] = {name: Counter() for name in plan.table.fields}
    for change in plan.changes:
        before = change.stored.values
        for name, value in change.values.items():
            known = "filled in" if before.get(name) is None else "replaced"
            effects[name]["erased" if value is None else known] += 1
    revised = sum(c.stored.reference in plan.polyps.get(c.site, ()) for c in plan.changes)
    of_polyps = [f"Stored procedures whose polyps are revised: {revised:,}"] if revised else []
    return of_polyps + [
        f"{plan.label(name)}: "
        + ", ".join(f"{count:,} {effect}" for effect, count in counts.items())
        for name, counts in effects.items()
        if counts
    ]


def kept_in_words(plan: ProcedurePlan) -> list[str]:
    """For each field, the rows whose values corrections keep out, and why."""
    rows = defaultdict(list)
    for kept in plan.kept:
        for each in kept.withheld:
            rows[each.name, each.is_outdated].append(kept.row)
    why = {
        True: "a person has corrected it, and the file still has an outdated one",
        False: "a person has corrected the procedure. The file has a further value, which waits "
        "for a manager on the Waiting page",
    }
    return [
        f"{plan.label(name)}: the stored value is kept in {listed(own)}, because {why[outdated]}."
        for (name, outdated), own in rows.items()
    ]


def kept_values(plan: ProcedurePlan, most: int) -> list[tuple[int, str, str, str, str, bool]]:
    """Row, reference, label, what stays, what the file has, and whether that waits. Those first."""
    pairs = ((kept, each) for kept in plan.kept for each in kept.withheld)
    lines = []
    for kept, each in sorted(pairs, key=lambda pair: pair[1].is_outdated)[:most]:
        stays, sent = (shown(each.name, typed(each.name, v)) for v in (each.stored, each.sent))
        label, waits = plan.label(each.name), not each.is_outdated
        lines.append((kept.row, kept.stored.reference, label, stays, sent, waits))
    return lines


def shown(name: str, value: Any) -> str:
    """A field's value as people read it."""
    if value is None:
        return "Unknown"
    if value == "":
        return "Says nothing" if name == "indication" else "None"
    if isinstance(value, bool):
        return field_named(name).options["yes" if value else "no"]
    if isinstance(value, datetime):
        return f"{timezone.localtime(value):%Y-%m-%d %H:%M:%S}"
    if isinstance(value, Segments):
        return "+".join(map(str, value))
    if isinstance(value, float):
        return f"{value:g}"
    return field_named(name).options.get(value, str(value))
