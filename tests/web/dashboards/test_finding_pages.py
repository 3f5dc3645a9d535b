from datetime import date

import pytest
from django.utils import timezone

from colonoq_web.procedures import laboratory
from colonoq_web.procedures.models import Finding, Procedure, Wording
from tests.web import factories
from tests.web.api.test_batch import ADENOMA, UNKNOWN_WORDS, outcomes, row, send


@pytest.fixture
def waiting(api):
    """Two procedures, each with an adenoma and a jar whose wording waits."""
    outcomes(send(api, *(row(n, polyps=1, findings=[ADENOMA, UNKNOWN_WORDS]) for n in "12")))
    return Finding.objects.filter(label="B").first()


def address(finding):
    return f"/procedures/{finding.procedure_id}/findings/{finding.pk}/"


def adenomas():
    return list(Procedure.objects.order_by("pk").values_list("adenomas", flat=True))


@pytest.mark.parametrize("role", ["manager", "uploader", "physician", "integration"])
def test_only_a_manager_reads_the_text_of_a_diagnosis(role, waiting):
    who, procedure = factories.user(role, "North"), waiting.procedure
    procedure.physician.user = who
    procedure.physician.save()
    pages = factories.signed_in(who)
    shown, form = pages.get(procedure.get_absolute_url()).text, pages.get(address(waiting)).text
    assert all(words in shown for words in ("Jar A", "Cecum", "6 mm", "a result is pending"))
    assert ("Mrs Example" in shown) == ("Mrs Example" in form) == (role == "manager")
    assert (address(waiting) in shown) == (role in ("manager", "uploader"))


def test_a_correction_holds_for_one_finding(waiting):
    uploader = factories.signed_in(factories.user("uploader", "North"))
    uploader.post(address(waiting), {"histology": "adenoma", "everywhere": "on"})
    assert (adenomas(), Wording.objects.get().histology) == ([2, None], "")
    shown = uploader.get(waiting.procedure.get_absolute_url()).text
    assert "Corrected" in shown
    assert "The laboratory found 2 lesions, but the report has 1 polyp." in shown


def test_a_manager_classifies_a_wording_and_mends_that(pages, waiting):
    assert "Choose what" in pages.post(address(waiting), {"everywhere": "on"}).text
    pages.post(address(waiting), {"histology": "adenoma", "everywhere": "on"})
    assert (adenomas(), Wording.objects.get().text) == ([2, 2], "")
    pages.post(address(waiting), {"histology": "other", "everywhere": "on", "size_mm": 4})
    waiting.refresh_from_db()
    assert (adenomas(), waiting.size_mm) == ([1, 1], 4)


def test_only_a_finding_that_was_added_by_hand_is_removed(pages, waiting):
    pages.post(f"{address(waiting)}delete/")
    assert Finding.objects.contains(waiting)
    procedure = factories.procedure()
    adding = f"{procedure.get_absolute_url()}findings/new/"
    assert pages.post(adding, {"size_mm": 999}).status_code == 200
    pages.post(adding, {"label": "A", "histology": "adenoma"})
    assert adenomas()[-1] == 1
    assert pages.post(f"{adding[:-4]}{waiting.pk}/delete/").status_code == 404
    pages.post(f"{address(procedure.findings.get())}delete/")
    assert adenomas()[-1] is None


def test_the_page_says_why_a_procedure_without_a_jar_has_no_adenoma(pages, manager):
    procedure, day = factories.procedure(polyps=1), date(2026, 3, 2)
    assert "No jar or polyp is recorded" in pages.get(procedure.get_absolute_url()).text
    laboratory.declare_complete(user=manager, site=procedure.site, first=day, last=day)
    assert "declared complete" in pages.get(procedure.get_absolute_url()).text


def edit(pages, procedure, **changes):
    """As a browser sends the form: without disabled fields, and with what it showed."""
    url = f"{procedure.get_absolute_url()}edit/"
    fields = list(pages.get(url).context["form"])
    shown = {each.name: each.field.widget.format_value(each.value()) or "" for each in fields}
    sent = {each.name: shown[each.name] for each in fields if not each.field.disabled}
    answer = pages.post(url, {f"initial-{key}": old for key, old in shown.items()} | sent | changes)
    procedure.refresh_from_db()
    return answer


def test_the_form_keeps_counts_that_follow_from_findings(pages, api):
    send(api, row(findings=[ADENOMA]))
    procedure = Procedure.objects.get()
    assert edit(pages, procedure, age=50).status_code == 302
    assert "follows from the findings. Correct those." in edit(pages, procedure, adenomas=0).text
    assert (procedure.age, procedure.adenomas) == (50, 1)


def test_the_forms_times_pass_midnight_and_go_with_the_date(pages, settings):
    def times():
        local = map(timezone.localtime, (procedure.started_at, procedure.ended_at))
        return [f"{each:%d %H:%M}" for each in local]

    settings.TIME_ZONE = "Europe/Berlin"
    procedure = factories.procedure()
    assert "must follow" in edit(pages, procedure, started_at="09:30", ended_at="09:10").text
    edit(pages, procedure, started_at="23:50", ended_at="00:20", room="2", trainee="Dr T")
    assert times() == ["02 23:50", "03 00:20"]
    edit(pages, procedure, performed_on="2026-03-05")
    assert times() == ["05 23:50", "06 00:20"]
    shown = pages.get(procedure.get_absolute_url()).text
    assert all(f"<dd>{each}</dd>" in shown for each in ("2", "23:50", "00:20", "Dr T"))
