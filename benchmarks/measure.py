"""The time, memory and reading of a whole process."""

import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    wall_s: float
    peak_mb: float
    read_mb: float  # NaN outside Linux


def measure(*command: str | Path, environment: dict[str, str] | None = None) -> Cost:
    """Run the command to its end. One that fails has no cost worth reporting, so this exits."""
    with tempfile.TemporaryFile() as errors:
        read_before, started = _bytes_read(), time.perf_counter()
        process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=errors, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.stderr.buffer.write(errors.read())
            raise SystemExit(f"The measured command failed with status {process.returncode}.")
    # macOS counts in bytes, Linux in kibibytes.
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(wall_s, peak_bytes / 1e6, (_bytes_read() - read_before) / 1e6)


def _bytes_read() -> float:
    """By this process and its children that have ended, whether from a disk or from its cache."""
    counts = Path("/proc/self/io")
    return float(counts.read_text(encoding="ascii").split()[1]) if counts.exists() else math.nan
