"""Imitating on a clear still what equipment does to a picture, and how a view of the colon is lost.

Pictures are (224, 224, 3), with values from 0 to 1. Clear and poor views get the equipment's
effects alike, so that a model cannot tell them apart by those.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage, signal

from inference.pictures.review_copies import decode_jpeg, encode_jpeg

SIZE = 224

Pixels = NDArray[np.floating[Any]]


def from_image(image: Image.Image) -> Pixels:
    return np.asarray(image.resize((SIZE, SIZE), Image.Resampling.BICUBIC), np.float32) / 255


def to_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray((np.clip(pixels, 0, 1) * 255).round().astype(np.uint8))


def blur(pixels: Pixels, sigma: float) -> Pixels:
    blurred: Pixels = ndimage.gaussian_filter(pixels, (sigma, sigma, 0), truncate=3)
    return blurred


def grey(pixels: Pixels) -> Pixels:
    """(224, 224, 1) luma."""
    luma: Pixels = (pixels * np.array([0.299, 0.587, 0.114], np.float32)).sum(2, keepdims=True)
    return luma


def grid() -> tuple[Pixels, Pixels]:
    """x and y of each pixel, (224, 224, 1) each, from -1 to 1."""
    y, x = (np.indices((SIZE, SIZE, 1), np.float32)[:2] + 0.5) * 2 / SIZE - 1
    return x, y


def ramp(rng: Generator) -> Pixels:
    """(224, 224, 1): a slope from about -1 to 1, in a random direction."""
    x, y = grid()
    angle = rng.uniform(0, 2 * np.pi)
    slope: Pixels = x * float(np.cos(angle)) + y * float(np.sin(angle))
    return slope


def mix(under: Pixels, over: Pixels, share: Pixels | float) -> Pixels:
    mixed: Pixels = under + np.clip(share, 0, 1) * (over - under)
    return mixed


def turn(view: Pixels, rng: Generator) -> Pixels:
    return np.rot90(view[:, ::-1] if rng.random() < 0.5 else view, int(rng.integers(4)))


def relight(view: Pixels, rng: Generator) -> Pixels:
    """Another video processor's colour, contrast and exposure; at times narrow-band or dye."""
    mode = rng.random()
    if mode < 0.08:
        view = _narrow_band(view, rng)
    elif mode < 0.14:
        view = _dyed(view, rng)
    view = grey(view) + rng.uniform(0.6, 1.2) * (view - grey(view))
    balance = np.exp(rng.normal(0, (0.04, 0.08, 0.12)))
    view = np.clip(view * balance * rng.uniform(0.7, 1.25), 0, 1)
    curved: Pixels = view ** rng.uniform(0.7, 1.25)
    return curved


def frame(view: Pixels, rng: Generator) -> Pixels:
    """The outline of the field of view: none, an octagon, or anything from a disc to a square."""
    x, y = (np.abs(axis) for axis in grid())
    shape = rng.random()
    if shape < 0.25:
        return view
    if shape < 0.65:
        beyond = x + y - rng.uniform(1.5, 1.8)
    else:
        power = rng.uniform(2, 4)
        beyond = (x**power + y**power) ** (1 / power) - rng.uniform(1, 1.12)
    return mix(view, np.zeros(3), 0.5 + beyond / rng.uniform(0.01, 0.04))


def with_inset(picture: NDArray[np.uint8], rng: Generator) -> NDArray[np.uint8]:
    """The scope's position in the lower left corner, shown or blacked out."""
    image = Image.fromarray(picture)
    right, top = rng.uniform(0.26, 0.37) * SIZE, rng.uniform(0.65, 0.74) * SIZE
    draw = ImageDraw.Draw(image)
    shown = rng.random() < 0.4
    draw.rectangle((0, top, right, SIZE), (20, 130, 110) if shown else (0, 0, 0))
    if shown:
        bends = rng.uniform((8, top + 8), (right - 8, SIZE - 4), (4, 2))
        draw.line(bends.ravel().tolist(), (170, 180, 200), 4, "curve")
    return np.asarray(image)


def record(view: Pixels, rng: Generator) -> NDArray[np.uint8]:
    """Soft optics, a raised black level, noise, low resolution and compression."""
    view = blur(view, rng.uniform(0, 0.9))
    view = mix(view, np.ones(3), max(0, rng.uniform(-0.08, 0.08)))
    view = view + rng.normal(0, rng.uniform(0, 0.012), (SIZE, SIZE, 1))
    side = int(rng.integers(128, 400))
    resized = np.asarray(to_image(view).resize((side, side), Image.Resampling.BICUBIC))
    compressed = decode_jpeg(encode_jpeg(resized, quality=int(rng.integers(45, 95))))
    return np.asarray(to_image(from_image(Image.fromarray(compressed))))


