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
from inference.encoders.protocols import Encoder
from inference.errors import InferenceError
from inference.quality.model import save_model
from inference.storage import SHIPPED, save_head
from inference.training.scenes import shoot_scenes
from inference.training.starter import (
    fit_in_body_head,
    fit_starter,
    make_pictures,
    measure_examples,
    measure_scenes,
)


def _fit_starter(arguments: argparse.Namespace, encoder: Encoder, cache: Path) -> None:
    seed = arguments.seed
    stills = choose_stills(arguments.images, arguments.scenes, np.random.default_rng(seed))
    examples = measure_scenes(shoot_scenes(track(stills, "Starter"), seed), encoder, cache)
    pictures = examples.embedding[..., 0].size
    fitted_on = {"data": CREDIT, "stills": len(set(stills)), "pictures": pictures, "seed": seed}
    starter = fit_starter(examples, fitted_on, seed=seed)
    save_model(starter, arguments.out / starter.name)
    print(f"Wrote {starter.name} to {arguments.out}")


def _fit_in_body_head(arguments: argparse.Namespace, encoder: Encoder, cache: Path) -> None:
    seed = arguments.seed
    stills = choose_stills(arguments.images, arguments.stills, np.random.default_rng(seed))
    examples = measure_examples(make_pictures(track(stills, "In-body head"), seed), encoder, cache)
    pictures = len(examples.view)
    fitted_on = {"data": CREDIT, "stills": len(set(stills)), "pictures": pictures, "seed": seed}
    head = fit_in_body_head(examples, fitted_on)
    save_head(head, arguments.out / head.name)
    print(f"Wrote {head.name} to {arguments.out}")


_FITS = {"starter": _fit_starter, "in-body": _fit_in_body_head}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path, help="a folder with a folder of stills for each class")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--cache", type=Path, help="keeps embeddings from one run to the next")
    parser.add_argument("--weights-dir", type=Path, help="holds the encoder's weights")
    parser.add_argument("--only", choices=_FITS)
    parser.add_argument("--scenes", type=int, default=4000, help="how many, for the starter")
    parser.add_argument("--stills", type=int, default=1200, help="how many, for the in-body head")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        encoder = load_encoder(weights_dir=arguments.weights_dir, device="cpu")
        with tempfile.TemporaryDirectory() as scratch:
            for name in [arguments.only] if arguments.only else _FITS:
                _FITS[name](arguments, encoder, arguments.cache or Path(scratch))
    except InferenceError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
