"""`colonoq up`, and the long-running services of which it starts one each."""

import os
import socket
import sys
import time
from enum import StrEnum
from typing import Annotated

import typer

from colonoq_web import environment
from colonoq_web.cli.startup import address, load_settings, refuse, start_django
from inference.errors import InferenceError

_HOST = "127.0.0.1"

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")]


def up(port: Port = 8000) -> None:
    """Run the web server, a worker and the sweep, until Ctrl-C."""
    check_port(port)
    start_django()
    from inference.encoders.loading import fetch_weights

    try:
        fetch_weights(environment.WEIGHTS_DIR)
    except InferenceError as error:
        refuse(error)
    serve(port)


def check_port(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        refuse(f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Try --port N.")


def serve(port: int) -> None:
    from colonoq_web.celery import prepare_broker
    from colonoq_web.cli.supervisor import Service, StopRequest
    from colonoq_web.operations import heartbeats

    prepare_broker()
    name = environment.worker_name()
    named = {environment.WORKER_NAME_VARIABLE: name}
    os.environ[environment.LOCAL_URL_VARIABLE] = f"http://{_HOST}:{port}"
    stop = StopRequest()
    # Celery's tracker clears up after a killed worker, and would say so at every Ctrl-C.
    worker_env = {**named, "PYTHONWARNINGS": "ignore:semaphore_t"}
    # The worker and the sweep need no warning: all their state is in the database.
    services = [
        Service("web", f"--host={_HOST}", f"--port={port}", stop_signal="SIGTERM"),
        Service("worker", stop_signal="SIGKILL", env=worker_env),
        Service("sweep", stop_signal="SIGKILL", env=named),
    ]
    try:
        announced = False
        while not stop:
            for service in services:
                service.revive()
            if not announced and (announced := web_is_healthy(port)):
                print(f"ColonoQ is running at {address(port)}/ (Ctrl-C stops it).")
                print(f"Its data is in {environment.DATA_DIR}", flush=True)
                print_setup_link(address(port))
            time.sleep(0.25)
    finally:
        for service in services:
            service.ask_to_stop()
        for service in services:
            service.wait_or_kill()
        heartbeats.check_out(name)


def migrate() -> None:
    """Bring the database up to date, and print the first admin's link if there is none yet."""
    start_django()
    print_setup_link(address())


def print_setup_link(base: str) -> None:
    from django.conf import settings

    from colonoq_web.accounts.sign_in import needs_first_admin, setup_path

    if needs_first_admin():
        print(f"Dates and times are those of {settings.TIME_ZONE}. COLONOQ_TIME_ZONE changes that.")
        print(f"Create the first admin here (it works once):\n  {base}{setup_path()}", flush=True)


def web(
    host: str = "127.0.0.1",
    port: int = 8000,
    processes: Annotated[int, typer.Option(min=1)] = 2,
) -> None:
    """Run the web server."""
    start_django()
    # A request's matrices are small: more threads would only spin, on cores that others need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Or glibc hands each request's arrays back to the system, and the next one faults them in anew.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(16 * 2**20))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(64 * 2**20))
    os.environ.setdefault("MALLOC_ARENA_MAX", "2")  # as each arena may keep that much
    # Threads, so that a long upload neither holds a whole process nor meets gunicorn's time-out.
    _become(
        "gunicorn",
        "colonoq_web.wsgi",
        "--config=python:colonoq_web.gunicorn_hooks",
        f"--bind={host}:{port}",
        f"--workers={processes}",
        "--threads=12",
        "--timeout=120",
        "--graceful-timeout=3",
        "--log-level=warning",
        "--no-control-socket",
    )


def worker(
    queues: Annotated[
        str, typer.Option(help="gpu analyses videos, on a GPU if there is one; cpu does the rest.")
    ] = "gpu,cpu",
) -> None:
    """Run a worker, which does one job at a time."""
    start_django()
    from colonoq_web.celery import QUEUES, prepare_broker

    if not set(queues.split(",")) <= set(QUEUES):
        refuse("--queues takes gpu, cpu or gpu,cpu.")
    # One name for the main process, which beats, and its child, which claims the jobs.
    os.environ[environment.WORKER_NAME_VARIABLE] = environment.worker_name()
    # Django's checks would load every page, which takes longer than the rest of the start.
    os.environ["CELERY_SKIP_CHECKS"] = "1"
    prepare_broker()
    _become(
        "celery",
        "--quiet",
        "--app=colonoq_web.celery",
        "worker",
        "--concurrency=1",
        f"--queues={queues}",
        "--without-gossip",
        "--without-mingle",
        "--without-heartbeat",
    )


def sweep() -> None:
    """Run the sweep, which resumes the jobs of dead workers, applies retention and sends mail."""
    start_django()
    from colonoq_web.operations.sweep import sweep_for_ever

    sweep_for_ever()


class _Checked(StrEnum):
    WEB = "web"
    WORKER = "worker"
    SWEEP = "sweep"


def healthcheck(service: _Checked, port: int = 8000) -> None:
    """Exit with 0 if this service is running on this host, and with 1 if not."""
    healthy = web_is_healthy(port) if service == _Checked.WEB else _beats_here(service)
    print("ok" if healthy else f"The {service} service does not answer.")
    raise typer.Exit(0 if healthy else 1)


def web_is_healthy(port: int) -> bool:
    from contextlib import closing
    from http.client import HTTPConnection, HTTPException

    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False


def _beats_here(service: str) -> bool:
    load_settings()
    from django.db import Error as DatabaseError

    from colonoq_web.operations.heartbeats import runs_on_this_host

    try:
        return runs_on_this_host(service)
    except DatabaseError:
        return False


def _become(module: str, *arguments: str) -> None:
    # -P: a folder named `inference` in the working directory must not shadow ours.
    os.execv(sys.executable, [sys.executable, "-P", "-m", module, *arguments])
