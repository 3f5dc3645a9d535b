"""Imitated organs, drawn with the texture of a colon's still, for heads that have no real ones.

The colon is drawn too, in the same way, so that being drawn tells a head nothing.
Pictures are (224, 224, 3), with values from 0 to 1.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from inference.training.distortions import SIZE, Pixels, grid, mix, ramp

# A tube is a radius for each angle round its axis (rows) and each depth along it (columns).
_ANGLE = np.linspace(0, 2 * np.pi, 240, endpoint=False)[:, None]
_DEPTH = np.geomspace(0.15, 9, 200)[None, :]
_WALL = (_ANGLE.size, _DEPTH.size)
_FARTHEST = 2.2  # from the lumen to a corner, in half pictures


def colon_lumen(still: Pixels, rng: Generator) -> Pixels:
    """A view along the colon: crescent folds, often three-sided, and vessels."""
    radius = 1 + rng.uniform(0, 0.14) * np.cos(3 * _ANGLE + rng.uniform(0, 7)) + 0 * _DEPTH
    at = rng.uniform(0.4, 1)
    while at < _DEPTH.max():
        along = (_DEPTH - at - 0.07 * _noise(rng, (5, 1), _WALL)) / rng.uniform(0.05, 0.14)
        height = np.clip(rng.uniform(0.08, 0.25) + 0.1 * _noise(rng, (5, 1), _WALL), 0, 0.5)
        radius = radius * (1 - height * np.exp(-(along**2)))
        at += rng.uniform(0.25, 0.8)
    colour = np.median(still.reshape(-1, 3), axis=0)
    view = _tube(radius, colour / colour.max(), rng, falloff=rng.uniform(1, 1.7))
    return view * _detail(still, rng.uniform(2, 5)) ** rng.uniform(0.6, 1.2)


def oesophagus(still: Pixels, rng: Generator) -> Pixels:
    """A smooth, pale tube that narrows or closes in a rosette, at times with a Z-line."""
    closing = 1 / (1 + np.exp((rng.uniform(0.8, 3.5) - _DEPTH) / rng.uniform(0.2, 0.7)))
    pleats = np.abs(_noise(rng, (int(rng.integers(8, 22)), 3), _WALL))
    radius = (1 - rng.uniform(0.3, 0.95) * closing) * (1 + 0.06 * _noise(rng, (4, 14), _WALL))
    radius *= 1 + (0.015 + rng.uniform(0, 0.45) * closing) * (pleats - 0.8)
    green = rng.uniform(0.62, 0.86)
    colour = np.array([1, green, green * rng.uniform(0.9, 1.1)])
    streaks = np.exp(-((_noise(rng, (70, 14), _WALL) / 0.25) ** 2))[..., None]
    wall = colour * (1 - rng.uniform(0, 0.1) * streaks * np.array([0.4, 1, 0.9]))
    if rng.random() < 0.45:
        line = rng.uniform(0.9, 2) * np.exp(0.12 * _noise(rng, (20, 8), _WALL))
        salmon = np.array([0.95, 0.5, 0.45]) * np.exp(rng.normal(0, 0.05, 3))
        wall = mix(wall, salmon, (0.5 + (_DEPTH - line) / 0.06)[..., None])
    view = _tube(radius, wall, rng, falloff=rng.uniform(0.5, 1.3))
    return view * _detail(still, rng.uniform(1, 3)) ** rng.uniform(0.1, 0.5)


def stomach(still: Pixels, rng: Generator) -> Pixels:
    """Wavy folds that run lengthwise, or the smooth antrum with the pylorus. No vessels show."""
    if rng.random() < 0.5:
        phase = int(rng.integers(9, 20)) * _ANGLE + 1.2 * _noise(rng, (6, 11), _WALL)
        height = rng.uniform(0.06, 0.16) * np.clip(1 + 0.6 * _noise(rng, (4, 3), _WALL), 0, 2)
        radius = (1 - height * np.abs(np.cos(phase / 2)) ** 1.5) / (1 + (_DEPTH / 4) ** 4)
    else:
        end, opening = rng.uniform(0.7, 1.4), rng.uniform(0.06, 0.45)
        radius = opening + np.sqrt(np.clip(1 - (_DEPTH / end) ** 2, 0, 1))
        radius = ndimage.gaussian_filter1d(radius, 3) * (1 + 0.06 * _noise(rng, (7, 5), _WALL))
    green = rng.uniform(0.52, 0.72)
    colour = np.array([1, green, green * rng.uniform(0.82, 1.02)])
    view = _tube(radius, colour, rng, falloff=rng.uniform(0.7, 1.5))
    pits = 1 + rng.uniform(0, 0.025) * _noise(rng, (110, 110))[..., None] * np.array([0.5, 1, 1])
    view = view * pits * _detail(still, 1.5) ** rng.uniform(0.1, 0.4)
    return with_own_shaft(view, rng) if rng.random() < 0.3 else view


def surgery(still: Pixels, rng: Generator) -> Pixels:
    """Organs seen from outside, one over another: serosa, fat, liver, muscle, and instruments."""
    view = _organ_surface(still, rng)
    for _ in range(rng.integers(1, 5)):
        inside = ramp(rng) + 0.3 * _noise(rng, (4, 4))[..., None] - rng.uniform(0, 0.8)
        shadowed = view * (1 - 0.7 * np.exp(-np.abs(inside) / rng.uniform(0.03, 0.15)))
        rounded = _organ_surface(still, rng) * (1 - 0.4 * np.exp(-np.abs(inside) / 0.12))
        view = mix(shadowed, rounded, inside / 0.02)
    for _ in range(rng.integers(3)):
        steel = np.full(3, rng.choice([0.1, 0.45, 0.65]))
        view = _with_rod(view, steel, rng.uniform(0.06, 0.16), rng)
    return view


def with_own_shaft(view: Pixels, rng: Generator) -> Pixels:
    """Retroflexion, which is done in the stomach and in the rectum alike."""
    return _with_rod(view, np.full(3, rng.uniform(0.04, 0.14)), rng.uniform(0.2, 0.45), rng)


def with_treatment(view: Pixels, rng: Generator) -> Pixels:
    """A catheter, blood or a blue cushion, none of which makes a colon something else."""
    x, y = grid()
    for colour in ((0.35, 0.55, 0.65), (0.55, 0.06, 0.06)):
        if rng.random() < 0.5:
            away = np.hypot(x - rng.uniform(-0.5, 0.5), y - rng.uniform(-0.5, 0.5))
            within = rng.uniform(0.2, 0.8) - away + 0.12 * _noise(rng, (8, 8))[..., None]
            stained = 1.6 * view.mean(2, keepdims=True) * colour
            view = mix(view, stained, np.minimum(within / rng.uniform(0.05, 0.3), 0.9))
    sheath = np.array([(0.85, 0.85, 0.85), (0.3, 0.4, 0.7), (0.5, 0.5, 0.5)])[rng.integers(3)]
    return _with_rod(view, sheath, rng.uniform(0.08, 0.2), rng) if rng.random() < 0.7 else view


def with_foam(view: Pixels, rng: Generator) -> Pixels:
    """A streak of foam or mucus that leaves most of the wall in view: no poor preparation."""
    lit = ndimage.gaussian_filter(view.mean(2), 5)
    patch = _noise(rng, (3, 3)) + 0.35 * _noise(rng, (9, 9)) + 0.7 * lit / (lit.std() + 1e-3)
    bubbles = _noise(rng, (int(rng.integers(70, 170)),) * 2)[..., None]
    within = (patch - np.quantile(patch, rng.uniform(0.75, 0.95)))[..., None] + 0.2 * bubbles
    bile = np.array([1, rng.uniform(0.75, 0.92), rng.uniform(0.1, 0.5)])
    mottled = np.exp(0.1 * bubbles + 0.1 * _noise(rng, (25, 25))[..., None])
    foam = (0.25 + 1.2 * lit[..., None]) * bile * mottled
    foam = mix(foam, np.ones(3), rng.uniform(0.4, 1) * (bubbles - 1 + 0.5 * within))
    return mix(view, foam, np.minimum(0.5 + within / rng.uniform(0.3, 1), 0.95))


def healed(view: Pixels, polyp: NDArray[np.bool_], rng: Generator) -> Pixels:
    """The view without its (224, 224) polyp: the light from around it, and texture from afar."""
    hole = ndimage.binary_dilation(polyp, iterations=7).astype(np.float32)[..., None]

    def spread(planes: Pixels) -> Pixels:
        near, far = (ndimage.gaussian_filter(planes, (by, by, 0), truncate=2.5) for by in (6, 25))
        both: Pixels = near + 0.02 * far
        return both

    light = spread(view * (1 - hole)) / (spread(1 - hole) + 1e-6)
    shifts = rng.integers(-100, 100, (8, 2)).tolist()
    shift = min(shifts, key=lambda each: float((np.roll(hole, each, (0, 1)) * hole).sum()))
    patch = light * np.roll(_detail(view, 4), shift, (0, 1))
    return mix(view, patch, ndimage.gaussian_filter(hole, (3, 3, 0)))


def _tube(radius: Pixels, colour: Pixels, rng: Generator, *, falloff: float) -> Pixels:
    """The tube from inside, off its axis, lit from the lens."""
    for shift in (rng.uniform(0, 0.4), rng.uniform(0, 0.14) * _DEPTH**1.5):
        radius = radius * np.exp(np.minimum(shift, 1.5) * np.cos(_ANGLE + rng.uniform(0, 7)))
    along = np.gradient(radius, _DEPTH[0], axis=1)
    around = (np.roll(radius, -1, 0) - np.roll(radius, 1, 0)) / (2 * _ANGLE[1] * radius)
    distance = np.hypot(radius, _DEPTH)
    facing = (radius - _DEPTH * along) / (distance * np.sqrt(1 + along**2 + around**2))
    light = (0.25 + np.clip(facing, 0, 1)) ** rng.uniform(0.4, 0.9) / distance**falloff
    wall = np.dstack([light, facing, np.broadcast_to(colour, (*_WALL, 3))])

    # Along each angle, the eye meets the first depth at which the wall comes that near the axis.
    seen_at = np.minimum.accumulate(rng.uniform(0.55, 0.85) * (radius / _DEPTH) ** 0.8, axis=1)
    steps = np.linspace(0, _FARTHEST, 300)
    depths = np.array([np.interp(-steps, -row, np.arange(len(row))) for row in seen_at])
    x, y = (
        (axis[..., 0] + 0.08 * _noise(rng, (4, 4))) * rng.uniform(0.65, 1.1) - rng.normal(0, 0.2)
        for axis in grid()
    )
    rows = np.arctan2(y, x) % (2 * np.pi) / _ANGLE[1]
    columns = _look_up(depths, rows, np.hypot(x, y) / steps[1])
    light, facing, *rgb = (_look_up(wall[..., plane], rows, columns) for plane in range(5))

    light *= np.exp(0.2 * _noise(rng, (3, 3)) + 0.04 * _noise(rng, (12, 12)))
    light = (light / np.quantile(light, 0.75))[..., None]
    # Light that has bounced about in the depths is redder.
    view = np.dstack(rgb) ** (1 + 0.6 * np.clip(1 - light, 0, 1)) * light * rng.uniform(0.8, 1.2)
    return _glistening(np.tanh(view), facing[..., None] - np.quantile(facing, 0.9), rng)


def _look_up(table: Pixels, rows: Pixels, columns: Pixels) -> Pixels:
    closed = np.vstack([table, table[:1]])
    found: Pixels = ndimage.map_coordinates(closed, [rows, columns], order=1, mode="nearest")
    return found


_ORGAN_COLOURS = {
    "fat": (0.9, 0.7, 0.3),
    "liver": (0.45, 0.2, 0.22),
    "muscle": (0.6, 0.13, 0.2),
    "serosa": (0.82, 0.52, 0.58),
    "peritoneum": (0.7, 0.5, 0.66),
    "fascia": (0.75, 0.7, 0.78),
}


def _organ_surface(still: Pixels, rng: Generator) -> Pixels:
    organ = str(rng.choice(list(_ORGAN_COLOURS)))
    view = np.exp(rng.normal(0, 0.07, 3) + 0.13 * _noise(rng, (5, 5))[..., None])
    view = view * _ORGAN_COLOURS[organ] * _detail(still, 4) ** rng.uniform(0.3, 1)
    if organ == "fat":
        lobules = np.abs(_noise(rng, (int(rng.integers(8, 22)),) * 2))[..., None]
        view = view * (1 - np.exp(-lobules / 0.4) * np.array([0.2, 0.4, 0.4]))
    elif organ != "liver":
        fibres = ndimage.rotate(_noise(rng, (60, 6)), rng.uniform(0, 180), reshape=False, order=1)
        view = view * (1 + rng.uniform(0, 0.1) * fibres[..., None])
        for cells, width in ((6, 0.05), (14, 0.09)):
            vessels = np.exp(-((_noise(rng, (cells, cells)) / width) ** 2))
            vessels *= np.clip(0.3 + 0.4 * _noise(rng, (6, 6)), 0, 0.8)
            view = mix(view, np.array([0.5, 0.08, rng.uniform(0.1, 0.4)]), vessels[..., None])
    return _glistening(view, 0.12 * _noise(rng, (6, 6))[..., None] - 0.1, rng)


def _with_rod(view: Pixels, colour: Pixels, width: float, rng: Generator) -> Pixels:
    """A shiny rod that comes in from the edge and tapers with distance."""
    x, y = (axis - rng.uniform(-0.35, 0.35) for axis in grid())
    angle = rng.uniform(0, 2 * np.pi)
    along = x * np.cos(angle) + y * np.sin(angle)
    across = (y * np.cos(angle) - x * np.sin(angle)) / (width * (0.5 + 0.6 * np.abs(along)))
    shine = rng.uniform(0.1, 0.5) * np.exp(-(((across - 0.2) / 0.15) ** 2))
    rod = colour * np.sqrt(np.clip(1.1 - across**2, 0, 1)) + shine
    return mix(view, rod, np.minimum((1 - np.abs(across)) * 12, (along - 0.05 * across**2) * 40))


def _glistening(view: Pixels, facing: Pixels, rng: Generator) -> Pixels:
    """Glints where `facing` is about 0 or more."""
    cells = int(rng.integers(30, 80))
    ripples = _noise(rng, (cells, cells)) + 0.6 * _noise(rng, (9, 9))
    return mix(view, np.ones(3), 2 * (ripples[..., None] + 9 * facing - rng.uniform(2, 3.8)))


def _detail(still: Pixels, width: float) -> Pixels:
    """The still's vessels and glints, as a factor near 1."""
    smooth = ndimage.gaussian_filter(still, (width, width, 0), truncate=2)
    ratio: Pixels = np.clip((still + 0.08) / (smooth + 0.08), 0.6, 1.8)
    return ratio


def _noise(rng: Generator, cells: tuple[int, ...], shape: tuple[int, int] = (SIZE, SIZE)) -> Pixels:
    """Smooth noise of about unit spread, whose last row runs on into its first."""
    coarse = np.tile(rng.normal(size=cells).astype(np.float32), (3, 1))
    middle = (0, cells[0], cells[1], 2 * cells[0])
    return np.asarray(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BICUBIC, middle))
