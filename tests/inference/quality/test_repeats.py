from dataclasses import replace

import numpy as np
import pytest

from inference.features import Validity
from inference.quality.repeats import find_copies
from tests.made_features import features_of, moving


def joined(*parts):
    embedding = np.concatenate([part.embedding for part in parts])
    return replace(features_of("G" * len(embedding)), embedding=embedding)


def parked(seconds, noise=0.0):
    """With a tremor that is the same in every recording."""
    still = features_of("G" * seconds)
    rows = still.embedding + 0.1 * moving(seconds, 9, noise=noise).embedding
    return replace(still, embedding=rows / np.linalg.norm(rows, axis=1, keepdims=True))


def with_hole(part):
    return replace(part, validity=np.where(abs(part.t_s - 30) < 5, Validity.MISSING, 0))


WHOLE, OTHER = moving(60), moving(40, seed=1)
CASES = {
    "encoded again": ([WHOLE, moving(60, noise=0.02)], {1: {0}}),
    "an excerpt between samples": ([WHOLE, moving(15, start_s=20.5, noise=0.01)], {1: {0}}),
    "the excerpt came first": ([moving(30, start_s=7), OTHER, WHOLE], {0: {2}}),
    "two copies": ([WHOLE, WHOLE, WHOLE], {1: {0}, 2: {0}}),
    "the parts joined": ([WHOLE, OTHER, joined(WHOLE, OTHER)], {2: {0, 1}}),
    "the joined came first": ([joined(WHOLE, OTHER), WHOLE, OTHER], {1: {0}, 2: {0}}),
    "with a cut": ([WHOLE, joined(moving(20), moving(20, start_s=40))], {1: {0}}),
    "parked for a while in both": ([joined(WHOLE, parked(90))] * 2, {1: {0}}),
    "the first is damaged": ([with_hole(WHOLE), WHOLE], {0: {1}}),
    "consecutive": ([WHOLE, moving(60, start_s=60)], {}),
    "overlapping": ([WHOLE, moving(60, start_s=10)], {}),
    "overlapping, then parked": ([WHOLE, joined(moving(20, start_s=40), parked(30))], {}),
    "parked": ([parked(60), parked(60, noise=0.01)], {}),
    "parked, in another container": ([parked(60), parked(60)], {1: {0}}),
    "frozen": ([features_of("G" + "F" * 30)] * 2, {}),
    "blank": ([WHOLE, features_of("O" * 30), features_of("O" * 30), features_of("M")], {}),
}


@pytest.mark.parametrize(("parts", "expected"), CASES.values(), ids=CASES)
def test_which_parts_are_copies_and_of_which(parts, expected):
    assert {index: set(copy.originals) for index, copy in find_copies(parts).items()} == expected
