"""Entering, editing and deleting procedures."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.http import Http404
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.scoring import marks
from colonoq_web.analysis.scoring.rescoring import (
    lock_procedure,
    lock_unstamped,
    rescore,
    rescore_holders_of,
)
from colonoq_web.analysis.videos import parts
from colonoq_web.procedures import corrections, history, laboratory, sent_findings
from colonoq_web.procedures.corrections import Guard, Withheld
from colonoq_web.procedures.directory import with_names_looked_up
from colonoq_web.procedures.findings import (
    LESION_COUNTS,
    forget_unused_wordings,
    has_pathology,
    stored_findings,
    with_counts_entered,
    write_findings,
)
from colonoq_web.procedures.models import Correction, CountsFrom, Event, Procedure, Via
from colonoq_web.procedures.models.procedure import TIMES, implied_preparation, implied_times
from colonoq_web.procedures.revisions import Entry
from colonoq_web.procedures.transactions import hold_site
from colonoq_web.procedures.values import (
    Values,
    as_fields,
    flat,
    plain,
    typed,
    values_of,
    with_answers,
)

_NOTHING_TO_CONFIRM = {"marks_confirmed": "Marks can be confirmed once there is a video."}
_IDENTIFYING = {"reference", "site", "performed_on"}
_GONE = "This procedure has been deleted."


class Edit:
    """The changes of one procedure, new or held, made on its instance. It writes nothing."""

    def __init__(self, procedure: Procedure) -> None:
        self.procedure, self.is_new = procedure, procedure.pk is None
        self.changed: dict[str, Any] = {}  # with their former values
        self.ignored: list[str] = []  # counts that the findings overrule
        self.withheld: list[Withheld] = []  # what corrections keep out
        self.findings_before: Sequence[Entry] = []
        self.findings_after: Sequence[Entry] = []
        self._sent: Sequence[Entry] = []
        self._counts = procedure.adenomas, procedure.serrated_lesions

    @property
    def revises_findings(self) -> bool:
        return self.findings_before != self.findings_after

    @property
    def concerns_the_laboratory(self) -> bool:
        return bool(self.changed.keys() & {*_IDENTIFYING, *LESION_COUNTS})

    @property
    def changes(self) -> history.Changes:
        before = flat(self.changed)
        after = flat({name: getattr(self.procedure, name) for name in self.changed})
        return history.differences(before, dict.fromkeys(before) | after)

    def without_corrected(
        self, fields: Mapping[str, Any], guard: Guard | None, *, takes_new: bool = False
    ) -> dict[str, Any]:
        """For what another system sends. Between `replace_findings` and `change`."""
        if guard:
            stored, origin = values_of(self.procedure), self.procedure.counts_from
            taken = flat(fields).keys() - guard.disputed if takes_new else ()
            self.withheld = guard.withheld(flat(fields), stored, origin, takes_new=taken)
        names = {each.name for each in self.withheld}
        given = {**fields, **fields.get("measures", {})}
        return as_fields({n: value for n, value in given.items() if n not in {*names, "measures"}})

    def replace_findings(self, stored: Sequence[Entry], sent: Sequence[Entry]) -> None:
        """Before `change`, since it decides whether counts can be entered."""
        self.findings_before, self.findings_after = stored, sent_findings.replaced(stored, sent)
        # What a person makes of a wording must not turn a repeat into a contradiction.
        self._sent = [each._replace(histology="") if each.wording_id else each for each in sent]
        if not self.revises_findings:
            return
        if counts := sent_findings.counts_from(self.findings_after):
            self._counts = counts
            self._set({"counts_from": CountsFrom.FINDINGS})
        elif self.procedure.counts_from == CountsFrom.FINDINGS:
            self._set({**dict.fromkeys(LESION_COUNTS), "counts_from": ""})

    def change(self, fields: Mapping[str, Any], *, lenient: bool = False) -> None:
        """`lenient` ignores counts that stored findings have overtaken, in place of refusing."""
        procedure, stored = self.procedure, vars(self.procedure)
        fields = self._without_derived_counts(fields, lenient=lenient)
        fields |= implied_preparation(fields, stored) | implied_times(fields, stored)
        if "measures" in fields:
            fields["measures"] = with_answers(procedure.measures, fields["measures"])
        start_s = fields.get("withdrawal_start_s")
        if not self.is_new and start_s is not None and start_s != procedure.withdrawal_start_s:
            marks.check_typed_start(procedure, start_s)
        if fields.get("marks_confirmed") and (self.is_new or not procedure.videos.exists()):
            raise ValidationError(_NOTHING_TO_CONFIRM)
        if fields.get("polyps", procedure.polyps) != procedure.polyps:
            fields.setdefault("marks_confirmed", False)
        self._set(with_counts_entered(fields, procedure.counts_from))

    def check(self) -> None:
        """Across fields. Times that a change of time zone has put off their day hold up nothing."""
        try:
            self.procedure.clean()
        except ValidationError as error:
            if self.changed.keys() & {"performed_on", *TIMES} or error.error_dict.keys() - {*TIMES}:
                raise

    def _set(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if value != (former := getattr(self.procedure, name, None)):
                self.changed.setdefault(name, former)
                setattr(self.procedure, name, value)

    def _without_derived_counts(
        self, fields: Mapping[str, Any], *, lenient: bool
    ) -> dict[str, Any]:
        """An unknown count says nothing against one that follows from the pathology."""
        counts = zip(LESION_COUNTS, self._counts, strict=True)
        differing = [name for name, count in counts if fields.get(name) not in (None, count)]
        origin = self.procedure.counts_from
        if not origin or (differing and origin == CountsFrom.NO_JAR):
            return dict(fields)
        if differing and (stated := sent_findings.counts_from(self._sent)):
            least = sent_findings.least_counts(self._sent)
            for name, exactly, at_least in zip(LESION_COUNTS, stated, least, strict=True):
                if name in differing and (
                    fields[name] < at_least or exactly not in (None, fields[name])
                ):
                    count = f"at least {at_least}" if exactly is None else exactly
                    message = f"The findings give {count}. Correct them, or leave this count out."
                    raise ValidationError({name: message})
        elif differing and not lenient:
            raise ValidationError({differing[0]: "This follows from the findings. Correct those."})
        self.ignored = differing
        return {name: value for name, value in fields.items() if name not in LESION_COUNTS}


def create_procedure(
    *, user: User, fields: dict[str, Any], findings: Sequence[Entry] | None = None
) -> Procedure:
    user.require(Right.RECORD)
    procedure = Procedure()
    with transaction.atomic(), history.made_by(user):
        hold_site(fields["site"].pk)  # A batch may be about to add the same reference.
        _carry_out(_begin(procedure, findings), fields)
        if findings is not None:
            forget_unused_wordings()
        access_log.note(action=Action.CHANGED, procedure_id=procedure.pk)
    procedure.refresh_from_db()
    return procedure


def update_procedure(
    *,
    user: User,
    procedure: Procedure,
    fields: dict[str, Any],
    findings: Sequence[Entry] | None = None,
) -> None:
    """Changes the given fields alone, so that two people's edits do not undo each other.

    It may be another system's repeat, so a value that a person has corrected does not come back.
    """
    user.require(Right.RECORD)
    with _editing(user, procedure, findings) as edit:
        guard = corrections.guards_of(procedure.corrections.all()).get(procedure.pk)
        _carry_out(edit, edit.without_corrected(fields, guard, takes_new=True))
        corrections.put_to_managers({procedure.pk: edit.withheld})
        if findings is not None:
            forget_unused_wordings()


def edit_by_hand(*, user: User, procedure: Procedure, fields: dict[str, Any]) -> list[str]:
    """Changing a known value corrects it, and filling one in does not. Returns the corrections."""
    user.require(Right.RECORD)
    with _editing(user, procedure) as edit:
        before, given = values_of(procedure), flat(fields)
        corrected = set(procedure.corrections.values_list("name", flat=True))
        names = [
            name
            for name, old, _ in history.differences(before, given)
            if (old is not None or name in corrected) and not _follows_date(name, before, given)
        ]
        _carry_out(edit, fields, Event.CORRECTED if names else Event.CHANGED)
        names = [name for name, _, _ in edit.changes if name in names]
        corrections.protect(procedure, names, before, undoable=True)
    return list(procedure.corrections.filter(name__in=names).values_list("name", flat=True))


def _follows_date(name: str, before: Values, given: Values) -> bool:
    """Whether this is a time that stays as it was by the clock, in whole minutes."""
    times = (before.get(name), given[name])
    return (
        name in TIMES and len({each and f"{timezone.localtime(each):%H:%M}" for each in times}) == 1
    )


def correct_procedure(
    *, user: User, procedure: Procedure, fields: dict[str, Any], reason: str
) -> None:
    """An accepted dispute. Each of these values is then a correction, even if it was so before."""
    user.require(Right.MANAGE)
    with history.made_by(user, Via.DISPUTE, reason=reason), _editing(user, procedure) as edit:
        before = values_of(procedure)
        _carry_out(edit, fields, Event.CORRECTED)
        names = list(flat(fields))
        if procedure.counts_from == CountsFrom.FINDINGS:
            names = [name for name in names if name not in LESION_COUNTS]
        corrections.protect(procedure, names, before)
        procedure.corrections.filter(name__in=names).update(by_dispute=True)
        if not edit.changes:
            confirmed = [(name, plain(before.get(name)), plain(before.get(name))) for name in names]
            history.record(Event.CORRECTED, [(procedure.pk, confirmed)])
            lock_procedure(procedure.pk)  # The change feed lists its corrections.


@transaction.atomic
def take_offer(*, user: User, correction: Correction) -> None:
    """What a source has sent since replaces the corrected value, and is the correction now."""
    correction = corrections.held_for_decision(user, correction)
    procedure = correction.procedure
    if correction.name in LESION_COUNTS and has_pathology(procedure):
        corrections.release(user=user, correction=correction)  # The count then follows from it.
        return
    offered = {name: typed(name, value) for name, value in correction.offered.items()}
    fields = with_names_looked_up(as_fields(offered), user=user, procedure=procedure)
    with _editing(user, procedure) as edit:
        before = values_of(procedure)
        _carry_out(edit, fields, Event.CORRECTED)
        corrections.protect(procedure, [correction.name], before)
        # A physician may have been sent under a name that has since become an alias.
        Correction.objects.filter(pk=correction.pk).update(offered={}, waits_since=None)


@contextmanager
def _editing(
    user: User, procedure: Procedure, findings: Sequence[Entry] | None = None
) -> Iterator[Edit]:
    with lock_unstamped(procedure.pk), history.made_by(user):
        try:
            procedure.refresh_from_db()
        except Procedure.DoesNotExist:
            raise Http404(_GONE) from None
        yield (edit := _begin(procedure, findings))
        if edit.changed:
            corrections.drop_offers_taken([procedure.pk])
            rescore(procedure.pk)
        access_log.note(", ".join([*edit.changed, *["findings"] * edit.revises_findings]))
    procedure.refresh_from_db()


def _begin(procedure: Procedure, findings: Sequence[Entry] | None) -> Edit:
    edit = Edit(procedure)
    if findings is not None:
        stored = [] if edit.is_new else stored_findings([procedure.pk])[procedure.pk]
        edit.replace_findings(stored, findings)
    return edit


def _carry_out(edit: Edit, fields: dict[str, Any], event: Event = Event.CHANGED) -> None:
    procedure = edit.procedure
    edit.change(fields)
    if edit.changed:
        procedure.clean_fields()
        edit.check()
        _save(procedure)
        procedure.videos.update(site=procedure.site)
        if edit.is_new:
            history.record_new([procedure.pk])
        else:
            history.record(event, [(procedure.pk, edit.changes)])
    if edit.revises_findings:
        write_findings({procedure.pk: edit.findings_before}, {procedure.pk: edit.findings_after})
    if edit.changed.keys() & {*_IDENTIFYING, "room", *TIMES}:
        parts.match_waiting_videos(procedure.site)
    if edit.concerns_the_laboratory:
        laboratory.follow_up(procedure.site_id, [procedure.pk])


def _save(procedure: Procedure) -> None:
    others = Procedure.objects.filter(site=procedure.site).exclude(pk=procedure.pk)
    if other := others.with_reference(procedure.reference).first():
        raise ValidationError(f"This site already has a procedure {other.reference}.")
    try:
        with transaction.atomic():
            procedure.save()
    except IntegrityError as error:
        raise ValidationError("This site already has a procedure with this reference.") from error
    procedure.physician.sites.add(procedure.site)


@transaction.atomic
def delete_procedure(*, user: User, procedure: Procedure) -> None:
    user.require(Right.MANAGE)
    if not lock_procedure(procedure.pk):
        raise Http404(_GONE)
    procedure.refresh_from_db()  # Its removal is announced to the site that has it now.
    videos = list(procedure.videos.all())
    for video in videos:
        parts.remove_on_commit(video.folder)
    procedure.delete()
    forget_unused_wordings()
    rescore_holders_of([video.fingerprint for video in videos])
