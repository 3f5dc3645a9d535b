"""Backing up an installation without stopping it.

Files are written once and deleted only after their rows. So the files are copied first, then the
database is read at one moment, and then the files that came meanwhile are copied too.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings
from django.utils import timezone
from filelock import Timeout

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action
from colonoq_web.operations import schema
from colonoq_web.operations.backups import inventory, layout
from colonoq_web.operations.backups.inventory import Inventory
from colonoq_web.operations.backups.layout import FILES, TABLES, BackupError, Manifest, Table
from colonoq_web.operations.heartbeats import VERSION
from colonoq_web.procedures.transactions import snapshot

_MOST_ROUNDS = 5
_MOST_LISTED = 5
_WAIT_FOR_RETENTION_S = 20
_SCRATCH = ".{}.partial"  # beside the backup, until it is whole
_UNFINISHED = ".unfinished-backups"  # in the data folder: where they lie, one a line
_DEAD_AFTER_S = 24 * 3600


@dataclass(frozen=True)
class Backup:
    manifest: Manifest
    lost: set[str]  # files that the installation no longer has, and an admin has given up


@dataclass(frozen=True)
class _Moment:
    """What the database held."""

    migrations: set[schema.Migration]
    tables: list[Table]
    inventory: Inventory


@dataclass
class _Mirror:
    folder: Path
    on_bytes: layout.OnBytes
    with_originals: bool
    state: layout.Listing = field(default_factory=dict)
    sha256: dict[str, str] = field(default_factory=dict)

    def listing(self, needed: set[str]) -> layout.Listing:
        return {
            name: state
            for name, state in layout.list_files(settings.DATA_DIR).items()
            if self.with_originals or not name.endswith("/original") or name in needed
        }

    def catch_up(self, needed: set[str]) -> set[str]:
        """Copy what is new, and return the paths of what there is."""
        listing = self.listing(needed)
        for name, state in listing.items():
            if self.state.get(name) != state:
                with suppress(FileNotFoundError):
                    source, target = settings.DATA_DIR / name, self.folder / name
                    self.sha256[name] = layout.copy(source, target, self.on_bytes)
                    self.state[name] = state
        return set(listing)

    def keep_only(self, names: set[str]) -> None:
        for name in self.state.keys() - names:
            del self.state[name], self.sha256[name]
            (self.folder / name).unlink()
            with suppress(OSError):
                os.removedirs((self.folder / name).parent)


def make_backup(
    target: Path,
    *,
    with_originals: bool = True,
    accept_missing: bool = False,
    on_bytes: layout.OnBytes = lambda _: None,
) -> Backup:
    target = target.resolve()
    _check_target(target)
    _check_database()
    scratch = target.with_name(_SCRATCH.format(target.name))
    try:
        with layout.backup_lock(_WAIT_FOR_RETENTION_S):
            _remove_unfinished(also=[scratch, *_long_dead_beside(target)])
            lost = _settle_losses(with_originals=with_originals, accept=accept_missing)
            _note_unfinished([*_unfinished(), scratch])
            try:
                (scratch / TABLES).mkdir(parents=True)
                backup = _write(scratch, _Mirror(scratch / FILES, on_bytes, with_originals), lost)
                layout.verify(layout.read_manifest(scratch), scratch)
                scratch.rename(target)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
                if not scratch.exists():
                    _note_unfinished([each for each in _unfinished() if each != scratch])
    except Timeout as error:
        raise BackupError("Another backup is being made. Wait for it to end.") from error
    with suppress(OSError):
        Path(settings.DATA_DIR, layout.LAST_BACKUP).touch()
    if not schema.is_behind():  # An earlier release's database is left as it is.
        with access_log.command("backup"):
            access_log.note(action=Action.EXPORTED)
            access_log.note_procedures(layout.procedures_in(backup.manifest, target))
    return backup


def _settle_losses(*, with_originals: bool, accept: bool) -> set[str]:
    """Before hours are spent on copying. A file that has come back is no longer given up."""
    missing = inventory.missing_files()
    lost = missing if accept else missing & inventory.given_up()
    unexplained = missing - lost
    if unexplained and not with_originals:
        unexplained -= inventory.take_inventory().spare_originals
    if unexplained:
        raise _missing(unexplained)
    inventory.give_up(lost)
    return lost


def _missing(names: set[str]) -> BackupError:
    listed = ", ".join(inventory.take_inventory().described(names)[:_MOST_LISTED])
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return BackupError(
        f"No backup was made, because files are missing: {listed}{more}. Check that "
        f"{settings.DATA_DIR} is mounted and belongs to this database, or copy them back from an "
        "earlier backup. If they are gone for good, run this once with --accept-missing."
    )


def remove_killed_backups() -> None:
    """A chore of the sweep."""
    if _unfinished():
        with suppress(Timeout), layout.backup_lock():
            _remove_unfinished(also=[])


def _remove_unfinished(*, also: list[Path]) -> None:
    """One that is not to be seen stays noted: its drive may be mounted elsewhere, or later."""
    noted = _unfinished()
    seen = [each for each in (*noted, *also) if os.path.isdir(each)]  # noqa: PTH112 - never raises
    for folder in seen:
        shutil.rmtree(folder, ignore_errors=True)
    _note_unfinished([each for each in noted if each not in seen or each.exists()])


def _unfinished() -> list[Path]:
    try:
        lines = Path(settings.DATA_DIR, _UNFINISHED).read_bytes().splitlines()
    except FileNotFoundError:
        return []
    paths = (Path(os.fsdecode(line)) for line in lines)
    return [path for path in paths if path.is_absolute() and path.match(_SCRATCH.format("*"))]


def _note_unfinished(folders: list[Path]) -> None:
    path = Path(settings.DATA_DIR, _UNFINISHED)
    with suppress(OSError):  # A full disk must not stop a backup.
        if not folders:
            path.unlink()
        elif folders != _unfinished():
            layout.write_whole(path, b"\n".join(map(os.fsencode, folders)))


def _long_dead_beside(target: Path) -> Iterator[Path]:
    """Unfinished backups that nobody noted. A recent one may be another installation's, at work."""
    for folder in target.parent.glob(_SCRATCH.format("*")):
        with suppress(OSError):
            names = {each.name for each in folder.iterdir()}
            if TABLES in names and names <= {TABLES, FILES, layout.MANIFEST}:
                touched = max(each.stat().st_mtime for each in folder.rglob("*"))
                if time.time() - touched > _DEAD_AFTER_S:
                    yield folder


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


