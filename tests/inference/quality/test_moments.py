import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.quality.model import load_model
from inference.quality.moments import best_and_worst, choose_frames, clear_and_varied
from inference.quality.timeline import build_timeline
from inference.quality.withdrawal import choose_withdrawal
from tests.made_features import features_of, parked_at


@pytest.mark.slow
@given(
    st.lists(st.text("GPOMF", max_size=30), min_size=1, max_size=3), st.integers(0, 20), st.data()
)
def test_only_moving_pictures_in_the_body_and_the_withdrawal_are_chosen(scripts, count, data):
    scripts = [script + "G" for script in scripts]
    whole = "".join(scripts)
    start_s = data.draw(st.integers(0, len(whole) - 1))
    end_s = data.draw(st.integers(start_s + 1, len(whole)))
    chosen = choose_frames([*map(features_of, scripts)], start_s, end_s, count)
    times = [len("".join(scripts[:part])) + second for part, second in chosen]
    assert times == sorted(set(times))
    assert all(start_s <= t_s < end_s and whole[t_s] in "GP" for t_s in times)
    assert min(count, whole[start_s:end_s].count("G")) <= len(times) <= count


def test_frames_are_clear_and_spread_evenly_over_the_clear_time():
    script = "G" * 40 + "P" * 100 + "G" * 120
    seconds = [second for _, second in choose_frames([features_of(script)], 0, len(script), 16)]
    assert [script[second] for second in seconds] == ["G"] * 16
    assert sum(second < 40 for second in seconds) == 4


def test_of_equally_clear_frames_one_unlike_the_earlier_is_chosen():
    embedding = np.eye(3)[[0, 0, 0, 0, 0, 1, 2, 0]]
    clarity = np.array([0.9, 0.9, 0.9, 0.9, 0.95, 0.9, 0.6, 0.6])
    assert clear_and_varied(clarity, embedding, np.ones(8, bool), 2) == [0, 5]


def test_where_nothing_is_clear_the_clearest_are_chosen():
    clarity = np.array([0.1, 0.4, 0.1, 0.2, 0.1, 0.3, 0.1, 0.1])
    assert clear_and_varied(clarity, np.eye(8), np.ones(8, bool), 16) == [1, 5]


def test_a_parked_stretch_is_never_the_best_and_gives_no_frames():
    features = parked_at(features_of("G" * 60 + "GGGP" * 15), slice(60))
    timeline = build_timeline([features], load_model())
    best, worst = best_and_worst(timeline, choose_withdrawal(timeline), count=1)
    assert not timeline.parked[int(best[0].start_s) : int(best[0].end_s)].any()
    assert timeline.parked[int(worst[0].picture_s)]
    assert not any(timeline.parked[second] for _, second in choose_frames([features], 0, 120, 16))
