"""For a new sign-off: which earlier flags it answers for, and their figures before and after."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import groupby

from django.db.models import Q

from colonoq_web.audit.figures import figures_of
from colonoq_web.audit.funnels import Funnel, funnels_of
from colonoq_web.audit.indicators import ADR_COHORTS
from colonoq_web.audit.models import FrozenAudit, SignedFlag
from colonoq_web.audit.periods import Change, Period, during
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoffs.content import EarlierFlag, SignedOffContent, content_of
from colonoq_web.audit.verdicts import Figure

# Those whose procedures the guideline chooses.
_BY_GUIDELINE = (*ADR_COHORTS, "serrated_rate")


def earlier_flags(selection: Selection, period: Period, sites: set[int]) -> list[EarlierFlag]:
    """`sites` are the ids of those that the new audit holds."""
    visible = FrozenAudit.objects.visible_to(selection.user).defer("content")
    ended_earlier = visible.filter(last_day__lt=period.last_day).prefetch_related("sites")
    # The latest first, and of two that end together the longer, whose figures are the surer.
    audits = {
        audit: shared
        for audit in ended_earlier.order_by("-last_day", "first_day", "-pk")
        if (shared := sites & _sites_of(audit))
    }
    found: list[EarlierFlag] = []
    compared: set[tuple[int | str, str]] = set()
    for audit, flags in groupby(_unanswered(audits), lambda flag: flag.audit):
        comparison = _Comparison(selection, period, audit, sites)
        for flag in sorted(filter(comparison.concerns, flags), key=lambda each: not each.begun):
            # A figure is compared once, unless each of its flags has a follow-up to report on.
            figure = (flag.physician_id or flag.signed_name, flag.indicator)
            if flag.begun or figure not in compared:
                found.append(comparison.of(flag))
            compared.add(figure)
    return sorted(found, key=lambda each: (not each.notes, each.physician.casefold()))


def _sites_of(audit: FrozenAudit) -> set[int]:
    return {site.pk for site in audit.sites.all()}


def _unanswered(audits: dict[FrozenAudit, set[int]]) -> Iterator[SignedFlag]:
    """Each site's last flags, and older ones whose follow-up is still due or has moved on since."""
    for audit, shared in audits.items():
        later = [each for each in audits if each.last_day > audit.last_day]
        flags = audit.flags.select_related("physician", "owner").prefetch_related("notes")
        if shared <= {site for each in later for site in audits[each]}:
            reported = max(each.signed_at for each in later if audits[each] & shared)
            moved_on = Q(notes__written_at__gt=reported)
            flags = flags.filter(Q(due_on__isnull=False, outcome="") | moved_on).distinct()
        yield from flags


class _Comparison:
    """Of an earlier audit with the new one's procedures, less any days that the two share."""

    def __init__(
        self, selection: Selection, period: Period, audit: FrozenAudit, sites: set[int]
    ) -> None:
        self._audit, self._then = audit, content_of(audit)
        self._before = Period(audit.first_day, audit.last_day)
        self._after = period._replace(
            first_day=max(period.first_day, audit.last_day + timedelta(1))
        )
        self._since = since = during(selection, self._after)
        keys = {flag.indicator for flag in self._then.flags}
        self._rows = {row.id: row for row in figures_of(since, keys).physicians}
        self._funnels = funnels_of(since)

        earlier_sites = _sites_of(audit)
        earlier = replace(during(selection, self._before), site=None)
        self._has_all_its_sites = earlier_sites <= sites
        self._here = _physicians(earlier, earlier_sites & sites) | self._rows.keys()
        self._moved = _physicians(earlier, earlier_sites - sites)
        self._moved |= _physicians(since, sites - earlier_sites)

    def concerns(self, flag: SignedFlag) -> bool:
        return self._has_all_its_sites or flag.physician_id in self._here

    def of(self, flag: SignedFlag) -> EarlierFlag:
        key, signed_id = flag.indicator, self._then.flags[flag.number].physician_id
        [before] = (
            row.figures[key] for row in self._then.figures.physicians if row.id == signed_id
        )
        row = self._rows.get(flag.physician_id)
        after = row.figures[key] if row else None
        caveats = self._caveats(flag, signed_id) if row else []
        change, is_better = _judged(before, after, like_for_like=not caveats)
        funnel_before = _place(self._then.funnels, key, signed_id, only_flagged=True)
        return EarlierFlag(
            audit_id=self._audit.pk,
            audit_title=self._audit.title,
            number=flag.number,
            physician=flag.physician_name,
            period_before=str(self._before),
            period_after=str(self._after),
            before=before,
            after=after,
            funnel_before=funnel_before,
            funnel_after=funnel_before and _place(self._funnels, key, flag.physician_id),
            caveats=caveats,
            change=change,
            is_better=is_better,
            owner=flag.owner.username if flag.owner else "",
            due_on=str(flag.due_on or ""),
            outcome=flag.get_outcome_display(),
            notes=[each.note for each in flag.notes.all() if each.note],
        )

    def _caveats(self, flag: SignedFlag, signed_id: int) -> list[str]:
        then, now = self._then, self._since
        reasons = {
            "They are of different sites.": flag.physician_id in self._moved,
            "The two guidelines count different procedures.": (
                flag.indicator in _BY_GUIDELINE and not _count_alike(then, now)
            ),
            "Only one leaves out procedures with a trainee.": (
                then.without_trainees != now.without_trainees
            ),
            f"The earlier one is of {flag.signed_name} before a merge.": (
                flag.physician_id != signed_id
            ),
            "The earlier one was signed under earlier rules.": not then.assessments,
        }
        return [reason for reason, applies in reasons.items() if applies]


def _physicians(selection: Selection, sites: set[int]) -> set[int | None]:
    at_sites = selection.columns.where(Q(site__in=sites))
    return {*at_sites["physician"].astype(int).tolist()}


def _count_alike(then: SignedOffContent, now: Selection) -> bool:
    same_ages = then.profile["youngest_age"] == now.profile.youngest_age
    return same_ages and {*then.profile["excluded_indications"]} == {
        *now.profile.excluded_indications
    }


def _judged(
    before: Figure, after: Figure | None, *, like_for_like: bool
) -> tuple[str, bool | None]:
    """The change in words, and whether it is for the better if it is beyond chance."""
    if after is None:
        return "No procedures since", None
    if not (after.eligible or after.unrecorded):
        return "No procedure since counts towards it", None
    change = Change(before, after)
    if change.difference is None:
        return f"{change.obstacle} to compare", None
    if not like_for_like:
        return f"{change.text}, but not like for like", None
    is_better = (change.difference > 0) == after.higher_is_better
    return against_chance(change), is_better if change.is_beyond_chance else None


def against_chance(change: Change) -> str:
    if change.text in ("", "No change"):
        return change.text
    return f"{change.text}, {'beyond' if change.is_beyond_chance else 'within'} chance"


def _place(funnels: list[Funnel], key: str, who: int | None, *, only_flagged: bool = False) -> str:
    points = (point for funnel in funnels if funnel.key == key for point in funnel.points)
    point = next((each for each in points if each.id == who), None)
    if point is None or (only_flagged and not point.flagged):
        return ""
    return f"{point.ratio:.2f} of expected: {point.position[0].lower()}{point.position[1:]}"
