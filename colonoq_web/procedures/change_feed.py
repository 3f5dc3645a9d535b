"""Keeping the API's change feed complete, by which other systems stay in step with procedures.

A saved procedure stamps itself. This module records the rest: that one was deleted or moved, that
its site or physician was renamed, and that a user gained or lost sight of it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models.signals import post_delete, pre_save
from django.dispatch import receiver

from colonoq_web.accounts.models import Site, User
from colonoq_web.procedures.models import (
    FormerSiteName,
    Physician,
    PhysicianAlias,
    Procedure,
    Removal,
    RemovalReason,
)
from colonoq_web.procedures.transactions import stamp

_Place = tuple[int | None, int | None]  # the ids of a site and a physician


def record_removals(
    places: Iterable[tuple[int, int, int]], reason: RemovalReason, **told: Any
) -> None:
    """Each place is the ids of a procedure, and of the site and physician that it had."""
    shared = {"reason": reason, "updated_at": stamp(), **told}
    Removal.objects.bulk_create(
        Removal(procedure_id=pk, site_id=site, physician_id=physician, **shared)
        for pk, site, physician in places
    )


@receiver(post_delete, sender=Procedure)
def _deleted(instance: Procedure, **_: Any) -> None:
    record_removals([(instance.pk, instance.site_id, instance.physician_id)], RemovalReason.DELETED)


@receiver(pre_save, sender=Procedure)
def _perhaps_moved(instance: Procedure, raw: bool, **_: Any) -> None:
    if instance.pk and not raw:
        stored = Procedure.objects.filter(pk=instance.pk)
        elsewhere = stored.exclude(site=instance.site_id, physician=instance.physician_id)
        record_removals(elsewhere.values_list("pk", "site", "physician"), RemovalReason.MOVED)


@receiver(pre_save, sender=Site)
@receiver(pre_save, sender=Physician)
def _perhaps_renamed(instance: Site | Physician, raw: bool, **_: Any) -> None:
    # Held first, as when a video comes in: the site, and then its procedures.
    stored = type(instance).objects.select_for_update().filter(pk=instance.pk)
    if instance.pk and not raw and stored.exclude(name=instance.name).exists():
        instance.procedures.touch()


@receiver(pre_save, sender=Site)
def _keep_former_name(instance: Site, raw: bool, **_: Any) -> None:
    stored = Site.objects.filter(pk=instance.pk).first()
    if raw or (stored and stored.key == instance.key):
        return
    if taken := FormerSiteName.objects.named(instance.name):
        if taken.site != stored:
            _lost_a_name(site=taken.site_id)
        taken.delete()
    if stored:
        stored.former_names.create(name=stored.name)


@receiver(post_delete, sender=PhysicianAlias)
def _spelling_forgotten(instance: PhysicianAlias, **_: Any) -> None:
    _lost_a_name(physician=instance.physician_id)


def _lost_a_name(**place: int) -> None:
    """Whoever filtered by it is to drop the procedures that are there, and those that just left."""
    there = Procedure.objects.filter(**place).values_list("pk", "site", "physician")
    record_removals(there, RemovalReason.MOVED, under_any_name=True)
    Removal.objects.filter(**place).update(under_any_name=True)


@contextmanager
def changing_sight_of(user: User) -> Iterator[None]:
    """A transaction that may change a user's role, sites or physician.

    Also for a user without a token, who may read the change feed with their next one.
    """
    with transaction.atomic():
        if user.pk is None:
            yield
            return
        before, told_before = _places_seen_by(user)
        yield
        after, told_after = _places_seen_by(user)
        for site, physician in before ^ after:
            there = Procedure.objects.filter(site=site, physician=physician)
            if (site, physician) in after:
                there.touch()
            else:
                lost = there.values_list("pk", "site", "physician")
                record_removals(lost, RemovalReason.MOVED, reader=user)
        # They may not yet have pulled what left those places earlier.
        for site, physician in told_before - told_after:
            earlier = list(Removal.objects.filter(site=site, physician=physician, reader=None))
            for each in earlier:
                each.pk, each.reader = None, user
            Removal.objects.bulk_create(earlier)


def _places_seen_by(user: User) -> tuple[set[_Place], set[_Place]]:
    """Those of their procedures, and those of the removals that they are told of."""
    stored = User.objects.get(pk=user.pk)
    procedures = Procedure.objects.visible_to(stored)
    removals = Removal.objects.visible_to(stored).filter(reader=None)
    return (
        set(procedures.values_list("site", "physician").distinct()),
        set(removals.values_list("site", "physician").distinct()),
    )
