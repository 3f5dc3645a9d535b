"""The `colonoq` command. Each subcommand imports what it needs when it runs, to keep help quick."""

from typing import Annotated

import typer

from colonoq_web.cli import accounts, analyze, backups, demo, importing, services, source, train
from colonoq_web.cli.doctor import doctor
from colonoq_web.cli.fit import fit
from colonoq_web.cli.importing import import_marks
from colonoq_web.cli.live import live
from colonoq_web.cli.real_colon import import_real_colon
from colonoq_web.cli.segment import evaluate, segment
from colonoq_web.cli.watch import watch

_app = typer.Typer(
    help="Colonoscopy quality audits. An audit aid, not a diagnostic device.",
    no_args_is_help=True,
    add_completion=False,
    # Rich tracebacks can print local variables, and those hold patient data.
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"colonoq {version('colonoq')}")
        raise typer.Exit


@_app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for _command in (services.up, analyze.analyze, accounts.adduser, accounts.passwd, accounts.token):
    _app.command()(_command)
_app.command("import")(importing.import_table)
_app.command()(source.source)
_app.command()(watch)
_app.command()(fit)
_app.command()(import_marks)
_app.command()(import_real_colon)
_app.command()(live)
_app.command()(segment)
_app.command()(evaluate)
_app.add_typer(train.app, name="train")
_app.command()(demo.demo)
for _care in (doctor, backups.backup, backups.restore):
    _app.command(rich_help_panel="Looking after an installation")(_care)
for _service in (
    services.migrate,
    services.web,
    services.worker,
    services.sweep,
    services.healthcheck,
):
    _app.command(rich_help_panel="The services of `up`, one at a time")(_service)


def main() -> None:
    _app(prog_name="colonoq")
