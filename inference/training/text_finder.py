"""Fitting the text finder, on pictures that are made as it goes.

Each is a piece of tissue with made-up text on it, and with things that only look like text.
"""

import string
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps, ImageStat
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from inference.datasets.hyperkvasir import CREDIT, read_view
from inference.machine import cpu_has
from inference.pictures.printed_text import CELL, LAYERS, TextFinder
from inference.pictures.review_copies import decode_jpeg, encode_jpeg
from inference.video.scaling import Picture

_BATCH = 24
_LEARNING_RATE, _WEIGHT_DECAY = 6e-3, 0.03
# Nearly all tissue is plainly no text, so the few cells that are mistaken count again.
_HARDEST_SHARE, _HARDEST_WEIGHT = 0.01, 0.15
_MEASURED = 1000  # pictures, for the reach of each channel


def fit_text_finder(
    stills: Sequence[Path],
    fonts: Sequence[Path],
    *,
    name: str,
    steps: int,
    seed: int,
    track: Callable[[range], Iterable[int]] = iter,
) -> TextFinder:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    views, lines = [_textless_view(path) for path in stills], _draw_lines(fonts, 2 * steps, rng)
    network = _Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps, pct_start=0.1)
    bfloat16 = cpu_has("avx512_bf16", "amx_bf16")
    for _ in track(range(steps)):
        made = [_printed_picture(views[at], lines, rng) for at in rng.choice(len(views), _BATCH)]
        pictures, where = (
            torch.from_numpy(np.stack(each)) / 255 for each in zip(*made, strict=True)
        )
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            logits = network(pictures.permute(0, 3, 1, 2))
        optimiser.zero_grad()
        _loss(logits.float(), where[:, None]).backward()
        optimiser.step()
        schedule.step()
    layers: Iterable[Any] = zip(network.eval().convolutions, network.norms, strict=True)
    fused = [fuse_conv_bn_eval(convolution, norm) for convolution, norm in layers]
    samples = [
        _printed_picture(views[at], lines, rng)
        for at in rng.choice(len(views), min(steps, _MEASURED))
    ]
    return TextFinder(
        name=name,
        fitted_on={
            "data": CREDIT,
            "stills": len(stills),
            "fonts": len(fonts),
            "pictures": steps * _BATCH,
            "seed": seed,
        },
        kernels=_flat(each.weight for each in fused),
        biases=_flat(each.bias for each in fused),
        reaches=_reaches(fused, [picture for picture, _ in samples]),
        answer=_flat(network.answer.parameters()),
    )


class _Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(*layer[:4], layer.padding, layer.dilation, bias=False) for layer in LAYERS
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(layer.outputs) for layer in LAYERS)
        self.answer = nn.Conv2d(LAYERS[-1].outputs, 1, 1)

    def forward(self, planes: Tensor) -> Tensor:
        for layer, convolve, norm in zip(LAYERS, self.convolutions, self.norms, strict=True):
            mixed = functional.relu(norm(convolve(planes)), inplace=True)
            planes = planes + mixed if layer.adds else mixed
        logits: Tensor = self.answer(planes)
        return logits


@torch.no_grad()
def _reaches(convolutions: Sequence[nn.Module], pictures: Iterable[Picture]) -> NDArray[np.float32]:
    highest = [torch.zeros(layer.inputs) for layer in LAYERS]
    for picture in pictures:
        planes = torch.tensor(picture).permute(2, 0, 1) / 255
        for number, (layer, convolve) in enumerate(zip(LAYERS, convolutions, strict=True)):
            highest[number] = torch.maximum(highest[number], planes.amax((1, 2)))
            mixed = functional.relu(convolve(planes))
            planes = planes + mixed if layer.adds else mixed
    return _flat(highest)


def _textless_view(still: Path) -> Image.Image:
    """HyperKvasir's own text reaches a little way into the left and the bottom of some views."""
    view = read_view(still)
    return view.crop((0.15 * view.width, 0, view.width, 0.88 * view.height))


def _loss(logits: Tensor, where: Tensor) -> Tensor:
    covered = (2 * functional.avg_pool2d(where, CELL)).clamp(max=1)
    losses = functional.binary_cross_entropy_with_logits(logits, covered, reduction="none")
    clear = losses[functional.max_pool2d(covered, 3, 1, 1) == 0]
    hardest = clear.topk(round(_HARDEST_SHARE * len(clear))).values
    return (losses * (1 + 2 * covered)).mean() + _HARDEST_WEIGHT * hardest.mean()


