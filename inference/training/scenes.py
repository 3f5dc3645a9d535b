"""What the lens might have seen in place of a clear still: the views that the starter learns from.

Each has a clarity from 0 to 1, which depends on the scene alone and never on the equipment.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from string import ascii_letters, digits

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import signal

from inference.datasets.hyperkvasir import read_view
from inference.training.distortions import (
    POOR_VIEWS,
    SIZE,
    Pixels,
    blotches,
    blur,
    close_up,
    fluid_on_lens,
    frame,
    from_image,
    grid,
    mix,
    ramp,
    to_image,
    turn,
)
from inference.training.equipment import through_other_equipment

Scene = tuple[Pixels, float]  # a view and its clarity

CLEAR_VIEW = "Clear view"
BLURRED, SMEARED = "Blurred", "Smeared by motion"
AGAINST_THE_WALL, FLUID_ON_THE_LENS = "Against the wall", "Fluid on the lens"

_CROPPED_SHARE, _CAPTIONED_SHARE = 0.3, 0.15
_OTHER_EQUIPMENT = 2
_GAMMA = 2.2
_DOUBLINGS = 5
# The shares of the picture hidden up to which a view is clear, and from which it is poor.
_HIDDEN = (0.35, 0.65)


@dataclass(frozen=True, eq=False)
class Shots:
    """One scene as the still's own equipment shows it, and then as others would."""

    pictures: NDArray[np.uint8]  # (3, 224, 224, 3)
    scene: str  # a key of SCENES
    clarity: float


def shoot_scenes(stills: Iterable[Path], seed: int) -> Iterator[Shots]:
    """A scene of a random kind from each still, so that what a still shows predicts nothing."""
    shares = [share for share, _, _ in SCENES.values()]
    for index, still in enumerate(stills):
        rng = np.random.default_rng([seed, index])
        scene = str(rng.choice(list(SCENES), p=shares))
        image = read_view(still)
        if rng.random() < _CROPPED_SHARE:
            side = rng.uniform(0.6, 0.9)
            (x, y), (width, height) = rng.uniform(0, 1 - side, 2), image.size
            image = image.crop((x * width, y * height, (x + side) * width, (y + side) * height))
        view, clarity = SCENES[scene][2](turn(from_image(image), rng), rng)
        view = np.clip(frame(view, rng), 0, 1).astype(np.float32)
        (printer,) = rng.spawn(1)
        if printer.random() < _CAPTIONED_SHARE:
            view = _with_caption(view, printer)
        others = [through_other_equipment(view, rng) for _ in range(_OTHER_EQUIPMENT)]
        yield Shots(np.stack([np.asarray(to_image(view)), *others]), scene, clarity)


def _with_caption(view: Pixels, rng: Generator) -> Pixels:
    """Print stays sharp whatever the view, and must not pass for detail."""
    image, font = to_image(view), ImageFont.load_default(int(rng.integers(8, 16)))
    colour = tuple(rng.integers(0, 256, 3).tolist()) if rng.random() < 0.6 else "white"
    for _ in range(rng.integers(1, 3)):
        words = "".join(rng.choice(list(ascii_letters + digits + "  .:"), rng.integers(5, 18)))
        place = rng.uniform(0, 0.65) * SIZE, rng.choice([0, 0.86]) * SIZE + rng.uniform(0, 14)
        ImageDraw.Draw(image).text(place, words, colour, font)
    return from_image(image)


def _light(view: Pixels, rng: Generator) -> Pixels:
    """Linear light. A highlight is far brighter than the white that the sensor clips it to."""
    glint = np.clip((view.min(2, keepdims=True) - rng.uniform(0.65, 0.85)) / 0.12, 0, 1)
    light: Pixels = np.clip(view, 0, 1) ** _GAMMA * (1 + rng.uniform(0, 8) * glint)
    return light.astype(np.float32)


def _shown(light: Pixels) -> Pixels:
    shown: Pixels = np.clip(light, 0, 1) ** (1 / _GAMMA)
    return shown


