"""Blacking out printed text and insets. Every picture that is written passes here.

Each is sought in the picture as it came, since half of either is harder to find than the whole.
"""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from inference.pictures.insets import InsetBlanker, blank_insets
from inference.pictures.printed_text import TextBlanker, blank_text
from inference.video.scaling import Picture, Timed


def blank_overlays(picture: Picture) -> Picture:
    """For a picture on its own."""
    return np.minimum(blank_text(picture), blank_insets(picture))


class OverlayBlanker:
    """For the pictures of one video, in order. Each comes back some pictures later."""

    def __init__(self) -> None:
        self._text, self._insets = TextBlanker(), InsetBlanker()
        self._without_text: deque[Timed] = deque()
        self._without_insets: deque[Timed] = deque()

    def add(self, t_s: float, picture: Picture | None) -> Iterator[Timed]:
        return self._joined(self._text.add(t_s, picture), self._insets.add(t_s, picture))

    def finish(self) -> Iterator[Timed]:
        return self._joined(self._text.finish(), self._insets.finish())

    def _joined(self, text: Iterable[Timed], insets: Iterable[Timed]) -> Iterator[Timed]:
        self._without_text += text
        self._without_insets += insets
        while self._without_text and self._without_insets:
            (t_s, one), (_, other) = self._without_text.popleft(), self._without_insets.popleft()
            yield t_s, None if one is None or other is None else np.minimum(one, other)
