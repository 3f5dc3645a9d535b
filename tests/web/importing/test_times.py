"""Clock times in a report export, as the start, the end and the withdrawal."""

from datetime import date, datetime, time, timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from colonoq_web.importing.cells.clocks import parse_clock
from colonoq_web.importing.reports import writing
from colonoq_web.procedures.models import Procedure
from tests.web.importing.tables import imported, planned, report, stored, table, workbook

HEADINGS = ("Scope In", "Cecum Time", "Scope Out")
USUAL = dict(zip(HEADINGS, ("8:09 AM", "8:15 AM", "8:23 AM"), strict=True))


@pytest.fixture(autouse=True)
def berlin(settings):
    settings.TIME_ZONE = "Europe/Berlin"


def clocks(text, **further):
    return dict(zip(HEADINGS, text.split(","), strict=True)) | further


def times():
    """Of each procedure, which the model must take as it is."""
    found = []
    for each in Procedure.objects.order_by("reference"):
        each.full_clean()
        local = [t and f"{timezone.localtime(t):%H:%M}" for t in (each.started_at, each.ended_at)]
        found.append((*local, each.withdrawal_min))
    return found


@given(
    st.times().map(lambda each: each.replace(microsecond=0)),
    st.sampled_from(
        [
            *("%H:%M:%S", "%-I:%M:%S %p", "%I:%M:%S%p", "%H%M%S", "%H.%M.%S", "%T.000"),
            *("1899-12-30 %T", "03/14/2025 %I:%M:%S %p", "20250314%H%M%S", "14MAR2025:%T"),
        ]
    ),
)
def test_a_time_in_every_spelling(moment, spelling):
    seconds = moment.hour * 3600 + moment.minute * 60 + moment.second
    assert parse_clock(moment.strftime(spelling)).seconds == seconds
    assert parse_clock(f"{seconds / 86400:.8f}").seconds == seconds
    assert parse_clock(f"{45730 + seconds / 86400:.8f}").seconds == seconds


@pytest.mark.parametrize("text", ["7", "7.5", "25:00", "8:60", "13:00 AM", "45730", "2025-03-14"])
def test_what_is_no_time_of_day(text):
    assert parse_clock(text) is None


@given(st.text("0123456789:.,-+/ apmtz", max_size=26))
def test_any_text_gives_a_time_or_none(text):
    clock = parse_clock(text)
    assert clock is None or 0 <= clock.seconds < 86400


@pytest.mark.parametrize(
    ("cells", "day", "expected"),
    [
        ("8:09:00 AM,8:15:10 AM,8:22:40 AM", "2025-03-14", ("08:09", "08:22", 7.5)),
        ("11:50 a.m.,11:58 a.m.,12:06 p.m.", "2025-03-14", ("11:50", "12:06", 8)),
        ("12:45,12:55,1:04", "2025-03-14", ("12:45", "13:04", 9)),
        ("2:30,2:40,2:50", "2025-03-14", ("14:30", "14:50", 10)),
        ("02:30,02:40,02:50", "2025-03-14", ("02:30", "02:50", 10)),
        ("830,0840,850", "2025-03-14", ("08:30", "08:50", 10)),
        ("23:40,23:55,00:05", "2025-03-14", ("23:40", "00:05", 10)),
        ("23:40,00:00,00:09", "2025-03-14", ("23:40", "00:09", 9)),
        (
            "2025-03-14 23:40,2025-03-14 23:55,2025-03-15 00:05",
            "14/03/2025",
            ("23:40", "00:05", 10),
        ),
        (
            "2025-03-13T23:30Z,2025-03-13T23:40Z,2025-03-13T23:50Z",
            "2025-03-14",
            ("00:30", "00:50", 10),
        ),
        ("01:45,01:55,03:05", "2025-03-30", ("01:45", "03:05", 10)),
        ("02:45,02:55,03:05", "2025-10-26", ("02:45", "03:05", 10)),
        ("02:45,02:55,02:05", "2025-10-26", ("02:45", "02:05", 10)),
        (",8:15,8:23", "2025-03-14", (None, "08:23", 8)),
        (",8:15,8:23", "2025-03-14 08:00", ("08:00", "08:23", 8)),
        ("8:09,,8:23", "2025-03-14 08:00", ("08:09", "08:23", None)),
        ("00:00,00:00,00:00", "2025-03-14 00:00:00", (None, None, None)),
    ],
)
def test_clocks_give_the_start_the_end_and_the_withdrawal(manager, cells, day, expected):
    content = report(clocks(cells, performed_on=day))
    assert not any("cannot be right" in note for note in imported(manager, content).notes)
    assert times() == [expected]
    assert planned(manager, content).unchanged == 1


@pytest.mark.parametrize(
    ("cells", "day", "expected"),
    [
        ("9:09,9:25,9:15", "2025-03-14", ("09:09", "09:15", None)),
        ("9:09,9:15,9:15", "2025-03-14", ("09:09", "09:15", None)),
        ("9:09,9:15,8:23", "2025-03-14", ("09:09", None, None)),
        ("9:09,8:15,9:23", "2025-03-14", ("09:09", "09:23", None)),
        ("9:09,,9:09", "2025-03-14", ("09:09", None, None)),
        ("10:09,9:15,9:23", "2025-03-14", (None, "09:23", 8)),
        (",9:15,9:23", "2025-03-14 09:20", (None, "09:23", 8)),
        ("9:09 AM,9:15 AM,9:23 PM", "2025-03-14", ("09:09", None, None)),
        ("2025-03-11 9:09,,", "2025-03-14", (None, None, None)),
        ("9:09,9:15,2025-03-15 09:23", "2025-03-14", ("09:09", None, None)),
        ("9:09,see note,9:23", "2025-03-14", ("09:09", "09:23", None)),
    ],
)
def test_an_impossible_time_is_unknown_and_stops_nothing(manager, cells, day, expected):
    plan = imported(manager, report(USUAL, USUAL, clocks(cells, performed_on=day)))
    assert times() == [("08:09", "08:23", 8)] * 2 + [expected]
    assert any("left unknown" in note and note.endswith("row 4.") for note in plan.notes)


