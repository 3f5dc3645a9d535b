"""Small, invented recordings, saved the ways that recorders save them."""

import io
from fractions import Fraction
from functools import cache
from unittest.mock import patch

import av
import numpy as np
import pydicom
from PIL import Image, ImageDraw, ImageFont
from pydicom.encaps import encapsulate, itemize_fragment

from inference.encoder_id import EncoderId
from inference.extract import extract_features

RATE = 10
SIZE = (160, 128)
PATIENT = "TEST PATIENT 1950-01-01"
_WALL = 512


@cache
def _wall(seed):
    def ripples(cells):
        grid = np.random.default_rng([seed, cells]).normal(size=(cells, cells)).astype(np.float32)
        return np.asarray(Image.fromarray(grid).resize((_WALL, _WALL), Image.Resampling.BICUBIC))

    light = 0.72 + 0.16 * ripples(9) + 0.04 * ripples(40)
    return Image.fromarray(np.clip(light[..., None] * (235, 140, 110), 40, 255).astype(np.uint8))


def tissue(t_s, size=SIZE, *, seed=0, corners=True):
    """A pink wall that drifts past, seen through an octagon."""
    x, y = 128 + 120 * np.sin(0.61 * t_s), 128 + 120 * np.cos(0.37 * t_s)
    picture = _wall(seed).resize(size, Image.Resampling.BILINEAR, (x, y, x + 256, y + 256))
    if corners:
        draw, cut = ImageDraw.Draw(picture), min(size) // 4
        for corner_x, across in ((0, cut), (size[0], -cut)):
            for corner_y, down in ((0, cut), (size[1], -cut)):
                tips = (corner_x + across, corner_y), (corner_x, corner_y + down)
                draw.polygon([(corner_x, corner_y), *tips], fill="black")
    return picture


def room(t_s, size=SIZE):
    """What stands for the outside of the body: the same scene in blue."""
    return Image.merge("RGB", tissue(t_s, size, seed=1).split()[::-1])


def print_on(picture, place, text=PATIENT, height=14, colour="white"):
    ImageDraw.Draw(picture).text(place, text, colour, ImageFont.load_default(height))
    return picture


def on_screen(picture, screen, place, background="black"):
    whole = Image.new("RGB", screen, background)
    whole.paste(picture, place)
    return whole


def write_video(
    path,
    scene=tissue,
    seconds=8,
    *,
    rate=RATE,
    codec="libx264",
    pix_fmt="yuv420p",
    container=None,
    options=None,
    container_options=None,
    keep=lambda t_s: True,
    restamp=None,
    sound=False,
    title=None,
    created=None,
    **tags,
):
    """Encode `scene(t_s)`. `restamp` maps true to written time; `tags` go on the encoder."""
    defaults = {
        "libx264": {"preset": "veryfast", "crf": "18", "g": str(rate), "threads": "1"},
        "libx265": {"preset": "ultrafast", "crf": "18", "x265-params": "log-level=none"},
        "libvpx": {"deadline": "realtime"},
    }
    with av.open(str(path), "w", container, container_options=container_options or {}) as out:
        if title:
            out.metadata["title"] = title
        if created:
            out.metadata["creation_time"] = created
        stream = out.add_stream(codec, rate, defaults.get(codec, {}) | (options or {}))
        stream.width, stream.height = scene(0).size
        stream.pix_fmt = pix_fmt
        if codec not in ("libx264", "libx265"):
            stream.bit_rate = 2_000_000
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        silence = out.add_stream("aac", 8000, layout="mono") if sound else None

        def mux(packets):
            for packet in packets:
                if restamp:
                    shift = restamp(float(packet.dts * packet.time_base)) / packet.time_base
                    packet.pts, packet.dts = packet.pts - packet.dts + round(shift), round(shift)
                out.mux(packet)

        for number in range(round(seconds * rate)):
            if keep(number / rate):
                frame = av.VideoFrame.from_image(scene(number / rate)).reformat(
                    format=pix_fmt,
                    dst_colorspace="ITU709" if tags.get("colorspace") == 1 else "ITU601",
                    dst_color_range=tags.get("color_range", 2 if "yuvj" in pix_fmt else 1),
                )
                frame.pts, frame.time_base = number, Fraction(1, rate)
                mux(stream.encode(frame))
        mux(stream.encode(None))
        if silence:
            _write_silence(out, silence, seconds)
    return path


