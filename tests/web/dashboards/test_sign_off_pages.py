import csv
import io
import json
import random
from datetime import date
from pathlib import Path

import pytest

from colonoq_web.audit.models import FrozenAudit, Target
from colonoq_web.audit.periods import presets
from colonoq_web.dashboards.common.simulated import NOTICE
from colonoq_web.procedures.models import Procedure
from colonoq_web.procedures.models.measure import LocalMeasure
from tests.web import factories
from tests.web.dashboards.test_report_card import read, words_in

SPRING = {"title": "Spring", "from": "2026-01-01", "to": "2026-06-30"}


@pytest.fixture
def unit():
    factories.procedures(120, polyps=0)
    factories.procedures(120, by="Dr B", polyps=1, adenomas=1)


def test_a_signed_off_audit_outlives_edits_and_takes_follow_ups(pages, unit):
    url = pages.post("/audits/", SPRING).url
    table = f"{url}?table=physicians&format=csv"
    before = pages.get(table).content
    assert before == pages.get("/indicators/?table=physicians&format=csv").content
    assert "3 flags have no follow-up" in pages.get(url).text

    Procedure.objects.all().delete()
    Target.objects.update(target=1)
    factories.physician("Dr A").delete()
    pages.post(f"{url}flags/0/", {"note": "Mentoring agreed."})
    pages.post(f"{url}flags/3/", {"note": "No such flag."})
    assert pages.get(table).content == before
    assert "2 flags have no follow-up" in pages.get(url).text
    listed = pages.get("/audits/").text
    assert ("<td>North</td>" in listed, "<td>1 of 3</td>" in listed) == (True, True)
    rows = list(csv.reader(io.StringIO(pages.get(f"{url}?table=flags&format=csv").text)))
    assert [(row[0], row[2]) for row in rows[1:3]] == [("Dr A", "Mentoring agreed."), ("Dr A", "")]
    assert "target of 35%" in rows[1][1]


def test_the_form_suggests_the_last_quarter_and_names_an_audit_after_its_period(pages, unit):
    assert pages.get("/audits/").context["period"] == presets()["Last quarter"]
    assert pages.get("/audits/?from=never").context["period"] is None
    pages.post("/audits/", {**SPRING, "title": ""})
    assert FrozenAudit.objects.get().title == "Audit of Jan to Jun 2026"
    assert "has already been signed off" in pages.get("/audits/", SPRING).text


def test_leaving_out_trainees_is_on_record(pages, unit):
    factories.procedures(7, polyps=0, trainee="Dr T")
    url = pages.post("/audits/", {**SPRING, "trainees": "without"}).url
    page = pages.get(url).text
    assert "240 procedures" in page
    assert "trainees=without" in page
    for shown in (page, words_in(pages.get(f"{url}report.pdf"))):
        assert "Procedures with a trainee are left out." in shown


def test_local_measures_and_their_funnels_outlive_their_definition(pages):
    measure = LocalMeasure.objects.create(
        name="<b>Bleed</b>", key="bleed", target=2, higher_is_better=False
    )
    for name, hits in (("Dr A", 30), ("Dr B", 1), ("Dr C", 1)):
        factories.procedures(hits, by=name, measures={"bleed": True})
        factories.procedures(120 - hits, by=name, measures={"bleed": False})
    url = pages.post("/audits/", SPRING).url
    measure.delete()
    page, pdf = pages.get(url).text, words_in(pages.get(f"{url}report.pdf"))
    assert "&lt;b&gt;Bleed&lt;/b&gt;, adjusted for case mix" in page
    assert "<b>Bleed" not in page
    for words in ("at most 2%", "▲ 25.0%", "<b>Bleed</b>: Dr A is above", "(1) Dr A"):
        assert words in pdf


def test_the_pdf_has_what_the_committee_needs(pages, manager, unit, settings):
    factories.procedures(3, by="Dr New", polyps=1, adenomas=1)
    url = pages.post("/audits/", SPRING).url
    long_note = "Start. " + "word " * 700 + "\n" * 3 + "line\n" * 200 + "End."
    pages.post(f"{url}flags/0/", {"note": long_note, "owner": manager.pk, "due_on": "2026-07-01"})
    Procedure.objects.all().delete()
    settings.SIMULATED = True
    response = pages.get(f"{url}report.pdf")
    pdf = words_in(response)
    for words in (
        "Period: 2026-01-01 to 2026-06-30 Sites: North Procedures: 243, by 3 physicians",
        f"Signed off by: {manager}",
        "Dr A ADR is 0.0%",
        f"days overdue · owner: {manager} · due 2026-07-01",
        "fewer than the 100 procedures that a verdict on ADR needs: Dr New",
        "line End.",
    ):
        assert words in pdf
    assert pdf.count("word") == 700
    assert all(NOTICE in page.extract_text() for page in read(response).pages)
    assert "colonoq-simulated-audit-spring.pdf" in response["Content-Disposition"]


@pytest.mark.parametrize("seed", range(3))
def test_long_notes_break_across_pages_wherever_they_fall(pages, unit, seed):
    chance = random.Random(seed)
    url = pages.post("/audits/", SPRING).url
    written = []
    for number in (0, 0, 1, 1, 2, 2):
        words = ["j" * chance.choice((1, 2, 3, 5, 8, 13)) for _ in range(chance.randint(300, 650))]
        written += words
        pages.post(f"{url}flags/{number}/", {"note": " ".join(words)})
    shown = words_in(pages.get(f"{url}report.pdf")).split()
    assert [word for word in shown if set(word) == {"j"}] == written


@pytest.mark.slow
def test_the_pdf_holds_two_hundred_physicians_with_long_names(admin):
    names = [f"Dr {number:03} {'W' * 90}" for number in range(200)]
    for number, name in enumerate(names):
        factories.procedures(2, at="S" * 100, by=name, polyps=number % 3, adenomas=0)
    pages = factories.signed_in(admin)
    url = pages.post("/audits/", {**SPRING, "title": "T" * 200}).url
    pdf = "".join(words_in(pages.get(f"{url}report.pdf")).split())
    assert all(pdf.count("".join(name.split())) >= 2 for name in names)


@pytest.mark.parametrize("version", [1, 2])
def test_earlier_formats_open_and_have_a_pdf(pages, unit, version):
    audit = FrozenAudit.objects.get(pk=pages.post("/audits/", SPRING).url.split("/")[-2])
    if version == 1:
        stored = Path(__file__).parents[1] / "audit" / "signed_off_in_0.1.0.json"
        audit.content = json.loads(stored.read_text())["content"]
    else:
        for key in ("without_trainees", "total_before", "earlier_flags"):
            del audit.content[key]
        audit.content["format_version"] = 2
    audit.save()
    sentence = audit.content["flags"][0]["sentence"]
    assert sentence in pages.get(audit.get_absolute_url()).text
    assert sentence in words_in(pages.get(f"{audit.get_absolute_url()}report.pdf"))


def test_the_whole_unit_is_compared_with_the_period_before_at_the_same_sites(admin):
    pages = factories.signed_in(admin)
    factories.procedures(100, cecum_reached=True)
    factories.procedures(100, cecum_reached=False, performed_on=date(2025, 12, 1))
    assert "Up 100.0 points, beyond chance" in pages.post("/audits/", SPRING, follow=True).text
    factories.procedure(at="South", performed_on=date(2025, 12, 1))
    assert "Changes are since" not in pages.post("/audits/", SPRING, follow=True).text
