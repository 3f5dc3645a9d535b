"""The labelled batches, and changes to their texts that must not change a reading."""

import random
import re

import pytest

from benchmarks.wording import BATCHES, WAIT, cases, reading
from colonoq_web.importing.wording import TOPICS, Rules
from colonoq_web.importing.wording.indications import ORDER

pytestmark = pytest.mark.one_database

RULES = Rules()
CASES = [case for batch in BATCHES for case in cases(batch)]
READ = [case for case in CASES if reading(RULES, case) == case.label != WAIT]
DIAGNOSES = [case for case in READ if case.topic == "diagnosis"]
INDICATIONS = [case for case in READ if case.topic == "indication" and case.label != "none"]
BRITISH = {
    "cec": "caec",
    "anemi": "anaemi",
    "diarrhea": "diarrhoea",
    "hemat": "haemat",
    "hemor": "haemor",
    "fecal": "faecal",
    "tumor": "tumour",
    "favor": "favour",
    "erized": "erised",
}


@pytest.mark.parametrize("topic", ["diagnosis", "indication", "extent"])
@pytest.mark.parametrize("batch", BATCHES, ids=lambda batch: batch.stem)
def test_none_is_misread_and_at_most_one_in_five_waits(batch, topic):
    read = {case: reading(RULES, case) for case in cases(batch) if case.topic == topic}
    assert {case: got for case, got in read.items() if got not in (case.label, WAIT)} == {}
    decidable = [got for case, got in read.items() if case.label != WAIT]
    assert decidable.count(WAIT) <= len(decidable) / 5


def _respelt(text, pairs):
    for old, new in pairs:
        text = re.sub(old, new, text, flags=re.IGNORECASE)
    return text


@pytest.mark.parametrize(
    "change",
    [
        str.upper,
        str.lower,
        lambda text: f"  {text.replace(' ', '  ')}\t",
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").replace("\n", "\r\n"),
        lambda text: _respelt(text, BRITISH.items()),
        lambda text: _respelt(text, map(reversed, BRITISH.items())),
    ],
    ids=["upper", "lower", "spaces", "unusual spaces", "British", "American"],
)
def test_case_spacing_and_spelling_change_nothing(change):
    for case in CASES:
        changed = case._replace(place=change(case.place), text=change(case.text))
        assert reading(RULES, changed) == reading(RULES, case), changed


def test_a_negated_sentence_changes_nothing():
    chance = random.Random(1)
    forms = ["No {}", "Negative for {}", "{} is not identified", "{}: absent", "No evidence of {}"]
    lesions = {
        "adenoma": ["adenoma", "tubular adenoma", "adenomatous change"],
        "serrated": ["sessile serrated adenoma", "SSL"],
        "carcinoma": ["carcinoma", "invasive adenocarcinoma", "dysplasia or malignancy"],
    }
    for case in DIAGNOSES:
        kind = chance.choice([kind for kind in lesions if kind not in case.label])
        denial = chance.choice(forms).format(chance.choice(lesions[kind]))
        text = chance.choice([f"{case.text}. {denial}.", f"{denial}; {case.text}"])
        assert reading(RULES, case._replace(text=text)) == case.label, text


def test_a_line_break_in_place_of_a_space_never_gives_another_reading():
    for case in DIAGNOSES:
        for space in re.finditer(" ", case.text):
            text = f"{case.text[: space.start()]}\n{case.text[space.end() :]}"
            assert reading(RULES, case._replace(text=text)) in (case.label, WAIT), text


def test_a_slip_in_a_long_word_never_gives_another_reading():
    chance = random.Random(2)
    for case in (*DIAGNOSES, *INDICATIONS):
        for word in re.finditer("[a-zA-Z]{6,}", case.text):
            at = chance.randrange(word.start() + 1, word.end() - 2)
            slip = chance.choice(["", case.text[at] * 2, "q"])
            text = case.text[:at] + slip + case.text[at + 1 :]
            assert reading(RULES, case._replace(text=text)) in (case.label, WAIT), text


@pytest.mark.parametrize("separator", ["; ", ", ", "\n"])
def test_of_several_indications_the_first_in_order_counts_however_they_are_listed(separator):
    chance = random.Random(3)
    waits = 0
    for _ in range(1000):
        chosen = chance.sample(INDICATIONS, chance.choice([2, 3]))
        text = separator.join(case.text for case in chosen)
        indicated = RULES.indication(text)
        waits += bool(indicated.unread)
        expected = min((case.label for case in chosen), key=ORDER.index)
        assert indicated.unread or indicated.value == expected, text
    assert waits < (50 if separator == ", " else 1)


def test_any_text_gets_an_answer():
    chance = random.Random(4)
    words = [
        phrase for topic in TOPICS.values() for each in topic.roles.values() for phrase in each[:3]
    ]
    words += [*".,:;-(/\n+1?\0\u00b2\u0663\u4e00_", "", "9" * 400, "K50.", "x2"] * 8
    for _ in range(1500):
        place, text = (
            chance.choice([" ", " ", ""]).join(chance.choices(words, k=chance.randrange(9)))
            for _ in range(2)
        )
        jar = RULES.jar(place, text)
        assert jar.histology in ("", *TOPICS["diagnosis"].meanings)
        assert not (jar.place_in_doubt and jar.histology not in ("", "other", "outside"))
        assert RULES.extent(text) in (True, False, None)
        parts = RULES.indication_parts(text)
        assert all(part in text for part, _ in parts)
        assert {(part, None) for part in RULES.indication(text).unread} <= set(parts)
