"""What a kind of table declares, and what every import's plan has.

A kind is its fields, a function that plans and one that writes. `marks` is the short example, and
`planning.PROCEDURES` the long one. The commands and pages do the same with any kind:

    plan = kind.plan(user=user, sheet=kind.read(content, choices), choices=choices)
    if not plan.problems:
        kind.write(user=user, plan=plan)
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from django.core.exceptions import ValidationError

from colonoq_web.importing.columns import Choices, Fields
from colonoq_web.importing.reader import Table, read_sheet
from colonoq_web.importing.sheet import Problem, Sheet


@dataclass
class Plan(ABC):
    """What an import would write, worked out without writing anything."""

    table: Table = field(default_factory=Table)

    @property
    @abstractmethod
    def counts(self) -> str:
        """What it would write, as in "Imported: 2 new, 0 changed, 1 unchanged"."""

    @property
    def problems(self) -> list[Problem]:
        return self.table.problems

    @property
    def notes(self) -> list[str]:
        return self.table.notes

    def require_no_problems(self) -> None:
        """One problem keeps every row out."""
        if self.problems:
            raise ValidationError(str(self.problems[0]))


_Plan = TypeVar("_Plan", bound=Plan)


@dataclass(frozen=True)
class TableKind(Generic[_Plan]):
    fields: Fields
    plan: Callable[..., _Plan]  # takes user, sheet and choices; may raise UnreadableError
    write: Callable[..., None]  # takes user and plan
    # A sheet of these beside this kind's is a table too, so the user says which is meant.
    beside: Fields = field(default_factory=lambda: Fields({}))

    def read(self, content: bytes, choices: Choices) -> Sheet:
        return read_sheet(content, self.beside.headings | self.fields.headings, choices)
