"""The two methods' networks, losses and schedules.

SimCLR is as Kligvasser et al. use it (2.1 and 3.3). DINO (Caron et al., 2021), in which a student
learns to match its own past, is as Yao et al. use it (C.1).
"""

import copy
import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple, Self

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from inference.encoders.folder import embedding_width
from inference.encoders.loading import DEFAULT_ENCODER, fetch_weights
from inference.encoders.torch_backbones import build_backbone, is_plain_transformer, load_dinov2
from inference.errors import InferenceError, ModelError, RefusedInputError
from inference.training.self_supervised.feeding import DinoViews, SimclrViews, Views
from inference.training.self_supervised.processes import gathered, whole_batch_mean
from inference.training.self_supervised.recipes import DinoRecipe, Recipe, SimclrRecipe


class Outcome(NamedTuple):
    loss: Tensor  # the mean over this process's frames
    spread: Tensor  # see `spread`


class Objective(nn.Module, ABC):
    """What the loop asks of a method. Its state_dict holds all that changes but the optimiser."""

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
        return _Dino(backbone, recipe)
    assert isinstance(recipe, SimclrRecipe)
    return _Simclr(backbone, recipe)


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


class _Simclr(Objective):
    def __init__(self, backbone: Any, recipe: SimclrRecipe) -> None:
        super().__init__()
        self.backbone, self._recipe = backbone, recipe
        width, config = embedding_width(backbone), backbone.pretrained_cfg
        self.head = nn.Sequential(
            nn.Linear(width, width, bias=False),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            nn.Linear(width, recipe.projection_width),
        )
        self.views = SimclrViews(recipe.picture_size, config["mean"], config["std"])

    def forward(self, views: list[Tensor]) -> Outcome:
        embeddings = self.backbone(_as_pictures(views[0]))
        projections = self.head(embeddings).float().unflatten(0, (-1, 2))
        with torch.autocast(projections.device.type, enabled=False):
            loss = contrastive_loss(projections, self._recipe.temperature)
            return Outcome(loss, spread(embeddings[::2], projections[:, 0]))

    def result(self) -> Any:
        return self.backbone

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())

    def before_update(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        recipe = self._recipe
        share = _cosine_schedule(1, recipe.final_rate_share, step, recipe.steps)
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * share


def contrastive_loss(projections: Tensor, temperature: float) -> Tensor:
    """Eq. 1 for (n, 2, d) projections of two views, as the mean over the n frames.

    The denominator holds the four pairs with each other frame of every process. Unlike the usual
    NT-Xent it leaves out the positive pair, so the loss can fall below zero.
    """
    own = functional.normalize(projections, dim=2)
    everyones, first = gathered(own)
    positive = (own[:, 0] * own[:, 1]).sum(1) / temperature
    similarity = torch.einsum("iad,kbd->ikab", own, everyones) / temperature
    frames = torch.arange(len(everyones), device=own.device)
    itself = frames[first : first + len(own), None] == frames
    negatives = similarity.masked_fill(itself[:, :, None, None], -torch.inf)
    return (negatives.flatten(1).logsumexp(1) - positive).mean()


_BOTTLENECK = 256
_BASE_BATCH = 256


class _Dino(Objective):
    centre: Tensor

    def __init__(self, backbone: Any, recipe: DinoRecipe) -> None:
        super().__init__()
        self._recipe = recipe
        self.student = _DinoNetwork(backbone, recipe)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False).eval()
        self.register_buffer("centre", torch.zeros(recipe.prototypes))
        config, patch = backbone.pretrained_cfg, backbone.patch_embed.patch_size[0]
        self.views = DinoViews(recipe, patch, config["mean"], config["std"])

    def train(self, mode: bool = True) -> Self:
        """The teacher drops no layers."""
        super().train(mode)
        self.teacher.eval()
        return self

    def forward(self, views: list[Tensor]) -> Outcome:
        with torch.no_grad():
            embeddings, projections, teacher = self.teacher(views[:1])
        student = self.student(views)[2]
        with torch.autocast(student.device.type, enabled=False):
            loss = distillation_loss(student, teacher, self.centre, self._recipe)
            mean = whole_batch_mean(teacher.flatten(0, 1))
            self.centre.lerp_(mean, 1 - self._recipe.centre_momentum)
            return Outcome(loss, spread(embeddings[:, 0], projections[:, 0]))

    def result(self) -> Any:
        return self.teacher.backbone

    def optimiser(self) -> torch.optim.Optimizer:
        parameters = list(self.student.parameters())
        decaying = [each for each in parameters if each.ndim > 1]
        biases_and_norms = [each for each in parameters if each.ndim <= 1]
        groups = [{"params": decaying}, {"params": biases_and_norms}]
        return torch.optim.AdamW(groups, weight_decay=0)

    def before_update(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        recipe = self._recipe
        warm_up = int(recipe.warm_up_share * recipe.steps)
        if step < warm_up:
            share = (step + 1) / warm_up
        else:
            share = _cosine_schedule(
                1, recipe.final_rate_share, step - warm_up, recipe.steps - warm_up
            )
        for group in optimiser.param_groups:
            group["lr"] = share * recipe.learning_rate * recipe.batch_size / _BASE_BATCH
        optimiser.param_groups[0]["weight_decay"] = _cosine_schedule(
            recipe.first_weight_decay, recipe.last_weight_decay, step, recipe.steps
        )
        for parameter in self.student.parameters():
            nn.utils.clip_grad_norm_(parameter, recipe.longest_gradient)
        if step < int(recipe.frozen_prototypes_share * recipe.steps):
            self.student.prototypes.grad = None

    @torch.no_grad()
    def after_update(self, step: int) -> None:
        momentum = _cosine_schedule(self._recipe.teacher_momentum, 1, step, self._recipe.steps)
        for old, new in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
            old.lerp_(new, 1 - momentum)


def distillation_loss(
    student: Tensor, teacher: Tensor, centre: Tensor, recipe: DinoRecipe
) -> Tensor:
    """The cross-entropy from each global view's teacher to every other view's student, as a mean.

    Scores for k prototypes: `student` (n, views, k) with the two global views first, `teacher`
    (n, 2, k), and `centre` (k,). Centring keeps one prototype from winning everywhere, and the
    teacher's low temperature, the sharpening, keeps them from all being equal.
    """
    targets = ((teacher - centre) / recipe.teacher_temperature).softmax(2)
    guesses = (student / recipe.student_temperature).log_softmax(2)
    entropies = -torch.einsum("ntk,nsk->ts", targets, guesses) / len(student)
    same_view = torch.eye(*entropies.shape, dtype=torch.bool, device=student.device)
    return entropies[~same_view].mean()


class _DinoNetwork(nn.Module):
    def __init__(self, backbone: Any, recipe: DinoRecipe) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = nn.Sequential(
            _linear(embedding_width(backbone), recipe.head_width),
            nn.GELU(),
            _linear(recipe.head_width, recipe.head_width),
            nn.GELU(),
            _linear(recipe.head_width, _BOTTLENECK),
        )
        self.prototypes = nn.Linear(_BOTTLENECK, recipe.prototypes, bias=False).weight

    def forward(self, views: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The embeddings, their projections and their cosines to the prototypes: (n, views, _)."""
        embeddings = torch.cat(
            [self.backbone(_as_pictures(size)).unflatten(0, size.shape[:2]) for size in views], 1
        )
        projections = functional.normalize(self.head(embeddings).float(), dim=2)
        scores = functional.linear(projections, functional.normalize(self.prototypes))
        return embeddings, projections, scores.float()


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.trunc_normal_(layer.weight, std=0.02)
    nn.init.zeros_(layer.bias)
    return layer


@torch.no_grad()
def spread(*layers: Tensor) -> Tensor:
    """1 less the mean cosine between frames, in whichever of the (n, d) `layers` that is least.

    It is 0 when the encoder or its head has collapsed, and gives one answer to every picture.
    """
    means = [whole_batch_mean(functional.normalize(layer.float())) for layer in layers]
    return torch.stack([1 - mean.square().sum() for mean in means]).min()


def _cosine_schedule(first: float, last: float, step: int, steps: int) -> float:
    """From `first` at step 0 to `last` at the last step."""
    return last + (first - last) * (1 + math.cos(math.pi * step / max(steps - 1, 1))) / 2


def _as_pictures(views: Tensor) -> Tensor:
    """(n, views, 3, side, side) as (n * views, 3, side, side), laid out for fast convolutions."""
    return views.flatten(0, 1).contiguous(memory_format=torch.channels_last)
