"""A procedure's findings: storing them as a source says, correcting them, and their counts.

Every write here ends by counting again, so adenomas and serrated lesions never lag behind.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Literal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, User
from colonoq_web.accounts.roles import Right
from colonoq_web.procedures import history
from colonoq_web.procedures.bulk import batches, insert
from colonoq_web.procedures.models import (
    Correction,
    CountsFrom,
    Event,
    Finding,
    FindingKind,
    Histology,
    LabReport,
    Procedure,
    Via,
    Wording,
)
from colonoq_web.procedures.revisions import Entries, Entry, revised, version_of_values
from colonoq_web.procedures.transactions import erase_on_commit, stamp

LESION_COUNTS = ("adenomas", "serrated_lesions")
_ADENOMAS = (Histology.ADENOMA.value, Histology.BOTH.value)
_SERRATED = (Histology.SERRATED.value, Histology.BOTH.value)
_OUTSIDE = Histology.OUTSIDE.value
_IN_THE_HISTORY = ("kind", "label", "place", "size_mm", "histology")

Owner = Literal["procedure", "report"]
_Counts = tuple[int | None, int | None, str]  # adenomas, serrated lesions, and where they are from


def stored_findings(ids: Iterable[int], owner: Owner = "procedure") -> dict[int, list[Entry]]:
    found = defaultdict(list)
    for batch in batches(ids):
        rows = Finding.objects.filter(**{f"{owner}__in": batch})
        for owner_id, *values in rows.values_list(owner, *Entry._fields):
            found[owner_id].append(Entry(*values))
    return found


def write_findings(before: Entries, after: Entries, owner: Owner = "procedure") -> None:
    """For each owner in `after`. A finding that stays keeps its id."""
    was = {each.id: each for pk in after for each in before.get(pk, ())}
    if owner == "procedure":
        revisions = ((pk, _revisions(before.get(pk, ()), after[pk])) for pk in after)
        history.record(Event.CHANGED, revisions)
    new = []
    for pk, entries in after.items():
        for each in entries:
            if each.id is None:
                day = each.reported_on and each.reported_on.isoformat()
                new.append((pk, *each._replace(reported_on=day)[:-1]))  # type: ignore[arg-type]
            elif was.pop(each.id) != each:
                Finding.objects.filter(pk=each.id).update(**each._asdict())
    for ids in batches(filter(None, was)):
        Finding.objects.filter(pk__in=ids).delete()
    insert(Finding, [f"{owner}_id", *Entry._fields[:-1]], new)
    if owner == "procedure":
        recount(after)


def _revisions(before: Sequence[Entry], after: Sequence[Entry]) -> history.Changes:
    """A source's first findings show in the counts alone."""
    if not before:
        return []
    now = {each.id: each for each in after}
    pairs = [(each, now.get(each.id)) for each in before]
    added = [(None, each) for each in after if each.id is None]
    return [change for old, new in (*pairs, *added) for change in _change(old, new)]


def _change(old: Entry | Finding | None, new: Entry | Finding | None) -> history.Changes:
    """For the history, which never holds a diagnosis in words."""
    before, after = (
        each and {name: getattr(each, name) for name in _IN_THE_HISTORY} for each in (old, new)
    )
    return [("finding", before, after)] if before != after else []


@transaction.atomic
def revise_findings(given: Entries, whole: Collection[str] = ()) -> None:
    hold(given)
    before = stored_findings(given)
    after = {pk: revised(before[pk], entries, whole) for pk, entries in given.items()}
    changed = {pk: entries for pk, entries in after.items() if entries != before[pk]}
    write_findings(before, changed)
    if any(each.wording_id for pk in changed for each in before[pk]):
        forget_unused_wordings()


def hold(procedure_ids: Iterable[int]) -> None:
    """Until the transaction ends, so that two writers do not count past each other."""
    for ids in batches(sorted(procedure_ids)):
        list(Procedure.objects.select_for_update().filter(pk__in=ids).order_by("pk").values("pk"))


def _is_offered() -> Exists:
    return Exists(LabReport.candidates.through.objects.filter(procedure=OuterRef("pk")))


def declared_complete() -> Q:
    """The procedures that can expect no further jar."""
    return Q(
        ~_is_offered(),
        performed_on__gte=F("site__completeness__first"),
        performed_on__lte=F("site__completeness__last"),
    )


