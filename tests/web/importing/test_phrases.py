"""Indications and the extent in a report's own words."""

import pytest

from colonoq_web.importing.reports.plan import shown, words_in
from colonoq_web.importing.sheet import Remedy
from tests.web.importing.tables import errors, imported, planned, report, stored


def indications(*cells):
    return report(*({"Indications": each} for each in cells))


UNREAD = indications("Hematochezia, Zork", "zork; Blip", "Positive FIT, Lynch syndrome", "Zork")


def test_the_first_of_several_indications_counts(manager):
    cells = ["Positive FIT, Lynch syndrome", "Screening; Anaemia", "positive_test", "N/A", ""]
    imported(manager, indications(*cells))
    assert stored("indication") == [("genetic",), ("diagnostic",), ("positive_test",), ("",), ("",)]


def test_each_phrase_is_shown_once_and_each_unread_one_asked_once(manager):
    plan = planned(manager, UNREAD)
    assert [(each.row, each.remedy) for each in plan.problems] == [
        (n, Remedy.VALUE) for n in (2, 3)
    ]
    assert [
        (each.text, each.rows, each.is_unread or shown(each.kind, each.outcome))
        for each in words_in(plan)
    ] == [
        ("Zork", 3, True),
        ("Blip", 1, True),
        ("Hematochezia", 1, "Diagnostic"),
        ("Positive FIT", 1, "Positive stool test"),
        ("Lynch syndrome", 1, "Genetic syndrome"),
    ]


def test_an_answer_holds_in_every_cell_and_in_the_next_file(manager):
    answers = {"zork": "surveillance", "blip": "ibd", "lynch syndrome": ""}
    imported(manager, UNREAD, values={"indication": answers})
    assert stored("indication") == [
        ("diagnostic",),
        ("ibd",),
        ("positive_test",),
        ("surveillance",),
    ]
    assert planned(manager, UNREAD).unchanged == 4


def test_a_whole_cell_can_be_mapped_and_only_to_an_indication(manager):
    content = indications("Hematochezia, Zork")
    assert "not one of" in errors(manager, content, values={"indication": {"zork": "blip"}})[0]
    imported(manager, content, values={"indication": {"hematochezia, zork": "emergency"}})
    assert stored("indication") == [("emergency",)]


def test_a_sources_own_phrases_are_read(manager):
    phrases = {"indication": {"zork": "ibd"}, "extent": {"the far end": "reached"}}
    imported(manager, report({"Indication": "Zork", "Extent": "The far end"}), phrases=phrases)
    assert stored("indication", "cecum_reached") == [("ibd", True)]


def test_the_rest_can_be_unknown(manager):
    content = report({"Indication": "Zork", "Extent": "Blip"}, {"Indication": "Zork, Anemia"})
    plan = imported(manager, content, rest_unknown=["indication", "extent"])
    assert stored("indication", "cecum_reached") == [("", None), ("diagnostic", None)]
    assert [note.rpartition(": ")[2] for note in plan.notes] == ['"Zork".', '"Blip".']


@pytest.mark.parametrize(
    "headings",
    [
        ("Indication 1", "Indication 2", "Indication 3"),
        ("Indication", "Secondary indication", "Other indication"),
        ("Reason for exam", "Why", "Also"),
    ],
)
def test_several_columns_combine(manager, headings):
    rows = [("Screening", "", "Lynch syndrome"), ("Family history of colon cancer", "Anemia", "-")]
    chosen = dict.fromkeys(["why", "also"], "further_indication")
    imported(manager, report(*(dict(zip(headings, r, strict=True)) for r in rows)), columns=chosen)
    assert stored("indication") == [("genetic",), ("diagnostic",)]


@pytest.mark.parametrize("heading", ["Extent of exam", "Caecum reached"])
def test_the_extent_says_whether_the_cecum_was_reached(manager, heading):
    cells = ["Terminal ileum", "Hepatic flexure", "Yes", "no", "Not recorded"]
    imported(manager, report(*({heading: each} for each in cells)))
    assert stored("cecum_reached") == [(True,), (False,), (True,), (False,), (None,)]


def test_a_code_for_an_extent_is_asked_about(manager):
    content = report({"Extent": "1"}, {"Extent": "1"})
    assert len(errors(manager, content)) == 1
    imported(manager, content, values={"extent": {"1": "no"}})
    assert stored("cecum_reached") == [(False,), (False,)]


def test_the_extent_and_a_yes_or_no_must_agree(manager):
    pairs = [("Cecum", ""), ("", "no"), ("Cecum", "yes"), ("Sigmoid colon", "yes")]
    rows = [{"Extent": extent, "Cecum reached": reached} for extent, reached in pairs]
    assert [each[:5] for each in errors(manager, report(*rows))] == ["Row 5"]
    imported(manager, report(*rows[:3]))
    assert stored("cecum_reached") == [(True,), (False,), (True,)]


def test_nothing_is_asked_about_another_examination(manager):
    other = {"Procedure": "EGD", "Indication": "Zork", "Extent": "Blip", "DOB": "?!"}
    plan = imported(manager, report(other, {"Procedure": "Colonoscopy"}))
    assert [each.text for each in words_in(plan)] == ["EGD", "Colonoscopy"]
