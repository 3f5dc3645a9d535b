"""Jars find their procedures, reports are amended, and what is not understood waits."""

import random
from datetime import date

import pytest
from django.core.exceptions import ValidationError

from colonoq_web.analysis import edits
from colonoq_web.procedures import findings, laboratory
from colonoq_web.procedures.models import Finding, LabReport, Procedure, Wording
from colonoq_web.procedures.revisions import Entry
from tests.web import factories
from tests.web.importing.laboratory import (
    ADENOMA,
    BY_REFERENCE,
    OTHER,
    SERRATED,
    UNHEARD_OF,
    counts,
    imported,
    jars,
    table,
    whole_database,
)
from tests.web.importing.tables import BASIC

UNLABELLED = "Exam ID,Specimen,Diagnosis"


@pytest.fixture(autouse=True)
def procedure():
    return factories.procedure(reference="E1", polyps=2)


def lab(*rows):
    return table(BY_REFERENCE, *rows)


def state():
    return [list(model.objects.values()) for model in (Procedure, Finding, LabReport, Wording)]


def test_importing_again_changes_nothing(manager):
    content = lab(f"E1,A,Cecum,{ADENOMA}", f"E1,B,Cecum,{UNHEARD_OF}", f"E9,A,Cecum,{OTHER}")
    first = imported(manager, content)
    assert first.counts == (
        "2 new jars, 0 changed, 0 unchanged, 1 without a procedure, 1 not understood"
    )
    before = state()
    assert imported(manager, content).counts.startswith("0 new jars, 0 changed, 2 unchanged")
    assert state() == before


def test_an_amendment_replaces_its_own_jar_and_the_first_report_does_not_undo_it(manager):
    first = lab(f"E1,A,Cecum,{ADENOMA}", f"E1,B,Rectum,{ADENOMA}")
    imported(manager, first)
    assert "0 new jars, 1 changed" in imported(manager, lab(f"E1,B,Rectum,{SERRATED}")).counts
    again = imported(manager, first)
    assert (jars(), counts()) == ([("A", "adenoma"), ("B", "serrated")], (1, 1))
    assert "Jars that stay as a later report has left them: 1." in again.notes


def test_without_labels_a_report_replaces_its_whole_case(manager):
    first = table(UNLABELLED, f"E1,Cecum,{ADENOMA}", f"E1,Rectum,{SERRATED}")
    for content in (first, table(UNLABELLED, f"E1,Cecum,{ADENOMA}"), first):
        imported(manager, content)
    assert counts() == (1, 0)


def test_two_cases_of_one_procedure_add_up(manager):
    for case in ("S26-1", "S26-2", "s26-1"):
        imported(manager, table(f"{BY_REFERENCE},Lab no", f"E1,A,Cecum,{ADENOMA},{case}"))
    assert counts() == (2, 0)


@pytest.mark.parametrize("seed", range(12))
def test_dated_reports_give_the_last_word_in_any_order_and_however_often(manager, seed):
    chance, labelled = random.Random(seed), seed % 3
    said = {ADENOMA: "adenoma", SERRATED: "serrated", OTHER: "other"}
    reports = [chance.choices(list(said), k=2 if labelled else chance.randint(1, 3)) for _ in "123"]
    files = [
        table(
            f"{BY_REFERENCE},Reported",
            *(f"E1,{'ABC'[n] * bool(labelled)},Cecum,{t},2026-03-1{day}" for n, t in enumerate(ts)),
        )
        for day, ts in enumerate(reports)
    ]
    for content in chance.sample(files * 2, 6):
        imported(manager, content)
    assert sorted(each for _, each in jars()) == sorted(said[text] for text in reports[-1])


def test_a_correction_outlasts_the_same_report_but_not_an_amended_one(manager):
    imported(manager, content := lab(f"E1,A,Cecum,{OTHER}"))
    fields = {"histology": "serrated"}
    findings.correct_finding(user=manager, finding=Finding.objects.get(), fields=fields)
    imported(manager, content)
    assert counts() == (0, 1)
    imported(manager, lab(f"E1,A,Cecum,{ADENOMA}"))
    assert counts() == (1, 0)


