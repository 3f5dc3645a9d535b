"""What a source remembers, who shares it, and the files that arrive in its folder."""

import os
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.importing import sources
from colonoq_web.importing.deliveries import SourceWatch, discard_delivery
from colonoq_web.importing.models import Delivery, Source
from colonoq_web.procedures.models import Procedure, Wording
from tests.web import factories
from tests.web.importing.laboratory import (
    ADENOMA,
    BY_REFERENCE,
    counts,
    imported,
    planned,
    source_at,
    table,
    whole_database,
)
from tests.web.importing.tables import BASIC, stored


def night(*rows):
    return table("reference,physician,performed_on,polyps", *rows)


def test_choices_are_shared_by_the_sites_managers(manager):
    source = source_at("North", user=manager)
    heading = "Nr;Endoscopist;Date;Sex;Ward"
    first = table(heading, "1;Dr Ä;14/03/2026;2;Day unit", "2;Dr Ä;14/03/2026;2;Test")
    chosen = {
        "encoding": "windows-1252",
        "columns": {"nr": "reference"},
        "values": {"sex": {"2": "female"}},
        "filters": [["Ward", "is not", "TEST"]],
    }
    imported(manager, first.encode("cp1252"), source, **chosen)
    second = table(heading, "3;Dr Ä;01/04/2026;2;Day unit", "4;Dr Ä;01/04/2026;2;test")
    imported(factories.user("manager", "North"), second.encode("cp1252"), source)
    assert [(r, str(day), sex) for r, day, sex in stored("reference", "performed_on", "sex")] == [
        ("1", "2026-03-14", "female"),
        ("3", "2026-04-01", "female"),
    ]
    assert planned(manager, second).problems  # Without the source, none of it holds.


def test_a_filter_without_its_column_stops_the_file(manager):
    plan = planned(
        manager, night("1,Dr A,2026-03-02,0"), site="North", filters=[["Ward", "is", "A"]]
    )
    assert "no such column" in str(plan.problems[0])


def test_replacing_a_physician_is_never_remembered(manager):
    source = source_at("North", user=manager)
    imported(manager, night("1,Dr A,2026-03-02,0"), source)
    imported(manager, night("1,Dr B,2026-03-02,0"), source, physician_and_date="replace")
    assert planned(manager, night("1,Dr A,2026-03-02,0"), source).problems


def test_a_source_reaches_its_own_sites_alone(admin):
    factories.site("South")
    source = source_at("North", user=admin)
    for site in ("South", "Elsewhere"):
        plan = planned(admin, table(BASIC, f"1,{site},Dr A,2026-03-02"), source)
        assert "None of the source's sites" in str(plan.problems[0])


def test_a_source_of_two_sites_asks_for_the_site_each_time(admin):
    source = source_at("North", "South", user=admin)
    imported(admin, night("N1,Dr A,2026-03-16,0"), source, site="North")
    assert "site" in str(planned(admin, night("S1,Dr B,2026-03-16,0"), source).problems[0])


def test_it_takes_all_its_sites_to_change_a_source_and_an_admin_to_give_a_folder(
    admin, manager, tmp_path
):
    shared = source_at("North", "South", user=admin)
    imported(manager, night("1,Dr A,14/03/2026,0"), shared, site="North")
    assert Source.objects.get().choices == {}
    with pytest.raises(PermissionDenied):
        sources.save_source(user=manager, source=shared, fields={"joins_by_patient": True})
    with pytest.raises(PermissionDenied):
        source_at("North", user=manager, name="Mine", folder=str(tmp_path))
    with pytest.raises(PermissionDenied):
        source_at("South", user=manager, name="Theirs")


def test_a_phrase_reads_later_files_and_what_waits(manager):
    source = source_at("North", user=manager)
    for reference in ("E1", "E2"):
        factories.procedure(reference=reference, polyps=1)
    imported(manager, table(BY_REFERENCE, "E1,A,Cecum,Fragments of zorblax"), source)
    said = {"topic": "diagnosis", "phrase": "Zorblax", "meaning": "adenoma"}
    assert sources.add_phrase(user=manager, source=source, **said) == 1
    imported(manager, table(BY_REFERENCE, "E2,A,Cecum,Hyperplastic polyp. No zorblax"), source)
    assert (counts(), counts("E2"), Wording.objects.waiting().count()) == ((1, 0), (0, 0), 0)


