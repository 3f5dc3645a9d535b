"""Fit the shipped polyp probe and polyp spotter on HyperKvasir's stills.

Usage: python scripts/fit_polyp_heads.py HYPERKVASIR
"""

import argparse
import tempfile
from pathlib import Path

from rich.progress import track

from inference.datasets.hyperkvasir import CREDIT, find_hyperkvasir
from inference.encoders.loading import load_patch_encoder
from inference.errors import InferenceError
from inference.heads.polyps import POLYP_PROBE, POLYP_SPOTTER
from inference.storage import SHIPPED, save_head
from inference.training.polyp_examples import CachedPatches, gather_examples
from inference.training.polyp_heads import PROBE_RECIPE, SPOTTER_RECIPE, fit_polyp_head


def _fit(arguments: argparse.Namespace, cache: Path) -> None:
    data, seed = find_hyperkvasir(arguments.folder), arguments.seed
    backbone = load_patch_encoder(weights_dir=arguments.weights_dir, device="cpu")
    examples = gather_examples(data, CachedPatches(backbone, cache), seed, track)
    # The spotter only ever sees pictures of 224 pixels.
    varied = [example for example in examples if not example.plain]
    for name, recipe, shown in (
        (POLYP_PROBE.name, PROBE_RECIPE, examples),
        (POLYP_SPOTTER.name, SPOTTER_RECIPE, varied),
    ):
        fitted_on = {
            "data": CREDIT,
            "polyp_stills": len(data.masked),
            "polyp_free_stills": len(data.polyp_free),
            "pictures": len(shown),
            "seed": seed,
        }
        head = fit_polyp_head(shown, recipe, backbone.id, name=name, fitted_on=fitted_on, seed=seed)
        save_head(head, arguments.out / name)
        print(f"Wrote {name} to {arguments.out}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="laid out as for `colonoq evaluate`")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--cache", type=Path, help="keeps features from one run to the next")
    parser.add_argument("--weights-dir", type=Path, help="holds the encoder's weights")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            _fit(arguments, arguments.cache or Path(scratch))
    except InferenceError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
