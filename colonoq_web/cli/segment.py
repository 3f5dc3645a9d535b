import json
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colonoq_web import environment
from colonoq_web.cli import method_options as options
from colonoq_web.cli.startup import refuse
from inference.errors import InferenceError, RefusedInputError
from inference.segmentation.method import DEFAULT_METHOD

if TYPE_CHECKING:
    from inference.segmentation.concepts import ConceptSet
    from inference.segmentation.result import Segmentation
    from inference.segmentation.segmenter import Segmenter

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
    encoder: options.EncoderOption = None,
    checkpoint: options.CheckpointOption = None,
    segment_features: options.FeaturesOption = DEFAULT_METHOD.segment_features,
    colour_weight: options.ColourOption = DEFAULT_METHOD.colour_weight,
    equalise: options.EqualiseOption = False,
    seed: options.SeedOption = 0,
) -> None:
    """Map the mucosa's concepts and outline polyps in images, with no server or database."""
    from inference.encoders import DEFAULT_ENCODER
    from inference.segmentation.concepts import (
        DEFAULT_CONCEPTS,
        MAX_CONCEPTS,
        STARTER_CONCEPTS,
        load_concepts,
    )

    method = options.checked_method(
        segment_features, colour_weight, equalise, encoder, checkpoint, seed
    )
    if discover is not None and concepts:
        refuse("Give --concepts or --discover, not both.")
    if discover is not None and not 2 <= discover <= MAX_CONCEPTS:
        refuse(f"--discover: ask for 2 to {MAX_CONCEPTS} concepts.")
    try:
        images = _list_images(path)
        if options.is_trained(encoder) and not (concepts or discover):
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
    from inference.segmentation.image_files import is_image, read_image
    from inference.segmentation.output_files import is_output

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
    from inference.segmentation.image_files import read_image
    from inference.segmentation.output_files import describe_concepts, write_outputs

    done, faults, waiting = {}, [], {}
    for image in options.track(images, "Segmenting"):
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
        for image in options.track(list(waiting), "Drawing"):
            picture = read_image(image)
            done[image.name] = write_outputs(picture, waiting[image], concepts, out, image.stem)
    if concepts and done:
        summary = {"format_version": 1, **describe_concepts(concepts), "images": done}
        (out / _SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    return done, faults


def _discover(found: list["Segmentation"], count: int, seed: int, folder: Path) -> "ConceptSet":
    from inference.segmentation.concepts import discover_concepts, save_concepts

    concepts = discover_concepts(found, count=count, seed=seed)
    save_concepts(concepts, folder)
    return concepts
