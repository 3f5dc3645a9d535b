import random

import pytest

from colonoq_web.procedures.revisions import Entry, version_of_values
from colonoq_web.procedures.sent_findings import replaced

pytestmark = pytest.mark.one_database
HISTOLOGIES = ["adenoma", "serrated", "other"]


def as_sent(entry):
    plain = Entry(entry.kind, "", entry.label, entry.place, entry.size_mm, entry.histology)
    return plain._replace(version=version_of_values(plain))


def any_list(chance):
    """With few values, so that many findings look alike."""
    options = (["jar", "polyp"], [""], ["", "A"], ["", "cecum"], [None], ["", *HISTOLOGIES])
    return [as_sent(Entry(*map(chance.choice, options))) for _ in range(chance.randrange(7))]


def saved(entries):
    return [each._replace(id=pk) for pk, each in enumerate(entries, 1)]


def test_neither_a_repeat_nor_what_was_fetched_undoes_peoples_work():
    chance = random.Random(0)
    for _ in range(1000):
        sent = any_list(chance)
        stored = [
            each._replace(histology=chance.choice(HISTOLOGIES), corrected=True)
            if chance.random() < 0.4
            else each
            for each in replaced([], sent)
        ]
        by_hand = [each._replace(version="", corrected=True) for each in any_list(chance)[:2]]
        stored = saved([*stored, *by_hand])
        for again in (sent, [*map(as_sent, stored)]):
            assert replaced(stored, chance.sample(again, len(again))) == stored


def test_a_new_list_is_all_that_is_left_of_its_kinds():
    chance = random.Random(1)
    for _ in range(1000):
        stored, sent = saved(any_list(chance)), any_list(chance)
        kinds = {each.kind for each in sent}
        others = [each for each in stored if sent and each.kind not in kinds]
        expected, found = [*others, *sent], replaced(stored, sent)
        assert sorted(map(as_sent, found)) == sorted(map(as_sent, expected))
