"""Other organs in a recording: the rules, on simulated features whose votes are known."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.features import runs
from inference.heads.colon import _START_COST, _cheapest_path, not_colon
from inference.heads.probes import join_parts
from inference.quality.model import load_model
from inference.quality.score import score_procedure
from inference.quality.timeline import NOT_A_COLONOSCOPY, build_timeline
from inference.quality.withdrawal import choose_withdrawal
from tests.made_features import organs_of, parked_at

COLON, GASTROSCOPY, OUTSIDE = "C" * 120, "U" * 60, "O" * 10


def _found(*scripts):
    return runs(not_colon([organs_of(script) for script in scripts]))


def _timeline(*scripts):
    return build_timeline([organs_of(script) for script in scripts], load_model())


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        ([GASTROSCOPY + COLON], [(0, 60)]),
        ([OUTSIDE + GASTROSCOPY + OUTSIDE + COLON + OUTSIDE], [(10, 70)]),
        ([COLON, GASTROSCOPY], [(120, 180)]),
        (["U" * 30 + "C" * 40 + "U" * 30 + OUTSIDE + COLON], [(0, 100)]),
        (["U" * 30 + "u" * 30 + COLON], [(0, 60)]),
        (["U" * 20 + "u" * 200 + "U" * 20], [(0, 240)]),
        (["U" * 20 + OUTSIDE + "C" * 20 + "L" * 300], [(0, 20)]),
        (["UUUU", COLON], [(0, 4)]),
        (["UUUU" + COLON + "U" * 8 + COLON + "UUUU"], []),
        (["L" * 300], []),
        ([COLON + "U" * 40 + OUTSIDE], []),
        ([COLON + OUTSIDE + "U" * 40], [(130, 170)]),
    ],
    ids=[
        "before",
        "with time outside",
        "a later part",
        "the duodenum",
        "an unsure stomach",
        "no sure colon",
        "a colon that is mostly lost",
        "a short part",
        "glimpses",
        "lost views",
        "the anal canal",
        "a short gastroscopy afterwards",
    ],
)
def test_stretches(scripts, expected):
    assert _found(*scripts) == expected


def test_resting_on_one_misleading_view_is_not_another_organ():
    moving = organs_of(COLON + GASTROSCOPY + COLON)
    assert not_colon([moving]).sum() == 60
    assert not not_colon([parked_at(moving, slice(120, 180))]).any()


def test_a_person_s_word_holds_for_that_part_alone():
    parts = [organs_of(GASTROSCOPY), replace(organs_of(GASTROSCOPY + COLON), all_colon=True)]
    assert runs(not_colon(parts)) == [(0, 60)]


@given(st.lists(st.tuples(st.floats(-2, 2), st.floats(1.5, 4)), min_size=1, max_size=7))
def test_no_path_is_better_than_the_one_found(samples):
    votes, costs = np.array(samples).T

    def worth(path):
        return votes @ path - costs[1:] @ np.abs(np.diff(path)) - _START_COST * path[0]

    best = max(worth(np.array(path)) for path in product((0, 1), repeat=len(votes)))
    assert worth(_cheapest_path(votes, costs).astype(int)) == pytest.approx(best, abs=1e-9)


def test_a_recording_with_no_colon_is_shown_but_never_compared():
    timeline = _timeline(GASTROSCOPY)
    score = score_procedure(timeline, choose_withdrawal(timeline, marked=(0, 60)))
    assert (timeline.doubtful, score.comparable) == (True, False)
    assert score.warnings == (NOT_A_COLONOSCOPY,)


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({}, (70, 190, "whole_recording")),
        ({"typed_start_s": 0}, (70, 190, "typed")),
        ({"reported_min": 1}, (130, 190, "reported")),
        ({"reported_min": 2.4}, (70, 190, "reported")),
        ({"reported_min": 3}, (70, 190, "whole_recording")),
        ({"estimate": lambda: (20, 240)}, (70, 190, "estimated")),
    ],
)
def test_the_withdrawal_stays_within_the_colonoscopy(known, expected):
    timeline = _timeline(GASTROSCOPY + OUTSIDE + COLON, GASTROSCOPY)
    score = score_procedure(timeline, withdrawal := choose_withdrawal(timeline, **known))
    assert (withdrawal.start_s, withdrawal.end_s, withdrawal.source) == expected
    assert score.comparable == (withdrawal.source != "whole_recording")
    assert not timeline.q[:70].any()
    assert not timeline.q[190:].any()
    assert score.warnings[0].startswith("From 0:00 to 1:00 the recording does not look like")


def test_a_mark_over_another_organ_is_kept_and_not_compared():
    timeline = _timeline(GASTROSCOPY + COLON)
    over, near = (
        score_procedure(timeline, choose_withdrawal(timeline, marked=(start_s, 180)))
        for start_s in (40, 55)
    )
    assert (over.withdrawal.start_s, over.comparable, near.comparable) == (40, False, True)
    assert over.q_offline == near.q_offline
    assert "0:20 of the withdrawal does not look like a colon" in over.warnings[-1]


def test_the_timing_and_the_probes_are_not_shown_another_organ():
    part = organs_of(GASTROSCOPY + COLON)
    assert runs(join_parts([part], part.encoder).counted) == [(60, 180)]
