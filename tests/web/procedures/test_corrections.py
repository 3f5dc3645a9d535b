"""What a person has corrected stays, whatever sends the old value again."""

import random
from datetime import date

import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from colonoq_web.analysis import edits
from colonoq_web.importing.deliveries import SourceWatch
from colonoq_web.importing.models import Delivery
from colonoq_web.importing.reports.plan import kept_in_words
from colonoq_web.procedures import corrections
from colonoq_web.procedures.directory import merge_physicians
from colonoq_web.procedures.models import Correction, Procedure
from colonoq_web.procedures.values import values_of
from tests.web import factories
from tests.web.dashboards.test_import_pages import confirm, upload
from tests.web.dashboards.test_procedure_pages import rendered_values
from tests.web.importing import laboratory
from tests.web.importing.laboratory import counts, imported, planned, source_at
from tests.web.importing.tables import stored, table

NAMING = {"reference": "R1", "site": "North", "physician": "Dr A", "performed_on": "2025-03-14"}
ROW = NAMING | {
    "started_at": "2025-03-14T09:00:20",
    "ended_at": "2025-03-14T09:30:40",
    "polyps": 2,
    "adenomas": 1,
    "indication": "screening",
    "withdrawal_min": 8.5,
    **{"bbps": 5, "bbps_right": 1, "bbps_transverse": 2, "bbps_left": 2},
}


@pytest.fixture
def manager():
    return factories.user("manager", "North", "South")


@pytest.fixture
def procedure(manager):
    imported(manager, table(ROW))
    return Procedure.objects.get()


def edit(pages, procedure, **typed):
    url = f"/procedures/{procedure.pk}/edit/"
    assert pages.post(url, rendered_values(pages.get(url)) | typed).status_code == 302


def now():
    return values_of(Procedure.objects.get())


def batch(api, *rows):
    answer = api.post("/api/v1/procedures/batch/", list(rows), "application/json")
    assert answer.status_code == 200, answer.text
    return answer.json()["results"]


def patch(api, procedure, fields):
    answer = api.patch(f"/api/v1/procedures/{procedure.pk}/", fields, "application/json")
    assert answer.status_code == 200, answer.text
    return answer.json()


def decide(pages, procedure, decision):
    page = pages.get(procedure.get_absolute_url())
    form = {name: rendered_values(page)[name] for name in ("correction", "seen")}
    url = f"/procedures/{procedure.pk}/corrections/"
    return pages.post(url, form | {"decision": decision}, follow=True)


@pytest.fixture(params=["table", "replacing table", "batch", "patch"])
def send(request, manager, api, procedure):
    return {
        "table": lambda row: imported(manager, table(row)),
        "replacing table": lambda row: imported(
            manager, table(row), physician_and_date="replace", replaces_corrected=True
        ),
        "batch": lambda row: batch(api, row),
        "patch": lambda row: patch(api, procedure, row),
    }[request.param]


@pytest.mark.parametrize(
    "typed",
    [
        {"indication": "ibd"},
        {"withdrawal_min": ""},
        {"physician": "Dr B"},
        {"performed_on": "2025-03-13"},
        {"started_at": "09:10"},
        {"bbps": "9"},
        {"bbps_right": "3"},
        {"polyps": "0", "adenomas": "0"},
        {"reference": "R9"},
        {"site": "South"},
        {"site": "South", "reference": "R9", "performed_on": "2025-03-13"},
    ],
    ids=" ".join,
)
def test_a_repeat_leaves_the_correction_and_brings_the_rest(pages, procedure, send, typed):
    before = now()
    edit(pages, procedure, **typed)
    corrected = now()
    assert corrected != before
    send(ROW | {"age": 61})
    assert now() == corrected | {"age": 61}
    assert not Correction.objects.waiting().exists()


def test_filling_in_is_no_correction(pages, procedure, send):
    edit(pages, procedure, age="60")
    send(ROW | {"age": 61})
    assert now()["age"] == 61