def recount(procedure_ids: Iterable[int]) -> None:
    """It stamps them all, as their findings are in the change feed too."""
    by_counts: dict[_Counts | None, list[int]] = defaultdict(list)
    changes: dict[int, history.Changes] = {}
    corrected: dict[int, list[Correction]] = defaultdict(list)
    for correction in Correction.objects.filter(name__in=LESION_COUNTS):
        corrected[correction.procedure_id].append(correction)
    for ids in batches(procedure_ids):
        found = defaultdict(list)
        findings = Finding.objects.filter(procedure__in=ids).exclude(histology=_OUTSIDE).order_by()
        for pk, kind, histology in findings.values_list("procedure", "kind", "histology"):
            found[pk, kind].append(histology)
        procedures = Procedure.objects.filter(pk__in=ids)
        complete = set(procedures.filter(declared_complete()).values_list("pk", flat=True))
        expecting = set(procedures.filter(_is_offered()).values_list("pk", flat=True))
        for pk, *stored in procedures.values_list("pk", *LESION_COUNTS, "counts_from"):
            jars, polyps = found[pk, FindingKind.JAR.value], found[pk, FindingKind.POLYP.value]
            entered = not stored[2] and stored[:2] != [None, None]
            if jars and pk in expecting:  # A jar that waits may be its adenoma.
                jars.append("")
            counts = counts_of(jars, polyps, complete=pk in complete)
            stays = entered and counts[2] != CountsFrom.FINDINGS
            if pk in corrected and counts[2] == CountsFrom.FINDINGS:
                counts = _beside_corrections(corrected[pk], stored, counts)
            by_counts[None if stays else counts].append(pk)
            if not stays and tuple(stored) != counts:
                pairs = zip(LESION_COUNTS, stored, counts, strict=False)
                changes[pk] = [each for each in pairs if each[1] != each[2]]
    history.record(Event.COUNTED, changes.items())
    for outcome, procedures_ids in by_counts.items():
        values = dict(zip((*LESION_COUNTS, "counts_from"), outcome or (), strict=False))
        for ids in batches(procedures_ids):
            Procedure.objects.filter(pk__in=ids).update(updated_at=stamp(), **values)


def _beside_corrections(
    corrections: list[Correction], stored: list[Any], found: _Counts
) -> _Counts:
    """Corrections end once the pathology agrees. Until then they stay, and its counts wait."""
    now = dict(zip(LESION_COUNTS, stored, strict=False))
    counts = dict(zip(LESION_COUNTS, found[:2], strict=True))
    against = [each for each in corrections if now[each.name] not in (None, counts[each.name])]
    Correction.objects.filter(pk__in=[e.pk for e in corrections if e not in against]).delete()
    if not against:
        return found
    for each in against:
        _offer_count(each, now[each.name], counts[each.name])
    taken = {n: count for n, count in counts.items() if count is not None}
    kept = now | taken | {each.name: now[each.name] for each in against}
    return kept["adenomas"], kept["serrated_lesions"], ""


def _offer_count(correction: Correction, stored: int, count: int | None) -> None:
    change = [correction.name, stored, count]
    declined = correction.procedure.history.filter(event=Event.DECLINED)
    is_open = count is not None and not any(change in each.changes for each in declined)
    if (offered := {correction.name: count} if is_open else {}) == correction.offered:
        return
    correction.offered, correction.waits_since = offered, timezone.now() if offered else None
    correction.save()
    if offered:
        history.record(
            Event.WITHHELD, [(correction.procedure_id, [(correction.name, stored, count)])]
        )


def has_pathology(procedure: Procedure) -> bool:
    """Whether its lesion counts would follow from its findings."""
    in_colon = procedure.findings.exclude(histology=_OUTSIDE)
    return in_colon.exclude(kind=FindingKind.POLYP, histology="").exists()


def counts_of(jars: list[str], polyps: list[str], *, complete: bool) -> _Counts:
    """Jars go before polyps, since both describe the same lesions."""
    if not (jars or any(polyps)):
        return (0, 0, CountsFrom.NO_JAR) if complete else (None, None, "")
    counted = jars or polyps
    if not all(counted) and (jars or not complete):
        return None, None, CountsFrom.FINDINGS
    adenomas, serrated = (sum(map(counted.count, kinds)) for kinds in (_ADENOMAS, _SERRATED))
    for count, kinds in ((adenomas, _ADENOMAS), (serrated, _SERRATED)):
        # Too few jars to be these polyps' own, such as one of random biopsies.
        if not count and len(jars) < len(polyps) and any(each in kinds for each in polyps):
            return None, None, CountsFrom.FINDINGS
    return adenomas, serrated, CountsFrom.FINDINGS


def with_counts_entered(changes: Mapping[str, Any], counts_from: str) -> dict[str, Any]:
    """The changes of a procedure, and what follows if they touch its lesion counts."""
    if counts_from and (touched := [name for name in LESION_COUNTS if name in changes]):
        if counts_from == CountsFrom.FINDINGS:
            raise ValidationError({touched[0]: "This follows from the findings. Correct those."})
        return {**changes, "counts_from": ""}
    return dict(changes)


