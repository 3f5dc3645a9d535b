"""`colonoq analyze`."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colonoq_web import environment
from colonoq_web.cli.startup import refuse
from inference.clock import format_clock, parse_clock
from inference.errors import InferenceError, ModelError, RefusedInputError

if TYPE_CHECKING:
    from inference.features import Features, FieldOfView
    from inference.quality.model import QualityModel


EncoderOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The encoder's folder, if the model reads an own encoder."),
]


def analyze(
    videos: Annotated[
        list[Path], typer.Argument(metavar="VIDEO...", help="A video, or the parts of one.")
    ],
    withdrawal: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="START END", help="In seconds, or as minutes:seconds."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A model folder in place of the starter.")
    ] = None,
    encoder: EncoderOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON with the timeline.")] = False,
    frame_rate: Annotated[
        float | None,
        typer.Option("--frame-rate", "--fps", help="Frames a second, for a folder of frames."),
    ] = None,
    crop: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(metavar="X Y WIDTH HEIGHT", help="In place of the field of view found."),
    ] = None,
    keep_order: Annotated[
        bool, typer.Option("--keep-order", help="Do not sort numbered parts (9, 10, 11).")
    ] = False,
    all_colon: Annotated[
        bool, typer.Option("--all-colon", help="Take no footage for a gastroscopy or surgery.")
    ] = False,
) -> None:
    """Score one procedure, with no server or database."""
    from colonoq_web.procedures.file_names import natural_key, numbered_alike
    from inference.features import FieldOfView
    from inference.quality.model import STARTER_MODEL, load_model

    try:
        span = (parse_clock(withdrawal[0]), parse_clock(withdrawal[1])) if withdrawal else None
    except ValueError as error:
        refuse(f"--withdrawal: {error}")
    if span and span[0] >= span[1]:
        refuse("--withdrawal: the end must come after the start.")
    if not keep_order and numbered_alike(video.name for video in videos):
        videos = sorted(videos, key=lambda video: natural_key(video.name))
    try:
        scorer = load_model(model or STARTER_MODEL)
        own = own_encoder_folder(scorer, model, encoder)
        field_of_view = FieldOfView(*crop) if crop else None
        parts, by_default, notices = _extract(videos, own, frame_rate, field_of_view)
        by_default = [replace(part, all_colon=all_colon) for part in by_default]
        result = _result(parts, by_default, notices, scorer, span)
    except InferenceError as error:
        refuse(error)
    print(json.dumps(result, allow_nan=False) if as_json else _summary(result))


def _extract(
    videos: list[Path],
    own_encoder: Path | None,
    frame_rate: float | None,
    crop: "FieldOfView | None",
) -> tuple[list["Features"], list["Features"], list[str]]:
    """The parts that count, by the model's encoder and the default; and a sentence on each copy."""
    import filecmp
    from itertools import combinations

    from rich.console import Console
    from rich.progress import Progress

    from colonoq_web.analysis.videos.probing import LIMITS
    from inference.encoders.loading import load_encoder
    from inference.extract import embed_again, extract_features
    from inference.quality.repeats import find_copies
    from inference.video.recording import probe

    def refusal(number: int, error: RefusedInputError) -> RefusedInputError:
        return RefusedInputError(f"Part {number}: {error}") if videos[1:] else error

    # Every part is checked before the encoder loads, so that a refusal is quick.
    lengths = []
    for number, video in enumerate(videos, 1):
        try:
            lengths.append(probe(video, LIMITS, frame_rate=frame_rate).duration_s)
        except RefusedInputError as error:
            raise refusal(number, error) from error
    if any(a.samefile(b) or filecmp.cmp(a, b, shallow=False) for a, b in combinations(videos, 2)):
        raise RefusedInputError("Two of the parts are the same video. Give each part once.")

    encoder = load_encoder(weights_dir=environment.WEIGHTS_DIR)
    for_q = load_encoder(own_encoder) if own_encoder else None
    console = Console(stderr=True)
    by_default, parts = [], []
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Analysing")

        def show(done_s: float, total_s: float | None) -> None:
            progress.update(task, completed=done_s, total=total_s)

        for number, (video, length_s) in enumerate(zip(videos, lengths, strict=True), 1):
            label = f"Part {number} of {len(videos)}" if videos[1:] else "Analysing"
            progress.reset(task, total=length_s, description=label)
            try:
                features = extract_features(
                    video,
                    encoder,
                    field_of_view=crop,
                    limits=LIMITS,
                    frame_rate=frame_rate,
                    spot_polyps=False,
                    on_progress=show,
                )
                by_default.append(features)
                if for_q:
                    progress.reset(task, description=f"{label}, with the model's encoder")
                    features = embed_again(
                        video,
                        features,
                        for_q,
                        limits=LIMITS,
                        frame_rate=frame_rate,
                        on_progress=show,
                    )
            except RefusedInputError as error:
                raise refusal(number, error) from error
            parts.append(features)
    copies = find_copies(by_default)
    notices = [
        f"Video {index + 1} is not counted: it shows the same footage as "
        f"{' and '.join(f'video {each + 1}' for each in sorted(set(copy.originals)))}."
        for index, copy in copies.items()
    ]
    counted = [index for index in range(len(parts)) if index not in copies]
    return [parts[each] for each in counted], [by_default[each] for each in counted], notices


