"""Writing a plan's procedures, all or nothing, with what `Procedure.save` and an edit would add.

bulk_create and bulk_update spend most of their time building SQL, and would hold SQLite's one
write lock all the while. So batches are built before the transaction, and only run inside it.
"""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import IntegrityError, connections, transaction
from django.db.models import Max
from django.http import Http404

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import OwedScore
from colonoq_web.analysis.scoring.rescoring import rescore
from colonoq_web.analysis.videos import parts
from colonoq_web.importing.columns import Choices, Memory
from colonoq_web.importing.models import sites_joining_by_patient, source_name
from colonoq_web.importing.reports.plan import Change, ProcedurePlan, stored_among
from colonoq_web.importing.reports.polyps import POLYP, PolypFindings
from colonoq_web.importing.reports.procedure_columns import FIELDS, PRIVATE
from colonoq_web.importing.reports.records import Name
from colonoq_web.procedures import bulk, corrections, findings, history, laboratory
from colonoq_web.procedures.bulk import batches
from colonoq_web.procedures.change_feed import record_removals
from colonoq_web.procedures.directory import may_respell
from colonoq_web.procedures.models import Event, Physician, Procedure, RemovalReason, Via, Video
from colonoq_web.procedures.models.procedure import TIMES
from colonoq_web.procedures.patients import keep_patient_keys, patient_digest
from colonoq_web.procedures.references import reference_key
from colonoq_web.procedures.transactions import hold_site, stamp
from colonoq_web.procedures.values import as_fields, is_measure, with_answers

_OVERTAKEN = "Someone changed these procedures meanwhile, so nothing was imported. Try again."
_CODE = re.compile(r".*\d.*|\w{1,3}|(\w\W+){1,3}\w?")  # a number, or initials
_MATCHED_BY = frozenset({"performed_on", "room", *TIMES})
# Other writers to SQLite give up after 30 s. What is not rescored by then follows the commit.
_RESCORING_IN_TRANSACTION_S = 5
_MODEL_FIELDS = {
    field.name: field for field in Procedure._meta.concrete_fields if not field.primary_key
}

_Subject = TypeVar("_Subject", Site, Physician)
_Values = dict[str, Any]  # by field name; None is unknown
_Ids = dict[Name, int]  # of sites or physicians, some of them only just made


def write_import(*, user: User, plan: ProcedurePlan) -> None:
    """Also remembers the user's choices, and gives waiting videos to their new procedures."""
    user.require(Right.MANAGE)

    def record(sites: _Ids) -> None:
        # A new site is not made for rows that are all left out.
        in_file = {each: pk for each in plan.sites() if (pk := sites.get(each, each.id))}
        for site, site_id in in_file.items():
            _write_for_the_laboratory(plan, site, site_id)
        memory = Memory(user, plan.choices.source_id)
        memory.keep(_lasting_choices(user, plan), in_file.values(), plan.table.date_order)
        access_log.note(f"procedures: {plan.counts}", action=Action.CHANGED)

    with history.made_by(user, Via.IMPORT, source=source_name(plan.choices.source_id)):
        sites = write_procedures(plan, before_commit=record)
    moved = [each.site.id for each in plan.changes if not _MATCHED_BY.isdisjoint(each.values)]
    for each in Site.objects.filter(pk__in={*moved, *sites.values()}):
        with suppress(ValidationError, Http404):  # Someone else has just assigned or deleted it.
            parts.match_waiting_videos(each)


def _write_for_the_laboratory(plan: ProcedurePlan, site: Name, site_id: int) -> None:
    """The polyps, and what jars find their procedures by. Those that were waiting then do."""
    polyps, numbers = plan.polyps.get(site, {}), plan.patients.get(site, {})
    lower = [each for each in plan.lower_examinations if each.site == site]
    joins = site_id in sites_joining_by_patient()
    here = Procedure.objects.filter(site=site_id).values_list("reference", "pk")
    ids = dict(here) if polyps or (joins and numbers) else {}
    if polyps:
        as_findings = PolypFindings(plan.choices)
        stored = findings.stored_findings(ids[reference] for reference in polyps)
        given = {
            ids[reference]: as_findings.of(site_id, own, stored[ids[reference]])
            for reference, own in polyps.items()
        }
        findings.revise_findings(as_findings.diagnoses.keep(given), whole=[POLYP])
    if joins:
        digest = partial(patient_digest, site_id)
        keep_patient_keys(
            site_id,
            {ids[each]: digest(number) for each, number in numbers.items() if each in ids},
            {(digest(each.patient), day) for each in lower for day in each.days},
        )
    laboratory.keep_other_examinations(site_id, {each.reference for each in lower} - {""})
    laboratory.follow_up(site_id)


