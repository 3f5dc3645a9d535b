"""`colonoq backup` and `colonoq restore`."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colonoq_web import environment
from colonoq_web.cli.startup import django_as_it_is, migration_lock, refuse

if TYPE_CHECKING:
    from colonoq_web.operations.backups.layout import Manifest


def backup(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    without_originals: Annotated[
        bool,
        typer.Option("--without-originals", help="Leave out the originals of analysed videos."),
    ] = False,
    accept_missing: Annotated[
        bool,
        typer.Option("--accept-missing", help="Give up the files that are missing now, for good."),
    ] = False,
) -> None:
    """Copy the database and the files into a new folder. ColonoQ may be running."""
    with django_as_it_is(), _copying("No backup was made") as on_bytes:
        from colonoq_web.operations.backups.making import make_backup

        made = make_backup(
            folder,
            with_originals=not without_originals,
            accept_missing=accept_missing,
            on_bytes=on_bytes,
        )
    print(f"Backed up {_contents(made.manifest)} to {folder}, and verified the copy.")
    print("It holds patient data and secrets, and is not encrypted.")
    if made.lost:
        print(f"It lacks files that were given up for lost: {len(made.lost):,}.")


def restore(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `colonoq backup` made.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check that the backup is whole.")
    ] = False,
) -> None:
    """Restore a backup into an empty data folder and an empty database, of either kind."""
    with django_as_it_is(), _copying("Nothing was restored") as on_bytes:
        from colonoq_web.operations.backups import restoring

        if dry_run:
            print(f"The backup is whole. It holds {_contents(restoring.check_backup(folder))}.")
            return
        with migration_lock():
            manifest = restoring.restore_backup(folder, on_bytes)
        lacking = restoring.lacking_from(manifest)
    print(f"Restored {_contents(manifest)} into {environment.DATA_DIR}, as of {manifest.made_at}.")
    print("Unfinished jobs go on once ColonoQ is started.")
    if lacking:
        print(
            f"The backup lacked files that its database names: {len(lacking):,}, such as "
            f"{min(lacking)}. Copy them from another backup, if one has them."
        )
    if not restoring.has_the_same_secret_key(manifest):
        print(
            "The secret key is not the one that was in use, so everyone must sign in again. "
            "To avoid that, set COLONOQ_SECRET_KEY as it was.",
            file=sys.stderr,
        )


@contextmanager
def _copying(outcome: str) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import FileSizeColumn, Progress, SpinnerColumn, TransferSpeedColumn

    from colonoq_web.operations.backups.layout import BackupError

    # An exit, unlike these signals' default, still removes what is half made.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    console = Console(stderr=True)
    columns = (SpinnerColumn(), "Copied", FileSizeColumn(), TransferSpeedColumn())
    try:
        with Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        ) as shown:
            task = shown.add_task("", total=None)
            yield lambda size: shown.advance(task, size)
    except BackupError as error:
        refuse(error)
    except OSError as error:
        refuse(f"{outcome}: {error}")


def _contents(manifest: "Manifest") -> str:
    from django.template.defaultfilters import filesizeformat, pluralize

    counts = {name: manifest.rows_of(f"procedures.{name}") for name in ("procedure", "video")}
    counted = " and ".join(f"{count:,} {name}{pluralize(count)}" for name, count in counts.items())
    originals = "" if manifest.with_originals else ", without originals"
    return f"{counted} ({filesizeformat(manifest.size)}{originals})"
