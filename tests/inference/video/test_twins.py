import numpy as np

from inference.video.samples import TwinFinder
from tests.recordings import tissue


def view(t_s):
    return np.array(tissue(t_s, (224, 224)))


def test_only_pictures_that_are_sure_to_count_as_frozen_have_a_twin():
    finder = TwinFinder()
    photograph, freeze = [view(0)] * 5, [view(1)] * 8
    assert finder.split([*photograph, None, *freeze[:3]]).twin_of == {}
    assert finder.split(freeze[3:]).twin_of == {11: 10, 12: 10, 13: 10}
    assert finder.freezes.frozen()[11:].all()


def test_a_view_that_creeps_is_embedded():
    creeping = [np.roll(view(0), second, axis=1) for second in range(20)]
    assert len(TwinFinder().split(creeping).to_embed) == 20


def test_what_appears_on_a_frozen_picture_is_embedded_though_it_is_small():
    with_inset = view(0)
    with_inset[96:128, 96:128] = (40, 90, 200)
    finder = TwinFinder()
    twins = finder.split([view(0)] * 7 + [with_inset] * 2)
    assert finder.freezes.frozen()[1:].all()
    assert twins.twin_of == {5: 4, 6: 4, 8: 7}


def test_blank_pictures_are_embedded_once_and_without_their_noise():
    noise = np.random.default_rng(0).normal((6, 1, 1), 2, (2, 224, 224, 3))
    blanks, dim = noise.clip(0).astype(np.uint8), view(0) // 12
    to_embed, twin_of = TwinFinder().split([blanks[0], dim, blanks[1]])
    assert (list(to_embed), twin_of) == ([0, 1], {2: 0})
    assert not to_embed[0].any()
