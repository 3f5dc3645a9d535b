"""Sources and the laboratory's file, through the pages and the commands."""

import json

from typer.testing import CliRunner

from colonoq_web import cli
from colonoq_web.importing.deliveries import SourceWatch
from colonoq_web.importing.models import Delivery, Source
from tests.web import factories
from tests.web.dashboards.test_import_pages import confirm, upload
from tests.web.importing.laboratory import (
    ADENOMA,
    BY_PATIENT,
    BY_REFERENCE,
    counts,
    source_at,
    table,
)
from tests.web.importing.tables import stored


def test_the_preview_shows_how_each_diagnosis_is_read(pages):
    factories.procedure(reference="E1", polyps=2)
    rows = (f"E1,A,Cecum,{ADENOMA}", "E1,B,Cecum,<b>zorblax</b>", f"E1,C,Duodenum,{ADENOMA}")
    url = upload(pages, table(BY_REFERENCE, *rows)).url
    shown = pages.get(url)
    assert [(each.text, each.reading[:8]) for each in shown.context["diagnoses"]] == [
        ("<b>zorblax</b>", "Not unde"),
        (ADENOMA, "Adenoma"),
        (f"Duodenum: {ADENOMA}", "Left out"),
    ]
    assert "<b>zorblax" not in shown.text
    assert confirm(pages, url).redirect_chain == [("/waiting/", 302)]


def test_a_preview_never_shows_a_patients_number(pages, manager):
    source = source_at("North", user=manager, joins_by_patient=True)
    content = table(f"{BY_PATIENT},Surname", f"712345,2026-03-02,A,Cecum,{ADENOMA},Secret")
    shown = pages.get(upload(pages, content, source=source.pk).url).text
    assert "Ready to import" in shown
    assert "712345" not in shown
    assert "Secret" not in shown


def test_a_previews_choices_become_a_source_and_can_be_forgotten(pages):
    heading = "Nr,Hospital,Endoscopist,Date,Ward"
    url = upload(pages, table(heading, "1,North,Dr A,14/03/2026,Day", "2,X,,,Test")).url
    only = {"filter_column": "Ward", "filter_how": "is", "filter_text": "day"}
    pages.post(url, {"column:nr": "reference", **only})
    shown = confirm(pages, url, new_source="Report <writer>")
    assert "Ward is &quot;day&quot;" in shown.text
    source, colleague = (
        Source.objects.get(),
        factories.signed_in(factories.user("manager", "North")),
    )
    later = table(heading, "3,North,Dr A,01/04/2026,Day", "4,North,Dr A,01/04/2026,Night")
    confirm(colleague, upload(colleague, later, source=source.pk).url)
    assert stored("reference") == [("1",), ("3",)]
    for path, *_ in shown.context["choices"]:
        pages.post(f"/sources/{source.pk}/forget/", {"path": path})
    assert not any(Source.objects.get().choices.values())
    for path in ("{", "5", json.dumps(["columns", "a", "b"])):
        assert pages.post(f"/sources/{source.pk}/forget/", {"path": path}).status_code == 302


def test_a_manager_sets_up_a_source_but_not_its_folder(pages, tmp_path):
    fields = {"name": "Lab", "sites": factories.site().pk, "quiet_after_days": 4}
    pages.post("/sources/new/", {**fields, "joins_by_patient": "on", "folder": str(tmp_path)})
    source = Source.objects.get()
    assert (source.joins_by_patient, source.folder) == (True, "")
    assert "exists" in pages.post("/sources/new/", {**fields, "name": "lab"}).text
    phrase = {"phrase": "Zorblax", "meaning": "diagnosis:serrated"}
    assert "zorblax" in pages.post(source.get_absolute_url(), phrase, follow=True).text
    assert "sessile serrated" in pages.get("/import/rules/").text


def test_deciding_a_waiting_file_lets_the_next_ones_in(pages, admin, tmp_path):
    source_at("North", user=admin, folder=str(tmp_path))
    for number in (1, 2):
        rows = ("reference,physician,performed_on", f"E{number},Dr A,0{number}/04/2026")
        (tmp_path / f"{number}.csv").write_text(table(*rows))
    SourceWatch(settle_s=0).turn()
    url = pages.post(Delivery.objects.waiting().get().get_absolute_url(), {"action": "open"}).url
    pages.post(url, {"date_order": "dmy"})
    confirm(pages, url)
    SourceWatch(settle_s=0).turn()
    assert [str(day) for (day,) in stored("performed_on")] == ["2026-04-01", "2026-04-02"]


def test_the_commands_join_by_patient_once_a_source_opts_in(tmp_path, monkeypatch):
    for module in ("importing", "source"):
        monkeypatch.setattr(f"colonoq_web.cli.{module}.start_django", lambda: None)
    report, lab = tmp_path / "report.csv", tmp_path / "lab.csv"
    report.write_text(table("Exam ID,Facility,Attending,Date,MRN", "E1,North,Dr A,2026-03-02,7123"))
    lab.write_text(table(BY_PATIENT, f"7123,2026-03-03,A,Cecum,{ADENOMA}"))

    def run(*arguments):
        return CliRunner().invoke(cli._app, [*map(str, arguments)])

    assert "colonoq source" in run("import", lab, "--source", "Lab").stderr
    assert run("source", "Lab", "--site", "North").stdout == "Lab: at North.\n"
    assert "--join-by-patient" in run("import", lab, "--source", "Lab").stderr
    run("source", "lab", "--join-by-patient")
    said = run("import", report).output + run("import", lab, "--source", "Lab").output
    assert (counts(), "7123" in said, ADENOMA in said) == ((1, 0), False, False)
    assert "no such folder" in run("source", "Lab", "--folder", tmp_path / "none").stderr