def test_putting_a_value_back_ends_its_correction(pages, procedure):
    edit(pages, procedure, polyps="3")
    edit(pages, procedure, polyps="2")
    assert not Correction.objects.exists()


def test_a_dispute_also_holds_what_was_unknown_or_right(manager, procedure):
    fields = {"cecum_reached": True, "indication": "screening"}
    edits.correct_procedure(user=manager, procedure=procedure, fields=fields, reason="Seen.")
    imported(manager, table(ROW | {"cecum_reached": "", "indication": "ibd"}), empty_erases=True)
    assert stored("cecum_reached", "indication") == [(True, "screening")]


def test_a_disputed_date_does_not_get_the_old_days_times(manager, procedure, send):
    fields = {"performed_on": date(2025, 3, 13)}
    edits.correct_procedure(user=manager, procedure=procedure, fields=fields, reason="Seen.")
    send(ROW)
    assert stored("performed_on", *("started_at", "ended_at")) == [(date(2025, 3, 13), None, None)]


def test_a_watched_source_goes_on_without_a_question(admin, pages, procedure, tmp_path):
    edit(pages, procedure, physician="Dr B")
    source_at("North", user=admin, folder=str(tmp_path))
    (tmp_path / "night.csv").write_text(table(ROW))
    SourceWatch(settle_s=0).turn()
    assert Delivery.objects.get().outcome.endswith("1 unchanged, 1 with corrections kept.")
    assert now()["physician"] == "Dr B"


def test_the_preview_and_the_batch_say_what_stays(pages, api, procedure):
    edit(pages, procedure, indication="ibd")
    preview = pages.get(url := upload(pages, table(ROW)).url)
    assert "Indication: the stored value is kept in row 2, because" in preview.text
    assert "<td>Inflammatory bowel disease</td><td>Screening</td>" in preview.text
    assert "1 with corrections kept" in confirm(pages, url).text
    [result] = batch(api, ROW)
    assert (result["outcome"], result["ignored"]) == ("unchanged", ["indication"])
    assert patch(api, procedure, {})["corrected"] == ["indication"]


class TestAFurtherValue:
    @pytest.fixture(autouse=True)
    def _corrected(self, pages, procedure):
        edit(pages, procedure, indication="ibd")

    FURTHER = ROW | {"indication": "genetic"}

    def test_waits_once_however_often_it_comes(self, manager, api, pages, procedure):
        plan = imported(manager, table(self.FURTHER))
        assert "waits for a manager" in kept_in_words(plan)[0]
        batch(api, self.FURTHER)
        assert (now()["indication"], procedure.history.filter(event="withheld").count()) == (
            "ibd",
            1,
        )
        assert "R1" in pages.get("/waiting/corrections/").text
        elsewhere = factories.signed_in(factories.user("manager", "East"))
        assert "Nothing is waiting" in elsewhere.get("/waiting/corrections/").text

    def test_the_waiting_page_counts_it(self, api, pages):
        batch(api, self.FURTHER)
        assert "1 correction is waiting" in pages.get("/waiting/").text

    @pytest.mark.parametrize(("decision", "value"), [("keep", "ibd"), ("take", "genetic")])
    def test_is_decided_for_good(self, manager, pages, procedure, decision, value):
        imported(manager, table(self.FURTHER))
        decide(pages, procedure, decision)
        for row in (ROW, self.FURTHER):
            imported(manager, table(row))
            assert (now()["indication"], Correction.objects.waiting().count()) == (value, 0)

    def test_a_decision_is_on_what_was_shown(self, manager, pages, procedure):
        imported(manager, table(self.FURTHER))
        form = rendered_values(pages.get(procedure.get_absolute_url())) | {"decision": "take"}
        imported(manager, table(ROW | {"indication": "emergency"}))
        answer = pages.post(f"/procedures/{procedure.pk}/corrections/", form, follow=True)
        assert ("has changed since" in answer.text, now()["indication"]) == (True, "ibd")

    def test_is_taken_from_a_patch(self, manager, api, procedure):
        imported(manager, table(self.FURTHER))
        assert patch(api, procedure, {"indication": "genetic"})["indication"] == "genetic"
        imported(manager, table(ROW))
        assert (now()["indication"], Correction.objects.waiting().count()) == ("genetic", 0)

    def test_an_edited_export_can_replace_the_correction(self, pages):
        export = pages.get("/procedures/?format=csv").content
        assert "1 unchanged." in confirm(pages, upload(pages, export).url).text
        url = upload(pages, export.replace(b'"ibd"', b'"genetic"')).url
        assert "Replaces the correction" in pages.get(url).text
        pages.post(url, {"corrected": "replace"})
        confirm(pages, url)
        assert now()["indication"] == "genetic"


