"""`colonoq fit`."""

import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colonoq_web.cli.startup import refuse, start_django, writing

if TYPE_CHECKING:
    from colonoq_web.analysis.fitting.catalog import Entry


def fit(
    activate: Annotated[
        bool, typer.Option("--activate", help="Then rescore everything with it, and switch over.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For every random draw.")] = 0,
    encoder: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Adopt this trained encoder for Q, and fit on it."),
    ] = None,
    embed_only: Annotated[
        bool, typer.Option("--embed-only", help="With --encoder: embed the videos, fit nothing.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --encoder: only list whose video is gone.")
    ] = False,
) -> None:
    """Fit a model of Q to this installation's withdrawals, polyp counts and marks."""
    if encoder is None and (embed_only or dry_run):
        refuse("--embed-only and --dry-run go with --encoder DIR.")
    if embed_only and activate:
        refuse("--embed-only fits no model, so there is none to --activate.")
    start_django()
    from colonoq_web.analysis import worker
    from colonoq_web.analysis.fitting.material import still_needed
    from colonoq_web.analysis.models import JobKind

    logging.getLogger(worker.__name__).setLevel(logging.WARNING)
    if not dry_run:
        _finish_upgrade()
    if encoder:
        _adopt(encoder, not embed_only, activate, seed, dry_run, as_json)
        return
    if needed := still_needed():
        refuse(needed)
    with writing("fit"):
        name = _run(JobKind.FIT, {"seed": seed}, "Fitting")["model"]
        switched = _run(JobKind.ACTIVATE, {"model": name}, "Rescoring") if activate else None
    print(json.dumps(_result(name, switched)) if as_json else _summary(name, switched))


def _finish_upgrade() -> None:
    """A fit reads the episodes in the scores, and no worker may have run since the upgrade."""
    from colonoq_web.analysis.fitting.activation import upgrade_options
    from colonoq_web.analysis.models import JobKind
    from colonoq_web.analysis.scoring.active_model import awaits_rescoring

    if awaits_rescoring():
        print("This release scores Q differently, so all is scored again first.", file=sys.stderr)
        with writing("fit"):
            _run(JobKind.ACTIVATE, upgrade_options(), "Rescoring")


def _adopt(
    folder: Path, fit: bool, activate: bool, seed: int, dry_run: bool, as_json: bool
) -> None:
    from colonoq_web.analysis.fitting.own_encoders import coverage_of
    from colonoq_web.cli import adoption
    from colonoq_web.dashboards.model_pages import sentences

    source, coverage = adoption.announce(folder, fit=fit, out=sys.stderr if as_json else sys.stdout)
    adopted: dict[str, Any] = {}
    switched = None
    if not dry_run:
        with writing("fit"):
            adopted, switched = adoption.adopt(source, fit=fit, activate=activate, seed=seed)
        coverage = coverage_of(source.id)
    name = adopted.get("model")
    if as_json:
        result = _result(name, switched) if name else {"encoder": asdict(source.id)}
        print(json.dumps(result | adoption.as_json(coverage)))
    elif not dry_run:
        print(sentences.embedded(coverage))
        print(_summary(name, switched) if name else "No model was fitted, and no score changed.")
    if cause := adopted.get("not_activated"):
        refuse(cause)


def _run(kind: str, options: dict[str, Any], label: str) -> dict[str, Any]:
    from rich.console import Console
    from rich.progress import Progress

    from colonoq_web.analysis import worker
    from colonoq_web.analysis.jobs import queue
    from colonoq_web.analysis.models import JobState

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(label, total=1)
        try:
            job = worker.run_task_here(
                kind, options, on_progress=lambda share: progress.update(task, completed=share)
            )
        except queue.TaskUnderWayError as error:
            refuse(f"{label}: {error.message}")
    if job.state != JobState.DONE or job.result is None:
        refuse(job.error or f"{label} was taken over by a worker. See the Models page.")
    return dict(job.result)


def _fitted(name: str) -> "Entry":
    from colonoq_web.analysis.fitting.catalog import entry_named

    entry = entry_named(name)
    assert entry is not None
    return entry


def _result(name: str, switched: dict[str, Any] | None) -> dict[str, Any]:
    entry = _fitted(name)
    assert entry.stored is not None
    assert entry.model is not None
    report = entry.stored.report
    return {
        "model": entry.name,
        "model_kind": "fitted",
        "folder": str(entry.stored.folder),
        "encoder": asdict(entry.model.encoder),
        "procedures": entry.fitted_on("procedures"),
        "polyps": entry.fitted_on("polyps"),
        "automatic_onsets": report["automatic_onsets"],
        "onset_agreement": report["agreement"],
        "irreconcilable": report["irreconcilable"],
        "provisional": entry.provisional,
        "held_out": report["skill"],
        "compared_with": {"model": report["rival"], "held_out": report["rival_skill"]},
        "beyond_withdrawal_time": report["beyond_time"],
        "active": entry.active,
        "rescored": switched and switched["rescored"],
        "not_rescored": switched and switched["left_out"],
    }


def _summary(name: str, switched: dict[str, Any] | None) -> str:
    from colonoq_web.dashboards.model_pages import sentences

    entry = _fitted(name)
    assert entry.stored is not None
    lines = [
        f"{entry.name}: {sentences.origin(entry)}",
        sentences.onsets(entry),
        sentences.agreement(entry.stored.report),
        sentences.skill(entry.stored.report),
        f"{sentences.BEYOND_TIME_QUESTION} {sentences.beyond_time(entry.stored.report)}",
    ]
    if switched:
        return "\n".join([*lines, sentences.switched(switched)])
    return "\n".join(
        [*lines, "No score has changed. Read its page under Models, then activate it."]
    )
