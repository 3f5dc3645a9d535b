"""Two ways to spread decoding over threads. Both keep the order, in bounded memory."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Generic, TypeVar

from inference.machine import cores
from inference.video.source import Tick

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# About what decodes 1080p keyframes as fast as one GPU embeds them.
_MOST_THREADS = 12


_POLL_S = 0.1
_STOP_WAIT_S = 5.0


def in_order(
    start: Callable[[], Callable[[_Item], _Result]], items: Iterable[_Item]
) -> Generator[_Result, None, None]:
    """Each thread calls `start` once, for a function of its own: decoders cannot be shared."""
    threads = min(cores(), _MOST_THREADS)
    own = threading.local()

    def work(item: _Item) -> _Result:
        if not hasattr(own, "function"):
            own.function = start()
        result: _Result = own.function(item)
        return result

    pending: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(threads, "colonoq-pictures")
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(
    produce: Callable[[Tick], Generator[_Item, None, None]], depth: int, tick: Tick
) -> Generator[_Item, None, None]:
    """What `produce` yields or raises, at most `depth` items early. Close it to stop the thread.

    The producer's ticks are passed on to `tick` on the calling thread. A producer that hangs
    makes none, which is how the caller can tell.
    """
    producer = _Producer(produce, depth)
    producer.start()
    try:
        while producer.is_alive() or not producer.items.empty():
            with suppress(queue.Empty):
                yield producer.items.get(timeout=_POLL_S)
            if producer.advanced:
                producer.advanced = False
                tick()
        if producer.error:
            raise producer.error
    finally:
        producer.abandoned = True
        producer.join(_STOP_WAIT_S)


class _AbandonedError(Exception):
    pass


class _Producer(threading.Thread, Generic[_Item]):
    def __init__(self, produce: Callable[[Tick], Generator[_Item, None, None]], depth: int) -> None:
        # A daemon, so that a decoder that hangs cannot keep the process from ending.
        super().__init__(name="colonoq-decoder", daemon=True)
        self._produce = produce
        self.items: queue.Queue[_Item] = queue.Queue(depth)
        self.error: BaseException | None = None
        self.advanced = self.abandoned = False

    def run(self) -> None:
        try:
            with closing(self._produce(self._tick)) as items:
                for item in items:
                    self._put(item)
        except BaseException as error:
            self.error = error

    def _tick(self) -> None:
        if self.abandoned:
            raise _AbandonedError
        self.advanced = True

    def _put(self, item: _Item) -> None:
        while True:
            self._tick()
            with suppress(queue.Full):
                return self.items.put(item, timeout=_POLL_S)