def test_a_file_with_afternoons_past_12_has_a_24_hour_clock(manager):
    imported(manager, report(clocks("2:30,2:40,2:50"), clocks("14:30,14:40,14:50")))
    assert [start for start, _, _ in times()] == ["02:30", "14:30"]


def test_a_withdrawal_column_goes_before_the_clocks(manager):
    imported(manager, report(USUAL | {"Withdrawal time": "6.5"}, USUAL))
    assert stored("withdrawal_min") == [(6.5,), (8,)]


def test_a_combined_examination_counts_but_its_clocks_give_no_withdrawal(manager):
    kinds = ["EGD and colonoscopy", "Ileocolonoscopy", "Colonoscopy with ileoscopy"]
    imported(manager, report(*(USUAL | {"Procedure": kind} for kind in kinds)))
    assert stored("withdrawal_min") == [(None,), (8,), (8,)]


def test_a_time_that_follows_every_date_is_no_start(manager):
    imported(manager, report(*({"performed_on": f"2025-03-{d} 12:00"} for d in range(10, 22))))
    assert set(stored("started_at")) == {(None,)}
    imported(
        manager,
        report(
            {"performed_on": "2025-03-10 12:00"},
            *({"performed_on": f"2025-03-{d}"} for d in range(11, 22)),
        ),
    )
    assert times()[0][0] == "12:00"


def test_a_date_in_utc_is_the_units_own_day(manager):
    days = ["2025-03-13T23:00:00Z", "2025-03-14T00:00:00Z", "2025-03-13T23:30:00+00:00"]
    imported(manager, report(*({"performed_on": day} for day in days)))
    assert stored("performed_on") == [(date(2025, 3, 14),)] * 3
    assert [start for start, _, _ in times()] == [None, None, "00:30"]


@pytest.mark.parametrize("with_date", [False, True])
@pytest.mark.parametrize("shown", ["h:mm", "h:mm:ss", "h:mm:ss AM/PM"])
def test_a_workbooks_times(manager, with_date, shown):
    moments = [time(13, 9), time(13, 15, 30), time(13, 23)]
    cells = [(datetime.combine(date(2025, 3, 14), t) if with_date else t, shown) for t in moments]
    header = ["Ref", "Site", "Endoscopist", "Date", *HEADINGS]
    imported(manager, workbook(Data=[header, ["R1", "North", "Dr A", date(2025, 3, 14), *cells]]))
    assert times() == [("13:09", "13:23", 7.5)]


def test_times_alone_fall_on_the_stored_day(manager):
    imported(manager, report({}))
    imported(manager, table({"reference": "R1", "site": "North"} | USUAL))
    assert times() == [("08:09", "08:23", 8)]


@pytest.mark.parametrize(
    ("cells", "answer", "expected"),
    [
        ({"performed_on": "2025-03-13"}, "replace", (None, None)),
        ({"performed_on": "2025-03-13 14:00"}, "replace", ("14:00", None)),
        ({"performed_on": "2025-03-20 14:00"}, "keep", ("08:09", "08:23")),
        ({"Scope In": "10:00"}, "", ("10:00", None)),
        ({"Scope In": "8:05"}, "", ("08:05", "08:23")),
        ({"Scope Out": "7:30"}, "", (None, "07:30")),
        ({}, "", ("08:09", "08:23")),
    ],
)
def test_stored_times_stay_only_while_they_fit(manager, cells, answer, expected):
    imported(manager, report(USUAL))
    imported(manager, report(cells), physician_and_date=answer, empty_erases=True)
    assert times() == [(*expected, 8)]


@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
def test_our_own_export_brings_back_rooms_times_and_trainees(manager, pages, file_format):
    further = {"Room": "Endo 1", "Fellow": "Dr T"}
    rows = [
        USUAL | further,
        clocks("23:50,,00:10"),
        clocks("02:45,,02:05", performed_on="2025-10-26"),
    ]
    imported(manager, report(*rows))
    names = ("room", "started_at", "ended_at", "trainee")
    before = stored(*names)
    Procedure.objects.filter(reference="R1").update(
        started_at=before[0][1] + timedelta(seconds=0.5)
    )
    export = pages.get("/procedures/", {"format": file_format}).content
    assert planned(manager, export).unchanged == 3
    Procedure.objects.all().delete()
    imported(manager, export)
    assert stored(*names) == before
    assert isinstance(before[2][2], datetime)


@pytest.mark.parametrize(
    ("cells", "matches"), [({"Room": "2"}, 1), ({"Scope In": "9:00"}, 1), ({"age": "60"}, 0)]
)
def test_a_new_room_or_time_lets_waiting_videos_try_again(manager, monkeypatch, cells, matches):
    imported(manager, report({}))
    sites = []
    monkeypatch.setattr(writing.parts, "match_waiting_videos", sites.append)
    imported(manager, report(cells))
    assert len(sites) == matches
