"""Run by torchrun or called: each method's gradients and state after one step."""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file

from inference.training.self_supervised.frame_cache import FrameCache
from inference.training.self_supervised.processes import joined, this_process
from tests.made_frames import RECIPES, training_of


def after_one_step(method, cache, folder):
    # Which layers a frame skips is drawn by its process.
    recipe = replace(RECIPES[method], mixed_precision=False, stochastic_depth=0)
    if method == "dino":
        recipe = replace(recipe, frozen_prototypes_share=0, longest_gradient=float("inf"))
    training = training_of(recipe, cache, folder / "checkpoint")
    # Or a residual branch that starts at zero would pass no gradient to compare.
    for layer in training.objective.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(layer.weight)
    step = training.step()
    parameters = training.objective.named_parameters()
    return {
        "loss": torch.tensor([step.loss, step.spread]),
        **{f"gradient of {name}": each.grad for name, each in parameters if each.requires_grad},
        **dict(training.objective.named_buffers()),
    }


if __name__ == "__main__":
    process, (frames, folder) = this_process(), map(Path, sys.argv[1:])
    with joined(process):
        for name in RECIPES:
            found = after_one_step(name, FrameCache(frames), folder)
            save_file(
                {k: v.contiguous() for k, v in found.items()}, folder / f"{name}-{process.rank}"
            )
