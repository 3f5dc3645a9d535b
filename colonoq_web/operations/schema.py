"""Which release's tables the database has."""

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ProjectState

Migration = tuple[str, str]

# A table that exists from the first step of a restore to the last.
RESTORING_TABLE = "colonoq_restoring"
RESTORING_FOLDER = ".restoring"  # in the data folder, for the files until all are there


def applied_migrations() -> set[Migration]:
    return set(MigrationLoader(connection).applied_migrations)


def from_a_newer_release(migrations: set[Migration]) -> bool:
    on_disk = MigrationLoader(None).disk_migrations
    squashed = {replaced for each in on_disk.values() for replaced in each.replaces}
    return bool(migrations - on_disk.keys() - squashed)


def newest_of(migrations: set[Migration]) -> list[Migration]:
    """Those that no other of them follows, in each app."""
    nodes = MigrationLoader(None).graph.node_map
    return [
        key
        for key in sorted(migrations & nodes.keys())
        if not any(
            child.key[0] == key[0] and child.key in migrations for child in nodes[key].children
        )
    ]


def state_after(migrations: set[Migration]) -> ProjectState:
    return MigrationLoader(None).project_state(newest_of(migrations))


def is_behind() -> bool:
    loader = MigrationLoader(connection)
    return bool(loader.graph.nodes.keys() - loader.applied_migrations.keys())


def obstacle() -> str:
    """Why this release must leave the database alone, and what to do; empty if it need not."""
    if restore_was_interrupted():
        return "A restore into this database has not ended. If it was killed, run it again."
    if from_a_newer_release(applied_migrations()):
        return "The database belongs to a newer ColonoQ. Upgrade, or restore an earlier backup."
    return ""


def restore_was_interrupted() -> bool:
    return RESTORING_TABLE in connection.introspection.table_names()
