"""SimCLR as Kligvasser et al. use it (2.1 and 3.3)."""

from typing import Any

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
from inference.training.self_supervised.processes import gathered
from inference.training.self_supervised.recipes import SimclrRecipe
from inference.training.self_supervised.views import SimclrViews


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


class Simclr(Objective):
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
        embeddings = self.backbone(as_pictures(views[0]))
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
        share = cosine(1, recipe.final_rate_share, step, recipe.steps)
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * share
