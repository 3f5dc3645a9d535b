"""The polyp spotter, which scores each sample as a side effect of embedding it."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from inference.encoders.protocols import Encoder, ReadingEncoder
from inference.segmentation.polyp_head import POLYP_SPOTTER, load_polyp_head
from inference.segmentation.polyp_network import polyp_scores

SpottingPass = Callable[[NDArray[np.uint8]], tuple[NDArray[np.float32], NDArray[np.float32]]]


def spotting_pass(encoder: Encoder) -> SpottingPass | None:
    """Gives pictures' embeddings and polyp scores; None if the spotter reads another encoder."""
    head = load_polyp_head(POLYP_SPOTTER)
    if head.encoder != encoder.id or not isinstance(encoder, ReadingEncoder):
        return None
    return partial(encoder.embed_and_read, reader=partial(polyp_scores, head))
