"""What the user says about a file, and the part of that which holds for the next file too."""

from dataclasses import dataclass, field

from colonoq_web.accounts.models import User
from colonoq_web.procedures.models import ImportMapping


@dataclass
class Choices:
    # Not remembered: applied unasked to another file, these would misread it without an error.
    encoding: str = ""
    sheet: str = ""
    date_order: str = ""
    site: str = ""  # for a file with no site column
    empty_erases: bool = False
    # For each count, whether an empty cell means "none" or "unknown".
    empty_means: dict[str, str] = field(default_factory=dict)
    # A heading's key to a field; to "" for a column that is left out.
    columns: dict[str, str] = field(default_factory=dict)
    # For each field, a value's key to the text to read in its place; to "" for unknown.
    values: dict[str, dict[str, str]] = field(default_factory=dict)


def remembered_choices(user: User) -> Choices:
    stored = ImportMapping.objects.filter(user_id=user.pk).first() or ImportMapping()
    return Choices(columns=stored.columns, values=stored.values)


def remember(user: User, choices: Choices) -> None:
    stored = ImportMapping.objects.filter(user_id=user.pk).first() or ImportMapping(user_id=user.pk)
    stored.columns, stored.values = choices.columns, choices.values
    stored.save()
