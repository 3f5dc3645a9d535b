"""Filing the laboratory's jars under their procedures, in either order of arrival.

A report names its examination by reference or, where a site has opted in, by patient and day.
What does not lead to exactly one procedure waits as a `LabReport`.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.models import Exists, Min, OuterRef, Q
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.procedures import findings, history
from colonoq_web.procedures.bulk import batches, insert, update
from colonoq_web.procedures.models import (
    Completeness,
    CountsFrom,
    Finding,
    FindingKind,
    Histology,
    LabReport,
    OtherExamination,
    PatientKey,
    Procedure,
    ReportStatus,
    Via,
)
from colonoq_web.procedures.references import as_a_number, folded
from colonoq_web.procedures.revisions import Entry, is_numbered, revised
from colonoq_web.procedures.transactions import hold_site

MOST_DAYS_TO_RECEIPT = 7
# Further from its procedure, a jar with the right reference shows that references are reused.
_MOST_DAYS_BY_REFERENCE = 60
PERHAPS = "?"  # after a reference that a row may share with the one above it
_OFFER = ("labreport_id", "procedure_id")


class Heading(NamedTuple):
    """How a report names its examination: the fields of a `LabReport`."""

    reference: str = ""
    patient: str = ""
    day: date | None = None
    case: str = ""

    @classmethod
    def of(cls, report: LabReport) -> "Heading":
        return cls(report.reference, report.patient, report.day, report.case)

    @property
    def identity(self) -> tuple[object, ...]:
        return (folded(self.reference), self.case) if self.reference else self


class _Found(NamedTuple):
    procedure_id: int | None = None
    candidates: tuple[int, ...] = ()
    is_another_examination: bool = False


class _Examinations:
    """Those of a site, as a report's heading finds them."""

    def __init__(self, site_id: int, among: Collection[int] | None = None) -> None:
        self._site_id = site_id
        self._procedures = Procedure.objects.filter(site=site_id)
        if among is not None:
            self._procedures = self._procedures.filter(pk__in=among)

    def find(self, heading: Heading) -> _Found:
        found = self._by_reference(heading) if heading.reference else _Found()
        if any(found) or not (heading.patient and heading.day):
            return found
        visits = self._visits.get(heading.patient, ())
        near = [pk for pk, day in visits if 0 <= (heading.day - day).days <= MOST_DAYS_TO_RECEIPT]
        # A reference that is not known may be that of a gastroscopy on another day.
        is_sure = not heading.reference or heading.day in (day for _, day in visits)
        if len(near) == 1 and near[0] and is_sure:
            return _Found(near[0])
        if near and not any(near):
            return _Found(is_another_examination=True)
        offered = near or [pk for pk, day in visits if _are_near(heading.day, day)]
        return _Found(candidates=tuple(filter(None, offered)))

    def _by_reference(self, heading: Heading) -> _Found:
        similar = self._references.get(as_a_number(heading.reference.removesuffix(PERHAPS)), ())
        same = [each for each in similar if each[1] == heading.reference] or [
            each for each in similar if folded(each[1]) == folded(heading.reference)
        ]
        if len(same) == 1 and (not heading.day or _are_near(heading.day, same[0][2])):
            return _Found(same[0][0])
        if not same and folded(heading.reference) in self._others:
            return _Found(is_another_examination=True)
        return _Found(candidates=tuple(each[0] for each in similar))

    @cached_property
    def _references(self) -> dict[str, list[tuple[int, str, date]]]:
        found = defaultdict(list)
        for row in self._procedures.values_list("pk", "reference", "performed_on"):
            found[as_a_number(row[1])].append(row)
        return found

    @cached_property
    def _others(self) -> set[str]:
        others = OtherExamination.objects.filter(site=self._site_id)
        return set(others.values_list("reference", flat=True))

    @cached_property
    def _visits(self) -> dict[str, list[tuple[int | None, date]]]:
        found = defaultdict(list)
        here = Q(procedure=None) | Q(procedure__site=self._site_id)
        keys = PatientKey.objects.filter(here, site=self._site_id)
        columns = ("digest", "procedure", "procedure__performed_on", "day")
        for digest, pk, performed_on, day in keys.values_list(*columns):
            found[digest].append((pk, performed_on or day))
        return found


