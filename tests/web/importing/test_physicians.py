"""For whom a row counts, where it has a trainee, a supervisor or an identifier."""

import pytest
from django.core.exceptions import ValidationError

from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.importing.sheet import Remedy
from colonoq_web.procedures.models import Physician
from tests.web import factories
from tests.web.importing.tables import errors, imported, planned, report, stored, table


def by(*mentions, start=1):
    """Each is "site/name/identifier"."""
    rows = (
        dict(
            zip(("reference", "site", "physician", "NPI"), (f"R{n}", *each.split("/")), strict=True)
        )
        for n, each in enumerate(mentions, start)
    )
    return table(*rows, basic=True)


def physicians():
    return dict(Physician.objects.values_list("name", "identifier"))


def filed_under():
    return [name for (name,) in stored("physician__name")]


def test_a_trainee_is_kept_beside_the_physician(manager):
    imported(manager, report(*({"Fellow": each} for each in ("Dr T", "None", "No", "Dr. A", ""))))
    assert stored("trainee") == [("Dr T",), *[("",)] * 4]
    assert imported(manager, report({"Fellow": ""})).unchanged == 1
    imported(manager, report({"Fellow": "None"}))
    assert (set(stored("trainee")), physicians()) == ({("",)}, {"Dr A": ""})


def supervised(heading, *seniors):
    rows = (
        {"Ref": f"R{n}", "Site": "North", "Date": "2025-03-14", "Endoscopist": f"Dr {n}"}
        | {"GMC": f"700000{n}", heading: senior}
        for n, senior in enumerate(seniors, 1)
    )
    return table(*rows)


@pytest.mark.parametrize("heading", ["Supervisor", "Attending"])
def test_an_endoscopist_beside_a_supervisor_is_a_question(manager, heading):
    assert errors(manager, supervised(heading, "Dr 1", "None", "")) == []
    content = supervised(heading, "Dr S", "", "Dr 3")
    assert [each.remedy for each in planned(manager, content).problems] == [Remedy.COLUMN]
    left_out = planned(manager, content, columns={heading.lower(): ""})
    assert left_out.new_names("physician") == ["Dr 1", "Dr 2", "Dr 3"]
    imported(manager, content, columns={heading.lower(): "supervisor"})
    assert stored("physician__name", "trainee") == [("Dr S", "Dr 1"), ("Dr 2", ""), ("Dr 3", "")]
    assert physicians() == {"Dr S": "", "Dr 2": "7000002", "Dr 3": "7000003"}


def test_a_supervisor_far_down_the_file_is_noticed(manager):
    content = supervised("Supervisor", *[""] * 400, "Dr S")
    assert [each.remedy for each in planned(manager, content).problems] == [Remedy.COLUMN]


def test_an_attending_who_is_chosen_does_not_take_the_endoscopists_identifier(manager):
    imported(manager, supervised("Attending", "Dr S"), columns={"attending": "physician"})
    assert physicians() == {"Dr S": ""}


def test_a_physician_beside_an_endoscopist_may_have_referred(manager):
    content = report({"Endoscopist": "Dr E"})
    assert [each.remedy for each in planned(manager, content).problems] == [Remedy.COLUMN]
    imported(manager, content, columns={"endoscopist": "physician"})
    assert filed_under() == ["Dr E"]


def test_an_identifier_goes_before_the_name_and_the_site(admin):
    imported(admin, by("North/Ann Ode/0123456"))
    later = [
        "North/ODE, A./GMC 012 3456",
        "South/Ann Ode/123456.0",
        "South/Ann Ode/",
        "East//123456",
    ]
    plan = imported(admin, by(*later, "North/Ann Married/0123456", start=2))
    assert (filed_under(), physicians()) == (["Ann Ode"] * 6, {"Ann Ode": "0123456"})
    assert '"Ann Married" is "Ann Ode"' in plan.notes[0]


def test_a_new_physician_is_one_under_two_spellings_and_at_two_sites(admin):
    imported(admin, by("North/Ann Ode/11", "South/Ann Ode/11", "North/Ode, Ann/11"))
    assert physicians() == {"Ann Ode": "11"}


