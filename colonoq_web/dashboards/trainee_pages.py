"""The list of trainees, each one's learning curve, and the procedures behind it."""

import re

from django.db.models import Q
from django.http import Http404, HttpResponse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns
from colonoq_web.audit.trainees import WINDOWS, Stretch, Trainee, Training
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.audit_pages.charts import (
    axis_of,
    guide,
    hover_and_click,
    hover_line,
    limits,
)
from colonoq_web.dashboards.common import charts
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.charts import BLUE, GREEN, VERMILION, Json
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    choice,
    filtered,
    link,
    model_in_use,
    procedures_link,
)
from colonoq_web.dashboards.common.tables import Cell, Column, Table, render_with_tables

# The local measures follow these.
_CURVES = (
    "cecal_intubation",
    "adr",
    "pdr",
    "ppc",
    "reported_withdrawal_min",
    "video_withdrawal_min",
    "q_offline",
    "mean_q",
)
_IN_TABLES = ("cecal_intubation", "adr", "reported_withdrawal_min")
_MOST_NAMED = 2
_NUMBERS = re.compile(r"([1-9][0-9]{0,8})-([1-9][0-9]{0,8})")


@page(Right.COMPARE)
@filtered
def trainees(request: FilteredRequest) -> HttpResponse:
    training = Training(request.selection)
    selection, length = training.selection, WINDOWS[0]
    listed = [each for each in training.trainees if len(each.selected)]
    figures = [training.latest_figures(listed, key, length) for key in _IN_TABLES if listed]
    rows = [
        [
            Cell(each.name, link(selection, "trainee", each.key)),
            Cell(len(each.selected), procedures_link(selection, trainee=each.key)),
            Cell(len(each.procedures)),
            _day(each, each.selected[-1]),
            _attendings(training, each.procedures.take(each.selected - 1)),
            *(Cell(one, _link(training, each, each.latest(length), one.key)) for one in own),
        ]
        for each, *own in zip(listed, *figures, strict=True)
    ]
    columns = [
        Column("Trainee"),
        Column("Procedures", "Within the filters"),
        Column("In all"),
        Column("Latest"),
        Column("Attending"),
        *(
            Column(selection.indicators[key].label, f"Latest {length}", of_figures=True)
            for key in _IN_TABLES
        ),
    ]
    context = {
        "count": len(listed),
        "procedures": sum(len(each.selected) for each in listed),
        "others": len(training.trainees) - len(listed),
    }
    table = Table("trainees", "Trainees", columns, rows)
    return render_with_tables(request, "trainees/list.html", context, [table])


@page(Right.COMPARE)
@filtered
def trainee(request: FilteredRequest, trainee_key: str) -> HttpResponse:
    training = Training(request.selection)
    found, selection = _trainee_or_404(training, trainee_key), training.selection
    local = [key for key, each in selection.indicators.items() if each.local]
    keys = (*_CURVES, *local)
    indicator = selection.indicators[choice(request, "curve", keys)]
    length = int(choice(request, "last", tuple(map(str, WINDOWS))))
    context: Json = {"trainee": found}
    if not len(found.selected):
        return render_with_tables(request, "trainees/trainee.html", context, [])
    stretches = found.rolling(length)
    figures = training.figures(found, indicator.key, stretches)
    latest = found.latest(length)
    tiles = (training.figures(found, key, [latest])[0] for key in (*_IN_TABLES, "pdr"))
    attendings = training.attendings(found.procedures.take(found.selected - 1))
    context |= {
        "since": found.day_of(1),
        "procedures_url": procedures_link(selection, trainee=found.key),
        "attendings": [(link(selection, "physician", pk), name, n) for pk, name, n in attendings],
        "latest": latest,
        "tiles": [(each, _link(training, found, latest, each.key)) for each in tiles],
        "indicator": indicator,
        "options": [selection.indicators[key] for key in keys],
        "length": length,
        "lengths": sorted(WINDOWS),
        "sentence": _sentence(training, found, indicator, length),
        "chart": any(each.n for each in figures) and _chart(training, found, stretches, figures),
        "model": model_in_use(),
    }
    table = _in_turn(training, found, length, [*dict.fromkeys([indicator.key, *_IN_TABLES])])
    return render_with_tables(request, "trainees/trainee.html", context, [table])


def of_trainee(request: FilteredRequest, procedures: Columns) -> tuple[Columns, str]:
    """For a list with ?trainee=KEY, and perhaps &numbers=51-100. Also says that in words."""
    found = _trainee_or_404(Training(request.selection), request.GET["trainee"])
    theirs, words = found.procedures, f"With {found.name} as trainee"
    if numbers := request.GET.get("numbers"):
        if not (ends := _NUMBERS.fullmatch(numbers)):
            raise Http404("Write the numbers as 51-100.")
        stretch = Stretch(int(ends[1]), int(ends[2]))
        theirs, words = found.during(stretch), f"{words}: their procedures {stretch}"
    return procedures.where(Q(pk__in=theirs["pk"].astype(int).tolist())), words


