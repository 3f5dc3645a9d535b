"""A preparation score's total and segments agree, whichever way they are written."""

import pytest

from colonoq_web.procedures.models.procedure import SEGMENTS
from tests.web import factories
from tests.web.importing.tables import BASIC, errors, imported, stored

ROW = "1,North,Dr A,2025-03-14"
IN_COLUMNS = "BBPS Right,Transverse colon BBPS,bbps_left"


def scores():
    [found] = stored("bbps", *SEGMENTS)
    return found


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("BBPS", "0+3+3", (6, 0, 3, 3)),
        ("BBPS", "6", (6, None, None, None)),
        (IN_COLUMNS, "0,3,3", (6, 0, 3, 3)),
        (IN_COLUMNS, ",1,3", (None, None, 1, 3)),
        (f"BBPS,{IN_COLUMNS}", ",0,3,3", (6, 0, 3, 3)),
        (f"BBPS,{IN_COLUMNS}", "0+3+3,0,,", (6, 0, 3, 3)),
    ],
)
def test_an_import_keeps_the_segments(manager, heading, cells, expected):
    content = f"{BASIC},{heading}\n{ROW},{cells}"
    imported(manager, content)
    assert scores() == expected
    assert imported(manager, content, empty_erases=True).unchanged == 1


@pytest.mark.parametrize(
    ("cells", "cause"),
    [("7,0,3,3", "not the sum"), ("9,1,,", "not the sum"), ("0+3+3,3,3,0", "differ")],
)
def test_a_row_that_contradicts_itself_is_refused(manager, cells, cause):
    [error] = errors(manager, f"{BASIC},BBPS,{IN_COLUMNS}\n{ROW},{cells}")
    assert cause in error


def test_importing_again_adds_segments_to_a_total_and_an_export_keeps_them(manager, pages):
    imported(manager, f"{BASIC},bbps\n{ROW},6")
    imported(manager, f"{BASIC},bbps\n{ROW},0+3+3")
    imported(manager, f"{BASIC},bbps\n{ROW},6")
    assert scores() == (6, 0, 3, 3)
    assert imported(manager, pages.get("/procedures/?format=csv").content).unchanged == 1


@pytest.mark.parametrize(
    ("sent", "status", "expected"),
    [
        ({"bbps_right": 3}, 200, (9, 3, 3, 3)),
        ({"bbps": 8}, 200, (8, None, None, None)),
        ({"bbps": None}, 200, (None, None, None, None)),
        ({"bbps": 6, "age": 50}, 200, (6, 0, 3, 3)),
        ({"bbps": 6, "bbps_right": 3}, 400, (6, 0, 3, 3)),
        ({"bbps_left": 4}, 400, (6, 0, 3, 3)),
    ],
)
def test_an_edit_of_one_side_brings_the_other_along(api, sent, status, expected):
    procedure = factories.procedure(bbps=6, bbps_right=0, bbps_transverse=3, bbps_left=3)
    answer = api.patch(f"/api/v1/procedures/{procedure.pk}/", sent, "application/json")
    assert (answer.status_code, scores()) == (status, expected)
