from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ValidationError

from colonoq_web.analysis.edits import update_procedure
from colonoq_web.procedures.models import Procedure
from tests.web import factories

NEW_YORK = ZoneInfo("America/New_York")


@pytest.fixture(autouse=True)
def _in_new_york(settings):
    settings.TIME_ZONE = "America/New_York"


def at(day, hour, minute=0):
    return datetime(2026, 3, day, hour, minute, tzinfo=NEW_YORK).astimezone(UTC)


@pytest.mark.parametrize(
    ("start", "end", "wrong"),
    [
        (at(2, 9), at(2, 9, 30), []),
        (at(2, 23, 50), at(3, 0, 20), []),
        (None, at(3, 0, 20), []),
        (at(1, 23, 50), None, ["started_at"]),
        (at(2, 9), at(2, 9), ["ended_at"]),
        (at(2, 9), at(3, 9, 30), ["ended_at"]),
        (None, at(1, 9), ["ended_at"]),
    ],
)
def test_the_start_is_on_the_local_date_and_the_end_follows_it(start, end, wrong):
    bare, found = Procedure(performed_on=date(2026, 3, 2), started_at=start, ended_at=end), []
    try:
        bare.clean()
    except ValidationError as error:
        found = list(error.error_dict)
    assert found == wrong


def test_a_new_date_erases_the_times_that_do_not_come_with_it(manager):
    procedure = factories.procedure(started_at=at(2, 9), ended_at=at(2, 10))
    update_procedure(user=manager, procedure=procedure, fields={"performed_on": date(2026, 3, 2)})
    assert procedure.ended_at == at(2, 10)
    fields = {"performed_on": date(2026, 3, 4), "started_at": at(4, 8)}
    update_procedure(user=manager, procedure=procedure, fields=fields)
    assert (procedure.started_at, procedure.ended_at) == (at(4, 8), None)


def test_the_export_has_local_times(pages):
    factories.procedure(room="2", started_at=at(2, 9), trainee="Dr T", bbps_left=3)
    header, row = pages.get("/procedures/?format=csv").text.splitlines()
    assert '"bbps_left","room","started_at","ended_at","trainee"' in header
    assert '3,"2","2026-03-02T09:00:00-05:00","","Dr T"' in row
