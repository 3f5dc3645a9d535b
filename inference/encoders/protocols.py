"""What an encoder offers, whichever runtime it uses."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from inference.encoder_id import EncoderId

PICTURE_SIZE = 224
PATCH_BLOCKS = 4

# From (n, rows, columns, d) patch features to a number for each picture.
PatchReader = Callable[[NDArray[np.float32]], NDArray[np.float32]]


class Encoder(Protocol):
    id: EncoderId
    size: int  # of a picture's side, in pixels
    batch_size: int  # the number of pictures that it is best given at once

    def embed(self, pictures: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(n, size, size, 3) RGB pictures give (n, d) embeddings of unit length."""


@runtime_checkable
class ReadingEncoder(Protocol):
    def embed_and_read(
        self, pictures: NDArray[np.uint8], reader: PatchReader
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The embeddings, and what `reader` makes of the patches that pass on the way to them."""


@runtime_checkable
class HurryingEncoder(Protocol):
    def for_long_recordings(self) -> Encoder:
        """The same encoder with coarser arithmetic, whose errors even out over many pictures."""


class PatchEncoder(Protocol):
    id: EncoderId
    width: int  # of a patch's feature: the blocks' widths together

    def patches(self, pictures: NDArray[np.uint8]) -> NDArray[np.float16]:
        """(n, side, side, 3) RGB pictures give (n, rows, columns, width) features.

        Those of the last four blocks lie end to end, each of unit length.
        """


def check_pictures(pictures: NDArray[np.uint8], size: int) -> None:
    if pictures.dtype != np.uint8 or pictures.shape[1:] != (size, size, 3):
        raise ValueError(f"Expected uint8 pictures of shape (n, {size}, {size}, 3).")


def embed_blank(encoder: Encoder) -> NDArray[np.float32]:
    """(d,) for a black picture. It shows that the encoder runs, and warms it up."""
    embedding: NDArray[np.float32] = encoder.embed(
        np.zeros((1, encoder.size, encoder.size, 3), np.uint8)
    )[0]
    return embedding
