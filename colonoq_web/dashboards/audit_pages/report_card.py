"""A site's report card, and the parts that a physician's card shares with it.

The view comes first, and then the card's parts from its top to its end.
"""

from collections.abc import Callable
from datetime import date
from html import unescape
from typing import Any

from django.http import HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import strip_tags
from reportlab.platypus import Flowable, KeepTogether, Spacer, Table

from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.cards import Card, site_card
from colonoq_web.audit.figures import Trend, trend_of
from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.peers import Peers
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.tallies import distinct
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.audit_pages import sentences
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    choice,
    filtered,
    model_in_use,
    of_site,
)
from colonoq_web.dashboards.pdf import drawing
from colonoq_web.dashboards.pdf.drawing import WIDTH, text
from colonoq_web.dashboards.pdf.pages import (
    CELL_PADDING,
    pdf_download,
    ruled_table,
    side_by_side,
    write_pdf,
)

_COLUMN_GAP = 14
_HALF_WIDTH = (WIDTH - _COLUMN_GAP) / 2

# Of the table of indicators. Their charts take the width that is left.
_COLUMN_WIDTHS = {"Indicator": 109, "Result": 60, "n": 37, "Target": 44, "Verdict": 78}
_PEERS_WIDTH = 60


@page(Right.COMPARE)
@filtered
def site(request: FilteredRequest, site_id: int) -> HttpResponse:
    selection = of_site(request, site_id)
    card = site_card(selection)
    trend = trend_of(selection, choice(request, "trend", tuple(selection.indicators)))

    def contents() -> list[Flowable]:
        return [
            text(sentences.site_sentence(card), drawing.ANSWER),
            *flags(card, named=True),
            *unjudged(card, named=True),
            text(sentences.whole_sentence(card.row)),
            *indicators(selection, card),
            _by_month(trend),
            *_funnels(card.funnels),
        ]

    return pdf_download(write_card(selection, card, contents), f"report card {card.row.name}")


def write_card(selection: Selection, card: Card, contents: Callable[[], list[Flowable]]) -> bytes:
    """The contents go between the card's heading and the meanings of its indicators."""
    name, scope = card.row.name, _scope(selection)

    def whole() -> list[Flowable]:
        heading = [
            text("Colonoscopy quality report card", drawing.KICKER),
            text(name, drawing.TITLE),
            text(scope),
        ]
        if card.row.procedures:
            return [*heading, *contents(), *_meanings(selection)]
        empty = f"{name} has no procedures in this period, so there is nothing to judge."
        return [*heading, text(empty, drawing.ANSWER)]

    made = f"Made on {timezone.localdate()} with the model {model_in_use()['name']}."
    return write_pdf(whole, title=f"Report card: {name}", name=name, made=made)


def _scope(selection: Selection) -> str:
    scope = [_period(selection), f"Guideline: {selection.profile}"]
    if selection.physician:
        worked_at = Site.objects.filter(pk__in=distinct(selection.columns["site"])[0])
        if sites := [selection.site] if selection.site else list(worked_at):
            scope.insert(1, ", ".join(site.name for site in sites))
    return " · ".join(scope + ["Without trainees' procedures"] * selection.without_trainees)


def _period(selection: Selection) -> str:
    """An open end is closed by the procedures, since a card is read long after it is made."""
    first, last = selection.first_day, selection.last_day
    if len(days := selection.columns["performed_on"]):
        earliest, latest = (date.fromordinal(int(each)) for each in (days.min(), days.max()))
        return f"{first or earliest} to {last or latest}"
    if first and last:
        return f"{first} to {last}"
    return f"From {first}" if first else f"Up to {last}" if last else "All dates"


def flags(card: Card, *, named: bool) -> list[Flowable]:
    if not card.flags:
        return []
    rows = [
        [text(f"{flag.physician}: {flag.sentence}" if named else flag.sentence)]
        for flag in card.flags
    ]
    rules: list[Any] = [
        ("LINEBEFORE", (0, 0), (0, -1), 2.5, drawing.ALERT, "butt"),
        ("BACKGROUND", (0, 0), (-1, -1), drawing.ALERT_TINT),
    ]
    return [
        Table(rows, [WIDTH], style=rules),
        text("A flag is a reason to look, not a judgement.", drawing.NOTE),
        Spacer(0, 4),
    ]


def unjudged(card: Card, *, named: bool) -> list[Flowable]:
    return [
        text(f"{each.physician} ({each.state_text.lower()}): " * named + reason.sentence)
        for each in card.assessments
        for reason in each.unjudged
    ]


def indicators(selection: Selection, card: Card, about_peers: str = "") -> list[Flowable]:
    key = (
        "Under each result is its 95% interval, and n is the number of procedures that count. "
        "Each chart has its own scale. The point and its line are the result and its interval; "
        "the black bar is the target, and a dotted one the minimum. Where much is unknown, a "
        "rate is the range from every unknown outcome being a miss to every one being a hit."
    )
    if card.peers:
        key += " The grey box, and the range under the peers' median, hold their middle half."
    model_note = render_to_string("parts/model_note.html", {"model": model_in_use()})
    model_note += render_to_string("parts/rescoring_notice.html")
    title = f"Against {selection.profile}{' and peers' if card.peers else ''}"
    return [
        text(title, drawing.HEADING),
        _indicator_table(card),
        text(f"{key} {about_peers}", drawing.NOTE),
        text(unescape(strip_tags(model_note)), drawing.NOTE),
    ]


