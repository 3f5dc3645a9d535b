"""The settings of each method. This module loads nothing heavy: commands import it."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, kw_only=True)
class Recipe:
    method: ClassVar[str]

    architecture: str  # timm's name
    pretrained: bool
    learning_rate: float
    steps: int = 100_000
    batch_size: int = 512  # frames in a step, over all processes
    picture_size: int = 224
    neighbours: int = 1  # frames that follow each other in time and enter a batch together
    stochastic_depth: float = 0.0
    mixed_precision: bool = True
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class SimclrRecipe(Recipe):
    """Kligvasser et al., 2.1 and 3.3. They give no temperature, head width or neighbourhood."""

    method: ClassVar[str] = "simclr"

    architecture: str = "resnetrs50"
    pretrained: bool = False
    learning_rate: float = 1e-3
    final_rate_share: float = 0.01
    neighbours: int = 4
    temperature: float = 0.1
    projection_width: int = 128


@dataclass(frozen=True, kw_only=True)
class DinoRecipe(Recipe):
    """Yao et al., C.1, who keep DINO's defaults. Of their 100 epochs, each is 1% of our steps."""

    method: ClassVar[str] = "dino"

    architecture: str = "vit_small_patch14_dinov2"
    pretrained: bool = True
    learning_rate: float = 0.00025  # for a batch of 256, and in proportion for any other
    final_rate_share: float = 0.002
    warm_up_share: float = 0.1
    frozen_prototypes_share: float = 0.01
    stochastic_depth: float = 0.1
    first_weight_decay: float = 0.04
    last_weight_decay: float = 0.4
    longest_gradient: float = 3.0  # of each parameter
    local_crops: int = 8
    nearby_view: bool = False
    head_width: int = 2048
    prototypes: int = 65_536
    student_temperature: float = 0.1
    teacher_temperature: float = 0.04
    teacher_momentum: float = 0.996
    centre_momentum: float = 0.9
