"""A view that goes nowhere earns no Q, on simulated embeddings and on real pictures."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from inference.extract import extract_features
from inference.quality.model import load_model
from inference.quality.parked import MEMORY_SAMPLES, parked_samples
from inference.quality.score import score_procedure
from inference.quality.timeline import build_timeline
from tests.inference.real_encoder import real_encoder, real_features
from tests.made_features import embedding_of_views
from tests.recordings import read_video, write_video
from tests.shared_data import shared

INSPECTIONS = ("inspection-a.mp4", "inspection-b.mp4", "lumen-no-border.mp4", "polyp-appears.mp4")
views = st.lists(st.tuples(st.sampled_from("abc.-"), st.integers(1, 25)), min_size=1, max_size=6)


def parked_in(script):
    """A letter is one view, a dot a view seen only once, and a dash a sample that doesn't count."""
    counted = np.array(list(script)) != "-"
    return "".join(np.where(parked_samples(embedding_of_views(script), counted), "#", "."))


def test_a_short_look_is_inspection_and_a_long_one_is_parked_until_the_view_moves_on():
    assert parked_in("a" * 12 + "b" * 12) == "." * 24
    assert parked_in("a" * 30 + "." * 5) == "." * 12 + "#" * 18 + "." * 5


@pytest.mark.parametrize("interruption", [".", "..", "-" * 40])
def test_neither_a_twitch_nor_a_freeze_buys_a_fresh_look(interruption):
    assert parked_in("a" * 30 + interruption + "a" * 10).endswith("#" * 10)


def test_coming_back_to_a_view_is_a_second_look():
    assert "#" not in parked_in(("a" * 10 + "." * 10) * 5)


@given(views)
def test_a_verdict_rests_on_a_few_earlier_samples_alone(stretches):
    script = "".join(letter * seconds for letter, seconds in stretches)
    counted = script.replace("-", "")
    verdicts = [v for v, letter in zip(parked_in(script), script, strict=True) if letter != "-"]
    for end in range(1, len(counted) + 1, 7):
        assert parked_in(counted[:end][-MEMORY_SAMPLES - 1 :])[-1] == verdicts[end - 1]


@pytest.mark.parametrize("clip", INSPECTIONS)
def test_real_inspection_is_never_parked_even_if_it_is_repeated(clip):
    features = real_features(clip)
    repeated = np.tile(features.embedding, (5, 1)), np.tile(features.counted, 5)
    assert not parked_samples(*repeated).any()


@pytest.mark.slow
def test_a_real_view_with_tremor_and_noise_earns_little_under_any_model(tmp_path):
    still = Image.fromarray(read_video(shared("clips/lumen-no-border.mp4"))[30][1]).resize(
        (350, 260)
    )
    noise = np.random.default_rng(0)

    def trembling(t_s):
        x, y = 15 + 12 * np.sin(1.3 * t_s), 10 + 9 * np.cos(0.9 * t_s)
        view = np.asarray(still.crop((x, y, x + 320, y + 240)).resize((320, 240)))
        return Image.fromarray(np.uint8(np.clip(view + noise.normal(0, 3, view.shape), 0, 255)))

    path = write_video(tmp_path / "parked.mp4", trembling, 64, rate=1)
    features, starter = extract_features(path, real_encoder()), load_model()
    assert features.counted.all()
    all_is_good = replace(starter, bias=1000.0)
    for model in (starter, all_is_good):
        timeline = build_timeline([features], model)
        assert timeline.q[:10].min() > 0.8
        assert score_procedure(timeline).mean_q <= 0.25
