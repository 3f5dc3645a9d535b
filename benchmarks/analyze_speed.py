"""Time `colonoq analyze` and a worker's whole job against a plain implementation, in one run."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.footage import write_recording
from benchmarks.measure import measure
from benchmarks.worker_job import measure_worker
from inference.encoders.loading import fetch_weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="length of the video")
    parser.add_argument("--keyframe-s", type=int, default=1, help="seconds between keyframes")
    parser.add_argument("--clip", type=Path, help="real footage to repeat in place of a drawing")
    arguments = parser.parse_args()

    fetch_weights()  # so that a download is not timed
    with tempfile.TemporaryDirectory() as folder:
        video, seconds = Path(folder) / "1080p.mp4", arguments.seconds
        write_recording(video, seconds, (1920, 1080), 30, arguments.clip, arguments.keyframe_s)
        size_mb = video.stat().st_size / 1e6
        ours = measure(Path(sys.executable).with_name("colonoq"), "analyze", video, "--json")
        worker = measure_worker(video)
        plain = measure(sys.executable, Path(__file__).with_name("plain_baseline.py"), video)

    for name, cost in (("plain baseline", plain), ("colonoq analyze", ours), ("worker", worker)):
        print(
            f"{name:16}{cost.wall_s:7.1f} s{seconds / cost.wall_s:6.1f} x real time"
            f"{plain.wall_s / cost.wall_s:6.2f} x baseline{cost.peak_mb:6.0f} MB peak"
            f"{cost.read_mb / size_mb:6.2f} x the file read"
        )


if __name__ == "__main__":
    main()
