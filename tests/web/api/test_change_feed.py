"""A system that pulls with updated_since ends up with what a fresh pull would give it."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import pytest
from django.db import connection, transaction
from knox.models import AuthToken

from colonoq_web.analysis import edits, worker
from colonoq_web.analysis.fitting import catalog
from colonoq_web.analysis.scoring import marks
from colonoq_web.analysis.videos import parts
from colonoq_web.importing.columns import Choices
from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.procedures.directory import merge_physicians
from colonoq_web.procedures.models import Procedure
from inference.quality.model import load_model
from tests.web import factories

URL = "/api/v1/procedures/"


class Follower:
    """As docs/integrators/api.md tells a client to be."""

    def __init__(self, user, **filters):
        self.api, self.filters = factories.with_token(user), filters
        self.copy, self.since = {}, "1970-01-01T00:00:00Z"
        self.pull()

    def pull(self, between_pages=lambda: None):
        page = self.api.get(URL, {**self.filters, "updated_since": self.since, "page_size": 2})
        heard = []
        while True:
            page = page.json()
            self.copy |= {each["id"]: each for each in page["results"]}
            for each in page["removed"]:
                self.copy.pop(each["id"], None)
            heard += page["results"] + page["removed"]
            self.since = page["next_updated_since"]
            if not page["next"]:
                return heard
            between_pages()
            page = self.api.get(page["next"])

    def assert_up_to_date(self):
        self.pull()
        assert (
            list(map(self.copy.get, sorted(self.copy)))
            == (self.api.get(URL, self.filters).json()["results"])
        )
        assert self.pull() == []


def edit(admin, procedure, **fields):
    edits.update_procedure(user=admin, procedure=procedure, fields=fields)


def import_table(admin, text):
    choices = Choices(physician_and_date="replace", namesakes={"": "same"})
    sheet = PROCEDURES.read(text.encode(), choices)
    PROCEDURES.write(user=admin, plan=PROCEDURES.plan(user=admin, sheet=sheet, choices=choices))


def activate():
    name = catalog.store(replace(load_model(), name="other")).name
    assert worker.run_task_here("activate", {"model": name}).state == "done"


@pytest.mark.slow
def test_no_kind_of_change_is_missed(admin):
    first = factories.procedure("G" * 20, reference="1", polyps=0)
    second = factories.procedure("G" * 20, reference="2")
    third, _, _ = factories.procedures(3)
    factories.procedure(at="South", by="Dr B", reference="S")
    factories.procedure(by="Dr C")
    own, reader = factories.user("physician", "North"), factories.user("integration", "North")
    north, south, a = factories.site(), factories.site("South"), factories.physician()
    a.user = own
    a.save()
    admins = factories.signed_in(admin)
    followers = [Follower(admin), Follower(admin, site="North"), Follower(reader), Follower(own)]

    def give_sites(*sites):
        form = {"username": "r", "role": "integration", "is_active": "on", "sites": sites}
        assert admins.post(f"/admin/users/{reader.pk}/", form).status_code == 302

    def close_the_south():
        for each in south.procedures.all():
            edits.delete_procedure(user=admin, procedure=each)
        south.delete()

    changes = [
        lambda: marks.add_mark(user=admin, procedure=first, kind="withdrawal", start_s=2, end_s=9),
        lambda: import_table(admin, "reference,site,physician,date\n9,North,Dr A,2026-03-02"),
        lambda: import_table(admin, "reference,site,physician,polyps\n1,North,Dr B,2"),
        activate,
        lambda: parts.delete_video(user=admin, video=second.videos.get()),
        lambda: admins.post(f"/admin/physicians/{a.pk}/", {"name": "Dr Z"}),
        lambda: admins.post(f"/admin/sites/{north.pk}/", {"name": "NORTH"}),
        lambda: edit(admin, second, site=south),
        lambda: edit(admin, second, site=north),
        lambda: [edit(admin, second, site=each) for each in (south, north, south)],
        lambda: edits.delete_procedure(user=admin, procedure=third),
        lambda: merge_physicians(
            user=admin, merged=a, kept=factories.physician("Dr C"), agreed_user_id=own.pk
        ),
        lambda: give_sites(south.pk),
        lambda: give_sites(north.pk, south.pk),
        close_the_south,
    ]
    for number, change in enumerate(changes):
        before = [dict(each.copy) for each in followers]
        change()
        for follower in followers:
            follower.assert_up_to_date()
        assert [each.copy for each in followers] != before, number


def test_a_change_of_sites_between_two_tokens_is_not_missed(admin):
    _, deleted = factories.procedures(2)
    gained = factories.procedure(at="South")
    reader = factories.user("integration", "North")
    follower = Follower(reader)
    AuthToken.objects.all().delete()
    edits.delete_procedure(user=admin, procedure=deleted)
    form = {"username": "r", "role": "integration", "is_active": "on", "sites": gained.site_id}
    factories.signed_in(admin).post(f"/admin/users/{reader.pk}/", form)
    follower.api = factories.with_token(reader)
    follower.assert_up_to_date()
    assert list(follower.copy) == [gained.pk]


def rename(subject, name):
    subject.name = name
    subject.save()


@pytest.mark.slow
def test_a_sites_former_name_leads_to_it_until_another_site_takes_it(admin):
    _, deleted = factories.procedures(2)
    southern = factories.procedure(at="South")
    north = factories.site()
    follower, other = Follower(admin, site="north"), Follower(admin, site="South")
    for name in ("Northgate", "North", "Northgate", "Gate"):
        rename(north, name)
        follower.assert_up_to_date()
        assert [each["site"] for each in follower.copy.values()] == [name] * 2
    assert other.pull() == []
    edits.delete_procedure(user=admin, procedure=deleted)
    rename(southern.site, "North")
    for each in (follower, other):
        each.assert_up_to_date()
        assert list(each.copy) == [southern.pk]


def test_a_forgotten_spelling_empties_the_copy_that_was_filtered_by_it(admin):
    physician = factories.procedure().physician
    by_former = Follower(admin, physician="Dr A")
    rename(physician, "Dr Z")
    by_new = Follower(admin, physician="Dr Z")
    physician.aliases.get().delete()
    for each in (by_former, by_new):
        each.assert_up_to_date()
    assert (len(by_former.copy), len(by_new.copy)) == (0, 1)


def test_only_what_changed_comes_and_nothing_of_another_site(admin, manager):
    changed, deleted, _ = factories.procedures(3)
    elsewhere = factories.procedure(at="South")
    follower = Follower(manager)
    edit(admin, changed, polyps=1)
    expected = [(changed.pk, None), (deleted.pk, "deleted")]
    for each in (deleted, elsewhere):
        edits.delete_procedure(user=admin, procedure=each)
    assert [(each["id"], each.get("reason")) for each in follower.pull()] == expected


def test_changes_between_two_pages_are_not_lost(admin):
    follower = Follower(admin)
    waiting = factories.procedures(7)
    Procedure.objects.touch()  # all at one time, as an import leaves them
    turns = iter([waiting[0], waiting[6], waiting[3]])
    follower.pull(lambda: (each := next(turns, None)) and edit(admin, each, polyps=1))
    assert sorted(each["polyps"] or 0 for each in follower.copy.values()) == [0] * 4 + [1] * 3


@pytest.mark.parametrize(
    ("since", "count"),
    [
        ("2026-03-02", 1),
        ("2026-03-02T12:00:00Z", 1),
        ("2026-03-02T12:00:00.000001Z", 0),
        ("2026-03-02T14:00:00%2B02:00", 1),
        ("2026-03-02T14:00:00.0+02:00", 1),
        ("2026-03-02T14:00:01+02:00", 0),
    ],
)
def test_the_time_is_inclusive_and_keeps_its_zone(api, since, count):
    factories.procedure()
    Procedure.objects.update(updated_at="2026-03-02T12:00Z")
    assert len(api.get(f"{URL}?updated_since={since}").json()["results"]) == count


@pytest.mark.parametrize("since", ["", "yesterday", "0001-01-01T00:00:00+14:00"])
def test_a_bad_time_is_refused_rather_than_ignored(api, since):
    assert list(api.get(URL, {"updated_since": since}).json()["errors"]) == ["updated_since"]


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
@pytest.mark.usefixtures("_profiles_put_back")
def test_a_transaction_that_commits_late_is_waited_for(admin):
    procedure, follower = factories.procedure(), Follower(admin)
    # A session's repeated request writes nothing, so only the feed's own wait can hold it.
    follower.api = factories.signed_in(admin)
    follower.pull()
    stamped, may_commit = threading.Event(), threading.Event()

    def write_slowly():
        with transaction.atomic():
            edit(admin, procedure, polyps=3)
            stamped.set()
            may_commit.wait()

    def with_own_connection(action):
        try:
            action()
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(with_own_connection, write_slowly)
        stamped.wait(30)
        pulling = pool.submit(with_own_connection, follower.pull)
        wait([pulling], timeout=1)
        may_commit.set()
        writing.result(), pulling.result()
    follower.pull()
    assert follower.copy[procedure.pk]["polyps"] == 3
