import json
import threading
from datetime import date
from io import BytesIO

import pytest
from django.db import connection, connections
from django.test.utils import CaptureQueriesContext

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import AccessEntry, Site
from colonoq_web.analysis.models import OwedScore
from colonoq_web.api.bodies import MOST_BATCH_BYTES
from colonoq_web.procedures import laboratory
from colonoq_web.procedures.findings import revise_findings
from colonoq_web.procedures.models import Finding, Physician, Procedure, Wording
from colonoq_web.procedures.revisions import Entry
from tests.web import factories

LIST = "/api/v1/procedures/"
URL = f"{LIST}batch/"
ADENOMA = {"kind": "jar", "label": "A", "place": "cecum", "size_mm": 6, "histology": "adenoma"}
UNKNOWN_WORDS = {"kind": "jar", "label": "B", "diagnosis": "Zork, as for Mrs Example"}


def row(reference="1", **fields):
    basic = {"site": "North", "physician": "Dr A", "performed_on": "2026-03-02"}
    return {"reference": reference, **basic, **fields}


def send(client, *rows):
    return client.post(URL, list(rows), "application/json")


def outcomes(answer):
    assert answer.status_code == 200, answer.json()
    return [each["outcome"] for each in answer.json()["results"]]


def everything():
    return [list(model.objects.order_by("pk").values()) for model in (Procedure, Finding, Wording)]


def test_it_creates_updates_and_leaves_alone(api):
    stored = factories.procedure(reference="Ab-1", polyps=2, age=60)
    factories.procedure(reference="Ab 1")
    rows = [
        {"site": "north", "reference": "AB-1", "polyps": 3},
        row("Ab 1"),
        row("2", bbps_right=2, bbps_transverse=3, bbps_left=3, findings=[ADENOMA]),
    ]
    answer = api.post(URL, {"procedures": rows}, "application/json")
    assert outcomes(answer) == ["updated", "unchanged", "created"]
    assert [answer.json()[key] for key in ("created", "updated", "unchanged")] == [1, 1, 1]
    stored.refresh_from_db()
    assert (stored.reference, stored.polyps, stored.age) == ("Ab-1", 3, 60)
    [made] = api.get(LIST, {"reference": "2"}).json()["results"]
    assert made["id"] == answer.json()["results"][2]["id"]
    assert (made["bbps"], made["adenomas"], made["counts_from"]) == (8, 1, "findings")


def test_a_repeat_and_what_was_fetched_change_nothing(api):
    times = {"started_at": "2026-03-02T09:00", "ended_at": "2026-03-02T09:30:15"}
    rows = [
        row("1", findings=[ADENOMA, UNKNOWN_WORDS], physician_identifier="GMC 7012345", **times),
        row("2", findings=[{"kind": "polyp"}, {"kind": "polyp"}], polyps=2, adenomas=1),
        row("3", findings=[], sex=None, room=None, bbps=6.5, withdrawal_min=7.1),
        row("4", findings=[ADENOMA], adenomas=1, serrated_lesions=0, polyps=0),
    ]
    assert outcomes(send(api, *rows)) == ["created"] * 4
    before = everything()
    for again in (rows, api.get(LIST).json()["results"]):
        assert outcomes(send(api, *again)) == ["unchanged"] * 4
        assert everything() == before


def test_every_wrong_row_is_named_and_nothing_is_saved(admin):
    answer = send(
        factories.with_token(admin),
        row("1", findings=[UNKNOWN_WORDS]),
        row("2", polyps="many", polips=1),
        row("3", polyps=1, adenomas=2),
        row("1"),
        {"site": "North", "reference": "5"},
        row("6", findings=[ADENOMA, {"kind": "jar", "histology": "?", "sise": 1}, {}]),
        "7",
        {},
        row("9", findings=[ADENOMA], adenomas=0),
        row("10", started_at="2026-03-03T09:00"),
        row("unknown"),
    )
    assert answer.status_code == 400
    assert answer.json()["detail"].startswith("Nothing was saved. Rows with errors: 10 of 11.")
    assert {key.removeprefix("procedures") for key in answer.json()["errors"]} == {
        *("[1].polyps", "[1].polips", "[2].adenomas", "[3].reference"),
        *("[4].physician", "[4].performed_on"),
        *("[5].findings[1].histology", "[5].findings[1].sise", "[5].findings[2].kind"),
        *("[6]", "[7].site", "[7].reference", "[8].adenomas", "[9].started_at", "[10].reference"),
    }
    assert not any(model.objects.exists() for model in (Site, Physician, Procedure, Wording))


def test_rights_are_those_of_a_single_post(api):
    elsewhere = factories.procedure(at="South", by="Dr S", reference="1", polyps=1)
    elsewhere.physician.sites.add(elsewhere.site)
    errors = send(api, row(site="South", polyps=9), row(physician="Dr S")).json()["errors"]
    assert list(errors) == ["procedures[0].site", "procedures[1].physician"]
    uploader = factories.with_token(factories.user("uploader", "North"))
    assert list(send(uploader, row()).json()["errors"]) == ["procedures[0].physician"]
    assert outcomes(send(api, row())) == ["created"]
    assert outcomes(send(uploader, row(age=50))) == ["updated"]
    assert Procedure.objects.get(site=elsewhere.site).polyps == 1


