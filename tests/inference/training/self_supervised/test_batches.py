from itertools import islice

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from inference.training.self_supervised.feeding import batches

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
