"""The options of the segmentation method, which `segment` and `evaluate` share."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from colonoq_web.cli.startup import refuse
from inference.segmentation.method import Method, SegmentFeatures

_Item = TypeVar("_Item")
_PANEL = "The method"

EncoderOption = Annotated[
    str | None,
    typer.Option(
        "--encoder",
        metavar="NAME",
        help="A model of timm's, or a folder from `train`, in place of DINOv2 ViT-S/14.",
        rich_help_panel=_PANEL,
    ),
]
CheckpointOption = Annotated[
    Path | None,
    typer.Option(
        "--checkpoint",
        metavar="DIR",
        help="Holds the model.safetensors of --encoder.",
        rich_help_panel=_PANEL,
    ),
]
FeaturesOption = Annotated[
    SegmentFeatures,
    typer.Option(
        "--segment-features",
        help="Pool each segment's patches, or embed a crop around it.",
        rich_help_panel=_PANEL,
    ),
]
ColourOption = Annotated[
    float,
    typer.Option(
        "--colour-weight",
        help="Of colour affinity beside feature affinity.",
        rich_help_panel=_PANEL,
    ),
]
EqualiseOption = Annotated[
    bool, typer.Option("--equalise", help="Equalise the histogram first.", rich_help_panel=_PANEL)
]
SeedOption = Annotated[
    int, typer.Option("--seed", help="For all that is fitted.", rich_help_panel=_PANEL)
]


def checked_method(
    features: SegmentFeatures,
    colour_weight: float,
    equalise: bool,
    encoder: str | None,
    checkpoint: Path | None,
    seed: int,
) -> Method:
    if not (math.isfinite(colour_weight) and 0 <= colour_weight <= 1000):
        refuse("--colour-weight: give a number from 0 to 1000.")
    if checkpoint and not encoder:
        refuse("--checkpoint needs --encoder, timm's name for the model that the weights fit.")
    if checkpoint and encoder and is_trained(encoder):
        refuse("An encoder folder holds its own weights. Leave out --checkpoint.")
    if not 0 <= seed < 2**32:
        refuse(f"--seed: give a whole number from 0 to {2**32 - 1}.")
    return Method(features, colour_weight, equalise)


def is_trained(encoder: str | None) -> bool:
    from inference.encoders.folder import names_a_folder

    return encoder is not None and names_a_folder(encoder)


def track(items: Sequence[_Item], step: str) -> Iterable[_Item]:
    """Shows progress on a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    return progress.track(
        items, step, console=console, transient=True, disable=not console.is_terminal
    )
