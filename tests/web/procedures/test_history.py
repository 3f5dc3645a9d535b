"""Each way of changing a procedure says who or what it was."""

from datetime import date

import pytest

from colonoq_web.analysis import edits
from colonoq_web.analysis.scoring import marks
from colonoq_web.audit.checks.reviewing import seen_by
from colonoq_web.importing.deliveries import SourceWatch
from colonoq_web.procedures import findings, laboratory
from colonoq_web.procedures.directory import link_physician, merge_physicians
from colonoq_web.procedures.models import HistoryEntry, LabReport, Procedure, Wording
from tests.web import factories
from tests.web.importing.laboratory import (
    ADENOMA,
    BY_REFERENCE,
    UNHEARD_OF,
    imported,
    source_at,
    table,
    whole_database,
)
from tests.web.procedures.test_corrections import NAMING, batch, edit, patch

REPORT = "reference,site,physician,performed_on,polyps"


@pytest.fixture
def procedure(manager):
    imported(manager, table(REPORT, "R1,North,Dr A,2025-03-14,2"))
    return Procedure.objects.get()


def latest():
    entry = HistoryEntry.objects.latest("pk")
    return entry.via, entry.user, entry.source, entry.changes


def test_each_way_of_adding_one(manager, pages, api, procedure):
    pages.post("/procedures/new/", NAMING | {"reference": "R2"})
    api.post("/api/v1/procedures/", NAMING | {"reference": "R3"})
    batch(api, NAMING | {"reference": "R4"})
    entries = HistoryEntry.objects.filter(user=manager.username, event="created")
    assert list(entries.order_by("pk").values_list("procedure__reference", "via")) == [
        ("R1", "import"),
        ("R2", "hand"),
        ("R3", "api"),
        ("R4", "api"),
    ]


def test_each_way_of_changing_one(manager, admin, pages, api, procedure, tmp_path):
    who, source = manager.username, source_at("North", user=admin, folder=str(tmp_path))
    imported(manager, table(REPORT, "R1,North,Dr B,2025-03-14,3"), physician_and_date="replace")
    assert latest() == ("import", who, "", [["physician", "Dr A", "Dr B"], ["polyps", 2, 3]])
    imported(manager, table("reference,polyps", "R1,4"), source)
    assert latest() == ("import", who, "Reports", [["polyps", 3, 4]])
    (tmp_path / "night.csv").write_text(table("reference,polyps", "R1,5"))
    SourceWatch(settle_s=0).turn()
    assert latest() == ("watched_import", "", "Reports", [["polyps", 4, 5]])
    patch(api, procedure, {"bbps_right": 3, "bbps_transverse": 3, "bbps_left": 2})
    assert (latest()[:2], ["bbps", None, 8] in latest()[3]) == (("api", who), True)
    batch(api, {"reference": "R1", "site": "North", "age": 61})
    assert latest() == ("api", who, "", [["age", None, 61]])
    edit(pages, procedure, performed_on="2025-03-13")
    assert latest() == ("hand", who, "", [["performed_on", "2025-03-14", "2025-03-13"]])
    merge_physicians(user=admin, merged=factories.physician("Dr B"), kept=factories.physician())
    assert latest() == ("merge", admin.username, "", [["physician", "Dr B", "Dr A"]])
    shown = pages.get(procedure.get_absolute_url()).text
    assert "Polyps: from 4 to <strong>5</strong>" in shown
    assert "Import from a watched folder, source Reports," in shown


def test_a_repeat_or_a_refusal_adds_nothing(manager, api, procedure):
    imported(manager, table(REPORT, "R1,North,Dr A,2025-03-14,2"))
    batch(api, NAMING)
    patch(api, procedure, {"polyps": 2})
    api.patch(f"/api/v1/procedures/{procedure.pk}/", {"adenomas": 3}, "application/json")
    assert procedure.history.count() == 1


