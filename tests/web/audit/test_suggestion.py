"""The one thing most worth changing."""

from datetime import date

import numpy as np
import pytest

from colonoq_web.analysis.fitting.catalog import STARTER_NAME
from colonoq_web.analysis.models import Score
from colonoq_web.audit.advice.habits import habits_of
from colonoq_web.audit.advice.suggestion import Topic, suggestion_for
from colonoq_web.audit.models import Profile
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.withdrawal_parts import PARTS, WithdrawalParts
from colonoq_web.procedures.models import LocalMeasure, Procedure
from tests.web import factories
from tests.web.dashboards.test_report_card import card_of, signed_in_as, words_in

SOUND = {"age": 60, "cecum_reached": True, "bbps": 8, "withdrawal_min": 9}


def work(found=150, of=300, by="Dr A", **fields):
    fields = {**SOUND, "by": by, **fields}
    factories.procedures(found, polyps=2, adenomas=2, **fields)
    factories.procedures(of - found, polyps=0, **fields)


def change(count, **fields):
    chosen = Procedure.objects.filter(polyps=0).order_by("pk").values_list("pk", flat=True)[:count]
    Procedure.objects.filter(pk__in=list(chosen)).update(**fields)


def recorded(*seconds, by="Dr A", **fields):
    """A scored withdrawal for each triple of clear, poor and parked seconds."""
    fields = {**SOUND, "polyps": 0, "status": "scored", **fields}
    made = factories.procedures(len(seconds), by=by, **fields)
    Score.objects.bulk_create(
        Score(
            procedure=procedure,
            model=STARTER_NAME,
            marks=[],
            warnings=[],
            q_offline=clear / 60,
            mean_q=0.5,
            withdrawal_start_s=0,
            withdrawal_end_s=clear + poor + parked,
            withdrawal_s=clear + poor + parked,
            withdrawal_source="mark",
            comparable=True,
            **dict(zip(PARTS, (clear, poor, parked, 0, 0), strict=True)),
        )
        for procedure, (clear, poor, parked) in zip(made, seconds, strict=True)
    )
    return made


@pytest.fixture
def suggested(manager):
    def under(profile="ACG"):
        chosen = Profile.objects.get(name__startswith=profile)
        return suggestion_for(Selection(manager, physician=factories.physician(), profile=chosen))

    return under


def test_sound_results_get_no_invented_fault(suggested):
    work()
    recorded(*[(480, 90, 20)] * 12)
    assert (suggested().topic, suggested().asks_for_a_change) == (Topic.NOTHING, False)
    assert "your ADR is 48.1%, against the target of 35%" in suggested().sentence


def test_a_short_withdrawal_comes_before_the_low_detection_that_it_may_explain(suggested):
    work(45, withdrawal_min=5.5)
    found = suggested()
    assert "averages 5.5 minutes, against the target of 8 minutes" in found.sentence
    assert "at least 8 minutes" in found.action
    assert "one reason why your ADR is 15.0%" in found.basis
    recorded(*[(60, 210, 0)] * 12)
    assert "averages 4.5 minutes" in suggested().sentence  # by video, and before the poor view


def test_rounding_never_puts_a_short_withdrawal_at_its_target(suggested):
    work(withdrawal_min=7.97)
    assert "averages 7.97 minutes" in suggested().sentence


@pytest.mark.parametrize(
    ("count", "fields", "topic", "number"),
    [
        (45, {"cecum_reached": False}, Topic.CECUM, "85.0%"),
        (60, {"bbps": 4}, Topic.PREPARATION, "80.0%"),
    ],
)
def test_a_flag_comes_before_a_habit_that_flags_nobody(suggested, count, fields, topic, number):
    work(150, 288)
    recorded(*[(100, 50, 400)] * 12)
    assert suggested().topic == Topic.PARKED
    change(count, **fields)
    assert suggested().topic == topic
    assert number in suggested().sentence


def test_of_two_flags_the_larger_gap_is_named(suggested):
    work(withdrawal_min=7.5)
    change(27, cecum_reached=False)
    assert suggested().topic == Topic.WITHDRAWAL
    change(90, cecum_reached=False)
    assert suggested().topic == Topic.CECUM


def test_low_detection_is_put_down_to_the_view_unless_the_preparation_explains_that(suggested):
    work(45)
    assert (suggested().topic, suggested().indicator) == (Topic.DETECTION, "adr")
    recorded(*[(150, 450, 0)] * 12)
    assert "the view is poor for 75% of your inspection time" in suggested().sentence
    change(90, bbps=3)
    assert suggested().topic == Topic.PREPARATION


def test_a_time_too_rare_for_a_verdict_can_only_explain_a_flag(suggested):
    work(withdrawal_min=None)
    recorded(*[(400, 0, 0), (440, 0, 0)] * 5)
    assert suggested().topic == Topic.NOTHING
    Procedure.objects.filter(adenomas=2).update(adenomas=0)
    assert "averages 7.0 minutes" in suggested().sentence


