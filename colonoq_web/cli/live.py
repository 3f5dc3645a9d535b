"""`colonoq live`."""

import json
import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colonoq_web import environment
from colonoq_web.cli.analyze import EncoderOption, own_encoder_folder
from colonoq_web.cli.startup import refuse
from inference.errors import InferenceError

if TYPE_CHECKING:
    from inference.features import FieldOfView
    from inference.live.scorer import Reading
    from inference.quality.model import QualityModel


def live(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="A video, or a device: /dev/video0, or avfoundation:0 on macOS."
        ),
    ],
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A model folder in place of the starter.")
    ] = None,
    encoder: EncoderOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line a sample.")] = False,
    speed: Annotated[
        float, typer.Option(help="Times real time, for a video; 0 neither waits nor drops.")
    ] = 1,
    frame_rate: Annotated[
        float | None,
        typer.Option("--frame-rate", "--fps", help="For a device, or a folder of frames."),
    ] = None,
    crop: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(metavar="X Y WIDTH HEIGHT", help="In place of the field of view found."),
    ] = None,
) -> None:
    """Show Q as a video plays or a capture device runs. Not for use in patient care."""
    if not (math.isfinite(speed) and (speed == 0 or 0.01 <= speed <= 1000)):
        refuse("--speed: give a number from 0.01 to 1000, or 0 for every sample without waiting.")
    try:
        from colonoq_web.cli.gauge import notes_on, show_gauge
        from inference.features import FieldOfView
        from inference.quality.model import STARTER_MODEL, load_model

        scorer = load_model(model or STARTER_MODEL)
        own = own_encoder_folder(scorer, model, encoder)
        with ExitStack() as stack:
            box = FieldOfView(*crop) if crop else None
            readings = _start(stack, source, scorer, own, speed, frame_rate, box)
            if as_json and (notes := notes_on(scorer)):
                print(*notes, sep="\n", file=sys.stderr)
            (_print_lines if as_json else show_gauge)(readings, scorer)
    except InferenceError as error:
        refuse(error)
    except KeyboardInterrupt:
        pass
    except BrokenPipeError:
        # The reader has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _start(
    stack: ExitStack,
    source: str,
    model: "QualityModel",
    own_encoder: Path | None,
    speed: float,
    frame_rate: float | None,
    crop: "FieldOfView | None",
) -> Iterator["Reading"]:

    from colonoq_web.analysis.videos.probing import LIMITS
    from inference.encoders.loading import load_encoder
    from inference.encoders.protocols import embed_blank
    from inference.heads.in_body import load_in_body_head
    from inference.live.scorer import score_live
    from inference.live.sources import (
        Pace,
        capturing,
        device_named,
        find_live_layout,
        play,
        sample_live,
    )
    from inference.video.layout_changes import look_through
    from inference.video.recording import examine
    from inference.video.source import Progress

    head = load_in_body_head()
    # The source is opened before the encoder loads, so that a refusal is quick.
    if device := device_named(source):
        if speed != 1:
            refuse("--speed is for a video. A capture device runs in real time.")
        take = stack.enter_context(capturing(device, frame_rate))
        print("Finding the endoscope's picture. Keep the scope moving.", file=sys.stderr)
        layout = find_live_layout(take, crop, Pace())
    else:
        recording = examine(Path(source), crop, LIMITS, frame_rate, Progress(None))
        recording = look_through(recording, crop, Progress(None))
    encoder = load_encoder(weights_dir=environment.WEIGHTS_DIR)
    own = load_encoder(own_encoder) if own_encoder else None
    # The first picture is slow, and would cost the next few.
    for each in filter(None, (encoder, own)):
        embed_blank(each)
    own_side = own.size if own else None
    if device:
        samples = sample_live(take, layout, encoder.size, Pace(), own_side)
    else:
        samples = play(recording, encoder.size, Pace(speed), own_side)
    return score_live(stack.enter_context(closing(samples)), encoder, head, model, own)


def _print_lines(readings: Iterable["Reading"], model: "QualityModel") -> None:
    for reading in readings:
        line = {
            name: round(value, 5) if isinstance(value, float) else value
            for name, value in asdict(reading).items()
        }
        line |= {"validity": reading.validity.name.lower()}
        print(json.dumps(line | {"model": model.name, "model_kind": model.kind}), flush=True)