def _moved(view: Pixels, length: float, rng: Generator) -> Pixels:
    """The scope slides, turns and pulls back during one exposure, by about `length` pixels."""
    slide, pull, turn = np.sqrt(rng.dirichlet((0.8, 0.8, 0.3))) * length
    angle = rng.uniform(0, 2 * np.pi)
    # As complex numbers: a place z moves by shift + stretch * (z - centre).
    shift, centre = slide * np.exp(1j * angle), complex(*rng.uniform(0.25, 0.75, 2) * SIZE)
    stretch = complex(pull, turn) / (0.35 * SIZE)
    planes = list(np.moveaxis(_light(view, rng), 2, 0))
    # Each pass doubles the number of moments that the picture is a mean of.
    for step in 0.5 ** np.arange(1, _DOUBLINGS + 1):
        scale, offset = 1 - step * stretch, step * (shift + stretch * centre)
        matrix = (scale.real, -scale.imag, offset.real, scale.imag, scale.real, offset.imag)
        lit = _warp(np.ones((SIZE, SIZE), np.float32), matrix)
        planes = [(plane + _warp(plane, matrix)) / (1 + lit) for plane in planes]
    return _shown(np.stack(planes, 2))


def _warp(plane: Pixels, matrix: tuple[float, ...]) -> Pixels:
    image = Image.fromarray(np.ascontiguousarray(plane))
    affine, bilinear = Image.Transform.AFFINE, Image.Resampling.BILINEAR
    return np.asarray(image.transform(image.size, affine, matrix, bilinear))


def _steady(view: Pixels, rng: Generator) -> Scene:
    """A still is a moment that was chosen. In video the scope drifts, and near folds glare."""
    if rng.random() < 0.3:
        view = _moved(view, rng.uniform(1, 4), rng)
    if rng.random() < 0.4:
        view = np.clip(view * np.exp(rng.uniform(0.2, 0.7) * ramp(rng)), 0, 1)
    return view, 1.0


def _facing_the_wall(view: Pixels, rng: Generator) -> Scene:
    """Mucosa in focus with no lumen in sight: faint vessels, and a spray of tiny glints."""
    wall = close_up(view, rng.uniform(0.45, 0.75), rng)
    wall = mix(wall, blur(wall, 8), rng.uniform(0, 0.5))
    return _glinting(_in_the_beam(wall, rng), rng.uniform(0.6, 1.3), rng), 1.0


def _touching_the_wall(view: Pixels, rng: Generator) -> Scene:
    """No texture is left, but a few large glints and the rim of a fold may be sharp."""
    wall = POOR_VIEWS[str(rng.choice(["red-out", "wall contact"]))][1](view, rng)
    wall = _in_the_beam(mix(wall, blur(view, 14), rng.uniform(0, 0.7)), rng)
    if rng.random() < 0.6:
        x, y = grid()
        rim = ramp(rng) + 0.3 * (x * x + y * y) + 0.03 * blotches(rng, 8) - rng.uniform(0.8, 1.3)
        beyond = blur(view, rng.uniform(0.5, 3)) * rng.choice([0.1, 0.6, 2])
        wall = mix(wall, beyond, rim / rng.uniform(0.02, 0.15))
    return _glinting(wall, rng.uniform(2.5, 7), rng), 0.0


def _wet_wall(view: Pixels, rng: Generator) -> Scene:
    """The lens all but touches: light glows through the wall, and the still's glints are large."""
    brightest = divmod(int(blur(view.min(2, keepdims=True), 3).argmax()), SIZE)
    side = int(rng.integers(45, 100))
    y, x = np.clip(np.array(brightest) - rng.integers(0, side, 2), 0, SIZE - side)
    near = from_image(to_image(view[y : y + side, x : x + side]))
    whiteness = near.min(2, keepdims=True)
    glints = (whiteness - np.quantile(whiteness, rng.uniform(0.95, 0.995))) / rng.uniform(0.02, 0.1)
    wall = _in_the_beam(mix(blur(near, rng.uniform(4, 12)), blur(view, 14), rng.random()), rng)
    glow = POOR_VIEWS["red-out"][1](view, rng) * rng.uniform(1, 1.3)
    wall = mix(wall, glow, rng.uniform(-0.2, 1) + rng.uniform(0.3, 1) * ramp(rng))
    for _ in range(rng.integers(0, 3)):
        glare = np.exp((ramp(rng) - rng.uniform(0.8, 1.1)) / rng.uniform(0.1, 0.3))
        wall = np.clip(wall * (1 + glare) + 0.4 * glare, 0, 1)
    wall = mix(wall, np.ones(3), glints * rng.uniform(0.3, 1))
    if rng.random() < 0.6:
        wall = mix(wall, fluid_on_lens(view, rng), (ramp(rng) - rng.uniform(0.6, 1)) / 0.1)
    return _moved(wall, rng.uniform(2, 10), rng) if rng.random() < 0.4 else wall, 0.0


