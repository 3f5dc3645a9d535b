import io

import av
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.pixels.encoders import RLELosslessEncoder

from inference.errors import RefusedInputError
from inference.features import save_features
from inference.video.recording import probe
from tests.recordings import distance_from, extract, jpeg, tissue, write_dicom, write_video

FRAMES = [jpeg(tissue(number / 5)) for number in range(30)]
INTERLEAVED_BY_SAMPLE = bytes.fromhex("ffd8 fff70002 ffda000c 03 010002000300 00 02 00")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("syntax", "name", "arguments", "fragments"),
    [
        (uid.MPEG4HP41, "a.mp4", {}, 1),
        (uid.MPEG4HP41F, "a.mp4", {}, 7),
        (uid.MPEG4HP41, "a.h264", {"rate": 25}, 1),
        (uid.HEVCMP51, "a.ts", {"codec": "libx265"}, 3),
        (uid.MPEG2MPML, "a.mpg", {"codec": "mpeg2video", "rate": 25}, 1),
        (uid.MPEG2MPMLF, "a.m2v", {"codec": "mpeg2video", "rate": 25}, 40),
    ],
)
def test_a_stream_in_one_fragment_or_many(tmp_path, syntax, name, arguments, fragments):
    stream = write_video(tmp_path / name, seconds=6, **arguments).read_bytes()
    path = write_dicom(tmp_path / "d", syntax, stream=stream, fragments=fragments, CineRate=25)

    features = extract(path, review_copy=tmp_path / "review.mp4")

    assert (features.duration_s, features.warnings) == (pytest.approx(6, abs=0.05), ())
    assert distance_from(features, features.t_s).max() < 0.02
    save_features(features, tmp_path / "features")
    for made in ("features", "review.mp4"):
        assert b"PATIENT" not in (tmp_path / made).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fragments", "timing"),
    [(1, {"FrameTime": 200}), (3, {"CineRate": 5}), (1, {"FrameTimeVector": [0] + [200] * 29})],
)
def test_jpeg_frames(tmp_path, fragments, timing):
    path = tmp_path / "d"
    write_dicom(path, uid.JPEGBaseline8Bit, frames=FRAMES, fragments=fragments, **timing)
    features = extract(path)
    assert (features.duration_s, features.warnings) == (pytest.approx(6), ())
    assert distance_from(features, features.t_s).max() < 0.02


def unmarked(data):
    """A JPEG with neither a segment nor names of components that tell its colours."""
    tables = data[data.index(b"\xff\xdb") :]
    tables = tables.replace(b"R\x11\0G\x11\0B\x11\0", b"\1\x11\0\2\x11\0\3\x11\0", 1)
    return data[:2] + tables.replace(b"\3R\0G\0B\0", b"\3\1\0\2\0\3\0", 1)


def ycbcr(picture):
    return Image.fromarray(np.asarray(picture.convert("YCbCr")))


def ycbcr_422(picture):
    pairs = np.asarray(ycbcr(picture)).reshape(-1, 6)
    return pairs[:, [0, 3, 1, 2]].tobytes()


def jpeg_2000(picture, **options):
    picture.save(data := io.BytesIO(), "JPEG2000", no_jp2=True, **options)
    return data.getvalue()


def jpeg_ls(picture):
    encoder = av.CodecContext.create("jpegls", "w")
    encoder.width, encoder.height, encoder.pix_fmt = *picture.size, "rgb24"
    return bytes([*encoder.encode(av.VideoFrame.from_image(picture)), *encoder.encode(None)][0])


def run_length(picture):
    return RLELosslessEncoder.encode(
        np.asarray(picture),
        rows=picture.height,
        columns=picture.width,
        samples_per_pixel=3,
        bits_allocated=8,
        bits_stored=8,
        pixel_representation=0,
        photometric_interpretation="RGB",
        planar_configuration=0,
        number_of_frames=1,
    )


