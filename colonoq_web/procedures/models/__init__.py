"""Physicians, procedures, findings and videos, their history, and what the change feed keeps."""

from colonoq_web.procedures.models.finding import (
    Completeness,
    Finding,
    FindingKind,
    Histology,
    LabReport,
    OtherExamination,
    PatientKey,
    Place,
    ReportStatus,
    Wording,
)
from colonoq_web.procedures.models.history import (
    Correction,
    Event,
    FormerReference,
    HistoryEntry,
    Via,
)
from colonoq_web.procedures.models.measure import LocalMeasure
from colonoq_web.procedures.models.physician import Physician, PhysicianAlias
from colonoq_web.procedures.models.procedure import (
    CountsFrom,
    ImportMapping,
    Indication,
    Procedure,
    Sex,
    Status,
)
from colonoq_web.procedures.models.removal import FormerSiteName, Removal, RemovalReason
from colonoq_web.procedures.models.video import Video

__all__ = [
    "Completeness",
    "Correction",
    "CountsFrom",
    "Event",
    "Finding",
    "FindingKind",
    "FormerReference",
    "FormerSiteName",
    "Histology",
    "HistoryEntry",
    "ImportMapping",
    "Indication",
    "LabReport",
    "LocalMeasure",
    "OtherExamination",
    "PatientKey",
    "Physician",
    "PhysicianAlias",
    "Place",
    "Procedure",
    "Removal",
    "RemovalReason",
    "ReportStatus",
    "Sex",
    "Status",
    "Via",
    "Video",
    "Wording",
]
