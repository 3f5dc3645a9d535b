"""From footage to an encoder folder.

Until it is finished, the folder holds a private one with the checkpoint and the frames. That is
removed at the end, so an encoder can be handed on without a patient's picture.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from inference.encoders.folder import ENCODER_FILES, save_encoder_folder
from inference.encoders.loading import load_encoder
from inference.errors import RefusedInputError
from inference.training.self_supervised.feeding import select
from inference.training.self_supervised.footage import Footage
from inference.training.self_supervised.frame_cache import CacheOptions, CacheWriter, FrameCache
from inference.training.self_supervised.gathering import gather_frames
from inference.training.self_supervised.loop import REPORT_EVERY_S, Training, supervise
from inference.training.self_supervised.objectives import build_objective
from inference.training.self_supervised.processes import (
    Process,
    joined,
    this_process,
    within_memory,
)
from inference.training.self_supervised.recipes import Recipe
from inference.video.source import Limits

_UNFINISHED = "unfinished"

_CHECKPOINT, _FRAMES = "checkpoint.safetensors", "frames"
_MOST_WORKERS = 12


@dataclass(frozen=True)
class Source:
    """Footage, and how its frames are to be gathered."""

    list_footage: Callable[[], Sequence[Footage]]  # not called if the cache is finished
    options: CacheOptions
    limits: Limits
    default_weights_dir: Path | None = None
    cache: Path | None = None  # a folder that outlasts the run


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    out: Path
    say: Callable[[str], None]
    warn: Callable[[str], None]
    weights_dir: Path | None = None  # of the pretrained weights that it starts from
    keep_all: bool = False
    workers: int | None = None


def train_encoder(run: Run, data: Source | FrameCache) -> bool:
    """False if it was interrupted: the same call then goes on from there."""
    process, unfinished = this_process(), run.out / _UNFINISHED
    if run.recipe.batch_size % process.count:
        raise RefusedInputError(f"The batch size must be a multiple of {process.count} processes.")
    _check_free(run.out)
    say, warn = (run.say, run.warn) if process.leads else (_be_silent, _be_silent)
    # Before the frames are gathered, which may take hours, so that a wrong name is refused now.
    objective = build_objective(run.recipe, run.weights_dir)
    unfinished.mkdir(0o700, parents=True, exist_ok=True)
    with _alone_in(unfinished, process):
        cache = data if isinstance(data, FrameCache) else _gathered(data, run, process, say)
        frames, recipe, warnings = select(cache, run.recipe, run.keep_all, process.count)
        with within_memory(objective.result(), recipe, process), joined(process):
            checkpoint, workers = unfinished / _CHECKPOINT, _workers(run, process)
            training = Training(objective, recipe, frames, checkpoint, process, workers)
            for warning in warnings:
                warn(warning)
            say(_opening(recipe, len(frames.numbers), len(cache), process, training.steps_done))
            if not supervise(training, recipe.steps, say, warn):
                say(f"Stopped after step {training.steps_done:,}. The same command goes on.")
                return False
        if process.leads:
            _finish(run.out, training.objective.result(), recipe, len(frames.numbers), say)
    return True


def _check_free(out: Path) -> None:
    unfinished = out / _UNFINISHED
    if not unfinished.exists() and any((out / name).exists() for name in ENCODER_FILES):
        raise RefusedInputError(f"{out} already holds an encoder or a model. Name a new folder.")
    if {path.name for path in unfinished.glob("[!.]*")} - {_CHECKPOINT, _FRAMES}:
        raise RefusedInputError(
            f"{unfinished} holds other files, and a run deletes that folder when it ends. "
            "Move them, or name a new folder."
        )


def _gathered(source: Source, run: Run, process: Process, say: Callable[[str], None]) -> FrameCache:
    writer = CacheWriter(source.cache or run.out / _UNFINISHED / _FRAMES, source.options)
    if writer.finished:
        say(f"Using the frames in {writer.folder}. They do not follow later changes to the data.")
        return FrameCache(writer.folder, say)
    reported_at = time.monotonic()

    def report(done: int, count: int) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at >= REPORT_EVERY_S:
            say(f"Gathering frames: {done:,} of {count:,} videos and runs of images")
            reported_at = time.monotonic()

    load = partial(load_encoder, weights_dir=source.default_weights_dir, device=str(process.device))
    passed_over = gather_frames(source.list_footage(), writer, load, source.limits, report)
    notes = [f"Files left out: {count:,}. {cause}" for cause, count in passed_over.items()]
    cache = FrameCache(writer.folder, say)
    if len(cache) < 2:
        # Or it would stand in the way of the next attempt.
        writer.discard()
        cause = notes[0] if notes else "There is no video or image, or none is still stored."
        raise RefusedInputError(f"Fewer than two frames were found. {cause}")
    for note in notes:
        run.warn(note)
    return cache


def _opening(recipe: Recipe, used: int, gathered: int, process: Process, done: int) -> str:
    start = "pretrained weights" if recipe.pretrained else "random weights"
    place = "GPU" if process.device.type == "cuda" else "CPU"
    return (
        f"Training {recipe.architecture} from {f'step {done:,}' if done else start}, "
        f"on {used:,} of {gathered:,} gathered frames. Processes: {process.count}, on the {place}."
    )


def _finish(
    out: Path, backbone: Any, recipe: Recipe, used: int, say: Callable[[str], None]
) -> None:
    saved = save_encoder_folder(
        out,
        backbone,
        architecture=recipe.architecture,
        picture_size=recipe.picture_size,
        method=recipe.method,
        training={**asdict(recipe), "frames": used},
    )
    shutil.rmtree(out / _UNFINISHED)
    say(f"{saved.id} is in {out}.")


def _workers(run: Run, process: Process) -> int:
    """How many processes prepare the views. On a CPU they would take cores from the training."""
    if run.workers is not None:
        return run.workers
    if process.device.type != "cuda":
        return 0
    return max(min((os.cpu_count() or 1) // process.on_this_machine - 1, _MOST_WORKERS), 1)


@contextmanager
def _alone_in(folder: Path, process: Process) -> Iterator[None]:
    lock = FileLock(folder.parent / ".training.lock")
    try:
        if process.leads:
            lock.acquire(timeout=0)
    except Timeout:
        raise RefusedInputError(f"Another run is training into {folder.parent}.") from None
    try:
        yield
    finally:
        if process.leads and not (folder.exists() and any(folder.iterdir())):
            shutil.rmtree(folder, ignore_errors=True)
            Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


def _be_silent(_message: str) -> None:
    pass