def _flat(tensors: Iterable[Tensor]) -> NDArray[np.float32]:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors]).numpy()


_SIDE = 160

_Colour = tuple[int, ...]

# Font sizes in pixels. Nothing smaller can be read.
_SMALLEST_FONT, _LARGEST_FONT = 6, 72
_SCRIPTS = [
    "".join(map(chr, range(first, last + 1)))
    for first, last in [
        (0xC0, 0xFF),  # accented Latin
        (0x3B1, 0x3C9),  # Greek
        (0x410, 0x44F),  # Cyrillic
        (0x5D0, 0x5EA),  # Hebrew
        (0x627, 0x63A),  # Arabic
        (0x905, 0x939),  # Devanagari
        (0xE01, 0xE2E),  # Thai
        (0x3042, 0x3093),  # hiragana
        (0x4E00, 0x6FFF),  # Chinese
        (0xAC00, 0xB7FF),  # hangul
    ]
]
_USUAL_INKS = [
    (255, 255, 255),
    (0, 0, 0),
    (255, 255, 0),
    (0, 255, 0),
    (0, 255, 255),
    (255, 0, 0),
    (0, 0, 255),
    (160, 160, 160),
    (255, 165, 0),
    (255, 192, 203),
]
# Levels out of 255. Text that cannot be seen would teach the finder to guess.
_LEAST_CONTRAST = 11


def _draw_lines(fonts: Sequence[Path], count: int, rng: np.random.Generator) -> list[Image.Image]:
    """The ink of `count` lines, from 0 to 255, each cut to its letters."""
    scripts = {font: _scripts_of(font) for font in fonts}
    lines: list[Image.Image] = []
    while len(lines) < count:
        path = fonts[int(rng.integers(len(fonts)))]
        size = _SMALLEST_FONT * (_LARGEST_FONT / _SMALLEST_FONT) ** rng.beta(1.1, 1.7)
        # Recorders print at their own size, and the picture is resized afterwards.
        scale = rng.uniform(0.8, 2.5)
        font = ImageFont.truetype(path, max(size * scale, 9))
        letters = [*_letters_of(scripts[path], rng)]
        text = " ".join(_word(letters, rng) for _ in range(rng.integers(1, 4)))
        left, top, right, bottom = font.getbbox(text)
        ink = Image.new("L", (int(right - left) + 1, int(bottom - top) + 1))
        pen = ImageDraw.Draw(ink)
        pen.fontmode = "1" if rng.random() < 0.2 else "L"
        pen.text((-left, -top), text, 255, font)
        shrink = size / font.size
        width, height = ink.width * shrink * rng.uniform(0.75, 1.3), ink.height * shrink
        if ink.getbbox() and min(width, height) >= 5:
            lines.append(ink.resize((round(width), round(height)), Image.Resampling.BICUBIC))
    return lines


def _scripts_of(path: Path) -> list[str]:
    font = ImageFont.truetype(path, 16)
    absent = bytes(font.getmask("\U0010fffd"))
    return [script for script in _SCRIPTS if bytes(font.getmask(script[0])) != absent]


def _letters_of(scripts: list[str], rng: np.random.Generator) -> str:
    if scripts and rng.random() < 0.3:
        return scripts[int(rng.integers(len(scripts), size=2).max())]
    return string.ascii_lowercase + "aeiou" * 2


def _word(letters: list[str], rng: np.random.Generator) -> str:
    if rng.random() < 0.3:
        numbers = (str(rng.integers(10 ** rng.integers(2, 6))) for _ in range(rng.integers(1, 4)))
        return "-/.:"[rng.integers(4)].join(numbers).zfill(2)
    word = "".join(letters[at] for at in rng.integers(len(letters), size=rng.integers(2, 10)))
    cased = (word.upper(), word.upper(), word.title(), word.title(), word)[rng.integers(5)]
    return cased + ("", "", "", ",", ":")[rng.integers(5)]


