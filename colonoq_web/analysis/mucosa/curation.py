"""What a manager does with concept sets."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import chain
from itertools import count as counting
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis import jobs
from colonoq_web.analysis.models import JobKind, StoredConceptSet
from colonoq_web.analysis.mucosa.concept_sets import Concept, NamedSet, as_named_set
from colonoq_web.analysis.mucosa.frame_pool import segmented_frames
from inference.segmentation.concepts import MAX_CONCEPTS

LONGEST_NAME = 60
CONCEPT_COUNTS = range(2, MAX_CONCEPTS + 1)
USUAL_COUNT = 15


def request_discovery(*, user: User, count: int) -> None:
    user.require(Right.MANAGE)
    if count not in CONCEPT_COUNTS:
        raise ValidationError(f"Ask for {CONCEPT_COUNTS[0]} to {CONCEPT_COUNTS[-1]} concepts.")
    if not segmented_frames(user).exists():
        raise ValidationError("No frame at your sites has been segmented yet. Add a video first.")
    _enqueue(JobKind.DISCOVER_CONCEPTS, {"user": user.pk, "count": count})


def may_activate(user: User) -> bool:
    """One set serves every site, so it takes someone who answers for them all."""
    others = Site.objects.exclude(pk__in=Site.objects.visible_to(user))
    return Right.MANAGE in user.rights and not others.exists()


def request_activation(*, user: User, named: NamedSet) -> None:
    if not may_activate(user):
        raise PermissionDenied("Only an admin, or a manager of every site, may activate a set.")
    if not named.is_readable:
        raise ValidationError("This set's files cannot be read. Restore them from a backup.")
    _enqueue(JobKind.ACTIVATE_CONCEPTS, {"user": user.pk, "name": named.name})


def _enqueue(kind: str, options: dict[str, Any]) -> None:
    try:
        jobs.enqueue_task(kind, options)
    except jobs.TaskUnderWayError as error:
        raise ValidationError(str(error)) from error


def rename(*, user: User, named: NamedSet, concept_id: int, name: str) -> None:
    """A concept that is given another's name is merged with it."""
    name = " ".join(name.split())
    with _editing(user, named, concept_id) as (stored, concept):
        if not (name and name.isprintable() and len(name) <= LONGEST_NAME):
            raise ValidationError(f"A name takes 1 to {LONGEST_NAME} characters.")
        others = [each for each in as_named_set(stored).concepts if each != concept]
        if into := next((each for each in others if each.name.casefold() == name.casefold()), None):
            _merge(stored, concept, into)
        else:
            _name(stored, concept.clusters, name, hidden=concept.hidden)


def merge(*, user: User, named: NamedSet, concept_id: int, into_id: int) -> None:
    with _editing(user, named, concept_id) as (stored, concept):
        if (into := _concept(stored, into_id)) != concept:
            _merge(stored, concept, into)


def _merge(stored: StoredConceptSet, concept: Concept, into: Concept) -> None:
    for each in (concept, into):
        if not _merged_into(stored, each):
            stored.merged_concepts.append(asdict(each))
    _name(stored, concept.clusters, into.name, hidden=into.hidden)


def split(*, user: User, named: NamedSet, concept_id: int) -> None:
    """Back into the concepts that were merged, or else into its clusters."""
    with _editing(user, named, concept_id) as (stored, concept):
        merged = _merged_into(stored, concept)
        stored.merged_concepts = [each for each in stored.merged_concepts if each not in merged]
        clusters = [replace(concept, clusters=(cluster,)) for cluster in concept.clusters]
        taken = {name.casefold() for name in stored.cluster_names if name != concept.name}
        for part in [Concept(**each) for each in merged] or clusters:
            numbered = (f"{part.name[: LONGEST_NAME - 5]} ({number})" for number in counting(2))
            name = next(n for n in chain([part.name], numbered) if n.casefold() not in taken)
            taken.add(name.casefold())
            _name(stored, part.clusters, name, hidden=part.hidden)


def set_hidden(*, user: User, named: NamedSet, concept_id: int, hidden: bool) -> None:
    with _editing(user, named, concept_id) as (stored, concept):
        _name(stored, concept.clusters, concept.name, hidden=hidden)
        for each in _merged_into(stored, concept):
            each["hidden"] = hidden


def _merged_into(stored: StoredConceptSet, concept: Concept) -> list[dict[str, Any]]:
    return [each for each in stored.merged_concepts if each["clusters"][0] in concept.clusters]


def _name(stored: StoredConceptSet, clusters: tuple[int, ...], name: str, *, hidden: bool) -> None:
    for cluster in clusters:
        stored.cluster_names[cluster] = name
    others = [each for each in stored.hidden_names if each != name]
    stored.hidden_names = [*others, name] if hidden else others


@contextmanager
def _editing(
    user: User, named: NamedSet, concept_id: int
) -> Iterator[tuple[StoredConceptSet, Concept]]:
    """One change to the row as it is now, so that two managers' edits do not undo each other."""
    user.require(Right.MANAGE)
    with transaction.atomic():
        stored, _ = StoredConceptSet.objects.select_for_update().get_or_create(
            name=named.name, defaults={"cluster_names": list(named.cluster_names)}
        )
        yield stored, _concept(stored, concept_id)
        stored.hidden_names = sorted({*stored.hidden_names} & {*stored.cluster_names})
        if not as_named_set(stored).shown:
            raise ValidationError("At least one concept must stay in view.")
        stored.save()


def _concept(stored: StoredConceptSet, concept_id: int) -> Concept:
    for concept in as_named_set(stored).concepts:
        if concept.id == concept_id:
            return concept
    raise ValidationError("There is no such concept now. Someone may have merged it meanwhile.")
