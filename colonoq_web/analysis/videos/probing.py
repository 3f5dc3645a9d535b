"""The limits on a video, and the process that holds a new file to them. It loads no Django."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from colonoq_web import environment
from inference.errors import RefusedInputError
from inference.video.recording import probe
from inference.video.source import Limits

LIMITS = Limits(
    max_bytes=environment.MAX_VIDEO_BYTES,
    max_duration_s=environment.MAX_VIDEO_S,
    max_pixels=environment.MAX_VIDEO_PIXELS,
)

if __name__ == "__main__":
    try:
        info = probe(Path(sys.argv[1]), LIMITS)
    except RefusedInputError as refusal:
        print(json.dumps({"refusal": str(refusal)}))
    else:
        print(json.dumps(asdict(info), default=str))
