"""Mean Q of a parked scope, and how much real inspection is taken for parked.

A parked recording is two minutes of one real picture, with imitated tremor, flicker and noise.
"""

import argparse
import tempfile
from pathlib import Path

import av
import numpy as np
from PIL import Image

from inference.encoders.loading import load_encoder
from inference.extract import extract_features
from inference.features import FieldOfView
from inference.pictures.review_copies import writing_mp4
from inference.quality.model import load_model
from inference.quality.score import score_procedure
from inference.quality.timeline import build_timeline

_SIZE, _SECONDS = (368, 272), 120


def _write_parked(still: Image.Image, path: Path, rng: np.random.Generator) -> Path:
    reach, noise, turn = rng.uniform(0.02, 0.06), rng.uniform(2, 8), rng.uniform(0, 3)
    margin = 0.08 * np.array(_SIZE)
    larger = still.resize((int(_SIZE[0] + 2 * margin[0]), int(_SIZE[1] + 2 * margin[1])))

    with writing_mp4(path, _SIZE, rate=1, group=5, keep_text=True) as writer:
        for t_s in range(_SECONDS):
            x, y = margin + reach * np.array(_SIZE) * np.sin(np.array([1.1, 1.7]) * t_s)
            view = larger.rotate(turn * np.sin(0.6 * t_s), Image.Resampling.BICUBIC)
            pixels = np.asarray(view.crop((int(x), int(y), int(x) + _SIZE[0], int(y) + _SIZE[1])))
            lit = pixels * (1 + 0.04 * np.sin(2.3 * t_s)) + rng.normal(0, noise, pixels.shape)
            writer.write(np.clip(lit, 0, 255).astype(np.uint8), t_s)
    return path


def _picture_at(clip: Path, t_s: float, crop: FieldOfView) -> Image.Image:
    with av.open(str(clip)) as container:
        frame = min(container.decode(video=0), key=lambda each: abs((each.time or 0) - t_s))
        pixels = frame.to_ndarray(format="rgb24")
    return Image.fromarray(pixels[crop.y : crop.y + crop.height, crop.x : crop.x + crop.width])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", type=Path, help="real inspection")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    encoder, model, rng = load_encoder(), load_model(), np.random.default_rng(arguments.seed)
    for clip in arguments.clips:
        features = extract_features(clip, encoder)
        real = build_timeline([features], model)
        still = _picture_at(clip, real.t_s[real.q_frame.argmax()], features.field_of_view)
        with tempfile.TemporaryDirectory() as scratch:
            path = _write_parked(still, Path(scratch, "parked.mp4"), rng)
            parked = build_timeline([extract_features(path, encoder)], model)
        print(
            f"{clip.name}: {real.parked.sum()} of {len(real.t_s)} real seconds taken for parked; "
            f"parked on its clearest view, mean Q {score_procedure(parked).mean_q:.2f}"
        )


if __name__ == "__main__":
    main()