class TestFolders:
    @pytest.fixture(autouse=True)
    def source(self, admin, tmp_path, settings):
        self.folder, self.written = tmp_path / "share", 0
        self.folder.mkdir()
        self.copies = lambda: list((settings.DATA_DIR / "deliveries").glob("*"))
        return source_at("North", user=admin, folder=str(self.folder))

    def deliver(self, content, name="export.csv"):
        self.written += 1
        (self.folder / name).write_text(content)
        os.utime(self.folder / name, (self.written, self.written))
        SourceWatch(settle_s=0).turn()
        return list(Delivery.objects.values_list("state", flat=True))

    def test_each_new_file_imports_itself_once(self):
        self.deliver(night("E1,Dr A,2026-03-02,1"))
        self.deliver(table(BY_REFERENCE, f"E1,A,Cecum,{ADENOMA}"), "Mrs Secret.csv")
        self.deliver(night())
        assert self.deliver("x", "notes.pdf") == ["imported"] * 3
        assert (counts(), self.copies(), len(list(self.folder.iterdir()))) == ((1, 0), [], 3)
        assert AccessEntry.objects.filter(route="sweep").count() == 2
        assert "Secret" not in whole_database()

    def test_a_file_that_is_still_growing_is_left(self):
        (self.folder / "export.csv").write_text(night("E1,Dr A,2026-03-02,1"))
        SourceWatch().turn()
        assert not Delivery.objects.exists()

    def test_an_old_file_that_comes_again_undoes_nothing(self):
        for polyps in (1, 2, 1):
            states = self.deliver(night(f"E1,Dr A,2026-03-02,{polyps}"))
        assert (stored("polyps"), states[-1]) == ([(2,)], "discarded")

    def test_one_in_doubt_waits_whole_with_later_ones_behind_it(self, admin, source):
        self.deliver(night("E1,Dr A,2026-03-14,1", "E2,Dr A,03/04/2026,Secret"))
        assert self.deliver(night("E3,Dr A,2026-03-15,1")) == ["waiting", "queued"]
        waiting = Delivery.objects.waiting().get()
        assert "day and month" in waiting.outcome
        assert "E2" in waiting.copy.read_text()  # The folder has only the next night's by now.
        assert (stored(), "Secret" in whole_database()) == ([], False)
        with pytest.raises(ValidationError, match="still wait"):
            sources.delete_source(user=admin, source=source)
        discard_delivery(user=admin, delivery=waiting)
        SourceWatch(settle_s=0).turn()
        assert (stored("reference"), self.copies()) == ([("E3",)], [])

    def test_a_new_phrase_lets_a_waiting_file_in(self, admin, source):
        content = table("reference,physician,performed_on,indication", "E1,Dr A,2026-03-14,ZQ7")
        assert self.deliver(content) == ["waiting"]
        said = {"topic": "indication", "phrase": "ZQ7", "meaning": "screening"}
        sources.add_phrase(user=admin, source=source, **said)
        SourceWatch(settle_s=0).turn()
        assert stored("indication") == [("screening",)]

    def test_a_misspelt_physician_is_not_made_unseen(self):
        self.deliver(night("E1,Dr Andersen,2026-03-14,1"))
        assert self.deliver(night("E2,Dr Anderson,2026-03-15,1")) == ["imported", "waiting"]
        assert Procedure.objects.count() == 1

    def test_a_link_is_not_followed(self, tmp_path):
        (tmp_path / "other.csv").write_text(night("E1,Dr A,2026-03-02,1"))
        (self.folder / "link.csv").symlink_to(tmp_path / "other.csv")
        SourceWatch(settle_s=0).turn()
        assert not Delivery.objects.exists()

    def test_silence_or_a_lost_folder_is_pointed_out(self):
        Source.objects.update(heard_at=timezone.now() - timedelta(days=5))
        assert Source.objects.get().is_quiet
        self.deliver(night())
        assert not Source.objects.get().is_quiet
        self.folder.rename(self.folder.with_name("away"))
        SourceWatch(settle_s=0).turn()
        assert Source.objects.get().is_quiet