def _in_the_beam(wall: Pixels, rng: Generator) -> Pixels:
    """The lamp is beside the lens, so a near wall is lit unevenly."""
    x, y = grid()
    from_beam = (x - rng.uniform(-0.6, 0.6)) ** 2 + (y - rng.uniform(-0.6, 0.6)) ** 2
    lit: Pixels = wall * rng.uniform(0.9, 1.4) * np.exp(-rng.uniform(0.1, 0.7) * from_beam)
    return np.clip(lit, 0, 1)


def _glinting(wall: Pixels, width: float, rng: Generator) -> Pixels:
    """Ragged glints. They grow in `width` as the wall comes nearer, and become fewer."""
    ripples = blotches(rng, width) + 0.15 * blotches(rng, 1) + 0.5 * blotches(rng, 20)
    glints = (ripples - np.quantile(ripples, 1 - rng.uniform(0.002, 0.02))) / rng.uniform(0.1, 0.6)
    return mix(wall, np.ones(3), glints)


def _smeared(view: Pixels, rng: Generator) -> Scene:
    return blur(_moved(view, rng.uniform(11, 36), rng), rng.uniform(0, 1)), 0.0


def _out_of_focus(view: Pixels, rng: Generator) -> Scene:
    """Each highlight becomes a bright disc with a sharp rim."""
    radius = int(rng.integers(6, 14))
    disc = np.hypot(*(np.indices((2 * radius + 1,) * 2) - radius))[..., None] <= radius
    padded = np.pad(_light(view, rng), ((radius,) * 2, (radius,) * 2, (0, 0)), mode="reflect")
    return _shown(signal.fftconvolve(padded, disc / disc.sum(), mode="valid", axes=(0, 1))), 0.0


def _partly_hidden(view: Pixels, cover: Pixels, rng: Generator) -> Scene:
    x, y = grid()
    side = ramp(rng) + rng.uniform(-0.4, 0.4) * (x * x + y * y) + 0.1 * blotches(rng, 25)
    hidden = rng.uniform(0.1, 0.9)
    share = 0.5 + (side - np.quantile(side, 1 - hidden)) / rng.uniform(0.04, 0.4)
    return mix(view, cover, share), float(np.interp(hidden, _HIDDEN, (1, 0)))


def _behind_a_fold(view: Pixels, rng: Generator) -> Scene:
    fold = POOR_VIEWS[str(rng.choice(["red-out", "wall contact", "white-out"]))][1](view, rng)
    return _partly_hidden(view * rng.uniform(0.55, 1), fold * rng.uniform(1, 1.4), rng)


def _behind_fluid(view: Pixels, rng: Generator) -> Scene:
    return _partly_hidden(view, fluid_on_lens(view, rng), rng)


def _poor(lose: Callable[[Pixels, Generator], Pixels]) -> Callable[[Pixels, Generator], Scene]:
    return lambda view, rng: (lose(view, rng), 0.0)


# Each kind of scene: its share, what a reader calls it where it is poor, and how it is made.
SCENES: dict[str, tuple[float, str, Callable[[Pixels, Generator], Scene]]] = {
    "steady": (0.31, CLEAR_VIEW, _steady),
    "facing the wall": (0.09, CLEAR_VIEW, _facing_the_wall),
    "behind a fold": (0.08, AGAINST_THE_WALL, _behind_a_fold),
    "behind fluid": (0.04, FLUID_ON_THE_LENS, _behind_fluid),
    "wet wall": (0.045, AGAINST_THE_WALL, _wet_wall),
    "smear": (0.075, SMEARED, _smeared),
    "motion": (0.02, SMEARED, _poor(POOR_VIEWS["motion"][1])),
    "out of focus": (0.03, BLURRED, _out_of_focus),
    "defocus": (0.05, BLURRED, _poor(POOR_VIEWS["defocus"][1])),
    "murky water": (0.02, BLURRED, _poor(POOR_VIEWS["murky water"][1])),
    "wall contact": (0.05, AGAINST_THE_WALL, _poor(POOR_VIEWS["wall contact"][1])),
    "touching the wall": (0.06, AGAINST_THE_WALL, _touching_the_wall),
    "red-out": (0.02, AGAINST_THE_WALL, _poor(POOR_VIEWS["red-out"][1])),
    "fold over the lens": (0.02, AGAINST_THE_WALL, _poor(POOR_VIEWS["fold over the lens"][1])),
    "white-out": (0.015, AGAINST_THE_WALL, _poor(POOR_VIEWS["white-out"][1])),
    "dark wall": (0.015, AGAINST_THE_WALL, _poor(POOR_VIEWS["dark wall"][1])),
    "fluid": (0.06, FLUID_ON_THE_LENS, _poor(fluid_on_lens)),
}
