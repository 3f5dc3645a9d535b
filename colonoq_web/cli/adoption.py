"""`colonoq fit --encoder`: it starts an adoption, and waits for it to end."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from django.core.exceptions import ValidationError
from rich.console import Console
from rich.progress import Progress

from colonoq_web import environment
from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action
from colonoq_web.analysis import attempts, worker
from colonoq_web.analysis.fitting.own_encoders import (
    Coverage,
    coverage_of,
    obstacle_to,
    start_adoption,
    store_encoder,
)
from colonoq_web.analysis.models import Job, JobKind, JobState, StoredEncoder
from colonoq_web.analysis.models.job import UNDER_WAY
from colonoq_web.analysis.videos.intake import NoRoomError
from colonoq_web.cli.startup import refuse
from colonoq_web.dashboards.model_pages import sentences
from colonoq_web.operations import heartbeats
from colonoq_web.procedures.models import Procedure
from inference.encoders.folder import EncoderFolder, read_encoder_folder
from inference.encoders.loading import load_encoder
from inference.encoders.protocols import embed_blank
from inference.errors import InferenceError

_POLL_S = 1


def announce(path: Path, *, fit: bool, out: TextIO) -> tuple[EncoderFolder, Coverage]:
    """Refuses an adoption that cannot succeed, or lists whom it leaves out. It changes nothing."""
    try:
        source = read_encoder_folder(path)
        coverage = coverage_of(source.id)
        if obstacle := obstacle_to(source.id, coverage, fit=fit):
            refuse(obstacle)
        # One that cannot run would otherwise fail once for every video.
        embed_blank(load_encoder(path))
    except InferenceError as error:
        refuse(error)
    if coverage.gone:
        with access_log.command("fit"):
            access_log.note("listed whose video is gone", action=Action.EXPORTED)
            access_log.note_procedures(coverage.gone)
    lines = [sentences.gone(coverage)]
    lines += ("  {id:>6}  {performed_on}  {site}  {reference}".format(**p) for p in _gone(coverage))
    lines.append(f"Videos to embed with {source.id}: {coverage.videos - coverage.embedded:,}.")
    print(*lines, sep="\n", file=out, flush=True)
    return source, coverage


def _gone(coverage: Coverage) -> list[dict[str, Any]]:
    rows = Procedure.objects.order_by("performed_on", "pk")
    return [
        {"id": pk, "reference": reference, "site": site, "performed_on": day.isoformat()}
        for pk, reference, site, day in rows.values_list(
            "pk", "reference", "site__name", "performed_on"
        )
        if pk in coverage.gone
    ]


def as_json(coverage: Coverage) -> dict[str, Any]:
    return {
        "embedded": coverage.embedded,
        "to_embed": len(coverage.waiting),
        "not_embedded": len(coverage.failed),
        "video_gone": _gone(coverage),
    }


def adopt(
    source: EncoderFolder, *, fit: bool, activate: bool, seed: int
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The results of the adoption, and of the activation if there was one."""
    try:
        encoder = store_encoder(source)
        start_adoption(encoder, fit=fit, activate=activate, seed=seed)
    except (InferenceError, NoRoomError) as error:
        refuse(error)
    except ValidationError as error:
        refuse(error.message)
    try:
        adopted = _wait_for(JobKind.ADOPT, "Fitting", encoder)
        if activate and "not_activated" not in adopted:
            return adopted, _wait_for(JobKind.ACTIVATE, "Rescoring", encoder)
    except KeyboardInterrupt:
        attempts.release(environment.worker_name())
        print(
            "The adoption goes on whenever a worker runs. Follow it, or stop it, under Models.",
            file=sys.stderr,
        )
        raise SystemExit(130) from None
    return adopted, None


def _wait_for(kind: str, label: str, encoder: StoredEncoder) -> dict[str, Any]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(label, total=None)
        while (task := Job.objects.get(video=None, kind=kind)).under_way:
            left = Job.objects.filter(kind=JobKind.EMBED, state__in=UNDER_WAY).count()
            done = encoder.embeddings.count() if left else task.progress or 0
            doing = f"Embedding ({done:,} of {done + left:,})" if left else label
            progress.update(bar, description=doing, completed=done, total=max(done + left, 1))

            def show(share: float, before: float = done) -> None:
                progress.update(bar, completed=before + share)

            if not _stand_in_for_workers(kind, show):
                time.sleep(_POLL_S)
    if task.options.get("encoder") != encoder.pk:
        refuse(f"{label} was followed at once by other work. See the Models page.")
    if task.state != JobState.DONE:
        refuse(task.error)
    return dict(task.result or {})


def _stand_in_for_workers(task_kind: str, on_progress: Callable[[float], None]) -> bool:
    """Do one job of the adoption, or one that it waits for, if no worker takes its queue."""
    if not heartbeats.sweep_is_running():
        attempts.recover_lapsed()
    workers = heartbeats.workers_by_queue()
    for kind in (JobKind.ANALYSE, JobKind.EMBED, task_kind):
        if not workers[JobKind(kind).rules.queue] and (
            job := attempts.claim_next(kind, environment.worker_name())
        ):
            worker.run(job, on_progress)
            return True
    return False
