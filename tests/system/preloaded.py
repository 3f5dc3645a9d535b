"""Runs commands without waiting for the libraries, whose imports take most of a command's time.

One process imports them, and forks for each command. The command is still a process of its own,
which imports all of our code afresh. Variables that Python reads as it starts, such as PYTHONPATH,
are those of the tests.
"""

import atexit
import gc
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from functools import cache
from importlib import import_module
from pathlib import Path

# None of these may read a setting while it is imported. Nor may torch or OpenVINO be among them:
# when and how those are imported is part of what is tested.
_LIBRARIES = (
    *("av", "celery.app", "django.core.management", "django.db.migrations", "django.forms"),
    *("django.http", "django.test", "numpy", "openpyxl", "PIL.Image", "psycopg", "redis"),
    *("reportlab.platypus", "requests", "scipy.ndimage", "scipy.stats", "typer", "yaml"),
)


def run(command, *, env, cwd):
    """As `subprocess.run` with captured text, for a Python script of this environment."""
    server = _server()
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        order = [command, env, str(cwd), list(map(str, outputs))]
        print(json.dumps(order), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        return subprocess.CompletedProcess(command, status, *(path.read_text() for path in outputs))


@cache
def _server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    for name in _LIBRARIES:
        import_module(name)
    gc.freeze()
    while order := sys.stdin.readline():
        if not (child := os.fork()):
            return _become(*json.loads(order))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become(command, env, cwd, outputs):
    for number, (path, mode) in enumerate(zip([os.devnull, *outputs], "rww", strict=True)):
        with Path(path).open(mode) as file:
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    _serve()
