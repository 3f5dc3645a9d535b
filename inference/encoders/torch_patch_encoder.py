"""A patch encoder that runs a vision transformer in PyTorch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from inference.encoder_id import EncoderId
from inference.encoders.devices import choose_precision
from inference.encoders.protocols import PATCH_BLOCKS
from inference.encoders.torch_encoder import keep_freed_memory
from inference.errors import ModelError


class TorchPatchEncoder:
    def __init__(self, identity: EncoderId, backbone: Any, device: torch.device) -> None:
        self.id = identity
        self.width: int = PATCH_BLOCKS * backbone.vit.embed_dim
        self._device, self._precision = device, choose_precision(device)
        self._backbone = backbone.to(device)
        for layer in backbone.modules():
            if isinstance(layer, nn.Linear):
                layer.to(self._precision)
        keep_freed_memory()
        config = backbone.vit.pretrained_cfg
        self._mean = 255 * torch.tensor(config["mean"], device=device).view(3, 1, 1)
        self._std = 255 * torch.tensor(config["std"], device=device).view(3, 1, 1)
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
            raise ModelError(f"The encoder overflowed on {self._device}. Run it on the processor.")
        features: NDArray[np.float16] = joined.unflatten(1, (rows, rows)).cpu().numpy()
        return features
