"""`colonoq doctor`. It migrates and downloads nothing."""

import os
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path

import typer

from colonoq_web import environment
from colonoq_web.cli.startup import load_settings
from colonoq_web.operations.check_results import CheckResult, Level, fine, problem, warning

_NVIDIA_DEVICE = Path("/dev/nvidiactl")


def doctor() -> None:
    """Check database, broker, workers, disk, mail, weights and GPU. Exits 1 on a problem."""
    problems = 0
    for result in _results():
        problems += result.level == Level.PROBLEM
        _print(f"{result.level:<8} {result.subject:<9} ", result.text)
        if result.remedy:
            _print(" " * 19, f"To mend: {result.remedy}")
    print(f"\n{problems or 'No'} problem{'' if problems == 1 else 's'} found.")
    raise typer.Exit(1 if problems else 0)


def _print(start: str, text: str) -> None:
    width = shutil.get_terminal_size((10_000, 0)).columns
    layout = textwrap.TextWrapper(
        width, start, " " * len(start), break_long_words=False, break_on_hyphens=False
    )
    print(layout.fill(" ".join(text.split())), flush=True)


def _results() -> Iterator[CheckResult]:
    try:
        load_settings()
    except OSError as error:
        yield problem(
            "Disk",
            f"The data folder cannot be used ({error}), so the rest could not be checked.",
            "Make it writable for this user, or set COLONOQ_DATA_DIR to another.",
        )
    except SystemExit as error:  # Ours, which says what the setting must be.
        yield problem("Settings", "One is wrong, so the rest could not be checked.", str(error))
    except Exception as error:  # Each library has its own for a malformed setting.
        yield problem(
            "Settings",
            f"They cannot be loaded ({type(error).__name__}), so the rest could not be checked.",
            "Correct DATABASE_URL, REDIS_URL or the COLONOQ_ variable that was changed last.",
        )
    else:
        from colonoq_web.operations.checks import check_installation

        yield from check_installation()
        yield _time_zone()
    yield _weights()
    yield from _gpus()


def _weights() -> CheckResult:
    os.environ["HF_HUB_OFFLINE"] = "1"
    from inference.encoders.loading import fetch_weights
    from inference.errors import ModelError

    try:
        path = fetch_weights(environment.WEIGHTS_DIR)
    except ModelError as error:
        cause, _, remedy = str(error).partition(". ")
        if environment.WEIGHTS_DIR or "damaged" in cause:
            return problem("Weights", f"{cause}.", remedy)
        return warning(
            "Weights",
            "They have not been fetched yet.",
            f"With internet access, the first analysis fetches them. Without it: {remedy}",
        )
    return fine("Weights", f"Their hash is right, at {path}")


def _time_zone() -> CheckResult:
    from django.conf import settings

    text = f"Dates and times are those of {settings.TIME_ZONE}."
    if settings.TIME_ZONE.endswith("UTC") and not environment.chosen_time_zone():
        remedy = "Set COLONOQ_TIME_ZONE to the unit's zone, such as Europe/Berlin, or to UTC."
        return warning("Time", f"{text} That is this machine's zone, and seldom a unit's.", remedy)
    return fine("Time", text)


def _gpus() -> Iterator[CheckResult]:
    from inference.encoders.devices import find_gpus

    gpus = find_gpus()
    instead = "another GPU" if gpus.usable else "the CPU"
    for each in gpus.obstacles.values():
        yield warning("GPU", f"{each.cause} So a worker here uses {instead}.", each.remedy)
    if gpus.usable:
        yield fine("GPU", f"{', '.join(gpus.usable.values())}. A worker here uses the first.")
    elif not gpus.obstacles and _NVIDIA_DEVICE.exists():
        text = "NVIDIA's library libcuda is missing, so a worker here uses the CPU."
        yield warning("GPU", text, "Install it with the driver. A container needs `compute`.")
    elif not gpus.obstacles:
        yield fine("GPU", "None is in sight, so a worker here uses the CPU.")
