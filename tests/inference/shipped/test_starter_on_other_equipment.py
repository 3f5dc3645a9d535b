"""The starter on real smear, and on one real inspection as simulated equipment shows it."""

from functools import cache

import av
import numpy as np
import pytest
from av.filter import Graph
from PIL import Image

from inference.quality.model import load_model
from inference.quality.score import score_procedure
from inference.quality.timeline import build_timeline
from inference.video.cues import measure_cues
from tests.inference.real_encoder import real_encoder
from tests.made_features import never_parked
from tests.made_units import features_from
from tests.shared_data import shared

pytestmark = pytest.mark.slow

STARTER = load_model()
# The filters that PyAV has, which lack the benchmark's eq and hqdn3d, and H.264's quantiser.
EQUIPMENT = {
    "low bit rate": ("null", 34),
    "soft optics": ("gblur=sigma=1.5", 18),
    "edge enhancement": ("unsharp=7:7:1.5", 18),
    "noise reduction": ("bilateral=sigmaS=2:sigmaR=0.02", 18),
    "noise": ("noise=alls=14:allf=t", 18),
    "low contrast": ("lutyuv=y=128+0.75*(val-128)", 18),
    "dark": ("lutyuv=y=255*(val/255)^(1/0.7)", 18),
    "cool white balance": ("colorchannelmixer=rr=0.85:gg=1.05:bb=1.1", 18),
}
PLAIN = "null", 18
# Seconds of the two inspection clips, one after the other, by their model-labelled stretches.
CLEAR, POOR = np.r_[1:7, 15:30, 33:36], np.r_[10:15, 39, 40]


@cache
def _inspection():
    frames = []
    for name in ("inspection-a.mp4", "inspection-b.mp4"):
        with av.open(str(shared(f"clips/{name}"))) as clip:
            frames += [frame for at, frame in enumerate(clip.decode(video=0)) if at % 25 == 0]
    return frames


def _recorded(frames, filters, quantiser):
    graph = Graph()
    source = graph.add("buffer", "video_size=420x288:pix_fmt=yuv420p:time_base=1/25")
    steps = f"{filters},format=yuv420p,crop=364:266:28:12".split(",")
    nodes = [graph.add(*step.split("=", 1)) for step in steps]
    graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.thread_count = 364, 266, "yuv420p", 1
    encoder.options = {"preset": "veryfast", "g": "1", "qp": str(quantiser)}
    packets = []
    for number, frame in enumerate(frames):
        graph.vpush(frame)
        filtered = graph.vpull()
        filtered.pts = number
        packets += encoder.encode(filtered)
    packets += [*encoder.encode(None), None]
    return [frame.to_image() for packet in packets for frame in decoder.decode(packet)]


def _measure(images):
    pictures = np.stack([image.resize((224, 224)) for image in images])
    return real_encoder().embed(pictures), measure_cues(pictures)


@cache
def _through(filters, quantiser):
    return _measure(_recorded(_inspection(), filters, quantiser))


def _timeline(measured, rows=slice(None)):
    """A second for each row. Rows may repeat, which must not be taken for a parked scope."""
    embedding, cues = measured
    cues = {name: column[rows] for name, column in cues.items()}
    parts = [features_from(embedding[rows], cues, STARTER.encoder)]
    return build_timeline(parts, STARTER, by_default=never_parked(parts))


def test_real_smear_rates_far_below_the_clear_frames_together_and_apart():
    with av.open(str(shared("sequences/07-fast-pull-back.mp4"))) as sequence:
        measured = _measure(frame.to_image() for frame in sequence.decode(video=0))
    together = _timeline(measured).q_frame
    clear, smeared = _timeline(measured, np.r_[0:7]).q, _timeline(measured, np.r_[9:18]).q
    assert min(*together[:7], *clear) > 0.9
    assert max(*together[9:], *smeared) < 0.3


def test_stills_of_normal_colon_are_clear():
    stills = sorted(shared("stills/gastrovision/normal-colon").iterdir())[-20:]
    measured = _measure(Image.open(still).convert("RGB") for still in stills)
    assert _timeline(measured).q_frame.mean() > 0.85


def test_equipment_moves_q_offline_little():
    plain, *others = (
        score_procedure(_timeline(_through(*each))).q_offline
        for each in (PLAIN, *EQUIPMENT.values())
    )
    changes = np.abs(np.array(others) / plain - 1)
    assert changes.max() < 0.06
    assert changes.mean() < 0.025


@pytest.mark.parametrize("equipment", EQUIPMENT)
def test_mostly_poor_views_stay_poor_and_more_of_them_never_earn_more(equipment):
    measured, seconds = _through(*EQUIPMENT[equipment]), np.arange(140)
    clear, poor = np.resize(CLEAR, 140), np.resize(POOR, 140)
    mean_q = [
        _timeline(measured, np.where(seconds % 20 < 20 - 2 * tenths, clear, poor)).q.mean()
        for tenths in range(11)
    ]
    assert mean_q[0] > 0.9
    assert (np.diff(mean_q) < 0).all()
    assert (np.array(mean_q)[[7, 9, 10]] < (0.55, 0.35, 0.25)).all()


@pytest.mark.parametrize("spoil", ["gblur=sigma=7", "dblur=angle=30:radius=15"])
@pytest.mark.parametrize("equipment", ["edge enhancement", "noise"])
def test_sharpening_and_noise_do_not_make_blur_or_smear_pass_for_detail(spoil, equipment):
    filters, quantiser = EQUIPMENT[equipment]
    frames = [_inspection()[second] for second in CLEAR[::4]]
    measured = _measure(_recorded(frames, f"{spoil},{filters}", quantiser))
    assert _timeline(measured).q.mean() < 0.25