def test_counts_that_follow_from_the_laboratory(manager, pages, procedure):
    who, both = manager.username, ("adenomas", "serrated_lesions")
    imported(manager, table(BY_REFERENCE, f"R1,A,Cecum,{ADENOMA}"))
    assert latest() == ("laboratory", who, "", [["adenomas", None, 1], [both[1], None, 0]])
    finding = procedure.findings.get()
    findings.correct_finding(user=manager, finding=finding, fields={"histology": "other"})
    assert latest() == ("hand", who, "", [["adenomas", 1, 0]])
    shown = pages.get(procedure.get_absolute_url()).text
    assert "from Jar A, cecum, adenoma to <strong>Jar A, cecum, neither" in shown
    imported(manager, table(BY_REFERENCE, f"X7,B,Rectum,{UNHEARD_OF}"))
    laboratory.assign_report(user=manager, report=LabReport.objects.get(), procedure=procedure)
    assert latest() == ("assignment", who, "", [[name, 0, None] for name in both])
    findings.classify_wording(user=manager, wording=Wording.objects.get(), histology="adenoma")
    assert latest()[:2] == ("classification", who)
    assert "Secret" not in whole_database()
    factories.procedure(performed_on=date(2025, 3, 15))
    laboratory.declare_complete(user=manager, site=procedure.site, last=date(2025, 4, 1))
    assert latest() == ("completeness", who, "", [[name, None, 0] for name in both])


def test_it_holds_no_patients_number_or_birth_date(manager, procedure):
    imported(manager, table("reference,site,MRN,DOB", "R1,North,7654321,1961-07-23"))
    assert latest()[3] == [["age", None, 63]]


def test_marks(manager, pages):
    procedure = factories.procedure("G" * 90)
    for start_s in (10, 20):
        marks.add_mark(
            user=manager, procedure=procedure, kind="withdrawal", start_s=start_s, end_s=80
        )
    assert latest() == ("hand", manager.username, "", [["withdrawal_mark", [10, 80], [20, 80]]])
    marks.delete_mark(user=manager, mark=procedure.marks.get())
    assert "from 0:20 to 1:20 to <strong>None" in pages.get(procedure.get_absolute_url()).text


def test_a_physician_learns_nothing_of_a_colleague(manager, pages, procedure):
    reader, own = factories.user("physician", "North"), factories.physician("Dr B")
    link_physician(reader, own)
    for fields, reason in [
        ({"polyps": 1}, "Colleague's own"),
        ({"physician": own}, "Colleague was away"),
        ({"polyps": 3}, "<b>Mine</b>"),
    ]:
        edits.correct_procedure(user=manager, procedure=procedure, fields=fields, reason=reason)
    shown = factories.signed_in(reader).get(procedure.get_absolute_url()).text
    sent = factories.with_token(reader).get(f"/api/v1/procedures/{procedure.pk}/history/").text
    for text in (shown, sent):
        assert ("Dr A" in text, "Colleague" in text) == (False, False)
        assert ("Another physician" in text, "Mine" in text) == (True, False)
    for role in ("uploader", "integration"):
        other = factories.with_token(factories.user(role, "North"))
        assert "Mine" not in other.get(f"/api/v1/procedures/{procedure.pk}/history/").text
    assert "&lt;b&gt;Mine" in pages.get(procedure.get_absolute_url()).text


def test_another_sites_name_is_hidden(admin, procedure):
    edits.edit_by_hand(user=admin, procedure=procedure, fields={"site": factories.site("South")})
    south = factories.signed_in(factories.user("manager", "South"))
    assert "from Another site to <strong>South" in south.get(procedure.get_absolute_url()).text


def test_the_api_gives_it_and_counts_as_having_seen_the_times(manager, api, procedure):
    assert not seen_by(manager, [procedure.pk])
    imported(manager, table("reference,site,withdrawal_min", "R1,North,8.5"))
    first = api.get(f"/api/v1/procedures/{procedure.pk}/history/").json()["results"][0]
    assert first | {"at": None} == {
        **{"at": None, "event": "changed", "via": "import", "user": manager.username},
        **{"source": None, "reason": None},
        "changes": [{"field": "withdrawal_min", "before": None, "after": 8.5}],
    }
    assert seen_by(manager, [procedure.pk]) == {procedure.pk}


def test_it_goes_with_its_procedure(manager, pages, procedure):
    edit(pages, procedure, reference="Mistyped")
    edits.delete_procedure(user=manager, procedure=procedure)
    assert not HistoryEntry.objects.exists()
    assert "'R1'" not in whole_database()
