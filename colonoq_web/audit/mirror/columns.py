"""Rows of a query as NumPy columns, which can be filtered by the same `Q` as the query.

A condition either gives the rows that the database would, or raises UnsupportedConditionError.
"""

import math
import operator
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import reduce
from itertools import count, islice
from typing import Any, cast

import numpy as np
from django.db import models
from django.db.models import Field, Q, QuerySet
from django.db.models.expressions import Col
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Fields = Mapping[str, "Field[Any, Any]"]  # the field behind each column

_CHUNK = 2000
_COMPARISONS: dict[str, Callable[[Numbers, float], Mask]] = {
    "exact": operator.eq,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_CONNECTORS = {"AND": operator.and_, "OR": operator.or_}
# Mirrored text is a choice, or the name of a model or of a trainee, so there are few.
_codes: dict[str, int] = defaultdict(count().__next__)


class _Objects:
    """The different JSON objects that have been mirrored. Most rows share theirs with many."""

    def __init__(self) -> None:
        self._codes: dict[frozenset[tuple[str, bool]], int] = {}
        self._values: dict[str, Numbers] = {}
        self._lock = threading.Lock()

    def code_of(self, found: dict[str, Any]) -> int:
        booleans = frozenset(item for item in found.items() if isinstance(item[1], bool))
        with self._lock:
            return self._codes.setdefault(booleans, len(self._codes))

    def values_of(self, key: str) -> Numbers:
        """By code: 1, 0, or NaN without the key."""
        with self._lock:
            values = self._values.get(key, np.empty(0))
            if len(values) < len(self._codes):
                new = [dict(each).get(key) for each in islice(self._codes, len(values), None)]
                values = self._values[key] = np.append(values, np.array(new, float))
            return values


_objects = _Objects()


class UnsupportedConditionError(TypeError):
    """The mirror could not be sure to answer this as the database does."""


class Columns:
    """Immutable. NULL is NaN, a date is its ordinal, and text is a code.

    A JSON object of booleans is a code too, and `self["field__key"]` gives one key's values.
    """

    def __init__(
        self, columns: Mapping[str, Numbers], fields: Fields, taken: Indices | None = None
    ) -> None:
        self._all, self._fields, self._taken = columns, fields, taken
        self._copies: dict[str, Numbers] = {}
        self._masks: dict[Q, Mask] | None = None

    @classmethod
    def read(cls, rows: QuerySet[Any], names: Sequence[str]) -> "Columns":
        """In the order of the first column."""
        found, parts = rows.order_by().values_list(*names).iterator(_CHUNK), []
        while chunk := list(islice(found, _CHUNK)):
            parts.append([*map(_stored, zip(*chunk, strict=True))])
        whole = [np.concatenate(each) for each in zip(*parts, strict=True)]
        columns = dict(zip(names, whole or [np.empty(0)] * len(names), strict=True))
        return Columns(_sorted(columns), fields_of(rows, names))

    def replacing(self, keys: Sequence[int], new: "Columns") -> "Columns":
        """With `new` in place of the rows whose first column is among the `keys`."""
        gone = np.isin(self[next(iter(self._all))], keys)
        old = self.take(np.flatnonzero(gone))
        differing = [name for name in self._all if not np.array_equal(old[name], new[name], True)]
        if next(iter(self._all)) in differing:
            joined = {name: np.append(self[name][~gone], new[name]) for name in self._all}
            return Columns(_sorted(joined), self._fields)
        columns = {name: self[name] for name in self._all}
        for name in differing:  # An edit leaves most columns as they are.
            columns[name] = columns[name].copy()
            columns[name][gone] = new[name]
        return Columns(columns, self._fields)

    def __len__(self) -> int:
        return len(next(iter(self._all.values())) if self._taken is None else self._taken)

    def __getitem__(self, name: str) -> Numbers:
        if self._taken is None and name in self._all:
            return self._all[name]
        if name not in self._copies:
            if name in self._all:
                self._copies[name] = self._all[name][self._taken]
            else:
                field, key = self._json_key(name)
                self._copies[name] = _objects.values_of(key)[self[field].astype(np.intp)]
        return self._copies[name]

    def _json_key(self, name: str) -> tuple[str, str]:
        field, _, key = name.partition("__")
        if not isinstance(self._fields.get(field), models.JSONField) or "__" in key:
            raise KeyError(name)
        return field, key

    def labels(self, name: str) -> tuple[list[str], Indices]:
        """Of a text column with no NULL: its texts in order, and the place of each row's."""
        codes = self[name].astype(np.intp)
        present = set(np.flatnonzero(np.bincount(codes)).tolist())
        texts = sorted(text for text, code in _codes.copy().items() if code in present)
        places = np.zeros(max(present, default=0) + 1, np.intp)
        places[[_codes[text] for text in texts]] = np.arange(len(texts))
        return texts, places[codes]

    def take(self, indices: Indices) -> "Columns":
        return Columns(
            self._all, self._fields, indices if self._taken is None else self._taken[indices]
        )

    def where(self, wanted: Q | Mask) -> "Columns":
        mask = self.matching(wanted) if isinstance(wanted, Q) else wanted
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def remembering(self) -> "Columns":
        """For one request, since its indicators share most of their conditions."""
        same = Columns(self._all, self._fields, self._taken)
        same._copies, same._masks = self._copies, {}
        return same

    def matching(self, condition: Q) -> Mask:
        """As in a Django query, NULL meets no comparison, and so meets its negation."""
        if not condition:
            return np.ones(len(self), bool)
        if self._masks is not None and condition in self._masks:
            return self._masks[condition]
        self._check_negations(condition, False, set(), frozenset())
        met = self._evaluated(condition)
        if self._masks is not None:
            self._masks[condition] = met
        return met

    def _check_negations(
        self, condition: Q, negated: bool, joined: set[type], required: frozenset[type]
    ) -> None:
        """Once Django has joined a table, a negation forgets that the joined row may be absent.

        So `a | ~b` is not `~b | a`, for two columns of a score. `a & ~b` is safe: `a` requires one.
        """
        negated = negated != condition.negated
        for child in condition.children:
            if isinstance(child, Q):
                self._check_negations(child, negated, joined, required)
            elif isinstance(child, tuple):
                name, how = self._parsed(child[0])
                field, compares = self._fields[name], child[1] is not None
                if isinstance(field, models.JSONField):
                    if negated and how != "has_key":  # In SQL, an absent key meets neither.
                        raise UnsupportedConditionError(f"A key's value, negated: {condition!r}")
                    continue
                if "__" not in name and not field.one_to_one:
                    continue
                if compares and negated and not field.null and field.model in joined - required:
                    raise UnsupportedConditionError(f"Put the negated {name} first: {condition!r}")
                joined.add(field.model)
                if compares and not negated and condition.connector == Q.AND:
                    required |= {field.model}

    def _evaluated(self, condition: Q) -> Mask:
        # Django drops an empty condition, where it would otherwise stand for all rows or none.
        if not condition or condition.connector not in _CONNECTORS:
            raise UnsupportedConditionError(f"An empty part, or XOR: {condition!r}")
        masks = []
        for child in condition.children:
            if not isinstance(child, Q | tuple):
                raise UnsupportedConditionError(f"An expression: {child!r}")
            masks.append(self._evaluated(child) if isinstance(child, Q) else self._compared(*child))
        met: Mask = reduce(_CONNECTORS[condition.connector], masks)
        return ~met if condition.negated else met

    def _parsed(self, lookup: str) -> tuple[str, str]:
        name, _, how = (f"{lookup}__exact" if lookup in self._all else lookup).rpartition("__")
        if name not in self._all:
            raise UnsupportedConditionError(f"No mirrored column: {lookup}")
        return name, how

    def _compared(self, lookup: str, value: Any) -> Mask:
        name, how = self._parsed(lookup)
        column, field = self[name], self._fields[name]
        if isinstance(field, models.JSONField):
            if how == "has_key" and isinstance(value, str):
                return ~np.isnan(self[f"{name}__{value}"])
            if isinstance(value, bool) and how not in field.get_lookups():
                return _COMPARISONS["exact"](self[lookup], value)
            raise UnsupportedConditionError(f"No such lookup in the mirror: {lookup}")
        if how == "exact" and value is None:
            return np.isnan(column)
        if how == "in" and isinstance(value, QuerySet | Collection):
            values = value.all() if isinstance(value, QuerySet) else value
            return np.isin(column, [_number(field, each) for each in values])
        # The codes of texts have no order.
        if how == "exact" or (how in _COMPARISONS and not isinstance(field, models.CharField)):
            return _COMPARISONS[how](column, _number(field, value))
        raise UnsupportedConditionError(f"No such lookup in the mirror: {lookup}")


def fields_of(rows: QuerySet[Any], names: Iterable[str]) -> Fields:
    query = rows.query.clone()
    return {name: cast(Col, query.resolve_ref(name)).target for name in names}


def _sorted(columns: dict[str, Numbers]) -> dict[str, Numbers]:
    """So that every process adds the same numbers in the same order."""
    order = np.argsort(next(iter(columns.values())), kind="stable")
    return {name: column[order] for name, column in columns.items()}


def _stored(values: Iterable[Any]) -> Numbers:
    known = next((each for each in values if each is not None), None)
    if isinstance(known, str):
        values = [None if each is None else _codes[each] for each in values]
    elif isinstance(known, dict):
        values = [*map(_objects.code_of, values)]
    elif isinstance(known, date):
        values = [each and each.toordinal() for each in values]
    return np.array(values, float)


def _number(field: "Field[Any, Any]", value: Any) -> float:
    """Only of a value of the field's own type. Django would convert others by rules of its own."""
    match field, value:
        case models.CharField(), str():
            return _codes.get(value, -1)
        case models.DateField(), date() if not isinstance(value, datetime):
            return value.toordinal()
        case models.BooleanField(), bool():
            return value
        case models.IntegerField() | models.ForeignKey(), int() | np.integer():
            return int(value)
        case models.FloatField(), int() | float() if math.isfinite(value):
            return value
        case models.ForeignKey(), models.Model() if isinstance(value, field.related_model):
            return _number(field, value.pk)
    raise UnsupportedConditionError(f"{value!r} is no value of {field}.")
