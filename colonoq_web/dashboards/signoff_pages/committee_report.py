"""A signed-off audit as a PDF for the quality committee, in the order of its parts."""

from collections.abc import Iterator, Sequence
from html import unescape
from typing import Any

from django.http import HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import strip_tags
from django.utils.text import Truncator
from reportlab.platypus import CondPageBreak, Flowable, KeepTogether, Spacer, Table

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import State, counted
from colonoq_web.audit.figures import Row
from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.models import SignedFlag
from colonoq_web.audit.signoffs.content import EarlierFlag
from colonoq_web.audit.verdicts import Figure, Verdict
from colonoq_web.dashboards.audit_pages import sentences
from colonoq_web.dashboards.audit_pages.figure_tables import with_unit
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.table_html import standing
from colonoq_web.dashboards.pdf import drawing
from colonoq_web.dashboards.pdf.drawing import (
    CELL,
    DETAIL,
    NOTE,
    STRONG_CELL,
    WIDTH,
    definition,
    text,
)
from colonoq_web.dashboards.pdf.pages import (
    CELL_PADDING,
    pdf_download,
    ruled_table,
    side_by_side,
    write_pdf,
)
from colonoq_web.dashboards.signoff_pages.follow_ups import record_of
from colonoq_web.dashboards.signoff_pages.signed_audit import SignedAudit

_MOST_COLUMNS, _NAME_WIDTH = 9, 70
_LONGEST_NOTE_IN_A_CELL = 300
_NAMES_TOGETHER = 6  # on one page, so that none is split
_STATES = {**dict(State.choices), State.NO_CONCERN: "Judged in part"}
_SIGNS = {"meets": "✓", "near": "≈", "undecided": "?", "fails is-below": "▼", "fails is-above": "▲"}


@page(Right.COMPARE)
def committee_report(request: SignedInRequest, audit_id: int) -> HttpResponse:
    signed = SignedAudit.or_404(request, audit_id)
    parts = (_opening, _whole_unit, _flags, _before_and_after, _unjudged, _scorecards, _funnels)
    title = signed.audit.title
    pdf = write_pdf(
        lambda: [each for part in (*parts, _method) for each in part(signed)],
        title=f"Colonoscopy quality audit: {title}",
        name=title,
        made=f"Figures as signed off on {timezone.localdate(signed.audit.signed_at)}; "
        f"this audit's follow-ups as of {timezone.localdate()}.",
    )
    return pdf_download(pdf, f"audit {title}")


def _heading(words: str, room: float = 90) -> list[Flowable]:
    """It starts a new page unless so much of what it heads fits below it."""
    return [CondPageBreak(room), text(words, drawing.HEADING)]


def _opening(signed: SignedAudit) -> Iterator[Flowable]:
    audit, content = signed.audit, signed.content
    signed_at = timezone.localtime(audit.signed_at)
    facts = {
        "Period": f"{audit.first_day} to {audit.last_day}",
        "Sites": "; ".join(content.site_names),
        "Procedures": f"{content.figures.total.procedures:,}, by "
        + counted(len(content.figures.physicians), "physician"),
        "Guideline": content.profile["name"],
        "Model of Q": content.model["name"],
        "Signed off by": f"{audit.signed_by} · {signed_at:%Y-%m-%d %H:%M %Z}",
    }
    yield text("Colonoscopy quality audit, for the quality committee", drawing.KICKER)
    yield text(audit.title, drawing.TITLE)
    yield from (definition(f"{term}:", fact, drawing.BODY) for term, fact in facts.items())
    yield from map(text, signed.caveats)
    yield text(signed.answer, drawing.ANSWER)
    yield text(signed.earlier_flags_sentence)


