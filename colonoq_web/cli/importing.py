"""`colonoq import` and `colonoq import-marks`."""

import io
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer

from colonoq_web.cli.startup import refuse, start_django, writing

if TYPE_CHECKING:
    from colonoq_web.accounts.models import User
    from colonoq_web.importing.columns import Choices
    from colonoq_web.importing.kinds import Plan
    from colonoq_web.importing.sheet import Problem, Sheet
    from colonoq_web.importing.tables import TablePlan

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
    "KIND": "--kind procedures or --kind jars",
    "PATIENTS": "colonoq source NAME --site SITE --join-by-patient",
}

_KEPT_SHOWN = 20

_Plan = TypeVar("_Plan", bound="Plan")


def import_table(
    file: Annotated[Path, typer.Argument(help="A report export, or the laboratory's file.")],
    source: Annotated[
        str, typer.Option(help="The source whose choices apply, and which remembers new ones.")
    ] = "",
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
    replace_corrected: Annotated[
        bool,
        typer.Option("--replace-corrected", help="Let further values replace corrected ones."),
    ] = False,
    namesake: Annotated[
        list[str] | None,
        typer.Option(help="same or another, for a physician at a further site. Or NAME=same."),
    ] = None,
    kind: Annotated[
        str, typer.Option(help="procedures or jars, if the headings do not tell.")
    ] = "",
    only: Annotated[
        list[str] | None, typer.Option(help="HEADING=TEXT or HEADING!=TEXT: the rows to read.")
    ] = None,
    rest_unknown: Annotated[
        list[str] | None,
        typer.Option(help="A FIELD whose words are unknown where they are not understood."),
    ] = None,
) -> None:
    """Import procedures or jars, all or nothing. What exists already is updated."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal has every letter.
    start_django()
    from django.core.exceptions import ValidationError
    from django.db import OperationalError

    from colonoq_web.accounts import access_log
    from colonoq_web.importing.cells.dates import ORDERS
    from colonoq_web.importing.cells.values import UNITS
    from colonoq_web.importing.columns import CONFLICT_ANSWERS, Memory
    from colonoq_web.importing.reports.procedure_columns import all_fields, mappable
    from colonoq_web.importing.tables import KINDS, plan_table, read_table, write_table

    choices = Memory(operator(), _source_id(source)).choices()
    given = {
        "kind": _one_of(KINDS, kind, "a kind of table"),
        "date_order": _one_of(ORDERS, date_order, "a date order"),
        "withdrawal_unit": _one_of(UNITS, withdrawal_unit, "a unit"),
        "physician_and_date": _one_of(CONFLICT_ANSWERS, physician_and_date, "an answer"),
        "rest_unknown": [
            _one_of(mappable(all_fields()), _field(each), "a field") for each in rest_unknown or []
        ],
        "filters": [_filter(each) for each in only or []],
        "encoding": encoding,
        "sheet": sheet,
        "site": site,
        "empty_erases": empty_erases,
        "replaces_corrected": replace_corrected,
    }
    vars(choices).update({name: chosen for name, chosen in given.items() if chosen})
    named = _add_columns(choices, column or [])
    _add_answers(choices, value or [], empty_means or [], namesake or [])
    plan = _plan_file(read_table, plan_table, file, choices, _OPTION_FOR_REMEDY)
    for key in named.keys() - {each.key for each in plan.table.columns}:
        refuse(f"The header in row {plan.table.header_row} has no column {named[key]!r}.")
    _preview(plan, _OPTION_FOR_REMEDY, list(_description(plan)))
    if dry_run:
        print(f"Would import: {plan.counts}. Nothing was written.")
        return
    try:
        with access_log.command("import"):
            write_table(user=operator(), plan=plan)
    except ValidationError as error:
        refuse(" ".join(error.messages))
    except OperationalError as error:
        refuse(f"The database refused a write ({error}). It is safe to import the file again.")
    print(f"Imported: {plan.counts}.")
    if getattr(plan, "leaves_some_waiting", False):
        print("What could not be decided is on the Waiting page.")


def _source_id(name: str) -> int | None:
    from colonoq_web.importing.sources import source_named

    if name and not (source := source_named(name, user=operator())):
        refuse(f"No source is called {name!r}. Add it with: colonoq source NAME --site SITE")
    return source.pk if name and source else None


def _filter(option: str) -> list[str]:
    from colonoq_web.importing.columns import IS, IS_NOT

    heading, equals, text = option.partition("=")
    if not (equals and heading.strip("! ")):
        refuse(f"Write --only {option!r} as HEADING=TEXT or HEADING!=TEXT.")
    return [heading.removesuffix("!").strip(), IS_NOT if heading.endswith("!") else IS, text]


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

    choices = Choices(encoding=encoding, sheet=sheet, site=site)
    plan = _plan_file(MARKS.read, MARKS.plan, file, choices, {})
    _preview(plan, {})
    if not dry_run:
        with writing("import-marks"):
            MARKS.write(user=operator(), plan=plan)
    print(f"{'Would import' if dry_run else 'Imported'} {plan.counts}.")


def operator() -> "User":
    """An admin: whoever can run a command can open the database anyway."""
    from colonoq_web.accounts.models import User
    from colonoq_web.accounts.roles import Role

    return User(role=Role.ADMIN)


def _plan_file(
    read: "Callable[[bytes, Choices], Sheet]",
    plan: Callable[..., _Plan],
    file: Path,
    choices: "Choices",
    options: Mapping[str, str],
) -> _Plan:
    from colonoq_web.importing.sheet import MOST_BYTES, UnreadableError

    try:
        with file.open("rb") as opened:
            content = opened.read(MOST_BYTES + 1)
    except OSError as error:
        refuse(f"{file} cannot be read: {error.strerror}.")
    try:
        return plan(user=operator(), sheet=read(content, choices), choices=choices)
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


def _description(plan: "TablePlan") -> Iterator[str]:
    """It quotes no diagnosis, since a command's output often ends in a log."""
    from colonoq_web.importing.jars.planning import JarPlan
    from colonoq_web.importing.reports.plan import (
        effects_in_words,
        kept_in_words,
        kept_values,
        shown,
        unknown_names,
        words_in,
    )
    from colonoq_web.importing.sheet import quoted

    if plan.table.sheet_name:
        yield f"Sheet: {plan.table.sheet_name}"
    columns = plan.table.columns
    if read := [f"{quoted(each.heading)} as {each.field}" for each in columns if each.field]:
        yield f"Columns read: {', '.join(read)}"
    has_header = len(read) > 2 or not plan.problems  # Or else its cells may be a patient's.
    if has_header and (left_out := [quoted(each.heading) for each in columns if not each.field]):
        yield f"Columns left out: {', '.join(left_out)}"
    if isinstance(plan, JarPlan):
        yield from plan.notes
        return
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
    yield from (*plan.notes, *effects_in_words(plan), *kept_in_words(plan))
    for row, _, label, stays, sent, _ in kept_values(plan, _KEPT_SHOWN):
        yield f"Row {row}, {label}: {quoted(stays)} stays, and the file has {quoted(sent)}."