JPEG, PLAIN = uid.JPEGBaseline8Bit, uid.ExplicitVRLittleEndian
STORED = {
    "RGB JPEG": (JPEG, "RGB", lambda p: jpeg(p, keep_rgb=True), {}),
    "RGB by its tag alone": (JPEG, "RGB", lambda p: unmarked(jpeg(p, keep_rgb=True)), {}),
    "YCbCr by its tag alone": (JPEG, "YBR_FULL", lambda p: unmarked(jpeg(p, subsampling=0)), {}),
    "JFIF tagged RGB": (JPEG, "RGB", lambda p: jpeg(p, subsampling=0), {}),
    "subsampled, tagged RGB": (JPEG, "RGB", lambda p: unmarked(jpeg(p, subsampling=1)), {}),
    "JPEG in implicit VR": (JPEG, "YBR_FULL_422", jpeg, {"implicit_vr": True}),
    "implicit VR": (uid.ImplicitVRLittleEndian, "RGB", Image.Image.tobytes, {}),
    "planes": (
        PLAIN,
        "RGB",
        lambda p: np.moveaxis(np.asarray(p), 2, 0).tobytes(),
        {"PlanarConfiguration": 1},
    ),
    "12 bits": (
        PLAIN,
        "RGB",
        lambda p: (np.asarray(p, "<u2") * 16).tobytes(),
        {"BitsAllocated": 16, "BitsStored": 12},
    ),
    "YCbCr": (PLAIN, "YBR_FULL", lambda p: ycbcr(p).tobytes(), {}),
    "YCbCr 4:2:2": (PLAIN, "YBR_FULL_422", ycbcr_422, {}),
    "run-length": (uid.RLELossless, "RGB", run_length, {}),
    "run-length YCbCr": (uid.RLELossless, "YBR_FULL", lambda p: run_length(ycbcr(p)), {}),
    "JPEG-LS": (uid.JPEGLSLossless, "RGB", jpeg_ls, {}),
    "JPEG-LS YCbCr": (uid.JPEGLSLossless, "YBR_FULL", lambda p: jpeg_ls(ycbcr(p)), {}),
    "JPEG 2000": (uid.JPEG2000Lossless, "YBR_RCT", lambda p: jpeg_2000(p, mct=1), {}),
    "JPEG 2000 YCbCr": (uid.JPEG2000Lossless, "YBR_FULL", lambda p: jpeg_2000(ycbcr(p)), {}),
}


@pytest.mark.slow
@pytest.mark.parametrize(("syntax", "colours", "encode", "more"), STORED.values(), ids=STORED)
def test_colours_are_the_same_however_frames_are_stored(tmp_path, syntax, colours, encode, more):
    tags = {"Rows": 128, "Columns": 160, "SamplesPerPixel": 3, "BitsAllocated": 8, **more}
    frames = [encode(tissue(t_s)) for t_s in range(4)]
    path = tmp_path / "d"
    write_dicom(path, syntax, frames=frames, CineRate=1, PhotometricInterpretation=colours, **tags)
    features = extract(path)
    assert (features.duration_s, features.warnings) == (4, ())
    assert distance_from(features, features.t_s).max() < 0.02


def test_a_pause_and_the_time_of_day(tmp_path):
    timing = {"FrameTimeVector": [0] + [200] * 14 + [90_200] + [200] * 14, "ContentTime": "090130"}
    features = extract(write_dicom(tmp_path / "d", JPEG, frames=FRAMES, **timing))
    assert [(round(pause.at_s), round(pause.length_s)) for pause in features.pauses] == [(3, 90)]
    assert features.recorder_times.time_of_day_s == 9 * 3600 + 90


def test_a_cut_file_is_read_as_far_as_it_goes(tmp_path):
    path = write_dicom(tmp_path / "d", uid.JPEGBaseline8Bit, frames=FRAMES, FrameTime=200)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert any("to 0:06 is missing" in warning for warning in extract(path).warnings)


@pytest.mark.parametrize(
    ("syntax", "content", "cause"),
    [
        (uid.JPEGBaseline8Bit, {"frames": FRAMES[:1], "CineRate": 5}, "single picture"),
        (uid.JPEGBaseline8Bit, {"frames": FRAMES}, "no frame rate"),
        (uid.JPEGBaseline8Bit, {"frames": [b"another codec"] * 9}, "cannot be read"),
        (uid.JPEGLSLossless, {"frames": [INTERLEAVED_BY_SAMPLE] * 9}, "cannot be read"),
        (uid.DeflatedExplicitVRLittleEndian, {"frames": FRAMES}, "cannot be read"),
        (uid.RLELossless, {"frames": FRAMES, "PhotometricInterpretation": "MONOCHROME2"}, "colour"),
        (uid.MPEG4HP41, {"stream": b"ffconcat version 1.0\nfile a.mp4\n"}, "playlist"),
    ],
)
def test_refusals(tmp_path, syntax, content, cause):
    with pytest.raises(RefusedInputError, match=cause):
        probe(write_dicom(tmp_path / "d", syntax, **content))


def test_a_header_that_is_cut_anywhere_is_refused(tmp_path):
    whole = write_dicom(
        tmp_path / "d", uid.JPEGBaseline8Bit, frames=FRAMES, CineRate=5
    ).read_bytes()
    for length in range(132, 700, 9):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(RefusedInputError, match="DICOM"):
            probe(tmp_path / "cut")
