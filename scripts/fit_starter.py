"""Fit the shipped starter model and in-body head on HyperKvasir's stills.

Usage: python scripts/fit_starter.py HYPERKVASIR/images
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from rich.progress import track

from inference.datasets.hyperkvasir import CREDIT, choose_stills
from inference.encoders.loading import load_encoder
from inference.errors import InferenceError
from inference.quality.model import save_model
from inference.storage import SHIPPED, save_head
from inference.training.starter import (
    fit_in_body_head,
    fit_starter,
    make_pictures,
    measure_examples,
)


def _fit(arguments: argparse.Namespace, cache: Path) -> None:
    stills = choose_stills(
        arguments.images, arguments.stills, np.random.default_rng(arguments.seed)
    )
    encoder = load_encoder(weights_dir=arguments.weights_dir, device="cpu")
    pictures = make_pictures(track(stills, "Embedding"), arguments.seed)
    examples = measure_examples(pictures, encoder, cache)
    fitted_on = {
        "data": CREDIT,
        "stills": len(set(stills)),
        "pictures": len(examples.view),
        "seed": arguments.seed,
    }
    starter = fit_starter(examples, fitted_on, seed=arguments.seed)
    save_model(starter, arguments.out / starter.name)
    head = fit_in_body_head(examples, fitted_on)
    save_head(head, arguments.out / head.name)
    print(f"Wrote {starter.name} and {head.name} to {arguments.out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path, help="a folder with a folder of stills for each class")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--cache", type=Path, help="keeps embeddings from one run to the next")
    parser.add_argument("--weights-dir", type=Path, help="holds the encoder's weights")
    parser.add_argument("--stills", type=int, default=1200, help="how many to draw")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            _fit(arguments, arguments.cache or Path(scratch))
    except InferenceError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
