"""What the training loop asks of a method."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from inference.training.self_supervised.processes import whole_batch_mean
from inference.training.self_supervised.views import Views


class Outcome(NamedTuple):
    loss: Tensor  # the mean over this process's frames
    spread: Tensor  # see `spread`


class Objective(nn.Module, ABC):
    """Its state_dict holds all that a step changes, apart from the optimiser."""

    views: Views

    @abstractmethod
    def forward(self, views: list[Tensor]) -> Outcome:
        """`views` holds (n, views, 3, side, side) pixels for each size of view."""

    @abstractmethod
    def result(self) -> Any:
        """The timm model that becomes the encoder."""

    @abstractmethod
    def optimiser(self) -> torch.optim.Optimizer: ...

    @abstractmethod
    def before_update(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        """Sets the step's rates, and may change the gradients."""

    def after_update(self, step: int) -> None:
        pass


def cosine(first: float, last: float, step: int, steps: int) -> float:
    """From `first` at step 0 to `last` at the last step."""
    return last + (first - last) * (1 + math.cos(math.pi * step / max(steps - 1, 1))) / 2


@torch.no_grad()
def spread(*layers: Tensor) -> Tensor:
    """1 less the mean cosine between frames, in whichever of the (n, d) `layers` that is least.

    It is 0 when the encoder or its head has collapsed, and gives one answer to every picture.
    """
    means = [whole_batch_mean(functional.normalize(layer.float())) for layer in layers]
    return torch.stack([1 - mean.square().sum() for mean in means]).min()


def as_pictures(views: Tensor) -> Tensor:
    """(n, views, 3, side, side) as (n * views, 3, side, side), laid out for fast convolutions."""
    return views.flatten(0, 1).contiguous(memory_format=torch.channels_last)
