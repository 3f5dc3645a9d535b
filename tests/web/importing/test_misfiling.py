"""Tables that would put a figure on the wrong procedure, physician or site."""

from datetime import date
from importlib import import_module

import pytest
from django.apps import apps

from colonoq_web.accounts.models import Site
from colonoq_web.importing.sheet import Remedy
from colonoq_web.procedures.models import ImportMapping, Physician
from tests.web import factories
from tests.web.importing.tables import BASIC, errors, imported, planned, stored

BASE = f"{BASIC},polyps\nR1,North,Dr A,2025-03-14,2\nR2,North,Dr A,2025-03-15,2\n"
LABORATORY = "Reference,Hospital,Date,Doctor,Adenomas\nR1,North,2025-03-28,Pathologist P,1\n"
FIRST = ("Dr A", date(2025, 3, 14))


@pytest.fixture(autouse=True)
def base(admin):
    imported(admin, BASE)


def remedies(user, content, **chosen):
    return [problem.remedy for problem in planned(user, content, **chosen).problems]


def names(model):
    return list(model.objects.values_list("name", flat=True))


@pytest.mark.parametrize("row", ["Dr B,2025-03-14", "Dr A,2026-01-15", "Dr B,2026-01-15"])
def test_a_stored_physician_or_date_changes_only_by_choice(admin, row):
    content = f"{BASIC},polyps\nR1,North,{row},0\n"
    assert remedies(admin, content) == [Remedy.PHYSICIAN_AND_DATE]
    imported(admin, content, physician_and_date="replace")
    assert ",".join(map(str, stored("physician__name", "performed_on")[0])) == row


def test_a_laboratorys_date_and_doctor_can_be_passed_over(admin):
    assert '"Dr A" and "2025-03-14", not "Pathologist P"' in errors(admin, LABORATORY)[0]
    unknown = LABORATORY + "R7,North,2025-03-28,Pathologist P,1\n"
    for content in (unknown, LABORATORY.replace("R1", "R7")):
        assert 'no procedure "R7"' in errors(admin, content, physician_and_date="keep")[0]
    assert imported(admin, LABORATORY, physician_and_date="keep").new_names("physician") == []
    assert stored("physician__name", "performed_on", "adenomas")[0] == (*FIRST, 1)
    assert names(Physician) == ["Dr A"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "word",
    [
        "unknown",
        "Not recorded",
        "PENDING",
        "N/A",
        "NA",
        "#N/A",
        "?",
        "None",
        "Dr TBC",
        "N/K",
        "Not entered",
        "[blank]",
        "\\N",
        "*",
    ],
)
def test_a_placeholder_is_unknown(admin, api, word):
    assert imported(admin, f"{BASIC}\nR1,North,{word},{word}\n").unchanged == 1
    fields = {"reference": "R3", "site": "North", "physician": "Dr A", "performed_on": "2025-04-15"}
    for name in fields:
        sent = fields | {name: word}
        (error,) = errors(admin, f"{BASIC}\n{','.join(sent.values())}\n")
        assert "is missing" in error
        assert api.post("/api/v1/procedures/", sent, "application/json").status_code == 400
    assert (names(Physician), names(Site), len(stored())) == (["Dr A"], ["North"], 2)


def test_a_name_that_sounds_like_a_placeholder_is_a_name(admin):
    imported(admin, f"{BASIC}\n3,North,Na,2025-03-14\n4,North,Dr Blank,2025-03-14\n")
    assert names(Physician) == ["Dr A", "Dr Blank", "Na"]


@pytest.mark.parametrize(
    "name", ["Dr. A", "Dr.A", "D\u00adr A\u200b", "Dr\u00a0\u2060A", "\u200dDr A\u200c."]
)
def test_what_nobody_sees_or_means_makes_no_second_physician(admin, api, name):
    imported(admin, f"{BASIC}\nR\u200b1,No\u200erth,{name},2025-03-14\nR3,North,{name},2025-03-14")
    fields = {"reference": "R4", "site": "North.", "physician": name, "performed_on": "2025-04-15"}
    api.post("/api/v1/procedures/", fields, "application/json")
    assert stored("site__name", "physician__name") == [("North", "Dr A")] * 4


def test_new_spellings_in_one_file_make_one_physician(admin):
    imported(admin, f"{BASIC}\n3,North,J.R. Ode,2025-03-14\n4,North,JR Ode,2025-03-14")
    assert names(Physician) == ["Dr A", "J.R. Ode"]


def test_two_that_were_stored_apart_stay_apart(admin):
    Physician.objects.create(name="Dr. A")
    imported(admin, f"{BASIC}\nR3,North,Dr. A,2025-03-14")
    assert stored("physician__name") == [("Dr A",), ("Dr A",), ("Dr. A",)]
    assert "fits several" in errors(admin, f"{BASIC}\nR4,North,Dr.A,2025-03-14")[0]


