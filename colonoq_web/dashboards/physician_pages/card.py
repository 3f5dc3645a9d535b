"""A physician's report card. It tells them no more than their own page, and holds no picture."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse
from reportlab.platypus import Flowable, KeepTogether, Table

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.advice.suggestion import Suggestion
from colonoq_web.audit.cards import Card, main_keys, physician_card
from colonoq_web.audit.figures import Month, Trend
from colonoq_web.audit.periods import months_ending
from colonoq_web.audit.rolling import History
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.audit_pages import report_card
from colonoq_web.dashboards.audit_pages.sentences import rolling_sentence
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import FilteredRequest, choice, filtered, of_physician
from colonoq_web.dashboards.pdf import drawing
from colonoq_web.dashboards.pdf.drawing import WIDTH, definition, text
from colonoq_web.dashboards.pdf.pages import pdf_download, ruled_table
from colonoq_web.dashboards.physician_pages import sentences
from colonoq_web.dashboards.physician_pages.moments import Moment, moments_of


@page(Right.AUDIT)
@filtered
def download(request: FilteredRequest, physician_id: int) -> HttpResponse:
    selection = of_physician(request, physician_id)
    return pdf_download(card_pdf(request, selection), f"report card {selection.physician}")


def card_pdf(request: FilteredRequest, selection: Selection) -> bytes:
    card, history = physician_card(selection, to_hand_over=True), History(selection)
    suggestion = card.suggestion
    assert suggestion
    moments = moments_of(selection, suggestion, card.advised_over)
    _log_shown(request, selection, moments)
    trend = choice(request, "trend", tuple(selection.indicators))

    def contents() -> list[Flowable]:
        return [
            _suggestion(suggestion, history),
            text(sentences.advised_over_sentence(card)),
            *_moments(suggestion, moments),
            text("Your results", drawing.HEADING),
            text(sentences.state_sentence(card)),
            *report_card.flags(card, named=False),
            *report_card.unjudged(card, named=False),
            *map(text, sentences.standing_sentences(card)),
            *_own_past(card, history),
            _rolling(card, history, trend),
            *report_card.indicators(selection, card, sentences.peers_sentence(card)),
        ]

    return report_card.write_card(selection, card, contents)


def _log_shown(request: FilteredRequest, selection: Selection, moments: list[Moment]) -> None:
    """The request's own entry names all that is summed up, and is closed before a ZIP is sent."""
    if not moments:
        return
    assert request.resolver_match
    entry = {
        "user_id": request.user.pk,
        "username": request.user.username,
        "via": "browser",
        "address": access_log.client_address(request),
        "action": Action.EXPORTED,
        "route": request.resolver_match.view_name,
        "method": request.method,
        "detail": f"physician {selection.physician}; moments",
        "status": 200,
    }
    shown = access_log.ProcedureSet(each.procedure.pk for each in moments)
    access_log.Notes(lambda _: entry, procedures=shown).record(entry)


def _suggestion(suggestion: Suggestion, history: History) -> Flowable:
    said = [
        text(sentences.suggestion_heading(suggestion), drawing.KICKER),
        text(suggestion.sentence, drawing.ANSWER),
        definition("Next step:", suggestion.action, drawing.BODY),
        text(
            f"{suggestion.basis} {sentences.progress_sentence(suggestion, history)} "
            "A fixed rule chose this, and has not been validated in a trial.",
            drawing.NOTE,
        ),
    ]
    rules: list[Any] = [
        ("BOX", (0, 0), (0, 0), 0.7, drawing.LINE),
        ("LINEBEFORE", (0, 0), (0, 0), 2.5, drawing.KICKER.textColor, "butt"),
        *((f"{side}PADDING", (0, 0), (0, 0), 10) for side in ("LEFT", "RIGHT", "TOP", "BOTTOM")),
    ]
    return Table([[said]], [WIDTH], style=rules, spaceBefore=8)


def _moments(suggestion: Suggestion, moments: list[Moment]) -> list[Flowable]:
    if not moments:
        return []
    rows = [
        [
            text(each.procedure.reference, drawing.STRONG_CELL),
            text(str(each.procedure.performed_on), drawing.CELL),
            text(each.time, drawing.CELL),
            definition(f"{each.title}.", f"{each.sentence} {each.no_picture}", drawing.CELL),
        ]
        for each in moments
    ]
    how = "Each time is on the player's clock. Find the procedure in ColonoQ by its reference"
    links = []
    if settings.PUBLIC_URL:
        how += ", or click its row"
        urls = enumerate((settings.PUBLIC_URL + each.url for each in moments), 1)
        links = [("HREF", (0, row), (-1, row), url) for row, url in urls]
    return [
        text(sentences.moments_heading(suggestion), drawing.HEADING),
        ruled_table(
            ("Reference", "Date", "Time", "What it shows"), rows, (76, 52, 36, WIDTH - 164), links
        ),
        text(f"{how}.", drawing.NOTE),
    ]


def _own_past(card: Card, history: History) -> list[Flowable]:
    changes = [history.change(key) for key in main_keys(history.selection, card.row)]
    rows = [
        [
            text(each.now.label, drawing.CELL),
            *(
                definition(figure.text, f"n = {figure.n:,}", drawing.CELL)
                for figure in (each.before, each.now)
            ),
            text(sentences.change_in_brief(each).capitalize(), drawing.CELL),
        ]
        for each in changes
        if each and each.before.n
    ]
    if not (rows and history.latest):
        return []
    heads = ("Indicator", str(history.latest.before), str(history.latest), "Change")
    table = ruled_table(heads, rows, (WIDTH - 340, 125, 125, 90))
    return [KeepTogether([text("Against your own past", drawing.HEADING), table])]


def _rolling(card: Card, history: History, key: str) -> Flowable:
    indicator, rolling = history.selection.indicators[key], history.rolling(key)
    shown: list[Flowable] = [
        text(f"{indicator.label} over time", drawing.HEADING),
        text(rolling_sentence(indicator, rolling)),
    ]
    months = [
        Month(*months_ending(each.period.last_day, 1), each.figure, _interval(each.figure), "")
        for each in rolling.windows
        if each.figure.n or each.figure.shown_range
    ]
    if months:
        trend = Trend(card.row.figures[key], months)
        pools = f"Each point pools the last {rolling.months} months. The band is its 95% interval."
        shown += [
            drawing.trend_chart(trend, WIDTH, 105),
            text(pools + report_card.key_to_lines(trend), drawing.NOTE),
        ]
    return KeepTogether(shown)


def _interval(figure: Figure) -> tuple[float, float] | None:
    return None if figure.low is None or figure.high is None else (figure.low, figure.high)