def _field(given: str) -> str:
    """A local measure may be given by its name, as well as by its key."""
    from colonoq_web.accounts.names import name_key
    from colonoq_web.procedures.models import LocalMeasure

    keys = {name_key(each.name): each.key for each in LocalMeasure.objects.all()}
    return keys.get(name_key(given), given)


def _one_of(known: Collection[str], given: str, what: str) -> str:
    if given and given.lower() not in known:
        refuse(f"{given!r} is not {what}. Choose from {', '.join(known)}.")
    return given.lower()


def _add_columns(choices: "Choices", options: list[str]) -> dict[str, str]:
    """Returns the headings by their keys."""
    from colonoq_web.importing.columns import heading_key
    from colonoq_web.importing.tables import fields_of_either

    named, known = {}, fields_of_either()
    for option in options:
        heading, _, field = option.rpartition("=")
        if not heading or (field := _field(field)) not in ("", *known):
            fields = ", ".join(known)
            refuse(f"Write --column {option!r} as HEADING=FIELD, with one of {fields}.")
        choices.columns[heading_key(heading)] = field
        named[heading_key(heading)] = heading
    return named


def _add_answers(
    choices: "Choices", values: list[str], empty_means: list[str], namesakes: list[str]
) -> None:
    from colonoq_web.accounts.names import loose_key, name_key
    from colonoq_web.importing.columns import EMPTY_MEANINGS, EVERY, NAMESAKE_ANSWERS
    from colonoq_web.importing.reports.procedure_columns import COUNTS, all_fields, mappable

    known = mappable(all_fields())
    for option in values:
        field, _, rest = option.partition(":")
        text, _, meaning = rest.rpartition("=")
        if not text.strip() or (field := _field(field)) not in known:
            fields = ", ".join(known)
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
