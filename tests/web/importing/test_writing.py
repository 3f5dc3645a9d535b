import sys

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.forms import model_to_dict

from colonoq_web.accounts.models import Site
from colonoq_web.analysis.models import OwedScore
from colonoq_web.analysis.scoring.rescoring import rescore_owed
from colonoq_web.importing.reports import writing
from colonoq_web.importing.reports.plan import effects_in_words, unknown_names
from colonoq_web.procedures.models import Physician, PhysicianAlias, Procedure
from tests.web import factories
from tests.web.importing.tables import BASIC, CLEAN, errors, imported, planned, stored

PATHOLOGY = "reference,site,adenomas\n0042,North,\na-17,North,2\n"


def test_a_procedure_is_written_as_saving_it_would(manager):
    imported(manager, f"{BASIC}\nA-1,North,Dr A,2026-03-02\n")
    written = Procedure.objects.get()
    saved = factories.procedure(reference="A/1")
    exclude = ["id", "reference"]
    assert model_to_dict(written, exclude=exclude) == model_to_dict(saved, exclude=exclude)
    assert (written.reference_key, written.status) == (saved.reference_key, saved.status)
    assert written.updated_at <= saved.updated_at
    assert list(written.physician.sites.all()) == [written.site]


def test_importing_again_duplicates_nothing(manager):
    assert imported(manager, CLEAN).counts == "2 new, 0 changed, 0 unchanged"
    before = stored("pk", "updated_at")
    assert imported(manager, CLEAN).counts == "0 new, 0 changed, 2 unchanged"
    assert stored("pk", "updated_at") == before


def test_pathology_fills_in_its_column_and_destroys_nothing(manager):
    imported(manager, CLEAN)
    before, times = stored(), stored("updated_at")
    plan = imported(manager, PATHOLOGY)
    assert stored() == [before[0], (*before[1][:5], 2, *before[1][6:])]
    assert stored("updated_at")[1] > times[1]
    assert effects_in_words(plan) == ["Adenomas: 1 filled in"]


def test_an_empty_cell_erases_only_when_asked_to(manager):
    imported(manager, CLEAN)
    imported(
        manager, "reference,physician,adenomas,sex\n0042,,,\n", site="North", empty_erases=True
    )
    assert stored("physician__name", "polyps", "adenomas", "sex")[0] == ("Dr Ä", 2, None, "")


@pytest.mark.parametrize(
    ("rows", "error"),
    [
        ("0042,North,3", "more than the 2 polyps"),
        ("0099,North,1", 'North has no procedure "0099"'),
        ("42,North,1", 'seems to be "0042"'),
        ("0042,North,1\n0042,North,1", "Row 2 has the reference"),
    ],
)
def test_pathology_is_checked_against_what_is_stored(manager, rows, error):
    imported(manager, CLEAN)
    (found,) = errors(manager, f"reference,site,adenomas\n{rows}")
    assert error in found


def test_lost_zeros_make_no_duplicate_but_references_may_differ_in_zeros(manager):
    imported(manager, f"{BASIC}\n007,North,Dr A,2025-03-14\n")
    assert errors(manager, f"{BASIC}\n7,North,Dr A,2025-03-14\n")
    imported(manager, f"{BASIC}\n7,North,Dr A,2025-03-14\n007,North,Dr A,2025-03-14\n")
    assert stored("reference") == [("007",), ("7",)]


def test_one_error_keeps_everything_out(admin):
    with pytest.raises(ValidationError, match="Row 4"):
        imported(admin, CLEAN + "3,South,Dr C,soon\n")
    assert (Site.objects.count(), Physician.objects.count(), stored()) == (0, 0, [])


def test_only_an_admin_reaches_other_sites_or_makes_one(admin, manager):
    factories.procedure(at="South", reference="2")
    content = f"{BASIC}\n1,South,Dr A,2025-03-14\n1,East,Dr A,2025-03-14\n"
    assert ["None of your sites" in each for each in errors(manager, content)] == [True, True]
    assert imported(admin, content, namesakes={"": "same"}).new_names("site") == ["East"]
    with pytest.raises(PermissionDenied):
        planned(factories.user("uploader", "South"), content)


