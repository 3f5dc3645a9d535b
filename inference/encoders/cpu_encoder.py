"""The default encoder on a CPU, in OpenVINO: for embeddings, and for patch features."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.encoder_id import EncoderId
from inference.encoders.dinov2_graph import (
    WIDTH,
    Array,
    Dinov2Graph,
    Int8Ranges,
    check_picture,
    gelu_for_int8,
    load_ranges,
    plain_gelu,
    plain_linear,
)
from inference.encoders.openvino_runtime import compile_graph, gains_by_int8, has_bfloat16
from inference.encoders.protocols import (
    PATCH_BLOCKS,
    PICTURE_SIZE,
    Encoder,
    PatchReader,
    check_pictures,
)
from inference.errors import ModelError
from inference.machine import cores

logger = logging.getLogger(__name__)

# Enough work in one call that lanes seldom wait for each other at its end.
_TURNS_PER_LANE = 16
_MOST_LANES = 16
# Between the int8 and the float32 embedding of the check picture.
_LEAST_INT8_COSINE = 0.97


class CpuEncoder:
    """With `exact` it works in float32, and otherwise in the fastest way that the CPU has."""

    def __init__(
        self, identity: EncoderId, weights: Path, *, exact: bool, int8: Int8Ranges | None = None
    ) -> None:
        self.id, self.size = identity, PICTURE_SIZE
        self._weights, self._exact, self._int8 = weights, exact, int8
        # Each core takes pictures of its own. Threads that share one picture wait for each other
        # after every layer, and all of them stall whenever the decoder takes a core.
        self._lane_count = min(cores(), _MOST_LANES)
        self._lanes = ThreadPoolExecutor(self._lane_count, "encoder")
        self.batch_size = _TURNS_PER_LANE * self._lane_count

    def embed(self, pictures: NDArray[np.uint8]) -> Array:
        """(n, size, size, 3) RGB pictures give (n, d) embeddings of unit length."""
        return self._embed(pictures, None)[0]

    def embed_and_read(
        self, pictures: NDArray[np.uint8], reader: PatchReader
    ) -> tuple[Array, Array]:
        """The same embeddings, and what `reader` makes of each picture."""
        return self._embed(pictures, reader)

    def for_long_recordings(self) -> Encoder:
        return self._in_int8 or self

    @cached_property
    def _in_int8(self) -> Encoder | None:
        if self._exact or not gains_by_int8():
            return None
        ranges = load_ranges()
        twin = CpuEncoder(self.id, self._weights, exact=False, int8=ranges)
        if (cosine := twin.embed(check_picture())[0] @ ranges.check) < _LEAST_INT8_COSINE:
            logger.warning("int8 is not used: it keeps a cosine of only %.3f here.", cosine)
            return None
        return twin

    @cached_property
    def _idle_requests(self) -> SimpleQueue[Any]:
        """Compiled on first use, as a long recording needs only the int8 twin."""
        layers = (self._int8.linear, gelu_for_int8) if self._int8 else (plain_linear, plain_gelu)
        graph = Dinov2Graph(self._weights, self.size, *layers)
        compiled = compile_graph(
            graph.model(graph.class_token()),
            bfloat16=has_bfloat16() and not self._exact,
            lanes=self._lane_count,
            threads=cores(),
        )
        requests: SimpleQueue[Any] = SimpleQueue()
        for _ in range(self._lane_count):
            requests.put(compiled.create_infer_request())
        return requests

    def _embed(
        self, pictures: NDArray[np.uint8], reader: PatchReader | None
    ) -> tuple[Array, Array]:
        check_pictures(pictures, self.size)
        embedding = np.empty((len(pictures), WIDTH), np.float32)
        readings = np.zeros(len(pictures), np.float32)
        if len(pictures):
            embed_one = partial(_embed_one, self._idle_requests, reader)
            for row, done in enumerate(self._lanes.map(embed_one, pictures)):
                embedding[row], readings[row] = done
        return embedding, readings


class CpuPatchEncoder:
    def __init__(self, identity: EncoderId, weights: Path, *, exact: bool) -> None:
        self.id, self.width = identity, PATCH_BLOCKS * WIDTH
        self._weights, self._exact = weights, exact
        self._by_side: dict[int, Any] = {}

    def patches(self, pictures: NDArray[np.uint8]) -> NDArray[np.float16]:
        side = pictures.shape[1]
        if side not in self._by_side:
            graph = Dinov2Graph(self._weights, side)
            self._by_side[side] = compile_graph(
                graph.model(graph.last_patches(PATCH_BLOCKS)),
                bfloat16=has_bfloat16() and not self._exact,
                lanes=1,
                threads=cores(),
            )
        outputs = (self._by_side[side](picture[None]).to_tuple() for picture in pictures)
        joined = [np.concatenate(list(map(_unit_length, blocks)), axis=3) for blocks in outputs]
        return np.concatenate(joined).astype(np.float16)


def _embed_one(
    idle: SimpleQueue[Any], reader: PatchReader | None, picture: NDArray[np.uint8]
) -> tuple[Array, float]:
    request = idle.get()
    try:
        first, patches = request.infer(picture[None], share_outputs=True).to_tuple()
        return _unit_length(first)[0], reader(_unit_length(patches))[0] if reader else 0.0
    finally:
        idle.put(request)


def _unit_length(features: Array) -> Array:
    lengths = np.sqrt(np.einsum("...d,...d", features, features))
    if not np.isfinite(lengths).all():
        raise ModelError("The encoder overflowed. Set COLONOQ_PRECISION to float32.")
    return np.asarray(features / lengths[..., None])
