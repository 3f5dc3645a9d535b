"""What matching by room and time costs at a large site, against entering a procedure without it.

python -m benchmarks.room_matching_speed [--procedures N] [--waiting N]

All is simulated. Each procedure has a matched video, and further recordings wait on every day.
Times are the CPU's.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import count
from statistics import median
from typing import Any

_ROOMS, _CASES = 5, 14
_LAST_DAY = datetime(2025, 12, 31, 8, tzinfo=UTC)


def _slot(number: int) -> tuple[str, datetime]:
    day, place = divmod(number, _ROOMS * _CASES)
    room, case = divmod(place, _CASES)
    return f"Room {room}", _LAST_DAY + timedelta(days=-day, minutes=35 * case + number * 7 % 9)


def _fields(number: int) -> dict[str, Any]:
    room, start = _slot(number)
    end = start + timedelta(minutes=20)
    return {"room": room, "performed_on": start.date(), "started_at": start, "ended_at": end}


def _video(number: int, site: Any, after_min: int, **fields: Any) -> Any:
    from colonoq_web.procedures.models import Video

    room, start = _slot(number)
    start += timedelta(minutes=after_min)
    size = {"size": 1, "width": 640, "height": 480, "fingerprint": f"{number} {after_min}"}
    name = f"{start:%Y%m%d_%H%M%S}.mp4"
    return Video(
        site=site, name=name, room=room, recorded_at=start, time_source="name", **size, **fields
    )


def _timed(action: Callable[[], object]) -> float:
    started = time.process_time()
    action()
    return time.process_time() - started


def _measure(procedures: int, waiting: int) -> None:
    from colonoq_web.accounts.models import Site, User
    from colonoq_web.accounts.roles import Role
    from colonoq_web.analysis import edits
    from colonoq_web.analysis.videos import parts
    from colonoq_web.procedures.models import Physician, Procedure, Video

    site = Site.objects.create(name="North")
    named = {"site": site, "physician": Physician.objects.create(name="Dr A")}
    stored = Procedure.objects.bulk_create(
        Procedure(reference=f"E{n}", reference_key=f"e{n}", **named, **_fields(n))
        for n in range(procedures)
    )
    references = count()

    def enter() -> None:
        number = next(references)
        fields = _fields(0) | named | {"reference": f"N{number}", "room": f"New {number}"}
        edits.create_procedure(user=User(role=Role.ADMIN), fields=fields)

    def report(label: str, took_s: float) -> None:
        print(f"{label}: {took_s * 1000:,.0f} ms, {took_s / plain_s:,.1f} x", flush=True)

    def match() -> None:
        parts.match_waiting_videos(site)

    plain_s = median(_timed(enter) for _ in range(9))
    report("Entering a procedure at a site without videos", plain_s)
    Video.objects.bulk_create(
        _video(n, site, 3, duration_s=1230, procedure=each, time_match="clear")
        for n, each in enumerate(stored)
    )
    report("Matching alone, when nothing waits", median(_timed(match) for _ in range(9)))
    Video.objects.bulk_create(
        _video(n, site, 28, duration_s=240) for n in range(0, procedures, procedures // waiting)
    )
    first_s = _timed(match)
    days = procedures / _ROOMS / _CASES
    report(f"Weighing each day for the first time ({first_s:.0f} s in all)", first_s / days)
    report("Matching alone, when they wait", median(_timed(match) for _ in range(9)))
    report("Entering a procedure on a day with videos", median(_timed(enter) for _ in range(9)))
    Procedure.objects.touch()
    report("Matching once, after all were stamped as changed", _timed(match))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--procedures", type=int, default=100_000)
    parser.add_argument("--waiting", type=int, default=3000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # Never the database of a real installation.
        os.environ.pop("DATABASE_URL", None)
        os.environ["COLONOQ_DATA_DIR"] = folder
        from colonoq_web.cli.startup import start_django

        start_django()
        _measure(options.procedures, options.waiting)


if __name__ == "__main__":
    main()
