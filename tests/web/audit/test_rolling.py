"""Periods, rolling windows and changes, against sums worked out one procedure at a time."""

import random
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colonoq_web.audit.definitions import built_in_indicators
from colonoq_web.audit.models import Profile
from colonoq_web.audit.periods import Change, Period, presets
from colonoq_web.audit.rolling import History
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import Sums
from colonoq_web.audit.tallies import Tally
from colonoq_web.audit.verdicts import plain_figure
from colonoq_web.procedures.models import Procedure
from tests.web import factories

DAYS = st.dates(date(1995, 1, 1), date(2100, 1, 1))
ADR = built_in_indicators(Profile(), "")["adr"]


def adr(hits, n, unknown=0):
    return plain_figure(ADR, Tally(Sums(n, hits, hits), Sums(unknown, unknown, unknown)))


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (date(2027, 1, 1), ["Dec 2026", "Oct to Dec 2026", "2026"]),
        (date(2024, 3, 31), ["Feb 2024", "Oct to Dec 2023", "Mar 2023 to Feb 2024"]),
        (date(2026, 8, 31), ["Jul 2026", "Apr to Jun 2026", "Aug 2025 to Jul 2026"]),
    ],
)
def test_presets_are_whole_months_that_have_ended(today, expected):
    assert [*map(str, presets(today).values())] == expected


@settings(derandomize=True, max_examples=200)
@given(DAYS, st.integers(0, 900))
def test_the_period_before_is_as_long_and_leaves_no_day_out(first, length):
    for period in (Period(first, first + timedelta(length)), *presets(first).values()):
        before = period.before
        assert before.last_day + timedelta(1) == period.first_day
        if period.whole_months:
            assert before.whole_months == period.whole_months
        else:
            assert before.last_day - before.first_day == period.last_day - period.first_day


def test_a_change_is_beyond_chance_one_time_in_twenty_where_nothing_changed():
    hits = np.random.default_rng(0).binomial(200, 0.35, (2000, 2)).tolist()
    clear = [Change(adr(one, 200), adr(other, 200)).is_beyond_chance for one, other in hits]
    assert 0.035 < np.mean(clear) < 0.065


def test_a_change_must_hold_whatever_is_unknown():
    assert Change(adr(300, 1000), adr(360, 1000)).is_beyond_chance
    assert not Change(adr(300, 1000, unknown=60), adr(360, 1000)).is_beyond_chance
    assert Change(adr(360, 1000), adr(300, 1000)).text == "Down 6.0 points"
    assert Change(adr(300, 1000), adr(10, 100, unknown=100)).text == ""


@pytest.mark.parametrize(
    ("timed", "untimed", "minutes", "said"),
    [
        (2, 0, 7, ("Too few procedures", False)),
        (12, 0, 7, ("", False)),  # Whole minutes that all agree have an interval of no width.
        (120, 0, 7, ("", True)),
        (20, 40, 12, ("Too much is unknown", False)),
    ],
)
def test_a_few_typed_times_make_no_clear_change(admin, timed, untimed, minutes, said):
    factories.procedures(timed, performed_on=date(2026, 4, 5), polyps=0, withdrawal_min=8)
    factories.procedures(timed, performed_on=date(2026, 5, 5), polyps=0, withdrawal_min=minutes)
    factories.procedures(untimed, performed_on=date(2026, 5, 5), polyps=0)
    may = Selection(admin, date(2026, 5, 1), date(2026, 5, 31))
    change = History(may).change("reported_withdrawal_min")
    assert (change.obstacle, change.is_beyond_chance) == said


@pytest.fixture
def two_years():
    draw = random.Random(1)
    for _ in range(60):
        day = date(2024, 7, 1) + timedelta(draw.randrange(730))
        factories.procedures(draw.randint(1, 4), performed_on=day, polyps=draw.randrange(4))
    for day in (date(2026, 3, 31), date(2026, 4, 1), date(2026, 5, 20), date(2026, 5, 21)):
        factories.procedure(performed_on=day, polyps=9)
    factories.procedures(30, at="South", performed_on=date(2026, 2, 2), polyps=20)


def by_hand(period):
    counts = Procedure.objects.filter(site__name="North", performed_on__range=period)
    polyps = list(counts.values_list("polyps", flat=True))
    return len(polyps), pytest.approx(np.mean(polyps)) if polyps else None


@pytest.mark.parametrize(
    "period",
    [(None, None), (date(2026, 4, 1), date(2026, 6, 30)), (date(2026, 5, 3), date(2026, 5, 20))],
)
def test_windows_and_changes_reach_back_but_never_forward_or_to_another_site(two_years, period):
    history = History(Selection(factories.user("manager", "North"), *period))
    for months in (3, 12):
        windows = history.rolling("ppc", months).windows
        assert len(windows) >= 11
        assert windows[-1].period.last_day <= (period[1] or date.max)
        for each in windows:
            assert (each.figure.n, each.figure.value) == by_hand(each.period)
    change = history.change("ppc")
    assert (change.now.n, change.now.value) == by_hand(history.latest)
    assert (change.before.n, change.before.value) == by_hand(history.latest.before)


@pytest.mark.parametrize(("monthly", "months"), [(40, 3), (20, 6), (5, 12)])
def test_a_window_widens_until_it_holds_enough(admin, monthly, months):
    for month in range(1, 7):
        factories.procedures(monthly, performed_on=date(2026, month, 9), polyps=0)
    assert History(Selection(admin)).rolling("pdr").months == months