def _write(folder: Path, mirror: _Mirror, given_up: set[str]) -> Backup:
    size = sum(size for size, _ in mirror.listing(set()).values())
    if size > shutil.disk_usage(folder).free:
        raise BackupError(f"The backup needs {size / 1e9:.2f} GB, and that disk has less free.")
    mirror.catch_up(set())
    lost: set[str] = set()
    for _ in range(_MOST_ROUNDS):
        before = mirror.catch_up(set())
        moment = _dump_database(folder)
        needed = moment.inventory.files
        if not mirror.with_originals:
            needed = needed - moment.inventory.spare_originals
        present = before | mirror.catch_up(needed)
        # A file can come and go between two looks. One that is absent twice has been lost.
        lost, lost_earlier = needed - mirror.state.keys() - given_up, lost
        if not lost:
            break
        if lost <= lost_earlier:
            raise _missing(lost)
    else:
        raise BackupError("Videos were being deleted throughout. Try again later.")
    mirror.keep_only({name for name in present | needed if _belongs(name, moment)})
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
    return Backup(manifest, needed & given_up)


def _belongs(name: str, moment: _Moment) -> bool:
    top, *below = name.split("/")
    return top != "videos" or f"videos/{below[0]}" in moment.inventory.video_folders


def _dump_database(folder: Path) -> _Moment:
    """By the models of its own migrations, so that a newer release can back up before upgrading."""
    with snapshot():
        migrations = schema.applied_migrations()
        state = schema.state_after(migrations)
        dumped = [layout.dump(model, folder) for model in layout.models_of(state).values()]
        return _Moment(migrations, dumped, Inventory(state))
