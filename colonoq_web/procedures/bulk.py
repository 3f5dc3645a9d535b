"""Queries about more rows than one statement takes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from django.db import connection, models

_IDS_PER_QUERY = 900

_Item = TypeVar("_Item")


def batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _IDS_PER_QUERY)):
        yield batch


def insert(
    model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """bulk_create would hold SQLite's one write lock several times as long, building its SQL."""
    quote = connection.ops.quote_name
    names, places = ", ".join(map(quote, columns)), ", ".join(["%s"] * len(columns))
    statement = f"INSERT INTO {quote(model._meta.db_table)} ({names}) VALUES ({places})"
    _run(statement, rows)


def update(
    model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """Each row ends with its id."""
    quote = connection.ops.quote_name
    assignments = ", ".join(f"{quote(column)} = %s" for column in columns)
    statement = f"UPDATE {quote(model._meta.db_table)} SET {assignments} WHERE id = %s"
    _run(statement, rows)


def _run(statement: str, rows: Iterable[Sequence[Any]]) -> None:
    if every := list(rows):  # An empty write would still enter the access log.
        with connection.cursor() as cursor:
            cursor.executemany(statement, every)
