"""Restoring a backup into an empty installation: all of it, or nothing."""

import shutil
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

from colonoq_web import environment
from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.analysis import attempts
from colonoq_web.analysis.models import Job, JobState
from colonoq_web.audit.mirror import change_log
from colonoq_web.feedback.mail.schedule import hold_back_after_restore
from colonoq_web.operations import schema
from colonoq_web.operations.backups import inventory, layout
from colonoq_web.operations.backups.layout import FILES, BackupError, Manifest
from colonoq_web.operations.models import Heartbeat
from colonoq_web.procedures.models import Physician

_SECRET_KEY = "secret-key"  # Loading the settings has already made one.


def check_backup(source: Path) -> Manifest:
    manifest = _readable_manifest(source)
    layout.verify(manifest, source)
    return manifest


def restore_backup(source: Path, on_bytes: layout.OnBytes = lambda _: None) -> Manifest:
    """The caller keeps other commands from migrating meanwhile."""
    manifest = _readable_manifest(source)
    staging = Path(settings.DATA_DIR, schema.RESTORING_FOLDER)
    layout.verify(manifest, source, [table.file for table in manifest.tables])
    if not (schema.restore_was_interrupted() and staging.exists()):
        _check_folder_is_unused()
    if not schema.restore_was_interrupted():
        _check_database_is_unused()
    _clear(staging)
    if manifest.size > shutil.disk_usage(settings.DATA_DIR).free:
        raise BackupError(f"This needs {manifest.size / 1e9:.2f} GB, and the disk has less free.")
    try:
        staging.mkdir()
        _execute(f"CREATE TABLE {schema.RESTORING_TABLE} (id integer)")
        _load_database(manifest, source)
        for name in manifest.data_files:
            _stage(manifest, source, name, staging, on_bytes)
        for entry in list(staging.iterdir()):
            entry.replace(settings.DATA_DIR / entry.name)
        # Or no backup could be made of what has been restored.
        inventory.give_up(inventory.missing_files())
        with access_log.command("restore"):
            access_log.note(f"the backup of {manifest.made_at}", action=Action.CHANGED)
        _execute(f"DROP TABLE {schema.RESTORING_TABLE}")
    except BaseException:
        connection.close()
        _clear(staging)
        raise
    staging.rmdir()
    return manifest


def lacking_from(manifest: Manifest) -> set[str]:
    """After its restore: the files that a backup should have held, and did not."""
    left_out = set() if manifest.with_originals else inventory.take_inventory().spare_originals
    return inventory.given_up() - left_out


def has_the_same_secret_key(manifest: Manifest) -> bool:
    key = environment.secret_key(settings.DATA_DIR)
    return layout.secret_key_check(key) == manifest.secret_key_check


def _readable_manifest(source: Path) -> Manifest:
    manifest = layout.read_manifest(source)
    if schema.from_a_newer_release(set(manifest.migrations)):
        raise BackupError(
            f"This backup comes from a newer ColonoQ ({manifest.release}). Upgrade to restore it."
        )
    return manifest


def _check_folder_is_unused() -> None:
    if set(layout.list_files(settings.DATA_DIR)) - {_SECRET_KEY}:
        raise BackupError(
            f"The data folder {settings.DATA_DIR} is not empty, and is never overwritten. "
            "Set COLONOQ_DATA_DIR to a new one."
        )


def _check_database_is_unused() -> None:
    """Tables alone are no use: starting ColonoQ once makes them."""
    present = set(connection.introspection.table_names())
    migrations = schema.applied_migrations()
    ours = {MigrationRecorder.Migration._meta.db_table, change_log.TABLE}
    ours |= {
        each._meta.db_table for each in layout.models_of(schema.state_after(migrations)).values()
    }
    people: list[layout.Model] = [User, Site, Physician]
    used = any(each._meta.db_table in present and each._base_manager.exists() for each in people)
    if used or present - ours:
        raise BackupError(
            "The database is not empty, and is never overwritten. "
            "Set COLONOQ_DATA_DIR, and DATABASE_URL if you use it, to new ones."
        )
    if Heartbeat._meta.db_table in present and Heartbeat.objects.alive().exists():
        raise BackupError("ColonoQ is running on this database. Stop it, then restore.")


def _clear(staging: Path) -> None:
    """The marks of a restore go last, so that this may itself be interrupted."""
    for entry in layout.lasting_entries(settings.DATA_DIR):
        if entry.is_dir():
            shutil.rmtree(entry)
        elif entry.name != _SECRET_KEY:
            entry.unlink()
    cascade = "" if connection.vendor == "sqlite" else " CASCADE"
    with connection.constraint_checks_disabled(), transaction.atomic():
        for table in connection.introspection.table_names():
            _execute(f"DROP TABLE {connection.ops.quote_name(table)}{cascade}")
    shutil.rmtree(staging, ignore_errors=True)


def _load_database(manifest: Manifest, source: Path) -> None:
    """Into the tables as they were then. The migrations since do the rest, as in an upgrade."""
    migrations = set(manifest.migrations)
    MigrationExecutor(connection).migrate(schema.newest_of(migrations))
    models = layout.models_of(schema.state_after(migrations))
    if models.keys() != {table.model for table in manifest.tables}:
        raise BackupError("The backup is damaged: its tables are not those of its release.")
    try:
        with transaction.atomic():
            for model in models.values():  # Some migrations write rows.
                _execute(f"DELETE FROM {connection.ops.quote_name(model._meta.db_table)}")
            for table in manifest.tables:
                layout.load(models[table.model], table, source)
                layout.continue_ids(models[table.model], table.last_id)
    except (DataError, IntegrityError) as error:
        # Its later lines can quote a row.
        cause = str(error).partition("\n")[0]
        raise BackupError(f"The database refused the backup's rows: {cause}") from error
    call_command("migrate", verbosity=0, skip_checks=True)
    # SQLite forgets a table's last id when a migration rebuilds it.
    last_ids = {table.model: table.last_id for table in manifest.tables}
    for model in apps.get_models():
        layout.continue_ids(model, last_ids.get(model._meta.label_lower))
    Heartbeat.objects.all().delete()
    hold_back_after_restore()
    for worker in set(Job.objects.filter(state=JobState.RUNNING).values_list("worker", flat=True)):
        attempts.release(worker)


def _stage(
    manifest: Manifest, source: Path, name: str, staging: Path, on_bytes: layout.OnBytes
) -> None:
    stored = f"{FILES}/{name}"
    if not (source / stored).is_file():
        raise layout.damaged(stored)
    if layout.copy(source / stored, staging / name, on_bytes) != manifest.sha256[stored]:
        raise layout.damaged(stored)


def _execute(statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement)
