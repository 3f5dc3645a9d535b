"""Time the segmenting of a frame, and what the polyp spotter adds to the embedding pass."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import av
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.footage import write_recording
from inference.encoders.loading import load_encoder
from inference.heads.polyps import spotting_pass
from inference.machine import cores
from inference.segmentation.method import Method, SegmentFeatures
from inference.segmentation.segmenter import load_segmenter

_TARGET_S = 0.5
_FRAMES, _RATE = 16, 4


def _seconds(work: Callable[[], object]) -> tuple[float, float]:
    """On the clock, and of the CPU."""
    started = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - started[0], time.process_time() - started[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clip", type=Path, help="real footage in place of a drawing")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder) / "1080p.mp4"
        write_recording(video, 16, (1920, 1080), _RATE, arguments.clip)
        with av.open(str(video)) as container:
            chosen = islice(container.decode(video=0), 0, _FRAMES * _RATE, _RATE)
            frames = [np.asarray(frame.to_ndarray(format="rgb24"), np.uint8) for frame in chosen]

    print(f"{len(frames)} frames of 1080p, on {cores()} threads")
    medians = {}
    for features in SegmentFeatures:
        segmenter = load_segmenter(device="cpu", method=Method(features))
        segmenter.segment(frames[0])
        walls, used = zip(*(_seconds(partial(segmenter.segment, f)) for f in frames), strict=True)
        medians[features] = statistics.median(walls)
        print(
            f"{features:8}{medians[features]:6.2f} s a frame (median), {max(walls):.2f} s at most, "
            f"{statistics.median(used):.2f} s of CPU time"
        )

    encoder = load_encoder(device="cpu")
    spot = spotting_pass(encoder)
    assert spot
    pictures = np.array(
        [Image.fromarray(frame).resize((224, 224)) for frame in 2 * frames], np.uint8
    )
    passes: list[Callable[[], object]] = [partial(encoder.embed, pictures), partial(spot, pictures)]
    with threadpool_limits(1, "blas"):  # as in extract_features
        plain, spotting = np.min([[_seconds(each)[1] for each in passes] for _ in range(5)], axis=0)
    print(f"The spotter adds {spotting / plain - 1:.1%} to the encoder's CPU time")
    if medians[Method().segment_features] >= _TARGET_S:
        raise SystemExit(f"A frame takes {_TARGET_S} s or more.")


if __name__ == "__main__":
    main()
