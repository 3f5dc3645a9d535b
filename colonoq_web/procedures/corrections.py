"""Values that a person has corrected, and what becomes of them when a source sends others.

A source that repeats what was corrected is passed over. A further value may be news, so it waits
for a manager, and the correction stays until then.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.accounts.names import Spellings
from colonoq_web.accounts.roles import Right
from colonoq_web.procedures import history
from colonoq_web.procedures.bulk import batches
from colonoq_web.procedures.directory import find_site
from colonoq_web.procedures.findings import LESION_COUNTS, hold, recount
from colonoq_web.procedures.models import (
    Correction,
    CountsFrom,
    Event,
    FormerReference,
    LocalMeasure,
    Physician,
    Procedure,
    Via,
)
from colonoq_web.procedures.models.procedure import (
    SEGMENTS,
    TIMES,
    implied_preparation,
    implied_times,
)
from colonoq_web.procedures.references import folded
from colonoq_web.procedures.values import Values, plain, values_of

_NAMING = ("site", "reference")
# The values of each group must fit one another.
_TOGETHER = (("performed_on", *TIMES), ("bbps", *SEGMENTS), ("polyps", *LESION_COUNTS))


def _group_of(name: str) -> Sequence[str]:
    return next((group for group in _TOGETHER if name in group), (name,))


# What sources send.


class Withheld(NamedTuple):
    """A value that a source has sent, and that a correction keeps out."""

    name: str
    stored: Any  # plain, as `sent` is
    sent: Any
    correction_id: int
    is_outdated: bool  # or else it waits for a manager
    is_news: bool  # whether it has yet to be put to one


class Guard:
    """One procedure's corrections."""

    def __init__(self, corrections: Iterable[Correction] = ()) -> None:
        self._corrections = {each.name: each for each in corrections}

    @property
    def disputed(self) -> set[str]:
        return {name for name, each in self._corrections.items() if each.by_dispute}

    def withheld(
        self, given: Values, stored: Values, counts_from: str, *, takes_new: Collection[str] = ()
    ) -> list[Withheld]:
        """What must not be written of `given`. Of `takes_new`, that is only what is outdated."""
        differing = [name for name in given if plain(given[name]) != plain(stored.get(name))]
        corrected = set(self._corrections)
        if counts_from == CountsFrom.FINDINGS:
            corrected -= set(LESION_COUNTS)
        taken = {n for n in differing if n in takes_new and not self._is_outdated(n, given[n])}
        held = {name: name for name in differing if name in corrected - taken}
        for group in _TOGETHER:
            if not (own := [name for name in group if name in corrected - taken]):
                continue
            rest = {name: given[name] for name in group if name in given and name not in held}
            # The times of another day are not this procedure's, even where they would fit.
            of_another_day = "performed_on" in group and "performed_on" in held
            fits = taken & rest.keys() or _fits(rest, group, stored, own, counts_from)
            if of_another_day or not fits:
                held |= {name: own[0] for name in rest if name in differing}
        return [self._withheld(n, stored.get(n), given[n], held[n]) for n in given if n in held]

    def _withheld(self, name: str, stored: Any, sent: Any, because_of: str) -> Withheld:
        correction, outdated = self._corrections[because_of], self._is_outdated(name, sent)
        is_news = not outdated and correction.offered.get(name) != plain(sent)
        return Withheld(name, plain(stored), plain(sent), correction.pk, outdated, is_news)

    def _is_outdated(self, name: str, sent: Any) -> bool:
        """An empty value is no news either."""
        replaced = [
            old for each in self._corrections.values() for old in each.replaced.get(name, ())
        ]
        if name == "reference":
            return folded(sent) in map(folded, replaced)
        return sent is None or plain(sent) in replaced


def _fits(
    given: Values, group: Sequence[str], stored: Values, corrected: list[str], counts_from: str
) -> bool:
    """Whether these can be written beside the corrected values, and leave them as they are."""
    after = {name: stored.get(name) for name in group} | given
    after |= implied_preparation(given, stored) | implied_times(given, stored)
    try:
        Procedure(**after, counts_from=counts_from).clean()
    except ValidationError:
        return False
    return all(plain(after[name]) == plain(stored.get(name)) for name in corrected)


def guards_of(corrections: QuerySet[Correction]) -> dict[int, Guard]:
    """By procedure. A name that has been merged or changed since is known by the present one."""
    found, physicians = defaultdict(list), None
    for each in corrections:
        found[each.procedure_id].append(each)
        names = each.replaced.get(each.name, [])
        if each.name == "physician":
            physicians = physicians or Spellings(Physician.objects.spellings())
            names += [known.name for known in map(physicians.only, names) if known]
        elif each.name == "site":
            names += [site.name for name in names if (site := find_site(name, Site.objects.all()))]
    return {pk: Guard(own) for pk, own in found.items()}


def put_to_managers(withheld: Mapping[int, Sequence[Withheld]]) -> None:
    """What is news among each procedure's. Call it in the transaction that writes the rest."""
    news = {pk: new for pk, own in withheld.items() if (new := [w for w in own if w.is_news])}
    hold(news)
    for pk, own in news.items():
        for correction in Correction.objects.filter(pk__in=[w.correction_id for w in own]):
            its = [each for each in own if each.correction_id == correction.pk]
            _offer(correction, correction.offered | {each.name: each.sent for each in its})
            history.record(Event.WITHHELD, [(pk, [(w.name, w.stored, w.sent) for w in its])])


