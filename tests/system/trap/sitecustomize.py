"""Stops a real worker at a known point of a video, so that a fault never has to race it.

Python imports this into every process of an installation that has this folder on PYTHONPATH.
"""

import os
import signal
import sys
import time
from pathlib import Path


def _on_event(event, arguments):
    if event == "os.rename" and Path(arguments[1]).name == "layout.jpg":
        # By now the pictures are embedded, and the review copy is still open.
        gate = Path(os.environ["TRAP_FOLDER"], "gate")
        held = gate.with_name(f"held-{os.getpid()}")
        try:
            gate.rename(held)
        except FileNotFoundError:
            return
        while held.exists():
            time.sleep(0.05)
    elif event == "os.mkdir" and Path(arguments[0]).name.startswith("analyse-"):
        original = Path(arguments[0]).with_name("original")
        if original.is_file() and original.read_bytes().endswith(b"deadly"):
            Path(os.environ["TRAP_FOLDER"], f"died-{os.getpid()}").touch()
            os.kill(os.getpid(), signal.SIGKILL)


# Only in the process that does a worker's jobs: the hook slows down whatever it listens to.
if any("spawn_main" in word for word in sys.orig_argv):
    sys.addaudithook(_on_event)
