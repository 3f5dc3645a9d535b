"""Whether an empty count means that none was found, which takes the whole column to tell."""

from dataclasses import dataclass
from typing import Any

from colonoq_web.accounts.names import name_key
from colonoq_web.importing.columns import EVERY, NONE, Choices, Column
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.procedure_columns import COUNTS
from colonoq_web.importing.reports.records import Reading
from colonoq_web.importing.sheet import Problem, Remedy, quoted

# A shorter column may lack a 0 by chance.
_FEWEST_ROWS_TO_ASK = 10
_DASHES = "-\N{EN DASH}\N{EM DASH} "
# An empty cell that is read as 0. Unlike a written 0, it gives way to what is known.
_NONE_FOUND = object()


@dataclass(frozen=True)
class EmptyCells:
    column: Column
    count: int
    in_doubt: bool  # whether the import waits to be told what they mean


def read_empty_counts(
    table: Table, readings: dict[str, Reading], choices: Choices
) -> list[EmptyCells]:
    """Many units leave a count empty if they found nothing. Reads it as chosen, or asks."""
    found = []
    for name in (each for each in COUNTS if each in readings):
        column, outcomes = table.by_field[name], readings[name].outcomes
        mapped = readings[name].remembered | choices.values.get(name, {})
        blank = (text for text in outcomes if outcomes[text] is None and not text.strip(_DASHES))
        empty = {text for text in blank if name_key(text) not in mapped}
        cells = _cells_that_tell(table, readings, column) if empty else []
        if not (gaps := sum(cell in empty for cell in cells)):
            continue
        counts = [outcomes[cell] for cell in cells if isinstance(outcomes[cell], int)]
        # A column with no count at all may be one that the unit does not keep.
        for_all = choices.empty_means.get(EVERY)
        meaning = choices.empty_means.get(name, for_all if counts else None)
        suspect = bool(counts) and 0 not in counts
        in_doubt = suspect and not meaning and len(cells) >= _FEWEST_ROWS_TO_ASK
        found.append(EmptyCells(column, gaps, in_doubt))
        has = f"{quoted(column.heading)} has {gaps:,} empty cell{'s' * (gaps > 1)}"
        if in_doubt:
            message = f"{has} and never a 0. Does empty mean none, or unknown?"
            table.problems.append(Problem(message, remedy=Remedy.EMPTY_COUNTS))
        elif meaning == NONE:
            outcomes.update(dict.fromkeys(empty, _NONE_FOUND))
            table.notes.append(f"{has}, read as none found.")
        elif suspect:
            table.notes.append(f"{has} and never a 0. Empty is read as unknown, not as none.")
        elif for_all == NONE and not meaning:
            table.notes.append(f"{has} and no count, so it stays unknown unless you name it.")
    return found


def _cells_that_tell(table: Table, readings: dict[str, Reading], column: Column) -> list[str]:
    """Beside 0 polyps, a lesion count is 0 whatever is written."""
    polyps = table.by_field.get("polyps", column)
    if polyps is column:
        return [cells[column.index] for _, cells in table.rows]
    none = {text for text, count in readings["polyps"].outcomes.items() if count == 0}
    return [
        cells[column.index]
        for _, cells in table.rows
        if cells[column.index] or cells[polyps.index] not in none
    ]


def settle_empty_counts(values: dict[str, Any], kept: dict[str, Any]) -> None:
    """Makes them 0, unless a stored count is `kept`, or a lesion shows that there was a polyp."""
    empty = [name for name in COUNTS if values.get(name) is _NONE_FOUND]
    for name in empty:
        values[name] = 0 if kept.get(name) is None else None
    if "polyps" in empty:
        lesions = (kept.get(n) if values.get(n) is None else values[n] for n in COUNTS[1:])
        if any(lesions):
            values["polyps"] = None
