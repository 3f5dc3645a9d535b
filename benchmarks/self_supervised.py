"""Train a small encoder on HyperKvasir's fold 0, and measure it by k-NN on fold 1."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import measure
from inference.datasets.hyperkvasir import find_hyperkvasir

_COLONOQ = (sys.executable, "-m", "colonoq_web")
# The method, its options and its steps.
_TRIALS = {
    "simclr": ("simclr", "--encoder test_byobnet --picture-size 64 --batch-size 64", 3000),
    "simclr-resnet": ("simclr", "--encoder resnet10t --picture-size 64 --batch-size 64", 600),
    "dino": ("dino", "--picture-size 84 --batch-size 16", 100),
}
# Random weights also lack their batch norms' statistics, which take no learning.
_SETTLED = {"Before, with settled batch norms": "--steps 34 --learning-rate 0"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=_TRIALS)
    parser.add_argument("hyperkvasir", type=Path, help="as `colonoq evaluate` takes it")
    arguments = parser.parse_args()
    method, shared, steps = _TRIALS[arguments.trial]
    settled = _SETTLED if method == "simclr" else {}
    runs = {"Before": "--steps 0", **settled, "After": f"--steps {steps}"}
    data = find_hyperkvasir(arguments.hyperkvasir)
    if not data.official_folds:
        raise SystemExit("The folder must hold 2_fold_split.csv.")
    with tempfile.TemporaryDirectory() as scratch:
        # One flat folder and --keep-all: neither a class's folder nor a shipped head, which was
        # fitted on both folds, may tell the training anything.
        (fold := Path(scratch, "fold-0")).mkdir()
        for still in data.labelled:
            if still.fold == 0:
                (fold / still.path.name).symlink_to(still.path)
        for number, (label, own) in enumerate(runs.items()):
            out, options = Path(scratch, str(number)), f"--keep-all {shared} {own}"
            places = "--out", out, "--cache", Path(scratch, "frames")
            cost = measure(*_COLONOQ, "train", method, fold, *places, *options.split())
            scores = _on_fold_1(arguments.hyperkvasir, out)
            print(
                f"{label} ({options}; {cost.wall_s:.0f} s): "
                f"macro F1 {100 * scores['macro_f1']:.1f}, micro F1 {100 * scores['micro_f1']:.1f}",
                flush=True,
            )


def _on_fold_1(hyperkvasir: Path, encoder: Path) -> dict[str, float]:
    options = "--encoder", str(encoder), "--only", "classes", "--json"
    report = json.loads(subprocess.check_output([*_COLONOQ, "evaluate", hyperkvasir, *options]))
    return dict(report["classes"]["all"]["knn"]["folds"][1])


if __name__ == "__main__":
    main()
