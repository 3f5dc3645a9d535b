from dataclasses import replace
from importlib import import_module

import pytest
from django.apps import apps
from django.db.models import F
from fhir.resources.R4B.bundle import Bundle
from fhir.resources.R4B.codesystem import CodeSystem

from colonoq_web.analysis import worker
from colonoq_web.analysis.fitting import catalog
from colonoq_web.analysis.models import Job, JobState, Score
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.analysis.scoring.rescoring import rescore
from colonoq_web.analysis.videos import parts
from colonoq_web.operations.models import Installation, PublishedMeasure
from tests.web import factories
from tests.web.analysis.fitting.test_activation import OPPOSITE, activate


def bundle_of(api, procedure, **headers):
    url = f"/api/v1/procedures/{procedure.pk}/fhir/"
    response = api.get(url, headers={"Accept": "application/fhir+json; fhirVersion=4.0", **headers})
    assert response["Content-Type"] == "application/fhir+json"
    return Bundle.model_validate_json(response.content)


def observations_of(api, procedure):
    found = [each.resource for each in bundle_of(api, procedure).entry[1:]]
    for each in found:
        assert (each.valueQuantity is None) != (each.dataAbsentReason is None)
    return found


def statuses(api, procedure):
    return [each.status for each in observations_of(api, procedure)]


def scored(**fields):
    return factories.procedure(
        "G" * 15 + "P" * 15 + "G" * 30, **{"polyps": 0, "withdrawal_start_s": 20, **fields}
    )


def change(api, procedure, **fields):
    url = f"/api/v1/procedures/{procedure.pk}/"
    assert api.patch(url, fields, content_type="application/json").status_code == 200


def analysis_is(state, procedure):
    Job.objects.filter(video__procedure=procedure, kind="analyse").update(state=state)
    rescore(procedure.pk)


@pytest.fixture
def published(api):
    procedure = scored()
    assert statuses(api, procedure) == ["final"] * 4
    return procedure


def test_a_score_is_a_procedure_with_its_observations(api):
    procedure = factories.procedure("G" * 60, reference="0042", polyps=0, withdrawal_start_s=20)
    first, *others = bundle_of(api, procedure).entry
    made, [coding] = first.resource, first.resource.code.coding
    assert (coding.system, coding.code) == ("http://snomed.info/sct", "73761001")
    assert (made.identifier[0].value, str(made.performedDateTime)) == ("0042", "2026-03-02")
    assert (made.performer[0].actor.display, made.location.display) == ("Dr A", "North")
    observations = {each.resource.code.coding[0].code: each.resource for each in others}
    score = api.get(f"/api/v1/procedures/{procedure.pk}/").json()["score"]
    assert {code: float(each.valueQuantity.value) for code, each in observations.items()} == {
        "q-offline": score["q_offline"],
        "inspection-q-offline": score["inspection_q_offline"],
        "mean-q": score["mean_q"],
        "withdrawal-s": 40,
    }
    system = CodeSystem.model_validate_json(api.get("/api/v1/fhir/code-system/").content)
    defined = {(system.url, each.code) for each in system.concept}
    for each in observations.values():
        assert (each.status, each.partOf[0].reference) == ("final", first.fullUrl)
        assert each.component[4].valueInteger == 2
        assert [part.valueString for part in each.component[1:4]] == [
            "starter-2",
            "starter",
            "typed",
        ]
        codes = [part.code.coding[0] for part in (each, *each.component)]
        assert {(code.system, code.code) for code in codes} <= defined


def test_unknown_is_absent_and_a_doubtful_score_says_so(api):
    procedure = factories.procedure("GGMM" * 5, withdrawal_start_s=0)
    inspection = bundle_of(api, procedure).entry[2].resource
    assert (inspection.valueQuantity, inspection.dataAbsentReason.coding[0].code) == (
        None,
        "unknown",
    )
    assert (inspection.status, inspection.component[0].valueBoolean) == ("preliminary", False)
    assert [note.text for note in inspection.note[1:]] == procedure.score.warnings != []


def test_without_a_score_there_is_the_procedure_alone_and_a_demos_is_labelled(api, settings):
    settings.SIMULATED = True
    [entry] = bundle_of(api, factories.procedure()).entry
    assert entry.resource.meta.security[0].code == "HTEST"


