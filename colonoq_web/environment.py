"""Settings that the commands without a server share with Django. Reading them creates nothing."""

import os
import sys
from pathlib import Path

from platformdirs import user_data_path

# A file in a demo's data folder. It goes with the data, so no variable can mislabel real figures.
SIMULATED_MARKER = "simulated"

METRICS_TOKEN = os.environ.get("COLONOQ_METRICS_TOKEN", "")

_VARIABLE = "COLONOQ_SEGMENTED_FRAMES"
_DEFAULT, _MOST = 16, 200


def _folder(name: str) -> Path | None:
    value = os.environ.get(name)
    return Path(value).expanduser().resolve() if value else None


def _positive(name: str, default: float) -> float:
    try:
        value = float(os.environ.get(name) or default)
    except ValueError:
        value = 0
    if not 0 < value < float("inf"):
        print(f"{name} must be a number above zero, such as {default:g}.", file=sys.stderr)
        raise SystemExit(2)
    return value


def _days(name: str) -> float | None:
    """None is for ever. Zero is refused, since people write it for "never" and for "at once"."""
    return min(_positive(name, 90), 100 * 365) if os.environ.get(name) else None


DATA_DIR = _folder("COLONOQ_DATA_DIR") or user_data_path("colonoq")
WEIGHTS_DIR = _folder("COLONOQ_WEIGHTS_DIR")

MAX_VIDEO_BYTES = int(_positive("COLONOQ_MAX_VIDEO_GB", 100) * 1e9)
MAX_VIDEO_S = _positive("COLONOQ_MAX_VIDEO_HOURS", 4) * 3600
MAX_VIDEO_PIXELS = int(_positive("COLONOQ_MAX_VIDEO_MEGAPIXELS", 36) * 1e6)
MIN_FREE_BYTES = int(_positive("COLONOQ_MIN_FREE_GB", 1) * 1e9)

TIMING_LIMIT_S = _positive("COLONOQ_TIMING_LIMIT_S", 60)

JOB_LEASE_S = _positive("COLONOQ_JOB_LEASE_S", 30)
JOB_STALL_S = _positive("COLONOQ_JOB_STALL_S", 600)

KEEP_ORIGINALS_DAYS = _days("COLONOQ_KEEP_ORIGINALS_DAYS")
KEEP_REVIEW_COPIES_DAYS = _days("COLONOQ_KEEP_REVIEW_COPIES_DAYS")


def frames_per_withdrawal() -> int:
    """0 turns segmentation off."""
    text = os.environ.get(_VARIABLE, "").strip() or str(_DEFAULT)
    if text not in map(str, range(_MOST + 1)):
        raise SystemExit(f"{_VARIABLE} must be a whole number from 0 to {_MOST}.")
    return int(text)


frames_per_withdrawal()  # A wrong value stops the start, and not some later score.
