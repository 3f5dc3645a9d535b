from colonoq_web.analysis.models.concept_set import ConceptActivation, StoredConceptSet
from colonoq_web.analysis.models.dismissal import Dismissal
from colonoq_web.analysis.models.extraction import Copy, Extraction
from colonoq_web.analysis.models.fit_evidence import ClusterPicture, HeldOutScore
from colonoq_web.analysis.models.frame import Frame, FrameState
from colonoq_web.analysis.models.job import Job, JobKind, JobState
from colonoq_web.analysis.models.mark import Mark, MarkKind
from colonoq_web.analysis.models.owed_score import OwedScore
from colonoq_web.analysis.models.sampling import ConceptShares, Sampling, SamplingState
from colonoq_web.analysis.models.score import LengthDecision, Score, WithdrawalLength
from colonoq_web.analysis.models.site_crop import SiteCrop
from colonoq_web.analysis.models.stored_encoder import Embedding, StoredEncoder
from colonoq_web.analysis.models.stored_model import Activation, StoredModel
from colonoq_web.analysis.models.timing import Timing

__all__ = [
    "Activation",
    "ClusterPicture",
    "ConceptActivation",
    "ConceptShares",
    "Copy",
    "Dismissal",
    "Embedding",
    "Extraction",
    "Frame",
    "FrameState",
    "HeldOutScore",
    "Job",
    "JobKind",
    "JobState",
    "LengthDecision",
    "Mark",
    "MarkKind",
    "OwedScore",
    "Sampling",
    "SamplingState",
    "Score",
    "SiteCrop",
    "StoredConceptSet",
    "StoredEncoder",
    "StoredModel",
    "Timing",
    "WithdrawalLength",
]
