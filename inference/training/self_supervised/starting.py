"""A method's networks as they are before the first step."""

from pathlib import Path
from typing import Any

import timm
import torch

from inference.encoders import DEFAULT_ENCODER, fetch_weights
from inference.encoders.backbones import build_backbone, is_plain_transformer, load_dinov2
from inference.errors import InferenceError, ModelError, RefusedInputError
from inference.training.self_supervised.dino import Dino
from inference.training.self_supervised.objective import Objective
from inference.training.self_supervised.recipes import DinoRecipe, Recipe, SimclrRecipe
from inference.training.self_supervised.simclr import Simclr


def build_objective(recipe: Recipe, weights_dir: Path | None = None) -> Objective:
    """`weights_dir` holds the pretrained model.safetensors; without it, Hugging Face does."""
    name, size = recipe.architecture, recipe.picture_size
    transformer = timm.is_model(name) and is_plain_transformer(name)
    if isinstance(recipe, DinoRecipe) and timm.is_model(name) and not transformer:
        raise RefusedInputError(f"DINO needs a plain vision transformer, and {name} is not one.")
    torch.manual_seed(recipe.seed)
    backbone = _backbone(recipe, weights_dir)
    if transformer and size % (patch := backbone.patch_embed.patch_size[0]):
        raise RefusedInputError(f"{name} needs a picture size that is a multiple of {patch}.")
    try:
        with torch.no_grad():
            backbone.eval()(torch.zeros(1, 3, size, size))
    except (AssertionError, RuntimeError) as error:
        raise RefusedInputError(f"{name} does not take pictures of {size} pixels.") from error
    if isinstance(recipe, DinoRecipe):
        return Dino(backbone, recipe)
    assert isinstance(recipe, SimclrRecipe)
    return Simclr(backbone, recipe)


def _backbone(recipe: Recipe, weights_dir: Path | None) -> Any:
    name, size = recipe.architecture, recipe.picture_size
    options: dict[str, Any] = {}
    if recipe.stochastic_depth:
        options["drop_path_rate"] = recipe.stochastic_depth
    if recipe.pretrained and name == DEFAULT_ENCODER:
        weights = load_dinov2(name, fetch_weights(weights_dir), size).state_dict()
        backbone = build_backbone(name, size, **options)
        backbone.load_state_dict(weights)
        return backbone
    if recipe.pretrained and weights_dir:
        options["pretrained_cfg_overlay"] = {"file": str(weights_dir / "model.safetensors")}
    try:
        return build_backbone(name, size, pretrained=recipe.pretrained, **options)
    except InferenceError:
        raise
    except Exception as error:  # From timm, the hub or safetensors, which share no base.
        if not recipe.pretrained:
            raise ModelError(f"timm cannot build {name} for pictures of {size} pixels.") from error
        raise ModelError(
            f"No pretrained weights could be loaded for {name}. "
            "Put its model.safetensors in a folder and name that as --weights."
        ) from error
