import pytest

from tests.web.importing.tables import BASIC, WITHOUT_ZEROS, errors, imported, planned, stored

COUNTS = ("polyps", "adenomas", "serrated_lesions")
NONE = {"empty_means": {"": "none"}}


def table(heading, *cells):
    rows = (f"{number:02},North,Dr A,2025-03-14,{each}" for number, each in enumerate(cells))
    return "\n".join([f"{BASIC},{heading}", *rows])


def test_each_count_with_gaps_and_never_a_zero_is_asked_about(manager):
    assert errors(manager, WITHOUT_ZEROS) == [
        '"polyps" has 6 empty cells and never a 0. Does empty mean none, or unknown?',
        '"adenomas" has 9 empty cells and never a 0. Does empty mean none, or unknown?',
    ]


@pytest.mark.parametrize(
    ("heading", "cells", "asks"),
    [
        ("SSLs", ["1", *[""] * 30], True),
        ("polyps", ["1", "-"] * 6, True),
        ("polyps,adenomas", ["0,", "2,1", "1,"] * 6, True),
        ("polyps,adenomas", ["0,", "2,1"] * 6, False),
        ("polyps", ["1", "", "0"] * 6, False),
        ("polyps", ["1", "pending"] * 6, False),
        ("polyps", [""] * 12, False),
        ("age", ["60", ""] * 6, False),
    ],
)
def test_only_a_column_that_may_leave_out_its_zeros_asks(manager, heading, cells, asks):
    assert bool(errors(manager, table(heading, *cells))) == asks


def test_a_short_table_is_read_as_unknown_and_says_so(manager):
    plan = imported(manager, table("polyps", "2", ""))
    assert "read as unknown, not as none" in plan.notes[0]
    assert stored("polyps") == [(2,), (None,)]


def test_none_is_no_word_for_unknown_and_no_contradiction_of_a_lesion(manager):
    imported(manager, table("polyps,adenomas", "1,pending", ",1", "-,", "N/A,"), **NONE)
    assert stored("polyps", "adenomas") == [(1, None), (None, 1), (0, 0), (None, 0)]


def test_a_column_without_any_count_is_none_only_if_it_is_named(manager):
    content = table("polyps,serrated_lesions", "1,", ",")
    assert "stays unknown unless you name it" in planned(manager, content, **NONE).notes[1]
    imported(manager, content, empty_means={"serrated_lesions": "none"})
    assert stored("polyps", "serrated_lesions") == [(1, 0), (None, 0)]


def test_none_replaces_a_stored_count_only_if_empty_cells_erase(manager):
    imported(manager, table("polyps,adenomas", "2,1", ",1", ","))
    content, named = table("polyps,adenomas", "2,", ",", ","), dict.fromkeys(COUNTS, "none")
    imported(manager, content, empty_means=named)
    assert stored("polyps", "adenomas") == [(2, 1), (None, 1), (0, 0)]
    assert imported(manager, content, empty_means=named).unchanged == 3
    imported(manager, content, empty_means=named, empty_erases=True)
    assert stored("polyps", "adenomas") == [(2, 0), (0, 0), (0, 0)]
