import itertools
import threading

import pytest

from inference.video.threads import read_ahead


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