def _narrow_band(view: Pixels, rng: Generator) -> Pixels:
    """Narrow-band imaging shows green light as red, and blue light as green and blue."""
    shifted = view[..., [1, 2, 2]]
    tint = np.array([1, rng.uniform(0.8, 1.15), rng.uniform(0.65, 1)])
    levelled: Pixels = shifted / (shifted.mean((0, 1)) + 0.01) * float(grey(view).mean())
    tinted: Pixels = levelled * tint
    return tinted


def _dyed(view: Pixels, rng: Generator) -> Pixels:
    """Blue dye over part of the wall, pooled where it is darker."""
    dye = grey(view) * np.array([rng.uniform(0.3, 0.8), rng.uniform(0.7, 1), rng.uniform(1, 1.4)])
    pooled = 6 * (blur(grey(view), 8) - grey(view))
    return mix(view, dye, rng.uniform(0.3, 0.8) + 0.6 * ramp(rng) + pooled)


def fluid_on_lens(view: Pixels, rng: Generator) -> Pixels:
    """Water, bubbles and liquid stool: a poor view that, unlike the others, has edges."""
    # Fluid bends the light, hides the wall, and runs from clear to the yellow of bile.
    bent = _refract(blur(view, rng.uniform(2, 6)), rng)
    bile = np.array([1, rng.uniform(0.8, 1), rng.uniform(0.1, 0.5)])
    tint = mix(np.ones(3), bile, rng.uniform(0.2, 1) + 0.5 * blotches(rng, 25))
    light = (0.5 * grey(bent) + rng.uniform(0.15, 0.35)) * np.exp(0.25 * blotches(rng, 14))
    wet = mix(bent, light * tint, rng.uniform(0.6, 1))
    for _ in range(rng.integers(1, 9)):
        wet = _with_bubble(wet, rng)
    glare = (blotches(rng, rng.uniform(2, 6)) + 1.5 * blotches(rng, 25) - rng.uniform(1.5, 4)) / 2
    return blur(_refract(mix(wet, np.ones(3), glare), rng), rng.uniform(0.6, 2.5))


def _with_bubble(view: Pixels, rng: Generator) -> Pixels:
    """A ring that is dark on one side of its rim and catches the light on the other."""
    x, y = grid()
    from_rim = np.hypot(x - rng.uniform(-1, 1), y - rng.uniform(-1, 1)) - rng.uniform(0.1, 0.9)
    across = from_rim / rng.uniform(0.015, 0.06)
    shaded = view * (1 - rng.uniform(0.2, 0.7) * np.exp(-(across**2)))
    return mix(shaded, np.ones(3), np.exp(-((across + 2) ** 2)) * (0.2 + 0.4 * blotches(rng, 10)))


def _refract(view: Pixels, rng: Generator) -> Pixels:
    where = np.indices(view.shape, np.float32)
    for axis in (0, 1):
        where[axis] += rng.uniform(2, 8) * blotches(rng, 18)
    bent: Pixels = ndimage.map_coordinates(view, where, order=1, mode="reflect")
    return bent


def blotches(rng: Generator, width: float) -> Pixels:
    """(224, 224, 1) smooth noise with a standard deviation of 1."""
    noise = blur(rng.normal(size=(SIZE, SIZE, 1)), width)
    standardised: Pixels = (noise - noise.mean()) / noise.std()
    return standardised


def _defocus(view: Pixels, rng: Generator) -> Pixels:
    return blur(view, rng.uniform(2.8, 8))


def _motion(view: Pixels, rng: Generator) -> Pixels:
    reach = int(rng.integers(9, 26))
    angle = rng.uniform(0, np.pi)
    across, down = reach * np.cos(angle), reach * np.sin(angle)
    path = Image.new("L", (2 * reach + 1, 2 * reach + 1))
    ImageDraw.Draw(path).line((reach - across, reach - down, reach + across, reach + down), 1)
    kernel = np.asarray(path, np.float32)[..., None]
    padded = np.pad(view, ((reach, reach), (reach, reach), (0, 0)), mode="reflect")
    smeared = signal.fftconvolve(padded, kernel / kernel.sum(), mode="valid", axes=(0, 1))
    return blur(smeared, rng.uniform(0.8, 2))


