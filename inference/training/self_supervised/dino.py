"""DINO (Caron et al., 2021) as Yao et al. use it (C.1): a student learns to match its own past."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from inference.encoders.folder import embedding_width
from inference.training.self_supervised.objective import (
    Objective,
    Outcome,
    as_pictures,
    cosine,
    spread,
)
from inference.training.self_supervised.processes import whole_batch_mean
from inference.training.self_supervised.recipes import DinoRecipe
from inference.training.self_supervised.views import DinoViews

_BOTTLENECK = 256
_BASE_BATCH = 256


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


class _Network(nn.Module):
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
            [self.backbone(as_pictures(size)).unflatten(0, size.shape[:2]) for size in views], 1
        )
        projections = functional.normalize(self.head(embeddings).float(), dim=2)
        scores = functional.linear(projections, functional.normalize(self.prototypes))
        return embeddings, projections, scores.float()


class Dino(Objective):
    centre: Tensor

    def __init__(self, backbone: Any, recipe: DinoRecipe) -> None:
        super().__init__()
        self._recipe = recipe
        self.student = _Network(backbone, recipe)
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
            share = cosine(1, recipe.final_rate_share, step - warm_up, recipe.steps - warm_up)
        for group in optimiser.param_groups:
            group["lr"] = share * recipe.learning_rate * recipe.batch_size / _BASE_BATCH
        optimiser.param_groups[0]["weight_decay"] = cosine(
            recipe.first_weight_decay, recipe.last_weight_decay, step, recipe.steps
        )
        for parameter in self.student.parameters():
            nn.utils.clip_grad_norm_(parameter, recipe.longest_gradient)
        if step < int(recipe.frozen_prototypes_share * recipe.steps):
            self.student.prototypes.grad = None

    @torch.no_grad()
    def after_update(self, step: int) -> None:
        momentum = cosine(self._recipe.teacher_momentum, 1, step, self._recipe.steps)
        for old, new in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
            old.lerp_(new, 1 - momentum)


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.trunc_normal_(layer.weight, std=0.02)
    nn.init.zeros_(layer.bias)
    return layer
