"""A plan as people read it, on the page and in the terminal."""

from dataclasses import dataclass, field
from typing import Any

from colonoq_web.accounts.names import name_key
from colonoq_web.procedures.importing.columns import LABELS, REQUIRED
from colonoq_web.procedures.importing.plan import Plan
from colonoq_web.procedures.importing.problems import Remedy
from colonoq_web.procedures.importing.records import Unread
from colonoq_web.procedures.importing.values import OPTIONS, Segments
from colonoq_web.procedures.lookalikes import lookalikes

_MOST_NAMES_COMPARED = 300


@dataclass
class Spelling:
    """A text in the file that the user can map to something else."""

    kind: str  # the field
    text: str
    key: str
    outcome: Any
    rows: int = 0
    resembles: list[str] = field(default_factory=list)

    @property
    def is_unread(self) -> bool:
        return isinstance(self.outcome, Unread)


def shown(name: str, value: Any) -> str:
    if value is None:
        return "Unknown"
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, Segments):
        return "+".join(map(str, value))
    if isinstance(value, float):
        return f"{value:g}"
    return OPTIONS.get(name, {}).get(value, str(value))


def _spellings(plan: Plan, name: str) -> list[Spelling]:
    found: dict[str, Spelling] = {}
    if reading := plan.readings.get(name):
        for text, count in reading.counts.items():
            if key := name_key(text):
                found.setdefault(
                    key, Spelling(name, text, key, reading.outcomes[text])
                ).rows += count
    return list(found.values())


def meanings(plan: Plan, name: str) -> dict[str, str]:
    """The mappings that a column is read with."""
    return plan.readings[name].remembered | plan.choices.values.get(name, {})


def words_in(plan: Plan) -> list[Spelling]:
    """Every value of a field with few options, and the words among numbers. Unread ones first."""
    found = [
        each
        for name in LABELS
        if name not in REQUIRED
        for each in _spellings(plan, name)
        if name in OPTIONS
        or each.key in meanings(plan, name)
        or getattr(each.outcome, "remedy", None) == Remedy.VALUE
        or not any(map(str.isdigit, each.key))
    ]
    return sorted(found, key=lambda each: not each.is_unread)


def unknown_names(plan: Plan, kind: str) -> list[Spelling]:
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


def effects_in_words(plan: Plan) -> list[str]:
    by_field: dict[str, list[str]] = {}
    for (name, effect), count in plan.effects().items():
        by_field.setdefault(name, []).append(f"{count:,} {effect}")
    return [f"{LABELS[name]}: {', '.join(by_field[name])}" for name in LABELS if name in by_field]
