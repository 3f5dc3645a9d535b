from datetime import UTC, date, datetime

import pytest
from django.utils import timezone

from colonoq_web.audit.models import FrozenAudit, Profile
from tests.web import factories


def listed(pages, url):
    return {procedure.pk for procedure in pages.get(url).context["page"]}


def test_a_trend_signals_the_odd_month_and_leads_to_it(pages):
    for month in range(1, 7):
        found = 1 if month == 4 else 20
        factories.procedures(found, performed_on=date(2026, month, 9), polyps=1, adenomas=1)
        factories.procedures(40 - found, performed_on=date(2026, month, 9), polyps=0)
    response = pages.get("/trends/")
    months = response.context["trend_chart"]["months"]
    assert [month["signal"] for month in months] == [False, False, False, True, False, False]
    assert "April 2026 (unusually low)" in response.text
    assert len(listed(pages, months[3]["url"])) == 40


def test_each_gap_leads_to_its_procedures(pages):
    uncounted, pending = factories.procedure(), factories.procedure(polyps=1)
    factories.procedure(polyps=1, adenomas=0, serrated_lesions=0)
    without_serrated = factories.procedure(polyps=1, adenomas=1)
    rows = {row[0].value: row for row in pages.get("/data-quality/").context["tables"]["gaps"].rows}
    assert listed(pages, rows["Missing polyp counts"][3].url) == {uncounted.pk}
    assert listed(pages, rows["Pending pathology"][3].url) == {pending.pk}
    serrated = rows["Pathology without a count of serrated lesions"]
    assert listed(pages, serrated[3].url) == {without_serrated.pk}


@pytest.mark.parametrize(("colleagues", "shown"), [(4, False), (5, True)])
def test_a_physician_sees_peers_unnamed_and_only_if_there_are_five(colleagues, shown):
    own = factories.physician("Dr Own")
    own.user = factories.user("physician", "North")
    own.save()
    factories.procedures(20, by="Dr Own", polyps=1, performed_on=date(2026, 3, 1))
    factories.procedures(9, by="Colleague with few", polyps=50)
    factories.procedures(20, by="Colleague elsewhere", at="South", polyps=50)
    for number in range(colleagues):
        factories.procedures(10, by=f"Colleague {number}", polyps=number)
    answer = factories.with_token(own.user).get("/api/v1/physicians/")
    page = factories.signed_in(own.user).get(f"/physicians/{own.pk}/")
    assert "Colleague" not in answer.text + page.text
    [found] = answer.json()["results"]
    quartiles = {"n": 5, "lower_quartile": 1.4, "median": 2, "upper_quartile": 2.6}
    assert found["peers"].get("ppc") == (quartiles if shown else None)
    up_to_the_day_before = factories.with_token(own.user).get("/api/v1/physicians/?to=2026-03-01")
    assert up_to_the_day_before.json()["results"][0]["peers"] == found["peers"]
    assert ("ppc" in found["funnels"], "Peers&#x27; median" in page.text) == (shown, shown)
    assert (">about 2<" in page.text, "All sites" in page.text) == (shown, False)


@pytest.mark.parametrize(("zone", "ended"), [("UTC", False), ("Asia/Tokyo", True)])
def test_a_period_is_signed_off_only_once_its_last_day_is_over(
    pages, settings, monkeypatch, zone, ended
):
    factories.procedure()
    settings.TIME_ZONE = zone
    monkeypatch.setattr(timezone, "now", lambda: datetime(2026, 3, 31, 23, tzinfo=UTC))
    form = {"title": "March", "from": "2026-03-01", "to": "2026-03-31"}
    assert "has not ended" in pages.post("/audits/", {**form, "to": "2026-04-01"}).text
    assert ("has not ended" in pages.post("/audits/", form).text) != ended
    assert FrozenAudit.objects.count() == ended


def test_an_audit_of_two_sites_is_hidden_from_the_manager_of_one(pages, admin):
    factories.procedure()
    factories.procedure(at="South")
    form = {"title": "Both", "from": "2026-01-01", "to": "2026-06-30"}
    admins = factories.signed_in(admin)
    assert "no procedures" in admins.post("/audits/", {**form, "to": "2026-01-02"}).text
    assert pages.get(admins.post("/audits/", form).url).status_code == 404
    assert FrozenAudit.objects.count() == 1


def test_an_admin_adds_a_profile_and_makes_it_the_default(admin, api):
    factories.procedures(20, polyps=0)
    form = {"name": "Local", "source": "Our committee", "fewest_for_verdict": 20}
    form |= {"fewest_for_firm_verdict": 20, "targets-TOTAL_FORMS": 1, "targets-INITIAL_FORMS": 0}
    form |= {"targets-0-kind": "adr", "targets-0-minimum": 20, "targets-0-target": 40}
    admins = factories.signed_in(admin)
    as_fraction = {**form, "targets-0-minimum": "", "targets-0-target": 0.4}
    assert "Give a percentage" in admins.post("/admin/profiles/new/", as_fraction).text
    form |= {"targets-TOTAL_FORMS": 2, "targets-1-kind": "apc", "targets-1-target": 0.65}
    admins.post("/admin/profiles/new/", form)
    assert "<td>\N{EN DASH}</td><td>0.65</td>" in admins.get("/admin/profiles/").text
    admins.post(f"/admin/profiles/{Profile.objects.get(name='Local').pk}/default/")
    [found] = api.get("/api/v1/sites/").json()["results"]
    assert (found["adr"]["target"], found["adr"]["verdict"]) == (0.4, "below_minimum")
