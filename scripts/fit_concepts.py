"""Discover the starter concepts in HyperKvasir's stills.

Usage: python scripts/fit_concepts.py HYPERKVASIR --sheet clusters.png
Look at the sheet, then run it again with --names, one for each row.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from rich.progress import track

from inference.datasets.hyperkvasir import CREDIT, find_hyperkvasir
from inference.encoders.loading import load_patch_encoder
from inference.errors import InferenceError
from inference.segmentation.concepts import (
    DEFAULT_CONCEPTS,
    STARTER_CONCEPTS,
    discover_concepts,
)
from inference.segmentation.segmenter import Segmenter
from inference.storage import save_head
from inference.training.polyp_examples import CachedPatches
from inference.training.starter import choose_concept_stills, concept_picture, contact_sheet


def _fit(arguments: argparse.Namespace, cache: Path) -> None:
    stills, seed = choose_concept_stills(find_hyperkvasir(arguments.folder)), arguments.seed
    backbone = load_patch_encoder(weights_dir=arguments.weights_dir, device="cpu")
    segmenter = Segmenter(CachedPatches(backbone, cache))
    found = [segmenter.segment(concept_picture(still)) for still in track(stills, "Segmenting")]
    concepts = discover_concepts(found, name=STARTER_CONCEPTS.name, seed=seed)
    if arguments.sheet:
        contact_sheet(stills, found, concepts, seed).save(arguments.sheet)
    if arguments.names:
        about = {"data": CREDIT, "stills": len(stills), "names": arguments.named_by}
        fitted_on = {**about, **concepts.fitted_on}
        save_head(replace(concepts, names=arguments.names, fitted_on=fitted_on), arguments.out)
        print(f"Wrote {arguments.out}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="laid out as for `colonoq evaluate`")
    parser.add_argument("--sheet", type=Path, help="write examples of each cluster to this image")
    parser.add_argument("--names", nargs=DEFAULT_CONCEPTS, metavar="NAME", help="save with these")
    parser.add_argument("--named-by", default="model-labelled", help="where the names come from")
    parser.add_argument("--out", type=Path, default=STARTER_CONCEPTS)
    parser.add_argument("--cache", type=Path, help="keeps features from one run to the next")
    parser.add_argument("--weights-dir", type=Path, help="holds the encoder's weights")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not (arguments.sheet or arguments.names):
        parser.error("give --sheet, --names or both")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            _fit(arguments, arguments.cache or Path(scratch))
    except InferenceError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
