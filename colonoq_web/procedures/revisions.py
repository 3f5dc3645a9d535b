"""What a later report does to a procedure's findings. Nothing here reads or writes the database.

Files are imported again and out of order, so a finding remembers what it has replaced.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from colonoq_web.procedures.models import Finding, Histology, ReportStatus
from colonoq_web.procedures.patients import keyed_hash

_OUTSIDE, _CANCELLED = Histology.OUTSIDE.value, ReportStatus.CANCELLED.value
# A report that is found by patient, and has no number, has its day in place of a case.
_A_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Entry(NamedTuple):
    """A `Finding`'s values. An import handles too many for model instances."""

    kind: str
    case: str = ""
    label: str = ""
    place: str = ""
    size_mm: float | None = None
    histology: str = ""
    wording_id: str | None = None
    version: str = ""
    reported_on: date | None = None
    from_file: bool = False
    status: str = ""
    superseded: str = ""
    corrected: bool = False
    id: int | None = None


_SAID = Entry._fields.index("superseded")  # The fields before it come from the source.
Entries = Mapping[int, Sequence[Entry]]  # by their owner's id


def version_of(*said: object) -> str:
    """The same for as long as a source says the same of a finding."""
    return keyed_hash("\0".join(map(str, said)))[:16]


def version_of_values(finding: Entry | Finding) -> str:
    """For a source that gives them as they are stored."""
    return version_of(finding.place, finding.size_mm, finding.histology)


def revised(
    stored: Sequence[Entry], given: Sequence[Entry], whole: Collection[str] = ()
) -> list[Entry]:
    """The findings once a report has replaced its own.

    A label names a jar, so a report that repeats one leaves the others alone. Without labels it
    replaces its whole case. For the kinds in `whole`, it is all that there is, and the last word.
    """
    if cancellations := [each for each in given if each.status == _CANCELLED]:
        others = revised(stored, [each for each in given if each not in cancellations], whole)
        return [_unless_cancelled(each, cancellations) for each in others]
    if not stored:
        return [each for each in given if each.histology != _OUTSIDE]
    if [each[:_SAID] for each in stored] == [each[:_SAID] for each in given]:
        return list(stored)  # as most are, in a nightly export
    after = [each for each in stored if not (each.kind in whole and each.version)]
    for kind in whole:
        before = [each for each in stored if each.kind == kind and each.version]
        after += _replaced(before, [each for each in given if each.kind == kind], whole=True)
    for kind, case in dict.fromkeys((e.kind, e.case) for e in given if e.kind not in whole):
        own = [e for e in after if e.kind == kind and _may_be_one_case(e.case, case)]
        after = [each for each in after if each not in own]
        after += _replaced(own, [e for e in given if (e.kind, e.case) == (kind, case)], whole=False)
    return sorted(after, key=lambda each: (each.id is None, each.id))


def is_numbered(case: str) -> bool:
    return bool(case) and not _A_DAY.fullmatch(case)


def _may_be_one_case(one: str, other: str) -> bool:
    return one == other or not (one and other) or is_numbered(one) != is_numbered(other)


def _unless_cancelled(old: Entry, cancellations: list[Entry]) -> Entry:
    """One with no label or place is of its whole case."""
    for new in cancellations:
        named = (old.label == new.label) if new.label else new.place in ("", old.place)
        applies = named and old.from_file and _may_be_one_case(old.case, new.case)
        if applies and old.status != _CANCELLED and not _is_outdated(new, old):
            return _replacing(old, new._replace(label=old.label, place=old.place, case=old.case))
    return old


def _replacing(old: Entry, new: Entry) -> Entry:
    return new._replace(id=old.id, superseded=f"{old.superseded} {old.version}".strip())


def _replaced(stored: list[Entry], given: list[Entry], *, whole: bool) -> list[Entry]:
    left, after, unpaired = list(stored), [], []
    for new in given:
        if old := _twin_of(new, left):
            left.remove(old)
            after.append(_newer_of(old, new, whole=whole))
        elif new.histology != _OUTSIDE:
            unpaired.append(new)
    in_colon = [each for each in given if each.histology != _OUTSIDE]
    labelled = any(each.label for each in in_colon)
    own = [e for e in left if whole or (in_colon and e.version and not (labelled and e.label))]
    if not whole:
        nameless = [each for each in stored if not (labelled and each.label)]
        if any(_is_outdated(new, old) for new in in_colon for old in nameless):
            return [*after, *left]
    after += [each for each in left if each not in own]
    after += [_newer_of(old, new, whole=whole) for old, new in zip(own, unpaired, strict=False)]
    after += unpaired[len(own) :]
    if (dropped := own[len(unpaired) :]) and after and not whole:
        gone = " ".join(f"{each.superseded} {each.version}" for each in dropped)
        after[0] = after[0]._replace(superseded=f"{after[0].superseded} {gone}".strip())
    return after


def _twin_of(new: Entry, stored: list[Entry]) -> Entry | None:
    same = [old for old in stored if old.label == new.label or not (old.label and new.label)]
    if twin := next((old for old in same if old.version == new.version), None):
        return twin
    # A gastroscopy at the same visit may have a jar A too.
    if new.histology == _OUTSIDE and not new.case:
        same = [old for old in same if old.place and old.place == new.place]
    return next((old for old in same if old.label and new.label), None)


def _is_outdated(new: Entry, old: Entry) -> bool:
    if new.reported_on and old.reported_on and new.reported_on != old.reported_on:
        return new.reported_on < old.reported_on
    is_the_first = (new.status, old.status) == (ReportStatus.FINAL, ReportStatus.AMENDED)
    return new.version != old.version and (is_the_first or new.version in old.superseded)


def _newer_of(old: Entry, new: Entry, *, whole: bool) -> Entry:
    label = new.label if whole else new.label or old.label
    new = new._replace(id=old.id, case=new.case or old.case, label=label)
    if new.version == old.version:  # The rules may read it otherwise by now.
        keeps = old.corrected or (old.histology and not new.histology)
        last = max(filter(None, (old.reported_on, new.reported_on)), default=None)
        status = old.status if old.status == ReportStatus.AMENDED else new.status or old.status
        reread = new._replace(
            case=old.case, superseded=old.superseded, reported_on=last, status=status
        )
        if old.corrected and not old.histology:  # Only its place or size was corrected.
            return old._replace(histology=new.histology, wording_id=new.wording_id)
        return old if keeps else reread
    if whole:
        return new
    has_no_result_yet = not (new.histology or new.wording_id)
    if _is_outdated(new, old) or (has_no_result_yet and (old.histology or old.wording_id)):
        return old
    return _replacing(old, new)