def _result(
    parts: list["Features"],
    by_default: list["Features"],
    notices: list[str],
    model: "QualityModel",
    span: tuple[float, float] | None,
) -> dict[str, Any]:
    from inference.quality.model import SIMULATED_NOTE
    from inference.quality.score import score_procedure
    from inference.quality.timeline import build_timeline
    from inference.quality.withdrawal import WithdrawalSource, withdrawal_between

    timeline = build_timeline(parts, model, by_default=by_default)
    typed = withdrawal_between(timeline, *span, WithdrawalSource.TYPED) if span else None
    score = score_procedure(timeline, typed)
    simulated = [f"{model.name}: {SIMULATED_NOTE}"] if model.simulated else []
    return {
        "model": model.name,
        "model_kind": model.kind,
        "duration_s": timeline.duration_s,
        "field_of_view": asdict(parts[0].field_of_view),
        "withdrawal": {
            "start_s": score.withdrawal.start_s,
            "end_s": score.withdrawal.end_s,
            "source": score.withdrawal.source,
        },
        "q_offline": score.q_offline,
        "mean_q": score.mean_q,
        "comparable": score.comparable,
        "warnings": [*score.warnings, *notices, *simulated],
        "timeline": timeline.as_json(),
    }


def _summary(result: dict[str, Any]) -> str:
    withdrawal = result["withdrawal"]
    span = f"{format_clock(withdrawal['start_s'])} to {format_clock(withdrawal['end_s'])}"
    if withdrawal["source"] == "whole_recording":
        span += " (the whole recording; narrow it with --withdrawal START END)"
    note = " (rates how clear the view is; not fitted to polyp detection)"
    rows = [
        ("Q_offline", f"{result['q_offline']:.2f} Q-minutes (withdrawal time, weighted by Q)"),
        ("Mean Q", f"{result['mean_q']:.2f} (from 0, poor, to 1, good)"),
        ("Withdrawal", span),
        ("Recording", format_clock(result["duration_s"])),
        (
            "Field of view",
            "{width} by {height} pixels at {x}, {y}".format(**result["field_of_view"]),
        ),
        ("Model", result["model"] + (note if result["model_kind"] == "starter" else "")),
        *(("Warning", warning) for warning in result["warnings"]),
    ]
    return "\n".join(f"{label:<15}{text}" for label, text in rows)


def own_encoder_folder(
    model: "QualityModel", model_folder: Path | None, given: Path | None
) -> Path | None:
    """None for a model that reads the default encoder."""
    from inference.encoders.folder import read_encoder_folder
    from inference.quality.model import load_model

    folder = given
    if folder is None:
        if model_folder is None or model.encoder == load_model().encoder:
            return None
        # The installation that the model lies in, and then this one.
        installations = (model_folder.resolve().parent.parent, environment.DATA_DIR)
        places = (each / "encoders" / model.encoder.key for each in installations)
        if (folder := next(filter(Path.is_dir, places), None)) is None:
            raise ModelError(
                f"The model reads the encoder {model.encoder}, which was not found. "
                "Name its folder with --encoder DIR."
            )
    if (found := read_encoder_folder(folder).id) != model.encoder:
        raise ModelError(
            f"The model {model.name} reads the encoder {model.encoder}, but {folder} holds "
            f"{found}. Give a model together with the encoder that it was fitted on."
        )
    return folder