def write_procedures(
    plan: ProcedurePlan, before_commit: Callable[[_Ids], None] = lambda sites: None
) -> _Ids:
    """With the sites and physicians that are new. Returns the sites that it filed any under."""
    plan.require_no_problems()
    places = plan.places()
    statements = [_inserts(values for _, values in plan.new), *_updates(plan.changes)]
    moved = [change.stored for change in plan.changes if "physician" in change.values]
    left = [(each.id, each.site_id, each.values["physician"]) for each in moved]
    changes = _for_the_history(plan.changes)
    try:
        with transaction.atomic():
            for site_id in sorted(filter(None, (site.id for site in plan.sites()))):
                hold_site(site_id)
            _hold_unchanged(plan.changes)
            sites = {name: _held(Site, name).pk for name in {site for site, _ in places}}
            named = {who for _, who in places} | plan.identifiers.keys()
            physicians = {name: _held(Physician, name) for name in named}
            for name, identifier in plan.identifiers.items():
                _identify(physicians[name], identifier)
            physician_ids = {name: each.pk for name, each in physicians.items()}
            last_id = Procedure.objects.aggregate(last=Max("pk"))["last"] or 0
            for batch in statements:
                batch.run({"site": sites, "physician": physician_ids})
            # Nobody else adds to these sites meanwhile.
            added = Procedure.objects.filter(pk__gt=last_id).values_list("pk", "site")
            held = set(sites.values())
            history.record_new(pk for pk, site_id in added if site_id in held)
            history.record(Event.CHANGED, changes.items())
            corrections.drop_offers_taken(changes)
            corrections.put_to_managers({each.stored.id: each.withheld for each in plan.kept})
            record_removals(left, RemovalReason.MOVED)
            for site, physician in places:
                physicians[physician].sites.add(sites[site])
            before_commit(sites)
            unscored = _rescore_for_a_while(plan.changes)
            owed = [OwedScore(procedure_id=each) for each in unscored]
            OwedScore.objects.bulk_create(owed, ignore_conflicts=True)
    except IntegrityError as error:
        raise ValidationError(_OVERTAKEN) from error
    for procedure_id in unscored:
        rescore(procedure_id)
    return sites


def _for_the_history(changes: list[Change]) -> dict[int, history.Changes]:
    physicians, found = dict(Physician.objects.values_list("pk", "name")), {}
    for change in changes:
        before, after = change.stored.values, dict(change.values)
        if "physician" in after:
            before["physician"] = physicians.get(before["physician"])
            after["physician"] = after["physician"].name
        found[change.stored.id] = history.differences(before, after)
    return found


def _hold_unchanged(changes: list[Change]) -> None:
    """The plan was made outside the transaction, and must not undo an edit made since."""
    for planned in map(set, batches(change.stored for change in changes)):
        held = Procedure.objects.select_for_update().filter(pk__in=[each.id for each in planned])
        if set(stored_among(held)) != planned:
            raise ValidationError(_OVERTAKEN)


def _held(model: type[_Subject], name: Name) -> _Subject:
    """The plan has checked the user's rights. One that someone has just made fails as a double."""
    if name.id is None:
        return model.objects.create(name=name.name)
    if found := model.objects.filter(pk=name.id, name=name.name).first():
        return found
    raise ValidationError(_OVERTAKEN)  # renamed or merged since the plan


def _identify(physician: Physician, identifier: str) -> None:
    held = Physician.objects.select_for_update().get(pk=physician.pk)
    if held.identifier not in ("", identifier):
        raise ValidationError(_OVERTAKEN)
    held.identifier = identifier
    held.save()


