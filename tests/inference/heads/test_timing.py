"""Learned timing, on simulated procedures."""

import json
import weakref
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.errors import ModelError, RefusedInputError
from inference.heads.probes import CECUM_PROBE, load_probe
from inference.heads.timing import (
    FEWEST_TIMING_EXAMPLES,
    TimingExample,
    fit_timing,
    load_timing,
)
from inference.storage import save_head
from tests.made_procedures import example_of, features_from, simulate

UNSEEN = range(1000, 1030)


def _examples(count=25, **how):
    return [example_of(*simulate(seed, **how)) for seed in range(count)]


@cache
def _model(**how):
    return fit_timing(_examples(**how))


def _errors_s(model, procedures):
    return [np.abs(np.subtract(model.estimate([part]), span)).max() for part, *span in procedures]


@pytest.mark.slow
def test_it_finds_the_withdrawal_of_unseen_procedures():
    model = _model()
    assert (model.procedures, model.procedures_with_insertion) == (25, 25)
    assert model.median_error_s <= model.p90_error_s < 30
    assert np.median(_errors_s(model, map(simulate, UNSEEN))) < 10


@pytest.mark.slow
def test_phases_that_look_alike_give_an_honestly_large_error():
    model = _model(phase=0)
    true_s = np.median(_errors_s(model, (simulate(seed, phase=0) for seed in UNSEEN)))
    assert model.median_error_s > 40
    assert 0.5 < model.median_error_s / true_s < 2


@pytest.mark.slow
def test_the_look_of_the_turn_is_enough_where_the_phases_look_alike():
    model = _model(phase=0, cecum=4)
    assert model.median_error_s < 5
    assert np.median(_errors_s(model, (simulate(s, phase=0, cecum=4) for s in UNSEEN))) < 5


def test_the_cecum_probe_is_used_only_with_its_own_encoder():
    probe = load_probe(CECUM_PROBE)
    rng = np.random.default_rng(0)
    part = features_from(rng.normal(0, 0.05, (40, len(probe.weights))), probe.encoder)
    model = fit_timing([example_of(part, 20, 40)] * FEWEST_TIMING_EXAMPLES)
    assert model.looks[-1].tolist() == [*probe.weights, probe.bias]
    assert not _model().looks[-1].any()


@pytest.mark.parametrize(
    "cut",
    [{"before_s": 0}, {"before_s": 0, "insertion_s": 0, "after_s": 0}, {"insertion_s": 0}],
    ids=["starts inside", "only the withdrawal", "outside and then the withdrawal"],
)
def test_recordings_that_lack_a_phase_need_not_have_been_seen(cut):
    assert np.median(_errors_s(_model(), (simulate(seed, **cut) for seed in UNSEEN))) < 10


def test_a_unit_that_records_only_withdrawals_can_be_fitted():
    cut = {"before_s": 0, "insertion_s": 0, "after_s": 0}
    model = _model(**cut)
    assert (model.p90_error_s, model.procedures_with_insertion) == (0, 0)
    part, start_s, end_s = simulate(1000, **cut)
    assert model.estimate([part]) == (start_s, end_s)


def test_the_end_is_learned_where_the_in_body_head_misses_the_exit():
    def blind(seed):
        part, *span = simulate(seed)
        return replace(part, in_body=np.maximum.accumulate(part.in_body)), *span

    model = fit_timing([example_of(*blind(seed)) for seed in range(20)])
    for part, _, end_s in map(blind, UNSEEN[:5]):
        assert model.estimate([part])[1] == pytest.approx(end_s, abs=2)


@pytest.mark.slow
def test_the_error_counts_the_end_too():
    rng = np.random.default_rng(0)
    early = [replace(each, end_s=each.end_s - rng.uniform(0, 190)) for each in _examples(phase=3)]
    assert fit_timing(early).median_error_s > 20


def test_parts_share_one_clock():
    whole, *_ = simulate(1000)
    halves = [
        features_from(whole.embedding[at], in_body=whole.in_body[at], validity=whole.validity[at])
        for at in (slice(50), slice(50, None))
    ]
    halves[0] = replace(halves[0], duration_s=49.5)
    assert _model().estimate(halves) == tuple(np.subtract(_model().estimate([whole]), 0.5))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 2)), min_size=1, max_size=40))
def test_an_estimate_is_in_order_and_within_the_recording(samples):
    in_body, validity = zip(*samples, strict=True)
    embedding = simulate(0)[0].embedding[: len(samples)]
    span = _model().estimate([features_from(embedding, in_body=in_body, validity=validity)])
    if (True, 0) in samples:
        assert 0 <= span[0] < span[1] <= len(samples)
    else:
        assert span is None


def test_too_few_usable_examples_are_refused_with_the_number_still_needed():
    few = _examples(FEWEST_TIMING_EXAMPLES - 3)
    beyond_the_recording = replace(few[0], start_s=5000, end_s=6000)
    for examples in (few, [*few, *[beyond_the_recording] * 3, TimingExample(list, 0, 9)]):
        with pytest.raises(RefusedInputError, match="Confirm 3 more"):
            fit_timing(examples)


@pytest.mark.slow
def test_fitting_streams_reports_progress_and_repeats_itself():
    alive, most_alive, progress = weakref.WeakSet(), [], []

    def example(seed):
        def load():
            alive.add(part := simulate(seed)[0])
            most_alive.append(len(alive))
            return [part]

        return TimingExample(load, *simulate(seed)[1:])

    model = fit_timing(map(example, range(25)), on_progress=lambda *each: progress.append(each))
    assert max(most_alive) <= 2
    assert progress == sorted(progress)
    assert progress[-1][0] == progress[-1][1]
    assert model.start_weights.tolist() == _model().start_weights.tolist()


def test_features_of_another_encoder_are_refused():
    part, *span = simulate(0)
    other = replace(part, encoder=replace(part.encoder, name="other"))
    with pytest.raises(ModelError, match="other"):
        _model().estimate([other])
    with pytest.raises(ModelError, match="other"):
        fit_timing([*_examples(), example_of(other, *span)])


def test_a_saved_model_estimates_the_same(tmp_path):
    save_head(_model(), tmp_path / "timing")
    loaded, part = load_timing(tmp_path / "timing"), simulate(1000)[0]
    assert loaded.estimate([part]) == _model().estimate([part])
    assert (loaded.encoder, loaded.p90_error_s) == (_model().encoder, _model().p90_error_s)


def test_a_newer_or_damaged_folder_is_refused(tmp_path):
    save_head(_model(), tmp_path)
    described = json.loads((tmp_path / "model.json").read_bytes())
    (tmp_path / "model.safetensors").write_bytes(b"damaged")
    with pytest.raises(ModelError, match="not a readable model"):
        load_timing(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps(described | {"format_version": 99}))
    with pytest.raises(ModelError, match="newer"):
        load_timing(tmp_path)
