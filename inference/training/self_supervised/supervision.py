"""Seeing a training through: progress, checkpoints, interruptions and the watch for collapse."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

from inference.clock import format_clock
from inference.training.self_supervised.loop import Step, Training

REPORT_EVERY_S = 15
COLLAPSE = (
    "The training has collapsed: it gives every frame nearly the same embedding. "
    "Check that the frames differ, or start again with a lower --learning-rate."
)

_SAVE_EVERY_S = 300
_DAY_S = 86_400
_COLLAPSED_BELOW, _COLLAPSED_STEPS = 1e-3, 10


def supervise(
    training: Training, steps: int, say: Callable[[str], None], warn: Callable[[str], None]
) -> bool:
    """Train until `steps` are done. False if SIGINT or SIGTERM came first; all is then saved."""
    reported_at = saved_at = time.monotonic()
    recent: list[Step] = []
    first, flat_steps = training.steps_done + 1, 0
    with _catching_signals() as interrupted:
        while training.steps_done < steps:
            step, now = training.step(), time.monotonic()
            recent.append(step)
            flat_steps = flat_steps + 1 if step.spread < _COLLAPSED_BELOW else 0
            if flat_steps == min(_COLLAPSED_STEPS, steps):
                warn(COLLAPSE)
            if step.done in (first, steps) or now - reported_at >= REPORT_EVERY_S:
                say(_progress(recent, steps, now - reported_at))
                recent, reported_at = [], now
            stopping = training.any_process(interrupted.is_set()) and step.done < steps
            if stopping or now - saved_at >= _SAVE_EVERY_S:
                training.save()
                saved_at = time.monotonic()
            if stopping:
                return False
    return True


def _progress(recent: list[Step], steps: int, taken_s: float) -> str:
    done = recent[-1].done
    loss, spread = fmean(step.loss for step in recent), fmean(step.spread for step in recent)
    left_s = (steps - done) * taken_s / len(recent)
    left = f"{left_s / _DAY_S:.1f} days" if left_s >= 2 * _DAY_S else format_clock(left_s)
    return f"Step {done:,} of {steps:,}: loss {loss:.3f}, spread {max(spread, 0):.3f}, {left} left"


@contextmanager
def _catching_signals() -> Iterator[threading.Event]:
    caught = threading.Event()
    earlier = {
        number: signal.signal(number, lambda *_: caught.set())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield caught
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
