import numpy as np
import pytest
import torch

from inference.heads.polyps import POLYP_PROBE, POLYP_SPOTTER, load_polyp_head, polyp_logits
from inference.training.polyp_heads import run_network


@pytest.mark.parametrize("folder", [POLYP_PROBE, POLYP_SPOTTER])
def test_the_network_at_work_is_the_one_that_was_fitted(folder):
    head = load_polyp_head(folder)
    shape = (2, 5, 7, head.narrow.shape[1])
    patches = np.random.default_rng(0).normal(0, 0.05, shape).astype(np.float32)
    weights = {k: torch.from_numpy(v) for k, v in vars(head).items() if isinstance(v, np.ndarray)}
    fitted = run_network(weights, torch.from_numpy(patches))
    for ours, theirs in zip(polyp_logits(head, patches), fitted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
