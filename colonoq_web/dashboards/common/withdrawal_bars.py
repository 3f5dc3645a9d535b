"""The bars that show where a withdrawal went. parts/withdrawal_bars.html draws them."""

from itertools import accumulate
from typing import Any

from colonoq_web.audit.withdrawal_parts import PARTS, WithdrawalParts
from colonoq_web.dashboards.common import charts

_COLOURS = {
    "clear_s": charts.BLUE,
    "poor_s": "#e69f00",
    "parked_s": charts.GREY,
    "polyp_time_s": charts.PURPLE,
    "outside_s": "#c9d1d8",
}
_MEANINGS = {
    "clear_s": "The wall can be seen, and the view moves on.",
    "poor_s": "Blurred, smeared or against the wall.",
    "parked_s": "One view for longer than a short look, or a frozen picture.",
    "polyp_time_s": "As marked, or as found automatically.",
    "outside_s": "Outside the colon, or not recorded.",
}


def withdrawal_bars(named: dict[str, WithdrawalParts | None]) -> dict[str, Any] | None:
    """On one scale. The first is the subject's, without which there is nothing to show."""
    if (first := next(iter(named.values()))) is None:
        return None
    shown = {name: parts for name, parts in named.items() if parts}
    longest = max(parts.whole for parts in shown.values())
    return {
        "first": first,
        "bars": [
            {"name": name, "parts": parts, "pieces": _pieces(parts, longest)}
            for name, parts in shown.items()
        ],
        "legend": [
            {
                "name": label,
                "colour": _COLOURS[part],
                "meaning": _MEANINGS[part],
                "minutes": [parts.minutes[part] for parts in shown.values()],
            }
            for part, label in PARTS.items()
        ],
    }


def _pieces(parts: WithdrawalParts, longest: float) -> list[dict[str, Any]]:
    starts = accumulate(parts.minutes.values(), initial=0.0)
    return [
        {
            "name": PARTS[part],
            "colour": _COLOURS[part],
            "minutes": minutes,
            "x": f"{start / longest:.3%}",
            "width": f"{minutes / longest:.3%}",
        }
        for (part, minutes), start in zip(parts.minutes.items(), starts, strict=False)
        if minutes > 0
    ]
