import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from colonoq_web.procedures import findings
from colonoq_web.procedures.models import Finding, Procedure, Wording
from colonoq_web.procedures.revisions import Entry
from tests.web import factories
from tests.web.api.test_batch import ADENOMA, LIST, UNKNOWN_WORDS, everything, row

POLYP = {"kind": "polyp", "place": "rectum", "histology": "serrated"}


def post(api, **fields):
    return api.post(LIST, row(**fields), "application/json")


def patch(api, fields):
    return api.patch(f"{LIST}{Procedure.objects.get().pk}/", fields, "application/json")


def counts(answer):
    return tuple(answer.json()[key] for key in ("adenomas", "serrated_lesions", "counts_from"))


def test_a_list_replaces_the_kinds_that_it_holds(api):
    assert counts(post(api, findings=[POLYP])) == (0, 1, "findings")
    with_jar = patch(api, {"findings": [ADENOMA]})
    assert counts(with_jar) == (1, 0, "findings")
    assert with_jar.json()["findings"] == [
        {**POLYP, "label": None, "size_mm": None, "corrected": False},
        {**ADENOMA, "corrected": False},
    ]
    pending = patch(api, {"findings": [{"kind": "jar"}]})
    assert counts(pending) == (None, None, "findings")
    assert [each["label"] for each in pending.json()["findings"]] == [None, None]
    assert len(patch(api, {"age": 50}).json()["findings"]) == 2
    emptied = patch(api, {"findings": [], "adenomas": 2})
    assert (counts(emptied), emptied.json()["findings"]) == ((2, None, None), [])


def test_a_diagnosis_is_read_or_waits_and_is_never_sent_back(api, manager):
    read = {"kind": "jar", "place": "Sigmoid colon polyp", "diagnosis": "Sessile serrated adenoma"}
    sent = {"findings": [read, UNKNOWN_WORDS], "serrated_lesions": 1, "adenomas": 1}
    made = post(api, **sent)
    assert [(each["place"], each["histology"]) for each in made.json()["findings"]] == [
        ("sigmoid", "serrated"),
        (None, None),
    ]
    assert (counts(made), "Example" in made.text) == ((None, None, "findings"), False)
    findings.classify_wording(user=manager, wording=Wording.objects.get(), histology="other")
    before = everything()
    for again in (sent, {"findings": made.json()["findings"]}):
        assert counts(patch(api, again)) == (0, 1, "findings")
        assert everything() == before


def test_a_text_goes_when_nothing_waits_for_it(api):
    post(api, findings=[UNKNOWN_WORDS])
    patch(api, {"findings": [UNKNOWN_WORDS | {"diagnosis": "Tubular adenoma"}]})
    assert (Wording.objects.count(), Procedure.objects.get().adenomas) == (0, 1)


def test_a_correction_survives_a_repeat_but_not_an_amendment(api, manager):
    sent = {"findings": [ADENOMA], "adenomas": 1}
    post(api, **sent)
    wrong = Finding.objects.get()
    findings.correct_finding(user=manager, finding=wrong, fields={"histology": "other"})
    assert counts(patch(api, sent)) == (0, 0, "findings")
    assert counts(patch(api, {"findings": [ADENOMA | {"histology": "serrated"}]}))[:2] == (0, 1)


def test_what_was_fetched_changes_nothing_whoever_made_the_findings(api, manager):
    procedure = factories.procedure("GG", polyps=1)
    laboratorys = [
        Entry("jar", case, "A", "cecum", histology="adenoma", version=case) for case in "123"
    ]
    findings.revise_findings({procedure.pk: laboratorys})
    findings.add_finding(user=manager, procedure=procedure, fields={"histology": "serrated"})
    fetched = [api.get(LIST).json()["results"][0]]
    for finding, said in zip(Finding.objects.all(), ("outside", "other"), strict=False):
        findings.correct_finding(user=manager, finding=finding, fields={"histology": said})
    fetched += api.get(LIST).json()["results"]
    before = everything()
    for each in fetched:
        assert patch(api, each).json() == fetched[-1]
        assert everything() == before


@pytest.mark.parametrize(
    ("fields", "wrong"),
    [
        ({"findings": [ADENOMA], "adenomas": 2}, "adenomas"),
        ({"findings": [ADENOMA, {"kind": "jar"}], "adenomas": 0}, "adenomas"),
        ({"findings": [ADENOMA | {"place": "knee"}]}, "findings[0].place"),
        ({"findings": [ADENOMA | {"size_mm": "NaN"}]}, "findings[0].size_mm"),
        ({"findings": [ADENOMA | {"diagnosis": "Normal"}]}, "findings[0].diagnosis"),
        ({"findings": [POLYP, None]}, "findings[1]"),
        ({"findings": ADENOMA}, "findings"),
        ({"started_at": "2026-03-02"}, "started_at"),
        ({"started_at": "0001-01-01T00:00+14:00"}, "started_at"),
        ({"started_at": "2026-03-02T10:00", "ended_at": "2026-03-02T09:00"}, "ended_at"),
    ],
)
def test_an_error_says_where_it_lies(api, fields, wrong):
    answer = post(api, **fields)
    assert (answer.status_code, list(answer.json()["errors"])) == (400, [wrong])


def test_a_count_by_itself_cannot_overrule_findings(api):
    post(api, findings=[ADENOMA])
    assert list(patch(api, {"adenomas": 0, "age": 50}).json()["errors"]) == ["adenomas"]


def test_times_are_local_and_a_change_of_zone_holds_up_no_other_edit(api, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    made = post(api, room=" Room 2 ", started_at="2026-03-02T08:00").json()
    assert (made["room"], made["started_at"]) == ("Room 2", "2026-03-02T08:00:00+09:00")
    settings.TIME_ZONE = "UTC"
    assert patch(api, {"age": 50}).json()["started_at"] == "2026-03-01T23:00:00Z"


def test_a_longer_list_takes_no_more_queries(api):
    def queries():
        with CaptureQueriesContext(connection) as made:
            api.get(LIST)
            api.get(LIST, {"updated_since": "2000-01-01T00:00Z"})
        return sum("procedures_" in each["sql"] for each in made)

    post(api, findings=[ADENOMA])
    few = queries()
    for reference in "234":
        post(api, reference=reference, findings=[ADENOMA])
    assert queries() == few
