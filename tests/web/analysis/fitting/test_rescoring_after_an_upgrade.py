"""An upgrade that moves Q rescores everything, and no figure mixes old scores with new."""

import io
from dataclasses import replace
from datetime import date, timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.core.exceptions import ValidationError
from django.utils import timezone
from pypdf import PdfReader

from colonoq_web.analysis.fitting import catalog
from colonoq_web.analysis.fitting.activation import rescore_after_upgrade
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Activation, Job, JobKind, JobState, Score
from colonoq_web.analysis.models.score import BREAKDOWN_FIELDS
from colonoq_web.analysis.scoring.active_model import STARTER_NAME, awaits_rescoring
from colonoq_web.audit.models import FrozenAudit
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoffs.signing import sign_off
from colonoq_web.procedures.models import Procedure
from tests.web import factories
from tests.web.analysis.fitting.test_activation import (  # noqa: F401
    OPPOSITE,
    _no_lease_thread,
    site_figure,
)
from tests.web.videos import work_off

MIGRATION = import_module("colonoq_web.analysis.migrations.0013_scoring_rules_and_breakdowns")
NOTICE = "scoring every video again"


def scored():
    return factories.procedure("G" * 10, polyps=0, withdrawal_start_s=0)


def upgraded_from(model):
    """As the migration leaves what the first release had scored."""
    Score.objects.update(rule=1, model=model, q_offline=99, **dict.fromkeys(BREAKDOWN_FIELDS))
    Activation.objects.update(rule=1)
    MIGRATION.note_the_first_rule(apps, None)


def turn():
    rescore_after_upgrade()
    work_off(JobKind.ACTIVATE)


def signed(manager):
    return sign_off(Selection(manager, date(2026, 1, 1), date(2026, 6, 30)), title="Spring")


@pytest.mark.parametrize("fitted", [False, True])
def test_old_scores_stay_out_of_the_figures_until_all_are_redone(api, pages, manager, fitted):
    if fitted:
        Activation.objects.create(model=catalog.store(OPPOSITE))
    old, _ = scored(), scored()
    name, q_offline = old.score.model, pytest.approx(old.score.q_offline)
    audit = signed(manager)
    as_signed = pages.get(audit.get_absolute_url(), {"table": "physicians", "format": "csv"})
    upgraded_from(name if fitted else "starter-1")
    scored()

    assert site_figure(api) == (name, 1, q_offline)
    assert NOTICE in pages.get("/").text
    assert "from an earlier release" in pages.get(old.get_absolute_url()).text
    assert api.get(f"/api/v1/procedures/{old.pk}/").json()["score"]["rule"] == 1
    assert len(api.get(f"/api/v1/procedures/{old.pk}/timeline/").json()["q"]) == 10
    with pytest.raises(ValidationError, match="being scored again"):
        signed(manager)

    stamp = Procedure.objects.get(pk=old.pk).updated_at
    turn()
    assert site_figure(api) == (name, 3, q_offline)
    assert set(Score.objects.values_list("model", "rule", "clear_s")) == {(name, 2, 10)}
    assert Procedure.objects.get(pk=old.pk).updated_at > stamp  # so that other systems pull it
    assert NOTICE not in pages.get("/").text
    again = pages.get(audit.get_absolute_url(), {"table": "physicians", "format": "csv"})
    assert again.getvalue() == as_signed.getvalue()
    rescore_after_upgrade()
    assert not queue.task_of(JobKind.ACTIVATE).under_way


def test_the_report_card_and_the_check_of_reports_say_that_scores_are_missing(pages):
    old = factories.procedure("G" * 10, withdrawal_start_s=0, withdrawal_min=9)
    upgraded_from("starter-1")
    card = PdfReader(io.BytesIO(pages.get(f"/physicians/{old.physician_id}/report.pdf").getvalue()))
    assert NOTICE in " ".join(" ".join(page.extract_text() for page in card.pages).split())
    check = pages.get("/checks/reports/")
    assert (NOTICE in check.text, check.context["checked"]) == (True, 0)


def test_figures_that_outlive_a_rule_say_which_it_was(api, pages, manager):
    """A fitted model keeps its name over an upgrade, so that name tells nothing."""
    scored()
    assert api.get("/api/v1/sites/").json()["results"][0]["rule"] == 2
    assert api.get("/api/v1/comparison/").json()["rule"] == 2
    audit = signed(manager)
    assert "scored differently since" not in pages.get(audit.get_absolute_url()).text
    del audit.content["model"]["rule"]
    FrozenAudit.objects.update(content=audit.content)
    assert "scored differently since" in pages.get(audit.get_absolute_url()).text


def test_a_score_whose_features_are_lost_is_kept_and_holds_nothing_up(api, pages):
    lost = scored()
    upgraded_from("starter-1")
    lost.videos.get().extraction.features.unlink()
    turn()
    assert not awaits_rescoring()
    assert Score.objects.get().q_offline == 99
    assert site_figure(api) == (STARTER_NAME, 0, None)
    assert "could not be scored again" in pages.get(lost.get_absolute_url()).text


def test_a_rescoring_that_was_cancelled_starts_again_later():
    scored()
    upgraded_from("starter-1")
    rescore_after_upgrade()
    queue.cancel(Job.objects.filter(kind=JobKind.ACTIVATE), "Cancelled.")
    turn()
    assert queue.task_of(JobKind.ACTIVATE).state == JobState.FAILED
    Job.objects.update(queued_at=timezone.now() - timedelta(minutes=11))
    turn()
    assert Score.objects.get().model == STARTER_NAME


def test_a_roll_back_that_was_queued_for_the_old_starter_goes_to_the_new_one():
    Activation.objects.create(model=catalog.store(OPPOSITE))
    upgraded_from(scored().score.model)
    queue.enqueue_task(JobKind.ACTIVATE, {"model": "starter-1"})
    turn()
    assert queue.task_of(JobKind.ACTIVATE).result["model"] == STARTER_NAME
    assert (Score.objects.get().model, awaits_rescoring()) == (STARTER_NAME, False)


def test_what_an_own_encoder_never_read_moves_to_the_new_starter(api):
    gone = scored()
    gone.videos.get().original.unlink(missing_ok=True)
    own = replace(OPPOSITE, encoder=replace(OPPOSITE.encoder, name="own"))
    Activation.objects.create(model=catalog.store(own))
    upgraded_from("starter-1")
    turn()
    assert queue.task_of(JobKind.ACTIVATE).result["left_out"] == 1
    assert Score.objects.values_list("model", "rule").get() == (STARTER_NAME, 2)
    assert site_figure(api) == (own.name, 0, None)
    assert api.get(f"/api/v1/procedures/{gone.pk}/timeline/").status_code == 200


def test_an_installation_without_scores_has_nothing_to_redo():
    upgraded_from("starter-1")
    rescore_after_upgrade()
    assert queue.task_of(JobKind.ACTIVATE) is None