def test_a_further_physician_may_be_another_examinations(manager, pages, procedure):
    edit(pages, procedure, physician="Dr B")
    further = table(ROW | {"physician": "Dr Zed"})
    assert "another examination" in str(planned(manager, further).problems[0])
    imported(manager, further, physician_and_date="replace")
    assert (now()["physician"], planned(manager, further).problems) == ("Dr B", [])
    decide(pages, procedure, "take")
    assert now()["physician"] == "Dr Zed"


def test_a_count_that_no_longer_fits_waits_and_stops_no_file(manager, pages, procedure):
    edit(pages, procedure, polyps="1")
    imported(manager, table({"reference": "R1", "site": "North", "adenomas": 2}))
    assert Correction.objects.waiting().get().offered == {"adenomas": 2}
    assert "more than the 1 polyps" in decide(pages, procedure, "take").text
    assert stored("polyps", "adenomas") == [(1, 1)]


def with_jars(manager, *diagnoses):
    rows = (f"R1,{label},Cecum,{each}" for label, each in zip("ABC", diagnoses, strict=False))
    imported(manager, laboratory.table(laboratory.BY_REFERENCE, *rows), site="North")
    return counts("R1"), Correction.objects.count(), Correction.objects.waiting().count()


def test_jars_that_agree_end_a_corrected_count_and_pending_ones_leave_it(manager, pages, procedure):
    edit(pages, procedure, adenomas="2")
    assert with_jars(manager, "Tubular adenoma", "") == ((2, None), 1, 0)
    assert with_jars(manager, "Tubular adenoma", "Tubular adenoma") == ((2, 0), 0, 0)
    assert Procedure.objects.get().counts_from == "findings"


@pytest.mark.parametrize(("decision", "adenomas"), [("take", 1), ("release", 1), ("keep", 2)])
def test_jars_against_a_corrected_count_wait(manager, pages, procedure, decision, adenomas):
    edit(pages, procedure, adenomas="2")
    assert with_jars(manager, "Tubular adenoma") == ((2, 0), 1, 1)
    decide(pages, procedure, decision)
    assert counts("R1") == (adenomas, 0)
    after = with_jars(manager, "Tubular adenoma", "Hyperplastic polyp")
    assert after == ((adenomas, 0), decision == "keep", 0)


def test_findings_by_api_leave_a_corrected_count_too(pages, api, procedure):
    edit(pages, procedure, adenomas="2")
    answer = patch(api, procedure, {"findings": [{"kind": "jar", "histology": "other"}]})
    assert (answer["adenomas"], Correction.objects.waiting().count()) == (2, 1)


def test_no_patch_overrules_an_accepted_dispute(manager, api, procedure):
    fields = {"indication": "ibd"}
    edits.correct_procedure(user=manager, procedure=procedure, fields=fields, reason="Seen.")
    assert patch(api, procedure, {"indication": "diagnostic"})["indication"] == "ibd"
    assert Correction.objects.waiting().get().offered == {"indication": "diagnostic"}


