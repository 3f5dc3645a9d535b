"""Measure the shipped ranges of the default encoder's layers, which let it run in int8.

Usage: python scripts/measure_int8_ranges.py HYPERKVASIR/images
"""

import argparse
from pathlib import Path

import numpy as np
from rich.progress import track

from inference.datasets.hyperkvasir import CREDIT, choose_stills
from inference.encoders.dinov2_graph import INT8_RANGES, measure_ranges
from inference.encoders.loading import fetch_weights, load_encoder
from inference.errors import InferenceError
from inference.storage import save_head
from inference.training.starter import make_pictures


def _measure(arguments: argparse.Namespace) -> None:
    random = np.random.default_rng(arguments.seed)
    stills = choose_stills(arguments.images, arguments.stills, random)
    examples = make_pictures(track(stills, "Measuring"), arguments.seed)
    ranges = measure_ranges(
        (example.pixels for example in examples),
        fetch_weights(arguments.weights_dir),
        load_encoder(weights_dir=arguments.weights_dir, device="cpu").id,
        {"data": CREDIT, "stills": len(set(stills)), "seed": arguments.seed},
    )
    save_head(ranges, arguments.out)
    print(f"Wrote {arguments.out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path, help="a folder with a folder of stills for each class")
    parser.add_argument("--out", type=Path, default=INT8_RANGES)
    parser.add_argument("--weights-dir", type=Path, help="holds the encoder's weights")
    parser.add_argument("--stills", type=int, default=48, help="how many to draw")
    parser.add_argument("--seed", type=int, default=0)
    try:
        _measure(parser.parse_args())
    except InferenceError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
