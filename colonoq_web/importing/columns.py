"""Which of a file's columns is which field: as a kind of table declares, and as the user chooses.

A field is what ColonoQ can read, such as "performed_on". A column is what a file has, such as
"Exam date". `Choices` holds all that the user says about one file. `Memory` keeps the part of that
which holds for the next file too: in the file's source, or else for the user.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from colonoq_web.accounts.models import User
from colonoq_web.importing.cells.free_text import rekeyed
from colonoq_web.importing.models import Source
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models import ImportMapping

EVERY = ""  # in place of a key, for a choice that holds for all
SAME, ANOTHER = NAMESAKE_ANSWERS = ("same", "another")
KEEP, REPLACE = CONFLICT_ANSWERS = ("keep", "replace")
NONE, UNKNOWN = EMPTY_MEANINGS = ("none", "unknown")
IS, IS_NOT = COMPARISONS = ("is", "is not")
COLUMNS = "columns"  # in place of a field's name, for a site's remembered headings

# Not the site, nor what becomes of another physician or date: the next file may be different.
_KEPT_BY_A_SOURCE = (
    *("kind", "encoding", "sheet", "date_order", "withdrawal_unit", "empty_erases"),
    *("empty_means", "columns", "values", "rest_unknown", "filters"),
)

Parser = Callable[[str], Any]  # raises ValueError with a sentence for the user
Headings = Mapping[str, str]  # a heading's key to a field's name


@dataclass(frozen=True)
class Field:
    label: str
    headings: str  # that it is known by besides its name, separated by commas
    parse: Parser = str
    # What a user can map a value to: the text that is read in its place, and its label.
    options: Mapping[str, str] = field(default_factory=dict)
    required: bool = False
    known_by_name: bool = True


class Fields(dict[str, Field]):
    """The fields of one kind of table, by name.

    A `strict` kind has no preview in which to ask, or to say what was left out. So the reader
    refuses a table that lacks a required column or has one twice, and leaves out no totals.
    """

    def __init__(self, fields: dict[str, Field], *, strict: bool = False) -> None:
        super().__init__(fields)
        self.strict = strict
        self.required = [name for name in self if self[name].required]
        self.own_headings = {heading_key(name): name for name in self if self[name].known_by_name}
        self.headings = self.own_headings | {
            heading_key(heading): name
            for name in self
            for heading in self[name].headings.split(",")
        }


@dataclass
class Column:
    """One of a file's columns."""

    index: int
    heading: str
    key: str
    recognised: str  # the field that it is unless the user says otherwise; "" for none
    field: str
    example: str = ""
    in_doubt: bool = False  # whether the import waits to be told what it is


@dataclass
class Choices:
    source_id: int | None = None
    # Only a source remembers these: they would misread another system's file without an error.
    kind: str = ""  # of table, where its headings do not tell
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
    # Whether a further value replaces one that a person has corrected, instead of waiting.
    replaces_corrected: bool = False
    # For each physician's loose key, whether the name means the same person as at other sites.
    namesakes: dict[str, str] = field(default_factory=dict)
    # A heading's key to a field; to "" for a column that is left out.
    columns: dict[str, str] = field(default_factory=dict)
    # As remembered from any site. These fill gaps, and never displace a recognised column.
    earlier_columns: dict[str, str] = field(default_factory=dict)
    # For each field, a value's key to the text to read instead; to "" for unknown.
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    # For each topic of `wording`, the phrases that a source adds, and their meanings.
    phrases: dict[str, dict[str, str]] = field(default_factory=dict)
    # The fields whose texts are read as unknown where they are not understood.
    rest_unknown: list[str] = field(default_factory=list)
    # Which rows are read. Each is a heading, IS or IS_NOT, and a text.
    filters: list[list[str]] = field(default_factory=list)

    def headings(self, known: Headings) -> Headings:
        """The known ones, and those that the user has mapped."""
        mapped = self.earlier_columns | self.columns
        return {**known, **{key: name for key, name in mapped.items() if name}}


