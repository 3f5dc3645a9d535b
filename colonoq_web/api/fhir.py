"""A procedure and its score as FHIR R4 resources."""

import uuid
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db import transaction
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from colonoq_web.api.access import user_of
from colonoq_web.api.procedures import procedure_or_404
from colonoq_web.operations.models import PublishedMeasure
from colonoq_web.operations.publications import installation_key, publish
from colonoq_web.procedures.models import Procedure, Status

_Json = dict[str, Any]

_CODE_SYSTEM = "urn:colonoq:codes"
_TERMS = "http://terminology.hl7.org/CodeSystem"
_ADDITIONAL_IDENTIFIER = "http://hl7.org/fhir/StructureDefinition/additionalIdentifier"
_COLONOSCOPY = {"system": "http://snomed.info/sct", "code": "73761001", "display": "Colonoscopy"}
_NO_PATIENT = {
    "extension": [
        {
            "url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason",
            "valueCode": "unknown",
        }
    ],
    "type": "Patient",
    "display": "ColonoQ does not know the patient. Match by the Procedure's identifier.",
}
# The status of an Observation whose score is gone, and why its value is absent.
_WITHOUT_SCORE: dict[str, tuple[str, str]] = {
    Status.QUEUED: ("registered", "temp-unknown"),
    Status.RUNNING: ("registered", "temp-unknown"),
    Status.FAILED: ("cancelled", "error"),
    Status.NO_VIDEO: ("entered-in-error", "not-performed"),
}


@dataclass(frozen=True)
class _Concept:
    display: str
    definition: str
    unit: str = ""
    ucum: str = ""


# By the score's field.
_MEASURES = {
    "q_offline": _Concept(
        "Q_offline", "The integral of Q over the withdrawal.", "Q-minutes", "min{Q}"
    ),
    "inspection_q_offline": _Concept(
        "Inspection Q_offline",
        "Q_offline without marked polyp and treatment time. Unknown until the marks are complete.",
        "Q-minutes",
        "min{Q}",
    ),
    "mean_q": _Concept("Mean Q", "The mean of Q over the withdrawal, from 0 to 1.", "Q", "{Q}"),
    "withdrawal_s": _Concept(
        "Scored withdrawal time", "The length of the stretch that was scored.", "seconds", "s"
    ),
}
_COMPONENTS = {
    "comparable": _Concept(
        "Comparable", "Whether the score may be pooled with its model's others."
    ),
    "model": _Concept("Model", "The model behind the score. Never pool different models' scores."),
    "model_kind": _Concept("Kind of model", "starter, or fitted to polyp detection."),
    "withdrawal_source": _Concept("Withdrawal source", "How the withdrawal was determined."),
    "rule": _Concept("Scoring rule", "It rises when Q moves. Never pool different rules' scores."),
}
_CONCEPTS = _MEASURES | _COMPONENTS


class _FhirRenderer(JSONRenderer):
    media_type = "application/fhir+json"
    format = "fhir"


class ProcedureBundle(APIView):
    renderer_classes = [_FhirRenderer, JSONRenderer]

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, procedure_id: int) -> Response:
        """A FHIR R4 Bundle: the Procedure, and an Observation for each measure of its score."""
        visible = Procedure.objects.visible_to(user_of(request))
        with transaction.atomic():
            # Held before it is read, or an older score could be recorded over a newer one.
            visible.select_for_update().filter(pk=procedure_id).exists()
            procedure = procedure_or_404(request, procedure_id)
            return Response(_bundle(installation_key(), procedure, publish(procedure)))


class CodeSystem(APIView):
    renderer_classes = [_FhirRenderer, JSONRenderer]

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The FHIR CodeSystem of the Observations' codes."""
        concepts = [
            {"code": _code(field), "display": each.display, "definition": each.definition}
            for field, each in _CONCEPTS.items()
        ]
        return Response(
            {
                "resourceType": "CodeSystem",
                "id": "colonoq",
                "url": _CODE_SYSTEM,
                "version": "1",
                "name": "ColonoQ",
                "status": "active",
                "caseSensitive": True,
                "content": "complete",
                "concept": concepts,
            }
        )