def _printed_picture(
    view: Image.Image, lines: Sequence[Image.Image], rng: np.random.Generator
) -> tuple[Picture, NDArray[np.uint8]]:
    """A (_SIDE, _SIDE, 3) piece of `view`, and 255 wherever a line of text was put on it."""
    picture = _tissue(view, rng)
    if rng.random() < 0.2:
        _draw_instrument(picture, rng)
    if rng.random() < 0.15:
        _draw_highlights(picture, rng)
    if rng.random() < 0.3:
        _draw_surround(picture, rng)
    where = Image.new("L", picture.size)
    for _ in range(rng.choice(4, p=[0.4, 0.3, 0.2, 0.1])):
        _print(picture, where, lines[int(rng.integers(len(lines)))], rng)
    return _recorded(picture, rng), np.asarray(where)


def _tissue(view: Image.Image, rng: np.random.Generator) -> Image.Image:
    side = min(_SIDE * rng.uniform(0.45, 1.5), *view.size)
    left, top = rng.uniform(0, view.width - side), rng.uniform(0, view.height - side)
    piece = view.resize(
        (_SIDE, _SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side)
    )
    piece = piece.transpose(Image.Transpose(int(rng.integers(7))))
    # Other video processors, narrow-band light and dyes.
    spread = 0.45 if rng.random() < 0.2 else 0.12
    gains = np.exp(rng.normal(0, spread, (3, 1)) + rng.normal(0, 0.15))
    if rng.random() < 0.12:
        gains *= rng.uniform(0.15, 0.5)  # the depth of the lumen
    curves = 255 * gains * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.25))
    piece = piece.point(curves.clip(0, 255).astype(int).ravel().tolist())
    if rng.random() < 0.35:
        piece = ImageEnhance.Sharpness(piece).enhance(rng.uniform(1.5, 6))
    return piece


def _draw_instrument(picture: Image.Image, rng: np.random.Generator) -> None:
    """A banded sheath, and a loop of wire."""
    layer = Image.new("RGBA", (2 * _SIDE, 2 * _SIDE))
    pen, width = ImageDraw.Draw(layer), int(rng.integers(12, 90))
    along, colours = 0, [_any_colour(rng), _grey(rng)]
    tip, left = rng.integers(_SIDE // 2, 2 * _SIDE), int(rng.integers(_SIDE // 2, _SIDE))
    while along < tip:
        length = int(rng.integers(6, 120))
        pen.rectangle((left, along, left + width, along + length), colours[0])
        along, colours = along + length, colours[::-1]
    pen.line((left + width / 3, 0, left + width / 3, along), _grey(rng), int(rng.integers(1, 7)))
    if rng.random() < 0.6:
        across, down = rng.uniform(20, 140, 2)
        loop = left - across, along, left + width + across, along + 2 * down
        pen.ellipse(loop, outline=_grey(rng), width=int(rng.integers(2, 8)))
    layer = layer.rotate(rng.uniform(0, 360)).reduce(2)
    picture.paste(layer, mask=layer)


def _draw_highlights(picture: Image.Image, rng: np.random.Generator) -> None:
    """A wet fold's row of glints, sharper than the reduced stills have them."""
    glints = Image.new("L", (2 * _SIDE, 2 * _SIDE))
    pen, size = ImageDraw.Draw(glints), rng.uniform(1.5, 7)
    place, step = rng.uniform(0, 2 * _SIDE, 2), rng.normal(0, 1.5 * size, 2)
    smear = rng.normal(0, rng.choice([1, 8]), 2)
    for _ in range(rng.integers(4, 40)):
        place = place + step + rng.normal(0, 2 * size, 2)
        path = place + np.cumsum(smear + rng.normal(0, size / 2, (3, 2)), axis=0)
        pen.line(path.ravel().tolist(), 255, max(round(rng.exponential(size)), 1), "curve")
    glints = glints.reduce(2).filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1)))
    picture.paste((255, 255, 255), mask=glints.point(lambda level: min(2 * level, 255)))