def _trainee_or_404(training: Training, key: str) -> Trainee:
    if (found := training.trainee(key)) is None:
        raise Http404("There is no such trainee.")
    return found


def _link(training: Training, trainee: Trainee, stretch: Stretch, key: str | None = None) -> str:
    """Its numbers take the place of the period and the site, which a stretch may reach beyond."""
    numbers = f"{stretch.first}-{stretch.last}"
    return procedures_link(
        training.unfiltered, trainee=trainee.key, numbers=numbers, counted_in=key
    )


def _day(trainee: Trainee, number: int) -> Cell:
    day = trainee.day_of(number)
    return Cell(day, shown=f"{day.day} {day:%b %Y}".replace(" ", "\N{NO-BREAK SPACE}"))


def _attendings(training: Training, procedures: Columns) -> Cell:
    names = [name for _, name, _ in training.attendings(procedures)]
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return Cell("; ".join(names), shown="; ".join(names[:_MOST_NAMED]) + more)


def _sentence(training: Training, trainee: Trainee, indicator: Indicator, length: int) -> str:
    """The latest stretch, beside the first once the two share no procedure."""
    latest = trainee.latest(length)
    stretches = [latest, *([Stretch(1, length)] if latest.first > length else [])]
    figures = training.figures(trainee, indicator.key, stretches)
    unit = "" if indicator.unit in ("", "%") else f" {indicator.unit}"
    now, *before = (
        f"{each.text}{unit} ({each.spread_text})" if each.n else "not known" for each in figures
    )
    noun = "procedures" if latest.first < latest.last else "procedure"
    sentence = f"{indicator.label} is {now} in {noun} {latest}."
    if before:
        sentence += f" In the first {length} it was {before[0]}."
    return sentence


def _chart(
    training: Training, trainee: Trainee, stretches: list[Stretch], figures: list[Figure]
) -> Json:
    """The band is the 95% interval, widened to all that unknown outcomes could make the figure."""
    numbers, last = [each.last for each in stretches], figures[-1]
    points = [
        {
            "lines": [f"Procedures {each}, to {trainee.day_of(each.last)}", hover_line(figure)],
            "url": _link(training, trainee, each, last.key),
        }
        for each, figure in zip(stretches, figures, strict=True)
    ]
    ends = [
        [at for at in (each.low, each.high, *(each.shown_range or ())) if at is not None]
        for each in figures
    ]
    low, high = ([end(each, default=None) for each in ends] for end in (min, max))
    band = limits("95% interval", numbers, low, high, width=0)
    band[0]["showlegend"] = False
    band[1] |= {"showlegend": True, "fill": "tonexty", "fillcolor": charts.translucent(BLUE, 0.13)}
    across = [numbers[0] - 1, numbers[-1] + 1]
    levels = [
        guide(name, across, [at, at], color=colour, dash=dash, width=2)
        for name, at, colour, dash in (
            ("Target", last.target, GREEN, "dot"),
            ("Minimum", last.minimum, VERMILION, "dashdot"),
        )
        if at is not None
    ]
    line = {
        "name": last.label,
        "mode": "lines+markers",
        "x": numbers,
        "y": [each.point for each in figures],
        "line": {"color": BLUE, "width": 2},
        "marker": {"size": 4 if numbers[1:] else 9},
        **hover_and_click(points),
    }
    return charts.figure(
        [*band, *levels, line],
        xaxis=charts.axis("Procedure number", tickformat=",d"),
        yaxis=axis_of(training.selection.indicators[last.key]),
    )


def _in_turn(training: Training, trainee: Trainee, length: int, keys: list[str]) -> Table:
    stretches = trainee.in_turn(length)
    figures = [training.figures(trainee, key, stretches) for key in keys]
    rows = [
        [
            Cell(each.last, _link(training, trainee, each), str(each)),
            _day(trainee, each.first),
            _day(trainee, each.last),
            _attendings(training, trainee.during(each)),
            *(Cell(one, _link(training, trainee, each, one.key)) for one in own),
        ]
        for each, *own in zip(stretches, *figures, strict=True)
    ]
    columns = [
        *map(Column, ("Up to procedure", "From", "To", "Attending")),
        *(Column(training.selection.indicators[key].label, of_figures=True) for key in keys),
    ]
    return Table("curve", f"{length} procedures at a time", columns, rows)
