"""A first look at a new file, in a process of its own: a decoder may crash or hang on it."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

_PATIENCE_S = 120
_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


class RefusedVideoError(Exception):
    """The file was not taken. The message gives the cause and what to do."""


class PassingError(RefusedVideoError):
    """The cause lies with the server, so whatever has been received of the file is kept."""


def probe_apart(path: Path) -> dict[str, Any]:
    """The video's width, height and duration_s."""
    try:
        return _ask_a_process(path)
    except RefusedVideoError:
        # A refused file is discarded, so the fault must not be the disk's.
        try:
            with path.open("rb") as file:
                while file.read(1 << 20):
                    pass
        except OSError as error:
            raise PassingError("The server could not read its own disk. Try again.") from error
        raise


def _ask_a_process(path: Path) -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", __name__, str(path)]
    try:
        finished = subprocess.run(command, capture_output=True, timeout=_PATIENCE_S, check=True)
    except (subprocess.TimeoutExpired, subprocess.CalledProcessError) as error:
        if isinstance(error, subprocess.CalledProcessError) and -error.returncode in _FROM_OUTSIDE:
            raise PassingError("The server was interrupted. Try again.") from error
        raise RefusedVideoError(
            "The decoder could not cope with this file. Export it from the recorder again."
        ) from error
    answer: dict[str, Any] = json.loads(finished.stdout)
    if "refusal" in answer:
        raise RefusedVideoError(answer["refusal"])
    return answer


def _probe_here(path: Path) -> dict[str, Any]:
    from colonoq_web.analysis.limits import LIMITS
    from inference.errors import RefusedInputError
    from inference.video import probe

    try:
        info = probe(path, LIMITS)
    except RefusedInputError as refusal:
        return {"refusal": str(refusal)}
    return {"width": info.width, "height": info.height, "duration_s": info.duration_s}


if __name__ == "__main__":
    print(json.dumps(_probe_here(Path(sys.argv[1]))))
