"""What is taken from the columns that identify a patient. No message here quotes one of them."""

from datetime import date
from functools import cache
from typing import Any

from colonoq_web.accounts.names import means_unknown
from colonoq_web.importing.cells import dates
from colonoq_web.importing.columns import Choices
from colonoq_web.importing.reader import Table
from colonoq_web.importing.sheet import Remedy, listed, quoted

_OLDEST = 110  # Beyond that it is a stand-in, such as 1 January 1900.
_YOUNGEST_WITHOUT_CENTURY = 5  # Anyone younger may be a hundred years older.


class Ages:
    """From dates of birth, on the day of the procedure."""

    def __init__(self, table: Table, choices: Choices) -> None:
        self._table, self._column = table, table.by_field.get("born_on")
        self._unread: list[int] = []
        self._has_asked = False
        if self._column:
            texts = {cells[self._column.index] for _, cells in table.rows}
            orders = _orders_of(texts, choices.date_order or table.date_order)
            self._births = cache(lambda text: dates.possible_births(text, orders))

    def fill_in(self, row: int, cells: list[str], values: dict[str, Any], day: date) -> None:
        """It goes before a column of ages, which may hold those on the day of the export."""
        if not self._column:
            return
        values.setdefault("age", None)
        births, lacks_century = self._births(text := cells[self._column.index])
        ages = {_age(born, day, lacks_century=lacks_century) for born in births} - {None}
        if len(ages) == 1:
            values["age"] = ages.pop()
        elif ages and values["age"] is None and not self._has_asked:
            self._has_asked = True
            message = (
                "The dates of birth fit several orders of day and month. Choose the date order."
            )
            self._table.refuse(row, "born_on", message, Remedy.DATE_ORDER)
        elif not (ages or means_unknown(text)):
            self._unread.append(row)

    def notes(self) -> list[str]:
        if not self._column:
            return []
        heading = quoted(self._column.heading)
        notes = [f"{heading} gives the age on the day, and is not kept."]
        if self._unread:
            notes.append(
                f"{heading} is no likely date of birth, and gives no age: {listed(self._unread)}."
            )
        return notes


def _orders_of(births: set[str], of_the_file: str) -> set[str]:
    """The file's order, unless the dates of birth plainly have another."""
    fitting = dates.orders_fitting(births)
    if of_the_file and (of_the_file in fitting or not fitting):
        return {of_the_file}
    return (fitting or set(dates.ORDERS)) - {"ymd"} or fitting


def _age(born: date, day: date, *, lacks_century: bool) -> int | None:
    age = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    if lacks_century:
        return age % 100 if age % 100 >= _YOUNGEST_WITHOUT_CENTURY else None
    return age if 0 <= age <= _OLDEST and born < day else None
