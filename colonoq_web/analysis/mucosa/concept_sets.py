"""The installation's concept sets, and how managers name, merge, split and hide concepts."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import chain
from itertools import count as counting
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import ConceptActivation, StoredConceptSet
from colonoq_web.analysis.models.mucosa import concept_folder
from inference.errors import ModelError
from inference.segmentation.concepts import STARTER_CONCEPTS, ConceptSet, load_concepts
from inference.segmentation.overlay import colour_of

STARTER_NAME = STARTER_CONCEPTS.name
# Less than this is left only by rounding, when all that was seen is hidden.
LEAST_SHOWN_SHARE = 1e-6

LONGEST_NAME = 60


@dataclass(frozen=True)
class Concept:
    name: str
    clusters: tuple[int, ...]
    hidden: bool

    @property
    def id(self) -> int:
        """The number that overlays show. Merging other concepts leaves it as it is."""
        return self.clusters[0] + 1

    @property
    def colour(self) -> str:
        return colour_of(self.clusters[0])


@dataclass(frozen=True)
class NamedSet:
    name: str
    key: uuid.UUID | None
    cluster_names: tuple[str, ...]
    hidden_names: frozenset[str] = frozenset()
    added_at: datetime | None = None

    @property
    def is_starter(self) -> bool:
        return self.key is None

    @property
    def clustering(self) -> ConceptSet:
        """Raises ModelError if its folder has been lost."""
        return _loaded(self.key)

    @property
    def is_readable(self) -> bool:
        try:
            return len(self.clustering.names) == len(self.cluster_names)
        except ModelError:
            return False

    @cached_property
    def concepts(self) -> list[Concept]:
        clusters: dict[str, list[int]] = {}
        for cluster, name in enumerate(self.cluster_names):
            clusters.setdefault(name, []).append(cluster)
        return [Concept(name, (*own,), name in self.hidden_names) for name, own in clusters.items()]

    @property
    def shown(self) -> list[Concept]:
        return [concept for concept in self.concepts if not concept.hidden]

    def shares(self, by_cluster: Sequence[float]) -> list[tuple[Concept, float]]:
        """Of all that is not hidden, largest first. Empty if there is nothing else."""
        sums = [(each, sum(by_cluster[n] for n in each.clusters)) for each in self.shown]
        whole = sum(share for _, share in sums)
        if whole < LEAST_SHOWN_SHARE:
            return []
        return sorted(((each, share / whole) for each, share in sums), key=lambda pair: -pair[1])


def activated_names() -> list[str]:
    """The set in use first, back to the starter that the installation began with."""
    return [*ConceptActivation.objects.values_list("name", flat=True), STARTER_NAME]


def previous_name() -> str | None:
    active, *earlier = activated_names()
    return next((name for name in earlier if name != active), None)


def active_set() -> NamedSet:
    return set_named(activated_names()[0]) or _starter()


def set_named(name: str) -> NamedSet | None:
    if stored := StoredConceptSet.objects.filter(name=name).first():
        return as_named_set(stored)
    return _starter() if name == STARTER_NAME else None


def every_set() -> list[NamedSet]:
    discovered = StoredConceptSet.objects.exclude(key=None).order_by("-pk")
    return [*map(as_named_set, discovered), set_named(STARTER_NAME) or _starter()]


def as_named_set(stored: StoredConceptSet) -> NamedSet:
    added_at = stored.added_at if stored.key else None
    names, hidden = tuple(stored.cluster_names), frozenset(stored.hidden_names)
    return NamedSet(stored.name, stored.key, names, hidden, added_at)


def _starter() -> NamedSet:
    return NamedSet(STARTER_NAME, None, _loaded(None).names)


@lru_cache(maxsize=8)
def _loaded(key: uuid.UUID | None) -> ConceptSet:
    return load_concepts(concept_folder(key)) if key else load_concepts()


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
