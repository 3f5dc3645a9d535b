"""Whatever condition the mirror takes, it picks the rows that the database picks."""

from datetime import UTC, date, datetime

import pytest
from django.db.models import Exists, F, Q
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.simulated_group import populate
from colonoq_web.accounts.models import Site
from colonoq_web.audit.mirror.columns import UnsupportedConditionError
from colonoq_web.audit.mirror.current import current_mirror
from colonoq_web.procedures.models import Procedure
from tests.web import factories

ORDERED = ("exact", "gt", "gte", "lt", "lte")
OTHER_LOOKUPS = ("isnull", "iexact", "contains", "range", "year", "in")
ODD_VALUES = ("45", "2025-06-30", 1.5, -0.5, float("nan"), True, [None], [1, "2"], F("polyps"), "")


def nested(leaves):
    def combined(parts):
        return st.builds(
            lambda children, connector, negated: Q(
                *children, _connector=connector, _negated=negated
            ),
            st.lists(parts, min_size=1, max_size=3),
            st.sampled_from([Q.AND, Q.OR]),
            st.booleans(),
        )

    return st.recursive(leaves, combined, max_leaves=6)


def leaf(name, how, value):
    return Q((f"{name}__{how}", value))


@pytest.fixture
def mirrored():
    populate(procedures=150, physicians=4)
    Procedure.objects.filter(age__gt=55).update(measures={"a": True})
    Procedure.objects.filter(polyps=0).update(measures={"a": False, "b": True}, trainee="Dr T")
    return current_mirror().procedures


def supported_leaves(names):
    def of_column(name):
        if name == "measures":
            return st.sampled_from([Q(measures__has_key=key) for key in ("a", "b", "absent")])
        stored = sorted(set(Procedure.objects.values_list(name, flat=True)) - {None})
        is_text = bool(stored) and isinstance(stored[0], str)
        values = st.sampled_from([*stored, "absent"] if is_text else stored or [0])
        hows = st.sampled_from(ORDERED[:1] if is_text else ORDERED)
        return (
            st.builds(leaf, st.just(name), hows, values)
            | st.builds(leaf, st.just(name), st.just("in"), st.lists(values, max_size=3))
            | st.just(Q((name, None)))
        )

    sites = Site.objects.filter(pk=Site.objects.first().pk)
    by_object = st.sampled_from([Q(site=sites.get()), Q(site__in=sites), Q(site__in=sites.none())])
    strategies = [*map(of_column, names), by_object]
    return st.integers(0, len(names)).flatmap(lambda n: strategies[n])


def assert_is_a_late_negation(refusal):
    assert str(refusal).startswith("Put the negated score")


def assert_same_rows(found, condition):
    expected = Procedure.objects.filter(condition).order_by("pk").values_list("pk", flat=True)
    assert found["pk"].tolist() == list(expected), str(condition)


@pytest.mark.parametrize("prefix", ["", "score"])
def test_supported_conditions_pick_the_rows_that_the_database_does(mirrored, prefix):
    @settings(max_examples=250)
    @given(nested(supported_leaves([name for name in mirrored._all if name.startswith(prefix)])))
    @example(Q())
    @example(~Q())
    @example(~Q(score__model="another") | Q(score__comparable=True))
    def check(condition):
        try:
            found = mirrored.where(condition)
        except UnsupportedConditionError as refusal:
            assert_is_a_late_negation(refusal)
        else:
            assert_same_rows(found, condition)

    check()


def test_an_answer_is_matched_as_in_the_database_or_refused(mirrored):
    for key in ("a", "b", "absent"):
        for answer in (True, False):
            condition = Q((f"measures__{key}", answer))
            assert_same_rows(mirrored.where(condition), condition)
            assert_same_rows(mirrored.where(condition | Q(polyps=1)), condition | Q(polyps=1))
            with pytest.raises(UnsupportedConditionError):
                mirrored.where(~condition)


def test_any_other_condition_is_refused_or_answered_as_the_database_does(mirrored):
    values = st.sampled_from([*ODD_VALUES, 3, None, "female", date(2025, 6, 30), [], [2]])
    names, hows = st.sampled_from(list(mirrored._all)), st.sampled_from(ORDERED + OTHER_LOOKUPS)

    @settings(max_examples=400)
    @given(nested(st.builds(leaf, names, hows, values) | st.just(Q())))
    def check(condition):
        try:
            found = mirrored.where(condition)
        except UnsupportedConditionError:
            return
        assert_same_rows(found, condition)

    check()


@pytest.mark.parametrize(
    "condition",
    [
        Q(age="45"),
        Q(age=45.5),
        Q(age__isnull=True),
        Q(age__in=[45, None]),
        Q(age__gt=F("polyps")),
        Q(sex__gt="f"),
        Q(sex=0),
        Q(performed_on__gte="2025-06-30"),
        Q(performed_on=datetime(2025, 6, 30, 23, tzinfo=UTC)),
        Q(physician=Site(pk=1)),
        Q(physician__in=Procedure.objects.values("physician")),
        Q(reference="1"),
        Q(score__comparable=True) | ~Q(score__model="another"),
        Q(age=50) ^ Q(polyps=0),
        Q(Q(), Q(age=50), _connector=Q.OR),
        Q(Exists(Site.objects.all())),
    ],
    ids=range(16),
)
def test_what_the_mirror_cannot_be_sure_of_is_refused(condition):
    factories.procedure()
    with pytest.raises(UnsupportedConditionError):
        current_mirror().procedures.where(condition)
