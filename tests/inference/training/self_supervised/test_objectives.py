from dataclasses import replace
from itertools import product
from math import exp, log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import entropy

from inference.training.self_supervised.objectives import (
    build_objective,
    contrastive_loss,
    distillation_loss,
    spread,
)
from inference.training.self_supervised.recipes import DinoRecipe, SimclrRecipe
from tests.made_frames import RECIPES, training_of

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(2, 6), st.floats(0.05, 1))
def test_the_contrastive_loss_is_equation_1_term_by_term(seed, frames, tau):
    z = np.random.default_rng(seed).normal(size=(frames, 2, 5))

    def term(u, v):
        return exp(u @ v / np.linalg.norm(u) / np.linalg.norm(v) / tau)

    losses = []
    for i in range(frames):
        pairs = product(range(frames), (0, 1), (0, 1))
        below = sum(term(z[i, a], z[k, b]) for k, a, b in pairs if k != i)
        losses.append(-log(term(z[i, 0], z[i, 1]) / below))
    assert contrastive_loss(torch.tensor(z), tau).item() == pytest.approx(np.mean(losses))


def test_the_positive_pair_is_not_in_the_denominator():
    orthogonal_frames = torch.eye(3)[:, None].repeat(1, 2, 1)
    assert contrastive_loss(orthogonal_frames, 0.1).item() == pytest.approx(log(2 * 4) - 10)


@pytest.mark.slow
@given(SEEDS, st.integers(1, 4), st.integers(2, 5))
def test_the_distillation_loss_is_the_cross_entropy_between_different_views(seed, frames, views):
    rng = np.random.default_rng(seed)
    student, teacher, centre = (
        rng.uniform(-1, 1, shape) for shape in ((frames, views, 7), (frames, 2, 7), 7)
    )
    terms = []
    for frame, seen, guessed in product(range(frames), (0, 1), range(views)):
        target = softmax((teacher[frame, seen] - centre) / 0.04)
        guess = softmax(student[frame, guessed] / 0.1)
        terms += [entropy(target) + entropy(target, guess)] * (seen != guessed)
    loss = distillation_loss(*map(torch.tensor, (student, teacher, centre)), DinoRecipe())
    assert loss.item() == pytest.approx(np.mean(terms))


@given(SEEDS)
def test_the_spread_is_one_less_the_mean_cosine_of_the_flattest_layer(seed):
    rows = np.random.default_rng(seed).normal(1, 1, (6, 4))
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    varied, flat = torch.tensor(rows), torch.ones(6, 3)
    assert spread(varied).item() == pytest.approx(1 - (unit @ unit.T).mean(), abs=1e-6)
    assert spread(varied, flat).item() == pytest.approx(0, abs=1e-6)


def test_the_teacher_and_the_centre_follow_by_their_momenta(frame_cache, tmp_path):
    recipe = replace(RECIPES["dino"], mixed_precision=False, learning_rate=1)
    training = training_of(recipe, frame_cache, tmp_path / "checkpoint")
    dino, scores = training.objective, []
    dino.teacher.register_forward_hook(lambda _, __, output: scores.append(output[2]))
    before = {name: value.clone() for name, value in dino.teacher.named_parameters()}
    training.step()
    torch.testing.assert_close(dino.centre, 0.1 * scores[0].mean((0, 1)))
    for name, student in dino.student.named_parameters():
        teacher = dino.teacher.get_parameter(name)
        torch.testing.assert_close(teacher, 0.996 * before[name] + 0.004 * student)
        assert teacher.grad is None
        assert torch.equal(student, before[name]) == (name == "prototypes")
    assert dino.student.training
    assert not dino.teacher.training


@pytest.mark.parametrize(
    ("method", "papers", "rates"),
    [
        ("simclr", SimclrRecipe(), {0: 1e-3, 50_000: 5.05e-4, 99_999: 1e-5}),
        ("dino", DinoRecipe(), {4_999: 2.5e-4, 10_000: 5e-4, 99_999: 1e-6}),
    ],
)
def test_the_default_rates_are_the_papers(method, papers, rates):
    tiny = RECIPES[method].architecture
    objective = build_objective(replace(papers, architecture=tiny, pretrained=False))
    optimiser = objective.optimiser()
    for step, rate in rates.items():
        objective.before_update(optimiser, step)
        assert all(g["lr"] == pytest.approx(rate, rel=1e-4) for g in optimiser.param_groups)
