"""No stale figure, and no more queries for more data. These tests commit, as a server does."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pytest
from django.core.management import call_command
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from benchmarks.browsing import USERS, Browsing
from benchmarks.simulated_group import DAYS, populate, sign_off_periods
from colonoq_web.accounts.models import Site, User
from colonoq_web.analysis.models import ConceptShares, Sampling, Score
from colonoq_web.audit.mirror import change_log, current
from colonoq_web.audit.mirror.current import current_mirror
from colonoq_web.procedures.models import Physician, Procedure
from tests.web import factories

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.usefixtures("_profiles_put_back"),
]


def contents(mirror):
    procedures = np.array([mirror.procedures[name] for name in current._OF_PROCEDURES])
    shares = np.array([mirror.shares[name] for name in current._OF_SHARES])
    return sorted(map(repr, [*procedures.T.tolist(), *shares.T.tolist()]))


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


def polyps():
    return current_mirror().procedures["polyps"].tolist()


def test_every_kind_of_write_reaches_the_mirror_without_a_full_reading():
    populate(procedures=40, physicians=3)
    [first, second, third, *_] = Procedure.objects.filter(score__isnull=False).order_by("pk")
    shares = ConceptShares.objects.filter(sampling__procedure=first)
    writes = [
        lambda: factories.procedure(polyps=2),
        lambda: factories.procedures(3),
        lambda: Procedure.objects.bulk_create(
            [factories.unsaved_procedure()], ignore_conflicts=True
        ),
        lambda: Procedure.objects.filter(pk=first.pk).update(performed_on=date(2020, 1, 1)),
        lambda: Procedure.objects.filter(physician=first.physician).update(
            physician=factories.physician(), site=factories.site()
        ),
        lambda: sql("UPDATE procedures_procedure SET sex = 'other' WHERE age > 60"),
        lambda: Score.objects.filter(mean_q__gt=0.6).update(model="a new name"),
        lambda: Score.objects.filter(pk=second.pk).delete(),
        lambda: shares.update(share_3=0.5),
        lambda: ConceptShares.objects.create(sampling=first.sampling, concept_set="new", frames=1),
        lambda: shares.filter(concept_set="new").update(frames=0),
        lambda: shares.delete(),
        lambda: Sampling.objects.filter(procedure=second).delete(),
        lambda: Sampling.objects.filter(procedure=third).update(procedure=second),
        lambda: Procedure.objects.filter(pk=third.pk).delete(),
        lambda: Procedure.objects.all().delete(),
    ]
    for number, write in enumerate(writes):
        earlier = current_mirror()
        before = contents(earlier)
        write()
        with CaptureQueriesContext(connection) as queries:
            after = contents(current_mirror())
        with transaction.atomic():  # where it is read afresh
            assert after == contents(current_mirror()) != before, number
        assert contents(earlier) == before, "Another request may still be reading it."
        readings = [each["sql"] for each in queries if "analysis_" in each["sql"]]
        assert [" IN (" in each for each in readings] == [True, True]
    assert current_mirror() is current_mirror()


def test_pages_follow_an_edit_and_a_change_of_sites(manager, api):
    def figures():
        found = api.get("/api/v1/physicians/").json()["results"]
        return {each["name"]: each["ppc"]["value"] for each in found}

    edited = factories.procedure(polyps=1)
    factories.procedure(at="South", by="Dr B", polyps=5)
    assert figures() == {"Dr A": 1}
    api.patch(f"/api/v1/procedures/{edited.pk}/", {"polyps": 3}, "application/json")
    assert figures() == {"Dr A": 3}
    manager.sites.set([factories.site("South")])
    assert figures() == {"Dr B": 5}


def test_a_writer_that_starts_first_and_commits_last_is_not_missed():
    early, late = factories.procedures(2, polyps=0)
    written, may_commit = threading.Event(), threading.Event()

    def write_slowly():
        with transaction.atomic():
            Procedure.objects.filter(pk=late.pk).update(polyps=2)
            written.set()
            may_commit.wait(30)
        connection.close()

    overtakes = int(connection.vendor == "postgresql")  # SQLite has one writer at a time.
    assert polyps() == [0, 0]
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write_slowly)
        written.wait(30)
        if overtakes:
            Procedure.objects.filter(pk=early.pk).update(polyps=1)
        meanwhile = polyps()
        may_commit.set()
        writing.result()
    assert (meanwhile, polyps()) == ([overtakes, 0], [overtakes, 2])


def test_the_mirror_stays_true_whatever_becomes_of_the_log(monkeypatch):
    factories.procedure(polyps=0)
    assert polyps() == [0]
    with transaction.atomic():
        Procedure.objects.update(polyps=9)
        assert polyps() == [9]
        transaction.set_rollback(True)
    assert polyps() == [0]

    Procedure.objects.update(polyps=1)
    monkeypatch.setattr(change_log, "_MOST_ENTRIES", 1)
    change_log.shorten_the_change_log()
    assert change_log._run(f"SELECT procedure_id FROM {change_log.TABLE}") == [(None,)]
    assert polyps() == [1]

    Procedure.objects.update(polyps=2)
    change_log.install()
    assert polyps() == [2]

    on = " ON procedures_procedure" if connection.vendor == "postgresql" else ""
    sql(f"DROP TRIGGER {change_log.TABLE}_procedures_procedure_update{on}")
    for count in (3, 4):
        Procedure.objects.update(polyps=count)
        assert polyps() == [count]
    call_command("migrate", verbosity=0)
    assert change_log.position() is not None


@pytest.mark.slow
def test_more_procedures_physicians_and_sites_take_no_more_queries():
    populate(procedures=160, physicians=8)
    sign_off_periods(DAYS // 2)
    asked = []
    for name in USERS:
        browser, browsing = factories.signed_in(User.objects.get(username=name)), Browsing(name)
        asked += [(browser, browsing.address(page, filtered=False)) for page in browsing.pages]

    def counts():
        found = []
        current_mirror()
        for browser, address in asked:
            with CaptureQueriesContext(connection) as queries:
                assert browser.get(address).status_code == 200, address
            # The access log leaves out a repeated request, and sessions are extended now and then.
            upkeep = ('INTO "accounts_accessentry"', "procedureblock", 'UPDATE "django_session"')
            upkeep += ("BEGIN", "COMMIT")
            counted = [each for each in queries if not any(word in each["sql"] for word in upkeep)]
            found.append((address, len(counted)))
        return found

    few = counts()
    # To each physician a colleague at the same sites, who takes over a few procedures.
    for physician in list(Physician.objects.all()):
        colleague = factories.physician(f"Colleague of {physician}")
        moved = Procedure.objects.filter(physician=physician).order_by("pk")[:3]
        Procedure.objects.filter(pk__in=[each.pk for each in moved]).update(physician=colleague)
    for site in [*Site.objects.all(), factories.site("North")]:
        factories.procedures(30, at=site.name, by=f"Locum at {site}")
    more = counts()
    assert [pair for pair, before in zip(more, few, strict=True) if pair[1] > before[1]] == []
