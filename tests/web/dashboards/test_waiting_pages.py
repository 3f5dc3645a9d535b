"""The Waiting page and its count, and deciding about diagnoses and jars."""

import re
from datetime import date, timedelta

import pytest
from django.db import OperationalError
from django.urls import reverse
from django.utils import timezone

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.feedback.backlog import Backlog
from colonoq_web.importing.diagnoses import Diagnoses
from colonoq_web.importing.models import Delivery, Source
from colonoq_web.procedures import patients
from colonoq_web.procedures.laboratory import Filing, Heading
from colonoq_web.procedures.models import Completeness, LabReport, Wording
from colonoq_web.uploads.models import WatchedFile
from tests.web import factories

DAY = date(2026, 3, 2)
ADENOMA = "Tubular adenoma"
ODD = "Zebroid <b>lesion</b> of Mrs Quillfeather"
JARS, DIAGNOSES = "/waiting/jars/", "/waiting/diagnoses/"


def receive(*diagnoses, at="North", place="Sigmoid colon", patient="", **heading):
    """One laboratory report, with a jar for each diagnosis."""
    site, reader = factories.site(at), Diagnoses()
    jars = [
        reader.entry(site.pk, kind="jar", label=label, place_text=place, diagnosis=text)
        for label, text in zip("ABCDEF", diagnoses, strict=False)
    ]
    heading = Heading(patient=patients.patient_digest(site.pk, patient), **heading)
    Filing(site.pk, {heading: reader.keep({0: jars})[0]}).write()
    return LabReport.objects.order_by("pk").last()


def examined(patient, day=DAY, **fields):
    made = factories.procedure(performed_on=day, polyps=1, **fields)
    digest = patients.patient_digest(made.site_id, patient)
    patients.keep_patient_keys(made.site_id, {made.pk: digest}, [])
    return made


def adenomas(*procedures):
    for each in procedures:
        each.refresh_from_db()
    return [each.adenomas for each in procedures]


def badge(response):
    found = re.search(r'class="badge[^>]*>([\d,]+)', response.text)
    return found and found[1]


def said(response):
    return [str(each) for each in response.context["messages"]]


def one_of_each_kind(at):
    site = factories.site(at)
    factories.analysed_video(site, "GG", name=f"loose at {at}.mp4")
    WatchedFile.objects.create(site=site, size=1, modified_ns=1, name="a.mp4", refusal="No video.")
    receive(ADENOMA, ODD, at=at, reference="NOT-YET")
    factories.procedure("GG", at=at)


def test_each_user_sees_what_they_can_act_on_at_their_sites(pages, admin):
    one_of_each_kind("North")
    one_of_each_kind("South")
    shown = pages.get("/waiting/")
    assert "2 videos, 2 jars, 1 diagnosis and 1 withdrawal are waiting" in shown.text
    assert "loose at North.mp4" in shown.text
    assert "South" not in shown.text
    assert badge(shown) == badge(pages.get("/procedures/")) == badge(pages.get("/nowhere/")) == "6"

    shown = factories.signed_in(factories.user("uploader", "North")).get("/waiting/")
    assert "2 videos and 1 withdrawal are waiting" in shown.text
    assert [each for each in ("Quillfeather", "NOT-YET", JARS) if each in shown.text] == []
    assert badge(shown) == "3"
    assert badge(factories.signed_in(admin).get("/waiting/")) == "11"  # The diagnosis is one.
    physician = factories.signed_in(factories.user("physician", "North"))
    assert "/waiting/" not in physician.get("/procedures/").text


def test_the_count_follows_a_change_of_sites_or_role_at_once(manager, pages):
    one_of_each_kind("South")
    quiet = Source.objects.create(name="Nightly", folder="/gone", folder_error="It is gone.")
    quiet.sites.add(factories.site("South"))
    assert badge(pages.get("/password/")) is None
    manager.sites.add(factories.site("South"))
    assert badge(pages.get("/password/")) == "7"
    manager.role = "uploader"
    manager.save()
    assert badge(pages.get("/password/")) == "3"


def test_a_match_in_doubt_waits_too(pages):
    made = factories.procedure("GG", withdrawal_start_s=0)
    made.videos.update(time_match="clear")
    assert badge(pages.get("/waiting/")) is None
    made.videos.update(time_match="doubtful")
    shown = pages.get("/waiting/")
    assert "1 video is waiting" in shown.text
    assert f'its match to <a href="{made.get_absolute_url()}">' in shown.text


def test_with_nothing_waiting_there_is_no_count_and_videos_can_be_uploaded(pages):
    shown = pages.get("/waiting/")
    assert "Nothing is waiting" in shown.text
    assert 'href="/videos/">Upload videos' in shown.text
    assert badge(shown) is None
    for address in ("/videos/", "/videos/rooms/", "/withdrawals/", "/disputes/", JARS, DIAGNOSES):
        assert ">Everything</a>" in pages.get(address).text


