"""Work on several threads whose results come back in order, in bounded memory."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from inference.machine import cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# About what decodes 1080p keyframes as fast as one GPU embeds them.
_MOST_THREADS = 12


def in_order(
    start: Callable[[], Callable[[Item], Result]], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """Each thread calls `start` once, for a function of its own: decoders cannot be shared."""
    threads = min(cores(), _MOST_THREADS)
    own = threading.local()

    def work(item: Item) -> Result:
        if not hasattr(own, "function"):
            own.function = start()
        result: Result = own.function(item)
        return result

    pending: deque[Future[Result]] = deque()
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
