"""Show that a worker's whole job for a long video needs hardly more memory than for a short one."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.footage import write_recording
from benchmarks.worker_job import measure_worker
from inference.encoders.loading import fetch_weights

_FLAT, _MOST_MB = 1.1, 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs=2, default=(10, 90))
    parser.add_argument("--clip", type=Path, help="real footage to repeat in place of a drawing")
    arguments = parser.parse_args()

    fetch_weights()
    peaks_mb = []
    for minutes in arguments.minutes:
        with tempfile.TemporaryDirectory() as folder:
            video = Path(folder) / "1080p.mp4"
            write_recording(video, round(60 * minutes), (1920, 1080), 30, arguments.clip)
            cost = measure_worker(video)
        peaks_mb.append(cost.peak_mb)
        print(f"{minutes:5g} minutes{cost.wall_s:8.1f} s{cost.peak_mb:7.0f} MB peak", flush=True)
    growth = peaks_mb[1] / peaks_mb[0]
    print(f"The second video needs {growth:.2f} times the memory of the first")
    if growth > _FLAT or max(peaks_mb) >= _MOST_MB:
        raise SystemExit(f"The limits are {_FLAT} times and {_MOST_MB} MB.")


if __name__ == "__main__":
    main()
