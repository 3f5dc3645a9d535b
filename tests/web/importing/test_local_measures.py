"""The answers to local measures, by table, form and API."""

import pytest

from colonoq_web.procedures.models import Correction, LocalMeasure, Procedure
from tests.web import factories
from tests.web.dashboards.test_import_pages import confirm, upload
from tests.web.importing.laboratory import imported, planned, source_at, table
from tests.web.importing.tables import report, stored
from tests.web.importing.test_import_command import run  # noqa: F401
from tests.web.procedures.test_corrections import NAMING, batch, edit, patch


@pytest.fixture
def photo():
    return LocalMeasure.objects.create(name="Cecum photographed", target=90).key


@pytest.fixture
def bleed():
    return LocalMeasure.objects.create(name="Blutung (spät)", target=1, higher_is_better=False).key


def answers():
    return [each for (each,) in stored("measures")]


def test_yes_and_no_as_people_write_them(manager, photo):
    said = dict.fromkeys(["yes", "Y", "TRUE", "1", "1.0", "x", "Ja", "✓"], True)
    said |= dict.fromkeys(["no", "N", "0", "False", "None", "nein"], False)
    said |= dict.fromkeys(["", "n/a", "-", "unknown"])
    rows = [{"reference": f"{n:02}", " CECUM  photographed? ": each} for n, each in enumerate(said)]
    imported(manager, report(*rows))
    assert answers() == [{} if each is None else {photo: each} for each in said.values()]


def test_one_measures_column_leaves_anothers(manager, photo, bleed):
    imported(manager, report({photo: "yes"}))
    assert imported(manager, table("reference,site,blutung spät", "R1,North,no")).changes
    imported(manager, report({photo: ""}))
    assert answers() == [{photo: True, bleed: False}]
    imported(manager, report({photo: ""}), empty_erases=True)
    assert answers() == [{bleed: False}]
    assert Procedure.objects.get().history.latest("pk").changes == [[photo, True, None]]


def test_references_alone_find_their_sites(admin, manager, photo):
    factories.procedure(reference="N1")
    factories.procedure(reference="S1", at="South")
    content = table("Reference,Cecum photographed", "n1,yes", "S1,no")
    assert 'North has no procedure "S1"' in str(planned(manager, content).problems[0])
    imported(admin, content)
    assert answers() == [{photo: True}, {photo: False}]
    factories.procedure(reference="N1", at="South")
    assert "the site" in str(planned(admin, content).problems[0])


def test_the_preview_maps_a_column_and_a_word_and_a_source_remembers(manager, pages, photo):
    source = source_at("North", user=manager)
    url = upload(pages, report({"Doc": "taken"}), source=source.pk).url
    assert f'value="{photo}"' in pages.get(url).text
    problem = pages.post(url, {"column:doc": photo}, follow=True).context["problems"][0]
    assert (
        str(problem) == 'Row 2, column "Doc": "taken" is not one of yes, no. Choose what it means.'
    )
    pages.post(url, {f"{photo}:taken": "yes"})
    confirm(pages, url)
    imported(manager, report({}, {"Doc": "Taken"}), source)
    assert answers() == [{photo: True}] * 2
    assert "Cecum photographed" in pages.get(source.get_absolute_url()).text
    LocalMeasure.objects.get().delete()
    assert "A deleted measure" in pages.get(source.get_absolute_url()).text
    assert not planned(manager, report({"Doc": "taken"}), source).problems


def test_the_command_takes_a_measures_name_and_says_what_stays(run, pages, photo):  # noqa: F811
    options = ["--column", "Doc=cecum photographed", "--value", "Cecum photographed:taken=yes"]
    assert run(report({"Doc": "taken"}), *options).exit_code == 0
    procedure = Procedure.objects.get()
    assert "by the command line" in pages.get(procedure.get_absolute_url()).text
    edit(pages, procedure, **{photo: "false"})
    said = run(report({"Doc": "taken"}), "--replace-corrected").stdout
    assert 'Row 2, Cecum photographed: "No" stays, and the file has "Yes".' in said
    assert answers() == [{photo: False}]
    LocalMeasure.objects.get().delete()
    assert not Correction.objects.exists()


def test_a_measure_never_takes_another_fields_column(manager):
    key = LocalMeasure.objects.create(name="Caecum reached", target=90).key
    imported(manager, report({"Caecum reached": "yes", key: "no"}))
    assert stored("cecum_reached", "measures") == [(True, {key: False})]


@pytest.mark.parametrize("ending", ["csv", pytest.param("xlsx", marks=pytest.mark.slow)])
def test_an_export_imports_unchanged(manager, pages, photo, bleed, ending):
    imported(manager, report({photo: "yes", bleed: "no"}, {}))
    export = pages.get(f"/procedures/?format={ending}").content
    assert planned(manager, export, empty_erases=True).counts == "0 new, 0 changed, 2 unchanged"
    Procedure.objects.update(measures={})
    imported(manager, export)
    assert answers() == [{photo: True, bleed: False}, {}]


def test_the_form_and_the_page(pages, photo, bleed):
    pages.post("/procedures/new/", NAMING | {photo: "true", bleed: "unknown"})
    procedure = Procedure.objects.get()
    edit(pages, procedure, **{bleed: "false"})
    assert answers() == [{photo: True, bleed: False}]
    edit(pages, procedure, **{photo: "unknown"})
    shown = pages.get(procedure.get_absolute_url()).text
    assert "<dt>Cecum photographed</dt><dd>Unknown</dd>" in shown
    assert "<dt>Blutung (spät)</dt><dd>No</dd>" in shown


def test_the_api(api, photo, bleed):
    sent = NAMING | {"measures": {"cecum photographed": True, bleed: None}}
    made = api.post("/api/v1/procedures/", sent, "application/json").json()
    assert made["measures"] == {photo: True}
    assert batch(api, NAMING | {"measures": {bleed: False}})[0]["outcome"] == "updated"
    feed = api.get("/api/v1/procedures/", {"updated_since": made["updated_at"]}).json()
    assert feed["results"][0]["measures"] == {photo: True, bleed: False}
    assert batch(api, feed["results"][0])[0]["outcome"] == "unchanged"
    assert patch(api, Procedure.objects.get(), {"measures": {photo: None}})["measures"] == {
        bleed: False
    }


@pytest.mark.parametrize(
    "measures", [{"polyps": True}, {"Cecum photographed": "perhaps"}, ["x"], None]
)
def test_the_api_refuses_what_is_no_answer(api, photo, measures):
    answer = api.post("/api/v1/procedures/", NAMING | {"measures": measures}, "application/json")
    assert (answer.status_code, "measures" in answer.text) == (400, True)