@pytest.mark.parametrize("body", [[{}] * 1001, {"procedures": {}}, {}, "text", {"rows": []}])
def test_too_many_rows_or_no_list_is_refused_as_a_whole(api, body):
    answer = api.post(URL, json.dumps(body), "application/json")
    assert (answer.status_code, len(answer.json()["errors"])) == (400, 1)


def test_a_body_over_the_limit_says_so(api):
    answer = api.post(URL, " " * MOST_BATCH_BYTES + "[]", "application/json")
    assert (answer.status_code, "16 MB" in answer.json()["detail"]) == (413, True)


@pytest.mark.slow
@pytest.mark.parametrize("headers", [{}, {"Transfer-Encoding": "chunked"}])
def test_a_full_batch_fits_and_takes_few_queries(api, headers, settings):
    jar = {"kind": "jar", "place": "Caecum", "diagnosis": "Tubular adenoma. " * 60}
    rows = [row(str(n), physician=f"Dr {n % 5}", findings=[jar] * 3) for n in range(1000)]
    body = json.dumps(rows).encode()
    assert len(body) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    with CaptureQueriesContext(connection) as queries:
        answer = api.post(
            URL, body, "application/json", headers=headers, **{"wsgi.input": BytesIO(body)}
        )
    assert outcomes(answer) == ["created"] * 1000
    assert Procedure.objects.filter(adenomas=3).count() == 1000
    assert len(queries) < 200


def test_the_feed_and_the_log_tell_of_a_new_physician(api):
    moved, same = (factories.procedure(reference=each) for each in "12")
    since = api.get(LIST, {"updated_since": "2000-01-01T00:00Z"}).json()["next_updated_since"]
    assert outcomes(send(api, row("1", physician="Dr B"), row("2"))) == ["updated", "unchanged"]
    entry = AccessEntry.objects.get(route="api:batch")
    assert (entry.action, entry.detail[:33]) == ("changed", "0 created, 1 updated, 1 unchanged")
    assert access_log.ids_in(entry.procedure_set) == [moved.pk, same.pk]
    changes = api.get(LIST, {"updated_since": since}).json()["results"]
    assert [(each["id"], each["physician"]) for each in changes] == [(moved.pk, "Dr B")]
    former = api.get(LIST, {"updated_since": since, "physician": "Dr A"}).json()
    assert [each["id"] for each in former["removed"]] == [moved.pk]
    assert Physician.objects.named("Dr B").sites.get() == moved.site


def test_it_rescores_and_takes_the_videos_and_jars_that_waited(api):
    filmed = factories.procedure("G" * 60, reference="1", marks_confirmed=True, polyps=0)
    video = factories.analysed_video(filmed.site, "GG", name="AB-77.mp4")
    jars = [Entry("jar", label="A", histology="adenoma", version="v1")]
    laboratory.Filing(filmed.site_id, {laboratory.Heading("AB-77"): jars}).write()
    outcomes(send(api, row("1", withdrawal_start_s=20, polyps=1), row("AB-77")))
    filmed.refresh_from_db()
    assert (filmed.score.withdrawal_s, filmed.marks_confirmed) == (40, False)
    made = Procedure.objects.get(videos=video)
    assert (made.reference, made.status, made.adenomas) == ("AB-77", "scored", 1)
    assert not OwedScore.objects.exists()


def test_counts_that_jars_have_overtaken_are_ignored_and_named(api):
    sent = row(polyps=2, adenomas=0, serrated_lesions=0)
    pk = send(api, sent).json()["results"][0]["id"]
    revise_findings({pk: [Entry("jar", histology="adenoma", version="v1")]})
    before = everything()
    [result] = send(api, sent).json()["results"]
    assert (result["outcome"], result["ignored"]) == ("unchanged", ["adenomas"])
    assert everything() == before
    assert outcomes(send(api, sent | {"age": 70})) == ["updated"]
    assert Procedure.objects.get().adenomas == 1


def test_an_unknown_count_does_not_undo_a_complete_laboratory_file(api, manager):
    sent, day = row(adenomas=None, serrated_lesions=None), date(2026, 3, 2)
    send(api, sent)
    laboratory.declare_complete(user=manager, site=factories.site(), first=day, last=day)
    assert outcomes(send(api, sent)) == ["unchanged"]
    assert Procedure.objects.get().counts_from == "no_jar"
    answers = [send(api, sent | {"adenomas": 1}) for _ in range(2)]
    assert [*map(outcomes, answers)] == [["updated"], ["unchanged"]]
    assert Procedure.objects.values_list("adenomas", "counts_from").get() == (1, "")


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
@pytest.mark.usefixtures("_profiles_put_back")
def test_two_at_once_make_no_doubles(manager):
    rows = [row(f"a{n}", physician=f"Dr {n % 3}", findings=[ADENOMA]) for n in range(100)]
    shouted = [each | {"reference": each["reference"].upper()} for each in reversed(rows)]
    clients, created = [factories.with_token(manager) for _ in range(2)], []
    together = threading.Barrier(2)

    def run(client, sent):
        together.wait()
        created.append(send(client, *sent).json().get("created"))
        connections.close_all()

    pairs = zip(clients, (rows, shouted), strict=True)
    threads = [threading.Thread(target=run, args=each) for each in pairs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(created) == {0, 100}
    assert [model.objects.count() for model in (Procedure, Finding, Physician)] == [100, 100, 3]
