from dataclasses import replace

import numpy as np
import torch

from inference.training.self_supervised.feeding import DinoViews, SimclrViews
from inference.training.self_supervised.frame_cache import Frame, encode
from inference.training.self_supervised.recipes import DinoRecipe
from tests.made_frames import made_cache

AS_IS = (0, 0, 0), (1, 1, 1)
RED, GREEN = (np.full((256, 256, 3), colour, np.uint8) for colour in ((160, 40, 40), (40, 160, 40)))


def test_cutout_fills_a_rectangle_with_gaussian_noise(tmp_path):
    cache = made_cache(tmp_path, [[Frame(encode(0 * RED))]])
    torch.manual_seed(0)
    views = torch.cat([SimclrViews(64, *AS_IS)(cache, 0)[0] for _ in range(20)])
    cut = (views != 0).any(1)
    assert 10 < cut.any((1, 2)).sum() < 30
    assert torch.equal(cut, cut.any(1, keepdim=True) & cut.any(2, keepdim=True))
    noise = views[views != 0]
    np.testing.assert_allclose(
        [noise.mean(), noise.std(), noise.pow(4).mean()], [0, 1, 3], atol=0.1
    )


def test_dino_sees_no_highlight_and_barely_another_hue(tmp_path):
    glinting = RED.copy()
    glinting[124:132, 124:132] = 255
    cache = made_cache(tmp_path, [[Frame(encode(glinting))]])
    torch.manual_seed(0)
    for _ in range(3):
        large, small = DinoViews(DinoRecipe(), 14, *AS_IS)(cache, 0)
        assert (large.shape, small.shape) == ((2, 3, 224, 224), (8, 3, 98, 98))
        for red, green, blue in (*large, *small):
            assert (green < 0.75 * red).all()
            assert (green - blue).abs().mean() < 0.14 * (red - green.minimum(blue)).mean()


def test_only_the_second_view_comes_from_the_nearby_frame(tmp_path):
    cache = made_cache(
        tmp_path, [[Frame(encode(RED), nearby_jpeg=encode(GREEN)), Frame(encode(RED))]]
    )
    plain = DinoRecipe(picture_size=28, local_crops=1)

    def colours(recipe, number):
        sizes = DinoViews(recipe, 14, *AS_IS)(cache, number)
        return "".join("RGB"[view.mean((1, 2)).argmax()] for size in sizes for view in size)

    nearby = replace(plain, nearby_view=True)
    assert [colours(nearby, 0), colours(nearby, 1), colours(plain, 0)] == ["RGR", "RRR", "RRR"]
