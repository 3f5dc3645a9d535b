"""Setting up a source: its sites, its folder, its own phrases, and the choices that it has kept."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Right
from colonoq_web.importing.columns import Memory
from colonoq_web.importing.diagnoses import ADDENDUM
from colonoq_web.importing.jars.planning import JarPlan
from colonoq_web.importing.models import DeliveryState, Source, sites_joining_by_patient
from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.importing.tables import TablePlan
from colonoq_web.importing.wording import TOPICS, Rules
from colonoq_web.procedures.directory import find_site
from colonoq_web.procedures.findings import classify_wording
from colonoq_web.procedures.models import Wording
from colonoq_web.procedures.patients import forget_patients

_LONGEST_PHRASE = 200


def source_named(name: str, *, user: User) -> Source | None:
    return Source.objects.visible_to(user).filter(key=name_key(name)).first()


@transaction.atomic
def save_source(
    *,
    user: User,
    source: Source,
    fields: Mapping[str, Any],
    sites: Collection[Site] | None = None,
) -> Source:
    """A new one needs its name and sites. Otherwise, what is not given stays."""
    user.require(Right.MANAGE)
    source = _held(user, source) if source.pk else source
    folder = fields.get("folder", source.folder)
    if folder != source.folder:
        # Any file that the server can read would otherwise be shown in a preview.
        user.require(Right.ADMINISTER)
        fields = {**fields, "folder": _checked_folder(folder, source), "folder_error": ""}
        source.heard_at = timezone.now()
    vars(source).update(fields)
    source.full_clean(exclude=["key", "choices"])
    source.save()
    if sites is not None:
        if not set(sites) <= set(Site.objects.visible_to(user)):
            raise PermissionDenied
        source.sites.set(sites)
    if not source.sites.exists():
        raise ValidationError({"sites": "Choose at least one site."})
    _changed(source)
    forget_expired_patients()
    joins = "joins" if source.joins_by_patient else "does not join"
    access_log.note(f"it {joins} by patient number")
    return source


def keep_as_source(*, user: User, name: str, plan: TablePlan) -> Source:
    """A new one, which reads later files as this imported one was read."""
    visible = Site.objects.visible_to(user)
    named = plan.sites if isinstance(plan, JarPlan) else plan.sites()
    sites = [site for each in named if (site := find_site(each.name, visible))]
    choices = plan.choices
    if not isinstance(plan, JarPlan):  # with what the user had remembered
        known = PROCEDURES.fields.headings
        read = {c.key: c.field for c in plan.table.columns if c.field not in ("", known.get(c.key))}
        meanings = {each: said for each in plan.readings if (said := plan.meanings(each))}
        choices = replace(choices, columns=read | choices.columns, values=choices.values | meanings)
    with transaction.atomic():
        source = save_source(user=user, source=Source(), fields={"name": name}, sites=sites)
        Memory(user, source.pk).keep(choices, [], plan.table.date_order)
    return source


def _checked_folder(text: str, source: Source) -> str:
    if not text:
        return ""
    folder, data = Path(text).expanduser(), Path(settings.DATA_DIR).resolve()
    if not (folder.is_absolute() and folder.is_dir()):
        raise ValidationError({"folder": "The server has no such folder. Give its whole path."})
    folder = folder.resolve()
    # Backups would copy the exports. The demo has nowhere else for its own.
    if folder == data or (folder.is_relative_to(data) and not settings.SIMULATED):
        raise ValidationError({"folder": "It must lie outside ColonoQ's own data folder."})
    if Source.objects.filter(folder=str(folder)).exclude(pk=source.pk).exists():
        raise ValidationError({"folder": "Another source watches this folder."})
    return str(folder)


@transaction.atomic
def delete_source(*, user: User, source: Source) -> None:
    """What it has imported stays."""
    source = _held(user, source)
    if source.deliveries.unsettled().exists():
        raise ValidationError("Files of this source still wait. Import or discard them first.")
    access_log.note(f"source {source}", action=Action.DELETED)
    source.delete()
    forget_expired_patients()


def forget_expired_patients() -> None:
    forget_patients(sites_joining_by_patient())


@transaction.atomic
def add_phrase(*, user: User, source: Source, topic: str, phrase: str, meaning: str) -> int:
    """Returns how many of the wordings that wait are understood now, and so classified."""
    source, phrase = _held(user, source), name_key(phrase)
    if topic not in TOPICS or meaning not in TOPICS[topic].meanings:
        raise ValidationError("Choose what the phrase means.")
    if not any(map(str.isalnum, phrase)) or len(phrase) > _LONGEST_PHRASE:
        raise ValidationError(f"Write a word or a phrase of up to {_LONGEST_PHRASE} characters.")
    source.choices.setdefault("phrases", {}).setdefault(topic, {})[phrase] = meaning
    _changed(source)
    rules, understood = Rules(source.choices["phrases"]), 0
    waiting = Wording.objects.waiting().filter(site__in=source.sites.all())
    for wording in waiting.exclude(text__startswith=ADDENDUM):
        # Several texts of one jar are parted by an empty line, and must agree.
        readings = {rules.jar(wording.place, each).histology for each in wording.text.split("\n\n")}
        if len(readings) == 1 and all(readings):
            classify_wording(user=user, wording=wording, histology=readings.pop())
            understood += 1
    return understood


@transaction.atomic
def forget_choice(*, user: User, source: Source, path: list[str]) -> None:
    """`path` leads through `Source.choices`. In a list, its last step is the item as text."""
    source = _held(user, source)
    holder: Any = source.choices
    *steps, last = path or [""]
    for step in steps:
        holder = holder.get(step) if isinstance(holder, dict) else None
    if isinstance(holder, dict):
        holder.pop(last, None)
    elif isinstance(holder, list):
        holder[:] = [each for each in holder if str(each) != last]
    _changed(source)


def _held(user: User, source: Source) -> Source:
    user.require(Right.MANAGE)
    if not Source.objects.managed_by(user).filter(pk=source.pk).exists():
        raise PermissionDenied("It takes all of a source's sites to change it.")
    return Source.objects.select_for_update().get(pk=source.pk)


def _changed(source: Source) -> None:
    """A file that waits may need no decision any more."""
    source.save()
    source.deliveries.waiting().update(state=DeliveryState.QUEUED)
    access_log.note(f"source {source}", action=Action.CHANGED)