def test_a_stored_physician_gains_one_from_an_unchanged_file(manager):
    imported(manager, by("North/Dr A/", "North/Dr B/9999999999", "North/Dr C/9999999999"))
    assert set(physicians().values()) == {""}
    plan = planned(manager, by("North/Dr A/11"))
    assert plan.digest() != planned(manager, by("North/Dr A/")).digest()
    PROCEDURES.write(user=manager, plan=plan)
    assert (plan.unchanged, physicians()["Dr A"]) == (1, "11")


def test_it_takes_all_of_a_physicians_sites_to_give_them_one(admin, manager):
    imported(admin, by("North/Dr A/", "South/Dr A/"), namesakes={"": "same"})
    assert "is not saved" in imported(manager, by("North/Dr A/11")).notes[0]
    assert physicians() == {"Dr A": ""}


def test_a_name_from_another_site_without_an_identifier_is_still_asked_about(admin):
    imported(admin, by("North/Dr A/"))
    content = by("South/Dr A/22", start=2)
    assert [each.remedy for each in planned(admin, content).problems] == [Remedy.NAMESAKE]
    imported(admin, content, namesakes={"": "another"})
    assert physicians() == {"Dr A": "", "Dr A (South)": "22"}


@pytest.mark.parametrize("earlier", [[], ["North/Dr A/"], ["North/Dr A/11"]])
def test_one_name_with_two_identifiers_at_two_sites_is_two_people(admin, earlier):
    factories.site("South")
    if earlier:
        imported(admin, by(*earlier))
    content = by("North/Dr A/11", "South/Dr A/22", "South/Dr A/")
    imported(admin, content)
    assert physicians() == {"Dr A": "11", "Dr A (South)": "22"}
    assert filed_under() == ["Dr A", "Dr A (South)", "Dr A (South)"]
    assert planned(admin, content).unchanged == 3


@pytest.mark.parametrize(
    ("mentions", "error"),
    [
        (["North/Dr A/33"], '"Dr A" has another identifier'),
        (["North/Dr C/33", "North/Dr C/44"], '"Dr C" has another identifier'),
        (["North/Dr B/11"], "identifier of Dr A, and Dr B has another"),
        (["North/Dr C/33", "North/Dr D/33"], '"Dr C" and "Dr D" both have "33"'),
        (["North/Dr A/11", "North/Dr C/11", "North/Dr D/11"], 'both have "11"'),
        (["North//33"], 'No physician has "33"'),
        (["North/Dr C/1.23E+09"], "rounded"),
    ],
)
def test_a_name_and_an_identifier_that_disagree_merge_nobody(manager, mentions, error):
    imported(manager, by("North/Dr A/11", "North/Dr B/22"))
    (found,) = errors(manager, by(*mentions, start=3))
    assert error in found


def test_two_of_one_name_at_one_site_are_told_apart_once_both_are_stored(manager):
    imported(manager, by("North/Ann Ode/11"))
    Physician.objects.create(name="Ann Ode (surgeon)", identifier="22")
    assert (
        "Two physicians"
        in errors(manager, by("North/Ann Ode/11", "North/Ann Ode/22", "North/Ann Ode/"))[0]
    )
    imported(manager, by("North/Ann Ode/11", "North/Ann Ode/22"))
    assert filed_under() == ["Ann Ode", "Ann Ode (surgeon)"]


@pytest.mark.parametrize("meanwhile", [("Dr A", "22"), ("Dr B", "11")])
def test_an_identifier_that_was_given_meanwhile_keeps_the_file_out(manager, meanwhile):
    imported(manager, by("North/Dr A/", "North/Dr B/"))
    plan = planned(manager, by("North/Dr A/11", start=3))
    Physician.objects.filter(name=meanwhile[0]).update(identifier=meanwhile[1])
    with pytest.raises(ValidationError, match="meanwhile"):
        PROCEDURES.write(user=manager, plan=plan)
    assert len(stored()) == 2
