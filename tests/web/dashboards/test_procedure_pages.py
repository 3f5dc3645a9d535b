import csv
import io
import re
from html import unescape

import pytest
from openpyxl import load_workbook

from colonoq_web.procedures.models import Procedure
from tests.web import factories

HOSTILE = '=cmd|"<img src=x>";=1+1'


def rendered_values(response):
    inputs = re.findall(r'<input[^>]* name="([^"]+)"(?: value="([^"]*)")?', response.text)
    chosen = re.findall(r'(?s)<select name="(\w+)".*?<option value="(\w*)" selected', response.text)
    return {name: unescape(value) for name, value in inputs + chosen}


def test_an_edit_keeps_what_someone_else_changed_meanwhile(pages):
    procedure = factories.procedure("G" * 20, polyps=2, withdrawal_start_s=2.5, cecum_reached=True)
    url = f"/procedures/{procedure.pk}/edit/"
    form = rendered_values(pages.get(url))
    Procedure.objects.update(adenomas=1, cecum_reached=False)
    assert pages.post(url, {**form, "age": "61"}).status_code == 302
    found = Procedure.objects.values("age", "adenomas", "withdrawal_start_s", "cecum_reached").get()
    assert found == {"age": 61, "adenomas": 1, "withdrawal_start_s": 2.5, "cecum_reached": False}


def test_emptying_a_count_makes_it_unknown(pages):
    url = f"/procedures/{factories.procedure(polyps=0).pk}/edit/"
    pages.post(url, {**rendered_values(pages.get(url)), "polyps": ""})
    assert Procedure.objects.get().polyps is None


def test_a_repeated_reference_is_explained_on_the_form(pages):
    factories.procedure(reference="7")
    form = {"site": "North", "physician": "Dr Z", "performed_on": "2026-03-02", "reference": "7"}
    assert "already has a procedure" in pages.post("/procedures/new/", form).text


def test_a_procedure_says_why_it_is_out_of_a_denominator(pages):
    procedure = factories.procedure("GGG", polyps=1, age=40)
    reasons = dict(pages.get(procedure.get_absolute_url()).context["denominators"])
    assert reasons["PPC"] is None
    assert reasons["ADR"] == "The patient is under 45."
    assert reasons["Q_offline"] == "Its withdrawal has not been marked."


def test_lost_features_are_reported_and_can_be_made_again(pages):
    procedure = factories.procedure("GGG")
    procedure.videos.get().extraction.features.unlink()
    assert "no longer readable" in pages.get(procedure.get_absolute_url()).text
    pages.post(f"/procedures/{procedure.pk}/retry/")
    assert Procedure.objects.get().status == "queued"


def test_users_text_stays_text_on_pages(pages):
    procedure = factories.procedure(
        "GG", reference=HOSTILE, by=HOSTILE, withdrawal_start_s=0, polyps=1
    )
    own = f"/physicians/{procedure.physician_id}/"
    for url in ("/", "/indicators/", "/procedures/", own, procedure.get_absolute_url()):
        text = pages.get(url).text
        assert ("&lt;img src=x" in text, "<img src=x" in text) == (True, False), url


@pytest.mark.parametrize("url", ["/procedures/?", "/indicators/?table=physicians&"])
def test_users_text_stays_text_in_spreadsheets(pages, url):
    factories.procedure(reference=HOSTILE, by=HOSTILE)
    text = pages.get(url + "format=csv").content.decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(text)))[1][0] == "'" + HOSTILE
    cell = load_workbook(io.BytesIO(pages.get(url + "format=xlsx").content)).active["A2"]
    assert (cell.value, cell.data_type) == (HOSTILE, "s")


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ("from=01/02/2026", 400),
        ("from=2026-03-02&to=2026-03-01", 400),
        ("profile=none", 400),
        ("reference=%00", 400),
        ("site=South", 404),
        ("physician=x", 404),
        ("sort=password", 404),
        ("counted_in=nothing", 404),
        ("fifth=6", 404),
        ("format=exe", 404),
    ],
)
def test_a_filter_that_cannot_be_used_shows_no_list(pages, query, code):
    factories.procedure(reference="SHOWN")
    response = pages.get(f"/procedures/?{query}")
    assert (response.status_code, "SHOWN" in response.text) == (code, False)


def test_a_new_crop_never_costs_the_only_features(pages):
    video = factories.procedure("GGG").videos.get()
    video.original.unlink()
    assert "no longer stored" in pages.post(f"/videos/{video.pk}/crop/", {"automatic": ""}).text
    assert video.extraction.features.exists()


@pytest.mark.parametrize(("right", "total"), [(1, 7), (None, None)])
def test_emptying_the_preparation_total_keeps_its_segments(pages, right, total):
    procedure = factories.procedure(bbps=7, bbps_right=right, bbps_transverse=3, bbps_left=3)
    url = f"/procedures/{procedure.pk}/edit/"
    assert pages.post(url, {**rendered_values(pages.get(url)), "bbps": ""}).status_code == 302
    procedure.refresh_from_db()
    assert (procedure.bbps, procedure.bbps_segments) == (total, [right, 3, 3])
