"""Physicians, procedures and videos, and what the change feed keeps of them."""

from colonoq_web.procedures.models.physician import Physician, PhysicianAlias
from colonoq_web.procedures.models.procedure import (
    ImportMapping,
    Indication,
    Procedure,
    Sex,
    Status,
    Video,
)
from colonoq_web.procedures.models.removal import FormerSiteName, Removal, RemovalReason

__all__ = [
    "FormerSiteName",
    "ImportMapping",
    "Indication",
    "Physician",
    "PhysicianAlias",
    "Procedure",
    "Removal",
    "RemovalReason",
    "Sex",
    "Status",
    "Video",
]
