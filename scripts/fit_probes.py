"""Fit the shipped cecum and preparation probes on HyperKvasir's stills.

Usage: python scripts/fit_probes.py HYPERKVASIR/images
"""

import argparse
import tempfile
from pathlib import Path

from rich.progress import track

from inference.datasets.hyperkvasir import CREDIT
from inference.encoders.loading import load_encoder
from inference.errors import InferenceError
from inference.storage import SHIPPED, save_head
from inference.training.probes import (
    choose_probe_stills,
    fit_probes,
    group_twins,
    make_probe_pictures,
)
from inference.training.starter import measure_examples


def _fit(arguments: argparse.Namespace, cache: Path) -> None:
    drawn, again = choose_probe_stills(arguments.images, arguments.seed)
    encoder = load_encoder(weights_dir=arguments.weights_dir, device="cpu")
    pictures = track(make_probe_pictures(drawn, again, arguments.seed), "Embedding")
    examples = measure_examples(pictures, encoder, cache)
    stills = drawn + again
    groups = group_twins(stills)
    fitted_on = {
        "data": CREDIT,
        "stills": len(set(stills)),
        "groups_of_twins": len(set(groups)),
        "pictures": len(examples.view),
        "seed": arguments.seed,
    }
    for probe in fit_probes(examples, stills, groups, fitted_on, seed=arguments.seed):
        save_head(probe, arguments.out / probe.name)
        print(f"Wrote {probe.name} to {arguments.out}. Held out: {probe.held_out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path, help="a folder with a folder of stills for each class")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--cache", type=Path, help="keeps embeddings from one run to the next")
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
