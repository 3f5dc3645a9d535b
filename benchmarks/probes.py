"""The colon head and the cecum and preparation probes, on real pictures.

Recordings are assembled from the pictures' features, one picture a second. Of each set of stills,
the first, third and so on were looked at while tuning, and the others were held back.
"""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from inference.encoders.loading import load_encoder
from inference.encoders.protocols import Encoder
from inference.extract import extract_features
from inference.features import Features, FieldOfView
from inference.heads.colon import load_colon_head, not_colon
from inference.heads.probes import CECUM_PROBE, load_probe, poor_preparation_share, suggest_cecum
from inference.training.probe_pictures import is_held_back
from inference.video.cues import CUE_NAMES, measure_cues

_SAMPLE = "hyperkvasir-23-sample"
_OTHER_ORGANS = {
    "oesophagus": ["gastrovision/oesophagus"],
    "oesophagitis, Barrett's, Z-line": [f"{_SAMPLE}/{each}*" for each in ("eso", "bar", "z-")],
    "pylorus": [f"{_SAMPLE}/pylorus"],
    "stomach in retroflexion": [f"{_SAMPLE}/retroflex-stomach"],
}
_COLON = {
    "normal colon": ["gastrovision/normal-colon"],
    "colitis": [f"{_SAMPLE}/ulcerative*"],
    "ileum": [f"{_SAMPLE}/ileum"],
    "rectum in retroflexion": [f"{_SAMPLE}/retroflex-rectum", f"{_SAMPLE}/hemorrhoids"],
    "blue dye": [f"{_SAMPLE}/dyed*"],
    "poor preparation": [f"{_SAMPLE}/bbps-0-1", f"{_SAMPLE}/impacted-stool"],
}
_PROCEDURES = 200

# A row for each picture: its embedding, and then its cues.
Rows = NDArray[np.float32]


def read_still(path: Path) -> Image.Image:
    """Without its black margins, as the crop of a video would be."""
    with Image.open(path) as opened:
        still = opened.convert("RGB")
    red, green, blue = np.asarray(still, np.int16).transpose(2, 0, 1)
    lit = ((red > 45) & (red - blue > 6)) | ((green > 120) & (red < 60))
    columns, rows = (np.flatnonzero(lit.mean(axis) > 0.2).tolist() for axis in (0, 1))
    if len(columns) < 0.4 * still.width or len(rows) < 0.6 * still.height:
        return still
    return still.crop((columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))


@dataclass(frozen=True)
class Studio:
    encoder: Encoder

    def measure(self, images: Iterable[Image.Image]) -> Rows:
        pictures = np.stack([np.asarray(image.resize((224, 224))) for image in images])
        return np.column_stack([self.encoder.embed(pictures), *measure_cues(pictures).values()])

    def recording(self, *stretches: Rows) -> Features:
        """Inside the body throughout, but for rows of zeros."""
        rows = np.vstack(stretches)
        embedding, cues = np.split(rows, [-len(CUE_NAMES)], axis=1)
        return Features(
            encoder=self.encoder.id,
            field_of_view=FieldOfView(0, 0, 224, 224),
            duration_s=float(len(rows)),
            t_s=np.arange(len(rows), dtype=np.float64),
            embedding=embedding.astype(np.float16),
            cues=dict(zip(CUE_NAMES, cues.T, strict=True)),
            validity=np.zeros(len(rows), np.uint8),
            in_body=np.asarray(rows.any(axis=1)),
        )

    def cecum_errors_s(
        self, colon: Rows, lost: Rows, ceca: Rows, *, with_insertion: bool, count: int
    ) -> NDArray[np.float64]:
        """How long after the arrival at the cecum the first suggestion is; inf without one."""
        errors_s = []
        for seed in range(count):
            rng = np.random.default_rng(seed)
            insertion_s = int(rng.integers(120, 600)) * with_insertion
            stretches = (
                _views(colon, lost, insertion_s, 0.5, rng),
                _views(ceca, lost, int(rng.integers(15, 60)), 0.2, rng),
                _views(colon, lost, int(rng.integers(360, 720)), 0.2, rng),
            )
            found = suggest_cecum([self.recording(*stretches)])
            errors_s.append(found[0].t_s - insertion_s if found else np.inf)
        return np.array(errors_s)


