"""Live Q against the offline timeline, on a clock that the tests move."""

import json
import threading
from dataclasses import replace
from functools import cache
from itertools import islice
from types import SimpleNamespace

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from typer.testing import CliRunner

from colonoq_web.cli import _app
from inference.errors import RefusedInputError
from inference.extract import _Table
from inference.features import Validity
from inference.live.scorer import score_live
from inference.live.sources import (
    LiveSample,
    Pace,
    device_named,
    find_live_layout,
    play,
    reading_newest,
    sample_live,
)
from inference.quality.model import DetectionCurve, load_model, save_model
from inference.quality.timeline import build_timeline
from inference.video.recording import examine
from inference.video.source import DEFAULT_LIMITS, Progress
from tests.inference.real_encoder import real_encoder, real_features
from tests.made_features import embedding_of_views
from tests.made_procedures import features_from
from tests.recordings import (
    RednessHead,
    ThumbnailEncoder,
    extract,
    on_screen,
    room,
    tissue,
    write_video,
)
from tests.shared_data import shared

ENCODER, HEAD = ThumbnailEncoder(), RednessHead()


@cache
def _picture(moment_s, redness=None):
    picture = np.array(tissue(moment_s, (224, 224)))
    if redness is not None:
        picture[..., 2] = picture[..., 0] * (1 - redness)
    return picture


MODEL = replace(
    load_model(),
    kind="fitted",
    encoder=ENCODER.id,
    cue_names=(),
    cue_mean=np.zeros(0),
    cue_scale=np.zeros(0),
    centres=ENCODER.embed([_picture(t_s) for t_s in range(10)]).astype(float),
    weights=np.linspace(-8, 8, 10),
    alpha=2.0,
    detection=DetectionCurve((0.0, 1.0), (0.2, 0.7)),
)


class _Clock:
    now_s = 0.0

    def sleep(self, seconds):
        self.now_s += seconds

    def pace(self, speed=1):
        return Pace(speed, lambda: self.now_s, self.sleep)


def _scene(t_s):
    return room(t_s) if t_s < 3 else tissue(12 if 12 <= t_s < 19 else t_s)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "a.mp4"
    return write_video(path, _scene, 30, keep=lambda t_s: not 23 < t_s < 26)


@pytest.fixture(scope="module")
def offline(video):
    return extract(video)


def _play(video, cost_s, speed=1):
    """The readings, and how late each picture was taken up."""
    clock, late_s = _Clock(), []

    def slowly(samples):
        for sample in samples:
            late_s.append(clock.now_s - sample.second / (speed or 1))
            clock.sleep(cost_s)
            yield sample

    recording = examine(video, None, DEFAULT_LIMITS, None, Progress(None))
    samples = slowly(play(recording, ENCODER.size, clock.pace(speed)))
    return list(score_live(samples, ENCODER, HEAD, MODEL)), np.array(late_s)


def _assert_equal(readings, timeline, within=1e-6):
    for reading in readings:
        at = int(reading.t_s)
        assert (reading.in_body, reading.validity) == (timeline.in_body[at], timeline.validity[at])
        q = timeline.q[at], timeline.q_frame[at]
        assert (reading.q, reading.q_frame) == pytest.approx(q, abs=within)
        assert reading.cluster == timeline.as_json()["cluster"][at]
        assert reading.parked == timeline.parked[at]
        earning = timeline.counted[at] and not reading.parked
        expected = pytest.approx(0.2 + 0.5 * reading.q) if earning else None
        assert reading.detection == expected


@pytest.mark.slow
@pytest.mark.parametrize("speed", [1, 4])
def test_each_sample_comes_at_its_time_with_the_offline_q(video, offline, speed):
    readings, late_s = _play(video, 0.2, speed)
    assert [(each.t_s, each.dropped) for each in readings] == [(t_s, 0) for t_s in range(30)]
    assert late_s == pytest.approx(0)
    assert {each.validity for each in readings} == set(Validity)
    assert np.ptp([each.q for each in readings if each.q]) > 0.1
    _assert_equal(readings, build_timeline([offline], MODEL))


@pytest.mark.slow
@pytest.mark.parametrize("cost_s", [2.3, 6.5])
def test_a_slow_machine_drops_samples_rather_than_lag(video, offline, cost_s):
    readings, late_s = _play(video, cost_s)
    assert late_s[:-1].max() < 1
    assert readings[-1].dropped == 30 - len(readings) > 15
    shown = np.isin(offline.t_s, [each.t_s for each in readings]) & (offline.validity != 1)
    # With its neighbours dropped, a still picture can no longer be known for a freeze.
    same = replace(offline, validity=np.uint8(~shown), in_body=offline.in_body & shown)
    # Offline, the pictures of a freeze share one embedding.
    _assert_equal(readings, build_timeline([same], MODEL), within=2e-3)


@pytest.mark.slow
def test_speed_0_drops_nothing_however_slow(video):
    assert len(_play(video, 5, speed=0)[0]) == 30


