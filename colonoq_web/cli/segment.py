"""`colonoq segment` and `colonoq evaluate`, which share the options of the segmentation method."""

import json
import math
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from colonoq_web import environment
from colonoq_web.cli.startup import refuse
from inference.errors import InferenceError, RefusedInputError
from inference.segmentation.method import DEFAULT_METHOD, Method, SegmentFeatures

if TYPE_CHECKING:
    from inference.datasets.hyperkvasir import HyperKvasir
    from inference.segmentation.concepts import ConceptSet
    from inference.segmentation.result import Segmentation
    from inference.segmentation.segmenter import Segmenter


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

_SUMMARY, _DISCOVERED = "segments.json", "concepts"


def segment(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="An image, or a folder of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For masks and overlays; made if new.")],
    concepts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A concept set in place of the starter.")
    ] = None,
    discover: Annotated[
        int | None, typer.Option(metavar="N", help="Discover N concepts in these images.")
    ] = None,
    encoder: EncoderOption = None,
    checkpoint: CheckpointOption = None,
    segment_features: FeaturesOption = DEFAULT_METHOD.segment_features,
    colour_weight: ColourOption = DEFAULT_METHOD.colour_weight,
    equalise: EqualiseOption = False,
    seed: SeedOption = 0,
) -> None:
    """Map the mucosa's concepts and outline polyps in images, with no server or database."""
    from inference.encoders.loading import DEFAULT_ENCODER
    from inference.segmentation.concepts import (
        DEFAULT_CONCEPTS,
        MAX_CONCEPTS,
        STARTER_CONCEPTS,
        load_concepts,
    )

    method = _checked_method(segment_features, colour_weight, equalise, encoder, checkpoint, seed)
    if discover is not None and concepts:
        refuse("Give --concepts or --discover, not both.")
    if discover is not None and not 2 <= discover <= MAX_CONCEPTS:
        refuse(f"--discover: ask for 2 to {MAX_CONCEPTS} concepts.")
    try:
        images = _list_images(path)
        if _is_trained(encoder) and not (concepts or discover):
            # No shipped concepts read it. A few images have segments for only a few.
            discover = min(DEFAULT_CONCEPTS, max(len(images) // 2, 2))
        known = None if discover else load_concepts(concepts or STARTER_CONCEPTS)
        from inference.segmentation.segmenter import load_segmenter

        segmenter = load_segmenter(
            weights_dir=environment.WEIGHTS_DIR,
            method=method,
            backbone=encoder or DEFAULT_ENCODER,
            backbone_dir=checkpoint,
        )
        if known and known.encoder != segmenter.encoder:
            refuse(
                f"The concepts read {known.encoder}, but these options give {segmenter.encoder}. "
                "Add --discover 15 to find concepts for them."
            )
        out.mkdir(parents=True, exist_ok=True)
        done, faults = _segment_all(images, segmenter, known, discover or 0, seed, out)
    except InferenceError as error:
        refuse(error)
    except OSError as error:
        refuse(f"{error.filename or out} cannot be used: {error.strerror or error}.")
    if not done:
        refuse(f"No image could be read. {faults[0]}")
    for fault in faults:
        print(f"Skipped: {fault}", file=sys.stderr)
    polyps = sum(image["polyp"] for image in done.values())
    print(f"Images segmented: {len(done)}. With a polyp outlined: {polyps}.")
    print(f"Masks and overlays are in {out}; {_SUMMARY} there names the concepts.")
    if known and known.fitted_on.get("simulated"):
        print("The concepts come from a demo, whose data is simulated.", file=sys.stderr)
    if faults:
        raise SystemExit(1)


def _list_images(path: Path) -> list[Path]:
    from inference.segmentation.overlay import is_output
    from inference.segmentation.scene import is_image, read_image

    if not path.is_dir():
        if not path.is_file():
            refuse(f"There is no image or folder at {path}.")
        read_image(path)  # before the encoder loads, so that a refusal is quick
        return [path]
    images = sorted(p for p in path.iterdir() if is_image(p) and p.is_file() and not is_output(p))
    if not images:
        refuse(f"{path} holds no JPEG, PNG, BMP, TIFF or WebP image. Subfolders are not searched.")
    stem, count = Counter(image.stem for image in images).most_common(1)[0]
    if count > 1:
        refuse(f"{count} images are called {stem}, and would get the same masks. Rename them.")
    return images


def _segment_all(
    images: list[Path],
    segmenter: "Segmenter",
    concepts: "ConceptSet | None",
    count: int,
    seed: int,
    out: Path,
) -> tuple[dict[str, Any], list[str]]:
    """A summary of each image that could be read, and why the others could not."""
    from inference.segmentation.overlay import describe_concepts, write_outputs
    from inference.segmentation.scene import read_image

    done, faults, waiting = {}, [], {}
    for image in _track(images, "Segmenting"):
        try:
            picture = read_image(image)
        except RefusedInputError as error:
            faults.append(str(error))
            continue
        found = segmenter.segment(picture)
        if concepts:
            done[image.name] = write_outputs(picture, found, concepts, out, image.stem)
        else:
            waiting[image] = found
    if waiting:
        concepts = _discover(list(waiting.values()), count, seed, out / _DISCOVERED)
        for image in _track(list(waiting), "Drawing"):
            picture = read_image(image)
            done[image.name] = write_outputs(picture, waiting[image], concepts, out, image.stem)
    if concepts and done:
        summary = {"format_version": 1, **describe_concepts(concepts), "images": done}
        (out / _SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    return done, faults


def _discover(found: list["Segmentation"], count: int, seed: int, folder: Path) -> "ConceptSet":
    from inference.segmentation.concepts import discover_concepts
    from inference.storage import save_head

    concepts = discover_concepts(found, count=count, seed=seed)
    save_head(concepts, folder)
    return concepts


class Protocol(StrEnum):
    CLASSES = "classes"
    SEGMENTS = "segments"
    PATCH_PROBE = "patch-probe"


def evaluate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="HyperKvasir's images and masks.")],
    folds: Annotated[
        Path | None, typer.Option(metavar="FILE", help="2_fold_split.csv, if it is not in DIR.")
    ] = None,
    only: Annotated[
        list[Protocol] | None, typer.Option(help="Run this part alone; may be repeated.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="A trial on N images of each class and fold.")
    ] = None,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep features here for the next run.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with each fold.")] = False,
    encoder: EncoderOption = None,
    checkpoint: CheckpointOption = None,
    segment_features: FeaturesOption = DEFAULT_METHOD.segment_features,
    colour_weight: ColourOption = DEFAULT_METHOD.colour_weight,
    equalise: EqualiseOption = False,
    seed: SeedOption = 0,
) -> None:
    """Measure classification and polyp segmentation on HyperKvasir, as Yao et al. did."""
    from inference.datasets.hyperkvasir import find_hyperkvasir

    method = _checked_method(segment_features, colour_weight, equalise, encoder, checkpoint, seed)
    if limit is not None and limit < 1:
        refuse("--limit: give a number above zero.")
    try:
        data = find_hyperkvasir(folder, folds)
        everything = not only and data.masked and _has_patches(encoder)
        wanted = set(only or (Protocol if everything else [Protocol.CLASSES]))
        with tempfile.TemporaryDirectory(prefix="colonoq-evaluate-") as scratch:
            chosen = data.first(limit) if limit else data
            report = _run(chosen, wanted, method, encoder, checkpoint, cache or Path(scratch), seed)
    except InferenceError as error:
        refuse(error)
    except OSError as error:
        refuse(f"The features cannot be kept ({error}). Name a folder with more room as --cache.")
    report = {"official_folds": data.official_folds, "limit": limit, **report}
    print(json.dumps(report, allow_nan=False) if as_json else "\n".join(_lines(report)))


def _has_patches(encoder: str | None) -> bool:
    """A trained ResNet has none, and is measured by classification alone."""
    if not (encoder and _is_trained(encoder)):
        return True
    from inference.encoders.folder import read_encoder_folder

    architecture = read_encoder_folder(Path(encoder)).architecture
    from inference.encoders.torch_backbones import is_plain_transformer

    return is_plain_transformer(architecture)


def _run(
    data: "HyperKvasir",
    wanted: set[Protocol],
    method: Method,
    encoder: str | None,
    checkpoint: Path | None,
    cache: Path,
    seed: int,
) -> dict[str, Any]:
    from dataclasses import asdict

    from inference.encoders.folder import read_encoder_folder
    from inference.encoders.loading import DEFAULT_ENCODER, load_encoder, load_patch_encoder
    from inference.evaluation import paper_protocols as paper
    from inference.training.polyp_examples import CachedPatches

    name = encoder or DEFAULT_ENCODER
    weights = checkpoint or (environment.WEIGHTS_DIR if name == DEFAULT_ENCODER else None)
    report: dict[str, Any] = {"encoder": name, "method": asdict(method), "seed": seed}
    if _is_trained(encoder):
        report["encoder"] = str(read_encoder_folder(Path(name)).id)
    # Polyps first: they are the more likely to be refused.
    if wanted - {Protocol.CLASSES}:
        patches = CachedPatches(load_patch_encoder(name, weights_dir=weights), cache)
        if Protocol.SEGMENTS in wanted:
            report["segments"] = paper.evaluate_segments(data, patches, method, seed, _track)
        if Protocol.PATCH_PROBE in wanted:
            report["patch_probe"] = paper.evaluate_patch_probe(data, patches, seed, _track)
    if Protocol.CLASSES in wanted:
        embedder = load_encoder(name, weights_dir=weights)
        report["classes"] = paper.evaluate_classes(data, embedder, _track)
    return report


def _lines(report: dict[str, Any]) -> Iterator[str]:
    def row(label: str, cells: list[str], paper: str = "") -> str:
        return f"{label:<42}{''.join(f'{cell:>14}' for cell in cells)}   {paper}".rstrip()

    def percent(figures: dict[str, Any]) -> list[str]:
        return [f"{100 * value:.1f}" for key, value in figures.items() if key != "folds"]

    yield f"{report['encoder']}: per cent, as the mean of two folds."
    if not report["official_folds"]:
        yield "These are NOT the official folds: 2_fold_split.csv was not found (see --folds)."
    if report["limit"]:
        yield f"A trial on {report['limit']} images of each class and fold, not a measurement."
    # The paper's best for each figure, from its Tables 1, 2 and A1.
    if classes := report.get("classes"):
        yield "\n" + row("Classification", ["Macro F1", "Micro F1"], "Paper's best")
        for key, title, papers in (
            ("all", "All classes", ("59.7, 89.8 on 23 classes", "53.2, 84.5 on 23 classes")),
            ("mayo", "Mayo grades 1 to 3", ("71.5, 75.0", "62.5, 67.5")),
        ):
            if not (task := classes[key]):
                yield f"{title}: not measured, since a fold has fewer than two of them."
                continue
            yield f"{title}: {task['classes']} classes, {task['images']} images"
            yield row("  Linear probe", percent(task["linear_probe"]), papers[0])
            yield row("  Weighted k-NN (k 20)", percent(task["knn"]), papers[1])
    segments, probe = report.get("segments"), report.get("patch_probe")
    if either := segments or probe:
        heads = ["F1 by image", "F1 by region", "Mean IoU"]
        yield "\n" + row(f"Polyps: {either['images']} masks", heads, "Paper's best F1, IoU")
    if segments:
        yield row("  Unsupervised", percent(segments["unsupervised"]), "80.6, 52.0")
        yield row("  Probe on spectral segments", percent(segments["segment_probe"]), "84.7, 56.0")
    if probe:
        yield row("  Patch probe (the shipped recipe)", percent(probe["as_given"]), "84.7, 56.0")
        yield row("  The same, inset's corner masked", percent(probe["inset_masked"]))
        if probe["normal_cecum"]["images"]:
            marked = "It marks a polyp in {marked} of {images} held-out images of a normal cecum."
            yield marked.format(**probe["normal_cecum"])


def _checked_method(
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
    if checkpoint and encoder and _is_trained(encoder):
        refuse("An encoder folder holds its own weights. Leave out --checkpoint.")
    if not 0 <= seed < 2**32:
        refuse(f"--seed: give a whole number from 0 to {2**32 - 1}.")
    return Method(features, colour_weight, equalise)


def _is_trained(encoder: str | None) -> bool:
    from inference.encoders.folder import names_a_folder

    return encoder is not None and names_a_folder(encoder)


def _track(items: Sequence[_Item], step: str) -> Iterable[_Item]:
    """Shows progress on a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    return progress.track(
        items, step, console=console, transient=True, disable=not console.is_terminal
    )
