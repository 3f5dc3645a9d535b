"""Fit the shipped cecum and preparation probes and the colon head on HyperKvasir's stills.

Usage: python scripts/fit_probes.py HYPERKVASIR
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from rich.progress import track

from inference.datasets.hyperkvasir import CREDIT, find_hyperkvasir
from inference.encoders.loading import load_encoder
from inference.errors import InferenceError
from inference.heads.colon import ColonHead
from inference.heads.probes import Probe
from inference.storage import SHIPPED, save_head
from inference.training.probe_pictures import choose_probe_stills, make_probe_pictures
from inference.training.probes import fit_colon_head, fit_probes, group_twins
from inference.training.starter import measure_examples


def _fit(arguments: argparse.Namespace, cache: Path) -> None:
    stills = find_hyperkvasir(arguments.hyperkvasir)
    paths = [still.path for still in stills.labelled]
    group_of = dict(zip(paths, group_twins(paths).tolist(), strict=True))
    chosen = choose_probe_stills(stills, group_of, arguments.seed)
    encoder = load_encoder(weights_dir=arguments.weights_dir, device="cpu")
    pictures = track(make_probe_pictures(chosen, arguments.seed), "Embedding", len(chosen))
    examples = measure_examples(pictures, encoder, cache)
    groups = np.array([group_of[still.path] for _, still in chosen])
    fitted_on = {
        "data": CREDIT,
        "stills": len({still.path for _, still in chosen}),
        "groups_of_twins": len(set(groups)),
        "pictures": len(chosen),
        "seed": arguments.seed,
    }
    probes = fit_probes(examples, groups, fitted_on, seed=arguments.seed)
    heads: list[Probe | ColonHead] = [*probes, fit_colon_head(examples, fitted_on)]
    for head in heads:
        save_head(head, arguments.out / head.name)
        print(f"Wrote {head.name} to {arguments.out}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("hyperkvasir", type=Path, help="holds the stills and the polyps' masks")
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
