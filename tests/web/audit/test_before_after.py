import csv
import io
from datetime import date

import pytest

from colonoq_web.audit.models import FrozenAudit, Profile
from colonoq_web.audit.periods import months_ending
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoffs.content import content_of
from colonoq_web.audit.signoffs.follow_ups import record_follow_up
from colonoq_web.audit.signoffs.signing import sign_off
from colonoq_web.procedures.directory import merge_physicians
from colonoq_web.procedures.models import Procedure
from tests.web import factories
from tests.web.dashboards.test_report_card import words_in


def reached(quarter, hits, of=120, **fields):
    day = date(2026, 3 * quarter, 2)
    factories.procedures(hits, performed_on=day, cecum_reached=True, **fields)
    factories.procedures(of - hits, performed_on=day, cecum_reached=False, **fields)


def signed(user, quarter, months=3, **filters):
    period = months_ending(date(2026, 3 * quarter, 1), months)
    audit = sign_off(Selection(user, *period, **filters), title=f"Q{quarter}")
    return FrozenAudit.objects.get(pk=audit.pk)


def compared(*args, **filters):
    return content_of(signed(*args, **filters)).earlier_flags


@pytest.fixture
def flag(manager):
    reached(1, 90)
    return signed(manager, 1).flags.get()


@pytest.mark.parametrize(
    ("hits", "change", "is_better"),
    [
        (117, "Up 22.5 points, beyond chance", True),
        (96, "Up 5.0 points, within chance", None),
        (60, "Down 25.0 points, beyond chance", False),
    ],
)
def test_the_next_sign_off_has_the_figure_before_and_after(manager, flag, hits, change, is_better):
    Procedure.objects.update(cecum_reached=True)  # "Before" is what was signed.
    reached(2, hits)
    [found] = compared(manager, 2)
    assert (found.before.value, found.before.n, found.after.n) == (0.75, 120, 120)
    assert (found.change, found.is_better) == (change, is_better)


def test_it_is_frozen_with_the_follow_up_and_shown_everywhere(manager, pages, flag):
    agreed = {"owner": manager, "due_on": date(2026, 6, 1), "outcome": "improved"}
    record_follow_up(user=manager, flag=flag, note="Mentoring", **agreed)
    reached(2, 117)
    url = signed(manager, 2).get_absolute_url()
    record_follow_up(user=manager, flag=flag, note="Afterthought", outcome="not_improved")
    Procedure.objects.all().delete()
    for shown in (pages.get(url).text, words_in(pages.get(f"{url}report.pdf"))):
        for words in ("75.0%", "66.6% to 81.9%", "97.5%", "Up 22.5 points, beyond chance"):
            assert words in shown
        assert f"Improved. Owner: {manager}. Due 2026-06-01." in shown
        assert ("Mentoring" in shown, "Afterthought" in shown) == (True, False)
    [row] = csv.DictReader(io.StringIO(pages.get(f"{url}?table=before_after&format=csv").text))
    assert (row["Before"], row["After"], row["After n"]) == ("0.75", "0.975", "120")


def test_days_that_both_audits_hold_do_not_count_as_after(manager, flag):
    assert compared(manager, 1) == []
    reached(2, 120)
    [found] = compared(manager, 2, months=12)
    assert (found.after.value, found.period_after) == (1, "Apr to Jun 2026")


def test_a_physician_with_no_procedures_since_has_no_figure(manager, pages, flag):
    reached(2, 120, by="Dr B")
    audit = signed(manager, 2)
    [found] = content_of(audit).earlier_flags
    assert (found.after, found.change) == (None, "No procedures since")
    for rest in ("", "report.pdf", "?table=before_after&format=xlsx"):
        assert pages.get(audit.get_absolute_url() + rest).status_code == 200


def test_an_older_flag_comes_back_only_while_its_follow_up_is_alive(manager, flag):
    for quarter in (2, 3, 4):
        reached(quarter, 120)
    signed(manager, 2)
    assert compared(manager, 3) == []
    record_follow_up(user=manager, flag=flag, note="Late", owner=manager, due_on=date(2026, 9, 1))
    assert [each.audit_title for each in compared(manager, 3)] == ["Q1"]
    assert [each.follow_up_text[:10] for each in compared(manager, 4)] == ["Still open"]
    record_follow_up(user=manager, flag=flag, outcome="improved")
    assert [each.outcome for each in compared(manager, 4)] == ["Improved"]
    signed(manager, 3)
    assert compared(manager, 4) == []


def test_an_audit_of_more_sites_shows_only_to_those_who_may_open_it(admin, manager, pages):
    for quarter in (1, 2):
        reached(quarter, 90)
        reached(quarter, 90, at="South", by="Dr South")
    signed(admin, 1)
    audit = signed(admin, 2, site=factories.site("North"))
    [found] = content_of(audit).earlier_flags
    assert (found.physician, found.caveats) == ("Dr A", [])
    url = audit.get_absolute_url()
    assert "Before: Jan to Mar" in factories.signed_in(admin).get(url).text
    assert "Before: Jan to Mar" not in pages.get(url).text
    assert "you may not open" in pages.get(url).text
    assert "Dr A" not in pages.get(f"{url}?table=before_after&format=csv").text
    assert "before and after" not in words_in(pages.get(f"{url}report.pdf"))
    assert compared(manager, 2) == []


@pytest.mark.parametrize("cause", ["sites", "trainee", "merge"])
def test_figures_that_are_not_like_for_like_get_no_verdict_on_chance(admin, flag, cause):
    reached(2, 120)
    if cause == "sites":
        reached(2, 120, at="South")
    if cause == "merge":
        merge_physicians(user=admin, merged=flag.physician, kept=factories.physician("Dr Anne"))
    [found] = compared(admin, 2, without_trainees=cause == "trainee")
    assert (found.change, found.is_better) == ("Up 25.0 points, but not like for like", None)
    assert [cause in each for each in found.caveats] == [True]


def test_a_funnel_flag_shows_its_ratio_and_only_adr_depends_on_the_guideline(manager):
    for quarter, hits in ((1, 6), (2, 60)):
        for name, found in (("Dr A", hits), ("Dr B", 60), ("Dr C", 60)):
            fields = {"by": name, "performed_on": date(2026, 3 * quarter, 2), "age": 60}
            factories.procedures(found, polyps=1, adenomas=1, **fields)
            factories.procedures(120 - found, polyps=0, **fields)
    assert signed(manager, 1).flags.filter(indicator="adr").count() == 2
    adr, ppc = compared(manager, 2, profile=Profile.objects.get(name="ESGE 2017"))
    assert adr.caveats == ["The two guidelines count different procedures."]
    assert (ppc.caveats, ppc.is_better) == ([], True)
    assert ppc.funnel_before == "0.14 of expected: below the 99.8% limit"
    assert ppc.funnel_after == "1.00 of expected: within the limits"
