"""Times as people read and type them."""

import re

_CLOCK = re.compile(r"(?:(?:([0-9]{1,2}):)?([0-9]{1,3}):)?([0-9]{1,6}(?:[.,][0-9]+)?)")


def format_clock(seconds: float) -> str:
    """83.2 becomes 1:23, and 3683 becomes 1:01:23. static/js/clock.js must agree with this.

    The player sends marks in hundredths, so 2.496 is shown as the 2.5 that it will become.
    """
    minutes, second = divmod(int(seconds + 0.505), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def parse_clock(text: str) -> float:
    """Seconds from "83", "1:23" or "0:01:23"; ValueError for anything else."""
    if match := _CLOCK.fullmatch(text.strip()):
        hours, minutes = int(match[1] or 0), int(match[2] or 0)
        seconds = float(match[3].replace(",", "."))
        if (match[2] is None or seconds < 60) and (match[1] is None or minutes < 60):
            return hours * 3600 + minutes * 60 + seconds
    raise ValueError("Write a time as minutes:seconds, such as 6:30, or as seconds.")