def _are_near(received_on: date, performed_on: date) -> bool:
    return -1 <= (received_on - performed_on).days <= _MOST_DAYS_BY_REFERENCE


@dataclass
class Filing:
    """What a file's reports do at one site. Making one writes nothing."""

    site_id: int
    reports: Mapping[Heading, list[Entry]]
    # Jars, by "new", "changed", "unchanged", "waiting" and "left out".
    counts: Counter[str] = field(default_factory=Counter)
    kept: int = 0  # of the unchanged, those that a later report has replaced
    wordings: Counter[str] = field(default_factory=Counter)  # those that wait, with their jars

    def __post_init__(self) -> None:
        self._routes: list[tuple[Heading, _Found, LabReport | None]] = []
        examinations = _Examinations(self.site_id)
        stored = LabReport.objects.filter(site=self.site_id)
        known = {Heading.of(each).identity: each for each in stored}
        for heading, jars in self.reports.items():
            report = known.get(heading.identity) if known else None
            found = examinations.find(heading)
            if report and report.procedure_id and (report.by_hand or not any(found)):
                found = _Found(report.procedure_id)
            in_colon = [each for each in jars if each.histology != Histology.OUTSIDE]
            self.counts["left out"] += len(jars) - len(in_colon)
            if found.procedure_id:
                self._routes.append((heading, found, report))
            elif found.is_another_examination or (report and report.by_hand) or not in_colon:
                self.counts["left out"] += len(in_colon)
            elif heading.patient and not (report or any(found)) and self._were_filed(in_colon):
                self.counts["unchanged"] += len(in_colon)
            else:
                self._routes.append((heading, found, report))
                self.counts["waiting"] += len(in_colon)

    def _were_filed(self, jars: list[Entry]) -> bool:
        return all((each.case, each.label, each.version) in self._of_forgotten for each in jars)

    @cached_property
    def _of_forgotten(self) -> set[tuple[str, str, str]]:
        """The jars of patients whose keys have expired, which a long export goes on repeating."""
        remembered = LabReport.objects.exclude(procedure=None).values("procedure")
        jars = Finding.objects.filter(procedure__site=self.site_id, procedure__patient_key=None)
        jars = jars.exclude(case="").exclude(procedure__in=remembered)
        return set(jars.values_list("case", "label", "version"))

    def _given(self) -> dict[int, list[Entry]]:
        given: dict[int, list[Entry]] = defaultdict(list)
        for heading, found, _ in self._routes:
            if found.procedure_id:
                given[found.procedure_id] += self.reports[heading]
        return given

    def compare(self) -> None:
        """Completes the counts."""
        for heading, found, _ in self._routes:
            if not found.procedure_id:
                self.wordings.update(_waiting_wordings(self.reports[heading]))
        given = self._given()
        stored = findings.stored_findings(given)
        for pk, jars in given.items():
            before, after = stored[pk], revised(stored[pk], jars)
            differing = [each for each in after if each not in before]
            new = sum(each.id is None for each in differing)
            versions = {each.version for each in after}
            in_colon = [each for each in jars if each.histology != Histology.OUTSIDE]
            self.wordings.update(_waiting_wordings(after))
            self.counts["new"] += new
            self.counts["changed"] += len(differing) - new
            self.counts["unchanged"] += max(len(in_colon) - len(differing), 0)
            self.kept += sum(each.version not in versions for each in in_colon)

    def write(self) -> None:
        """Call it in the transaction that made this filing, with the site held."""
        now, new = connection.ops.adapt_datetimefield_value(timezone.now()), []
        _move([(report, found) for _, found, report in self._routes if report])
        for heading, found, report in self._routes:
            if not report and (heading.patient or not found.procedure_id):
                reference, patient, day, case = heading
                named = (reference, patient, day and day.isoformat(), case)
                new.append((*named, self.site_id, found.procedure_id, False, now))
        columns = (*Heading._fields, "site_id", "procedure_id", "by_hand", "received_at")
        insert(LabReport, columns, new)
        waiting = LabReport.objects.filter(site=self.site_id).waiting()
        ids = {Heading.of(each).identity: each.pk for each in waiting}
        before, after, offers = findings.stored_findings(ids.values(), "report"), {}, {}
        for heading, found, _ in self._routes:
            if not found.procedure_id:
                pk = ids[heading.identity]
                after[pk] = revised(before[pk], self.reports[heading])
                offers[pk] = set(found.candidates)
        _offer(offers)
        findings.write_findings(before, after, "report")
        findings.revise_findings(given := self._given())
        _withdraw_misfiled(self.site_id, given)
        _apply_completeness(self.site_id)


