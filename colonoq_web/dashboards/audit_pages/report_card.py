"""A physician's or a site's report card, as a PDF with the rights and filters of its page.

The two views come first, then the card's parts from its top to its end, then its A4 pages.
"""

import io
import threading
from collections.abc import Callable
from html import unescape
from typing import Any

from django.conf import settings
from django.db.models import Max, Min
from django.http import HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import strip_tags
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import (
    BaseDocTemplate,
    Flowable,
    Frame,
    KeepTogether,
    PageTemplate,
    Spacer,
    Table,
)

from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.cards import Card, physician_card, site_card
from colonoq_web.audit.figures import Trend, trend_of
from colonoq_web.audit.indicators import DISPLAY_ORDER
from colonoq_web.audit.peers import Peers
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure, Verdict
from colonoq_web.dashboards.audit_pages import card_drawing, sentences
from colonoq_web.dashboards.audit_pages.card_drawing import BOLD, MARGIN, REGULAR, WIDTH, text
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    choice,
    filtered,
    model_in_use,
    of_physician,
    of_site,
)
from colonoq_web.dashboards.common.simulated import NOTICE, download_name

_LONGEST_NAME_IN_A_FILE_NAME = 50

_COLUMN_GAP = 14
_HALF_WIDTH = (WIDTH - _COLUMN_GAP) / 2

# Of the table of indicators. Their charts take the width that is left.
_COLUMN_WIDTHS = {"Indicator": 109, "Result": 60, "n": 37, "Target": 44, "Verdict": 78}
_PEERS_WIDTH = 60
_CELL_PADDING = 3

# reportlab's fonts are global, and it reads each through one shared position in its file.
_ONE_AT_A_TIME = threading.Lock()


@page(Right.AUDIT)
@filtered
def physician(request: FilteredRequest, physician_id: int) -> HttpResponse:
    selection = of_physician(request, physician_id)
    card = physician_card(selection, to_hand_over=True)
    trends = _trends(request, selection, "adr", "ppc")
    answer = sentences.physician_sentence(card)

    def figures() -> list[Flowable]:
        return [
            *_flags(card, named=False),
            *_unjudged(card, named=False),
            *map(text, sentences.standing_sentences(card)),
            *_indicators(selection, card),
            *map(_by_month, trends),
        ]

    return _download(selection, card, answer, figures)


@page(Right.COMPARE)
@filtered
def site(request: FilteredRequest, site_id: int) -> HttpResponse:
    selection = of_site(request, site_id)
    card, trends = site_card(selection), _trends(request, selection, "adr")
    answer = sentences.site_sentence(card)

    def figures() -> list[Flowable]:
        return [
            *_flags(card, named=True),
            *_unjudged(card, named=True),
            text(sentences.whole_sentence(card.row)),
            *_indicators(selection, card),
            *map(_by_month, trends),
            _funnels(card),
        ]

    return _download(selection, card, answer, figures)


def _trends(request: FilteredRequest, selection: Selection, *usual: str) -> list[Trend]:
    """The trend chosen on the page comes first, and pushes out the last of the usual ones."""
    keys = list(dict.fromkeys([choice(request, "trend", DISPLAY_ORDER), *usual]))
    return [trend_of(selection, key) for key in keys[: len(usual)]]


def _download(
    selection: Selection, card: Card, answer: str, figures: Callable[[], list[Flowable]]
) -> HttpResponse:
    def contents() -> list[Flowable]:
        heading = _heading(selection, card, answer)
        if not card.row.procedures:
            return heading
        return [*heading, *figures(), _meanings(selection)]

    name = card.row.name[:_LONGEST_NAME_IN_A_FILE_NAME]
    file_name = download_name(slugify(f"report card {name}", allow_unicode=True))
    response = HttpResponse(_write_pdf(card.row.name, contents), "application/pdf")
    response["Content-Disposition"] = str(content_disposition_header(True, f"{file_name}.pdf"))
    return response


