"""Fits from polyp counts alone, on procedures spliced from real footage that nobody marked.

A rule that is planted before polyps must be found either way round. Polyps that come at random
moments must give a held-out AUC near 0.5.
"""

import argparse
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.spliced_footage import Footage, embed_footage, labelled_shots, video_shot
from benchmarks.spliced_units import Design, clear_less_blurred, counted_only, splice
from inference.encoders.loading import load_encoder
from inference.evaluation.agreement import onset_agreement
from inference.evaluation.fit_report import fit_model
from inference.quality.marked import TooFewMarksError
from inference.quality.model import load_model

_NO_POLYP = "07-fast-pull-back.mp4"
_ALL_VIDEO = Design(whole=True, held_s=(3, 10))
_LONG = Design(
    insertion_s=(300, 600),
    searching_s=(400, 700),
    bursts=(4, 15),
    burst_s=(1, 25),
    out_of_view_s=(1, 20),
    held_s=(1, 5),
)


@dataclass(frozen=True)
class Bank:
    stills: Footage
    videos: Footage  # the same, but for polyps from the HD sequences
    clips: Footage  # those polyps, among clear and poor stretches of real inspection


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("normal", type=Path, help="a folder of stills of the colon with no polyp")
    parser.add_argument("polyps", type=Path, help="a folder of stills of polyps")
    parser.add_argument("sequences", type=Path, help="a folder of short videos of polyps")
    parser.add_argument("labels", type=Path, help="a table of clips' clear and poor stretches")
    parser.add_argument("--cache", type=Path, required=True, help="a file for the embeddings")
    parser.add_argument("--units", type=int, default=10)
    parser.add_argument("--procedures", type=int, default=50)
    given = parser.parse_args()
    if not given.cache.exists():
        bank = _embedded(given.normal, given.polyps, given.sequences, given.labels)
        given.cache.write_bytes(pickle.dumps(bank))
    bank = pickle.loads(given.cache.read_bytes())
    for name, footage, design in designs(bank):
        print(f"{name:<34}{measure(footage, design, given.units, given.procedures)}", flush=True)
    # A control: it shows that these tests can tell when Q has learned to see a polyp coming.
    with patch("inference.quality.marked.GAP_S", 0):
        control = measure(bank.stills, Design(gradual=True), given.units, given.procedures)
    print(f"{'At random, gradually, no gap':<34}{control}")


def _embedded(normal: Path, polyps: Path, sequences: Path, labels: Path) -> Bank:
    """Every second still: the others were looked at while the episodes were tuned."""
    encoder = load_encoder()
    walls, lesions = (sorted(folder.glob("*.jpg"))[1::2] for folder in (normal, polyps))
    stills = embed_footage(encoder, normal=walls, polyps=lesions, approaches=len(lesions) // 2)
    videos = [path for path in sorted(sequences.glob("*.mp4")) if path.name != _NO_POLYP]
    filmed = replace(stills, polyps=[video_shot(encoder, path, 2) for path in videos])
    views = labelled_shots(encoder, labels)
    return Bank(stills, filmed, replace(filmed, clear=views["clear"], blurred=views["poor"]))


def designs(bank: Bank) -> Iterator[tuple[str, Footage, Design]]:
    for view in ("clear", "blurred"):
        yield f"After {view} views", bank.stills, Design(leading=view)
        yield f"After {view} views, sequences", bank.videos, Design(leading=view, whole=True)
        yield f"After {view} views, all video", bank.clips, replace(_ALL_VIDEO, leading=view)
        yield f"After {view} views, long", bank.stills, replace(_LONG, leading=view)
    yield "At random", bank.stills, Design()
    yield "At random, sequences", bank.videos, Design(whole=True)
    yield "At random, all video", bank.clips, _ALL_VIDEO
    yield "At random, long", bank.stills, _LONG
    yield "At random, gradually", bank.stills, Design(gradual=True)
    yield "At random, for 2 to 4 s", bank.stills, Design(bursts=(1, 1), burst_s=(2, 4))
    yield "At random, in close pairs", bank.stills, Design(polyps=(0, 2), second_after_s=(2, 20))


def measure(footage: Footage, design: Design, units: int, procedures: int) -> str:
    encoder, aucs, differences, onsets = load_model().encoder, [], [], []
    for seed in range(units):
        rng = np.random.default_rng(seed)
        spliced = [splice(footage, design, encoder, rng) for _ in range(procedures)]
        offered = [counted_only(key, each) for key, each in enumerate(spliced)]
        for truth, found in zip(spliced, offered, strict=True):
            starts_s = [start_s for start_s, _ in found.episodes] if found else None
            onsets.append((truth.polyps, starts_s))
        try:
            fit = fit_model([each for each in offered if each], encoder, with_study=False)
        except TooFewMarksError:
            continue
        assert fit.report.skill.auc is not None
        aucs.append(fit.report.skill.auc)
        differences.append(clear_less_blurred(fit.model, footage))
    agreement, values = onset_agreement(onsets), [auc.value for auc in aucs]
    assert agreement.close is not None
    return (
        f"{len(aucs)} fits, AUC {np.mean(values):.2f} (SD {np.std(values):.2f}), "
        f"{sum(auc.low > 0.5 for auc in aucs)} beat chance; Q clear - blurred "
        f"{min(differences):+.2f} to {max(differences):+.2f}; of procedures with polyps "
        f"{agreement.unanswered / agreement.procedures:.0%} left out; "
        f"onsets within 5 s {agreement.close.value:.0%}"
    )


if __name__ == "__main__":
    main()
