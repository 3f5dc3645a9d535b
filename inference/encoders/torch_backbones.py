"""The networks that the PyTorch encoders run: timm's models, pretrained or from an encoder folder.

The default encoder, DINOv2, has forward passes of its own here, which skip what inference does not
need.
"""

import hashlib
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from inference.encoders.folder import WEIGHTS_FILE, EncoderFolder, embedding_width
from inference.encoders.protocols import PATCH_BLOCKS, PICTURE_SIZE
from inference.errors import ModelError

_POSITIONS_KEY = "embeddings.position_embeddings"

# timm's modules: those of DINO, DINOv2 and MAE; DeiT; and EVA and DINOv3.
_PLAIN_TRANSFORMERS = ("vision_transformer", "deit", "eva")
# timm's name: the Hugging Face checkpoint's.
_STEM_KEYS = {
    "cls_token": "embeddings.cls_token",
    "patch_embed.proj.weight": "embeddings.patch_embeddings.projection.weight",
    "patch_embed.proj.bias": "embeddings.patch_embeddings.projection.bias",
    "norm.weight": "layernorm.weight",
    "norm.bias": "layernorm.bias",
}
# Several sources are joined end to end.
_BLOCK_LAYERS = {
    "norm1": ["norm1"],
    "attn.qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
    "attn.proj": ["attention.output.dense"],
    "norm2": ["norm2"],
    "mlp.fc1": ["mlp.fc1"],
    "mlp.fc2": ["mlp.fc2"],
}


def load_dinov2(name: str, weights: Path, size: int = PICTURE_SIZE) -> nn.Module:
    """timm's DINOv2 with the weights of a checkpoint in the layout of Hugging Face Transformers."""
    # On the meta device no time goes into random weights, and none can be left in by mistake.
    with torch.device("meta"):
        model = timm.create_model(name, num_classes=0, img_size=size, weight_init="skip")
    source = load_file(weights)
    state = {ours: source[theirs] for ours, theirs in _STEM_KEYS.items()}
    state["pos_embed"] = _resample_positions(source[_POSITIONS_KEY], model.patch_embed.grid_size)
    for index in range(len(model.blocks)):
        ours, theirs = f"blocks.{index}", f"encoder.layer.{index}"
        for layer, parts in _BLOCK_LAYERS.items():
            for kind in ("weight", "bias"):
                joined = torch.cat([source[f"{theirs}.{part}.{kind}"] for part in parts])
                state[f"{ours}.{layer}.{kind}"] = joined
        for branch in (1, 2):
            state[f"{ours}.ls{branch}.gamma"] = source[f"{theirs}.layer_scale{branch}.lambda1"]
    model.load_state_dict(state, assign=True)
    loaded: nn.Module = model.eval()
    return loaded


def load_pretrained(name: str, weights_dir: Path | None, *, any_size: bool = False) -> nn.Module:
    """Any timm model, with timm's own weights: from Hugging Face, or from `weights_dir`.

    With `any_size` it must be a vision transformer, and takes pictures of other sizes too.
    """
    _check_name(name, patches=any_size)
    options: dict[str, Any] = {"pretrained": True, "num_classes": 0}
    if weights_dir is not None:
        options["pretrained_cfg_overlay"] = {"file": str(weights_dir / "model.safetensors")}
    try:
        if any_size:
            options["dynamic_img_size"] = True
        elif getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
            options["img_size"] = PICTURE_SIZE
        model: nn.Module = timm.create_model(name, **options)
    except Exception as error:  # From timm, the hub or safetensors, which share no base.
        raise ModelError(
            f"No pretrained weights could be loaded for {name}. Put its model.safetensors "
            "in a folder and set COLONOQ_WEIGHTS_DIR to that folder."
        ) from error
    return model.eval()


def build_backbone(architecture: str, size: int, **options: Any) -> Any:
    """A timm model without its classifier, for pictures of `size`; `options` go to timm.

    A plain vision transformer takes any other multiple of its patch too.
    """
    _check_name(architecture, patches=False)
    if is_plain_transformer(architecture):
        options |= {"img_size": size, "dynamic_img_size": True}
    elif getattr(timm.get_pretrained_cfg(architecture), "fixed_input_size", False):
        options["img_size"] = size
    return timm.create_model(architecture, num_classes=0, **options)