def _heading(selection: Selection, card: Card, answer: str) -> list[Flowable]:
    scope = [_period(selection), f"Guideline: {selection.profile}"]
    if selection.physician:
        worked_at = Site.objects.filter(pk__in=selection.procedures().values("site"))
        if sites := [selection.site] if selection.site else list(worked_at):
            scope.insert(1, ", ".join(site.name for site in sites))
    if not card.row.procedures:
        answer = f"{card.row.name} has no procedures in this period, so there is nothing to judge."
    return [
        text("Colonoscopy quality report card", card_drawing.KICKER),
        text(card.row.name, card_drawing.TITLE),
        text(" · ".join(scope)),
        text(answer, card_drawing.ANSWER),
    ]


def _period(selection: Selection) -> str:
    """An open end is closed by the procedures, since a card is read long after it is made."""
    found = selection.procedures().aggregate(first=Min("performed_on"), last=Max("performed_on"))
    first, last = selection.first_day or found["first"], selection.last_day or found["last"]
    if first and last:
        return f"{first} to {last}"
    return f"From {first}" if first else f"Up to {last}" if last else "All dates"


def _flags(card: Card, *, named: bool) -> list[Flowable]:
    if not card.flags:
        return []
    rows = [
        [text(f"{flag.physician}: {flag.sentence}" if named else flag.sentence)]
        for flag in card.flags
    ]
    rules: list[Any] = [
        ("LINEBEFORE", (0, 0), (0, -1), 2.5, card_drawing.ALERT, "butt"),
        ("BACKGROUND", (0, 0), (-1, -1), card_drawing.ALERT_TINT),
    ]
    return [
        Table(rows, [WIDTH], style=rules),
        text("A flag is a reason to look, not a judgement.", card_drawing.NOTE),
        Spacer(0, 4),
    ]


def _unjudged(card: Card, *, named: bool) -> list[Flowable]:
    return [
        text(f"{each.physician} ({each.state_text.lower()}): " * named + reason.sentence)
        for each in card.assessments
        for reason in each.unjudged
    ]


def _indicators(selection: Selection, card: Card) -> list[Flowable]:
    key = (
        "Under each result is its 95% interval, and n is the number of procedures that count. "
        "Each chart has its own scale. The point and its line are the result and its interval; "
        "the black bar is the target, and a dotted one the minimum. Where much is unknown, a "
        "rate is the range from every unknown outcome being a miss to every one being a hit."
    )
    if card.peers:
        key += " The grey box, and the range under the peers' median, hold their middle half."
    if selection.physician:
        key += f" {sentences.peers_sentence(card)}"
    model_note = render_to_string("parts/model_note.html", {"model": model_in_use()})
    model_note += render_to_string("parts/rescoring_notice.html")
    title = f"Against {selection.profile}{' and peers' if card.peers else ''}"
    return [
        text(title, card_drawing.HEADING),
        _indicator_table(card),
        text(key, card_drawing.NOTE),
        text(unescape(strip_tags(model_note)), card_drawing.NOTE),
    ]


def _indicator_table(card: Card) -> Table:
    widths: dict[str, float] = {
        **_COLUMN_WIDTHS,
        **({"Peers' median": _PEERS_WIDTH} if card.peers else {}),
    }
    chart_width = WIDTH - sum(widths.values())
    figures = [card.row.figures[key] for key in DISPLAY_ORDER]
    rows: list[list[Any]] = [[text(head, card_drawing.COLUMN_HEAD) for head in (*widths, "")]]
    for figure in figures:
        peers = card.peers.get(figure.key)
        rows.append(
            [
                *_own_cells(figure),
                *([_peers_cell(figure, peers)] if card.peers else []),
                card_drawing.interval_chart(figure, peers, chart_width - 2 * _CELL_PADDING),
            ]
        )
    rules: list[Any] = [
        ("VALIGN", (0, 0), (-1, -1), "MIDDLE"),
        ("LINEBELOW", (0, 0), (-1, -1), 0.4, card_drawing.LINE),
        ("LINEBELOW", (0, 0), (-1, 0), 0.7, card_drawing.MUTED),
    ]
    rules += [(f"{side}PADDING", (0, 0), (-1, -1), _CELL_PADDING) for side in ("LEFT", "RIGHT")]
    rules += [(f"{side}PADDING", (0, 0), (-1, -1), 2.5) for side in ("TOP", "BOTTOM")]
    rules += [
        ("BACKGROUND", (0, row), (-1, row), card_drawing.ALERT_TINT)
        for row, figure in enumerate(figures, 1)
        if figure.is_below
    ]
    return Table(rows, [*widths.values(), chart_width], style=rules, repeatRows=1)