def test_swapped_references_do_not_swap_their_values(manager, pages, api):
    rows = NAMING | {"polyps": 0}, NAMING | {"reference": "R2", "polyps": 3}
    imported(manager, table(*rows))
    one, other = Procedure.objects.order_by("reference")
    for each, reference in ((one, "X"), (other, "R1"), (one, "R2")):
        edit(pages, each, reference=reference)
    assert "could mean either" in " ".join(imported(manager, table(*rows)).notes)
    assert [each["ignored"] for each in batch(api, *rows)] == [["reference"]] * 2
    assert dict(Procedure.objects.values_list("pk", "polyps")) == {one.pk: 0, other.pk: 3}


def test_only_a_manager_releases(manager, pages, procedure):
    edit(pages, procedure, indication="ibd")
    with pytest.raises(PermissionDenied):
        corrections.release(
            user=factories.user("uploader", "North"), correction=Correction.objects.get()
        )
    correction = Correction.objects.get()
    decide(pages, procedure, "release")
    assert now()["indication"] == "ibd"
    imported(manager, table(ROW))
    assert now()["indication"] == "screening"
    with pytest.raises(ValidationError, match="just been released"):
        corrections.release(user=manager, correction=correction)


@pytest.mark.parametrize("merged", ["Dr A", "Dr B"])
def test_it_outlives_a_merge(admin, pages, procedure, send, merged):
    edit(pages, procedure, physician="Dr B")
    kept = factories.physician("Dr Kept")
    kept.sites.add(procedure.site)
    merge_physicians(user=admin, merged=factories.physician(merged), kept=kept)
    corrected = now()
    send(ROW)
    assert (now(), Correction.objects.waiting().count()) == (corrected, 0)


class TestACorrectedReference:
    def test_is_not_posted_again(self, api, pages, procedure):
        edit(pages, procedure, reference="R9")
        answer = api.post("/api/v1/procedures/", NAMING)
        assert (answer.status_code, "has been corrected" in answer.text) == (400, True)

    def test_is_free_for_another_days_examination(self, manager, pages, procedure):
        edit(pages, procedure, reference="R9")
        imported(manager, table(NAMING | {"performed_on": "2025-04-01"}))
        assert stored("reference", "polyps") == [("R1", None), ("R9", 2)]

    def test_a_typing_slip_does_not_swallow_the_real_one(self, manager, pages):
        pages.post("/procedures/new/", NAMING | {"polyps": "7"})
        edit(pages, Procedure.objects.get(), reference="R2")
        imported(manager, table(ROW))
        assert stored("reference", "polyps") == [("R1", 2), ("R2", 7)]

    def test_at_another_site_is_out_of_reach(self, pages, procedure):
        edit(pages, procedure, site="South", reference="R9")
        north, corrected = factories.user("manager", "North"), now()
        plan = imported(north, table(ROW | {"age": 61}))
        [result] = batch(factories.with_token(north), ROW | {"age": 61})
        assert (now(), plan.left_out, result["reference"]) == (corrected, 1, "R1")
        assert "South" not in repr(plan.notes)


@pytest.mark.parametrize("seed", range(4))
def test_whatever_is_sent_the_corrections_stay_and_the_values_fit(manager, api, procedure, seed):
    chance = random.Random(seed)

    def some_values():
        segments = {f"bbps_{at}": chance.randrange(4) for at in ("right", "transverse", "left")}
        polyps = chance.randrange(4)
        return chance.choice([segments, {"bbps": float(chance.randrange(10))}]) | {
            "polyps": polyps,
            "adenomas": chance.randint(0, polyps),
        }

    name = ["bbps", "bbps_left", "polyps", "adenomas"][seed]
    edits.correct_procedure(user=manager, procedure=procedure, fields={name: 1}, reason="Seen.")
    for turn in range(10):
        row = NAMING | some_values()
        batch(api, row) if turn % 2 else imported(manager, table(row))
        assert now()[name] == 1
        Procedure.objects.get().clean()
