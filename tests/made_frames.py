"""A small frame cache of drawn tissue, and recipes that train on it in a moment."""

import numpy as np

from inference.training.self_supervised.feeding import Frames
from inference.training.self_supervised.frame_cache import (
    CacheOptions,
    CacheWriter,
    Frame,
    FrameCache,
    encode,
)
from inference.training.self_supervised.loop import Training
from inference.training.self_supervised.objectives import build_objective
from inference.training.self_supervised.processes import this_process
from inference.training.self_supervised.recipes import DinoRecipe, SimclrRecipe
from tests.recordings import tissue

SAMPLING = CacheOptions("drawn", 100, nearby_views=False, images_judged=True)
_SMALL = {"picture_size": 32, "batch_size": 8, "steps": 6, "pretrained": False}
RECIPES = {
    "simclr": SimclrRecipe(architecture="test_resnet", **_SMALL),
    "dino": DinoRecipe(
        architecture="test_vit",
        head_width=32,
        prototypes=64,
        local_crops=2,
        learning_rate=0.02,
        frozen_prototypes_share=0.4,
        **_SMALL,
    ),
}


def drawn(t_s, seed=0):
    return encode(np.asarray(tissue(t_s, (256, 256), seed=seed)))


def made_cache(folder, videos=None):
    videos = videos or [[Frame(drawn(t_s, seed)) for t_s in range(10)] for seed in range(2)]
    writer, keys = CacheWriter(folder, SAMPLING), [str(at) for at in range(len(videos))]
    for key, frames in zip(keys, videos, strict=True):
        writer.write(key, frames)
    writer.finish(keys)
    return FrameCache(folder)


def training_of(recipe, cache, checkpoint, workers=0):
    frames = Frames(cache, np.arange(len(cache)))
    return Training(build_objective(recipe), recipe, frames, checkpoint, this_process(), workers)