def _withdraw_misfiled(site_id: int, given: Mapping[int, list[Entry]]) -> None:
    """A case that is amended to another examination leaves the one that it was first sent for."""
    amended = {
        (jar.case, jar.label): pk
        for pk, jars in given.items()
        for jar in jars
        if jar.status == ReportStatus.AMENDED and is_numbered(jar.case)
    }
    here = Finding.objects.filter(procedure__site=site_id).exclude(histology=Histology.OUTSIDE)
    for cases in batches({case for case, _ in amended}):
        others = here.filter(case__in=cases).exclude(status=ReportStatus.AMENDED)
        gone = [
            each
            for each in others.select_for_update(of=["self"])
            if amended.get((each.case, each.label), each.procedure_id) != each.procedure_id
        ]
        left_out = {"histology": Histology.OUTSIDE, "corrected": True, "wording": None}
        for ids in batches(each.pk for each in gone):
            Finding.objects.filter(pk__in=ids).update(**left_out)
        findings.recount({each.procedure_id for each in gone if each.procedure_id})


def _waiting_wordings(jars: list[Entry]) -> list[str]:
    return [each.wording_id for each in jars if each.wording_id and not each.histology]


def _move(moves: list[tuple[LabReport, _Found]], *, by_hand: bool = False) -> None:
    """Each report, with its jars, to where it is found now. Years of them may come at once."""
    moving = [(report, found) for report, found in moves if report.procedure_id != found[0]]
    for report in (report for report, _ in moving if report.procedure_id):
        findings.hold(left := [report.procedure_id or 0])
        own = Finding.objects.filter(procedure__in=left, kind=FindingKind.JAR, case=report.case)
        own.exclude(version="").update(procedure=None, report=report)
        findings.recount(left)
    _offer({r.pk: set(found.candidates) for r, found in moves if not (r.procedure_id and found[0])})
    joining = {report.pk: found.procedure_id for report, found in moving if found.procedure_id}
    given: dict[int, list[Entry]] = defaultdict(list)
    for pk, jars in findings.stored_findings(joining, "report").items():
        given[joining[pk]] += [each._replace(id=None) for each in jars]
    findings.revise_findings(given)
    for ids in batches(joining):
        Finding.objects.filter(report__in=ids).delete()
    rows = ((found.procedure_id, by_hand, report.pk) for report, found in moving)
    update(LabReport, ("procedure_id", "by_hand"), rows)
    # Where the reference now leads to the procedure, nothing is left to remember.
    for ids in batches(() if by_hand else joining):
        LabReport.objects.filter(pk__in=ids, patient="").delete()


def _offer(candidates: Mapping[int, set[int]]) -> None:
    """In place of each report's earlier ones."""
    offers, stored = LabReport.candidates.through, defaultdict(set)
    for ids in batches(candidates):
        for pk, procedure in offers.objects.filter(labreport__in=ids).values_list(*_OFFER):
            stored[pk].add(procedure)
    changed = [pk for pk in candidates if candidates[pk] != stored[pk]]
    for ids in batches(changed):
        offers.objects.filter(labreport__in=ids).delete()
    insert(offers, _OFFER, ((pk, each) for pk in changed for each in candidates[pk]))
    findings.recount({each for pk in changed for each in candidates[pk] ^ stored[pk]})


@transaction.atomic
def follow_up(site_id: int, among: Collection[int] | None = None) -> None:
    """After procedures have come or changed; `among` says which, if they are few.

    A second examination of a patient also takes back the jars that had seemed to be the first's.
    """
    examinations = _Examinations(site_id, among)
    unsettled = LabReport.objects.filter(site=site_id, by_hand=False).select_for_update()
    reports = unsettled if among is None else unsettled.waiting().exclude(reference="")
    found = [(report, examinations.find(Heading.of(report))) for report in reports]
    for ids in batches(report.pk for report, where in found if where.is_another_examination):
        _offer({pk: set() for pk in ids})
        LabReport.objects.filter(pk__in=ids, procedure=None).delete()
    _move([(report, where) for report, where in found if where.procedure_id or where.candidates])
    _apply_completeness(site_id, among)
    findings.forget_unused_wordings()


