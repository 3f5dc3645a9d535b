from dataclasses import replace

import numpy as np
import pytest

from inference.encoder_id import EncoderId
from inference.errors import RefusedInputError
from inference.extract import embed_again
from inference.features import FieldOfView, Validity
from tests.recordings import ThumbnailEncoder, extract, on_screen, print_on, tissue, write_video


class Mirrored(ThumbnailEncoder):
    id = EncoderId("mirrored", "1" * 64, 1)
    batch_size = 3

    def embed(self, pictures):
        return super().embed(pictures)[:, ::-1]


def screen(t_s):
    return print_on(on_screen(tissue(t_s), (320, 180), (140, 30)), (4, 4))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("again") / "gap.mp4"
    return write_video(path, screen, 16, keep=lambda t_s: not 5 <= t_s < 10)


@pytest.mark.parametrize("crop", [None, FieldOfView(150, 40, 120, 100)])
def test_the_second_encoder_is_shown_the_very_pictures_of_the_first(video, crop):
    first = extract(video, field_of_view=crop)
    second = embed_again(video, first, Mirrored())
    assert (first.validity == Validity.MISSING).any()
    assert (second.encoder, second.field_of_view) == (Mirrored.id, first.field_of_view)
    np.testing.assert_array_equal(second.embedding[:, ::-1], first.embedding)
    np.testing.assert_array_equal(second.in_body, first.in_body)


def test_a_video_that_gives_other_pictures_is_refused(video, tmp_path):
    first = extract(video)
    with pytest.raises(RefusedInputError, match="not the one"):
        embed_again(write_video(tmp_path / "shorter.mp4", screen, 4), first, Mirrored())
    whole = replace(first, validity=np.zeros_like(first.validity))
    with pytest.raises(RefusedInputError, match="not the one"):
        embed_again(video, whole, Mirrored())