def drop_offers_taken(procedure_ids: Collection[int]) -> None:
    """After a write: what is stored by now needs no decision."""
    waiting = set(Correction.objects.waiting().values_list("procedure", flat=True))
    for ids in batches(waiting.intersection(procedure_ids)):
        for each in Correction.objects.waiting().filter(procedure__in=ids):
            stored = values_of(each.procedure)
            _offer(each, {n: v for n, v in each.offered.items() if v != plain(stored.get(n))})


def _offer(correction: Correction, offered: dict[str, Any]) -> None:
    correction.offered = offered
    correction.waits_since = (correction.waits_since or timezone.now()) if offered else None
    correction.save()


class FormerReferences:
    """The procedures that sources still know at these sites, by a reference that was corrected."""

    def __init__(self, site_ids: Iterable[int]) -> None:
        self._former: dict[tuple[int | None, str], list[FormerReference]] = defaultdict(list)
        former = FormerReference.objects.filter(site__in=list(site_ids))
        for each in former.select_related("procedure").order_by("-pk"):
            self._former[each.site_id, folded(each.reference)].append(each)

    def find(self, site_id: int | None, reference: str, day: date | None) -> Procedure | None:
        """On another day, the reference is another examination's."""
        for each in self._former.get((site_id, folded(reference)), ()) if self._former else ():
            days = {each.performed_on, each.procedure.performed_on}
            if day is None or day in days or _was_dated(each.procedure, day):
                return each.procedure
        return None

    def is_contested(self, site_id: int | None, reference: str, day: date | None, by: int) -> bool:
        """Whether a correction gave it to the procedure with this id, and took it from another.

        A source would still mean the other, and a download of ours would mean this one.
        """
        other = self.find(site_id, reference, day)
        renamed = Correction.objects.filter(procedure=by, name__in=_NAMING) if other else None
        return bool(other and other.pk != by and renamed)


def _was_dated(procedure: Procedure, day: date) -> bool:
    dated = procedure.corrections.filter(name="performed_on")
    return any(plain(day) in each.replaced.get(each.name, ()) for each in dated)


# What people do.


def protect(
    procedure: Procedure, names: Collection[str], before: Values, *, undoable: bool = False
) -> None:
    """Makes these values corrections. An `undoable` one ends if it is put back as it first was."""
    after = values_of(procedure)
    for name in names:
        correction = procedure.corrections.get_or_create(name=name)[0]
        if undoable and correction.replaced.get(name, [])[:1] == [plain(after.get(name))]:
            correction.delete()
            continue
        _outdate(correction, {each: plain(before.get(each)) for each in _group_of(name)})
        correction.save()
    if not set(names).isdisjoint(_NAMING):
        _remember_reference(procedure, before)


def _outdate(correction: Correction, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if value not in (known := correction.replaced.setdefault(name, [])):
            known.append(value)


def _remember_reference(procedure: Procedure, before: Values) -> None:
    """One that was only ever typed may have been another examination's, which is yet to come."""
    entries = procedure.history
    was_typed = entries.filter(event=Event.CREATED, via=Via.HAND).exists()
    was_sent = entries.filter(via__in=[Via.API, Via.IMPORT, Via.WATCHED_IMPORT]).exists()
    if not procedure.corrections.filter(name__in=_NAMING).exists():
        procedure.former_references.all().delete()
    elif was_sent or not was_typed:
        procedure.former_references.get_or_create(
            site=find_site(before["site"], Site.objects.all()),
            reference=before["reference"],
            performed_on=before["performed_on"],
        )


def held_for_decision(user: User, correction: Correction) -> Correction:
    """As it is now, with its procedure held until the transaction ends."""
    user.require(Right.MANAGE)
    hold([correction.procedure_id])
    if not (current := Correction.objects.filter(pk=correction.pk).first()):
        raise ValidationError("This correction has just been released.")
    if current.offered != correction.offered:
        raise ValidationError("What was sent for this value has just changed. Look again.")
    access_log.note(str(current), action=Action.CHANGED, procedure_id=current.procedure_id)
    return current


@transaction.atomic
def decline_offer(*, user: User, correction: Correction) -> None:
    """The correction stays, and what was sent is passed over from now on."""
    correction = held_for_decision(user, correction)
    changes = history.differences(values_of(correction.procedure), correction.offered)
    with history.made_by(user):
        history.record(Event.DECLINED, [(correction.procedure_id, changes)])
    _outdate(correction, correction.offered)
    _offer(correction, {})


@transaction.atomic
def release(*, user: User, correction: Correction) -> None:
    """The value stays until an import brings another."""
    correction = held_for_decision(user, correction)
    procedure, name = correction.procedure, correction.name
    value = plain(values_of(procedure).get(name))
    with history.made_by(user):
        history.record(Event.RELEASED, [(procedure.pk, [(name, value, value)])])
    correction.delete()
    if not procedure.corrections.filter(name__in=_NAMING).exists():
        procedure.former_references.all().delete()
    if name in LESION_COUNTS:
        with history.made_by(user):
            recount([procedure.pk])
    Procedure.objects.filter(pk=procedure.pk).touch()


@receiver(post_delete, sender=LocalMeasure)
def _measure_deleted(instance: LocalMeasure, **_: Any) -> None:
    corrections = Correction.objects.filter(name=instance.key)
    Procedure.objects.filter(pk__in=corrections.values("procedure")).touch()
    corrections.delete()
