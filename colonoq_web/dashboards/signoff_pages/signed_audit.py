"""A signed-off audit as one reader is shown it, its page and its downloads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import Assessment, Flag, State, counted
from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.models import FrozenAudit, Profile, SignedFlag
from colonoq_web.audit.periods import Change, Period
from colonoq_web.audit.selection import Selection, default_profile
from colonoq_web.audit.signoffs.before_after import against_chance
from colonoq_web.audit.signoffs.content import EarlierFlag, SignedOffContent, content_of
from colonoq_web.audit.signoffs.follow_ups import ownerless
from colonoq_web.audit.verdicts import Verdict
from colonoq_web.dashboards.audit_pages import charts, sentences
from colonoq_web.dashboards.audit_pages.assessments import states_table
from colonoq_web.dashboards.audit_pages.figure_tables import funnel_table
from colonoq_web.dashboards.audit_pages.scorecard import scorecard_table, with_outcomes
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.filters import link
from colonoq_web.dashboards.common.tables import (
    Cell,
    Column,
    Table,
    render_with_tables,
    simple_table,
    wanted_format,
)

_HEADLINE = ("adr", "serrated_rate", "cecal_intubation", "adequate_preparation", "ppc")
_WITHDRAWAL = ("reported_withdrawal_min", "video_withdrawal_min")
_DISCUSSED = (*_HEADLINE, *_WITHDRAWAL, "adr_positive_test", "q_offline")
_MOST_LOCAL_COLUMNS = 3
_MOST_IN_A_FUNNELS_TABLE = 50
# What is past these is folded away, or scrolls.
_FLAGS_SHOWN, _EARLIER_FLAGS_SHOWN, _PHYSICIANS_SHOWN = 5, 3, 10


@dataclass(frozen=True)
class SignedAudit:
    """The figures are as they were signed. Its own flags' follow-ups are as they are today."""

    audit: FrozenAudit
    reader: User

    @classmethod
    def or_404(cls, request: SignedInRequest, audit_id: int) -> "SignedAudit":
        visible = FrozenAudit.objects.visible_to(request.user)
        return cls(get_object_or_404(visible, pk=audit_id), request.user)

    @cached_property
    def content(self) -> SignedOffContent:
        return content_of(self.audit)

    @property
    def period(self) -> Period:
        return Period(self.audit.first_day, self.audit.last_day)

    @cached_property
    def flags(self) -> list[tuple[Flag, SignedFlag | None]]:
        stored = self.audit.flags.select_related("owner").prefetch_related("notes")
        by_number = {each.number: each for each in stored}
        return [(flag, by_number.get(number)) for number, flag in enumerate(self.content.flags)]

    @cached_property
    def ownerless(self) -> set[int]:
        return ownerless(signed for _, signed in self.flags if signed)

    @cached_property
    def earlier_flags(self) -> list[EarlierFlag]:
        """An earlier audit may hold more sites than this one, and than the reader has."""
        visible = set(FrozenAudit.objects.visible_to(self.reader).values_list("pk", flat=True))
        return [each for each in self.content.earlier_flags if each.audit_id in visible]

    @cached_property
    def unjudged(self) -> list[Assessment]:
        """Those who are not judged at all come first."""
        partly = [each for each in self.content.assessments if each.unjudged]
        return sorted(partly, key=lambda each: each.state != State.NOT_JUDGED)

    def only_has_too_few(self, assessment: Assessment) -> bool:
        """Whether that is all that keeps them from being judged, as for most in a short period."""
        [row] = (r for r in self.content.figures.physicians if r.id == assessment.physician_id)
        verdicts = [row.figures[each.indicator].verdict for each in assessment.unjudged]
        return assessment.state == State.NOT_JUDGED and verdicts == [Verdict.TOO_FEW]

    @property
    def answer(self) -> str:
        follow_ups = self.follow_ups_sentence if self.flags else ""
        whole = sentences.whole_sentence(self.content.figures.total)
        local = sentences.local_failures_sentence(self.content.figures.physicians)
        return " ".join(filter(None, (self.content.summary, follow_ups, whole, local)))

    @property
    def follow_ups_sentence(self) -> str:
        if not self.flags:
            return "Nobody is flagged in this period."
        without = sum(not (signed and signed.begun) for _, signed in self.flags)
        overdue = sum(bool(signed and signed.days_overdue) for _, signed in self.flags)
        said = "Every flag has a follow-up."
        if without:
            said = (
                f"{counted(without, 'flag')} {'has' if without == 1 else 'have'} no follow-up yet."
            )
        if overdue:
            said += f" {counted(overdue, 'follow-up')} {'is' if overdue == 1 else 'are'} overdue."
        return said

    @property
    def earlier_flags_sentence(self) -> str:
        said = []
        if shown := self.earlier_flags:
            better, worse = (sum(each.is_better is way for each in shown) for way in (True, False))
            said.append(
                f"Of {counted(len(shown), 'earlier flag')}, {better or 'none'} improved and "
                f"{worse or 'none'} worsened by more than chance."
            )
        if len(shown) < len(self.content.earlier_flags):
            said.append("Flags of an earlier audit that you may not open are left out.")
        return " ".join(said)

    @property
    def caveats(self) -> list[str]:
        reasons = {
            "Procedures with a trainee are left out.": self.content.without_trainees,
            "Q has been scored differently since, so its figures for Q cannot be compared with "
            "today's.": self.content.by_an_earlier_rule,
            "This audit was signed off under earlier rules, which did not allow for missing "
            "outcomes. It is shown as it was signed; today's pages may judge the same period "
            "differently.": not self.content.assessments,
        }
        return [reason for reason, applies in reasons.items() if applies]

    def change_in(self, key: str) -> str:
        """The whole unit's, since the period before."""
        before, now = self.content.total_before, self.content.figures.total
        return against_chance(Change(before.figures[key], now.figures[key])) if before else ""

    def columns(self, most_local: int | None = None) -> list[str]:
        """The indicators that a meeting discusses, and that have outcomes."""
        total = self.content.figures.total
        local = [key for key, each in total.figures.items() if each.local and each.n]
        return with_outcomes(total, [*_DISCUSSED, *local[:most_local]])


