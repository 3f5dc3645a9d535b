"""The format of a backup: a manifest that vouches for it, tables, and the data folder's files.

Tables are JSON lines that either database takes back unchanged. Files are copied while in use.
"""

import base64
import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from django.conf import settings
from django.db import connection, models
from django.db.migrations.state import ProjectState
from django.utils.crypto import salted_hmac
from filelock import FileLock

FORMAT_VERSION = 1
TABLES, FILES = "database", "files"
LAST_BACKUP = "last-backup"
MANIFEST = "manifest.json"

_BATCH = 500

Model = type[models.Model]

# The database travels as rows. The rest is scratch, or belongs to this machine.
_LEFT_OUT = (
    *("colonoq.sqlite3*", "broker.sqlite3*", "*.lock", ".*", LAST_BACKUP),
    *("incoming", "tasks", "encoder-cache", "lost+found"),
)
_BLOCK_BYTES = 1 << 20

Listing = dict[str, tuple[int, int]]  # each path's size and time
OnBytes = Callable[[int], object]


class BackupError(Exception):
    """The message gives the cause and what to do."""


@dataclass(frozen=True)
class Table:
    model: str  # app.model, as the recorded migrations name it
    columns: list[str]
    rows: int
    last_id: int | None  # the highest ever given, so that a deleted row's id is not used again

    @property
    def file(self) -> str:
        return f"{TABLES}/{self.model}.jsonl"


def secret_key_check(key: str) -> str:
    return salted_hmac("backup", "", secret=key, algorithm="sha256").hexdigest()[:16]


@dataclass(frozen=True)
class Manifest:
    release: str
    made_at: str
    migrations: list[tuple[str, str]]
    tables: list[Table]
    sha256: dict[str, str]  # of every other file, by its path in the backup
    size: int
    with_originals: bool
    secret_key_check: str

    @property
    def data_files(self) -> list[str]:
        """As paths in the data folder."""
        prefix = f"{FILES}/"
        return [name.removeprefix(prefix) for name in self.sha256 if name.startswith(prefix)]

    def rows_of(self, model: str) -> int:
        return sum(table.rows for table in self.tables if table.model == model)


