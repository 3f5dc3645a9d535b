"""The large figures at the top of a page, each with its target, its trend and its change."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from colonoq_web.audit.figures import Row
from colonoq_web.audit.indicators import ADR_COHORTS
from colonoq_web.audit.periods import Change, Period
from colonoq_web.audit.rolling import History, Rolling
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.common.filters import link, procedures_link

# A tile stands for whichever of its indicators knows more procedures.
_HEADLINE = (
    ADR_COHORTS,
    ("cecal_intubation",),
    ("reported_withdrawal_min", "video_withdrawal_min"),
    ("ppc",),
    ("q_offline",),
)
HEADLINE_KEYS = tuple(key for keys in _HEADLINE for key in keys)
# Short enough for one line of a tile.
_GLOSSES = {
    "adr": "Found at least one adenoma",
    "adr_positive_test": "Found at least one adenoma",
    "serrated_rate": "Found a serrated lesion",
    "cecal_intubation": "Reached the cecum",
    "adequate_preparation": "Bowel clean enough",
    "reported_withdrawal_min": "Mean of those with no polyp",
    "video_withdrawal_min": "Mean of those with no polyp",
    "ppc": "Polyps per colonoscopy",
    "q_offline": "Time \N{MULTIPLICATION SIGN} quality of the view",
}
_UNITS = {"minutes": "min", "Q-minutes": "Q-min"}
# The line spans at least this share of its level, so that noise does not look like a cliff.
_LEAST_SPAN = 0.1


@dataclass(frozen=True)
class Sparkline:
    """In a box of 100 by 100, with 0 at the top."""

    path: str
    target: str
    label: str


@dataclass(frozen=True)
class Tile:
    figure: Figure
    gloss: str
    url: str
    change: Change | None
    line: Sparkline | None
    trend_url: str = ""

    @property
    def unit(self) -> str:
        return _UNITS.get(self.figure.unit, "")


@dataclass(frozen=True)
class Tiles:
    """What parts/figure_tiles.html shows."""

    each: list[Tile]
    latest: Period | None  # over which the changes are measured

    @property
    def has_lines(self) -> bool:
        return any(tile.line for tile in self.each)

    @property
    def has_changes(self) -> bool:
        return any(tile.change and tile.change.text for tile in self.each)


def headline_keys(row: Row) -> list[str]:
    return [max(keys, key=lambda key: row.figures[key].n) for keys in _HEADLINE]


def tiles_of(history: History, row: Row, keys: Iterable[str] | None = None) -> Tiles:
    """The row is that of the history's whole selection. By default they are the headline five."""
    selection = history.selection
    trends: tuple[Any, ...] = (
        ("physician", selection.physician.pk) if selection.physician else ("trends",)
    )
    tiles = [
        Tile(
            row.figures[key],
            _GLOSSES.get(key) or selection.indicators[key].meaning,
            procedures_link(selection, counted_in=key),
            history.change(key),
            _sparkline(history.rolling(key)),
            link(selection, *trends, trend=key) + "#trend",
        )
        for key in (headline_keys(row) if keys is None else keys)
    ]
    return Tiles(tiles, history.latest)


def _sparkline(rolling: Rolling) -> Sparkline | None:
    """It has a gap where too much is unknown for one number."""
    drawn = [each for each in rolling.windows if each.figure.point is not None]
    if len(drawn) < 2:
        return None
    first, last = drawn[0], drawn[-1]
    values = [each.figure.point for each in rolling.windows]
    target = last.figure.target
    levels = [at for at in (*values, target) if at is not None]
    middle = (min(levels) + max(levels)) / 2
    span = 1.2 * max(max(levels) - min(levels), _LEAST_SPAN * middle) or 1

    def height(at: float) -> str:
        return f"{50 - 100 * (at - middle) / span:.1f}"

    path = ""
    for place, at in enumerate(values):
        if at is not None:
            point = f"{100 * place / (len(values) - 1):.1f} {height(at)}"
            path += f"L{point}" if place and values[place - 1] is not None else f"M{point}h0"
    label = (
        f"{last.figure.label} over {rolling.months} months at a time: from {first.figure.text} "
        f"in {first.period} to {last.figure.text} in {last.period}."
    )
    return Sparkline(path, "" if target is None else height(target), label)