def _whole_unit(signed: SignedAudit) -> Iterator[Flowable]:
    every = signed.content.figures.total.figures
    discussed = signed.columns()
    figures = [each for key, each in every.items() if key in discussed or each.target is not None]
    change = f"Since {signed.period.before}" if signed.content.total_before else ""
    widths = [112, 66, 48, 58, 72, *[66] * bool(change)]
    chart_width = WIDTH - sum(widths)
    rows = [
        [
            [text(with_unit(each), CELL), *(text(remark, DETAIL) for remark in each.remarks)],
            [text(each.text, STRONG_CELL), text(each.spread_text, DETAIL)],
            [text(f"{each.n:,}", CELL), text(f"of {each.eligible:,}" * bool(each.unknown), DETAIL)],
            text(each.target_text or "None", drawing.UNDECIDED),
            drawing.verdict(each),
            *[text(signed.change_in(each.key), DETAIL)] * bool(change),
            drawing.interval_chart(each, None, chart_width - 2 * CELL_PADDING),
        ]
        for each in figures
    ]
    heads = ["Indicator", "Result", "n", "Target", "Verdict", *[change] * bool(change), ""]
    tints = _tints([[each] for each in figures], whole_row=True)
    yield from _heading("All procedures, against the targets")
    yield ruled_table(heads, rows, [*widths, chart_width], tints)
    yield text(
        "Under each result is its 95% interval, and n is the number of procedures that count. "
        "In each chart the black bar is the target, and a dotted one the minimum.",
        NOTE,
    )


def _tints(rows: Sequence[Sequence[Figure]], *, whole_row: bool = False) -> list[Any]:
    """The figures start in the table's second row and column."""
    return [
        ("BACKGROUND", (0 if whole_row else x, y), (-1 if whole_row else x, y), drawing.ALERT_TINT)
        for y, row in enumerate(rows, 1)
        for x, figure in enumerate(row, 1)
        if figure.fails
    ]


def _flags(signed: SignedAudit) -> Iterator[Flowable]:
    """Notes are paragraphs and not cells, so that a long one can run on to the next page."""
    yield from _heading("Who needs attention, and what was agreed")
    caution = " A flag is a reason to look, not a judgement." if signed.flags else ""
    yield text(signed.follow_ups_sentence + caution)
    rules: list[Any] = [
        ("LINEBEFORE", (0, 0), (0, -1), 2.5, drawing.ALERT, "butt"),
        ("BACKGROUND", (0, 0), (-1, -1), drawing.ALERT_TINT),
    ]
    for flag, stored in signed.flags:
        said = [text(flag.physician, STRONG_CELL), text(flag.sentence, CELL)]
        said.append(definition("Follow-up:", _state(signed, stored), CELL))
        yield CondPageBreak(95 if stored and stored.begun else 0)  # A note starts by its flag.
        yield from (Spacer(0, 4), Table([[said]], [WIDTH], style=rules))
        for note, changes in record_of(list(stored.notes.all()) if stored else []):
            day = timezone.localdate(note.written_at)
            yield from (CondPageBreak(34), text(f"{day} · {note.written_by}: {changes}", NOTE))
            yield from (text(line, CELL) for line in note.note.splitlines())


def _state(signed: SignedAudit, flag: SignedFlag | None) -> str:
    if not (flag and flag.begun):
        return "none yet."
    said = [flag.get_outcome_display() or "Open"]
    if flag.days_overdue:
        said = [f"{counted(flag.days_overdue, 'day')} overdue"]
    if flag.pk in signed.ownerless:
        said.append("needs an owner")
    elif flag.owner:
        said.append(f"owner: {flag.owner}")
    return " · ".join([*said, *[f"due {flag.due_on}"] * bool(flag.due_on)])


def _unjudged(signed: SignedAudit) -> Iterator[Flowable]:
    if not signed.unjudged:
        return
    yield from _heading("Who is not judged, or not in everything")
    too_few = [each for each in signed.unjudged if signed.only_has_too_few(each)]
    if too_few:
        fewest = signed.content.profile["fewest_for_verdict"]
        yield text(f"These have fewer than the {fewest} procedures that a verdict on ADR needs:")
    for start in range(0, len(too_few), _NAMES_TOGETHER):
        names = (each.physician for each in too_few[start : start + _NAMES_TOGETHER])
        yield KeepTogether([text("; ".join(names), STRONG_CELL)])
    rows = [
        [
            text(each.physician, STRONG_CELL),
            text(_STATES[each.state], drawing.UNDECIDED),
            [text(reason.sentence, CELL) for reason in each.unjudged],
        ]
        for each in signed.unjudged
        if each not in too_few
    ]
    if rows:
        yield ruled_table(["Physician", "State", "Why"], rows, [95, 66, WIDTH - 161])


