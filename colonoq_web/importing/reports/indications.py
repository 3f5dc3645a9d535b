"""A cell of indications as its phrases, each of which is shown, asked about and mapped once."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from colonoq_web.accounts.names import means_unknown, without_invisibles
from colonoq_web.importing.cells.free_text import answer_key
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.procedure_columns import FIELDS
from colonoq_web.importing.wording import Rules
from colonoq_web.importing.wording.indications import ORDER

_plainly = FIELDS["indication"].parse


def join_indications(table: Table) -> None:
    """Puts those of further columns into the indication's cell, a line for each."""
    if not (further := [each for each in table.columns if each.field == "further_indication"]):
        return
    if not (main := table.by_field.get("indication")):
        main, *further = further
        main.field = "indication"
    for _, cells in table.rows:
        cells[main.index] = "\n".join(filter(None, (cells[c.index] for c in (main, *further))))


@dataclass(frozen=True, slots=True)
class Phrase:
    text: str
    meaning: str | None  # "" if it says nothing; None if it is not understood
    is_asked: bool = False  # whether the cell's indication depends on what it means


class Indications:
    def __init__(self, rules: Rules, mapped: Mapping[str, str], doubted: Collection[str]) -> None:
        """`doubted` has the keys that were mapped at another site, and so are asked about."""
        self._rules, self._mapped, self._doubted = rules, mapped, doubted

    def phrases(self, text: str) -> list[Phrase]:
        """Raises ValueError if one is mapped to something that is no indication."""
        text = without_invisibles(text)
        if whole := self._whole(text):
            return [whole]
        lines = [(line, self._whole(line)) for line in text.splitlines()]
        found = [whole for _, whole in lines if whole]
        rest = "\n".join(line for line, whole in lines if not whole)
        parts = [(*each, self._answered(each[0])) for each in self._rules.indication_parts(rest)]
        unread = {part for part, meaning, _ in parts if meaning is None}
        # A phrase in doubt is not asked about if the others outrank it, as the rules read them.
        if unread and not any(meaning and answer for _, meaning, answer in parts):
            unread = set(self._rules.indication(rest).unread)
        for part, meaning, answer in parts:
            found.append(answer or Phrase(part, meaning, part in unread))
        return found

    def _whole(self, text: str) -> Phrase | None:
        if answer := self._answered(text):
            return answer
        if means_unknown(text):
            return Phrase(text, "")
        with suppress(ValueError):
            return Phrase(text, _plainly(text))
        return None

    def _answered(self, text: str) -> Phrase | None:
        if not (self._mapped or self._doubted):
            return None
        if (key := answer_key("indication", text)) in self._mapped:
            meant = self._mapped[key]
            return Phrase(text, "" if means_unknown(meant) else _plainly(meant))
        return Phrase(text, None, is_asked=True) if key in self._doubted else None


def first_of(phrases: list[Phrase]) -> str | None:
    """The indication that counts."""
    return min((each.meaning for each in phrases if each.meaning), key=ORDER.index, default=None)