def _draw_surround(picture: Image.Image, rng: np.random.Generator) -> None:
    """A piece of the border, an inset, or a bar where text has been blanked already."""
    pen = ImageDraw.Draw(picture)
    colour = (0, 0, 0) if rng.random() < 0.75 else _any_colour(rng)
    if rng.random() < 0.5:
        angle = rng.integers(8) * np.pi / 4
        centre = _SIDE / 2 + rng.uniform(300, 370) * np.array([np.cos(angle), np.sin(angle)])
        pen.regular_polygon((*centre, 424), 4, -np.degrees(angle), colour)
        return
    for _ in range(rng.integers(1, 4)):
        left, top = rng.uniform(-20, _SIDE, 2)
        pen.rectangle((left, top, left + rng.uniform(8, 150), top + rng.uniform(8, 50)), colour)


def _print(
    picture: Image.Image, where: Image.Image, line: Image.Image, rng: np.random.Generator
) -> None:
    ink = ImageOps.expand(line, 2)
    if turned := rng.random() < 0.16:
        angle = rng.choice([90, 270, rng.uniform(-70, 70)], p=[0.15, 0.15, 0.7])
        ink = ink.rotate(angle, Image.Resampling.BILINEAR, expand=True)
        shape = Image.new("L", (line.width + 4, line.height + 4), 255).rotate(angle, expand=True)
    else:
        shape = Image.new("L", ink.size, 255)
    # Part of it may lie outside, but never so much that no letter is left.
    x = int(rng.integers(min(2 * line.height, ink.width) - ink.width, _SIDE - line.height // 2))
    y = int(rng.integers(-line.height // 4, max(_SIDE - 3 * line.height // 4, 1)))
    if turned:
        x, y = (int((_SIDE - side) / 2 + rng.uniform(-40, 40)) for side in ink.size)
    box = max(x, 0), max(y, 0), min(x + ink.width, _SIDE), min(y + ink.height, _SIDE)
    if where.crop(box).getbbox():
        return
    style = rng.random()
    if style < 0.12:
        shade = int(rng.integers(90, 256))
        picture.paste(_ink_colour(rng), (x, y), shape.point(lambda level: level * shade // 255))
    under = np.array(ImageStat.Stat(picture.crop(box)).mean)
    while True:
        colour = _ink_colour(rng)
        opacity = rng.uniform(0.15, 1) if rng.random() < 0.4 else 1
        red, green, blue = opacity * (colour - under)
        luma = 0.3 * red + 0.59 * green + 0.11 * blue
        # Colour is stored more coarsely than brightness.
        if max(abs(luma), abs(red - luma) / 3, abs(blue - luma) / 3) >= _LEAST_CONTRAST:
            break
    edging = (0, 0, 0) if sum(colour) > 200 else (255, 255, 255)
    if 0.12 <= style < 0.3:
        around = [(-1, -1), (-1, 1), (1, -1), (1, 1)] if style < 0.22 else [(1, 1)]
        for across, down in around:
            picture.paste(edging, (x + across, y + down), ink)
    picture.paste(colour, (x, y), ink.point((np.arange(256) * opacity).astype(int).tolist()))
    where.paste(255, (x, y), shape)
    if not turned and rng.random() < 0.1:
        # The view's rim, or a bar, may cut a line lengthwise. The rest can still be read.
        cut, beyond = y + ink.height * rng.uniform(0.35, 0.65), rng.choice([-1, 1]) * _SIDE / 4
        for layer in (picture, where):
            rows = sorted((cut, cut + beyond))
            ImageDraw.Draw(layer).rectangle((0, rows[0], _SIDE, rows[1]), "black")


def _ink_colour(rng: np.random.Generator) -> _Colour:
    drawn = rng.random()
    if drawn < 0.3:
        return (255, 255, 255)
    return _USUAL_INKS[rng.integers(len(_USUAL_INKS))] if drawn < 0.65 else _any_colour(rng)


def _any_colour(rng: np.random.Generator) -> _Colour:
    return tuple(rng.integers(256, size=3).tolist())


def _grey(rng: np.random.Generator) -> _Colour:
    return (int(rng.integers(30, 256)),) * 3


def _recorded(picture: Image.Image, rng: np.random.Generator) -> Picture:
    if rng.random() < 0.2:
        picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.9)))
    if rng.random() < 0.2:
        noise = rng.standard_normal((_SIDE, _SIDE, 1), np.float32) * rng.uniform(1, 10)
        picture = Image.fromarray((np.asarray(picture) + noise).clip(0, 255).astype(np.uint8))
    return decode_jpeg(encode_jpeg(np.asarray(picture), quality=int(rng.integers(35, 98))))