def _before_and_after(signed: SignedAudit) -> Iterator[Flowable]:
    if not signed.earlier_flags:
        return
    heads = ["Earlier flag", "Before", "After", "Change", "Follow-up, when this was signed off"]
    widths = [85, 112, 112, 66]
    yield from _heading("Earlier flags, before and after", 140)
    yield text(signed.earlier_flags_sentence)
    yield ruled_table(
        heads, map(_earlier_row, signed.earlier_flags), [*widths, WIDTH - sum(widths)]
    )
    yield text(render_to_string("audit/_before_after_note.txt"), NOTE)


def _earlier_row(flag: EarlierFlag) -> list[list[Flowable]]:
    def side(figure: Figure | None, period: str, funnel: str) -> list[Flowable]:
        if figure is None:
            return [text("\N{EN DASH}", CELL), text(period, DETAIL)]
        details = (figure.spread_text, f"n = {figure.n_text}", period, funnel)
        value = text(figure.text, STRONG_CELL)
        return [value, *(text(each, DETAIL) for each in details), drawing.verdict(figure)]

    style = {True: drawing.MEETS, False: drawing.BELOW, None: CELL}[flag.is_better]
    first_and_last = flag.notes[:1] + flag.notes[1:][-1:]
    notes = [Truncator(note).chars(_LONGEST_NOTE_IN_A_CELL) for note in first_and_last]
    return [
        [
            text(flag.physician, STRONG_CELL),
            text(with_unit(flag.before), CELL),
            text(flag.audit_title, DETAIL),
        ],
        side(flag.before, flag.period_before, flag.funnel_before),
        side(flag.after, flag.period_after, flag.funnel_after),
        [text(flag.change, style), *(text(caveat, DETAIL) for caveat in flag.caveats)],
        [text(flag.follow_up_text, CELL), *(text(note, NOTE) for note in notes)],
    ]


def _scorecards(signed: SignedAudit) -> Iterator[Flowable]:
    figures, keys = signed.content.figures, signed.columns()
    states = {each.physician_id: State(each.state) for each in signed.content.assessments}
    states |= {flag.physician_id: State.NEEDS_ATTENTION for flag in signed.content.flags}
    flagged: set[tuple[int | None, str]] = {
        (e.physician_id, e.indicator) for e in signed.content.flags
    }
    built_in = [key for key in keys if not figures.total.figures[key].local]
    local = keys[len(built_in) :]
    groups = {"Scorecard": built_in} if local else {"Scorecard": keys}
    for start in range(0, len(local), _MOST_COLUMNS):
        groups[f"Local measures{f', from no. {start + 1},' * bool(start)}"] = local[start:][
            :_MOST_COLUMNS
        ]
    for title, group in groups.items():
        yield from _heading(f"{title} by physician", 190)
        yield _scorecard("Physician", [*figures.physicians, figures.total], group, states, flagged)
        yield text(
            "✓ meets the target or the minimum; ≈ consistent with it; ▼ or ▲ falls short; ? too "
            "much is unknown; * provisional. Without a sign there are too few procedures, or there "
            "is no target. Under each figure are its 95% interval and its procedures.",
            NOTE,
        )
        if figures.sites[1:]:
            yield from _heading(f"{title} by site", 190)
            yield _scorecard("Site", figures.sites, group, {}, set())