def _views(
    clear: Rows, lost: Rows, seconds: int, lost_share: float, rng: np.random.Generator
) -> Rows:
    """Each picture stays for 1 to 3 s, so that a mistake lasts as it would in a video."""
    is_lost = rng.random(seconds + 1)[:, None] < lost_share
    drawn = np.where(is_lost, rng.choice(lost, seconds + 1), rng.choice(clear, seconds + 1))
    return drawn.repeat(rng.integers(1, 4, seconds + 1), axis=0)[:seconds]


def _report_organs(studio: Studio, stills: dict[str, Rows], colonoscopy: Rows) -> None:
    print("Held-back stills: voting 'other'; of 60 s left out alone, before a colon, with a break")
    outside = np.zeros((8, colonoscopy.shape[1]), np.float32)
    for name, rows in stills.items():
        minute = np.resize(rows[1::2], (60, rows.shape[1]))
        once = studio.recording(rows[1::2])
        votes = load_colon_head().votes(once.embedding, once.cues)
        left_out = [
            int(not_colon([studio.recording(minute, *after)]).sum())
            for after in ([], [colonoscopy], [outside, colonoscopy])
        ]
        print(f"  {name}: {(votes > 0).sum()} of {len(votes)}; {left_out}")


def _report_cecum(studio: Studio, colon: Rows, lost: Rows, ceca: Rows) -> None:
    for name, rows in (
        ("held-back ceca", ceca),
        ("tuned-on", colon[::2]),
        ("held-back", colon[1::2]),
    ):
        yes = load_probe(CECUM_PROBE).logits(studio.recording(rows).embedding) >= 0
        print(f"Called the cecum, {name}: {yes.mean():.0%} of {len(rows)}")
    for with_insertion in (True, False):
        errors_s = np.abs(
            studio.cecum_errors_s(
                colon[1::2], lost, ceca, with_insertion=with_insertion, count=_PROCEDURES
            )
        )
        within = ", ".join(f"{(errors_s <= s).mean():.0%} within {s} s" for s in (10, 30, 60))
        print(f"Insertion shown: {with_insertion}. Median error {np.median(errors_s)} s; {within}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stills", type=Path, help="the test data's folder of stills")
    parser.add_argument("videos", nargs="*", type=Path)
    arguments = parser.parse_args()
    studio = Studio(load_encoder())

    def find(*patterns: str) -> list[Path]:
        return sorted(path for each in patterns for path in arguments.stills.glob(f"{each}/*"))

    stills = {
        name: studio.measure(map(read_still, find(*patterns)))
        for name, patterns in (_OTHER_ORGANS | _COLON).items()
    }
    colon = stills["normal colon"]
    _report_organs(studio, stills, colon[1::2])
    blurred = (read_still(path) for path in find(*_COLON["normal colon"])[1:80:2])
    lost = studio.measure(still.filter(ImageFilter.GaussianBlur(10)) for still in blurred)
    ceca = filter(is_held_back, find("hyperkvasir/images/normal-cecum"))
    _report_cecum(studio, colon, lost, studio.measure(map(read_still, ceca)))

    recordings = {name: studio.recording(stills[name]) for name in _COLON}
    for name in ("bbps-0-1", "impacted-stool", "bbps-2-3"):
        fitted_on = studio.measure(map(read_still, find(f"hyperkvasir/images/{name}")[:60]))
        recordings[f"{name} (fitted on)"] = studio.recording(fitted_on)
    recordings["blurred"] = studio.recording(lost)
    for video in arguments.videos:
        recordings[video.name] = extract_features(video, studio.encoder, spot_polyps=False)
    for name, part in recordings.items():
        share = poor_preparation_share([part], 0, part.duration_s)
        print(
            f"{name}: {not_colon([part]).sum()} of {part.counted.sum()} s another organ; "
            f"poor preparation {'unknown' if share is None else f'{share:.0%}'}"
        )


if __name__ == "__main__":
    main()
