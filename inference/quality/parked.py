"""Where the scope is parked: the picture is live, but the view has gone nowhere for a while.

A short look at one spot is inspection. After that, a view that shows nothing new earns no Q, under
any model. The likenesses below are cosines between embeddings of the default encoder.
"""

import numpy as np
from numpy.typing import NDArray

# A sample is held against those 3 to 20 before it. Nearer ones are alike in any slow withdrawal.
_NEAREST, _FARTHEST = 3, 20
# It shows nothing new if one of those is this like it,
_SEEN_BEFORE = 0.935
# and most of those between are near it: coming back to a view from elsewhere is a second look.
_NEAR, _SHARE_NEAR = 0.78, 0.6
# The scope is parked once so many of the latest show nothing new, so that a twitch resets nothing.
_IDLE, _OF_THE_LATEST = 10, 14
# It has moved on at once if none of those before it is even this like it.
_MOVED_ON = 0.9

# A sample's verdict depends on no more than this many before it.
MEMORY_SAMPLES = _FARTHEST + _OF_THE_LATEST


def parked_samples(
    embedding: NDArray[np.floating], counted: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """(n,) for (n, d) embeddings of unit length. No verdict depends on a later sample.

    Samples that do not count are passed over, so freezing the picture buys no fresh look.
    """
    rows = embedding[counted].astype(np.float32)
    likeness = np.zeros((len(rows), _FARTHEST), np.float32)  # column j: to the sample j + 1 before
    for lag in range(1, _FARTHEST + 1):
        likeness[lag:, lag - 1] = np.einsum("nd,nd->n", rows[lag:], rows[:-lag])
    stayed = np.cumsum(likeness >= _NEAR, axis=1) >= _SHARE_NEAR * np.arange(1, _FARTHEST + 1)
    earlier = slice(_NEAREST - 1, None)
    idle = np.asarray((stayed & (likeness >= _SEEN_BEFORE))[:, earlier].any(1))
    # A new place gets its own look. Its first samples have nothing there to be held against.
    arrived = _count_lately(idle, _NEAREST) == 0
    settled = (_count_lately(idle, _OF_THE_LATEST) >= _IDLE) & (_count_lately(arrived, _IDLE) == 0)
    parked = np.zeros(len(counted), bool)
    parked[counted] = settled & (likeness[:, earlier].max(1) >= _MOVED_ON)
    return parked


def _count_lately(flags: NDArray[np.bool_], latest: int) -> NDArray[np.int64]:
    """(n,) how many of the `latest` flags up to each are true."""
    so_far = np.concatenate([np.zeros(latest, np.int64), np.cumsum(flags)])
    return np.asarray(so_far[latest:] - so_far[:-latest])