# What people do.


@transaction.atomic
def add_finding(*, user: User, procedure: Procedure, fields: Mapping[str, Any]) -> Finding:
    """`fields` has any of label, place, size_mm and histology. It joins the kind that counts."""
    user.require(Right.RECORD)
    hold([procedure.pk])
    kinds = set(procedure.findings.exclude(histology="", kind="polyp").values_list("kind"))
    kind = FindingKind.POLYP if kinds == {(FindingKind.POLYP,)} else FindingKind.JAR
    return _saved(user, None, Finding(procedure=procedure, kind=kind, corrected=True, **fields))


@transaction.atomic
def correct_finding(*, user: User, finding: Finding, fields: Mapping[str, Any]) -> None:
    """`fields` has any of place, size_mm and histology. Only an amended report undoes this."""
    user.require(Right.RECORD)
    hold(filter(None, [finding.procedure_id]))
    if not Finding.objects.filter(pk=finding.pk, procedure=finding.procedure_id).exists():
        raise ValidationError("This finding has just been replaced.")
    finding.refresh_from_db()
    before = copy(finding)
    # A sender who had fetched it may go on repeating these values.
    finding.superseded = f"{finding.superseded} {version_of_values(finding)}".strip()
    vars(finding).update(fields)
    finding.corrected = True
    if finding.histology:
        finding.wording = None
    _saved(user, before, finding)
    forget_unused_wordings()


@transaction.atomic
def remove_finding(*, user: User, finding: Finding) -> None:
    user.require(Right.RECORD)
    if finding.version:
        raise ValidationError("The next import would bring it back. Mark it as left out instead.")
    hold(filter(None, [finding.procedure_id]))
    finding.delete()
    _recount_after(user, finding.procedure_id, _change(finding, None))


def _recount_after(user: User, procedure_id: int | None, changes: history.Changes) -> None:
    if procedure_id:
        with history.made_by(user):
            history.record(Event.CORRECTED, [(procedure_id, changes)])
            recount([procedure_id])


def _saved(user: User, before: Finding | None, finding: Finding) -> Finding:
    finding.full_clean(exclude=["procedure", "report", "wording", "reported_on"])
    finding.save()
    _recount_after(user, finding.procedure_id, _change(before, finding))
    access_log.note(str(finding), action=Action.CHANGED, procedure_id=finding.procedure_id)
    return finding


@transaction.atomic
def classify_wording(*, user: User, wording: Wording, histology: str) -> int:
    """At all the user's sites, now and in later files. Returns how many findings have it."""
    user.require(Right.MANAGE)
    if histology not in Histology.values:
        raise ValidationError("Choose what the diagnosis means.")
    alike = Wording.objects.visible_to(user).filter(key__startswith=wording.key.partition("-")[0])
    alike = alike.filter(histology=wording.histology)  # Another site's own answer stands.
    keys = list(alike.select_for_update().values_list("key", flat=True))
    findings = Finding.objects.filter(wording__in=keys)
    hold(procedure_ids := set(filter(None, findings.values_list("procedure", flat=True))))
    alike.update(histology=histology, text="", place="")
    erase_on_commit()
    count = findings.update(histology=histology)
    with history.made_by(user, Via.CLASSIFICATION):
        recount(procedure_ids)
    access_log.note(f"a diagnosis, in {count:,} findings", action=Action.CHANGED)
    access_log.note_procedures(procedure_ids)
    return count


def forget_unused_wordings() -> None:
    """Free text is kept no longer than a finding waits for its meaning."""
    unused = Wording.objects.waiting().filter(findings=None)
    if unused.exists():
        unused.delete()
        erase_on_commit()


@transaction.atomic
def keep_wordings(wordings: Collection[Wording], given: Entries) -> dict[int, list[Entry]]:
    """Stores the new ones. Returns the entries with what people have said theirs mean."""
    Wording.objects.bulk_create(wordings, ignore_conflicts=True)
    meanings = classified(each.key for each in wordings)
    return {pk: with_meanings(entries, meanings) for pk, entries in given.items()}


def classified(keys: Iterable[str]) -> dict[str, str]:
    known = Wording.objects.exclude(histology="").values_list("key", "histology")
    return {key: said for batch in batches(keys) for key, said in known.filter(key__in=batch)}


def with_meanings(entries: Iterable[Entry], meanings: Mapping[str, str]) -> list[Entry]:
    return [
        each._replace(histology=said) if (said := meanings.get(each.wording_id or "")) else each
        for each in entries
    ]