@pytest.mark.parametrize("site", ["North Hospital", "Nroth", "The North", "Nort", "Riverside"])
def test_a_site_that_may_be_a_stored_one_is_a_question(admin, site):
    content = f"{BASIC}\nR1,{site},Dr A,2025-03-14\n"
    assert remedies(admin, content) == [Remedy.NEW_SITE]
    without_site = "reference,physician,date\nR1,Dr A,2025-03-14"
    assert remedies(admin, without_site, site=site) == [Remedy.NEW_SITE]
    assert planned(admin, content, values={"site": {site.lower(): "North"}}).unchanged == 1
    imported(admin, content, values={"site": {site.lower(): site}}, namesakes={"": "same"})
    assert sorted(names(Site)) == sorted(["North", site])


def test_new_sites_are_compared_with_each_other(admin):
    rows = "".join(f"\n{n},{site},Dr B,2025-03-14" for n, site in enumerate(["Wset", "West"] * 2))
    (error,) = errors(admin, f"{BASIC}{rows}\n8,West,Dr B,2025-03-14\n9,East,Dr C,2025-03-14")
    assert '"Wset" looks like "West"' in error


def test_the_api_makes_no_second_site_of_a_typo_or_a_former_name(admin):
    client = factories.with_token(admin)
    fields = {"reference": "R3", "physician": "Dr A", "performed_on": "2025-04-15"}
    answer = client.post("/api/v1/procedures/", {**fields, "site": "Nroth"}, "application/json")
    assert "looks like North" in answer.text
    site = Site.objects.get()
    site.name = "Riverside"
    site.save()
    client.post("/api/v1/procedures/", {**fields, "site": "North"}, "application/json")
    assert imported(admin, BASE).unchanged == 2
    assert stored("site__name") == [("Riverside",)] * 3


def south(reference):
    return f"{BASIC}\n{reference},South,Dr A,2025-05-20\n"


@pytest.mark.parametrize(("answer", "name"), [("same", "Dr A"), ("another", "Dr A (South)")])
def test_a_name_from_another_site_is_asked_about_once(answer, name):
    manager = factories.user("manager", "South")
    (problem,) = planned(manager, south("S1")).problems
    assert (problem.remedy, "North" in problem.message) == (Remedy.NAMESAKE, False)
    api = factories.with_token(manager)
    fields = {"reference": "S3", "site": "South", "physician": "Dr A", "performed_on": "2025-04-15"}
    assert "another site" in api.post("/api/v1/procedures/", fields, "application/json").text

    imported(manager, south("S1"), namesakes={"dr a": answer})
    renamed = factories.site("South")
    renamed.name = "Riverside"
    renamed.save()
    imported(manager, south("S2"))
    api.post("/api/v1/procedures/", fields, "application/json")
    assert stored("physician__name") == [("Dr A",)] * 2 + [(name,)] * 3


def test_a_new_name_at_two_sites_of_one_file_is_asked_about_too(admin):
    content = f"{BASIC}\n3,North,Dr B,2025-05-20\n4,South,Dr B,2025-05-20\n"
    assert remedies(admin, content) == [Remedy.NAMESAKE]
    imported(admin, content, namesakes={"dr b": "another"})
    assert stored("physician__name")[:2] == [("Dr B",), ("Dr B (South)",)]


def test_two_who_were_pooled_can_be_parted(admin):
    imported(admin, south("S1"), namesakes={"": "same"})
    Physician.objects.create(name="Dr A (South)")
    imported(admin, south("S1"), physician_and_date="replace")
    assert stored("physician__name") == [("Dr A",), ("Dr A",), ("Dr A (South)",)]


@pytest.mark.parametrize(("field", "meaning"), [("sex", "female"), ("cecum_reached", "no")])
def test_a_remembered_code_holds_at_its_own_sites_alone(admin, field, meaning):
    north, other = (f"\n{s}1,{s},Dr {s},2025-05-20,1" for s in ("North", "South"))
    heading = f"{BASIC},{field}"
    imported(admin, heading + north, values={field: {"1": meaning}})
    assert planned(admin, heading + north).unchanged == 1
    assert set(remedies(admin, heading + other)) == {Remedy.VALUE}
    assert set(remedies(admin, heading + north + other)) == {Remedy.VALUE}
    imported(admin, heading + other, values={field: {"1": ""}})
    assert [planned(admin, heading + rows).unchanged for rows in (north, other)] == [1, 1]
    assert set(remedies(admin, heading + north + other)) == {Remedy.VALUE}


@pytest.mark.parametrize("sites", [["North"], ["North", "South"]])
def test_codes_from_the_first_release_hold_where_they_can_be_of_one_site_only(sites):
    manager = factories.user("manager", *sites)
    ImportMapping.objects.create(user=manager, values={"sex": {"1": "female"}})
    migration = import_module("colonoq_web.procedures.migrations.0007_meanings_by_site")
    migration.give_mappings_to_their_sites(apps, None)
    found = errors(manager, "reference,site,sex\nR1,North,1")
    assert ['once read as "female"' in each for each in found] == [True] * (len(sites) - 1)


