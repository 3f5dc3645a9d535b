"""A polyp head's network in PyTorch, for fitting. It equals `segmentation.polyp_network`."""

from collections.abc import Mapping

from torch import Tensor
from torch.nn import functional

from inference.segmentation.polyp_network import STRONGEST_PATCHES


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
