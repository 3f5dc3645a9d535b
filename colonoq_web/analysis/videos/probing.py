"""A first look at a new file, in a process of its own: a decoder may crash or hang on it."""

import json
import sys
from pathlib import Path
from typing import Any

from colonoq_web import environment
from inference.video.source import Limits

LIMITS = Limits(
    max_bytes=environment.MAX_VIDEO_BYTES,
    max_duration_s=environment.MAX_VIDEO_S,
    max_pixels=environment.MAX_VIDEO_PIXELS,
)


def _probe_here(path: Path) -> dict[str, Any]:
    from inference.errors import RefusedInputError
    from inference.video.recording import probe

    try:
        info = probe(path, LIMITS)
    except RefusedInputError as refusal:
        return {"refusal": str(refusal)}
    return {"width": info.width, "height": info.height, "duration_s": info.duration_s}


if __name__ == "__main__":
    print(json.dumps(_probe_here(Path(sys.argv[1]))))