def test_a_corrected_place_stays_while_the_diagnosis_waits(manager):
    imported(manager, content := lab(f"E1,A,Cecum,{UNHEARD_OF}"))
    findings.correct_finding(
        user=manager, finding=Finding.objects.get(), fields={"place": "rectum"}
    )
    imported(manager, content)
    assert (Finding.objects.get().place, Wording.objects.waiting().count()) == ("rectum", 1)


def test_a_system_that_sends_no_findings_leaves_the_laboratorys(manager, api, procedure):
    imported(manager, lab(f"E1,A,Cecum,{ADENOMA}"))
    answer = api.patch(f"/api/v1/procedures/{procedure.pk}/", {"findings": []}, "application/json")
    assert (answer.status_code, counts()) == (200, (1, 0))


def test_a_wording_is_classified_once_and_its_text_then_goes(manager):
    factories.procedure(reference="E2", polyps=1)
    text = f"{UNHEARD_OF} born 14/03/1950 number 00712345"
    imported(manager, lab(f"E1,A,Cecum,{ADENOMA}", f"E1,B,Cecum,{text}"))
    assert counts() == (None, None)
    wording = Wording.objects.get()
    assert wording.text == f"{UNHEARD_OF} born [...] number [...]"
    findings.classify_wording(user=manager, wording=wording, histology="serrated")
    later = imported(manager, lab(f"E2,A,Rectum,{text.upper()}."))
    assert (counts(), counts("E2"), later.undiagnosed) == ((1, 1), (0, 1), 0)
    assert "secret" not in whole_database().lower()


@pytest.mark.parametrize("end", ["amended", "deleted", "dismissed"])
def test_a_text_goes_once_nothing_waits_for_it(manager, procedure, end):
    imported(manager, lab(f"{'E9' if end == 'dismissed' else 'E1'},A,Cecum,{UNHEARD_OF}"))
    assert "Secret" in whole_database()
    if end == "amended":
        imported(manager, lab(f"E1,A,Cecum,{ADENOMA}"))
    elif end == "deleted":
        edits.delete_procedure(user=manager, procedure=procedure)
    else:
        laboratory.dismiss_report(user=manager, report=LabReport.objects.get())
    assert "Secret" not in whole_database()


@pytest.mark.parametrize("way", ["import", "form", "sweep"])
def test_a_jar_waits_until_its_procedure_comes(manager, procedure, way):
    imported(manager, lab(f"e2,A,Cecum,{ADENOMA}"))
    if way == "import":
        imported(manager, table(BASIC, "E2,North,Dr A,2026-03-02"))
    elif way == "form":
        fields = {name: getattr(procedure, name) for name in ("site", "physician", "performed_on")}
        edits.create_procedure(user=manager, fields={**fields, "reference": "E2"})
    else:
        factories.procedure(reference="E2")
        laboratory.match_waiting_jars()
    assert (counts("E2"), LabReport.objects.waiting().count()) == ((1, 0), 0)


def test_many_waiting_reports_join_in_few_queries(manager, django_assert_max_num_queries):
    imported(manager, lab(*(f"N{n},A,Cecum,{ADENOMA}" for n in range(200))))
    with django_assert_max_num_queries(100):
        imported(manager, table(BASIC, *(f"N{n},North,Dr A,2026-03-02" for n in range(200))))
    assert (Procedure.objects.filter(adenomas=1).count(), LabReport.objects.count()) == (200, 0)


def test_the_first_file_of_an_installation_may_be_the_laboratorys(admin, procedure):
    site = procedure.site
    procedure.delete()
    site.delete()
    imported(admin, table(f"{BY_REFERENCE},Facility", f"E1,A,Cecum,{UNHEARD_OF},East"))
    imported(admin, table(BASIC, "E1,East,Dr B,2026-03-02"))
    assert (jars(), Wording.objects.get().site.name) == ([("A", "")], "East")