def test_the_count_is_no_view_of_procedures_and_its_failure_hides_no_page(pages, monkeypatch):
    factories.procedure("GG")
    assert badge(pages.get("/password/")) == "1"
    assert AccessEntry.objects.get(route="change-password").procedure_set == ""

    def fail(_):
        raise OperationalError

    monkeypatch.setattr(Backlog, "withdrawals", property(fail))
    shown = pages.get("/nowhere/")
    assert (shown.status_code, badge(shown)) == (404, None)


def test_imports_that_need_a_decision_and_quiet_sources_are_pointed_out(pages):
    def source(name, *sites, **fields):
        made = Source.objects.create(name=name, **fields)
        made.sites.set(map(factories.site, sites))
        return made

    long_ago = timezone.now() - timedelta(days=9)
    nightly = source("Nightly", "North", folder="/exports")
    held = Delivery.objects.create(source=nightly, state="waiting", outcome="A column is new.")
    for state in ("imported", "queued", "queued"):
        Delivery.objects.create(source=nightly, state=state)
    quiet = source("Laboratory", "North", folder="/lab", heard_at=long_ago)
    source("Broken", "North", folder="/gone", folder_error="The folder cannot be read.")
    source("By hand", "North", heard_at=long_ago)
    source("Of two sites", "North", "South", folder="/both", heard_at=long_ago)
    text = pages.get("/waiting/").text
    assert "3 imports are waiting" in text
    assert "A column is new. 2 later files are in line behind it." in text
    assert f'"{held.get_absolute_url()}"' in text
    assert f'"{quiet.get_absolute_url()}">Laboratory has gone quiet' in text
    assert "The folder cannot be read." in text


# Diagnoses


def classify(pages, wording, histology):
    sent = {"wording": wording.key, "histology": histology}
    return pages.post(reverse("classify-diagnosis"), sent, follow=True)


def test_a_wording_shows_once_and_one_click_classifies_it_at_all_own_sites(caplog):
    pages = factories.signed_in(factories.user("manager", "North", "South"))
    made = [factories.procedure(at=at, polyps=1) for at in ("North", "South", "West")]
    for each in made:
        receive(ODD, at=each.site.name, reference=each.reference)
    receive("Quaggoid change", reference=factories.procedure().reference)
    shown = pages.get(DIAGNOSES)
    [(first, example), (second, _)] = shown.context["diagnoses"]
    assert (first.wording.text, first.jars, second.jars, example) == (ODD, 2, 1, made[1])
    assert shown.text.count("Zebroid &lt;b&gt;lesion") == 1

    caplog.set_level("DEBUG")
    shown = classify(pages, first.wording, "adenoma")
    assert said(shown) == ["2 jars are classified as “Adenoma”."]
    assert adenomas(*made) == [1, 1, None]
    left = [shown.text, shown.redirect_chain, [*AccessEntry.objects.values()], caplog.text]
    assert "Quillfeather" not in str([*left, dict(pages.session)])


def test_a_slip_can_be_changed_but_a_colleagues_answer_is_not_overwritten(pages):
    made = factories.procedure(polyps=1)
    receive(ODD, reference=made.reference)
    wording = Wording.objects.get()
    assert "Change your last answer, “Adenoma”" in classify(pages, wording, "adenoma").text
    classify(pages, wording, "serrated")
    assert adenomas(made) == [0]
    colleague = factories.signed_in(factories.user("manager", "North"))
    assert "already been classified" in said(classify(colleague, wording, "adenoma"))[0]
    assert (*adenomas(made), made.serrated_lesions) == (0, 1)


def test_another_sites_answer_stands(admin, pages):
    north, south = (factories.procedure(at=at, polyps=1) for at in ("North", "South"))
    for each in (north, south):
        receive(ODD, at=each.site.name, reference=each.reference)
    classify(pages, Wording.objects.get(site=north.site), "other")
    classify(factories.signed_in(admin), Wording.objects.get(site=south.site), "adenoma")
    assert adenomas(north, south) == [0, 1]


def test_another_sites_wording_is_not_found_and_a_bad_answer_changes_nothing(pages):
    for at in ("North", "South"):
        receive(ODD, at=at, reference="X-1")
    own, other = Wording.objects.order_by("site__name")
    assert classify(pages, other, "adenoma").status_code == 404
    assert said(classify(pages, own, "benign")) == ["Choose what the diagnosis means."]
    assert Wording.objects.waiting().count() == 2


def test_a_doubtful_place_is_shown_and_the_page_is_kept(pages):
    receive(ADENOMA, place="Site of the zebra", reference="X-0")
    for number in range(26):
        receive(*[f"Zebroid change of type {number}"] * 2, reference=f"X-{number + 1}")
    shown = pages.get(DIAGNOSES + "?page=2")
    assert "From <q>Site of the zebra</q>" in shown.text
    sent = {"wording": shown.context["diagnoses"][0][0].wording.key, "histology": "other"}
    assert f'action="{DIAGNOSES}classify/?page=2"' in shown.text
    assert pages.post(DIAGNOSES + "classify/?page=2", sent).url == DIAGNOSES + "?page=2"


