"""Encoders that run a timm model in PyTorch: for embeddings, and for patch features."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from inference.encoder_id import EncoderId
from inference.encoders.devices import choose_precision
from inference.encoders.folder import embedding_width
from inference.encoders.protocols import PATCH_BLOCKS, PICTURE_SIZE, PatchReader, check_pictures
from inference.errors import ModelError

logger = logging.getLogger(__name__)

_AT_ONCE_ON_A_GPU = 64
# On a CPU, larger batches only fall out of its cache.
_AT_ONCE_ON_A_CORE = {torch.float32: 2, torch.bfloat16: 4}
# Enough work in one call that lanes seldom wait for each other at its end.
_TURNS_PER_LANE = 4
_MOST_LANES = 16


class TorchEncoder:
    """Takes `backbone` over: it is moved to `device`, and its layers converted to `precision`."""

    def __init__(
        self,
        identity: EncoderId,
        backbone: Any,
        device: torch.device,
        precision: torch.dtype,
        size: int = PICTURE_SIZE,
    ) -> None:
        self.id, self.size = identity, size
        self._at_once = self.batch_size = _AT_ONCE_ON_A_GPU
        self._lanes = None
        if device.type == "cpu":
            # Each core takes pictures of its own. Threads that share one batch wait for each
            # other after every layer, and all of them stall whenever the decoder takes a core.
            cores = torch.get_num_threads()
            lanes = min(cores, _MOST_LANES)
            self._lanes = ThreadPoolExecutor(lanes, "encoder", _use_threads, (cores // lanes,))
            self._at_once = _AT_ONCE_ON_A_CORE[precision]
            self.batch_size = self._at_once * lanes * _TURNS_PER_LANE
        self._device, self._precision = device, precision
        self._backbone = _ready_to_run(backbone, device, precision)
        self._mean, self._std = _mean_and_std(backbone, device)
        self._width = embedding_width(backbone)

    def embed(self, pictures: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(n, size, size, 3) RGB pictures give (n, d) embeddings of unit length."""
        return self._embed(pictures, None)[0]

    def embed_and_read(
        self, pictures: NDArray[np.uint8], reader: PatchReader
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The same embeddings, and what `reader` makes of each picture. Default encoder only."""
        return self._embed(pictures, reader)

    def _embed(
        self, pictures: NDArray[np.uint8], reader: PatchReader | None
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        check_pictures(pictures, self.size)
        while True:
            try:
                return self._embed_in_turns(pictures, reader)
            except torch.OutOfMemoryError as error:
                failed_at = min(self._at_once, len(pictures))
                if failed_at == 1:
                    raise ModelError(
                        "The GPU has no memory left for even one picture. "
                        "Stop what else uses it, or run this worker on the CPU."
                    ) from error
            # Outside the handler, whose traceback still holds the failed batch.
            torch.cuda.empty_cache()
            self._at_once = failed_at // 2
            logger.warning("The GPU ran out of memory. It now takes %d at once.", self._at_once)

    def _embed_in_turns(
        self, pictures: NDArray[np.uint8], reader: PatchReader | None
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        embedding = np.empty((len(pictures), self._width), np.float32)
        readings = np.zeros(len(pictures), np.float32)
        turns = [slice(at, at + self._at_once) for at in range(0, len(pictures), self._at_once)]
        run = self._lanes.map if self._lanes else map
        batches = [torch.from_numpy(pictures[turn].copy()) for turn in turns]
        done = run(partial(self._embed_batch, reader), batches)
        for turn, (rows, read) in zip(turns, done, strict=True):
            embedding[turn], readings[turn] = rows.numpy(), read
        if not np.isfinite(embedding).all():
            raise ModelError(f"The encoder overflowed on {self._device}. Run it on the CPU.")
        return embedding, readings

    @torch.inference_mode()
    def _embed_batch(
        self, reader: PatchReader | None, pictures: Tensor
    ) -> tuple[Tensor, NDArray[np.float32] | float]:
        if self._device.type == "cuda":
            # As bytes, a quarter of what normalised pixels would take.
            pictures = pictures.pin_memory().to(self._device, non_blocking=True)
        pixels = (pictures.permute(0, 3, 1, 2) - self._mean) / self._std
        reduced = self._precision != torch.float32
        with torch.autocast(self._device.type, self._precision, enabled=reduced):
            if reader:
                output, patches = self._backbone.with_patches(pixels)
            else:
                output = self._backbone(pixels)
        read = reader(patches.cpu().numpy()) if reader else 0.0
        return functional.normalize(output.float(), dim=1).cpu(), read


class TorchPatchEncoder:
    def __init__(self, identity: EncoderId, backbone: Any, device: torch.device) -> None:
        self.id = identity
        self.width: int = PATCH_BLOCKS * backbone.vit.embed_dim
        self._device, self._precision = device, choose_precision(device)
        self._backbone = _ready_to_run(backbone, device, self._precision)
        self._mean, self._std = _mean_and_std(backbone.vit, device)
        self._patch: int = backbone.vit.patch_embed.patch_size[0]

    @torch.inference_mode()
    def patches(self, pictures: NDArray[np.uint8]) -> NDArray[np.float16]:
        pixels = torch.from_numpy(pictures.copy()).to(self._device).permute(0, 3, 1, 2)
        pixels = (pixels - self._mean) / self._std
        rows = round(pictures.shape[1] / self._patch)
        if rows * self._patch != pictures.shape[1]:
            pixels = functional.interpolate(pixels, rows * self._patch, mode="bicubic")
        reduced = self._precision != torch.float32
        with torch.autocast(self._device.type, self._precision, enabled=reduced):
            blocks = self._backbone(pixels)
        joined = torch.cat([functional.normalize(b.float(), dim=2).half() for b in blocks], dim=2)
        if not joined.sum(dtype=torch.float32).isfinite():
            raise ModelError(f"The encoder overflowed on {self._device}. Run it on the CPU.")
        features: NDArray[np.float16] = joined.unflatten(1, (rows, rows)).cpu().numpy()
        return features


def _ready_to_run(backbone: Any, device: torch.device, precision: torch.dtype) -> Any:
    backbone.to(device)
    # Autocast would convert these again for every batch. Norms and sums stay in float32.
    for layer in backbone.modules():
        if isinstance(layer, nn.Linear):
            layer.to(precision)
    _keep_freed_memory()
    return backbone


def _mean_and_std(model: Any, device: torch.device) -> tuple[Tensor, Tensor]:
    """(3, 1, 1) each, in levels out of 255."""
    config = model.pretrained_cfg
    mean, std = (torch.tensor(config[key], device=device).view(3, 1, 1) for key in ("mean", "std"))
    return 255 * mean, 255 * std


def _use_threads(count: int) -> None:
    """For the calling thread. Asking first makes torch apply its defaults now, and not later."""
    torch.get_num_threads()
    torch.set_num_threads(count)


def _keep_freed_memory() -> None:
    """Stop glibc from returning every layer's output to the system, only to fault it in again.

    Freeing one large block (of under 32 MB) raises its thresholds for that to the block's size.
    """
    np.empty(31 << 20, np.uint8)
