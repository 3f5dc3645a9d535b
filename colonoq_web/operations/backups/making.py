"""Backing up an installation without stopping it.

Files are written once and deleted only after their rows. So the files are copied first, then the
database is read at one moment, and then the files that came meanwhile are copied too.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings
from django.db.migrations.state import ProjectState
from django.utils import timezone
from filelock import Timeout

from colonoq_web.analysis.adoption.files import files_of_own_encoders
from colonoq_web.operations import schema
from colonoq_web.operations.backups import files, layout, tables
from colonoq_web.operations.backups.layout import FILES, TABLES, BackupError, Manifest, Table
from colonoq_web.operations.heartbeats import VERSION
from colonoq_web.procedures.snapshot import snapshot

_MOST_ROUNDS = 5
_WAIT_FOR_RETENTION_S = 20


@dataclass(frozen=True)
class Backup:
    manifest: Manifest
    lost: list[str]  # files that the database names and the installation itself no longer has


@dataclass(frozen=True)
class _Moment:
    """What the database held."""

    migrations: set[schema.Migration]
    tables: list[Table]
    videos: set[str]  # their folders' names
    needed: set[str]  # files without which a score cannot be computed


@dataclass
class _Mirror:
    folder: Path
    on_bytes: files.OnBytes
    with_originals: bool
    state: files.Listing = field(default_factory=dict)
    sha256: dict[str, str] = field(default_factory=dict)

    def listing(self, needed: set[str]) -> files.Listing:
        return {
            name: state
            for name, state in files.list_files(settings.DATA_DIR).items()
            if self.with_originals or not name.endswith("/original") or name in needed
        }

    def catch_up(self, needed: set[str]) -> set[str]:
        """Copy what is new, and return the paths of what there is."""
        listing = self.listing(needed)
        for name, state in listing.items():
            if self.state.get(name) != state:
                with suppress(FileNotFoundError):
                    source, target = settings.DATA_DIR / name, self.folder / name
                    self.sha256[name] = files.copy(source, target, self.on_bytes)
                    self.state[name] = state
        return set(listing)

    def keep_only(self, names: set[str]) -> None:
        for name in self.state.keys() - names:
            del self.state[name], self.sha256[name]
            (self.folder / name).unlink()
            with suppress(OSError):
                os.removedirs((self.folder / name).parent)


def make_backup(
    target: Path, *, with_originals: bool = True, on_bytes: files.OnBytes = lambda _: None
) -> Backup:
    target = target.resolve()
    _check_target(target)
    _check_database()
    scratch = target.with_name(f".{target.name}.partial")
    try:
        with layout.backup_lock(_WAIT_FOR_RETENTION_S):
            shutil.rmtree(scratch, ignore_errors=True)  # what a killed backup left
            try:
                (scratch / TABLES).mkdir(parents=True)
                backup = _write(scratch, _Mirror(scratch / FILES, on_bytes, with_originals))
                layout.verify(layout.read_manifest(scratch), scratch)
                scratch.rename(target)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except Timeout as error:
        raise BackupError("Another backup is being made. Wait for it to end.") from error
    with suppress(OSError):
        Path(settings.DATA_DIR, layout.LAST_BACKUP).touch()
    return backup


def _check_target(target: Path) -> None:
    if target.is_relative_to(settings.DATA_DIR):
        raise BackupError("A backup cannot lie inside the data folder. Name another place.")
    if target.exists() and (target.is_mount() or not target.is_dir() or any(target.iterdir())):
        raise BackupError(f"{target} exists, and is never overwritten. Name a new folder.")


def _check_database() -> None:
    if obstacle := schema.obstacle():
        raise BackupError(obstacle)
    if not schema.applied_migrations():
        raise BackupError(
            "There is no installation here to back up. Check COLONOQ_DATA_DIR and DATABASE_URL."
        )


def _write(folder: Path, mirror: _Mirror) -> Backup:
    size = sum(size for size, _ in mirror.listing(set()).values())
    if size > shutil.disk_usage(folder).free:
        raise BackupError(f"The backup needs {size / 1e9:.2f} GB, and that disk has less free.")
    mirror.catch_up(set())
    lost: set[str] = set()
    for _ in range(_MOST_ROUNDS):
        before = mirror.catch_up(set())
        moment = _dump_database(folder)
        present = before | mirror.catch_up(moment.needed)
        # A file can come and go between two looks. One that is absent twice was lost long ago.
        lost, lost_earlier = moment.needed - mirror.state.keys(), lost
        if lost <= lost_earlier:
            break
    else:
        raise BackupError("Videos were being deleted throughout. Try again later.")
    mirror.keep_only({name for name in present | moment.needed if _belongs(name, moment)})
    sha256 = {table.file: layout.digest_of(folder / table.file) for table in moment.tables}
    sha256 |= {f"{FILES}/{name}": digest for name, digest in sorted(mirror.sha256.items())}
    manifest = Manifest(
        release=VERSION,
        made_at=timezone.now().isoformat(timespec="seconds"),
        migrations=sorted(moment.migrations),
        tables=moment.tables,
        sha256=sha256,
        size=sum((folder / name).stat().st_size for name in sha256),
        with_originals=mirror.with_originals,
        secret_key_check=layout.secret_key_check(settings.SECRET_KEY),
    )
    layout.write_manifest(manifest, folder)
    return Backup(manifest, sorted(lost))


def _belongs(name: str, moment: _Moment) -> bool:
    top, *below = name.split("/")
    return top != "videos" or below[0] in moment.videos


def _dump_database(folder: Path) -> _Moment:
    """By the models of its own migrations, so that a newer release can back up before upgrading."""
    with snapshot():
        migrations = schema.applied_migrations()
        state = schema.state_after(migrations)
        dumped = [tables.dump(model, folder) for model in tables.models_of(state).values()]
        return _Moment(migrations, dumped, *_named_files(state))


def _named_files(state: ProjectState) -> tuple[set[str], set[str]]:
    videos = state.apps.get_model("procedures.Video").objects
    analyses = {key.hex: name for key, name in videos.values_list("key", "extraction__folder_name")}
    needed = {
        f"videos/{key}/{f'{folder}/features.safetensors' if folder else 'original'}"
        for key, folder in analyses.items()
    }
    fitted = state.apps.get_model("analysis.StoredModel").objects.values_list("key", flat=True)
    needed |= {f"models/{key.hex}/model.json" for key in fitted}
    return set(analyses), needed | files_of_own_encoders(state)