@pytest.mark.parametrize("field", [{"withdrawal_start_s": 10}, {"performed_on": "2026-03-01"}])
def test_a_change_amends_what_was_published_even_if_it_is_undone(api, published, field):
    before = observations_of(api, published)[0]
    change(api, published, **field)
    assert statuses(api, published) == statuses(api, published) == ["amended"] * 4
    change(api, published, withdrawal_start_s=20, performed_on="2026-03-02")
    after = observations_of(api, published)[0]
    assert (after.status, after.valueQuantity) == ("amended", before.valueQuantity)
    assert (after.identifier, after.issued > before.issued) == (before.identifier, True)


def test_a_polyp_mark_amends_only_the_measure_that_it_moves(api, manager):
    procedure = scored(polyps=1)
    assert statuses(api, procedure) == ["final"] * 4
    add_mark(user=manager, procedure=procedure, kind="polyp", start_s=30, end_s=40)
    assert statuses(api, procedure) == ["final", "amended", "final", "final"]


def test_another_model_amends_even_with_the_same_values(api, admin, published, monkeypatch):
    monkeypatch.setattr(worker.Lease, "_beat", lambda self: None)
    catalog.store(replace(OPPOSITE, weights=-OPPOSITE.weights, bias=-OPPOSITE.bias))
    activate(factories.signed_in(admin), OPPOSITE.name)
    assert statuses(api, published) == ["amended"] * 4


def test_the_same_score_again_is_no_amendment(api, published):
    def told():
        return [each.model_dump() | {"meta": None} for each in observations_of(api, published)]

    before = told()
    change(api, published, age=61)
    assert told() == before
    analysis_is(JobState.QUEUED, published)
    assert statuses(api, published) == ["registered"] * 4
    analysis_is(JobState.DONE, published)
    Score.objects.update(q_offline=F("q_offline") * (1 + 1e-7))  # as on another machine
    assert told() == before


def test_what_was_never_final_for_anyone_is_not_amended(api, manager):
    unseen, doubtful = scored(), scored(withdrawal_start_s=None)
    assert statuses(api, doubtful) == ["preliminary"] * 4
    for procedure in (unseen, doubtful):
        add_mark(user=manager, procedure=procedure, kind="withdrawal", start_s=5, end_s=55)
        assert statuses(api, procedure) == ["final"] * 4


def test_a_score_that_stops_being_comparable_never_looks_settled(api, published):
    change(api, published, withdrawal_start_s=None)
    assert statuses(api, published) == ["preliminary"] * 4
    change(api, published, withdrawal_start_s=20)
    assert statuses(api, published) == ["amended"] * 4


def test_a_score_that_is_taken_back_says_so_and_returns_as_amended(api, manager, published):
    def withdrawn():
        found = observations_of(api, published)
        assert len(found) == 4
        [(status, reason)] = {(each.status, each.dataAbsentReason.coding[0].code) for each in found}
        return status, reason

    analysis_is(JobState.FAILED, published)
    assert withdrawn() == ("cancelled", "error")
    analysis_is(JobState.DONE, published)
    assert statuses(api, published) == ["amended"] * 4
    parts.delete_video(user=manager, video=published.videos.get())
    assert withdrawn() == ("entered-in-error", "not-performed")
    assert api.delete(f"/api/v1/procedures/{published.pk}/").status_code == 204
    assert not PublishedMeasure.objects.exists()


def test_scores_from_before_the_upgrade_count_as_published(api):
    same, changed_before, changed_after, under_way = procedures = [scored() for _ in range(4)]
    for procedure in procedures:
        bundle_of(api, procedure)
    change(api, changed_before, withdrawal_start_s=10)
    analysis_is(JobState.QUEUED, under_way)
    PublishedMeasure.objects.all().delete()
    migration = import_module("colonoq_web.operations.migrations.0002_publications")
    migration.take_scores_as_published(apps, None)
    rescore(same.pk)
    change(api, changed_after, withdrawal_start_s=10)
    analysis_is(JobState.DONE, under_way)
    assert [set(statuses(api, each)) for each in procedures] == [{"final"}] + [{"amended"}] * 3


def test_names_belong_to_the_installation_and_not_to_its_address(api, published):
    def names(**headers):
        entries = bundle_of(api, published, **headers).entry
        made = entries[0].resource
        identifiers = [made.performer[0].actor.identifier, made.location.identifier]
        identifiers += [found for each in entries for found in each.resource.identifier]
        return {each.system for each in identifiers} | {each.fullUrl for each in entries}

    ours = names()
    assert names(Host="localhost:8443") == ours
    assert (
        f"urn:colonoq:{Installation.objects.get().key}:site:{published.site_id}:reference" in ours
    )
    Installation.objects.all().delete()
    assert names().isdisjoint(ours)
