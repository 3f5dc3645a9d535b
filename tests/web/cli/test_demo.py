"""What the demo plants, and the labels that keep it from passing for real."""

import csv
import io
from dataclasses import replace
from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pytest
from django.template.loader import render_to_string
from django.urls import reverse
from openpyxl import load_workbook
from pypdf import PdfReader

from colonoq_web.analysis.fitting import catalog
from colonoq_web.analysis.models import JobKind, StoredModel
from colonoq_web.analysis.scoring.active_model import active_model
from colonoq_web.cli.gauge import show_gauge
from colonoq_web.cli.simulation.footage import OUTSIDE_S, FootageLibrary
from colonoq_web.cli.simulation.populate import populate, simulate_cases
from colonoq_web.cli.simulation.schedule import schedule, with_last_lists
from colonoq_web.cli.simulation.spotter import with_spotted_polyps
from colonoq_web.dashboards.common.simulated import NOTICE
from inference.features import load_features
from inference.heads.episodes import find_episodes
from inference.quality.model import SIMULATED_NOTE, load_model, unpack_model
from inference.quality.timeline import build_timeline
from tests.web import factories
from tests.web.marked_unit import marked_unit
from tests.web.videos import work_off


@pytest.mark.parametrize("simulated", [True, False])
def test_whatever_leaves_a_demo_is_labelled_and_nothing_else_is(
    settings, pages, api, client, simulated
):
    settings.SIMULATED = simulated
    procedure = factories.procedure(polyps=1)
    for response in (pages.get("/"), pages.get("/nowhere/"), client.get("/sign-in/")):
        assert (NOTICE in response.text) == simulated
    for error_page in ("400.html", "403_csrf.html", "500.html"):
        assert (NOTICE in render_to_string(error_page)) == simulated
    assert (api.get("/api/v1/sites/").get("ColonoQ-Data") == "simulated") == simulated

    table = "/indicators/?table=physicians&format="
    as_csv, as_xlsx = pages.get(table + "csv"), pages.get(table + "xlsx")
    card = pages.get(f"/sites/{procedure.site_id}/report.pdf")
    for download in (as_csv, as_xlsx, card):
        assert ("simulated" in download["Content-Disposition"]) == simulated
    for header, row in (
        csv.reader(io.StringIO(as_csv.text)),
        load_workbook(io.BytesIO(as_xlsx.content)).active.values,
    ):
        assert ((header[-1], row[-1]) == ("Data", "Simulated")) == simulated
    sheets = PdfReader(io.BytesIO(card.content)).pages
    assert {NOTICE in sheet.extract_text() for sheet in sheets} == {simulated}


@pytest.mark.slow
@pytest.mark.usefixtures("quick_fits")
def test_a_demos_model_says_so_wherever_it_goes(settings, admin, capsys):
    settings.SIMULATED, admins = True, factories.signed_in(admin)
    [procedure, *_] = marked_unit(admin)
    admins.post("/models/fit/")
    work_off(JobKind.FIT)
    stored = StoredModel.objects.get()
    assert stored.name.endswith("-simulated")
    show_gauge([], load_model(stored.folder))
    assert SIMULATED_NOTE in capsys.readouterr().out
    # As an earlier release fitted it.
    catalog.store(replace(load_model(stored.folder), name="earlier", fitted_on={}))
    exported = admins.get(reverse("export-model", args=["earlier"]))
    assert "simulated" in exported["Content-Disposition"]

    settings.SIMULATED = False
    StoredModel.objects.all().delete()
    catalog.import_model(user=admin, archive=exported.content)
    assert SIMULATED_NOTE in admins.get("/models/").context["rows"][0]["question"]
    admins.post(reverse("activate-model", args=["earlier"]))
    work_off(JobKind.ACTIVATE)
    for url in ("/", reverse("model", args=["earlier"]), procedure.get_absolute_url()):
        assert SIMULATED_NOTE in admins.get(url).text
    card = PdfReader(io.BytesIO(admins.get(f"/sites/{procedure.site_id}/report.pdf").content))
    assert "simulated" in " ".join(sheet.extract_text() for sheet in card.pages)
    assert unpack_model(admins.get(reverse("export-model", args=["earlier"])).content).simulated


def test_a_real_installation_is_never_populated():
    with pytest.raises(RuntimeError, match="demo"):
        populate("a password")


@pytest.mark.slow
def test_the_unit_is_overdispersed_spans_two_years_and_is_the_same_on_any_day():
    today = date(2026, 3, 1)
    cases = simulate_cases(today, np.random.default_rng(0))
    polyps = np.array([len(case.removals_s) for case in cases])
    assert polyps.var() > 1.5 * polyps.mean()
    days = [case.performed_on for case in cases]
    assert today - timedelta(days=7) < max(days) <= today
    assert timedelta(days=720) < today - min(days) < timedelta(days=740)
    later = simulate_cases(today + timedelta(days=100), np.random.default_rng(0))
    assert [case.reported for case in later] == [case.reported for case in cases]


@pytest.mark.slow
def test_the_lists_keep_every_result_and_no_room_has_two_patients_at_once():
    sunday, random = date(2026, 3, 1), np.random.default_rng(0)
    cases = simulate_cases(sunday, random)
    visits = schedule(with_last_lists(cases, [False] * len(cases), sunday), random)
    assert [each.case.reported for each in visits] == [case.reported for case in cases]
    assert all(each.ended_at.date() == each.case.performed_on <= sunday for each in visits)
    visits.sort(key=lambda each: (each.case.site, each.room, each.started_at))
    for one, other in pairwise(visits):
        if (one.case.site, one.room) == (other.case.site, other.room):
            assert one.ended_at < other.started_at


def test_the_real_grouping_finds_most_simulated_polyps(tmp_path):
    library = FootageLibrary(tmp_path / "footage", active_model(), seed=0)
    plain, right = load_features(library.footage(600, 0.8, with_gap=False).features), 0
    for seed in range(20):
        seen = with_spotted_polyps(plain, [(200, 250), (400, 430)], np.random.default_rng(seed))
        found = find_episodes([seen], (100, 700), 2) or ()
        right += [each.start_s for each in found] == pytest.approx([200, 400], abs=10)
    assert right >= 15


def test_the_real_model_reads_the_planted_clarity_from_the_features(tmp_path):
    library = FootageLibrary(tmp_path / "footage", active_model(), seed=0)
    for clear_share in (0.3, 0.6, 0.9):
        footage = library.footage(1500, clear_share, with_gap=False)
        assert footage.duration_s > 1500 + 2 * OUTSIDE_S
        timeline = build_timeline([load_features(footage.features)], active_model())
        moving = timeline.counted & ~timeline.parked
        assert timeline.q[moving].mean() == pytest.approx(clear_share, abs=0.12)
        assert timeline.parked.mean() < 0.15
    assert timeline.parked.any()
