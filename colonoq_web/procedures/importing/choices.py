"""What the user says about a file, and the part of that which holds for the next file too."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from colonoq_web.accounts.models import User
from colonoq_web.procedures.models import ImportMapping

EVERY = ""  # in place of a key, for a choice that holds for all
SAME, ANOTHER = NAMESAKE_ANSWERS = ("same", "another")
KEEP, REPLACE = CONFLICT_ANSWERS = ("keep", "replace")
NAMES = ("site", "physician")

Meanings = dict[str, dict[str, str]]  # for each field, a value's key to the text to read instead


@dataclass
class Choices:
    # Not remembered: applied unasked to another file, these would misread it without an error.
    encoding: str = ""
    sheet: str = ""
    date_order: str = ""
    withdrawal_unit: str = ""
    site: str = ""  # for a file with no site column
    empty_erases: bool = False
    # For each count, whether an empty cell means "none" or "unknown".
    empty_means: dict[str, str] = field(default_factory=dict)
    # What becomes of a stored physician or date where the file has another.
    physician_and_date: str = ""
    # For each physician's loose key, whether the name means the same person as at other sites.
    namesakes: dict[str, str] = field(default_factory=dict)
    # A heading's key to a field; to "" for a column that is left out.
    columns: dict[str, str] = field(default_factory=dict)
    values: Meanings = field(default_factory=dict)  # "" is unknown


class Memory:
    """A user's earlier choices. Codes differ between sites, so a value's meaning is one site's."""

    def __init__(self, user: User) -> None:
        stored = ImportMapping.objects.filter(user_id=user.pk).first()
        self._stored = stored or ImportMapping(user_id=user.pk)

    def choices(self) -> Choices:
        names = {kind: each for kind, each in self._stored.values.items() if kind in NAMES}
        return Choices(columns=self._stored.columns, values=names)

    def meanings_at(self, site_ids: Iterable[int | None], name: str) -> dict[str, str]:
        """Of a field's values, those that mean the same at all of these sites."""
        each_sites = [self._stored.values_by_site.get(str(pk), {}).get(name, {}) for pk in site_ids]
        first, *others = each_sites or [{}]
        return {key: text for key, text in first.items() if all(o.get(key) == text for o in others)}

    def latest_meanings(self, name: str) -> dict[str, str]:
        """At whichever site."""
        return dict(self._stored.values.get(name, {}))

    def keep(self, choices: Choices, site_ids: Iterable[int]) -> None:
        stored = self._stored
        stored.columns = choices.columns
        stored.values |= {kind: choices.values.get(kind, {}) for kind in NAMES}
        by_site = [stored.values_by_site.setdefault(str(pk), {}) for pk in site_ids]
        for name in choices.values.keys() - NAMES:
            for meanings in (stored.values, *by_site):
                meanings.setdefault(name, {}).update(choices.values[name])
        stored.save()
