"""`colonoq up` on a simulated hospital group, with a signed-in browser for each of its users."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests

_QUARTER_DAYS = 91


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Process

    def browser(self, username: str) -> requests.Session:
        from django.test import Client

        from colonoq_web.accounts.models import User

        client, session = Client(), requests.Session()
        client.force_login(User.objects.get(username=username))
        session.cookies.update({name: each.value for name, each in client.cookies.items()})
        session.headers["Connection"] = "close"  # An idle one could be closed as it is reused.
        return session

    def api(self) -> requests.Session:
        from colonoq_web.accounts.models import User
        from colonoq_web.accounts.sign_in import create_token

        session, token = requests.Session(), create_token(User.objects.get(username="admin"))
        session.headers.update({"Authorization": f"Bearer {token}", "Connection": "close"})
        return session

    def web_processes(self) -> list[psutil.Process]:
        [master] = [each for each in self.process.children() if "gunicorn" in each.cmdline()]
        return list(master.children())


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--procedures", type=int, default=100_000)
    parser.add_argument("--physicians", type=int, default=200)
    parser.add_argument("--database-url", help="An empty PostgreSQL database, in place of SQLite.")
    parser.add_argument("--keep", type=Path, help="A folder that keeps the data for the next run.")


@contextmanager
def simulated_server(options: argparse.Namespace) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as scratch:
        _prepare(options.keep or Path(scratch), options)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [sys.executable, "-m", "colonoq_web", "up", f"--port={port}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                server = Server(f"http://127.0.0.1:{port}", psutil.Process(process.pid))
                _wait_until_ready(process, port)
                yield server
            finally:
                process.send_signal(signal.SIGINT)


def _prepare(folder: Path, options: argparse.Namespace) -> None:
    os.environ["COLONOQ_DATA_DIR"] = str(folder)
    os.environ["DATABASE_URL"] = options.database_url or ""
    os.environ.pop("REDIS_URL", None)
    from colonoq_web import environment  # which reads those variables
    from colonoq_web.cli.startup import start_django

    folder.mkdir(parents=True, exist_ok=True)
    marker = folder / environment.SIMULATED_MARKER
    if any(folder.iterdir()) and not marker.exists():
        raise SystemExit(f"{folder} holds other data.")
    marker.touch()
    start_django()
    from benchmarks.simulated_group import populate, sign_off_periods
    from colonoq_web.accounts.models import Site

    if Site.objects.exclude(name__startswith="Simulated site").exists():
        raise SystemExit("The database holds other data.")
    if not Site.objects.exists():
        print(f"Writing {options.procedures:,} simulated procedures", flush=True)
        populate(options.procedures, options.physicians)
        sign_off_periods(_QUARTER_DAYS)


def _wait_until_ready(process: "subprocess.Popen[bytes]", port: int) -> None:
    from colonoq_web.cli.services import web_is_healthy

    while not web_is_healthy(port):
        if process.poll() is not None:
            raise SystemExit("The server did not start.")
        time.sleep(0.2)
