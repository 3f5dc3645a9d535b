"""A fit from withdrawals and polyp counts, and what the pages and the command say of it."""

import json
from importlib import import_module

import numpy as np
import pytest
from django.urls import reverse
from typer.testing import CliRunner

from colonoq_web.analysis.fitting import material
from colonoq_web.analysis.models import Activation, JobKind, Score, StoredModel
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.cli import _app
from tests.web import factories
from tests.web.videos import work_off

pytestmark = pytest.mark.usefixtures("quick_fits")

GAP = "." * 20
NOTICE = "enough procedures and polyps to fit"


def counted(polyps=3, **fields):
    """Three polyps are in view, from 20, 46 and 72 s."""
    fields = {"withdrawal_start_s": 0, **fields}
    script = GAP.join(["", "A" * 6, "B" * 6, "C" * 6, ""])
    return factories.spotted_procedure(script, polyps=polyps, **fields)


@pytest.fixture
def colonoq_fit(monkeypatch):
    monkeypatch.setattr(import_module("colonoq_web.cli.fit"), "start_django", lambda: None)
    return lambda *options: CliRunner().invoke(_app, ["fit", *options], catch_exceptions=False)


def test_a_count_is_enough_where_the_withdrawal_is_known_and_the_video_agrees(admin, colonoq_fit):
    typed, reported = counted(), counted(withdrawal_start_s=None, withdrawal_min=1.5)
    add_mark(user=admin, procedure=reported, kind="polyp", start_s=44, end_s=50)
    counted(withdrawal_start_s=None), counted(None), counted(0), counted(5)
    found = [(e.key, e.polyps, len(e.episodes)) for e in material.marked_procedures()]
    assert found == [(typed.pk, (), 3), (reported.pk, ((44, 50),), 2)]
    refusal = colonoq_fit()
    assert refusal.exit_code == 2
    assert "24 more polyps and 8 more procedures" in refusal.stderr
    assert "does not fit the video: 2." in refusal.stderr


@pytest.mark.slow
def test_the_admin_is_told_until_the_fit_whose_page_gives_the_agreement(admin, pages):
    admins, unit = factories.signed_in(admin), [counted() for _ in range(9)]
    counted(0)
    assert NOTICE not in admins.get("/").text
    counted()
    for procedure in unit[:6]:
        add_mark(user=admin, procedure=procedure, kind="polyp", start_s=18, end_s=26)
    for url in ("/", reverse("waiting")):
        assert (NOTICE in admins.get(url).text, NOTICE in pages.get(url).text) == (True, False)

    admins.post(reverse("fit-model"))
    work_off(JobKind.FIT)
    assert NOTICE not in admins.get("/").text
    stored = StoredModel.objects.get()
    page = pages.get(url := reverse("model", args=[stored.name])).text
    assert "24 of the 30 onsets were found automatically" in page
    assert "for 100% (61% to 100%) of 6 marked polyps" in page
    assert "+2.0 (+2.0 to +2.0) s" in page
    assert "does not fit the video: 1." in page

    for key in ("automatic_onsets", "agreement", "irreconcilable"):
        del stored.report[key]
    StoredModel.objects.update(report=stored.report | {"format_version": 1})
    assert "Reviewers marked all 30 onsets" in pages.get(url).text


@pytest.mark.slow
def test_the_command_fits_straight_after_an_upgrade_with_no_mark_at_all(colonoq_fit):
    for _ in range(10):
        counted()
    Score.objects.update(rule=1, episodes=None, spotted_onsets=None)
    Activation.objects.create(rule=1)
    result = json.loads(colonoq_fit("--json").stdout)
    assert (result["polyps"], result["automatic_onsets"], result["irreconcilable"]) == (30, 30, 0)
    assert result["onset_agreement"]["close"] is None
    polyp_min = StoredModel.objects.get().held_out_scores.values_list("polyp_min", flat=True)
    np.testing.assert_allclose(polyp_min, [3 * 8 / 60] * 10)