# Jars


@pytest.mark.parametrize(
    ("heading", "reason", "candidates"),
    [
        ({"reference": "Z-9"}, "No procedure has this reference yet", 0),
        ({"reference": "123"}, "look alike", 1),
        ({"reference": "00123", "day": DAY + timedelta(days=200)}, "far from", 1),
        ({"patient": "77", "day": DAY + timedelta(days=3)}, "had 2 colonoscopies in the 7", 2),
        ({"patient": "77", "day": DAY + timedelta(days=20)}, "but not in the 7 days", 2),
        ({"reference": "00123?"}, "the row above", 1),
        ({"reference": "G1", "patient": "77", "day": DAY + timedelta(days=8)}, "but the pat", 1),
        ({"patient": "78", "day": DAY}, "No procedure of this patient", 0),
        ({"patient": "77"}, "has no date", 0),
    ],
)
def test_a_report_says_why_it_waits(pages, heading, reason, candidates):
    examined("77", reference="00123")
    examined("77", DAY + timedelta(days=1))
    receive(ADENOMA, **heading)
    text = pages.get(JARS).text
    assert reason in text
    assert text.count(">Assign to ") == candidates
    assert "Jar A, sigmoid colon: adenoma" in text


def test_a_case_that_only_stands_for_the_day_is_not_shown(pages):
    receive(ADENOMA, patient="77", day=DAY, case=DAY.isoformat())
    receive(ADENOMA, patient="78", day=DAY, case="S26-1")
    text = pages.get(JARS).text
    assert re.findall(r"laboratory case ([\w-]+)", text) == ["S26-1"]
    assert text.count("By patient number") == 2


def test_jars_go_to_the_procedure_that_is_chosen_and_only_once(pages):
    first, second = examined("77"), examined("77", DAY + timedelta(days=1))
    elsewhere = factories.procedure(at="South")
    address = reverse(
        "assign-jars", args=[receive(ADENOMA, patient="77", day=second.performed_on).pk]
    )
    refused = pages.post(address, {"reference": elsewhere.reference}, follow=True)
    assert said(refused) == ["North has no procedure with that reference."]
    shown = pages.post(address, {"reference": f" {second.reference.lower()} "}, follow=True)
    assert "No jar is waiting" in shown.text
    again = pages.post(address, {"reference": first.reference}, follow=True)
    assert said(again) == ["These jars no longer wait."]
    assert adenomas(first, second) == [None, 1]


def test_the_ticked_reports_are_left_out_all_or_none(pages):
    one, two, three = (receive(ADENOMA, reference=f"X-{number}") for number in range(3))
    other = receive(ADENOMA, at="South", reference="X-9")

    def dismiss(*ids):
        return pages.post(reverse("dismiss-jars"), {"report": ids}, follow=True)

    assert dismiss(one.pk, other.pk).status_code == dismiss("x").status_code == 404
    assert said(dismiss())[0].startswith("Tick the reports")
    assert "The jars of 2 reports are left out" in dismiss(two.pk, three.pk).text
    assert said(dismiss(one.pk, two.pk)) == ["These jars no longer wait."]
    assert set(LabReport.objects.waiting()) == {one, other}


def test_declaring_the_file_complete_says_what_it_does_and_can_be_withdrawn(pages):
    assert "No procedure has a jar yet" in pages.get(JARS).text
    days = [DAY + timedelta(days=each) for each in (-1, 0, 1, 9)]
    made = [factories.procedure(performed_on=day, polyps=1) for day in days]
    factories.procedure(polyps=0)
    receive(ADENOMA, reference=made[1].reference)
    receive(ADENOMA, reference="X-1")
    text = pages.get(JARS).text
    assert 'name="first" value="2026-03-02"' in text
    assert "1 jar of this site still waits" in text

    def declare(**sent):
        return pages.post(reverse("declare-complete", args=[made[0].site_id]), sent, follow=True)

    for wrong in ("", "03/05/2026", "2026-03-01", "2999-01-01"):
        assert "alert-danger" in declare(first="2026-03-02", last=wrong).text
    assert not Completeness.objects.exists()
    shown = declare(first="2026-03-02", last="2026-03-05")
    assert "1 procedure with polyps and no jar now counts as having no adenoma" in said(shown)[0]
    assert "Complete from 2026-03-02 to 2026-03-05" in shown.text
    assert adenomas(*made) == [None, 1, 0, None]
    declare(first="2026-03-02", last="2026-03-05", withdraw="")
    assert adenomas(*made) == [None, 1, None, None]
