"""The mirror's figures and lists, against plain Python and against the database's own answers."""

import csv
import io
from datetime import date
from statistics import fmean

import pytest
from django.db.models import F

from benchmarks.simulated_group import populate
from colonoq_web.accounts.models import User
from colonoq_web.analysis.models import Score
from colonoq_web.analysis.scoring.active_model import STARTER_NAME
from colonoq_web.audit.figures import figures_of, trend_of
from colonoq_web.audit.gaps import gaps
from colonoq_web.audit.selection import Selection
from colonoq_web.procedures.models import Procedure
from tests.web import factories

SPECIAL = ("genetic", "therapeutic", "emergency")


@pytest.fixture
def users():
    populate(procedures=500, physicians=10)
    Score.objects.filter(mean_q__lt=0.45).update(model="another")
    return {user.username: user for user in User.objects.all()}


def by_the_book(p):
    """Each indicator's value by the default guideline, for those that count this procedure."""
    score, values = getattr(p, "score", None), {"video_share": p.status != "no_video"}
    comparable = score and score.model == STARTER_NAME and score.comparable
    comparable = comparable and score.withdrawal_source != "whole_recording"
    if comparable and p.indication not in SPECIAL:
        values["q_offline"], values["mean_q"] = score.q_offline, score.mean_q
        values["scored_withdrawal_min"] = score.withdrawal_s / 60
        values["inspection_q_offline"] = score.inspection_q_offline
        values["polyp_free_q_offline"] = score.q_offline if p.polyps == 0 else None
    if p.polyps is not None and p.indication not in SPECIAL:
        values["ppc"], values["pdr"] = p.polyps, p.polyps > 0
    if p.indication not in (*SPECIAL, "ibd", "positive_test") and (p.age is None or p.age >= 45):
        if p.adenomas is not None or p.polyps == 0:
            values["adr"], values["apc"] = bool(p.adenomas), p.adenomas or 0
        if p.serrated_lesions is not None or p.polyps == 0:
            values["serrated_rate"] = bool(p.serrated_lesions)
    if p.indication == "positive_test" and (p.age is None or p.age >= 45):
        known = p.adenomas is not None or p.polyps == 0
        values["adr_positive_test"] = bool(p.adenomas) if known else None
    values["cecal_intubation"] = p.cecum_reached
    values |= p.measures
    values["adequate_preparation"] = None if p.bbps is None else p.bbps >= 6
    if p.polyps == 0 and p.cecum_reached is not False:
        values["reported_withdrawal_min"] = p.withdrawal_min or None
        if comparable and score.withdrawal_source != "reported":
            values["video_withdrawal_min"] = score.withdrawal_s / 60
    return {key: value for key, value in values.items() if value is not None}


def assert_is_of(figure, procedures):
    values = [own[figure.key] for own in map(by_the_book, procedures) if figure.key in own]
    assert (figure.n, figure.value) == (
        len(values),
        pytest.approx(fmean(values)) if values else None,
    )


def test_every_figure_is_that_of_the_procedures_which_the_user_may_see(users):
    every = list(Procedure.objects.select_related("score"))
    own_sites = set(users["manager"].sites.values_list("pk", flat=True))
    at_own_sites = [p for p in every if p.site_id in own_sites]
    own = [p for p in at_own_sites if p.physician_id == users["physician"].physician.pk]
    first, last = every[0].performed_on, date(2025, 6, 30)
    for name, visible in (("admin", every), ("manager", at_own_sites), ("physician", own)):
        for period in ((None, None), (first, last), (first, first)):
            chosen = [
                p for p in visible if not period[0] or period[0] <= p.performed_on <= period[1]
            ]
            selection = Selection(users[name], *period)
            found = figures_of(selection)
            behind = [(found.total, chosen)]
            behind += [(r, [p for p in chosen if p.physician_id == r.id]) for r in found.physicians]
            behind += [(r, [p for p in chosen if p.site_id == r.id]) for r in found.sites]
            assert sum(row.procedures for row, _ in behind) == 3 * len(chosen)
            for row, procedures in behind:
                for figure in row.figures.values():
                    assert_is_of(figure, procedures)
            for month in trend_of(selection, "adr").months:
                within = [p for p in chosen if month.first_day <= p.performed_on <= month.last_day]
                assert_is_of(month.figure, within)


def test_a_condition_picks_the_same_procedures_as_in_the_database(users):
    selection = Selection(users["admin"])
    conditions = {gap.condition for gap in gaps(selection).values()}
    for indicator in selection.indicators.values():
        conditions |= {condition for condition, _ in indicator.exclusions + indicator.unknowns}
        conditions |= {indicator.pending, indicator.recorded} - {None}
    for condition in conditions:
        expected = Procedure.objects.filter(condition).order_by("pk").values_list("pk", flat=True)
        assert selection.columns.where(condition)["pk"].tolist() == list(expected), condition


def test_lists_are_in_the_order_that_the_database_gives(users):
    pages = factories.signed_in(users["manager"])
    renamed = Procedure.objects.visible_to(users["manager"]).earliest("physician").physician
    renamed.name = "Zoë"
    renamed.save()
    columns = {
        "reference": F("reference"),
        "date": F("performed_on"),
        "site": F("site__key"),
        "physician": F("physician__key"),
        "polyps": F("polyps"),
        "q_offline": F("score__q_offline"),
        "status": F("status"),
    }
    found = Procedure.objects.visible_to(users["manager"]).filter(reference__contains="1")
    for name, column in columns.items():
        for sort, order in ((name, column.asc), (f"-{name}", column.desc)):
            expected = [each.reference for each in found.order_by(order(nulls_last=True), "-pk")]
            query = {"sort": sort, "reference": "1"}
            text = pages.get("/procedures/", {**query, "format": "csv"}).content.decode("utf-8-sig")
            assert [row["reference"] for row in csv.DictReader(io.StringIO(text))] == expected
        page = pages.get("/procedures/", {**query, "page": 2}).context["page"]
        assert [each.reference for each in page] == expected[50:100] != []
    page = pages.get("/procedures/?sort=reference&reference=1&gap=polyps").context["page"]
    assert list(page) == list(found.filter(polyps=None).order_by("reference", "-pk")[:50]) != []
