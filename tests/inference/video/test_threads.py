import itertools
import random
import shutil
import threading
import time

import numpy as np
import pytest

from inference.video import recording, threads
from inference.video.threads import read_ahead
from tests.recordings import extract, room, write_video, zero_out


@pytest.mark.slow
@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("a.mp4", {"options": {"sc_threshold": "0"}}),
        ("open-groups.ts", {"options": {"sc_threshold": "0", "x264-params": "open-gop=1"}}),
        ("a.mov", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    ],
)
def test_the_number_of_cores_changes_nothing(name, arguments, damaged, tmp_path, monkeypatch):
    path = write_video(tmp_path / name, seconds=20, rate=5, **arguments)
    if damaged:
        zero_out(path, 6.5, 10.5)
    results = []
    for count in (1, 5):
        monkeypatch.setattr(threads, "cores", lambda count=count: count)
        results.append(extract(shutil.copyfile(path, tmp_path / f"{count}-{name}")))
    one, five = results
    assert np.array_equal(one.embedding, five.embedding)
    assert np.array_equal(one.validity, five.validity)
    assert (one.warnings, one.field_of_view) == (five.warnings, five.field_of_view)
    assert bool(one.warnings) == damaged


def test_results_keep_their_order_and_few_are_made_early(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 4)
    started, seen, pauses = [], [], random.Random(0)

    def start():
        started.append(threading.get_ident())
        return lambda item: seen.append(item) or time.sleep(pauses.random() / 500) or item

    for expected, result in zip(range(50), threads.in_order(start, range(50)), strict=True):
        assert result == expected
        assert len(seen) <= expected + 5
    assert len(started) == len(set(started)) <= 4


def test_an_error_reaches_the_caller_and_the_threads_end():
    with pytest.raises(ZeroDivisionError):
        list(threads.in_order(lambda: lambda item: 1 / item, [2, 1, 0, 3]))
    assert not [each for each in threading.enumerate() if "colonoq-pictures" in each.name]


def test_a_file_is_surveyed_again_only_once_it_has_changed(tmp_path, monkeypatch):
    surveys, survey = [], recording.survey_recording
    monkeypatch.setattr(recording, "survey_recording", lambda *a: surveys.append(1) or survey(*a))
    path = write_video(tmp_path / "a.mp4", seconds=3)
    assert np.array_equal(extract(path).embedding, extract(path).embedding)
    assert len(surveys) == 1
    assert extract(write_video(path, room, seconds=5)).duration_s == pytest.approx(5)


def test_items_arrive_in_order_and_then_the_error():
    def produce(tick):
        yield from range(20)
        raise OSError("disk")

    items = read_ahead(produce, 2, lambda: None)
    assert list(itertools.islice(items, 20)) == list(range(20))
    with pytest.raises(OSError, match="disk"):
        next(items)


def test_the_producer_stays_only_a_little_ahead_and_stops_on_closing():
    made = []

    def produce(tick):
        try:
            for number in itertools.count():
                made.append(number)
                yield number
        finally:
            made.append("closed")

    items = read_ahead(produce, 2, lambda: None)
    next(items)
    items.close()
    assert made[-1] == "closed"
    assert len(made) <= 5


def test_work_that_yields_nothing_yet_still_ticks_on_the_calling_thread():
    heard, threads = threading.Event(), set()

    def produce(tick):
        tick()
        yield heard.wait(30)

    def hear():
        threads.add(threading.current_thread())
        heard.set()

    assert list(read_ahead(produce, 1, hear)) == [True]
    assert threads == {threading.current_thread()}