def heading_key(heading: str) -> str:
    """Case, spaces and punctuation aside. "%" stays: "Adenomas %" is no count."""
    return "".join(words(heading.replace("%", "percent")))


def count_fields(cells: list[str], headings: Headings) -> int:
    """How many fields this row would name if it were the header."""
    return len({headings.get(heading_key(cell)) for cell in cells} - {None})


def map_columns(headings: list[str], fields: Fields, choices: Choices) -> list[Column]:
    """A chosen column goes before one with the field's own name, and that before other names."""
    columns: list[Column] = []
    for index, heading in enumerate(headings):
        if not (key := heading_key(heading)):
            continue
        recognised = fields.headings.get(key, "")
        if any(column.key == key for column in columns):
            heading = f"{heading} (column {index + 1})"
            key = heading_key(heading)
        columns.append(Column(index, heading, key, recognised, recognised))
    chosen = {choices.columns[each.key] for each in columns if each.key in choices.columns}
    unchosen = [each for each in columns if each.key not in choices.columns]
    own = {fields.own_headings.get(each.key) for each in unchosen}
    for column in unchosen:
        has_own_name = heading_key(headings[column.index]) in fields.own_headings
        if column.field in chosen or (column.field in own and not has_own_name):
            column.recognised = column.field = ""
    for column in columns:
        # A choice may have been made for another kind of table.
        if (name := choices.columns.get(column.key, column.field)) in ("", *fields):
            column.field = name
    for column in unchosen:
        earlier = choices.earlier_columns.get(column.key, "")
        if (
            earlier in fields
            and not column.field
            and all(each.field != earlier for each in columns)
        ):
            column.recognised = column.field = earlier
    return columns


class Memory:
    """Earlier choices. Without a source, each site has its own, as codes and headings differ."""

    def __init__(self, user: User, source_id: int | None = None) -> None:
        self._user, self._source_id = user, source_id
        stored = None if source_id else ImportMapping.objects.filter(user_id=user.pk).first()
        self._stored = stored or ImportMapping(user_id=user.pk)

    def choices(self) -> Choices:
        """To begin a file with, before its sites are known."""
        if source := Source.objects.visible_to(self._user).filter(pk=self._source_id or 0).first():
            return Choices(source.pk, **source.choices)
        sites = self.latest_meanings("site")
        return Choices(
            earlier_columns=self._stored.columns, values={"site": sites} if sites else {}
        )

    def meanings_at(self, site_ids: Iterable[int | None], name: str) -> dict[str, str]:
        """Of a field's values, or of the COLUMNS, those that mean the same at all these sites."""
        # One site may still hold in clear what another holds under its hash.
        stored = (self._stored.by_site.get(str(pk), {}).get(name, {}) for pk in site_ids)
        each_sites = [rekeyed(name, meanings) for meanings in stored]
        first, *others = each_sites or [{}]
        return {key: text for key, text in first.items() if all(o.get(key) == text for o in others)}

    def latest_meanings(self, name: str) -> dict[str, str]:
        """At whichever site."""
        return dict(self._stored.values.get(name, {}))

    def keep(self, choices: Choices, site_ids: Iterable[int], date_order: str = "") -> None:
        """`date_order` is what the file showed. One night's dates often fit either order."""
        if self._source_id:
            sources = Source.objects.managed_by(self._user).filter(pk=self._source_id)
            for source in Source.objects.filter(pk__in=sources.values("pk")).select_for_update():
                chosen = replace(choices, date_order=choices.date_order or date_order)
                source.choices |= {name: getattr(chosen, name) for name in _KEPT_BY_A_SOURCE}
                source.save(update_fields=["choices"])
            return
        stored, values = self._stored, dict(choices.values)
        stored.columns |= choices.columns
        stored.values["site"] = values.pop("site", {})
        for name, meanings in values.items():
            stored.values.setdefault(name, {}).update(meanings)
        for pk in site_ids:
            for name, meanings in (values | {COLUMNS: choices.columns}).items():
                stored.by_site.setdefault(str(pk), {}).setdefault(name, {}).update(meanings)
        stored.save()