def load_trained(folder: EncoderFolder, *, patches: bool = False) -> nn.Module:
    """With `patches` it must be a vision transformer."""
    _check_name(folder.architecture, patches=patches)
    try:
        model = build_backbone(folder.architecture, folder.picture_size)
        model.load_state_dict(load_file(folder.path / WEIGHTS_FILE))
        if embedding_width(model) != folder.width:
            raise ValueError("The embeddings have another width.")
    except (OSError, RuntimeError, ValueError) as error:
        raise ModelError(
            f"The weights in {folder.path} do not fit this timm's {folder.architecture}."
        ) from error
    model.pretrained_cfg = {**model.pretrained_cfg, "mean": folder.mean, "std": folder.std}
    loaded: nn.Module = model.eval()
    return loaded


def is_plain_transformer(name: str) -> bool:
    return bool(timm.models.is_model_in_modules(name, _PLAIN_TRANSFORMERS))


def weights_digest(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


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
            tokens = _run_block(block, tokens, kept=tokens.shape[1])
        return tokens

    def _finish(self, tokens: Tensor) -> Tensor:
        output: Tensor = self.vit.norm(_run_block(self.vit.blocks[-1], tokens, kept=1)[:, 0])
        return output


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
            self._positions = stored.get_tensor(_POSITIONS_KEY)  # before any resampling
        self._resampled: dict[tuple[int, int], Tensor] = {}

    def forward(self, pixels: Tensor) -> list[Tensor]:
        vit = self.vit
        patches = vit.patch_embed.proj(pixels).float()
        grid = patches.shape[2], patches.shape[3]
        if grid not in self._resampled:
            self._resampled[grid] = _resample_positions(self._positions, grid).to(pixels.device)
        first = vit.cls_token.expand(len(patches), -1, -1)
        tokens = torch.cat([first, patches.flatten(2).transpose(1, 2)], dim=1)
        tokens += self._resampled[grid]
        outputs = []
        for index, block in enumerate(vit.blocks):
            tokens = _run_block(block, tokens, tokens.shape[1])
            if index >= len(vit.blocks) - PATCH_BLOCKS:
                outputs.append(vit.norm(tokens[:, 1:]))
        return outputs


def _check_name(name: str, *, patches: bool) -> None:
    if not timm.is_model(name):
        raise ModelError(f"timm has no model called {name!r}. Check the encoder's name.")
    if patches and not is_plain_transformer(name):
        raise ModelError(f"{name} is not a plain vision transformer, so it has no patch features.")


def _resample_positions(positions: Tensor, grid: tuple[int, int]) -> Tensor:
    """(1, 1 + side², d) to (1, 1 + rows * columns, d).

    Not timm's resampling, which antialiases: the reference implementation does not.
    """
    side = round((positions.shape[1] - 1) ** 0.5)
    square = positions[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    resampled = nn.functional.interpolate(square, size=grid, mode="bicubic")
    return torch.cat([positions[:, :1], resampled.flatten(2).transpose(1, 2)], dim=1)


def _run_block(block: Any, tokens: Tensor, kept: int) -> Tensor:
    """(n, t, d) tokens give the block's output for the first `kept` of them."""
    heads = block.attn.qkv(block.norm1(tokens)).unflatten(2, (3, block.attn.num_heads, -1))
    query, key, value = heads.permute(2, 0, 3, 1, 4)
    attended = functional.scaled_dot_product_attention(query[:, :, :kept], key, value)
    tokens = tokens[:, :kept]
    tokens.addcmul_(block.attn.proj(attended.transpose(1, 2).flatten(2)), block.ls1.gamma)
    hidden = torch.ops.aten.gelu_(block.mlp.fc1(block.norm2(tokens)))
    return tokens.addcmul_(block.mlp.fc2(hidden), block.ls2.gamma)