def match_waiting_jars() -> None:
    """A procedure and its jars that are written at the same moment do not see each other."""
    for site_id in set(LabReport.objects.waiting().values_list("site", flat=True)):
        examinations = _Examinations(site_id)
        waiting = LabReport.objects.filter(site=site_id).waiting()
        if any(examinations.find(Heading.of(each)).procedure_id for each in waiting):
            with access_log.command("sweep"):
                follow_up(site_id)


def keep_other_examinations(site_id: int, references: Collection[str]) -> None:
    others = (OtherExamination(site_id=site_id, reference=folded(each)) for each in references)
    OtherExamination.objects.bulk_create(others, ignore_conflicts=True)


def _apply_completeness(site_id: int, among: Collection[int] | None = None) -> None:
    here = Procedure.objects.filter(site=site_id)
    if among is not None:
        here = here.filter(pk__in=among)
    complete = here.filter(findings.declared_complete())
    due = complete.filter(counts_from="", adenomas=None, serrated_lesions=None)
    undue = here.filter(counts_from=CountsFrom.NO_JAR).exclude(pk__in=complete.values("pk"))
    # A report's polyps without histology are pending until then, and again if that is withdrawn.
    own = Finding.objects.filter(procedure=OuterRef("pk")).exclude(histology=Histology.OUTSIDE)
    unknown, jars = Exists(own.filter(histology="")), Exists(own.filter(kind=FindingKind.JAR))
    partly = here.filter(unknown, ~jars, counts_from=CountsFrom.FINDINGS)
    outdated = partly.filter(Q(pk__in=complete.values("pk")) ^ Q(adenomas__isnull=False))
    findings.recount([row.pk for each in (due, undue, outdated) for row in each.only("pk")])


# What people do.


@transaction.atomic
def assign_report(*, user: User, report: LabReport, procedure: Procedure) -> None:
    user.require(Right.MANAGE)
    if procedure.site_id != report.site_id:
        raise ValidationError("That procedure is at another site.")
    _settle(user, report, procedure.pk)


@transaction.atomic
def dismiss_report(*, user: User, report: LabReport) -> None:
    """Its jars belong to no colonoscopy, and later files do not bring them back."""
    user.require(Right.MANAGE)
    _settle(user, report, None)


def _settle(user: User, report: LabReport, procedure_id: int | None) -> None:
    hold_site(report.site_id)
    if not LabReport.objects.waiting().select_for_update().filter(pk=report.pk).first():
        raise ValidationError("These jars no longer wait.")
    with history.made_by(user, Via.ASSIGNMENT):
        _move([(report, _Found(procedure_id))], by_hand=True)
    report.jars.all().delete()
    LabReport.objects.filter(pk=report.pk).update(by_hand=True)
    findings.forget_unused_wordings()
    access_log.note(str(report), action=Action.CHANGED, procedure_id=procedure_id)


def first_day_with_a_jar(site: Site) -> date | None:
    with_jars = site.procedures.filter(findings__kind=FindingKind.JAR)
    first: date | None = with_jars.aggregate(day=Min("performed_on"))["day"]
    return first


@transaction.atomic
def declare_complete(
    *, user: User, site: Site, last: date | None, first: date | None = None
) -> None:
    """Without `last`, it withdraws the declaration.

    It begins where the laboratory's files do, or earlier years would lose their adenomas.
    """
    user.require(Right.MANAGE)
    hold_site(site.pk)
    declared = Completeness.objects.filter(site=site)
    if last is None:
        declared.delete()
    else:
        first = first or declared.values_list("first", flat=True).first()
        if not (first := first or first_day_with_a_jar(site)):
            raise ValidationError(f"{site} has no jars yet. Import the laboratory's file first.")
        if not first <= last <= timezone.localdate():
            raise ValidationError(f"The last day must lie between {first} and today.")
        Completeness.objects.update_or_create(site=site, defaults={"first": first, "last": last})
    with history.made_by(user, Via.COMPLETENESS):
        _apply_completeness(site.pk)
    access_log.note(f"site {site}: jars complete until {last}", action=Action.CHANGED)
