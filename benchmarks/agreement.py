"""Q_offline by this machine's fast paths, against PyTorch in float32 with every frame decoded."""

import argparse
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import torch

from inference.encoders.loading import DEFAULT_ENCODER, fetch_weights, load_encoder
from inference.encoders.protocols import Encoder
from inference.encoders.torch_backbones import load_dinov2
from inference.encoders.torch_encoder import TorchEncoder
from inference.extract import extract_features
from inference.features import Features
from inference.quality.model import STARTER_MODEL, load_model
from inference.quality.score import score_procedure
from inference.quality.timeline import build_timeline

_TOLERANCE = 0.02


def plain_features(video: Path, fast: Encoder) -> Features:
    """Only the crop and the scoring are shared with the fast paths."""
    backbone = load_dinov2(DEFAULT_ENCODER, fetch_weights())
    encoder = TorchEncoder(fast.id, backbone, torch.device("cpu"), torch.float32)

    def every_frame(_: object, planned: np.ndarray, *__: object) -> Iterator[av.VideoFrame]:
        with av.open(str(video)) as container:
            container.streams.video[0].thread_type = "AUTO"
            frames = container.decode(video=0)
            nearest = first = next(frames)
            second = 0
            for frame in frames:
                halfway_s = (nearest.time + frame.time) / 2 - first.time
                while second < len(planned) and second <= halfway_s:
                    second += 1
                    yield nearest
                nearest = frame
            yield from repeat(nearest, len(planned) - second)

    with patch("inference.video.samples.fetch_samples", every_frame):
        return extract_features(video, encoder, spot_polyps=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+", help="real, undamaged recordings")
    parser.add_argument("--model", type=Path, default=STARTER_MODEL)
    arguments = parser.parse_args()

    encoder, model, worst = load_encoder(), load_model(arguments.model), 0.0
    for video in arguments.videos:
        both = extract_features(video, encoder), plain_features(video, encoder)
        fast, plain = (score_procedure(build_timeline([each], model)).q_offline for each in both)
        worst = max(worst, abs(fast / plain - 1))
        print(
            f"{video.name}: {both[0].duration_s:.0f} s, Q_offline {fast:.4f} against {plain:.4f} "
            f"({fast / plain - 1:+.2%})",
            flush=True,
        )
    if worst > _TOLERANCE:
        raise SystemExit(f"That is more than {_TOLERANCE:.0%} apart.")


if __name__ == "__main__":
    main()