def test_a_remembered_heading_displaces_a_known_one_at_its_own_sites_alone(admin):
    heading = "No,Reference,site,Consultant,date"
    north, south = (f"{heading}\n7,X,{site},Dr {site},2025-05-20" for site in ("North", "South"))
    imported(admin, north, columns={"no": "reference", "consultant": "physician"})
    imported(admin, south)
    assert {("7", "North"), ("X", "South")} < set(stored("reference", "site__name"))
    assert [planned(admin, each).unchanged for each in (north, south)] == [1, 1]


def test_a_physicians_code_holds_at_its_own_sites_alone(admin):
    imported(admin, south("S1"), namesakes={"": "same"})
    coded = f"{BASIC}\nR3,North,1,2025-05-20"
    imported(admin, coded, values={"physician": {"1": "Dr A"}})
    assert planned(admin, coded).unchanged == 1
    assert remedies(admin, coded.replace("North", "South")) == [Remedy.VALUE]


def test_rows_that_differ_in_any_column_are_not_repeats(admin):
    rows = "".join(f"\nR9,North,Dr A,2025-04-15,{place}" for place in ("Cecum", "Rectum", "cecum"))
    (error,) = errors(admin, f"{BASIC},Location{rows}")
    assert error.startswith("Row 3")
    assert 'differs in "Location"' in error


MIXED = (
    "\nR3,North,Dr A,2025-04-15,Colonoscopy,Yes"
    "\nR3,North,Dr C,2025-04-15,OGD,Duodenum"
    "\nR2,North,Dr A,2025-03-15,Flexible sigmoidoscopy,No"
    "\nR4,North,Dr A,2025-04-15,,No"
)


@pytest.mark.parametrize("heading", ["Procedure type", "Procedure", "Exam"])
def test_other_examinations_are_left_out_and_counted(admin, heading):
    plan = imported(admin, f"{BASIC},{heading},Cecum reached{MIXED}")
    assert plan.counts == "2 new, 0 changed, 0 unchanged, 2 left out"
    assert "1 were stored earlier, and count until you delete them: row 4" in plan.notes[1]
    assert stored("cecum_reached") == [(None,), (None,), (True,), (False,)]
    assert names(Physician) == ["Dr A"]


def test_examinations_under_another_heading_are_a_question(admin):
    content = f"{BASIC},Untersuchung,Extent{MIXED}"
    assert remedies(admin, content) == [Remedy.COLUMN]
    assert imported(admin, content, columns={"untersuchung": "examination"}).left_out == 2
    twice = f"{BASIC},Procedure type,Procedure\nR3,North,Dr A,2025-03-14,Colonoscopy,Flexisig"
    assert remedies(admin, twice) == [Remedy.COLUMN]
    assert planned(admin, f"{BASIC},Type\nR1,North,Dr A,2025-03-14,Elective").unchanged == 1


def test_an_examination_that_is_not_understood_is_a_question(admin):
    content = f"{BASIC},Procedure type\nR3,North,Dr A,2025-04-15,45330"
    assert remedies(admin, content) == [Remedy.VALUE]
    mapped = {"examination": {"45330": "other examination"}}
    assert imported(admin, content, values=mapped).left_out == 1


def withdrawals(heading, *times):
    return f"{BASIC},{heading}" + "".join(
        f"\n{n:02},North,Dr A,2025-03-14,{time}" for n, time in enumerate(times)
    )


@pytest.mark.parametrize(
    ("times", "unit", "first"),
    [
        ([210, 185], "seconds", 3.5),
        ([420, 510, 600], "seconds", 7),
        ([8, 9, 210], "minutes", 8),
        ([0.1, 0.15], "hours", 6),
        ([f"6.{seconds:02}" for seconds in range(30, 45)], "mm.ss", 6.5),
    ],
)
def test_an_implausible_column_asks_for_its_unit(admin, times, unit, first):
    content = withdrawals("Withdrawal time", *times)
    assert remedies(admin, content) == [Remedy.UNIT]
    imported(admin, content, withdrawal_unit=unit)
    assert stored("withdrawal_min")[0] == (pytest.approx(first),)


def test_a_heading_gives_the_unit_if_the_numbers_agree(admin):
    assert remedies(admin, withdrawals("Withdrawal time (s)", 8, 9)) == [Remedy.UNIT]
    imported(admin, withdrawals("Withdrawal time (s)", 210, "8:30", "9 min"))
    assert stored("withdrawal_min")[:3] == [(3.5,), (8.5,), (9,)]
    assert remedies(admin, withdrawals("Withdrawal (mm:ss)", 7.5)) == [Remedy.UNIT]
    imported(admin, withdrawals("Withdrawal (mm.ss)", "6.30"))
    assert stored("withdrawal_min")[0] == (6.5,)
    assert errors(admin, withdrawals("Withdrawal times", 6.5, 0, 75, 9.25)) == []
