"""Fitting a polyp head on fixed patch features.

`run_network` is the head in PyTorch, and must equal `inference.heads.polyps.polyp_logits`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from inference.encoder_id import EncoderId
from inference.encoders.devices import choose_precision
from inference.encoders.protocols import PATCH_BLOCKS
from inference.errors import RefusedInputError
from inference.heads.polyps import STRONGEST_PATCHES, PolypHead
from inference.training.polyp_examples import PolypExample

_BATCH = 12
_FEWEST_STEPS = 60
_VISIBLE = 0.003  # of the picture: a smaller sliver of polyp counts neither way for presence
_DRAWN_FOR_SCALE = 64


@dataclass(frozen=True)
class Recipe:
    blocks: tuple[int, int] = (0, PATCH_BLOCKS)  # the range that it reads of the last four
    width: int = 64
    layers: int = 2
    epochs: int = 6
    rate: float = 3e-3
    decay: float = 0.05
    dropout: float = 0.15
    presence_weight: float = 0.2


PROBE_RECIPE = Recipe()
# The embedding pass does not work out the last block's patches.
SPOTTER_RECIPE = Recipe(blocks=(PATCH_BLOCKS - 2, PATCH_BLOCKS - 1))


def fit_polyp_head(
    examples: Sequence[PolypExample],
    recipe: Recipe,
    encoder: EncoderId,
    *,
    name: str,
    fitted_on: dict[str, Any],
    seed: int,
) -> PolypHead:
    if not any(example.mask.any() for example in examples):
        raise RefusedInputError("There are no polyp masks to fit a probe on.")
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    drawn = rng.permutation(len(examples))[:_DRAWN_FOR_SCALE]
    rows = torch.cat([_features([examples[i]], recipe).flatten(0, 2) for i in drawn]).float()
    mean, scale = rows.mean(0), 1 / (rows.std(0) + 1e-4)
    weights = _first_weights(recipe, len(mean), generator)

    def reading(gain: Tensor) -> dict[str, Tensor]:
        """The features' standardisation, and their dropout, folded into the first layer."""
        narrow = weights["narrow"] * gain / len(mean) ** 0.5
        return {**weights, "narrow": narrow, "narrow_bias": weights["narrow_bias"] - narrow @ mean}

    batches = [batch for _ in range(recipe.epochs) for batch in _batches(examples, rng)]
    batches *= -(-_FEWEST_STEPS // len(batches))
    # The first layer is stored at unit scale, so it takes larger steps.
    others = [weight for key, weight in weights.items() if key != "narrow"]
    groups = [{"params": [weights["narrow"]]}, {"params": others}]
    rates = [recipe.rate * 10, recipe.rate]
    optimiser = torch.optim.AdamW(groups, weight_decay=recipe.decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, len(batches), pct_start=0.1)
    precision = choose_precision(torch.device("cpu"))
    for batch in batches:
        kept = torch.rand(len(mean), generator=generator) >= recipe.dropout
        current = reading(scale * kept / (1 - recipe.dropout))
        with torch.autocast("cpu", precision, enabled=precision != torch.float32):
            outline, presence = run_network(current, _features(batch, recipe).to(precision))
        optimiser.zero_grad()
        _loss(outline, presence, batch, recipe).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimiser.step()
        schedule.step()
    arrays = {key: weight.detach().numpy() for key, weight in reading(scale).items()}
    return PolypHead(name, encoder, fitted_on, **arrays)


def run_network(weights: Mapping[str, Tensor], patches: Tensor) -> tuple[Tensor, Tensor]:
    """(n, rows, columns, d) features give logits: (n, 2 rows, 2 columns) of a polyp's outline,
    and (n,) of there being a polyp at all."""
    hidden = functional.linear(patches, weights["narrow"], weights["narrow_bias"])
    whole = functional.linear(hidden.mean((1, 2), keepdim=True), weights["context"])
    hidden = functional.gelu(hidden + whole).permute(0, 3, 1, 2)
    for layer, (mixer, bias) in enumerate(
        zip(weights["mixers"], weights["mixer_biases"], strict=True)
    ):
        reach = 2**layer
        hidden = hidden + functional.gelu(functional.conv2d(hidden, mixer, bias, 1, reach, reach))
    drawn = functional.conv2d(hidden, weights["draw"], weights["draw_bias"], padding=1).float()
    presence = drawn[:, 4].flatten(1).topk(STRONGEST_PATCHES).values.mean(1)
    return functional.pixel_shuffle(drawn[:, :4], 2)[:, 0], presence


def _first_weights(recipe: Recipe, inputs: int, generator: torch.Generator) -> dict[str, Tensor]:
    def normal(spread: float, *shape: int) -> Tensor:
        return spread * torch.randn(shape, generator=generator)

    width, small = recipe.width, 0.5 / (9 * recipe.width) ** 0.5
    weights = {
        "narrow": normal(0.3, width, inputs),
        "narrow_bias": torch.zeros(width),
        "context": -0.5 * torch.eye(width),
        "mixers": normal(small, recipe.layers, width, width, 3, 3),
        "mixer_biases": torch.zeros(recipe.layers, width),
        "draw": normal(small, 5, width, 3, 3),
        "draw_bias": torch.full((5,), -2.0),
    }
    return {key: weight.requires_grad_() for key, weight in weights.items()}


def _batches(
    examples: Sequence[PolypExample], rng: np.random.Generator
) -> Iterator[list[PolypExample]]:
    """One epoch. A batch holds pictures of one size."""
    waiting: dict[bool, list[PolypExample]] = defaultdict(list)
    for index in rng.permutation(len(examples)):
        example = examples[index]
        waiting[example.plain].append(example)
        if len(waiting[example.plain]) == _BATCH:
            yield waiting.pop(example.plain)
    yield from waiting.values()


def _features(batch: Sequence[PolypExample], recipe: Recipe) -> Tensor:
    whole = [np.load(example.features, mmap_mode="r") for example in batch]
    first, beyond = (block * whole[0].shape[3] // PATCH_BLOCKS for block in recipe.blocks)
    return torch.from_numpy(np.concatenate([each[..., first:beyond] for each in whole]))


def _loss(
    outline: Tensor, presence: Tensor, batch: Sequence[PolypExample], recipe: Recipe
) -> Tensor:
    masks = torch.from_numpy(np.stack([example.mask for example in batch]))[:, None] / 255
    truth = functional.adaptive_avg_pool2d(masks, (outline.shape[1], outline.shape[2]))[:, 0]
    area = truth.mean((1, 2))
    shown = area >= _VISIBLE
    # Soft IoU gives a small polyp the weight of a large one.
    chance = outline.sigmoid()
    overlap = (chance * truth).mean((1, 2))
    missed = 1 - overlap / (chance.mean((1, 2)) + area - overlap + 1e-6)
    judged = (shown | (area == 0)).float()
    return (
        functional.binary_cross_entropy_with_logits(outline, truth)
        + (missed * shown).mean()
        + recipe.presence_weight
        * functional.binary_cross_entropy_with_logits(presence, shown.float(), judged)
    )
