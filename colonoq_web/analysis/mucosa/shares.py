"""A procedure's shares, from stored segments alone."""

from contextlib import suppress

import numpy as np
from django.db.models import QuerySet

from colonoq_web.analysis.models import ConceptShares, Frame, FrameState, Sampling
from colonoq_web.analysis.models.sampling import SHARE_FIELDS
from colonoq_web.analysis.mucosa.concept_sets import NamedSet
from colonoq_web.analysis.outages import ruling_out_an_outage
from inference.errors import ModelError
from inference.segmentation.result import load_segmentation


def counted_frames(sampling: Sampling) -> QuerySet[Frame]:
    frames = Frame.objects.of_procedure(sampling.procedure_id)
    return frames.none() if sampling.error else frames.filter(counts=True, state=FrameState.DONE)


def shares_of(sampling: Sampling, named: NamedSet) -> ConceptShares:
    """Unsaved. A frame that has no segments, or whose file is lost, is left out of the mean."""
    rows = []
    for frame in counted_frames(sampling):
        with suppress(ModelError), ruling_out_an_outage():
            shares = named.clustering.shares(load_segmentation(frame.segments))
            if shares.any():
                rows.append(shares)
    means = dict(zip(SHARE_FIELDS, np.mean(rows, axis=0).tolist() if rows else [], strict=False))
    return ConceptShares(sampling=sampling, concept_set=named.name, frames=len(rows), **means)
