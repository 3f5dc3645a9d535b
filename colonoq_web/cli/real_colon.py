"""`colonoq import-real-colon`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colonoq_web.cli.startup import refuse, start_django, writing

if TYPE_CHECKING:
    from rich.progress import Progress

    from colonoq_web.importing.real_colon import OnStep
    from colonoq_web.procedures.models import Procedure
    from inference.datasets.real_colon import ListedVideo


def import_real_colon(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The unpacked download.")],
    site: Annotated[
        str, typer.Option(metavar="NAME", help="A site for it alone; created if new.")
    ] = "REAL-Colon",
    queue_only: Annotated[
        bool, typer.Option("--queue-only", help="Leave the analyses to a running ColonoQ.")
    ] = False,
) -> None:
    """Import the public REAL-Colon data set. Repeat it to resume, or to add what has arrived."""
    from rich.console import Console
    from rich.progress import Progress

    from inference.datasets.real_colon import list_videos
    from inference.errors import RefusedInputError

    try:
        videos = list_videos(folder)
    except RefusedInputError as error:
        refuse(error)
    start_django()
    from django.core.exceptions import ValidationError

    from colonoq_web.importing.real_colon import analyse_here, check_own_site

    try:
        check_own_site(site)
    except ValidationError as error:
        refuse(f"--site: {' '.join(error.messages)}")
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as progress:
        with writing("import-real-colon"):
            procedures, skipped = _import_all(videos, site, progress)
        if not queue_only:
            analyse_here(procedures, _shown_in(progress))
    failed = _summarise(procedures, len(videos))
    if skipped or failed:
        raise SystemExit(1)


def _import_all(
    videos: list["ListedVideo"], site: str, progress: "Progress"
) -> tuple[list["Procedure"], list[str]]:
    from django.core.exceptions import ValidationError

    from colonoq_web.analysis.outages import RefusedVideoError
    from colonoq_web.analysis.videos.intake import NoRoomError
    from colonoq_web.importing.real_colon import cause_of, import_video
    from inference.errors import RefusedInputError

    procedures, skipped = [], []
    for number, video in enumerate(videos, 1):
        on_step = _shown_in(progress, f"{video.name} ({number} of {len(videos)}): ")
        try:
            imported = import_video(video, site, on_step)
        except NoRoomError as error:
            refuse(error)
        except (RefusedInputError, RefusedVideoError, ValidationError) as error:
            skipped.append(f"{video.name}: skipped. {cause_of(error)}")
            _say(progress, skipped[-1])
            continue
        if imported:
            procedures.append(imported.procedure)
            state = "imported." if imported.new else "already imported."
            _say(progress, " ".join([f"{video.name}: {state}", *imported.notes]))
    if not procedures:
        hint = "Unpack at least one SSS-VVV_frames folder beside video_info.csv."
        refuse(f"No video could be imported. {skipped[0] if skipped else hint}")
    return procedures, skipped


def _summarise(procedures: list["Procedure"], listed: int) -> int:
    """Returns how many analyses failed."""
    from colonoq_web.procedures.models import Status
    from colonoq_web.procedures.models.procedure import PLACEHOLDER_DATE

    for procedure in procedures:
        procedure.refresh_from_db()
        if procedure.status == Status.FAILED:
            print(f"{procedure.reference}: its analysis failed. {procedure.error}")
    counts = Counter(procedure.status for procedure in procedures)
    print(
        f"{len(procedures)} of the {listed} listed videos are at the site {procedures[0].site}, "
        f"and {counts[Status.SCORED]} of them are scored."
    )
    if waiting := counts[Status.QUEUED] + counts[Status.RUNNING]:
        print(f"{waiting} are left to a running ColonoQ (`colonoq up`), which analyses them.")
    print(
        "REAL-Colon names no physicians or dates. Each study stands in as one physician, and "
        f"every date is {PLACEHOLDER_DATE}."
    )
    return counts[Status.FAILED]


def _shown_in(progress: "Progress", subject: str = "") -> "OnStep":
    task = progress.task_ids[0] if progress.task_ids else progress.add_task("")

    def show(step: str, done: float, total: float) -> None:
        progress.update(task, description=f"{subject}{step}", completed=done, total=total)
        if progress.disable and not subject:
            print(f"{step} {done + 1:g} of {total:g}.", flush=True)

    return show


def _say(progress: "Progress", line: str) -> None:
    """Above the bar, which would otherwise draw over it."""
    progress.stop()
    print(line, flush=True)
    progress.start()