def _own_cells(figure: Figure) -> list[list[Flowable]]:
    name: list[Flowable] = [text(figure.label, card_drawing.CELL)]
    if figure.unit not in ("", "%"):
        name.append(text(figure.unit, card_drawing.DETAIL))
    name += [text(remark, card_drawing.DETAIL) for remark in figure.remarks]
    n: list[Flowable] = [text(f"{figure.n:,}", card_drawing.CELL)]
    if figure.unknown:
        n.append(text(f"of {figure.eligible:,}", card_drawing.DETAIL))
    return [
        name,
        [
            text(figure.text, card_drawing.STRONG_CELL),
            text(figure.spread_text, card_drawing.DETAIL),
        ],
        n,
        [text(figure.target_text, card_drawing.UNDECIDED)],
        [_verdict(figure)],
    ]


def _verdict(figure: Figure) -> Flowable:
    if figure.is_below:
        return text(f"▼ {figure.verdict_text}", card_drawing.BELOW)
    if figure.verdict in (Verdict.MEETS, Verdict.MEETS_MINIMUM):
        return text(f"✓ {figure.verdict_text}", card_drawing.MEETS)
    return text(figure.verdict_text if figure.shows_verdict else "", card_drawing.UNDECIDED)


def _peers_cell(figure: Figure, peers: Peers | None) -> list[Flowable]:
    if peers is None:
        return [text(figure.text_of(None), card_drawing.CELL)]
    quartiles = map(figure.number_text, (peers.lower_quartile, peers.upper_quartile))
    return [
        text(f"about {figure.number_text(peers.median)}", card_drawing.CELL),
        text(" to ".join(quartiles), card_drawing.DETAIL),
    ]


def _by_month(trend: Trend) -> Flowable:
    shown: list[Flowable] = [
        text(f"{trend.whole.label} by month", card_drawing.HEADING),
        text(sentences.trend_sentence(trend)),
    ]
    if trend.months:
        target = " The dashed line is the target." if trend.whole.target is not None else ""
        target += " The dotted one is the minimum." * (trend.whole.minimum is not None)
        centre = " The grey line is the whole period's result." * (trend.whole.point is not None)
        ranged = any(month.figure.shown_range for month in trend.months)
        ranges = " A bar spans what a month with many unknown outcomes could be." * ranged
        key = (
            "The band lies between the control limits (three standard deviations); a diamond is a "
            f"month outside them.{centre}{target}{ranges}"
        )
        shown += [
            card_drawing.trend_chart(trend, WIDTH, 150),
            text(key, card_drawing.NOTE),
        ]
    return KeepTogether(shown)