def write_manifest(manifest: Manifest, folder: Path) -> None:
    with (folder / MANIFEST).open("w", encoding="utf-8") as file:
        json.dump({"format_version": FORMAT_VERSION, **asdict(manifest)}, file, indent=1)
        file.flush()
        os.fsync(file.fileno())


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields.pop("format_version") > FORMAT_VERSION:
            raise BackupError("This backup comes from a newer ColonoQ. Upgrade to restore it.")
        fields["tables"] = [Table(**table) for table in fields["tables"]]
        fields["migrations"] = [(app, name) for app, name in fields["migrations"]]
        manifest = Manifest(**fields)
        paths = list(map(PurePosixPath, [*manifest.sha256, *manifest.data_files]))
    except OSError as error:
        raise BackupError(f"{folder} is not a backup: it has no readable {MANIFEST}.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BackupError(f"The backup's {MANIFEST} is damaged.") from error
    unlisted = {table.file for table in manifest.tables} - manifest.sha256.keys()
    if unlisted or any(path.is_absolute() or ".." in path.parts for path in paths):
        raise BackupError(f"The backup's {MANIFEST} is damaged.")
    return manifest


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def verify(manifest: Manifest, folder: Path, names: list[str] | None = None) -> None:
    for name in manifest.sha256 if names is None else names:
        if not (folder / name).is_file() or digest_of(folder / name) != manifest.sha256[name]:
            raise damaged(name)


def damaged(name: str) -> BackupError:
    return BackupError(f"The backup is damaged: {name} is missing or has changed.")


def backup_lock(timeout_s: float = 0) -> FileLock:
    return FileLock(Path(settings.DATA_DIR, "backup.lock"), timeout=timeout_s)


def last_backup_at() -> datetime | None:
    path = Path(settings.DATA_DIR, LAST_BACKUP)
    return datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.exists() else None


def models_of(state: ProjectState) -> dict[str, Model]:
    every = state.apps.get_models(include_auto_created=True)
    stored = [model for model in every if model._meta.managed and not model._meta.proxy]
    return {model._meta.label_lower: model for model in stored}


def dump(model: Model, folder: Path) -> Table:
    columns = [field.attname for field in model._meta.local_concrete_fields]
    name, rows = model._meta.label_lower, 0
    with (folder / Table(name, columns, 0, None).file).open("w", encoding="ascii") as file:
        for row in model._base_manager.order_by("pk").values_list(*columns).iterator():
            file.write(json.dumps(row, default=_as_text) + "\n")
            rows += 1
        file.flush()
        os.fsync(file.fileno())
    return Table(name, columns, rows, _last_id(model))


def procedures_in(manifest: Manifest, folder: Path) -> list[int]:
    [table] = (each for each in manifest.tables if each.model == "procedures.procedure")
    with (folder / table.file).open(encoding="ascii") as file:
        return [json.loads(line)[table.columns.index("id")] for line in file]


def _as_text(value: object) -> str:
    """What each field's `to_python` reads."""
    is_binary = isinstance(value, bytes | memoryview)
    return base64.b64encode(value).decode() if is_binary else str(value)  # type: ignore[arg-type]


def load(model: Model, table: Table, folder: Path) -> None:
    """In SQL, since saving would stamp new times. Every row is read back and compared."""
    by_name = {field.attname: field for field in model._meta.local_concrete_fields}
    fields = [by_name[column] for column in table.columns]
    quote, key = connection.ops.quote_name, table.columns.index(model._meta.pk.attname)
    names = ", ".join(quote(str(field.column)) for field in fields)
    places = ", ".join(["%s"] * len(fields))
    insert = f"INSERT INTO {quote(model._meta.db_table)} ({names}) VALUES ({places})"
    with (folder / table.file).open(encoding="ascii") as file, connection.cursor() as cursor:
        while lines := list(islice(file, _BATCH)):
            rows = [tuple(map(_from_json, fields, json.loads(line))) for line in lines]
            cursor.executemany(insert, [list(map(_for_database, fields, row)) for row in rows])
            wanted = {row[key]: row for row in rows}
            # A model's own order may join a table that is not loaded yet.
            stored = model._base_manager.filter(pk__in=wanted).order_by()
            if {row[key]: row for row in stored.values_list(*table.columns)} != wanted:
                raise BackupError(f"The database did not store {table.model} as it was given.")
    if model._base_manager.count() != table.rows:
        raise BackupError(f"The backup is damaged: {table.file} has the wrong number of rows.")


def _from_json(field: "models.Field[Any, Any]", value: Any) -> Any:
    return None if value is None else field.to_python(value)


def _for_database(field: "models.Field[Any, Any]", value: Any) -> Any:
    if value is None and not field.null:  # JSON's null, not SQL's
        return field.get_db_prep_value(value, connection)
    return field.get_db_prep_save(value, connection)


def _last_id(model: Model) -> int | None:
    if not isinstance(model._meta.pk, models.AutoField):
        return None
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT seq FROM sqlite_sequence WHERE name = %s", [_table(model)])
        else:
            cursor.execute(
                "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))",
                [_table(model), model._meta.pk.column],
            )
        found = cursor.fetchone()
    return found[0] if found else None


def continue_ids(model: Model, last_id: int | None) -> None:
    """The next id is above `last_id` and every row's."""
    if not isinstance(model._meta.pk, models.AutoField):
        return
    highest = model._base_manager.aggregate(highest=models.Max("pk"))["highest"]
    if last := max(last_id or 0, highest or 0):
        with connection.cursor() as cursor:
            if connection.vendor == "sqlite":
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [_table(model)])
                cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [_table(model), last])
            else:
                cursor.execute(
                    "SELECT setval(pg_get_serial_sequence(%s, %s), %s)",
                    [_table(model), model._meta.pk.column, last],
                )


def _table(model: Model) -> str:
    return str(model._meta.db_table)


def lasting_entries(data_dir: Path) -> list[Path]:
    entries = sorted(data_dir.iterdir())
    return [path for path in entries if not any(fnmatch(path.name, each) for each in _LEFT_OUT)]


def list_files(data_dir: Path) -> Listing:
    """A hidden file is still being written, and will be renamed."""
    paths = lasting_entries(data_dir)
    for top in list(filter(Path.is_dir, paths)):
        for folder, _, names in os.walk(top, onerror=_unless_gone, followlinks=True):
            paths += [Path(folder, name) for name in names if not name.startswith(".")]
    listing = {}
    for path in filter(Path.is_file, paths):
        with suppress(FileNotFoundError):
            stat = path.stat()
            listing[path.relative_to(data_dir).as_posix()] = stat.st_size, stat.st_mtime_ns
    return listing


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def copy(source: Path, target: Path, on_bytes: OnBytes) -> str:
    """Returns the SHA-256 of what was read."""
    digest = hashlib.sha256()
    with source.open("rb") as reading:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as writing:
            while block := reading.read(_BLOCK_BYTES):
                digest.update(block)
                writing.write(block)
                on_bytes(len(block))
            writing.flush()
            os.fsync(writing.fileno())
    return digest.hexdigest()


def write_whole(path: Path, content: bytes) -> None:
    """For a holder of the backup's lock or the migrations'. A kill leaves the old content."""
    scratch = path.with_name(f".{path.name}.new")
    scratch.write_bytes(content)
    scratch.replace(path)
