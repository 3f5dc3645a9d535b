"""What the user says about a file, and the part of that which holds for the next file too."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from colonoq_web.accounts.models import User
from colonoq_web.procedures.models import ImportMapping

EVERY = ""  # in place of a key, for a choice that holds for all
SAME, ANOTHER = NAMESAKE_ANSWERS = ("same", "another")
KEEP, REPLACE = CONFLICT_ANSWERS = ("keep", "replace")
COLUMNS = "columns"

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
    # As remembered from any site. These fill gaps, and never displace a recognised column.
    earlier_columns: dict[str, str] = field(default_factory=dict)
    values: Meanings = field(default_factory=dict)  # "" is unknown


class Memory:
    """A user's earlier choices. Codes and headings differ between sites, so each has its own."""

    def __init__(self, user: User) -> None:
        stored = ImportMapping.objects.filter(user_id=user.pk).first()
        self._stored = stored or ImportMapping(user_id=user.pk)

    def choices(self) -> Choices:
        """To begin a file with, before its sites are known."""
        sites = self.latest_meanings("site")
        return Choices(
            earlier_columns=self._stored.columns, values={"site": sites} if sites else {}
        )

    def meanings_at(self, site_ids: Iterable[int | None], name: str) -> dict[str, str]:
        """Of a field's values, or of the COLUMNS, those that mean the same at all these sites."""
        each_sites = [self._stored.by_site.get(str(pk), {}).get(name, {}) for pk in site_ids]
        first, *others = each_sites or [{}]
        return {key: text for key, text in first.items() if all(o.get(key) == text for o in others)}

    def latest_meanings(self, name: str) -> dict[str, str]:
        """At whichever site."""
        return dict(self._stored.values.get(name, {}))

    def keep(self, choices: Choices, site_ids: Iterable[int]) -> None:
        stored, values = self._stored, dict(choices.values)
        stored.columns |= choices.columns
        stored.values["site"] = values.pop("site", {})
        for name, meanings in values.items():
            stored.values.setdefault(name, {}).update(meanings)
        for pk in site_ids:
            for name, meanings in (values | {COLUMNS: choices.columns}).items():
                stored.by_site.setdefault(str(pk), {}).setdefault(name, {}).update(meanings)
        stored.save()