@pytest.mark.parametrize("row", ["42,2026-03-03", "0042,2026-11-03"])
def test_lost_zeros_or_a_distant_date_only_offer_the_procedure(manager, row):
    alike = factories.procedure(reference="0042", polyps=1)
    content = table("Exam ID,Collected,Jar,Diagnosis", f"{row},A,{ADENOMA}")
    imported(manager, content)
    report = LabReport.objects.waiting().get()
    assert (list(report.candidates.all()), counts("0042")) == ([alike], (None, None))
    laboratory.assign_report(user=manager, report=report, procedure=alike)
    assert imported(manager, content).counts == "0 new jars, 0 changed, 1 unchanged"
    assert (counts("0042"), LabReport.objects.waiting().count()) == ((1, 0), 0)


def test_dismissed_jars_do_not_come_back(manager):
    imported(manager, content := lab(f"E9,A,Cecum,{ADENOMA}"))
    laboratory.dismiss_report(user=manager, report=LabReport.objects.get())
    assert imported(manager, content).counts.endswith("1 left out")
    assert not LabReport.objects.waiting()


def test_another_sites_procedure_is_out_of_reach(manager):
    factories.procedure(reference="E2", at="South")
    imported(manager, lab(f"E2,A,Cecum,{ADENOMA}"))
    assert counts("E2") == (None, None)


def test_an_adenoma_counts_though_the_report_has_no_polyp(manager):
    report = table(f"{BASIC},polyps", "E2,North,Dr A,2026-03-02,0")
    imported(manager, report)
    imported(manager, lab(f"E2,A,Cecum,{ADENOMA}"))
    imported(manager, report.replace("polyps", "polyps,age").replace("02,0", "02,0,60"))
    assert counts("E2") == (1, 0)


class TestCompleteness:
    @pytest.fixture(autouse=True)
    def _declared(self, manager, procedure):
        days = {"before": 1, "within": 3, "unread": 3, "after": 6}
        for reference, day in days.items():
            factories.procedure(reference=reference, polyps=1, performed_on=date(2026, 3, day))
        factories.procedure(reference="entered", polyps=1, adenomas=1)
        imported(manager, lab(f"E1,A,Cecum,{ADENOMA}", f"unread,A,Cecum,{UNHEARD_OF}"))
        laboratory.declare_complete(user=manager, site=procedure.site, last=date(2026, 3, 5))

    def test_it_holds_from_the_first_jar_to_the_declared_day(self):
        adenomas = dict(Procedure.objects.values_list("reference", "adenomas"))
        assert adenomas == {
            **dict.fromkeys(["before", "unread", "after"]),
            **{"E1": 1, "entered": 1, "within": 0},
        }

    def test_a_late_jar_or_procedure_is_counted(self, manager):
        imported(manager, lab(f"within,A,Cecum,{ADENOMA}"))
        imported(manager, table(f"{BASIC},polyps", "late,North,Dr A,2026-03-04,1"))
        assert (counts("within"), counts("late")) == ((1, 0), (0, 0))

    def test_a_procedure_that_a_waiting_jar_may_belong_to_stays_pending(self, manager):
        imported(manager, table("Exam ID,Collected,Diagnosis", f"within,2026-12-01,{ADENOMA}"))
        assert counts("within") == (None, None)
        laboratory.dismiss_report(user=manager, report=LabReport.objects.get())
        assert counts("within") == (0, 0)

    def test_a_reported_polyp_without_histology_is_pending_outside_it(self, manager):
        within = Procedure.objects.get(reference="within")
        polyps = [Entry("polyp", histology=each, version=each or "0") for each in ("adenoma", "")]
        findings.revise_findings({within.pk: polyps}, whole=["polyp"])
        for day, expected in ((9, (None, None)), (4, (1, 0))):
            fields = {"performed_on": date(2026, 3, day)}
            edits.update_procedure(user=manager, procedure=within, fields=fields)
            assert counts("within") == expected

    def test_it_can_be_withdrawn_but_not_promised(self, manager, procedure):
        laboratory.declare_complete(user=manager, site=procedure.site, last=None)
        assert (counts("within"), counts("entered")) == ((None, None), (1, None))
        with pytest.raises(ValidationError, match="today"):
            laboratory.declare_complete(user=manager, site=procedure.site, last=date(2999, 1, 1))
