"""The commands that bring data in: `import`, `import-marks` and `import-real-colon`."""

import io
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer

from colonoq_web.cli.startup import refuse, start_django, writing

if TYPE_CHECKING:
    from rich.progress import Progress

    from colonoq_web.accounts.models import User
    from colonoq_web.importing.columns import Choices
    from colonoq_web.importing.kinds import Plan, TableKind
    from colonoq_web.importing.real_colon import OnStep
    from colonoq_web.importing.reports.plan import ProcedurePlan
    from colonoq_web.importing.sheet import Problem
    from colonoq_web.procedures.models import Procedure
    from inference.datasets.real_colon import ListedVideo

# By the name of each `importing.sheet.Remedy`.
_OPTION_FOR_REMEDY = {
    "ENCODING": "--encoding windows-1252, utf-16 or another",
    "SHEET": "--sheet NAME",
    "DATE_ORDER": "--date-order dmy, mdy or ymd",
    "COLUMN": "--column 'HEADING=FIELD'",
    "VALUE": "--value 'FIELD:TEXT=MEANING'",
    "SITE": "--column 'HEADING=site' or --site NAME",
    "EMPTY_COUNTS": "--empty-means none or --empty-means unknown",
    "UNIT": "--withdrawal-unit minutes, seconds, mm.ss or hours",
    "NEW_SITE": "--value 'site:TEXT=NAME', with the same name twice for a new site",
    "NAMESAKE": "--namesake 'NAME=same' or --namesake 'NAME=another'",
    "PHYSICIAN_AND_DATE": "--physician-and-date keep or --physician-and-date replace",
}

_Plan = TypeVar("_Plan", bound="Plan")


def import_table(
    file: Annotated[Path, typer.Argument(help="A CSV file or a workbook, one procedure a row.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show, but write nothing.")] = False,
    date_order: Annotated[str, typer.Option(help="dmy, mdy or ymd, for ambiguous dates.")] = "",
    encoding: Annotated[str, typer.Option(help="Of a CSV file that is not UTF-8.")] = "",
    sheet: Annotated[str, typer.Option(help="Of a workbook with several tables.")] = "",
    site: Annotated[str, typer.Option(help="For a file with no site column.")] = "",
    column: Annotated[
        list[str] | None,
        typer.Option(help="HEADING=FIELD, or HEADING= to leave a column out. Remembered."),
    ] = None,
    value: Annotated[
        list[str] | None,
        typer.Option(help="FIELD:TEXT=MEANING, or FIELD:TEXT= for unknown. Remembered by site."),
    ] = None,
    empty_erases: Annotated[
        bool, typer.Option("--empty-erases", help="Let an empty cell erase a stored value.")
    ] = False,
    empty_means: Annotated[
        list[str] | None,
        typer.Option(help="none or unknown, for empty counts. FIELD=none is for one column."),
    ] = None,
    withdrawal_unit: Annotated[
        str, typer.Option(help="minutes, seconds, mm.ss or hours, for plain numbers.")
    ] = "",
    physician_and_date: Annotated[
        str, typer.Option(help="keep or replace the stored ones, where the file has others.")
    ] = "",
    namesake: Annotated[
        list[str] | None,
        typer.Option(help="same or another, for a physician at a further site. Or NAME=same."),
    ] = None,
) -> None:
    """Import a table of procedures, all or nothing. Rows that exist already are updated."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal has every letter.
    start_django()
    from django.core.exceptions import ValidationError
    from django.db import OperationalError

    from colonoq_web.accounts import access_log
    from colonoq_web.importing.columns import CONFLICT_ANSWERS, Memory
    from colonoq_web.importing.dates import ORDERS
    from colonoq_web.importing.reports.planning import PROCEDURES
    from colonoq_web.importing.values import UNITS

    choices = Memory(_operator()).choices()
    choices.date_order = _one_of(ORDERS, date_order, "a date order")
    choices.withdrawal_unit = _one_of(UNITS, withdrawal_unit, "a unit")
    choices.physician_and_date = _one_of(CONFLICT_ANSWERS, physician_and_date, "an answer")
    choices.encoding, choices.sheet = encoding, sheet
    choices.site, choices.empty_erases = site, empty_erases
    named = _add_columns(choices, column or [])
    _add_answers(choices, value or [], empty_means or [], namesake or [])
    plan = _plan_file(PROCEDURES, file, choices, _OPTION_FOR_REMEDY)
    for key in named.keys() - {each.key for each in plan.table.columns}:
        refuse(f"The header in row {plan.table.header_row} has no column {named[key]!r}.")
    _preview(plan, _OPTION_FOR_REMEDY, list(_description(plan)))
    if dry_run:
        print(f"Would import: {plan.counts}. Nothing was written.")
        return
    try:
        with access_log.command("import"):
            PROCEDURES.write(user=_operator(), plan=plan)
    except ValidationError as error:
        refuse(" ".join(error.messages))
    except OperationalError as error:
        refuse(f"The database refused a write ({error}). It is safe to import the file again.")
    print(f"Imported: {plan.counts}.")


def import_marks(
    file: Annotated[Path, typer.Argument(help="A table with reference, kind, start and end.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, but write nothing.")] = False,
    site: Annotated[str, typer.Option(help="Where several sites use the same references.")] = "",
    encoding: Annotated[str, typer.Option(help="Of a CSV file that is not UTF-8.")] = "",
    sheet: Annotated[str, typer.Option(help="Of a workbook with several tables.")] = "",
) -> None:
    """Import marks. They replace each procedure's earlier marks of the same kinds."""
    start_django()
    from colonoq_web.importing.columns import Choices
    from colonoq_web.importing.marks import MARKS

    plan = _plan_file(MARKS, file, Choices(encoding=encoding, sheet=sheet, site=site), {})
    _preview(plan, {})
    if not dry_run:
        with writing("import-marks"):
            MARKS.write(user=_operator(), plan=plan)
    print(f"{'Would import' if dry_run else 'Imported'} {plan.counts}.")


