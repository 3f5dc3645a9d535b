from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from inference.errors import RefusedInputError
from inference.training.self_supervised.feeding import DinoViews, SimclrViews, batches, select
from inference.training.self_supervised.frame_cache import (
    Frame,
    encode,
)
from inference.training.self_supervised.recipes import DinoRecipe
from tests.made_frames import RECIPES, made_cache

LENGTHS = st.lists(st.integers(1, 30), min_size=1, max_size=6)


def _videos(lengths):
    return np.repeat(np.arange(len(lengths)), lengths)


@given(LENGTHS, st.integers(2, 12), st.sampled_from([1, 4]), st.integers(0, 40))
def test_an_epoch_repeats_no_frame_and_can_be_entered_at_any_step(lengths, size, run, first):
    video = _videos(lengths)
    assume(len(video) >= size)
    planned = np.array(list(islice(batches(video, size, run, 3), first + len(video))))
    epoch = planned[: len(video) // size]
    assert len(np.unique(epoch)) == epoch.size > len(video) - size
    np.testing.assert_array_equal(next(batches(video, size, run, 3, first)), planned[first])


def test_frames_come_with_their_neighbours_in_time_and_with_other_videos():
    video = _videos([150, 201, 98, 333])
    planned = np.array(list(islice(batches(video, 32, 4, 0), 240)))
    with_neighbour = [
        any(other in batch and video[other] == video[frame] for other in (frame - 1, frame + 1))
        for batch in planned
        for frame in batch
    ]
    assert np.mean(with_neighbour) > 0.99
    assert np.mean([len(set(video[batch])) for batch in planned]) > 3
    assert len(np.unique(list(islice(batches(video, 32, 4, 0), 1200)))) == len(video)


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


def test_simclr_goes_without_polyps_and_dino_without_poor_views(tmp_path):
    cache = made_cache(tmp_path, [[Frame(b"", at < 2, at > 8) for at in range(10)]])

    def chosen(method, keep_all=False):
        return select(cache, RECIPES[method], keep_all, 1).frames.numbers.tolist()

    assert (chosen("simclr"), chosen("dino")) == (list(range(2, 10)), list(range(9)))
    assert chosen("simclr", keep_all=True) == list(range(10))


def test_a_handful_of_frames_is_used_whole_with_a_warning(tmp_path):
    cache = made_cache(tmp_path, [[Frame(b"", polyp=at > 0) for at in range(5)]])
    frames, recipe, warnings = select(cache, RECIPES["simclr"], False, 2)
    assert (len(frames.numbers), recipe.batch_size, len(warnings)) == (5, 4, 2)
    with pytest.raises(RefusedInputError, match="needs 6 frames"):
        select(cache, RECIPES["simclr"], False, 6)