def _funnels(card: Card) -> Flowable:
    shown: list[Flowable] = [text("Physicians, adjusted for case mix", card_drawing.HEADING)]
    shown += [text(sentences.funnel_sentence(funnel)) for funnel in card.funnels]
    if drawn := [funnel for funnel in card.funnels if funnel.points]:
        names = {point.id: point.name for each in drawn for point in each.points if point.flagged}
        numbers = {who: number for number, who in enumerate(names, 1)}
        key = (
            "Each point is a physician, compared with what this site's physicians would be "
            "expected to find in patients of the same age, sex and indication: 1 is as expected. "
            "Dashed lines are the 95% limits, and solid ones the 99.8% limits."
        )
        if any(point.in_doubt for each in drawn for point in each.points):
            key += " A hollow point is in doubt, as many outcomes are unknown."
        if names:
            key += f" Flagged: {'; '.join(f'({numbers[who]}) {names[who]}' for who in names)}."
        plots = [card_drawing.funnel_chart(funnel, numbers, _HALF_WIDTH, 160) for funnel in drawn]
        shown += [_side_by_side(plots), text(key, card_drawing.NOTE)]
    return KeepTogether(shown)


def _meanings(selection: Selection) -> Flowable:
    every = [selection.indicators[key] for key in DISPLAY_ORDER]
    lines = [card_drawing.definition(f"{each.label}.", each.meaning) for each in every]
    half = (len(lines) + 1) // 2
    profile = selection.profile
    verdicts = (
        "A result is below the standard only if its whole 95% interval is below the minimum, or "
        "the target where there is no minimum, whatever the unknown outcomes are. Under "
        f"{profile.fewest_for_verdict} procedures that takes the 99.8% interval, and there is no "
        f"other verdict. A verdict is provisional under {profile.fewest_for_firm_verdict}."
    )
    return KeepTogether(
        [
            text("What the indicators mean", card_drawing.HEADING),
            text(verdicts),
            _side_by_side([lines[:half], lines[half:]]),
        ]
    )


def _side_by_side(cells: list[Any]) -> Table:
    rules: list[Any] = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LEFTPADDING", (0, 0), (-1, -1), 0)]
    return Table([cells], WIDTH / 2, style=rules, hAlign="LEFT")


def _write_pdf(name: str, contents: Callable[[], list[Flowable]]) -> bytes:
    """`contents` is called under the lock, since making a paragraph already reads the fonts."""
    file = io.BytesIO()
    height = A4[1] - 2 * MARGIN
    frame = Frame(MARGIN, MARGIN + 6, WIDTH, height, 0, 0, 0, 0)

    def decorate(canvas: Canvas, _: object) -> None:
        _footer(canvas, name)
        if settings.SIMULATED:
            _simulated_banner(canvas)

    document = BaseDocTemplate(
        file,
        pagesize=A4,
        pageTemplates=[PageTemplate(frames=[frame], onPage=decorate)],
        title=f"Report card: {name}",
        author="ColonoQ",
        subject="Colonoscopy quality audit",
        lang="en-GB",
        initialFontName=REGULAR,
    )
    with _ONE_AT_A_TIME:
        card_drawing.load_font(REGULAR)
        card_drawing.load_font(BOLD)
        document.build(contents())
    return file.getvalue()


def _footer(canvas: Canvas, name: str) -> None:
    """With the name, because pages come apart."""
    lines = (
        f"{name} · page {canvas.getPageNumber()}",
        "ColonoQ is an audit aid, not a diagnostic device. "
        f"Made on {timezone.localdate()} with the model {model_in_use()['name']}.",
    )
    y: float = MARGIN
    for line in lines:
        paragraph = text(line, card_drawing.DETAIL)
        y -= paragraph.wrap(WIDTH, MARGIN)[1]
        paragraph.drawOn(canvas, MARGIN, y)


def _simulated_banner(canvas: Canvas) -> None:
    bottom = A4[1] - 31  # clear of the edge that printers cannot reach
    canvas.saveState()
    canvas.setFillColor(card_drawing.NOTICE_TINT)
    canvas.rect(MARGIN, bottom, WIDTH, 14, stroke=0, fill=1)
    canvas.setFillColor(card_drawing.INK)
    canvas.setFont(BOLD, 8)
    canvas.drawCentredString(A4[0] / 2, bottom + 4.2, NOTICE)
    canvas.restoreState()