def _lasting_choices(user: User, plan: ProcedurePlan) -> Choices:
    """A physician's other spelling becomes an alias, for everyone, if this user may decide that."""
    choices = deepcopy(plan.choices)
    choices.values = {name: each for name, each in choices.values.items() if name not in PRIVATE}
    for spelling, name in plan.respellings().items():
        if _CODE.fullmatch(spelling):  # It may be someone else's at another site.
            continue
        physician = Physician.objects.named(name.name)
        if physician and may_respell(user, physician) and not Physician.objects.named(spelling):
            physician.aliases.create(name=spelling)
            choices.values.get("physician", {}).pop(name_key(spelling), None)
    if choices.source_id:
        choices.columns |= plan.shown_columns
    # Leaving out "adenomas" once must not drop it from every later file.
    choices.columns = {
        key: name
        for key, name in choices.columns.items()
        if name or choices.source_id or key not in FIELDS.own_headings
    }
    return choices


def _rescore_for_a_while(changes: list[Change]) -> list[int]:
    """Returns the procedures that are left. Those whose score can move go first."""
    filmed = set(Video.objects.values_list("procedure", flat=True)) if changes else set()
    waiting = [change for change in changes if change.stored.id in filmed]
    waiting.sort(key=lambda change: bool(change.values.keys() & {"polyps", "withdrawal_min"}))
    deadline = time.monotonic() + _RESCORING_IN_TRANSACTION_S
    while waiting and time.monotonic() < deadline:
        rescore(waiting.pop().stored.id)
    return [change.stored.id for change in reversed(waiting)]


@dataclass
class _Batch:
    write: Callable[..., None]  # bulk.insert or bulk.update
    names: list[str]  # the field of each value in a row
    rows: list[list[Any]]

    def run(self, ids: dict[str, _Ids]) -> None:
        """`ids` has those of "site" and of "physician"."""
        now = _adapters()["updated_at"](stamp())
        stamped = self.names.index("updated_at")
        named = [(index, ids[name]) for index, name in enumerate(self.names) if name in ids]
        for row in self.rows:
            row[stamped] = now
            for index, found in named:
                row[index] = found[row[index]]
        self.write(Procedure, [_MODEL_FIELDS[name].column for name in self.names], self.rows)


def _inserts(procedures: Iterable[_Values]) -> _Batch:
    adapters, rows = _adapters(), []
    answered = cache(lambda names: any(map(is_measure, names)))
    for given in procedures:
        values = given | {"reference_key": reference_key(given["reference"])}
        if answered(tuple(given)):
            values = _with_answers(values, ())
        rows.append([adapt(values.get(name)) for name, adapt in adapters.items()])
    return _Batch(bulk.insert, list(_MODEL_FIELDS), rows)


def _updates(changes: list[Change]) -> list[_Batch]:
    adapters, rows_by_names = _adapters(), defaultdict(list)
    for change in changes:
        values = findings.with_counts_entered(change.values, change.stored.counts_from)
        values = _with_answers(values, change.stored.answers) | {"updated_at": None}
        if "polyps" in values:
            values["marks_confirmed"] = False
        row = [adapters[name](value) for name, value in values.items()]
        rows_by_names[tuple(values)].append([*row, change.stored.id])
    return [_Batch(bulk.update, [*names], rows) for names, rows in rows_by_names.items()]


def _with_answers(values: _Values, stored: Iterable[tuple[str, bool]]) -> _Values:
    """The answers are pairs, which the adapters can cache."""
    fields = as_fields(values)
    if "measures" in fields:
        fields["measures"] = tuple(with_answers(dict(stored), fields["measures"]).items())
    return fields


def _adapters() -> dict[str, Callable[[Any], Any]]:
    """For each field, a value as the database takes it. Most values recur, hence the cache."""
    database = connections["default"]

    def adapt(field: Any, value: Any) -> Any:
        if isinstance(value, Name):
            return value
        if field.name == "measures":
            value = dict(value or ())
        return field.get_db_prep_save(field.get_default() if value is None else value, database)

    return {name: cache(partial(adapt, field)) for name, field in _MODEL_FIELDS.items()}
