"""What lies where in a backup, and the manifest that vouches for it."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from django.conf import settings
from django.utils.crypto import salted_hmac
from filelock import FileLock

FORMAT_VERSION = 1
TABLES, FILES = "database", "files"
LAST_BACKUP = "last-backup"
MANIFEST = "manifest.json"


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


def secret_key_check(key: str) -> str:
    return salted_hmac("backup", "", secret=key, algorithm="sha256").hexdigest()[:16]


def backup_lock(timeout_s: float = 0) -> FileLock:
    return FileLock(Path(settings.DATA_DIR, "backup.lock"), timeout=timeout_s)


def last_backup_at() -> datetime | None:
    path = Path(settings.DATA_DIR, LAST_BACKUP)
    return datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.exists() else None
