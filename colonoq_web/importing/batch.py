"""Creating or updating many procedures that another system sends, all or nothing.

Each row is an edit like any other. Only the reading and writing are done for all rows at once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import IntegrityError, models, transaction
from django.http import Http404

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.edits import Edit
from colonoq_web.analysis.models import OwedScore
from colonoq_web.analysis.scoring.rescoring import rescore
from colonoq_web.analysis.videos import parts
from colonoq_web.importing.diagnoses import Diagnoses
from colonoq_web.procedures import corrections, findings, history, laboratory
from colonoq_web.procedures.bulk import batches
from colonoq_web.procedures.change_feed import record_removals
from colonoq_web.procedures.directory import NameLookup, find_site
from colonoq_web.procedures.models import (
    Correction,
    Event,
    Physician,
    Procedure,
    RemovalReason,
    Via,
    Video,
)
from colonoq_web.procedures.references import reference_key
from colonoq_web.procedures.revisions import Entry, version_of_values
from colonoq_web.procedures.transactions import hold_site, stamp

Row = dict[str, Any]  # a procedure's fields, with names for its site and physician
_SCORED_BY = {"polyps", "withdrawal_min", "withdrawal_start_s", "marks_confirmed"}
_OVERTAKEN = "Someone changed these procedures meanwhile, so nothing was saved. Send them again."


class Outcome(models.TextChoices):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"


class Result(NamedTuple):
    id: int
    reference: str
    outcome: Outcome
    ignored: list[str]  # values that the stored findings, or corrections, overrule


class RowsError(Exception):
    def __init__(self, by_row: Mapping[int, ValidationError]) -> None:
        self.by_row = by_row


def entries_of(sent: list[dict[str, Any]], site_id: int, diagnoses: Diagnoses) -> list[Entry]:
    """Each has a kind, label, place and size_mm, and either a histology or a diagnosis."""
    entries = []
    for each in sent:
        if each.get("diagnosis"):
            said = {name: each[name] for name in ("kind", "label", "diagnosis", "size_mm")}
            entries.append(diagnoses.entry(site_id, place_text=each["place"], **said))
        else:
            entry = Entry(**each)
            entries.append(entry._replace(version=version_of_values(entry)))
    return entries


def write_batch(*, user: User, rows: Mapping[int, Row], only_check: bool = False) -> list[Result]:
    """`rows` are by their place in the request, and so are the errors of a `RowsError`."""
    user.require(Right.RECORD)
    batch = _Batch(user, rows)
    batch.read_diagnoses()
    try:
        with transaction.atomic(), history.made_by(user, Via.API):
            batch.plan()
            if batch.errors or only_check:
                raise RowsError(batch.errors)
            results, to_rescore = batch.write(), batch.to_rescore()
            owed = [OwedScore(procedure_id=each) for each in to_rescore]
            OwedScore.objects.bulk_create(owed, ignore_conflicts=True)
            counts = Counter(each.outcome for each in results)
            access_log.note_procedures(each.id for each in results)
            access_log.note(", ".join(f"{counts[o]:,} {o}" for o in Outcome), action=Action.CHANGED)
    except IntegrityError as error:
        raise ValidationError(_OVERTAKEN) from error
    # One transaction each, so that other writers to SQLite take turns with them.
    for procedure_id in to_rescore:
        rescore(procedure_id)
    for site in {*batch.sites.values(), *batch.further_sites}:
        with suppress(ValidationError, Http404):  # Someone else has just assigned or deleted it.
            parts.match_waiting_videos(site)
    return results


class _Batch:
    def __init__(self, user: User, rows: Mapping[int, Row]) -> None:
        self._user, self._rows = user, rows
        self._names, self._diagnoses = NameLookup(user), Diagnoses()
        self._edits: dict[int, Edit] = {}
        self.sites: dict[int, Site] = {}
        self.further_sites: set[Site] = set()  # to which corrections have moved procedures
        self.errors: dict[int, ValidationError] = {}

    def read_diagnoses(self) -> None:
        """Ahead of the transaction, which then finds them read."""
        visible = Site.objects.visible_to(self._user)
        sites = {
            name: find_site(name, visible) for name in {r["site"] for r in self._rows.values()}
        }
        for row in self._rows.values():
            if site := sites[row["site"]]:
                entries_of(row.get("findings", []), site.pk, self._diagnoses)

    def plan(self) -> None:
        for index, row in self._rows.items():
            with self._errors_of(index):
                self.sites[index] = self._names.site(row["site"])
        for site_id in sorted({site.pk for site in self.sites.values()}):
            hold_site(site_id)  # so that two batches take turns
        stored, first_with = self._stored(), dict[tuple[int, str], int]()
        former = corrections.FormerReferences({site.pk for site in self.sites.values()})
        moved = self._add_corrected_references(former, stored)
        ids = [each.pk for alike in stored.values() for each in alike]
        guards: dict[int, corrections.Guard] = {}
        for some in batches(ids):
            guards |= corrections.guards_of(Correction.objects.filter(procedure__in=some))
        with_findings = {
            index: entries_of(self._rows[index]["findings"], site.pk, self._diagnoses)
            for index, site in self.sites.items()
            if "findings" in self._rows[index]
        }
        sent = self._diagnoses.keep(with_findings)
        before = findings.stored_findings(ids)
        for index, site in self.sites.items():
            reference = self._rows[index]["reference"]
            key = site.pk, reference.casefold()
            with self._errors_of(index):
                if (first := first_with.setdefault(key, index)) != index:
                    raise ValidationError({"reference": f"Row {first} has this reference too."})
                procedure = _meant(reference, stored[key])
                edit = Edit(procedure or Procedure(site=site, reference=reference))
                self._edits[index] = edit
                if procedure and procedure.site_id != site.pk and not moved[procedure.pk]:
                    edit.ignored = ["site"]  # and with it the whole row
                    continue
                day = self._rows[index].get("performed_on")
                if procedure and former.is_contested(site.pk, reference, day, by=procedure.pk):
                    edit.ignored = ["reference"]  # likewise
                    continue
                if index in sent:
                    edit.replace_findings(before[edit.procedure.pk or 0], sent[index])
                fields = self._fields(self._rows[index], procedure)
                guard = guards.get(edit.procedure.pk)
                edit.change(edit.without_corrected(fields, guard), lenient=True)
                edit.check()

    def _add_corrected_references(
        self, former: corrections.FormerReferences, stored: dict[tuple[int, str], list[Procedure]]
    ) -> dict[int, bool]:
        """Returns the procedures that rows know by a former one, and whether the user sees each."""
        named = {each.pk for alike in stored.values() for each in alike}
        found: dict[int, bool] = {}
        for index, site in self.sites.items():
            row = self._rows[index]
            alike = stored[site.pk, row["reference"].casefold()]
            meant = former.find(site.pk, row["reference"], row.get("performed_on"))
            if meant and not alike and meant.pk not in named and meant.pk not in found:
                alike += Procedure.objects.select_for_update().filter(pk=meant.pk)
                found[meant.pk] = Site.objects.visible_to(self._user).contains(meant.site)
                self.further_sites |= {meant.site} if found[meant.pk] else set()
        return found

    @contextmanager
    def _errors_of(self, index: int) -> Iterator[None]:
        try:
            yield
        except ValidationError as error:
            self.errors[index] = error

    def _stored(self) -> dict[tuple[int, str], list[Procedure]]:
        """Held until the transaction ends. By site, and reference in any letter case."""
        keys = {
            (site.pk, reference_key(self._rows[n]["reference"])) for n, site in self.sites.items()
        }
        ids = []
        for some in batches({key for _, key in keys}):
            # With the site in the query, SQLite would rather read all of that site's procedures.
            alike = Procedure.objects.filter(reference_key__in=some)
            ids += [
                pk
                for pk, *key in alike.values_list("pk", "site", "reference_key")
                if tuple(key) in keys
            ]
        physicians, found = Physician.objects.in_bulk(), defaultdict(list)
        for some_ids in batches(sorted(ids)):
            for each in (
                Procedure.objects.select_for_update().filter(pk__in=some_ids).order_by("pk")
            ):
                if known := physicians.get(each.physician_id):
                    each.physician = known
                found[each.site_id, each.reference.casefold()].append(each)
        return found

    def _fields(self, row: Row, procedure: Procedure | None) -> dict[str, Any]:
        given = {
            name: value for name, value in row.items() if name not in ("reference", "findings")
        }
        fields = self._names.in_fields(given, procedure)
        del fields["site"]
        missing = [name for name in ("physician", "performed_on") if name not in fields]
        if missing and not procedure:
            raise ValidationError(dict.fromkeys(missing, "A new procedure needs this."))
        return fields

    def write(self) -> list[Result]:
        edits = list(self._edits.values())
        new = [edit.procedure for edit in edits if edit.is_new]
        changed = [edit for edit in edits if edit.changed and not edit.is_new]
        now = stamp()
        for procedure in new:
            procedure.reference_key, procedure.updated_at = reference_key(procedure.reference), now
        Procedure.objects.bulk_create(new)
        _update(changed, updated_at=now)
        history.record_new(each.pk for each in new)
        history.record(Event.CHANGED, ((edit.procedure.pk, edit.changes) for edit in changed))
        corrections.put_to_managers({edit.procedure.pk: edit.withheld for edit in edits})
        filed = (edit.procedure for edit in edits if "physician" in edit.changed)
        for physician, site_id in {(each.physician, each.site_id) for each in filed}:
            physician.sites.add(site_id)
        revised = {edit.procedure.pk: edit for edit in edits if edit.revises_findings}
        findings.write_findings(
            {pk: edit.findings_before for pk, edit in revised.items()},
            {pk: edit.findings_after for pk, edit in revised.items()},
        )
        by_site = defaultdict(list)
        for edit in edits:
            if edit.concerns_the_laboratory:
                by_site[edit.procedure.site_id].append(edit.procedure.pk)
        for site_id, ids in by_site.items():
            laboratory.follow_up(site_id, ids)
        findings.forget_unused_wordings()
        return [_result(edit, self._reference_of(index)) for index, edit in self._edits.items()]

    def _reference_of(self, index: int) -> str:
        """As it is stored, unless the procedure is no longer the user's to see."""
        edit = self._edits[index]
        return str(
            self._rows[index]["reference"] if "site" in edit.ignored else edit.procedure.reference
        )

    def to_rescore(self) -> list[int]:
        edits = (edit for edit in self._edits.values() if not edit.is_new)
        ids = [edit.procedure.pk for edit in edits if edit.changed.keys() & _SCORED_BY]
        filmed = Video.objects.filter(procedure__in=ids).values_list("procedure", flat=True)
        return sorted(set(filmed))


def _meant(reference: str, alike: list[Procedure]) -> Procedure | None:
    found = [each for each in alike if each.reference == reference] or alike
    if found[1:]:
        message = "This fits several procedures that differ in letter case. Write it exactly."
        raise ValidationError({"reference": message})
    return next(iter(found), None)


def _update(edits: list[Edit], **also: Any) -> None:
    for edit in edits:
        values = {name: getattr(edit.procedure, name) for name in edit.changed}
        Procedure.objects.filter(pk=edit.procedure.pk).update(**values, **also)
    moved = [edit for edit in edits if "physician" in edit.changed]
    left = [(e.procedure.pk, e.procedure.site_id, e.changed["physician"].pk) for e in moved]
    record_removals(left, RemovalReason.MOVED)


def _result(edit: Edit, reference: str) -> Result:
    outcome = Outcome.UPDATED if edit.changed or edit.revises_findings else Outcome.UNCHANGED
    ignored = [*edit.ignored, *(each.name for each in edit.withheld)]
    return Result(
        edit.procedure.pk, reference, Outcome.CREATED if edit.is_new else outcome, ignored
    )
