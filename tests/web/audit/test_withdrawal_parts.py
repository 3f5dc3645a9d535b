"""Where the withdrawal went, on the pages of a procedure, a physician and a site."""

from datetime import date

import pytest

from colonoq_web.analysis.fitting import catalog
from colonoq_web.analysis.models import Activation, Score
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.procedures.directory import link_physician
from tests.web import factories
from tests.web.analysis.fitting.test_activation import OPPOSITE


def withdrawals(by, count, clear_s, poor_s, **fields):
    fields = {"comparable": True, "parked_s": 0, "polyp_time_s": 0, "outside_s": 0, **fields}
    day = fields.pop("performed_on", date(2026, 3, 2))
    Score.objects.bulk_create(
        Score(
            procedure=procedure,
            model=catalog.STARTER_NAME,
            marks=[],
            warnings=[],
            q_offline=clear_s / 60,
            mean_q=0.5,
            withdrawal_start_s=0,
            withdrawal_end_s=clear_s + poor_s,
            withdrawal_s=clear_s + poor_s,
            withdrawal_source="mark",
            clear_s=clear_s,
            poor_s=poor_s,
            **fields,
        )
        for procedure in factories.procedures(count, by=by, status="scored", performed_on=day)
    )


def minutes_on(response):
    return {bar["name"]: bar["parts"].minutes for bar in response.context["withdrawal"]["bars"]}


@pytest.mark.parametrize("fitted", [False, True])
def test_a_procedures_bar_is_the_same_under_every_model(pages, api, manager, fitted):
    if fitted:
        Activation.objects.create(model=catalog.store(OPPOSITE))
    script = "O" * 6 + ("G" * 9 + "P" * 3) * 10 + "F" * 6 + "M" * 6 + "G" * 12
    procedure = factories.procedure(script, polyps=1, withdrawal_start_s=6)
    add_mark(user=manager, procedure=procedure, kind="polyp", start_s=6, end_s=30)
    score = api.get(f"/api/v1/procedures/{procedure.pk}/").json()["score"]
    parts = [score[f"{part}_s"] for part in ("clear", "poor", "parked", "polyp_time", "outside")]
    assert parts == [84, 24, 6, 24, 6]
    assert (
        "1.4 of 2.4 minutes were clear inspection" in pages.get(procedure.get_absolute_url()).text
    )


def test_a_manager_sees_a_physician_beside_the_unit_under_the_same_filters(pages):
    withdrawals("Dr A", 1, 246, 234)
    withdrawals("Dr B", 3, 486, 114)
    withdrawals("Dr A", 2, 6000, 0, comparable=False)
    withdrawals("Dr B", 2, 6000, 0, performed_on=date(2025, 3, 2))
    page = pages.get(f"/physicians/{factories.physician('Dr A').pk}/", {"from": "2026-01-01"})
    assert "4.1 of 8.0 minutes were clear inspection" in page.text
    assert "In the unit, 7.1 of 9.5 were" in page.text
    site = pages.get(f"/sites/{factories.site().pk}/", {"from": "2026-01-01"})
    assert minutes_on(site)["This site"] == minutes_on(page)["The unit"]


def test_a_physician_sees_peers_only_where_no_colleague_can_be_worked_out():
    user = factories.user("physician", "North")
    link_physician(user, own := factories.physician("Dr Own"))
    client, url = factories.signed_in(user), f"/physicians/{own.pk}/"
    withdrawals("Dr Own", 10, 246, 234)
    for number in range(4):
        withdrawals(f"Colleague {number}", 10, 300 + 60 * number, 120)
    assert list(minutes_on(client.get(url))) == ["This physician"]

    withdrawals("Colleague 4", 10, 540, 120)
    peers = minutes_on(client.get(url))["Peers"]
    assert (peers["clear_s"], peers["poor_s"]) == (7, 2)
    Score.objects.filter(clear_s=540).update(clear_s=5400)
    withdrawals("Colleague 2", 30, 6000, 0, performed_on=date(2026, 5, 4))
    for query in ({}, {"to": "2026-03-02"}):
        assert minutes_on(client.get(url, query))["Peers"] == peers
