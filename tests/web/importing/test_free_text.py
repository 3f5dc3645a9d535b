"""Answers about free text are remembered without its words."""

import json

import pytest
from django.http import QueryDict
from django.urls import reverse
from typer.testing import CliRunner

from colonoq_web import cli
from colonoq_web.dashboards.import_pages.selectors import apply_answers, selectors_of
from colonoq_web.importing.columns import Memory
from colonoq_web.importing.sources import keep_as_source
from colonoq_web.procedures.models import ImportMapping
from tests.web import factories
from tests.web.importing.laboratory import source_at, whole_database
from tests.web.importing.tables import errors, imported, planned, report, stored

SAID = "mrs secret 7654321 zorblax"
CONTENT = report({"Indication": SAID, "Extent": SAID})
ANSWERS = {"indication": {SAID: "ibd"}, "extent": {SAID: "yes"}}


@pytest.mark.parametrize("with_source", [False, True])
def test_an_answer_holds_though_its_words_are_not_kept(manager, with_source):
    chosen = {"source_id": source_at("North", user=manager).pk} if with_source else {}
    plan = imported(manager, CONTENT, values=ANSWERS, **chosen)
    kept = keep_as_source(user=manager, name="Kept", plan=plan)
    assert stored("indication", "cecum_reached") == [("ibd", True)]
    assert planned(manager, CONTENT, **chosen).unchanged == 1
    assert planned(manager, CONTENT, source_id=kept.pk).unchanged == 1
    assert "zorblax" not in whole_database()


def test_an_answer_that_was_kept_in_clear_holds_until_it_is_changed(manager):
    by_site = {str(factories.site().pk): ANSWERS}
    ImportMapping.objects.create(user=manager, values=ANSWERS, by_site=by_site)
    imported(manager, CONTENT)
    assert stored("indication") == [("ibd",)]
    imported(manager, CONTENT, values={"indication": {SAID: "genetic"}})
    imported(manager, CONTENT)
    assert stored("indication") == [("genetic",)]


def test_the_preview_shows_the_phrase_and_can_forget_its_answer(manager):
    source = source_at("North", user=manager)
    plan = imported(manager, CONTENT, source_id=source.pk, values=ANSWERS)
    selector = selectors_of(plan, [])["words"][0]
    assert (selector.label, selector.chosen) == (SAID, "ibd")
    choices = Memory(manager, source.pk).choices()
    apply_answers(choices, QueryDict(f"{selector.name}="))
    assert list(choices.values) == ["extent"]


def test_the_sources_page_can_forget_it(manager, client):
    source = source_at("North", user=manager)
    imported(manager, CONTENT, source_id=source.pk, values=ANSWERS)
    client.force_login(manager)
    assert "Indication phrase 1 (its words" in client.get(source.get_absolute_url()).text
    (key,) = Memory(manager, source.pk).choices().values["indication"]
    path = json.dumps(["values", "indication", key])
    client.post(reverse("forget-choice", args=[source.pk]), {"path": path})
    assert len(errors(manager, CONTENT, source_id=source.pk)) == 1


@pytest.mark.parametrize(
    "private", ["7654321", "943 476 1961", "14/03/1961", "14-Mar-1961", "March 14, 1961"]
)
@pytest.mark.parametrize("how", ["asked", "answered", "unknown"])
def test_the_command_prints_no_long_number_or_date(tmp_path, private, how):
    said = f"Zorblax {private} blip"
    (path := tmp_path / "report.csv").write_text(report({"Indication": said, "Extent": said}))
    options = {
        "asked": [],
        "answered": ["--value", f"indication:{said}=ibd", "--value", f"extent:{said}=no"],
        "unknown": ["--rest-unknown", "indication", "--rest-unknown", "extent"],
    }
    output = CliRunner().invoke(cli._app, ["import", str(path), *options[how]]).output
    assert "Zorblax" in output
    assert private[-4:] not in output