@pytest.mark.parametrize(
    ("found", "unknown", "said"),
    [
        (4, 0, "your ADR rests on 20 procedures, and a verdict needs 100"),
        (4, 180, "180 of the 200 procedures behind your ADR have no outcome yet"),
        (0, 180, "adenomas are not recorded"),
    ],
)
def test_what_chance_or_gaps_could_explain_is_no_shortfall(suggested, found, unknown, said):
    work(found, 20)
    factories.procedures(unknown, polyps=1, **SOUND)
    assert suggested().topic == Topic.TOO_LITTLE
    assert said in suggested().sentence


def test_a_shortfall_among_many_unknown_is_given_at_its_kindest(suggested):
    work(15, 260)
    factories.procedures(40, polyps=1, **SOUND)
    assert "your ADR is at most 18.3%" in suggested().sentence


def test_a_target_above_the_minimum_is_suggested_unless_gaps_could_explain_it(suggested):
    work(withdrawal_min=11)
    change(27, cecum_reached=False)
    assert "in 91.0% of your procedures, against the target of 95%" in suggested("UK").sentence
    change(20, cecum_reached=None)
    assert suggested("UK").topic == Topic.NOTHING


@pytest.mark.parametrize(
    ("seconds", "fields"),
    [
        ([(100, 500, 0)] * 9, {}),  # too few
        ([(0, 600, 0)] * 6 + [(600, 0, 0)] * 4, {}),  # too varied
        ([(100, 500, 0)] * 12, {"bbps": 3}),
        ([(100, 0, 500)] * 12, {"polyps": 1, "adenomas": 1}),  # perhaps its removal
    ],
)
def test_no_habit_is_named_that_something_else_could_explain(suggested, seconds, fields):
    work()
    recorded(*seconds, **fields)
    assert suggested().topic == Topic.NOTHING


@pytest.mark.parametrize(("peers_poor_s", "topic"), [(60, Topic.POOR_VIEW), (240, Topic.NOTHING)])
def test_a_view_is_held_against_peers_who_share_the_equipment(suggested, peers_poor_s, topic):
    work()
    recorded(*[(360, 240, 0)] * 12)
    assert suggested().topic == Topic.NOTHING
    for number in range(5):
        recorded(*[(600 - peers_poor_s, peers_poor_s, 0)] * 10, by=f"Colleague {number}")
    assert suggested().topic == topic
    assert ("about 10% for your peers" in suggested().sentence) == (topic == Topic.POOR_VIEW)


def test_physicians_like_their_peers_are_told_of_no_habit(manager):
    random, told = np.random.default_rng(0), 0
    peers = WithdrawalParts(dict(zip(PARTS, (6.5, 3, 0.5, 1, 0), strict=True)))
    for number in range(20):
        shares = random.dirichlet((6.5, 3, 0.5), 10) * random.gamma(16, 600 / 16, (10, 1))
        recorded(*shares.tolist(), by=f"Dr {number}")
    everyone = Selection(manager)
    for number in range(20):
        own = Selection(
            manager, physician=factories.physician(f"Dr {number}"), mirror=everyone.mirror
        )
        told += len(habits_of(own, peers))
    assert told == 0


def test_a_local_measure_is_suggested_in_its_own_direction_and_after_any_flag(suggested):
    key = LocalMeasure.objects.create(name="Bleeding", target=1, higher_is_better=False).key
    work(measures={key: False})
    assert suggested().topic == Topic.NOTHING
    change(30, measures={key: True})
    assert (
        "“Bleeding” is 10.0% in your procedures, against the target of 1%" in suggested().sentence
    )
    change(45, cecum_reached=False)
    assert suggested().topic == Topic.CECUM


@pytest.mark.slow
@pytest.mark.parametrize(("colleagues", "topic"), [(2, Topic.NOTHING), (5, Topic.DETECTION)])
def test_a_manager_reads_what_the_physician_reads(pages, suggested, colleagues, topic):
    """With two colleagues, the flag would tell the physician their results."""
    work(120)
    for number in range(colleagues):
        work(240, by=f"Colleague {number}", performed_on=date(2026, 3, 9))
    found, address = suggested(), card_of().removesuffix("report.pdf")
    assert found.topic == topic
    for client in (pages, signed_in_as("Dr A")):
        assert client.get(address).context["card"].suggestion == found
        assert found.sentence in words_in(client.get(card_of()))
    assert ("that the physician does not" in pages.get(address).text) == (colleagues == 2)


def test_a_few_typed_times_among_many_missing_suggest_no_slower_withdrawal(suggested):
    work(found=20, withdrawal_min=None)
    change(10, withdrawal_min=7)
    assert suggested().topic == Topic.DETECTION


def test_a_quarter_with_too_little_is_advised_from_its_year(pages):
    work(found=20, performed_on=date(2026, 2, 2))
    work(found=2, of=8, performed_on=date(2026, 5, 5))
    url, spring = f"/physicians/{factories.physician().pk}/", "?from=2026-04-01&to=2026-06-30"
    for words in (pages.get(url + spring).text, words_in(pages.get(f"{url}report.pdf{spring}"))):
        assert "There may be more to find: your ADR is 7.1%" in words
        assert "This rests on Jul 2025 to Jun 2026" in words
