from colonoq_web.analysis.models.fitting import (
    Activation,
    ClusterPicture,
    Embedding,
    HeldOutScore,
    StoredEncoder,
    StoredModel,
)
from colonoq_web.analysis.models.job import Job, JobKind, JobState
from colonoq_web.analysis.models.mucosa import (
    ConceptActivation,
    ConceptShares,
    Dismissal,
    Frame,
    FrameState,
    Sampling,
    SamplingState,
    StoredConceptSet,
)
from colonoq_web.analysis.models.score import (
    LengthDecision,
    Mark,
    MarkKind,
    OwedScore,
    Score,
    Timing,
    WithdrawalLength,
)
from colonoq_web.analysis.models.video import Copy, Extraction, SiteCrop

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
