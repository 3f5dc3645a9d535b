"""Which column of a report export is read as which field."""

import tomllib
from collections import Counter
from importlib.resources import files

import pytest

from colonoq_web.importing.columns import Choices, heading_key
from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.importing.reports.procedure_columns import FIELDS, find_procedures
from colonoq_web.importing.sheet import Remedy
from tests.web.importing.tables import BASIC, imported, planned, report, stored, table

pytestmark = pytest.mark.one_database


def found(cells, **chosen):
    choices = Choices(**chosen)
    content = table(*([cells] if isinstance(cells, dict) else cells))
    return find_procedures(PROCEDURES.read(content.encode(), choices), choices)


def fields_of(cells, **chosen):
    return {each.heading: each.field for each in found(cells, **chosen).columns if each.field}


AMERICAN = {
    "Order Date": ("01/02/2025", ""),
    "Patient ID": ("700123", "patient"),
    "Patient Name": ("Doe Jane", ""),
    "Case Number": ("55", ""),
    "Log ID": ("L1", "reference"),
    "Facility Name": ("North", "site"),
    "Referring Physician": ("Dr R", ""),
    "Referring NPI": ("1999999984", ""),
    "Attending Physician": ("Dr A", "physician"),
    "Attending NPI": ("1234567893", "physician_identifier"),
    "Provider ID": ("17", ""),
    "GI Fellow": ("Dr T", "trainee"),
    "Date of Service": ("03/14/2025", "performed_on"),
    "Birth Date": ("03/15/1960", "born_on"),
    "In Room": ("7:55 AM", ""),
    "Procedure Start": ("8:05 AM", ""),
    "Scope In": ("8:09 AM", "started_at"),
    "Cecum Reached": ("8:15 AM", "cecum_at"),
    "Scope Out": ("8:23 AM", "ended_at"),
    "Procedure End": ("8:30 AM", ""),
    "Out of Room": ("8:35 AM", ""),
    "Polyps Removed": ("1", ""),
}
BRITISH = {
    "NHS Number": ("943 476 5919", ""),
    "Hospital Number": ("X123456", "patient"),
    "D.O.B.": ("15/03/1960", "born_on"),
    "Local Procedure ID": ("P1", "reference"),
    "Hospital Site": ("North", "site"),
    "Theatre": ("2", "room"),
    "Consultant": ("Mr C", ""),
    "Endoscopist 1": ("Dr A", "physician"),
    "GMC No.": ("7012345", "physician_identifier"),
    "Referral Date": ("01/02/2025", ""),
    "Start Date": ("14/03/2025", "performed_on"),
    "Start Time": ("0830", "started_at"),
    "Time to Caecum": ("00:06:10", ""),
    "Extubation Time": ("0850", "ended_at"),
    "Intended Extent": ("Caecum", ""),
    "Furthest Point Reached": ("Sigmoid colon", "extent"),
    "Reason": ("Looping", ""),
    "Indication 1": ("Anaemia", "indication"),
    "Indication 2": ("", "further_indication"),
    "Indication 3": ("", "further_indication"),
    "Boston Prep Right Colon": ("2", "bbps_right"),
}


@pytest.mark.parametrize("export", [AMERICAN, BRITISH])
def test_usual_headings_are_read_and_their_neighbours_are_not(export):
    read = found({heading: cell for heading, (cell, _) in export.items()})
    assert read.problems == []
    assert {each.heading: each.field for each in read.columns} == {
        heading: field for heading, (_, field) in export.items()
    }


def test_no_heading_means_two_fields():
    listed = files("colonoq_web.importing.reports").joinpath("headings.toml").read_text("utf-8")
    assert tomllib.loads(listed).keys() <= FIELDS.keys()
    keys = (set(map(heading_key, each.headings.split(","))) for each in FIELDS.values())
    assert Counter(key for each in keys for key in each).most_common(1)[0][1] == 1


def test_a_lesser_heading_never_displaces_a_sure_or_a_chosen_one():
    cells = {"Order number": "7", "Exam ID": "E1", "Nr": "1", "Facility name": "North"}
    assert fields_of(cells) == {"Exam ID": "reference", "Facility name": "site"}
    assert fields_of(cells, columns={"nr": "reference"}, site="North") == {"Nr": "reference"}


def test_a_column_called_site_may_be_the_polyps():
    cells = {"Ref": "1", "Hospital": "North", "Site": "Sigmoid colon", "Size": "4"}
    assert list(fields_of(cells).values()) == ["reference", "site", "polyp_place", "polyp_size"]


def test_the_start_gives_the_date_if_nothing_else_does():
    cells = {"Ref": "1", "Procedure start": "2025-03-14 08:30"}
    assert fields_of(cells)["Procedure start"] == "performed_on"


@pytest.mark.parametrize(
    "cells",
    [
        {"Procedure time": "00:23:10"},
        {"Cecum time": "7"},
        {"Scope in": "8:09", "Cecum time": "5:10", "Scope out": "8:25"},
        {"Scope in": "12:00", "Cecum time": "00:06:10", "Scope out": "12:25"},
    ],
)
def test_a_duration_is_no_clock(cells):
    read = found({"Ref": "1", "Site": "North"} | cells)
    [left_out] = [each.heading for each in read.columns if not each.field]
    assert left_out.endswith("time")
    assert read.notes[0].startswith(f'"{left_out}" is left out')


def test_durations_under_cecal_intubation_are_no_clock():
    cells = {"Ref": "1", "Scope in": "8:09", "Cecal intubation": "5:10", "Scope out": "8:25"}
    assert "Cecal intubation" not in fields_of(cells)


def test_clock_times_under_withdrawal_are_a_question(manager):
    rows = "".join(f"\n{h},North,Dr A,2025-03-14,{h}:15,{h}:22" for h in (8, 9, 10))
    content = f"{BASIC},Cecum time,Withdrawal time{rows}"
    assert [each.remedy for each in planned(manager, content).problems] == [Remedy.COLUMN]
    imported(manager, content, columns={"withdrawaltime": "ended_at"})
    assert stored("withdrawal_min") == [(7,)] * 3


def test_procedures_that_did_not_take_place_are_left_out(manager):
    states = ["Completed", "Cancelled", "No-show", "Abandoned", "DNA"]
    content = report(*({"Case status": each} for each in states))
    assert planned(manager, content, columns={"casestatus": ""}).left_out == 0
    assert imported(manager, content).counts == "2 new, 0 changed, 0 unchanged, 3 left out"
    assert stored("reference") == [("R1",), ("R4",)]
