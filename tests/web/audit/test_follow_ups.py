import json
from datetime import date, timedelta
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from colonoq_web.audit.models import FollowUpNote, SignedFlag
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoffs.follow_ups import (
    overdue_follow_ups,
    possible_owners,
    record_follow_up,
)
from colonoq_web.audit.signoffs.signing import sign_off
from colonoq_web.procedures.directory import merge_physicians
from colonoq_web.procedures.models import Physician
from tests.web import factories


def days_on(days):
    return timezone.localdate() + timedelta(days=days)


def signed(user):
    return sign_off(Selection(user, date(2026, 1, 1), date(2026, 3, 31)), title="Winter")


@pytest.fixture
def flag(manager):
    factories.procedures(120, cecum_reached=False)
    return signed(manager).flags.get()


def test_it_is_overdue_from_the_day_after_it_is_due_until_it_has_an_outcome(manager, pages, flag):
    record_follow_up(user=manager, flag=flag, note="Mentoring", owner=manager, due_on=days_on(0))
    assert not overdue_follow_ups(manager)
    record_follow_up(user=manager, flag=flag, due_on=days_on(-3))
    assert [each.days_overdue for each in overdue_follow_ups(manager)] == [3]
    for address in ("/", "/follow-ups/", "/follow-ups/?state=overdue"):
        assert "3 days overdue" in pages.get(address).text
    assert "days overdue" not in pages.get("/follow-ups/?state=open").text
    assert not overdue_follow_ups(factories.user("manager", "South"))
    assert not overdue_follow_ups(factories.user("physician", "North"))
    record_follow_up(user=manager, flag=flag, outcome="improved")
    assert not overdue_follow_ups(manager)


def test_the_site_filter_keeps_those_who_work_there(admin):
    factories.procedures(120, cecum_reached=False)
    factories.procedures(120, at="South", by="Dr B", cecum_reached=False)
    for flag in signed(admin).flags.all():
        record_follow_up(user=admin, flag=flag, note="Talk", owner=admin, due_on=days_on(-1))
    at_south = overdue_follow_ups(admin, factories.site("South"))
    assert [each.physician_name for each in at_south] == ["Dr B"]


def test_every_change_stays_on_record(admin, manager, pages, flag):
    url = flag.get_absolute_url()
    pages.post(url, {"note": "<b>Mentoring</b>", "owner": manager.pk, "due_on": "2026-06-01"})
    pages.post(url, {"owner": admin.pk, "due_on": "2026-07-01", "outcome": ""})
    pages.post(url, {"note": "It helped.", "outcome": "improved"})
    pages.post(url, {"outcome": ""})
    assert [changes for _, changes in pages.get(url).context["record"]] == [
        f"Owner: {manager}. Due: 2026-06-01.",
        f"Owner: {admin}. Due date moved to 2026-07-01.",
        "Outcome: Improved.",
        "Opened again.",
    ]
    assert "&lt;b&gt;Mentoring" in pages.get(url).text


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        ({"due_on": "1/6/2026"}, "YYYY-MM-DD"),
        ({"due_on": "2026-03-31"}, "Choose a day after"),
        ({"due_on": ""}, "Say by when"),
        ({"owner": ""}, "Say who"),
        ({"outcome": "cured"}, "valid choice"),
        ({"notes_seen": 4}, "changed this follow-up meanwhile"),
    ],
)
def test_an_error_loses_nothing_that_was_typed(manager, pages, flag, wrong, error):
    form = {"note": "A long talk", "owner": manager.pk, "due_on": "2026-06-01", **wrong}
    page = pages.post(flag.get_absolute_url(), form).text
    assert error in page
    assert "A long talk</textarea>" in page
    assert not FollowUpNote.objects.exists()


def test_an_owner_must_be_able_to_see_the_whole_audit(admin, manager):
    factories.procedures(120, cecum_reached=False)
    factories.procedure(at="South")
    both, gone = (factories.user("manager", "North", "South") for _ in range(2))
    factories.user("integration", "North", "South")
    gone.is_active = False
    gone.save()
    flag = signed(admin).flags.get()
    assert set(possible_owners(flag.audit_id)) == {admin, both}
    form = {"note": "Talk", "owner": manager.pk, "due_on": "2026-06-01"}
    assert "valid choice" in factories.signed_in(admin).post(flag.get_absolute_url(), form).text


def test_an_owner_who_loses_the_site_is_to_be_replaced(manager, pages, flag):
    other = factories.user("manager", "North")
    record_follow_up(user=manager, flag=flag, note="Talk", owner=other, due_on=days_on(-1))
    assert "Needs a new owner" not in pages.get("/").text
    other.sites.clear()
    for address in ("/", "/follow-ups/", flag.get_absolute_url(), flag.audit.get_absolute_url()):
        assert "Needs a new owner" in pages.get(address).text


def test_a_flag_follows_a_merge_and_outlives_its_physician(admin, pages, flag):
    kept = factories.physician("Dr Anne")
    merge_physicians(user=admin, merged=factories.physician("Dr A"), kept=kept)
    assert "Dr Anne</bdi>: Cecal" in pages.get(f"/follow-ups/?physician={kept.pk}").text
    kept.procedures.all().delete()
    kept.delete()
    assert "Dr A</bdi>: Cecal" in pages.get("/follow-ups/?site=North").text
    assert pages.get(flag.get_absolute_url()).status_code == 200


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
@pytest.mark.usefixtures("_profiles_put_back")
def test_the_upgrade_keeps_earlier_notes_and_makes_none_overdue(admin):
    content = json.loads(Path(__file__).with_name("signed_off_in_0.1.0.json").read_text())[
        "content"
    ]
    first = content["flags"][0]
    kept = Physician.objects.create(pk=9000, name="Dr Kept")
    kept.aliases.create(name=first["physician"])
    old = MigrationExecutor(connection).migrate([("audit", "0005_blind_reviews")]).apps
    audit = old.get_model("audit", "FrozenAudit").objects.create(
        content=content, first_day="2026-01-01", last_day="2026-06-30"
    )
    for note in ("Agreed.\nTwice.", "Done."):
        audit.follow_ups.create(flag=0, note=note, written_by="anna")
    written = list(audit.follow_ups.values_list("note", "written_by", "written_at"))
    call_command("migrate", verbosity=0)
    flag, *others = SignedFlag.objects.all()
    assert list(flag.notes.values_list("note", "written_by", "written_at")) == written
    assert (flag.begun, flag.physician, flag.sentence) == (True, kept, first["sentence"])
    assert [each.begun for each in others] == [False] * (len(content["flags"]) - 1)
    assert not overdue_follow_ups(admin)
    assert "Twice." in factories.signed_in(admin).get(flag.get_absolute_url()).text