def _scorecard(
    noun: str,
    rows: list[Row],
    keys: list[str],
    states: dict[int, State],
    flagged: set[tuple[int | None, str]],
) -> Table:
    def name(row: Row) -> list[Flowable]:
        said = [text(row.name, STRONG_CELL), text(counted(row.procedures, "procedure"), DETAIL)]
        state = states.get(row.id or 0, State.NO_CONCERN)
        style = drawing.BELOW if state == State.NEEDS_ATTENTION else drawing.UNDECIDED
        return [*said, *[text(state.label, style)] * (state != State.NO_CONCERN)]

    figures = [[row.figures[key] for key in keys] for row in rows]
    heads = [
        [
            text(with_unit(each), drawing.NARROW_HEAD),
            text(each.target_text and f"Target {each.target_text}", DETAIL),
        ]
        for each in figures[0]
    ]
    width = min((WIDTH - _NAME_WIDTH) / len(keys), 90)
    return ruled_table(
        [noun, *heads],
        [
            [name(row), *(_cell(row.figures[k], (row.id, k) in flagged) for k in keys)]
            for row in rows
        ],
        [WIDTH - width * len(keys), *[width] * len(keys)],
        [*_tints(figures), ("RIGHTPADDING", (1, 0), (-1, -1), 0)],
    )


def _cell(figure: Figure, flagged: bool) -> list[Flowable]:
    if figure.verdict == Verdict.NOT_RECORDED:
        return [text("not recorded", DETAIL)]
    value = f"{_SIGNS.get(standing(figure), '')} {figure.text}{'*' * figure.provisional}"
    n = f"n {figure.n:,}" + f" of {figure.eligible:,}" * bool(figure.shown_range)
    return [
        text(value, drawing.BELOW if figure.fails else CELL),
        text(figure.cell_spread_text, DETAIL),
        text(n, DETAIL),
        *[text("▼ in funnel", drawing.BELOW)] * (flagged and not figure.fails),
    ]


def _funnels(signed: SignedAudit) -> Iterator[Flowable]:
    funnels = signed.content.funnels
    yield from _heading("Funnel plots, adjusted for case mix", 260)
    yield text(
        "Each point is a physician, compared with what these physicians would be expected to find "
        "in patients of the same age, sex and indication: 1 is as expected. Dashed lines are the "
        "95% limits, and solid ones the 99.8% limits. A hollow point has many unknown outcomes."
    )
    for start in range(0, len(funnels), 2):
        pair = funnels[start : start + 2]
        if drawn := [_plot(each) for each in pair if each.points]:
            yield KeepTogether([Spacer(0, 4), side_by_side(drawn)])
        for funnel in pair:
            yield definition(f"{funnel.label}:", sentences.funnel_sentence(funnel), drawing.BODY)
            flagged = [point.name for point in funnel.points if point.flagged]
            yield text("; ".join(f"({n}) {name}" for n, name in enumerate(flagged, 1)), DETAIL)


def _plot(funnel: Funnel) -> list[Flowable]:
    flagged = [point.id for point in funnel.points if point.flagged]
    numbers = {who: number for number, who in enumerate(flagged, 1)}
    chart = drawing.funnel_chart(funnel, numbers, WIDTH / 2 - 8, 160)
    return [text(funnel.label, STRONG_CELL), chart]


def _method(signed: SignedAudit) -> Iterator[Flowable]:
    profile = signed.content.profile
    model_note = render_to_string("parts/model_note.html", {"model": signed.content.model})
    yield from _heading("Method", 80)
    if signed.content.assessments:
        yield text(
            "A result falls short only if its whole 95% interval is on the wrong side of the "
            "minimum, or of the target where there is no minimum, whatever the unknown outcomes "
            f"are. Under {profile['fewest_for_verdict']} procedures that takes the 99.8% interval, "
            f"and under {profile['fewest_for_firm_verdict']} a verdict is provisional.",
            NOTE,
        )
    yield text(
        "ADR is the share of procedures with at least one adenoma, and PPC is polyps per "
        "colonoscopy. Q_offline is the minutes of a withdrawal, weighted by the quality of the "
        f"view. {unescape(strip_tags(model_note))}",
        NOTE,
    )
    yield definition(f"{profile['name']}:", profile["source"])