def _indicator_table(card: Card) -> Table:
    widths: dict[str, float] = {
        **_COLUMN_WIDTHS,
        **({"Peers' median": _PEERS_WIDTH} if card.peers else {}),
    }
    chart_width = WIDTH - sum(widths.values())
    figures = list(card.row.figures.values())
    rows = [
        [
            *_own_cells(each),
            *([_peers_cell(each, card.peers.get(each.key))] if card.peers else []),
            drawing.interval_chart(each, card.peers.get(each.key), chart_width - 2 * CELL_PADDING),
        ]
        for each in figures
    ]
    rules: list[Any] = [("VALIGN", (0, 1), (-1, -1), "MIDDLE")]
    rules += [
        ("BACKGROUND", (0, row), (-1, row), drawing.ALERT_TINT)
        for row, figure in enumerate(figures, 1)
        if figure.fails
    ]
    return ruled_table([*widths, ""], rows, [*widths.values(), chart_width], rules)


def _own_cells(figure: Figure) -> list[list[Flowable]]:
    name: list[Flowable] = [text(figure.label, drawing.CELL)]
    if figure.unit not in ("", "%"):
        name.append(text(figure.unit, drawing.DETAIL))
    name += [text(remark, drawing.DETAIL) for remark in figure.remarks]
    n: list[Flowable] = [text(f"{figure.n:,}", drawing.CELL)]
    if figure.unknown:
        n.append(text(f"of {figure.eligible:,}", drawing.DETAIL))
    return [
        name,
        [
            text(figure.text, drawing.STRONG_CELL),
            text(figure.spread_text, drawing.DETAIL),
        ],
        n,
        [text(figure.target_text, drawing.UNDECIDED)],
        [drawing.verdict(figure)],
    ]


def _peers_cell(figure: Figure, peers: Peers | None) -> list[Flowable]:
    if peers is None:
        return [text(figure.text_of(None), drawing.CELL)]
    quartiles = map(figure.number_text, (peers.lower_quartile, peers.upper_quartile))
    about = "about" if peers.median else "rounds to"  # A rare event is not none.
    return [
        text(f"{about} {figure.number_text(peers.median)}", drawing.CELL),
        text(" to ".join(quartiles), drawing.DETAIL),
    ]


def _by_month(trend: Trend) -> Flowable:
    shown: list[Flowable] = [
        text(f"{trend.whole.label} by month", drawing.HEADING),
        text(sentences.trend_sentence(trend)),
    ]
    if trend.months:
        key = (
            "The band lies between the control limits (three standard deviations); a diamond is a "
            f"month outside them.{key_to_lines(trend)}"
        )
        shown += [
            drawing.trend_chart(trend, WIDTH, 150),
            text(key, drawing.NOTE),
        ]
    return KeepTogether(shown)


def key_to_lines(trend: Trend) -> str:
    whole, ranged = trend.whole, any(month.figure.shown_range for month in trend.months)
    return (
        " The grey line is the whole period's result." * (whole.point is not None)
        + " The dashed line is the target." * (whole.target is not None)
        + " The dotted one is the minimum." * (whole.minimum is not None)
        + " A bar spans what a month with many unknown outcomes could be." * ranged
    )


def _funnels(funnels: list[Funnel]) -> list[Flowable]:
    """Two to a row, each under its sentence, so that any number of local measures can follow."""
    drawn = [funnel for funnel in funnels if funnel.points]
    names = {point.id: point.name for each in drawn for point in each.points if point.flagged}
    numbers = {who: number for number, who in enumerate(names, 1)}
    blocks: list[list[Flowable]] = [
        [
            text(sentences.funnel_sentence(each))
            for each in funnels
            if not (each.points or each.local)
        ]
    ]
    for pair in (drawn[first : first + 2] for first in range(0, len(drawn), 2)):
        plots = [
            [
                text(each.label, drawing.COLUMN_HEAD),
                drawing.funnel_chart(each, numbers, _HALF_WIDTH, 160),
            ]
            for each in pair
        ]
        blocks.append(
            [*(text(sentences.funnel_sentence(each)) for each in pair), side_by_side(plots)]
        )
    heading = text("Physicians, adjusted for case mix", drawing.HEADING)
    first = KeepTogether([heading, *(each for block in blocks[:2] for each in block)])
    if not drawn:
        return [first]
    key = (
        "Each point is a physician, compared with what this site's physicians would be "
        "expected to find in patients of the same age, sex and indication: 1 is as expected. "
        "Dashed lines are the 95% limits, and solid ones the 99.8% limits."
    )
    if any(point.in_doubt for each in drawn for point in each.points):
        key += " A hollow point is in doubt, as many outcomes are unknown."
    if names:
        key += f" Flagged: {'; '.join(f'({numbers[who]}) {names[who]}' for who in names)}."
    return [first, *map(KeepTogether, blocks[2:]), text(key, drawing.NOTE)]


def _meanings(selection: Selection) -> list[Flowable]:
    """Local measures stand apart, since two columns cannot run on to another page."""
    built_in, local = (
        [
            drawing.definition(f"{each.label}.", each.meaning)
            for each in selection.indicators.values()
            if each.local == wanted
        ]
        for wanted in (False, True)
    )
    half = (len(built_in) + 1) // 2
    profile = selection.profile
    verdicts = (
        "A result is below the standard only if its whole 95% interval is below the minimum, or "
        "the target where there is no minimum, whatever the unknown outcomes are. Under "
        f"{profile.fewest_for_verdict} procedures that takes the 99.8% interval, and there is no "
        f"other verdict. A verdict is provisional under {profile.fewest_for_firm_verdict}."
    )
    heading = text("What the indicators mean", drawing.HEADING)
    columns = side_by_side([built_in[:half], built_in[half:]])
    return [KeepTogether([heading, text(verdicts), columns]), *local]
