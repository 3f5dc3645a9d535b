"""`colonoq train`."""

import math
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from colonoq_web import environment
from colonoq_web.cli.startup import refuse, start_django
from inference.errors import InferenceError
from inference.training.self_supervised.recipes import DinoRecipe, Recipe, SimclrRecipe

if TYPE_CHECKING:
    from collections.abc import Sequence

    from inference.training.self_supervised.footage import Footage

app = typer.Typer(help="Train an encoder on unlabelled colonoscopy frames.", no_args_is_help=True)

_INSTALLATION = "installation"
_MOST_FRAMES = 1_000_000
_SMALLEST_PICTURE, _LARGEST_PICTURE = 28, 256
_INTERRUPTED = 130
_FRAMES, _TUNING = "The frames", "Tuning"

_Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help=f"A folder of videos or images, a frame cache, or the word `{_INSTALLATION}`.",
    ),
]
_Out = Annotated[Path, typer.Option(metavar="DIR", help="Becomes the encoder folder.")]
_Steps = Annotated[int, typer.Option(metavar="N", help="0 writes the starting weights.")]
_BatchSize = Annotated[int, typer.Option(metavar="N", help="Frames in a step, over all processes.")]
_Encoder = Annotated[str, typer.Option(metavar="NAME", help="timm's name for the architecture.")]
_Weights = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Holds the model.safetensors to start from.")
]
_Cache = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Keep the gathered frames here for other runs.", rich_help_panel=_FRAMES
    ),
]
_MostFrames = Annotated[
    int, typer.Option(metavar="N", help="Gather up to about this many.", rich_help_panel=_FRAMES)
]
_KeepAll = Annotated[
    bool,
    typer.Option(
        "--keep-all",
        help="Keep polyps and poor views, and images that do not look like the colon.",
        rich_help_panel=_FRAMES,
    ),
]
_PictureSize = Annotated[
    int, typer.Option(metavar="N", help="In pixels; less is quicker.", rich_help_panel=_TUNING)
]
_Rate = Annotated[
    float, typer.Option(metavar="RATE", help="The base of its schedule.", rich_help_panel=_TUNING)
]
_FullPrecision = Annotated[
    bool, typer.Option("--full-precision", help="Use float32 alone.", rich_help_panel=_TUNING)
]
_Workers = Annotated[
    int | None,
    typer.Option(metavar="N", help="Processes that augment frames.", rich_help_panel=_TUNING),
]
_Seed = Annotated[
    int, typer.Option(metavar="N", help="For all that is left to chance.", rich_help_panel=_TUNING)
]


@app.command()
def simclr(
    data: _Data,
    out: _Out,
    steps: _Steps = SimclrRecipe.steps,
    batch_size: _BatchSize = SimclrRecipe.batch_size,
    encoder: _Encoder = SimclrRecipe.architecture,
    pretrained: Annotated[
        bool, typer.Option("--pretrained", help="Start from timm's weights, not random ones.")
    ] = False,
    weights: _Weights = None,
    cache: _Cache = None,
    frames: _MostFrames = _MOST_FRAMES,
    keep_all: _KeepAll = False,
    picture_size: _PictureSize = SimclrRecipe.picture_size,
    learning_rate: _Rate = SimclrRecipe.learning_rate,
    full_precision: _FullPrecision = False,
    workers: _Workers = None,
    seed: _Seed = 0,
) -> None:
    """Contrastive learning, as Kligvasser et al. did. Polyps and treatments are left out."""
    recipe = SimclrRecipe(
        architecture=encoder,
        pretrained=pretrained or weights is not None,
        steps=steps,
        batch_size=batch_size,
        picture_size=picture_size,
        learning_rate=learning_rate,
        mixed_precision=not full_precision,
        seed=seed,
    )
    _train(recipe, data, out, weights, cache, frames, keep_all, workers)


@app.command()
def dino(
    data: _Data,
    out: _Out,
    steps: _Steps = DinoRecipe.steps,
    batch_size: _BatchSize = DinoRecipe.batch_size,
    encoder: _Encoder = DinoRecipe.architecture,
    weights: _Weights = None,
    cache: _Cache = None,
    frames: _MostFrames = _MOST_FRAMES,
    keep_all: _KeepAll = False,
    nearby_view: Annotated[
        bool,
        typer.Option(
            "--nearby-view", help="Take the second view up to 0.2 s later.", rich_help_panel=_FRAMES
        ),
    ] = False,
    picture_size: _PictureSize = DinoRecipe.picture_size,
    learning_rate: _Rate = DinoRecipe.learning_rate,
    full_precision: _FullPrecision = False,
    workers: _Workers = None,
    seed: _Seed = 0,
) -> None:
    """Self-distillation of a pretrained transformer, as Yao et al. did. Poor views are left out."""
    recipe = DinoRecipe(
        architecture=encoder,
        nearby_view=nearby_view,
        steps=steps,
        batch_size=batch_size,
        picture_size=picture_size,
        learning_rate=learning_rate,
        mixed_precision=not full_precision,
        seed=seed,
    )
    _train(recipe, data, out, weights, cache, frames, keep_all, workers)


