"""The Boston bowel preparation score: a total, and the three segments that add up to it."""

from collections.abc import Mapping
from typing import Any

SEGMENTS = ("bbps_right", "bbps_transverse", "bbps_left")
BEST_SEGMENT = 3


def fits(total: float | None, segments: list[int | None]) -> bool:
    if total is None:
        return True
    least = sum(filter(None, segments))
    return least <= total <= least + BEST_SEGMENT * segments.count(None)


def following_from(given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """What else a write must change, since most writers know only the total or only segments."""
    before = [stored.get(name) for name in SEGMENTS]
    segments = [given.get(name, stored.get(name)) for name in SEGMENTS]
    total = given.get("bbps", stored.get("bbps"))
    stated = segments != before or all(name in given for name in SEGMENTS)
    if stated and None not in segments and given.get("bbps") is None:
        return {"bbps": float(sum(segments))}
    new_total = segments == before and total != stored.get("bbps")
    # Three segments would leave an erased total known.
    outdated = new_total and (None not in segments if total is None else not fits(total, segments))
    return dict.fromkeys(SEGMENTS) if outdated else {}