@pytest.mark.parametrize("meanwhile", ["edited", "entered"])
def test_a_plan_never_overwrites_what_happened_since(manager, meanwhile):
    factories.procedure(reference="0042")
    plan = planned(manager, CLEAN, physician_and_date="replace")
    if meanwhile == "edited":
        Procedure.objects.update(polyps=9)
    else:
        factories.procedure(reference="A-17")
    before = stored()
    with pytest.raises(ValidationError, match="meanwhile"):
        writing.write_import(user=manager, plan=plan)
    assert (stored(), Physician.objects.count()) == (before, 1)


@pytest.mark.parametrize("seconds_in_transaction", [0, 60])
def test_a_new_polyp_count_reopens_the_marks(manager, monkeypatch, seconds_in_transaction):
    monkeypatch.setattr(writing, "_RESCORING_IN_TRANSACTION_S", seconds_in_transaction)
    for reference in "12":
        factories.procedure("GGGG", reference=reference, polyps=0, withdrawal_start_s=0)
    Procedure.objects.update(marks_confirmed=True)
    imported(manager, "reference,site,polyps,age\n1,North,2,60\n2,North,0,60\n")
    changed, kept = stored("marks_confirmed", "score__inspection_q_offline")
    assert changed == (False, None)
    assert kept[0]
    assert kept[1] > 0


def test_the_sweep_rescores_what_a_killed_import_left(manager, monkeypatch):
    factories.procedure("G" * 120, reference="1", withdrawal_min=1)
    monkeypatch.setattr(writing, "_RESCORING_IN_TRANSACTION_S", 0)
    monkeypatch.setattr(writing, "rescore", sys.exit)
    with pytest.raises(SystemExit):
        imported(manager, "reference,site,withdrawal_min\n1,North,1.5\n")
    rescore_owed()
    assert (stored("score__withdrawal_s"), OwedScore.objects.count()) == ([(90,)], 0)


def test_a_waiting_video_finds_its_imported_procedure(manager):
    factories.analysed_video(factories.site(), "GG", name="A-17.mp4")
    imported(manager, CLEAN)
    assert stored("status") == [("no_video",), ("scored",)]


def test_mappings_are_remembered_for_their_user(manager, admin):
    content = "Nr,site,physician,date,sex\n1,Main,Dr A,2025-03-14,2\n"
    values = {"sex": {"2": "female"}, "site": {"main": "North"}}
    imported(manager, content, columns={"nr": "reference"}, values=values)
    assert stored("reference", "site__name", "sex") == [("1", "North", "female")]
    assert errors(manager, content) == []
    assert errors(admin, content)


def test_similar_new_names_are_pointed_out_and_stay_merged(manager):
    factories.procedure(by="Dr A")
    factories.procedure(by="Dr C", at="South")
    names = ["Prof A", "Dr B", "B, Dr", "Prof C"]
    content = BASIC + "".join(f'\n{n},North,"{name}",2025-03-14' for n, name in enumerate(names))
    found = unknown_names(planned(manager, content), "physician")
    assert [each.resembles for each in found] == [["Dr A"], ["B, Dr"], ["Dr B"], []]
    imported(manager, content, values={"physician": {"prof a": "Dr A", "b, dr": "Dr B"}})
    assert stored("physician__name")[:4] == [("Dr A",), ("Dr B",), ("Dr B",), ("Prof C",)]
    assert Physician.objects.named("B, DR").name == "Dr B"


def test_a_manager_decides_no_spelling_for_another_site(manager):
    factories.procedure(at="South")
    content = f"{BASIC}\n1,North,Prof A,2025-03-14"
    imported(manager, content, values={"physician": {"prof a": "Dr A"}}, namesakes={"": "same"})
    assert not PhysicianAlias.objects.exists()
    assert planned(manager, content).unchanged == 1


def test_names_mapped_to_each_other_are_an_error(manager):
    values = {"physician": {"dr a": "Dr B", "dr b": "Dr A"}}
    assert "circle" in errors(manager, f"{BASIC}\n1,North,Dr A,2025-03-14", values=values)[0]