def _train(
    recipe: Recipe,
    data: str,
    out: Path,
    weights: Path | None,
    cache: Path | None,
    most_frames: int,
    keep_all: bool,
    workers: int | None,
) -> None:
    _check_numbers(recipe, most_frames, workers)
    folder = None if data == _INSTALLATION else Path(data)
    try:
        _check_places(data, out, cache, weights)
    except OSError as error:
        refuse(f"{error.filename} cannot be used: {error.strerror}.")

    from colonoq_web.analysis.videos.probing import LIMITS
    from inference.encoders.loading import DEFAULT_ENCODER
    from inference.training.self_supervised.footage import find_footage, origin_of
    from inference.training.self_supervised.frame_cache import CacheOptions, FrameCache, is_cache
    from inference.training.self_supervised.run import Run, Source, train_encoder

    if recipe.architecture == DEFAULT_ENCODER:
        weights = weights or environment.WEIGHTS_DIR
    say, warn = partial(_tell, sys.stdout), partial(_tell, sys.stderr)
    nearby_views = isinstance(recipe, DinoRecipe) and recipe.nearby_view
    origin = origin_of(folder) if folder else f"{_INSTALLATION} {origin_of(environment.DATA_DIR)}"
    source = Source(
        partial(find_footage, folder, [out, cache or out]) if folder else _in_installation,
        CacheOptions(origin, most_frames, nearby_views, images_judged=not (keep_all and folder)),
        LIMITS,
        environment.WEIGHTS_DIR,
        cache,
    )
    try:
        run = Run(recipe, out, say, warn, weights, keep_all, workers)
        cached = FrameCache(folder, say) if folder and is_cache(folder) else None
        finished = train_encoder(run, source if cached is None else cached)
    except KeyboardInterrupt:
        warn("Stopped before the next step. The same command goes on from what was saved.")
        finished = False
    except InferenceError as error:
        refuse(error)
    except OSError as error:
        place = error.filename or f"{out} or the frames"
        refuse(f"{place} cannot be used: {error.strerror or error}.")
    if not finished:
        raise SystemExit(_INTERRUPTED)


def _tell(stream: TextIO, line: str) -> None:
    """Ctrl-C ends a `| tee` at once, and the run has yet to save."""
    try:
        print(line, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _check_places(data: str, out: Path, cache: Path | None, weights: Path | None) -> None:
    if data != _INSTALLATION and not (data and Path(data).is_dir()):
        refuse(f"DATA must be a folder of videos or images, or the word {_INSTALLATION}.")
    for option, path in (("--out", out), ("--cache", cache), ("--weights", weights)):
        if path and path.is_file():
            refuse(f"{option}: {path} is a file. Name a folder.")
    if cache and cache.resolve().is_relative_to(out.resolve()):
        refuse("--cache holds patients' pictures, so it must lie outside --out.")


def _check_numbers(recipe: Recipe, most_frames: int, workers: int | None) -> None:
    for option, value, least in (
        ("--steps", recipe.steps, 0),
        ("--batch-size", recipe.batch_size, 2),
        ("--frames", most_frames, 2),
        ("--workers", workers or 0, 0),
    ):
        if value < least:
            refuse(f"{option}: give {least} or more.")
    if not _SMALLEST_PICTURE <= recipe.picture_size <= _LARGEST_PICTURE:
        refuse(f"--picture-size: give a number from {_SMALLEST_PICTURE} to {_LARGEST_PICTURE}.")
    if not (math.isfinite(recipe.learning_rate) and 0 <= recipe.learning_rate <= 1):
        refuse("--learning-rate: give a number from 0 to 1.")
    if not 0 <= recipe.seed < 2**32:
        refuse(f"--seed: give a whole number from 0 to {2**32 - 1}.")


def _in_installation() -> "Sequence[Footage]":
    start_django()
    from django.db import connections

    from colonoq_web.accounts import access_log
    from colonoq_web.accounts.models import Action
    from colonoq_web.analysis.fitting.material import training_footage

    with access_log.command("train"):
        if footage := training_footage():
            access_log.note(f"frames of {len(footage)} videos", action=Action.EXPORTED)
    connections.close_all()  # Not held for days, nor handed down to the workers.
    return footage