def _bundle(
    installation: uuid.UUID, procedure: Procedure, measures: list[PublishedMeasure]
) -> _Json:
    def urn(name: str) -> str:
        return uuid.uuid5(installation, f"{procedure.pk}#{name}").urn

    whole = urn("procedure")
    entries = {whole: _procedure(installation, procedure)}
    for measure in measures:
        entries[urn(measure.name)] = _observation(installation, procedure, measure, part_of=whole)
    return {
        "resourceType": "Bundle",
        "meta": _meta(procedure),
        "type": "collection",
        "entry": [{"fullUrl": url, "resource": each} for url, each in entries.items()],
    }


def _procedure(installation: uuid.UUID, procedure: Procedure) -> _Json:
    physician = _named(installation, procedure.physician, "physician", "Practitioner")
    if number := procedure.physician.identifier:
        own = _identifier(installation, "physician-identifier", number)
        physician["extension"] = [{"url": _ADDITIONAL_IDENTIFIER, "valueIdentifier": own}]
    return {
        "resourceType": "Procedure",
        "id": str(procedure.pk),
        "meta": _meta(procedure),
        "identifier": [
            # A reference is unique within its site only, and may be corrected.
            _identifier(installation, f"site:{procedure.site_id}:reference", procedure.reference),
            _identifier(installation, "procedure", procedure.pk),
        ],
        "status": "completed",
        "code": {"coding": [_COLONOSCOPY]},
        "subject": _NO_PATIENT,
        "performedDateTime": procedure.performed_on.isoformat(),
        "performer": [{"actor": physician}],
        "location": _named(installation, procedure.site, "site", "Location"),
    }


def _observation(
    installation: uuid.UUID, procedure: Procedure, measure: PublishedMeasure, part_of: str
) -> _Json:
    name = f"{procedure.pk}-{_code(measure.name)}"
    observation: _Json = {
        "resourceType": "Observation",
        "id": name,
        "meta": _meta(procedure),
        "identifier": [_identifier(installation, "observation", name)],
        "partOf": [{"reference": part_of}],
        "category": [
            {"coding": [{"system": f"{_TERMS}/observation-category", "code": "procedure"}]}
        ],
        "code": _coded(measure.name),
        "effectiveDateTime": procedure.performed_on.isoformat(),
    }
    if procedure.status != Status.SCORED:
        status, reason = _WITHOUT_SCORE[procedure.status]
        return observation | {"status": status} | _absent(reason)
    score, settled = procedure.score, "amended" if measure.amended else "final"
    observation |= {
        # Even after a final one: receivers go by this to keep a score out of comparisons.
        "status": settled if score.comparable else "preliminary",
        "issued": measure.issued_at.isoformat(),
        "note": [{"text": each} for each in ("An audit aid, not a diagnosis.", *score.warnings)],
        "component": [_component(name, getattr(score, name)) for name in _COMPONENTS],
    }
    if measure.value is None:
        return observation | _absent("unknown")
    concept = _MEASURES[measure.name]
    unit = {"unit": concept.unit, "system": "http://unitsofmeasure.org", "code": concept.ucum}
    return observation | {"valueQuantity": {"value": measure.value, **unit}}


def _component(field: str, value: str | bool | int) -> _Json:
    kind = {bool: "Boolean", int: "Integer"}.get(type(value), "String")
    return {"code": _coded(field), f"value{kind}": value}


def _absent(reason: str) -> _Json:
    coding = {"system": f"{_TERMS}/data-absent-reason", "code": reason}
    return {"dataAbsentReason": {"coding": [coding]}}


def _meta(procedure: Procedure) -> _Json:
    simulated = {"system": f"{_TERMS}/v3-ActReason", "code": "HTEST", "display": "test health data"}
    label = {"security": [simulated]} if settings.SIMULATED else {}
    return {"lastUpdated": procedure.updated_at.isoformat(), **label}


def _named(installation: uuid.UUID, subject: Any, kind: str, resource_type: str) -> _Json:
    identifier = _identifier(installation, kind, subject.pk)
    return {"type": resource_type, "identifier": identifier, "display": subject.name}


def _identifier(installation: uuid.UUID, kind: str, value: object) -> _Json:
    return {"system": f"urn:colonoq:{installation}:{kind}", "value": str(value)}


def _coded(field: str) -> _Json:
    coding = {"system": _CODE_SYSTEM, "code": _code(field), "display": _CONCEPTS[field].display}
    return {"coding": [coding]}


def _code(field: str) -> str:
    return field.replace("_", "-")
