"""`colonoq watch`: take videos from a recorder's shared folder."""

import time
from pathlib import Path
from typing import Annotated

import typer

from colonoq_web.cli.startup import refuse, start_django


def watch(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The recorder's share.")],
    site: Annotated[
        str | None, typer.Option(help="The site of these videos, if there are several.")
    ] = None,
    room: Annotated[
        str, typer.Option(help="The room of all these videos, whatever their folders say.")
    ] = "",
    settle: Annotated[
        float, typer.Option(min=0, help="Seconds that a file must stay unchanged.")
    ] = 30,
    once: Annotated[bool, typer.Option("--once", help="Take what is there, then exit.")] = False,
) -> None:
    """Take videos from a folder once they have stopped growing. The folder is never changed.

    Each goes to its procedure by the reference in its name, or by its room and time. A subfolder
    that is named like a room is that room.
    """
    if not folder.is_dir():
        refuse(f"{folder} is not a folder.")
    start_django()
    from django.db import OperationalError, close_old_connections

    from colonoq_web import environment
    from colonoq_web.accounts.models import Site
    from colonoq_web.procedures.directory import find_site
    from colonoq_web.procedures.matching.rooms import LONGEST
    from colonoq_web.uploads.watching import FolderWatch

    if environment.DATA_DIR.is_relative_to(folder.resolve()):
        refuse("The watched folder must not contain ColonoQ's own data folder.")
    if len(room) > LONGEST:
        refuse(f"--room takes a name of at most {LONGEST} characters.")
    sites = Site.objects.all()
    only = sites[0] if len(sites) == 1 else None
    if (chosen := find_site(site, sites) if site else only) is None:
        known = ", ".join(Site.objects.values_list("name", flat=True)) or "there is none yet"
        refuse(f"Give --site with the name of a site ({known}).")
    watcher = FolderWatch(folder, chosen, settle, room.strip())
    print(f"Watching for videos of {chosen}. A running ColonoQ analyses them.", flush=True)
    while True:
        try:
            close_old_connections()
            for outcome in watcher.scan():
                print(outcome, flush=True)
            if once and not watcher.growing:
                return
        except OperationalError:
            print("The database did not answer. Trying again.", flush=True)
        time.sleep(min(max(settle / 2, 0.2), 5))
