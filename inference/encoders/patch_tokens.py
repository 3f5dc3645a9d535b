"""The patch tokens of a vision transformer's last blocks, for pictures of any size."""

from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from inference.encoders.backbones import POSITIONS_KEY, load_dinov2, resample_positions
from inference.encoders.class_token import run_block
from inference.encoders.protocols import PATCH_BLOCKS


class TimmPatchTokens(nn.Module):
    """(n, 3, h, w) pixels give (n, rows * columns, d) tokens for each of the last blocks."""

    def __init__(self, vit: Any) -> None:
        super().__init__()
        self.vit = vit

    def forward(self, pixels: Tensor) -> list[Tensor]:
        tokens: list[Tensor] = self.vit.forward_intermediates(
            pixels, indices=PATCH_BLOCKS, norm=True, output_fmt="NLC", intermediates_only=True
        )
        return tokens


class Dinov2PatchTokens(nn.Module):
    """The same for the default encoder, computed as its class token is."""

    def __init__(self, name: str, weights: Path) -> None:
        super().__init__()
        self.vit: Any = load_dinov2(name, weights)
        with safe_open(weights, framework="pt") as stored:
            self._positions = stored.get_tensor(POSITIONS_KEY)  # before any resampling
        self._resampled: dict[tuple[int, int], Tensor] = {}

    def forward(self, pixels: Tensor) -> list[Tensor]:
        vit = self.vit
        patches = vit.patch_embed.proj(pixels).float()
        grid = patches.shape[2], patches.shape[3]
        if grid not in self._resampled:
            self._resampled[grid] = resample_positions(self._positions, grid).to(pixels.device)
        first = vit.cls_token.expand(len(patches), -1, -1)
        tokens = torch.cat([first, patches.flatten(2).transpose(1, 2)], dim=1)
        tokens += self._resampled[grid]
        outputs = []
        for index, block in enumerate(vit.blocks):
            tokens = run_block(block, tokens, tokens.shape[1])
            if index >= len(vit.blocks) - PATCH_BLOCKS:
                outputs.append(vit.norm(tokens[:, 1:]))
        return outputs