@page(Right.COMPARE)
def audit(request: SignedInRequest, audit_id: int) -> HttpResponse:
    signed = SignedAudit.or_404(request, audit_id)
    content, figures = signed.content, signed.content.figures
    sites = replace(scorecard_table("site", [*figures.sites, figures.total], None), compact=False)
    if wanted_format(request):
        tables = [
            sites,
            *(funnel_table(each, _nowhere) for each in content.funnels),
            scorecard_table("physician", figures.physicians, None),
            states_table(content.assessments),
            _follow_ups_table(signed),
            _before_after_table(signed.earlier_flags),
        ]
        return render_with_tables(request, "audit/audit.html", {}, tables)
    rows, keys = [*figures.physicians, figures.total], signed.columns(_MOST_LOCAL_COLUMNS)
    tables = [sites, scorecard_table("physician", rows, None, keys, content.assessments)]
    context = {
        "signed": signed,
        "audit": signed.audit,
        "content": content,
        "model": content.model,
        "headline": _headline(signed),
        "ownerless": signed.ownerless,
        "flags": _folded(signed.flags, _FLAGS_SHOWN),
        "folded_names": [*dict.fromkeys(each.physician for each in content.flags[_FLAGS_SHOWN:])],
        "earlier": _folded(signed.earlier_flags, _EARLIER_FLAGS_SHOWN),
        "is_long": len(figures.physicians) > _PHYSICIANS_SHOWN,
        "sections": [_funnel_section(each) for each in content.funnels if not each.local],
        "local_sections": [_funnel_section(each) for each in content.funnels if each.local],
        "same_filters": link(_same_filters(signed), "home").removeprefix("/"),
    }
    return render_with_tables(request, "audit/audit.html", context, tables)


def _headline(signed: SignedAudit) -> list[dict[str, Any]]:
    figures = signed.content.figures.total.figures
    timed = max((key for key in _WITHDRAWAL if key in figures), key=lambda key: figures[key].n)
    keys = with_outcomes(signed.content.figures.total, (*_HEADLINE, timed))
    return [{"figure": figures[key], "change": signed.change_in(key)} for key in keys]


def _funnel_section(funnel: Funnel) -> dict[str, Any]:
    """A large unit's tables would double the time that the page takes, so they are downloads."""
    is_short = len(funnel.points) <= _MOST_IN_A_FUNNELS_TABLE
    return {
        "funnel": funnel,
        "name": f"funnel_{funnel.key}",
        "sentence": sentences.funnel_sentence(funnel),
        "chart": charts.funnel_chart(funnel, _nowhere),
        "table": funnel_table(funnel, _nowhere) if is_short else None,
    }


def _nowhere(_physician_id: int) -> str:
    return ""


def _folded(items: list[Any], shown: int) -> dict[str, list[Any]]:
    return {"first": items[:shown], "rest": items[shown:]}


def _same_filters(signed: SignedAudit) -> Selection:
    """As near as today's filters come: they take one site or all, and a guideline that remains."""
    sites = list(signed.audit.sites.all())
    profile = Profile.objects.filter(name=signed.content.profile["name"]).first()
    return Selection(
        signed.reader,
        *signed.period,
        site=sites[0] if len(sites) == 1 else None,
        profile=profile or default_profile(),
        without_trainees=signed.content.without_trainees,
    )


def _follow_ups_table(signed: SignedAudit) -> Table:
    """A row for each note, and one for each flag that has none."""
    rows = []
    for flag, stored in signed.flags:
        notes = [
            [
                note.note,
                note.written_by,
                timezone.localdate(note.written_at),
                note.owner_name,
                note.due_on,
                note.get_outcome_display(),
            ]
            for note in (stored.notes.all() if stored else ())
        ]
        rows += [[flag.physician, flag.sentence, *note] for note in notes or [[None] * 6]]
    labels = ("Physician", "Flag", "Follow-up", "By", "On", "Owner", "Due", "Outcome")
    return simple_table("flags", "Flags and follow-ups", labels, rows)


def _before_after_table(flags: list[EarlierFlag]) -> Table:
    columns = [
        *map(Column, ("Physician", "Indicator", "Earlier audit", "Period before", "Period after")),
        *(Column(label, of_figures=True) for label in ("Before", "After")),
        *map(Column, ("Funnel before", "Funnel after", "Change", "Caveats")),
        *map(Column, ("Owner", "Due", "Outcome", "Notes")),
    ]
    rows = [
        [
            *(each.physician, each.before.label, each.audit_title),
            *(each.period_before, each.period_after, each.before, each.after),
            *(each.funnel_before, each.funnel_after, each.change, " ".join(each.caveats)),
            *(each.owner, each.due_on, each.outcome, "\n".join(each.notes)),
        ]
        for each in flags
    ]
    return Table("before_after", "Before and after", columns, [[*map(Cell, row)] for row in rows])