def write_sound(path):
    with av.open(str(path), "w") as out:
        _write_silence(out, out.add_stream("aac", 8000, layout="mono"), 1)
    return path


def _write_silence(out, stream, seconds):
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = 8000, 0
    out.mux(stream.encode(frame) + stream.encode(None))


def jpeg(picture, **options):
    data = io.BytesIO()
    picture.save(data, "JPEG", quality=92, **options)
    return data.getvalue()


def write_dicom(path, syntax, *, stream=None, frames=None, fragments=1, implicit_vr=False, **tags):
    """Video Endoscopic Image Storage of one compressed `stream`, or of `frames`."""
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SOPClassUID = pydicom.uid.VideoEndoscopicImageStorage
    dataset.SOPInstanceUID = pydicom.uid.generate_uid()
    dataset.PatientName = PATIENT
    dataset.update(tags)
    if frames:
        dataset.NumberOfFrames = len(frames)
        compressed = syntax.is_compressed
        dataset.PixelData = encapsulate(frames, fragments) if compressed else b"".join(frames)
    else:
        stream += bytes(len(stream) % 2)
        each = 2 * -(-len(stream) // (2 * fragments))
        pieces = [b"", *(stream[start : start + each] for start in range(0, len(stream), each))]
        dataset.PixelData = b"".join(map(itemize_fragment, pieces))
    dataset["PixelData"].VR = "OB"
    dataset.save_as(path, enforce_file_format=True)
    if implicit_vr:
        forced = {"implicit_vr": True, "little_endian": True, "force_encoding": True}
        pydicom.dcmwrite(path, pydicom.dcmread(path), **forced)
    return path


def zero_out(path, start_s, end_s):
    """Makes a hole in a video of 20 seconds."""
    with av.open(str(path)) as container:
        places = [p.pos for p in container.demux(video=0) if p.size and p.pos is not None]
    start, end = (places[round(t_s / 20 * len(places))] + 20 for t_s in (start_s, end_s))
    data = bytearray(path.read_bytes())
    data[start:end] = bytes(end - start)
    path.write_bytes(data)


def read_video(path):
    """Every frame as (time, RGB array)."""
    with av.open(str(path)) as container:
        return [(f.time, f.to_ndarray(format="rgb24")) for f in container.decode(video=0)]


class ThumbnailEncoder:
    """Embeds a picture as its own thumbnail, so that tests can tell which moment was sampled."""

    id = EncoderId("thumbnail", "0" * 64, 1)
    size = 224
    batch_size = 4

    def embed(self, pictures):
        thumbnails = [np.asarray(Image.fromarray(picture).reduce(28)) for picture in pictures]
        rows = np.reshape(thumbnails, (len(pictures), -1)).astype(np.float32) + 1
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class RednessHead:
    """An in-body head for ThumbnailEncoder: pink is inside, and blue is outside."""

    def score(self, embedding, cues):
        colour = embedding.reshape(len(embedding), -1, 3).mean(axis=1)
        return 10 * (colour[:, 0] - colour[:, 2]) / colour.sum(axis=1)

    def doubt(self, embedding, cues, in_body):
        return None


def extract(path, **arguments):
    """extract_features with the cheap encoder and head above."""
    with patch("inference.extract.load_in_body_head", RednessHead):
        return extract_features(path, ThumbnailEncoder(), **arguments)


def distance_from(features, moments_s):
    """For each sample, how unlike it is to `tissue` at the matching moment. Under 0.03 is alike."""
    pictures = np.stack([tissue(t_s, (224, 224)) for t_s in moments_s])

    def middle(rows):
        inner = rows.astype(np.float32).reshape(len(rows), 8, 8, 3)[:, 2:6, 2:6]
        inner = inner.reshape(len(rows), -1) + 1e-9
        return inner / np.linalg.norm(inner, axis=1, keepdims=True)

    expected = middle(ThumbnailEncoder().embed(pictures))
    return np.linalg.norm(middle(features.embedding) - expected, axis=1)
