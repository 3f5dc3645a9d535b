"""The zone in which a day begins and ends. Django needs its name, and a container has only a file.

tzlocal goes by the name that /etc/localtime links to. In a container that says UTC, whatever is
mounted there, so its answer is checked against the file's contents.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NoReturn
from zoneinfo import TZPATH, ZoneInfo, ZoneInfoNotFoundError, available_timezones

from tzlocal import get_localzone_name

from colonoq_web import environment

_MACHINES_FILE = Path("/etc/localtime")
_HOUR_S, _YEAR_S = 3600, 365 * 86400
_UNREADABLE = (ZoneInfoNotFoundError, ValueError, OSError)


def time_zone_name() -> str:
    """COLONOQ_TIME_ZONE, or else the machine's as the C library finds it. It never guesses."""
    if chosen := environment.chosen_time_zone():
        return _known(chosen, "COLONOQ_TIME_ZONE")
    given = environment.machine_time_zone()
    if given and not given.startswith("/"):
        return _known(given, "TZ")
    if not given and not _MACHINES_FILE.exists():
        return get_localzone_name() or "UTC"  # Such a machine's own clock shows UTC.
    path = Path(given or _MACHINES_FILE)
    try:
        with path.open("rb") as file:
            zone = ZoneInfo.from_file(file)
    except _UNREADABLE:
        _refuse(f"The machine's time zone cannot be read from {path}.")
    now = int(time.time())
    past_year = range(now, now - _YEAR_S, -_HOUR_S)
    for name in _likeliest_names(zone):
        if all(_agreements(zone, ZoneInfo(name), past_year)):
            return name
    _refuse(f"The machine's time zone, in {path}, is none that has a name here.")


def _likeliest_names(zone: ZoneInfo) -> Iterator[str]:
    with suppress(*_UNREADABLE):
        if name := get_localzone_name():
            yield ZoneInfo(name).key
    # Two releases of the zone database differ in their bytes. History tells Berlin from Paris.
    history = range(-70 * _YEAR_S, int(time.time()), _YEAR_S // 2)
    names = [name for name in sorted(available_timezones()) if not _is_alias(name)]
    yield from sorted(names, key=lambda name: -sum(_agreements(zone, ZoneInfo(name), history)))


def _is_alias(name: str) -> bool:
    return any(Path(folder, name).is_symlink() for folder in TZPATH)


def _agreements(one: ZoneInfo, other: ZoneInfo, moments: range) -> Iterator[bool]:
    at = datetime.fromtimestamp
    return (at(moment, one).utcoffset() == at(moment, other).utcoffset() for moment in moments)


def _known(name: str, variable: str) -> str:
    try:
        return ZoneInfo(name).key
    except _UNREADABLE:
        _refuse(f"{variable} names no time zone that is known here: {name!r}.")


def _refuse(cause: str) -> NoReturn:
    raise SystemExit(f"{cause} Set COLONOQ_TIME_ZONE to the unit's, such as Europe/Berlin.")
