import json
import tempfile
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colonoq_web import environment
from colonoq_web.cli import method_options as options
from colonoq_web.cli.startup import refuse
from inference.errors import InferenceError
from inference.segmentation.method import DEFAULT_METHOD, Method

if TYPE_CHECKING:
    from inference.evaluation.hyperkvasir import HyperKvasir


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
    encoder: options.EncoderOption = None,
    checkpoint: options.CheckpointOption = None,
    segment_features: options.FeaturesOption = DEFAULT_METHOD.segment_features,
    colour_weight: options.ColourOption = DEFAULT_METHOD.colour_weight,
    equalise: options.EqualiseOption = False,
    seed: options.SeedOption = 0,
) -> None:
    """Measure classification and polyp segmentation on HyperKvasir, as Yao et al. did."""
    from inference.evaluation.hyperkvasir import find_hyperkvasir

    method = options.checked_method(
        segment_features, colour_weight, equalise, encoder, checkpoint, seed
    )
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
    if not (encoder and options.is_trained(encoder)):
        return True
    from inference.encoders.folder import read_encoder_folder

    architecture = read_encoder_folder(Path(encoder)).architecture
    from inference.encoders.backbones import is_plain_transformer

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

    from inference.encoders import DEFAULT_ENCODER, load_encoder
    from inference.encoders.folder import read_encoder_folder
    from inference.encoders.patch_cache import CachedPatches
    from inference.encoders.patch_encoder import load_patch_encoder
    from inference.evaluation import paper_protocols as paper

    name = encoder or DEFAULT_ENCODER
    weights = checkpoint or (environment.WEIGHTS_DIR if name == DEFAULT_ENCODER else None)
    report: dict[str, Any] = {"encoder": name, "method": asdict(method), "seed": seed}
    if options.is_trained(encoder):
        report["encoder"] = str(read_encoder_folder(Path(name)).id)
    # Polyps first: they are the more likely to be refused.
    if wanted - {Protocol.CLASSES}:
        patches = CachedPatches(load_patch_encoder(name, weights_dir=weights), cache)
        if Protocol.SEGMENTS in wanted:
            report["segments"] = paper.evaluate_segments(data, patches, method, seed, options.track)
        if Protocol.PATCH_PROBE in wanted:
            report["patch_probe"] = paper.evaluate_patch_probe(data, patches, seed, options.track)
    if Protocol.CLASSES in wanted:
        embedder = load_encoder(name, weights_dir=weights)
        report["classes"] = paper.evaluate_classes(data, embedder, options.track)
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
