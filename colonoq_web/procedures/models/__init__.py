from colonoq_web.procedures.models.import_mapping import ImportMapping
from colonoq_web.procedures.models.physician import Physician, PhysicianAlias
from colonoq_web.procedures.models.procedure import Indication, Procedure, Sex, Status
from colonoq_web.procedures.models.removal import FormerSiteName, Removal, RemovalReason
from colonoq_web.procedures.models.video import Video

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
