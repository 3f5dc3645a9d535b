"""Rows of a query as NumPy columns, which can be filtered by the same `Q` as the query."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import reduce
from itertools import count, islice
from typing import Any

import numpy as np
from django.db.models import Model, Q, QuerySet
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

_CHUNK = 2000
_COMPARISONS: dict[str, Callable[[Numbers, float], Mask]] = {
    "exact": operator.eq,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_CONNECTORS = {"AND": operator.and_, "OR": operator.or_}
# Mirrored text is a choice or the name of a model, so there are few.
_codes: dict[str, int] = defaultdict(count().__next__)


class Columns:
    """Immutable. NULL is NaN, a date is its ordinal, and text is a code."""

    def __init__(self, columns: Mapping[str, Numbers], taken: Indices | None = None) -> None:
        self._all, self._taken = columns, taken
        self._copies: dict[str, Numbers] = {}
        self._masks: dict[Q, Mask] | None = None

    @classmethod
    def read(cls, rows: QuerySet[Any], names: Sequence[str]) -> "Columns":
        """In the order of the first column."""
        found, parts = rows.order_by().values_list(*names).iterator(_CHUNK), []
        while chunk := list(islice(found, _CHUNK)):
            parts.append([*map(_stored, zip(*chunk, strict=True))])
        whole = [np.concatenate(each) for each in zip(*parts, strict=True)]
        return _sorted(dict(zip(names, whole or [np.empty(0)] * len(names), strict=True)))

    def replacing(self, keys: Sequence[int], new: "Columns") -> "Columns":
        """With `new` in place of the rows whose first column is among the `keys`."""
        gone = np.isin(self[next(iter(self._all))], keys)
        old = self.take(np.flatnonzero(gone))
        differing = [name for name in self._all if not np.array_equal(old[name], new[name], True)]
        if next(iter(self._all)) in differing:
            return _sorted({name: np.append(self[name][~gone], new[name]) for name in self._all})
        columns = {name: self[name] for name in self._all}
        for name in differing:  # An edit leaves most columns as they are.
            columns[name] = columns[name].copy()
            columns[name][gone] = new[name]
        return Columns(columns)

    def __len__(self) -> int:
        return len(next(iter(self._all.values())) if self._taken is None else self._taken)

    def __getitem__(self, name: str) -> Numbers:
        if self._taken is None:
            return self._all[name]
        if name not in self._copies:
            self._copies[name] = self._all[name][self._taken]
        return self._copies[name]

    def labels(self, name: str) -> tuple[list[str], Indices]:
        """Of a text column with no NULL: its texts in order, and the place of each row's."""
        codes = self[name].astype(np.intp)
        present = set(np.flatnonzero(np.bincount(codes)).tolist())
        texts = sorted(text for text, code in _codes.copy().items() if code in present)
        places = np.zeros(max(present, default=0) + 1, np.intp)
        places[[_codes[text] for text in texts]] = np.arange(len(texts))
        return texts, places[codes]

    def take(self, indices: Indices) -> "Columns":
        return Columns(self._all, indices if self._taken is None else self._taken[indices])

    def where(self, wanted: Q | Mask) -> "Columns":
        mask = self.matching(wanted) if isinstance(wanted, Q) else wanted
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def remembering(self) -> "Columns":
        """For one request, since its indicators share most of their conditions."""
        same = Columns(self._all, self._taken)
        same._copies, same._masks = self._copies, {}
        return same

    def matching(self, condition: Q) -> Mask:
        """As in a Django query, NULL meets no comparison, and so meets its negation."""
        if self._masks is None:
            return self._evaluated(condition)
        if (known := self._masks.get(condition)) is None:
            known = self._masks[condition] = self._evaluated(condition)
        return known

    def _evaluated(self, condition: Q) -> Mask:
        masks = [
            self._evaluated(child) if isinstance(child, Q) else self._compared(*child)  # type: ignore[misc]
            for child in condition.children
        ]
        met: Mask = reduce(_CONNECTORS[condition.connector], masks or [np.ones(len(self), bool)])
        return ~met if condition.negated else met

    def _compared(self, lookup: str, value: Any) -> Mask:
        name, _, how = (f"{lookup}__exact" if lookup in self._all else lookup).rpartition("__")
        if how == "in":
            values = value.values_list("pk", flat=True) if isinstance(value, QuerySet) else value
            return np.isin(self[name], [*map(_number, values)])
        if how == "exact" and value is None:
            return np.isnan(self[name])
        return _COMPARISONS[how](self[name], _number(value))


def _sorted(columns: dict[str, Numbers]) -> Columns:
    """So that every process adds the same numbers in the same order."""
    order = np.argsort(next(iter(columns.values())), kind="stable")
    return Columns({name: column[order] for name, column in columns.items()})


def _stored(values: Iterable[Any]) -> Numbers:
    known = next((each for each in values if each is not None), None)
    if isinstance(known, str):
        values = [None if each is None else _codes[each] for each in values]
    elif isinstance(known, date):
        values = [each and each.toordinal() for each in values]
    return np.array(values, float)


def _number(value: Any) -> float:
    if isinstance(value, str):
        return _codes.get(value, -1)
    if isinstance(value, date):
        return value.toordinal()
    return float(value.pk if isinstance(value, Model) else value)
