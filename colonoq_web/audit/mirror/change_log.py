"""Which procedures have been written to. Triggers keep the log, so no write can leave it out.

An entry is a procedure's id, or NULL for all of them. The log is no model: it belongs in no backup,
and is made anew after every migration.
"""

from typing import Any, NamedTuple

from django.db import connection, transaction

from colonoq_web.analysis.models import ConceptShares, Sampling, Score
from colonoq_web.procedures.models import Procedure

TABLE = "colonoq_change_log"

_MOST_ENTRIES = 200_000
# For each table that is mirrored, the procedure that one of its rows belongs to.
_OWNERS = {
    Procedure._meta.db_table: "SELECT {row}.id",
    Score._meta.db_table: "SELECT {row}.procedure_id",
    Sampling._meta.db_table: "SELECT {row}.procedure_id",
    ConceptShares._meta.db_table: (
        f"SELECT procedure_id FROM {Sampling._meta.db_table} WHERE id = {{row}}.sampling_id"
    ),
}
_EVENTS = {"insert": ("NEW",), "update": ("OLD", "NEW"), "delete": ("OLD",)}
_ENTER = f"INSERT INTO {TABLE} (procedure_id)"


class Position(NamedTuple):
    epoch: str  # positions of different epochs cannot be compared
    reached: str | int


class _SQLite:
    """One writer at a time, so entries are numbered in the order of their commits."""

    events = _EVENTS
    create = [f"CREATE TABLE {TABLE} (id integer PRIMARY KEY AUTOINCREMENT, procedure_id bigint)"]
    position = f"""
        SELECT count(*), (SELECT schema_version FROM pragma_schema_version)
        FROM sqlite_master WHERE type = 'trigger' AND name GLOB '{TABLE}_*'"""
    reached = f"SELECT coalesce(max(id), 0) FROM {TABLE}"
    after = "id > %(reached)s"

    @staticmethod
    def trigger(name: str, table: str, event: str, body: str) -> list[str]:
        return [f"CREATE TRIGGER {name} AFTER {event} ON {table} BEGIN {body}; END"]

    drop_trigger = "DROP TRIGGER IF EXISTS {name}"


class _PostgreSQL:
    """Writers commit in any order, so a position is the set of transactions that had ended."""

    events = {**_EVENTS, "truncate": ()}
    create = [
        f"CREATE TABLE {TABLE} (writer xid8 DEFAULT pg_current_xact_id(), procedure_id bigint)",
        f"CREATE INDEX ON {TABLE} (writer)",
    ]
    # A server that has restarted may be another one, whose transactions have other numbers.
    position = f"""
        SELECT count(*), min(oid::bigint) || ' ' || pg_postmaster_start_time()
        FROM pg_trigger WHERE starts_with(tgname, '{TABLE}_') AND tgenabled = 'O'
        AND pg_table_is_visible(tgrelid)"""
    reached = "SELECT pg_current_snapshot()::text"
    after = """
        writer >= pg_snapshot_xmin(%(reached)s::pg_snapshot)
        AND writer < pg_snapshot_xmax(pg_current_snapshot())
        AND NOT pg_visible_in_snapshot(writer, %(reached)s::pg_snapshot)"""

    @staticmethod
    def trigger(name: str, table: str, event: str, body: str) -> list[str]:
        each = "STATEMENT" if event == "truncate" else "ROW"
        return [
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
            f"SET search_path FROM CURRENT AS 'BEGIN {body}; RETURN NULL; END'",
            f"CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH {each} "
            f"EXECUTE FUNCTION {name}()",
        ]

    drop_trigger = "DROP FUNCTION IF EXISTS {name} CASCADE"


def _dialect() -> type[_SQLite | _PostgreSQL]:
    return _SQLite if connection.vendor == "sqlite" else _PostgreSQL


def _triggers() -> list[tuple[str, str, str]]:
    """The name, table and event of each."""
    events = _dialect().events
    return [(f"{TABLE}_{table}_{event}", table, event) for table in _OWNERS for event in events]


@transaction.atomic
def install() -> None:
    remove()
    if not _OWNERS.keys() <= set(connection.introspection.table_names()):
        return  # migrated only part of the way
    dialect = _dialect()
    statements = [*dialect.create]
    for name, table, event in _triggers():
        owners = " UNION ".join(_OWNERS[table].format(row=row) for row in dialect.events[event])
        statements += dialect.trigger(name, table, event, f"{_ENTER} {owners or 'VALUES (NULL)'}")
    for statement in statements:
        _run(statement)


@transaction.atomic
def remove() -> None:
    for name, _, _ in _triggers():
        _run(_dialect().drop_trigger.format(name=name))
    _run(f"DROP TABLE IF EXISTS {TABLE}")


def position() -> Position | None:
    """None if a trigger is missing, since the log then proves nothing."""
    [(triggers, epoch)] = _run(_dialect().position)
    if triggers != len(_triggers()):
        return None
    return Position(str(epoch), _run(_dialect().reached)[0][0])


def changed_between(earlier: Position | None, now: Position | None, most: int) -> list[int] | None:
    """Their ids; None if any may have changed, or more than `most` did.

    Call it in the snapshot that gave `now`.
    """
    if not (earlier and now and earlier.epoch == now.epoch):
        return None
    query = f"SELECT DISTINCT procedure_id FROM {TABLE} WHERE {_dialect().after} LIMIT {most + 1}"
    ids = [row[0] for row in _run(query, {"reached": earlier.reached})]
    return None if None in ids or len(ids) > most else ids


def shorten_the_change_log() -> None:
    """One entry for all procedures takes the place of many, so that no reader misses any."""
    if position() and _run(f"SELECT count(*) FROM {TABLE}")[0][0] > _MOST_ENTRIES:
        with transaction.atomic():
            _run(f"DELETE FROM {TABLE}")
            _run(f"{_ENTER} VALUES (NULL)")


def _run(statement: str, parameters: dict[str, Any] | None = None) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return list(cursor.fetchall()) if cursor.description else []
