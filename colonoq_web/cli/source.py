"""`colonoq source`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colonoq_web.cli.importing import operator
from colonoq_web.cli.startup import refuse, start_django, writing

if TYPE_CHECKING:
    from colonoq_web.accounts.models import Site
    from colonoq_web.importing.models import Source


def source(
    name: Annotated[str, typer.Argument(help="Without it, the sources are listed.")] = "",
    site: Annotated[
        list[str] | None, typer.Option(help="Each of its sites; created if new.")
    ] = None,
    join_by_patient: Annotated[
        bool | None,
        typer.Option(help="Keep a keyed hash of patient numbers for a time, to join jars by."),
    ] = None,
    folder: Annotated[
        str | None, typer.Option(help="A running ColonoQ imports its files. '' for none.")
    ] = None,
    quiet_after: Annotated[
        int | None, typer.Option(help="Days without a file, after which it is pointed out.")
    ] = None,
) -> None:
    """Add or change a source: one system's export, and how it is read."""
    start_django()
    from django.core.exceptions import ValidationError
    from django.db import transaction

    from colonoq_web.importing.models import Source
    from colonoq_web.importing.sources import save_source, source_named

    if not name:
        print("\n".join(map(_described, Source.objects.all())) or "There is no source yet.")
        return
    found = source_named(name, user=operator())
    if not (found or site):
        refuse(f"No source is called {name!r}. To add it, give --site.")
    given: dict[str, Any] = {
        "name": None if found else name,
        "joins_by_patient": join_by_patient,
        "folder": folder and str(Path(folder).expanduser().absolute()),
        "quiet_after_days": quiet_after,
    }
    fields = {key: value for key, value in given.items() if value is not None}
    try:
        with writing("source"), transaction.atomic():
            sites = [_site(each) for each in site] if site else None
            saved = save_source(
                user=operator(), source=found or Source(), fields=fields, sites=sites
            )
    except ValidationError as error:
        refuse(" ".join(error.messages))
    print(_described(saved))
    if join_by_patient:
        print("Import the report after this, or again, so that its procedures can be joined.")


def _site(name: str) -> "Site":
    from colonoq_web.procedures.directory import with_names_looked_up

    found: Site = with_names_looked_up({"site": name}, user=operator())["site"]
    return found


def _described(source: "Source") -> str:
    said = [f"at {', '.join(map(str, source.sites.all()))}"]
    said += ["joins by patient number"] * source.joins_by_patient
    said += [f"watches {source.folder}"] * bool(source.folder)
    said += ["has gone quiet"] * source.is_quiet
    said += ["has a file that needs a decision"] * source.deliveries.waiting().exists()
    return f"{source}: {'; '.join(said)}."
