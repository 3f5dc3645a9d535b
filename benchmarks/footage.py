"""A long recording for benchmarks, made by repeating a short one."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Colorspace
from PIL import Image, ImageDraw, ImageFilter, ImageFont

_LOOP_S = 20
_BITS_A_PIXEL = 0.19  # 12 Mbit/s at 1080p30
_WALL = 1024


def write_recording(
    path: Path,
    seconds: int,
    size: tuple[int, int],
    rate: int,
    clip: Path | None,
    keyframe_s: int = 1,
) -> None:
    """H.264 of an octagon of `clip`, or of a drawn colon, beside text."""
    # In a process of its own: a child's peak memory starts from that of its parent.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(_write_repeated, path, seconds, size, rate, clip, keyframe_s).result()


def _write_repeated(
    path: Path, seconds: int, size: tuple[int, int], rate: int, clip: Path | None, keyframe_s: int
) -> None:
    loop = path.with_name("loop-" + path.name)
    pictures = _clip_pictures(clip) if clip else _drawn_pictures(rate)
    loop_s = min(seconds, _LOOP_S)
    _encode(loop, itertools.islice(pictures, loop_s * rate), size, rate, keyframe_s)
    with av.open(str(path), "w") as out:
        copy = None
        for start_s in range(0, seconds, loop_s):
            with av.open(str(loop)) as source:
                copy = copy or out.add_stream_from_template(source.streams.video[0])
                count = min(loop_s, seconds - start_s) * rate
                for packet in itertools.islice(source.demux(video=0), count):
                    assert packet.pts is not None
                    assert packet.dts is not None
                    shift = int(start_s / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = copy
                    out.mux(packet)
    loop.unlink()


def _encode(
    path: Path, pictures: Iterator[Image.Image], size: tuple[int, int], rate: int, keyframe_s: int
) -> None:
    width, height = size
    view = height * 5 // 4, height
    octagon = Image.new("1", view)
    ImageDraw.Draw(octagon).regular_polygon((view[0] / 2, height / 2, 0.68 * height), 8, fill=1)
    screen = Image.new("RGB", size)
    font = ImageFont.load_default(height // 30)
    ImageDraw.Draw(screen).text((height // 36, height // 12), "TEST PATIENT", "white", font)
    options = {"preset": "veryfast", "g": str(rate * keyframe_s), "sc_threshold": "0", "bf": "2"}
    random = np.random.default_rng(0)
    # Sensor noise makes the file as costly to decode as a real one.
    noise = random.integers(0, 6, (2 * height, width), dtype=np.uint8)
    with av.open(str(path), "w") as out:
        stream = out.add_stream("libx264", rate, options)
        stream.width, stream.height = size
        stream.codec_context.colorspace = Colorspace.ITU601  # as the pictures are converted
        stream.bit_rate = round(_BITS_A_PIXEL * width * height * rate)
        for number, picture in enumerate(pictures):
            screen.paste(picture.resize(view), (width - view[0] - height // 54, 0), octagon)
            planes = av.VideoFrame.from_ndarray(np.asarray(screen)).to_ndarray(format="yuv420p")
            planes = planes.astype(np.uint8)
            planes[:height] += noise[random.integers(height) :][:height]
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            frame.pts, frame.time_base = number, Fraction(1, rate)
            out.mux(stream.encode(frame))
        out.mux(stream.encode(None))


def _clip_pictures(clip: Path) -> Iterator[Image.Image]:
    while True:
        with av.open(str(clip)) as container:
            for frame in container.decode(video=0):
                yield Image.fromarray(frame.to_ndarray(format="rgb24"))


def _drawn_pictures(rate: int) -> Iterator[Image.Image]:
    wall = _draw_colon()
    for number in itertools.count():
        turn = 2 * np.pi * number / (rate * _LOOP_S)
        x, y = _WALL * (0.15 + 0.14 * np.sin([3 * turn, 2 * turn + 1]))
        yield wall.crop((x, y, x + 0.7 * _WALL, y + 0.7 * _WALL))


def _draw_colon() -> Image.Image:
    """Folds that darken towards a lumen, with vessels and highlights."""
    random = np.random.default_rng(0)

    def ripples(cells: int) -> np.ndarray:
        grid = Image.fromarray(random.normal(size=(cells, cells)).astype(np.float32))
        return np.asarray(grid.resize((_WALL, _WALL), Image.Resampling.BICUBIC))

    radius = np.hypot(*(np.indices((_WALL, _WALL)) / _WALL - 0.5)) * (1 + 0.12 * ripples(4))
    phase = (2.2 * np.log(radius + 0.02)) % 1
    folds = np.minimum(phase / 0.7, (1 - phase) / 0.3)
    light = np.clip(3.2 * radius, 0.08, 1) * (1 - 0.4 * folds)
    light *= 1 + 0.05 * ripples(12) + 0.02 * ripples(60)
    vessels = np.exp(-((ripples(18) + 0.4 * ripples(70)) ** 2) / 0.02)
    vessels *= np.clip(ripples(8) + 0.5, 0, 1)
    tint = ripples(7)[..., None] * (0, 6, 6) - vessels[..., None] * (9, 18, 13)
    colour = light[..., None] * np.add((235, 150, 115), tint)
    colour[(ripples(150) > 1.7) & (ripples(10) > 0.5) & (radius > 0.12)] = 255
    picture = Image.fromarray(np.clip(colour, 0, 255).astype(np.uint8))
    return picture.filter(ImageFilter.GaussianBlur(4))
