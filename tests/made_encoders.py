"""Encoder folders with random weights, for tests that need one and not a training run."""

import torch

from inference.encoders.folder import save_encoder_folder
from inference.encoders.torch_backbones import build_backbone


def made_encoder(folder, architecture="test_resnet", picture_size=64, seed=0):
    torch.manual_seed(seed)
    return save_encoder_folder(
        folder,
        build_backbone(architecture, picture_size),
        architecture=architecture,
        picture_size=picture_size,
        method="simclr",
        training={"steps": 0},
    )