def _operator() -> "User":
    """An admin: whoever can run a command can open the database anyway."""
    from colonoq_web.accounts.models import User
    from colonoq_web.accounts.roles import Role

    return User(role=Role.ADMIN)


def _plan_file(
    kind: "TableKind[_Plan]", file: Path, choices: "Choices", options: Mapping[str, str]
) -> _Plan:
    from colonoq_web.importing.sheet import MOST_BYTES, UnreadableError

    try:
        with file.open("rb") as opened:
            content = opened.read(MOST_BYTES + 1)
    except OSError as error:
        refuse(f"{file} cannot be read: {error.strerror}.")
    try:
        return kind.plan(user=_operator(), sheet=kind.read(content, choices), choices=choices)
    except UnreadableError as error:
        _refuse_for([error.problem], options)


def _preview(plan: "Plan", options: Mapping[str, str], description: Sequence[str] = ()) -> None:
    """Prints what there is to say of a plan of any kind, and stops if it has problems."""
    if description or plan.problems[1:]:  # A problem on its own is told by the refusal.
        print(*description, *plan.problems, sep="\n")
    if plan.problems:
        _refuse_for(plan.problems, options)


def _refuse_for(problems: "list[Problem]", options: Mapping[str, str]) -> NoReturn:
    """Names the first, and the one of the command's `options` that solves it."""
    first = problems[0]
    option = options.get(first.remedy.name) if first.remedy else None
    use = f" Use {option}." if option else ""
    more = f" {len(problems) - 1:,} more on standard output." if problems[1:] else ""
    refuse(f"{first}{use}{more} Nothing was imported.")


def _description(plan: "ProcedurePlan") -> Iterator[str]:
    from colonoq_web.importing.reports.plan import effects_in_words, shown, unknown_names, words_in
    from colonoq_web.importing.sheet import quoted

    if plan.table.sheet_name:
        yield f"Sheet: {plan.table.sheet_name}"
    columns = plan.table.columns
    if read := [f"{quoted(each.heading)} as {each.field}" for each in columns if each.field]:
        yield f"Columns read: {', '.join(read)}"
    if left_out := [quoted(each.heading) for each in columns if not each.field]:
        yield f"Columns left out: {', '.join(left_out)}"
    spellings = words_in(plan)
    for kind in plan.directories:
        spellings += unknown_names(plan, kind)
        if names := plan.new_names(kind):
            yield f"New {kind}s: {', '.join(map(quoted, names))}"
    for each in spellings:
        if each.key in plan.meanings(each.kind) and not each.is_unread:
            meaning = shown(each.kind, each.outcome)
            yield f"The {each.kind} {quoted(each.text)} is read as {quoted(meaning)}."
        elif each.resembles and each.kind == "physician":
            yield (
                f"The new {each.kind} {quoted(each.text)} looks like {quoted(each.resembles[0])}. "
                f"If they are the same, use --value '{each.kind}:TEXT=MEANING'."
            )
    yield from (*plan.notes, *effects_in_words(plan))


def _one_of(known: Collection[str], given: str, what: str) -> str:
    if given and given.lower() not in known:
        refuse(f"{given!r} is not {what}. Choose from {', '.join(known)}.")
    return given.lower()


def _add_columns(choices: "Choices", options: list[str]) -> dict[str, str]:
    """Returns the headings by their keys."""
    from colonoq_web.importing.columns import heading_key
    from colonoq_web.importing.reports.procedure_columns import FIELDS

    named = {}
    for option in options:
        heading, _, field = option.rpartition("=")
        if not heading or field not in ("", *FIELDS):
            refuse(f"Write --column {option!r} as HEADING=FIELD, with one of {', '.join(FIELDS)}.")
        choices.columns[heading_key(heading)] = field
        named[heading_key(heading)] = heading
    return named


def _add_answers(
    choices: "Choices", values: list[str], empty_means: list[str], namesakes: list[str]
) -> None:
    from colonoq_web.accounts.names import loose_key, name_key
    from colonoq_web.importing.columns import EMPTY_MEANINGS, EVERY, NAMESAKE_ANSWERS
    from colonoq_web.importing.reports.procedure_columns import COUNTS, MAPPABLE

    for option in values:
        field, _, rest = option.partition(":")
        text, _, meaning = rest.rpartition("=")
        if not text.strip() or field not in MAPPABLE:
            fields = ", ".join(MAPPABLE)
            refuse(f"Write --value {option!r} as FIELD:TEXT=MEANING, with one of {fields}.")
        choices.values.setdefault(field, {})[name_key(text)] = meaning.strip()
    for option in empty_means:
        field, _, meaning = option.lower().rpartition("=")
        if meaning not in EMPTY_MEANINGS or field not in (EVERY, *COUNTS):
            refuse(
                f"Write --empty-means {option!r} as none, unknown or FIELD=none, "
                f"with one of {', '.join(COUNTS)}."
            )
        choices.empty_means[field] = meaning
    for option in namesakes:
        name, _, answer = option.rpartition("=")
        choices.namesakes[loose_key(name)] = _one_of(NAMESAKE_ANSWERS, answer, "an answer")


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