def _wall_contact(view: Pixels, rng: Generator) -> Pixels:
    wall = blur(close_up(view, rng.uniform(0.12, 0.3), rng), rng.uniform(1, 4))
    return _with_highlights(_lit_from_nearby(wall, rng), rng)


def _red_out(view: Pixels, rng: Generator) -> Pixels:
    wall = _lit_from_nearby(blur(close_up(view, rng.uniform(0.05, 0.2), rng), 5), rng)
    # Light that has passed through tissue keeps its red and loses blue first.
    green = rng.uniform(0.15, 0.6)
    colour = rng.uniform(0.55, 1) * np.array([1, green, green * rng.uniform(0.2, 0.9)])
    shading = (grey(wall) / grey(wall).mean()) ** np.array([0.7, 1.4, 1.6])
    return mix(wall, colour * shading, rng.uniform(0.6, 1))


def _fold_over_lens(view: Pixels, rng: Generator) -> Pixels:
    """Most of the picture is a fold too near to focus on; the rest is dim and blurred."""
    x, y = grid()
    edge = ramp(rng) + rng.uniform(-0.4, 0.4) * (x * x + y * y) + rng.uniform(0.3, 0.8)
    fold = _red_out(view, rng) if rng.random() < 0.5 else _wall_contact(view, rng)
    behind = blur(view, rng.uniform(1.5, 5)) * rng.uniform(0.35, 0.9)
    return mix(behind, fold, 0.5 + edge / rng.uniform(0.08, 0.4))


def _white_out(view: Pixels, rng: Generator) -> Pixels:
    wall = _wall_contact(view, rng)
    return np.clip(wall * rng.uniform(0.9, 1.5) / float(grey(wall).mean()), 0, 1)


def _dark_wall(view: Pixels, rng: Generator) -> Pixels:
    wall = _wall_contact(view, rng)
    return wall * rng.uniform(0.05, 0.2) / float(grey(wall).mean())


def _murky_water(view: Pixels, rng: Generator) -> Pixels:
    murk = rng.uniform(0.45, 0.85) * np.array([1, rng.uniform(0.7, 0.95), rng.uniform(0.15, 0.7)])
    veiled = mix(blur(view, rng.uniform(2, 6)), murk, rng.uniform(0.35, 0.7) + 0.25 * ramp(rng))
    return _with_highlights(veiled, rng)


def close_up(view: Pixels, share: float, rng: Generator) -> Pixels:
    """A lit square of the view, blown up to fill the picture."""
    side = round(share * SIZE)
    squares = [view[y : y + side, x : x + side] for y, x in rng.integers(0, SIZE - side, (3, 2))]
    return from_image(to_image(max(squares, key=lambda square: float(np.quantile(square, 0.2)))))


def _lit_from_nearby(wall: Pixels, rng: Generator) -> Pixels:
    x, y = grid()
    falloff = rng.uniform(0, 0.5) * ramp(rng) - rng.uniform(0, 0.4) * (x * x + y * y)
    lit: Pixels = wall * np.exp(falloff)
    return lit * rng.uniform(0.4, 0.7) / (float(grey(lit).mean()) + 0.01)


def _with_highlights(wall: Pixels, rng: Generator) -> Pixels:
    """A wet wall glints even when none of its texture can be seen."""
    if rng.random() < 0.4:
        return wall
    glints = Image.new("RGB", (SIZE, SIZE))
    centre = rng.uniform(50, SIZE - 50, 2)
    for x, y in rng.normal(centre, rng.uniform(8, 35), (rng.integers(1, 14), 2)):
        across, down = rng.uniform(1, 6, 2)
        ImageDraw.Draw(glints).ellipse((x - across, y - down, x + across, y + down), "white")
    return mix(wall, np.ones(3), 1.3 * blur(from_image(glints), rng.uniform(0.7, 2.5)))


# Each way's share of the poor views, and how it is made.
POOR_VIEWS: dict[str, tuple[float, Callable[[Pixels, Generator], Pixels]]] = {
    "defocus": (0.17, _defocus),
    "motion": (0.17, _motion),
    "wall contact": (0.22, _wall_contact),
    "red-out": (0.14, _red_out),
    "fold over the lens": (0.12, _fold_over_lens),
    "white-out": (0.05, _white_out),
    "dark wall": (0.05, _dark_wall),
    "murky water": (0.08, _murky_water),
}
