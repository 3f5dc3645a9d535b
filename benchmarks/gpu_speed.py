"""Time the analysis on a GPU against the same machine's CPU, with the encoder loaded."""

import argparse
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.footage import write_recording
from inference.encoders.devices import choose_device
from inference.encoders.loading import load_encoder
from inference.extract import extract_features
from inference.machine import cores

_WARM_UP_S = 130  # long enough to take the paths that long recordings take


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=1800, help="length of the video")
    parser.add_argument("--keyframe-s", type=int, default=1, help="seconds between keyframes")
    parser.add_argument("--clip", type=Path, help="real footage to repeat in place of a drawing")
    arguments = parser.parse_args()
    if (gpu := choose_device(None)).type != "cuda":
        raise SystemExit("This benchmark needs a GPU that PyTorch can use.")

    print(f"{torch.cuda.get_device_name(gpu)}, with {cores()} cores to decode")
    times_s = {}
    with tempfile.TemporaryDirectory() as folder:
        warm_up, video = Path(folder, "warm-up.mp4"), Path(folder, "1080p.mp4")
        write_recording(warm_up, _WARM_UP_S, (640, 360), 25, None)
        length_s = arguments.seconds
        write_recording(video, length_s, (1920, 1080), 30, arguments.clip, arguments.keyframe_s)
        for device in ("cuda", "cpu"):
            encoder = load_encoder(device=device)
            extract_features(warm_up, encoder, spot_polyps=False)
            started = time.perf_counter()
            extract_features(video, encoder, spot_polyps=False)
            times_s[device] = time.perf_counter() - started
            print(
                f"{device:5}{times_s[device]:7.1f} s{length_s / times_s[device]:6.0f} x real time"
            )
    print(f"The GPU is {times_s['cpu'] / times_s['cuda']:.1f} times as fast as the CPU")


if __name__ == "__main__":
    main()
