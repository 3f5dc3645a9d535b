"""The class token of timm's DINOv2, without the work that it does not need."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class ClassToken(nn.Module):
    """Gives what `vit` gives, (n, 3, h, w) to (n, d), but for inference only.

    The last block works out the class token alone, and steps overwrite their input where they can.
    """

    def __init__(self, vit: Any) -> None:
        super().__init__()
        self.vit = vit
        self.pretrained_cfg = vit.pretrained_cfg
        self.num_features = vit.num_features

    def forward(self, pixels: Tensor) -> Tensor:
        return self._finish(self._all_but_last_block(pixels))

    def with_patches(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Also the last block but one's (n, rows, columns, d) patch features, at unit length."""
        tokens = self._all_but_last_block(pixels)
        patches = functional.normalize(self.vit.norm(tokens[:, 1:]), dim=2)
        return self._finish(tokens), patches.unflatten(1, self.vit.patch_embed.grid_size)

    def _all_but_last_block(self, pixels: Tensor) -> Tensor:
        vit = self.vit
        patches = vit.patch_embed(pixels).float()
        tokens = torch.cat([vit.cls_token.expand(len(patches), -1, -1), patches], dim=1)
        tokens += vit.pos_embed
        for block in vit.blocks[:-1]:
            tokens = run_block(block, tokens, kept=tokens.shape[1])
        return tokens

    def _finish(self, tokens: Tensor) -> Tensor:
        output: Tensor = self.vit.norm(run_block(self.vit.blocks[-1], tokens, kept=1)[:, 0])
        return output


def run_block(block: Any, tokens: Tensor, kept: int) -> Tensor:
    """(n, t, d) tokens give the block's output for the first `kept` of them."""
    heads = block.attn.qkv(block.norm1(tokens)).unflatten(2, (3, block.attn.num_heads, -1))
    query, key, value = heads.permute(2, 0, 3, 1, 4)
    attended = functional.scaled_dot_product_attention(query[:, :, :kept], key, value)
    tokens = tokens[:, :kept]
    tokens.addcmul_(block.attn.proj(attended.transpose(1, 2).flatten(2)), block.ls1.gamma)
    hidden = torch.ops.aten.gelu_(block.mlp.fc1(block.norm2(tokens)))
    return tokens.addcmul_(block.mlp.fc2(hidden), block.ls2.gamma)
