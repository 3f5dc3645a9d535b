"""Discovering a concept set, showing examples of its concepts, and switching to it.

All of it reads stored segments, from a bounded spread of the frames that one user may see.
"""

import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.jobs.lease import Lease
from colonoq_web.analysis.models import (
    ConceptActivation,
    Frame,
    FrameState,
    Job,
    JobKind,
    StoredConceptSet,
)
from colonoq_web.analysis.models.mucosa import concept_folder
from colonoq_web.analysis.mucosa.concept_sets import Concept, NamedSet, set_named
from colonoq_web.analysis.mucosa.frame_selection import save_shares, shares_of, unassigned
from colonoq_web.analysis.outages import ruling_out_an_outage
from colonoq_web.analysis.scoring.active_model import simulated_label
from inference.errors import ModelError, RefusedInputError
from inference.segmentation.concepts import MAX_CONCEPTS, discover_concepts
from inference.segmentation.result import Segmentation, load_segmentation
from inference.storage import save_head

_NEWEST = 50_000

_FRAMES_TO_DISCOVER_IN = 2000
_BATCH = 100

_FRAMES_TO_ILLUSTRATE_FROM = 400
_EXAMPLES = 6
_SMALLEST_AREA = 0.03  # of its frame; a speck shows nothing at the size of a thumbnail

CONCEPT_COUNTS = range(2, MAX_CONCEPTS + 1)
USUAL_COUNT = 15


def request_discovery(*, user: User, count: int) -> None:
    user.require(Right.MANAGE)
    if count not in CONCEPT_COUNTS:
        raise ValidationError(f"Ask for {CONCEPT_COUNTS[0]} to {CONCEPT_COUNTS[-1]} concepts.")
    if not segmented_frames(user).exists():
        raise ValidationError("No frame at your sites has been segmented yet. Add a video first.")
    queue.enqueue_task(JobKind.DISCOVER_CONCEPTS, {"user": user.pk, "count": count})


def discover(job: Job, lease: Lease) -> Callable[[], None]:
    """From the sites of the user who asked. Nothing changes until the new set is activated."""
    frames = _spread_of_frames(User.objects.get(pk=job.options["user"]), _FRAMES_TO_DISCOVER_IN)
    found = []
    for frame, segmentation in _with_segments(frames):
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
        save_head(described, concept_folder(key))
        job.result = {"name": name}

    return record


def may_activate(user: User) -> bool:
    """One set serves every site, so it takes someone who answers for them all."""
    others = Site.objects.exclude(pk__in=Site.objects.visible_to(user))
    return Right.MANAGE in user.rights and not others.exists()


def request_activation(*, user: User, named: NamedSet) -> None:
    if not may_activate(user):
        raise PermissionDenied("Only an admin, or a manager of every site, may activate a set.")
    if not named.is_readable:
        raise ValidationError("This set's files cannot be read. Restore them from a backup.")
    queue.enqueue_task(JobKind.ACTIVATE_CONCEPTS, {"user": user.pk, "name": named.name})


def activate_concepts(job: Job, lease: Lease) -> Callable[[], None]:
    """The new shares are stored beside the old, and no page reads them before the switch."""
    named = set_named(job.options["name"])
    if named is None or not named.is_readable:
        raise ModelError("This concept set is no longer stored.")
    left = unassigned(named.name)
    done, total, last = 0, left.count(), 0
    while batch := list(left.filter(pk__gt=last)[:_BATCH]):
        if done:
            queue.give_way(job)
        save_shares([shares_of(sampling, named) for sampling in batch])
        done, last = done + len(batch), batch[-1].pk
        lease.report(done, total)

    def switch() -> None:
        user = User.objects.filter(pk=job.options["user"]).first()
        ConceptActivation.objects.create(name=named.name, made_by=user)

    return switch


@dataclass(frozen=True)
class Example:
    frame: Frame
    segment: int
    cluster: int
    rank: tuple[bool, float]  # lowest first


@dataclass(frozen=True)
class Illustrated:
    concept: Concept
    share: float | None  # of the frames that were looked through, hidden concepts included
    examples: list[Example]


def illustrate(user: User, named: NamedSet) -> list[Illustrated]:
    """Raises ModelError if the set's files have been lost."""
    clustering, found = named.clustering, []
    areas = np.zeros(len(named.cluster_names))
    for frame, segmentation in _with_segments(_spread_of_frames(user, _FRAMES_TO_ILLUSTRATE_FROM)):
        if segmentation.encoder != clustering.encoder:
            continue
        areas += clustering.shares(segmentation)
        if frame.extraction.pictures_are_checked and frame.picture.exists():
            distances = clustering.distances(segmentation.features)
            for segment, area in enumerate(segmentation.areas):
                rank = bool(area < _SMALLEST_AREA), float(distances[segment].min())
                found.append(Example(frame, segment, int(distances[segment].argmin()), rank))
    found.sort(key=lambda example: example.rank)
    return [
        Illustrated(
            concept,
            float(areas[list(concept.clusters)].sum() / areas.sum()) if areas.any() else None,
            _varied([each for each in found if each.cluster in concept.clusters]),
        )
        for concept in named.concepts
    ]


def _varied(ranked: list[Example]) -> list[Example]:
    """The best of each procedure and cluster before the second best of any, and no frame twice."""
    seen: Counter[tuple[int | None, int]] = Counter()
    by_frame: dict[int, tuple[int, Example]] = {}
    for example in ranked:
        if example.frame.pk not in by_frame:
            source = example.frame.extraction.video.procedure_id, example.cluster
            by_frame[example.frame.pk] = seen[source], example
            seen[source] += 1
    in_turn = sorted(by_frame.values(), key=lambda pair: (pair[1].rank[0], pair[0]))
    return [example for _, example in in_turn[:_EXAMPLES]]


def segmented_frames(user: User) -> QuerySet[Frame]:
    return Frame.objects.visible_to(user).filter(state=FrameState.DONE)


def _spread_of_frames(user: User, most: int) -> list[Frame]:
    ids = list(segmented_frames(user).order_by("-pk").values_list("pk", flat=True)[:_NEWEST])
    # Not every nth, which could be the same stretch of every withdrawal.
    taken = np.random.default_rng(0).permutation(ids)[:most].tolist()
    frames = Frame.objects.select_related("extraction__video").in_bulk(taken)
    return [frames[pk] for pk in sorted(frames)]


def _with_segments(frames: list[Frame]) -> Iterator[tuple[Frame, Segmentation]]:
    """Those whose files can still be read."""
    for frame in frames:
        segmentation = None
        with suppress(ModelError), ruling_out_an_outage():
            segmentation = load_segmentation(frame.segments)
        if segmentation is not None:
            yield frame, segmentation