# Clearly inside, unclear either way, clearly outside, and two kinds of no picture.
_KINDS = {"I": 0.5, "i": 0.1, "o": -0.05, "O": -0.4, "missing": None, "dropped": None}


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(list(_KINDS)), st.sampled_from([1, 1, 5, 6])), max_size=7)
)
def test_any_run_of_pictures_reads_as_it_does_offline(runs):
    runs = [("I", 1), ("I", 1), *runs]
    kinds = [(kind, place) for place, (kind, count) in enumerate(runs) for _ in range(count)]
    pictures = [_KINDS[kind] and _picture(place, _KINDS[kind]) for kind, place in kinds]
    samples = [LiveSample(t, p) for t, p in enumerate(pictures) if kinds[t][0] != "dropped"]
    table = _Table(len(pictures), ENCODER, HEAD, spot_polyps=False)
    table.append(pictures)
    offline = features_from(
        table.embedding,
        ENCODER.id,
        in_body=table.in_body(0, len(pictures)),
        validity=np.select([~table.usable, table.twins.freezes.frozen()], [1, 2]),
    )
    readings = list(score_live(samples, ENCODER, HEAD, MODEL))
    assert [each.t_s for each in readings] == [sample.second for sample in samples]
    _assert_equal(readings, build_timeline([offline], MODEL))


def test_a_parked_scope_earns_no_q_from_the_same_moments_as_offline():
    views = embedding_of_views("...." + "a" * 45 + "b" * 16 + "." * 5 + "b" * 15).astype(np.float16)
    kept = np.arange(len(views)) % 11 != 7
    rows = iter(views[kept, None])
    encoder = SimpleNamespace(embed=lambda _: next(rows))
    head = SimpleNamespace(score=lambda *_: [1.0])
    pictures = [_picture(second % 10) for second in range(len(views))]
    samples = [LiveSample(t, pictures[t], pictures[t]) for t in np.flatnonzero(kept)]

    readings = list(score_live(samples, encoder, head, MODEL, own_encoder=ENCODER))

    own = features_from(ENCODER.embed(pictures), ENCODER.id, in_body=kept, validity=np.uint8(~kept))
    timeline = build_timeline([own], MODEL, by_default=[replace(own, embedding=views)])
    _assert_equal(readings, timeline)
    assert 30 < sum(each.parked and each.q == 0 < each.q_frame for each in readings) < 50


def test_a_clear_moving_picture_is_read_without_waiting_for_the_next():
    samples = iter([LiveSample(second, _picture(second)) for second in range(9)])
    assert len(list(islice(score_live(samples, ENCODER, HEAD, MODEL), 4))) == 4
    assert next(samples).second == 4


def test_a_device_s_picture_is_found_and_then_sampled():
    clock = _Clock()

    def take():
        return av.VideoFrame.from_image(on_screen(tissue(clock.now_s), (320, 200), (100, 40)))

    layout = find_live_layout(take, None, clock.pace())
    assert tuple(vars(layout.field_of_view).values()) == pytest.approx((100, 40, 160, 128), abs=3)
    samples = sample_live(take, layout, 224, clock.pace())
    assert [next(samples).second, next(samples).second] == [0, 1]
    clock.sleep(3.5)
    assert next(samples).second == 4


@pytest.mark.slow
def test_only_the_newest_frame_is_kept_and_a_device_that_stops_is_reported(video):
    with reading_newest(av.open(video)) as take:
        for thread in threading.enumerate():
            if thread.name == "colonoq-capture":
                thread.join()
        assert take().time == pytest.approx(29.9)
        with pytest.raises(RefusedInputError, match="stopped"):
            take()


def test_sources_are_told_apart():
    assert device_named("avfoundation:1") == ("avfoundation", "1:none")
    assert device_named("/dev/null") == ("v4l2", "/dev/null")
    assert device_named("a.mp4") is None


def _live(*arguments):
    return CliRunner().invoke(_app, ["live", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rtsp://camera.invalid/1"], "Network"),
        (["absent.mp4"], "no such video"),
        (["/dev/null"], "capture device"),
        (["a.mp4", "--speed", "nan"], "--speed"),
        (["a.mp4", "--model", "absent"], "model"),
    ],
)
def test_refusals_are_one_line(arguments, cause):
    result = _live(*arguments)
    assert (result.exit_code, len(result.stderr.splitlines()), result.stdout) == (2, 1, "")
    assert cause in result.stderr


@pytest.mark.slow
def test_the_command_gives_the_offline_q_of_real_footage(monkeypatch):
    monkeypatch.setattr("inference.encoders.loading.load_encoder", lambda **_: real_encoder())
    clip = shared("clips/polyp-appears.mp4")
    result = _live(clip, "--json", "--speed", 0)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    timeline = build_timeline([real_features(clip.name)], load_model())
    # In bfloat16, a batch of one is rounded a little otherwise.
    assert [line["q"] for line in lines] == pytest.approx(timeline.q, abs=5e-3)
    assert {line["detection"] for line in lines} == {None}
    assert "not fitted to polyp detection" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("terminal", [False, True])
def test_the_gauge_shows_the_chance_of_detection_until_ctrl_c(
    video, tmp_path, monkeypatch, terminal
):
    def interrupted(*_):
        yield from islice(score_live(*_[:1], ENCODER, HEAD, MODEL), 6)
        raise KeyboardInterrupt

    save_model(replace(load_model(), kind="fitted", detection=MODEL.detection), tmp_path)
    monkeypatch.setattr("inference.encoders.loading.load_encoder", lambda **_: ENCODER)
    monkeypatch.setattr("inference.live.scorer.score_live", interrupted)
    monkeypatch.setattr("colonoq_web.cli.gauge.Console", lambda: Console(force_terminal=terminal))
    result = _live(video, "--speed", 0, "--model", tmp_path)
    last = _play(video, 0)[0][5]
    assert (result.exit_code, result.stderr) == (0, "")
    for text in ("Chance of detection", f"{last.detection:.0%}", f"{last.q:.2f}", "0:05"):
        assert text in result.stdout
