"""The worker's steps that discover a concept set and that switch to one. Neither opens a video."""

import uuid
from collections.abc import Callable
from dataclasses import replace

from colonoq_web.accounts.models import User
from colonoq_web.analysis import jobs
from colonoq_web.analysis.catalog import simulated_label
from colonoq_web.analysis.lease import Lease
from colonoq_web.analysis.models import ConceptActivation, Job, StoredConceptSet
from colonoq_web.analysis.models.concept_set import concept_folder
from colonoq_web.analysis.mucosa.concept_sets import set_named
from colonoq_web.analysis.mucosa.frame_pool import spread_of_frames, with_segments
from colonoq_web.analysis.mucosa.sampling import save_shares, unassigned
from colonoq_web.analysis.mucosa.shares import shares_of
from inference.errors import ModelError, RefusedInputError
from inference.segmentation.concepts import discover_concepts, save_concepts

_MOST_FRAMES = 2000
_BATCH = 100


def discover(job: Job, lease: Lease) -> Callable[[], None]:
    """From the sites of the user who asked. Nothing changes until the new set is activated."""
    frames = spread_of_frames(User.objects.get(pk=job.options["user"]), _MOST_FRAMES)
    found = []
    for frame, segmentation in with_segments(frames):
        found.append((frame.extraction.video.procedure_id, segmentation))
        lease.report(len(found), 2 * len(frames))
    if not found:
        raise RefusedInputError("There is no segmented frame to discover concepts from.")
    encoder = found[-1][1].encoder
    found = [(procedure_id, each) for procedure_id, each in found if each.encoder == encoder]
    concepts = discover_concepts([each for _, each in found], count=job.options["count"])
    fitted_on = {"frames": len(found), "procedures": len({each for each, _ in found})}
    fitted_on |= simulated_label()

    def record() -> None:
        name, key = f"own-{StoredConceptSet.objects.exclude(key=None).count() + 1}", uuid.uuid4()
        StoredConceptSet.objects.create(name=name, key=key, cluster_names=list(concepts.names))
        described = replace(concepts, name=name, fitted_on=concepts.fitted_on | fitted_on)
        save_concepts(described, concept_folder(key))
        job.result = {"name": name}

    return record


def activate_concepts(job: Job, lease: Lease) -> Callable[[], None]:
    """The new shares are stored beside the old, and no page reads them before the switch."""
    named = set_named(job.options["name"])
    if named is None or not named.is_readable:
        raise ModelError("This concept set is no longer stored.")
    left = unassigned(named.name)
    done, total, last = 0, left.count(), 0
    while batch := list(left.filter(pk__gt=last)[:_BATCH]):
        if done:
            jobs.give_way_to_scores()
        save_shares([shares_of(sampling, named) for sampling in batch])
        done, last = done + len(batch), batch[-1].pk
        lease.report(done, total)

    def switch() -> None:
        user = User.objects.filter(pk=job.options["user"]).first()
        ConceptActivation.objects.create(name=named.name, made_by=user)

    return switch
