"""`colonoq demo`."""

import importlib
import os
import secrets
import signal
import sys
import tempfile
from pathlib import Path

from colonoq_web import environment
from colonoq_web.cli.services import Port, check_port, serve
from colonoq_web.cli.startup import refuse, start_django

# Every other setting may point at the real installation.
_KEPT_VARIABLES = ("COLONOQ_TIME_ZONE", "COLONOQ_WEIGHTS_DIR")


def demo(port: Port = 8001) -> None:
    """Run a simulated unit in a temporary folder, until Ctrl-C. Real data is never touched."""
    check_port(port)
    # An exit, unlike these signals' default, still removes the folder.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="colonoq-demo-") as folder:
        print("Simulating two years of colonoscopies, and scoring them...", flush=True)
        _move_into(Path(folder))
        start_django()
        from colonoq_web.cli.simulation.populate import populate

        password = secrets.token_urlsafe(12)
        try:
            users = populate(password)
        except OSError as error:
            refuse(f"The demo cannot be written ({error}). Set TMPDIR to another folder.")
        print("All of it is simulated, and is deleted when the demo stops. Sign in as one of:")
        for user in users:
            print(f"  {user.username}")
        print(f"Password: {password}", flush=True)
        serve(port)


def _move_into(folder: Path) -> None:
    """For this process, and for the services that it starts."""
    for name in list(os.environ):
        ours = name.startswith("COLONOQ_") or name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL")
        # Celery prefers its own variables to our settings.
        if (ours or name.startswith("CELERY_")) and name not in _KEPT_VARIABLES:
            del os.environ[name]
    os.environ["COLONOQ_DATA_DIR"] = str(folder)
    (folder / environment.SIMULATED_MARKER).touch()
    importlib.reload(environment)
