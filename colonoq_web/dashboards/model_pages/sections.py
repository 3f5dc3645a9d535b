"""The sections of the model pages: each is a sentence, a chart and the table behind it.

A fit's report holds totals for the whole installation. Sections that show single procedures hold
only those of the reader's own sites.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from django.urls import reverse
from numpy.typing import NDArray

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import User
from colonoq_web.analysis.fitting.catalog import Entry, ScoredTwice
from colonoq_web.analysis.models import StoredModel
from colonoq_web.audit.statistics.intervals import Sums, count_interval, pearson
from colonoq_web.dashboards.common import charts
from colonoq_web.dashboards.common.charts import GREY, INK, Json, axis
from colonoq_web.dashboards.common.tables import Cell, Table, simple_table
from colonoq_web.dashboards.model_pages import sentences
from colonoq_web.dashboards.model_pages.sentences import Report, interval
from colonoq_web.procedures.models import Procedure

_SKILL_MEASURES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "auc_in_withdrawal": "AUC within withdrawals",
    "auc_in_same_procedures": "AUC within the same procedures",
}
# The first is the default, since removing polyps moves the others by itself.
AXES = {
    "inspection_q_offline": ("Inspection Q_offline", "Q-minutes"),
    "q_offline": ("Q_offline", "Q-minutes"),
    "mean_q": ("Mean Q", "0 to 1"),
    "withdrawal_min": ("Withdrawal time", "minutes"),
}
# Two in each fifth, the fewest that have an interval.
FEWEST_PROCEDURES = 10

_MOST_POINTS = 1500
_HISTOGRAM_BARS = 10
# So that the second series of bars differs from the first in more than colour.
_BAR_PATTERNS = ("", "/")

_Values = NDArray[np.float64]


@dataclass(frozen=True)
class Section:
    sentence: str
    chart: Json
    table: Table  # whose name and title are the section's too
    note: str = ""

    @property
    def chart_id(self) -> str:
        return f"chart-{self.table.name}"


def report_sections(entry: Entry, report: Report) -> list[Section]:
    assert entry.model is not None
    names = entry.model.cluster_names
    return [
        _skill(report),
        _detection(entry, report),
        _map(report, names),
        _bic(report),
        _entropy(report),
    ]


def _skill(report: Report) -> Section:
    measured = {"This model": report["skill"]}
    if report["rival_skill"]:
        measured[f"{report['rival']} (active at the time)"] = report["rival_skill"]
    drawn = [
        _points(
            name,
            [label for key, label in _SKILL_MEASURES.items() if skill[key]],
            [skill[key] for key in _SKILL_MEASURES if skill[key]],
            number,
        )
        for number, (name, skill) in enumerate(measured.items(), 1)
    ]
    dotted = {"color": GREY, "dash": "dot", "width": 1.3}
    chance = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 0.5, "y1": 0.5}
    rows = [
        [label, *(interval(skill[key]) for skill in measured.values())]
        for key, label in _SKILL_MEASURES.items()
    ]
    return Section(
        sentences.skill(report),
        _chart(
            axis(""),
            axis("Held out (0.5 is chance)", range=[0, 1.03]),
            *drawn,
            shapes=[{**chance, "line": dotted}],
        ),
        simple_table("skill", "Can Q foresee a polyp?", ["Measure", *measured], rows),
        f"The 10 s before each of {report['polyps_with_window']:,} polyps are set against random "
        "10 s windows, each scored by a model fitted without its procedure. AUC is how often the "
        "first has the higher Q. Lines are 95% intervals. The other model is scored on the same "
        "windows, which flatters it if it was fitted to some of these procedures.",
    )


def _detection(entry: Entry, report: Report) -> Section:
    assert entry.model is not None
    bins, curve = report["detection"], entry.model.detection
    drawn = [_points("Held out", [b["q"] for b in bins], [b["chance"] for b in bins])]
    if curve:
        dashed = {"mode": "lines", "line": {"color": GREY, "dash": "dash", "width": 1.5}}
        drawn.append(
            {"name": "As timelines show it", "x": [*curve.q], "y": [*curve.chance], **dashed}
        )
    up = axis("Chance of detection", percent=True, range=[0, 1.03])
    rows = [[b["q"], b["before_polyps"], b["random"], interval(b["chance"], ".0%")] for b in bins]
    return Section(
        sentences.detection(report),
        _chart(axis("Q (0 poor, 1 good)"), up, *drawn),
        simple_table(
            "detection",
            "The chance of detecting a polyp",
            ["Q", "Windows before a polyp", "Random windows", "Chance (95% interval)"],
            rows,
        ),
        "Missed polyps are never seen, so this is inferred from when the others were found. It "
        "assumes that 77.5% of all polyps are found, and that where a polyp is has nothing to do "
        "with Q. It is capped at 100%.",
    )


def _map(report: Report, names: tuple[str, ...]) -> Section:
    places = report["study"]["map"]
    members = [[place for place in places if place[2] == number] for number in range(len(names))]
    drawn = [
        _cloud(name, [place[0] for place in own], [place[1] for place in own], number)
        for number, (name, own) in enumerate(zip(names, members, strict=True), 1)
    ]
    rows = [[name, len(own)] for name, own in zip(names, members, strict=True)]
    return Section(
        f"Each of the {len(places):,} points is a frame, placed near those that look like it. "
        "A cluster that forms a patch of its own is a distinct kind of view.",
        _chart({"visible": False}, {"visible": False}, *drawn, hovermode=False),
        simple_table("map", "A map of the frames (t-SNE)", ["Cluster", "Frames on the map"], rows),
    )


def _bic(report: Report) -> Section:
    values = report["study"]["bic"]
    counts = list(range(1, len(values) + 1))
    rows = [[count, round(value)] for count, value in zip(counts, values, strict=True)]
    line = {"name": "BIC", "mode": "lines+markers", "marker": charts.marker_of(1)}
    return Section(
        sentences.bic(report),
        _chart(
            _axis_of_counts("Number of clusters", counts),
            axis("BIC"),
            {"x": counts, "y": values, **line},
        ),
        simple_table("bic", "How many clusters?", ["Clusters", "BIC"], rows),
        "The Bayesian information criterion weighs how closely k-means fits the frames against "
        "the number of clusters. Neighbouring frames are alike, which makes it favour many.",
    )


def _entropy(report: Report) -> Section:
    groupings = report["study"]["groupings"]
    methods, values = [g["method"] for g in groupings], [g["entropy"] for g in groupings]
    rows = [
        [g["method"], Cell(g["groups"], shown=f"{g['groups']:.3g}"), g["entropy"], g["spread"]]
        for g in groupings
    ]
    return Section(
        sentences.entropy(report),
        _chart(axis(""), axis("Entropy (nats)"), _bars("Entropy", methods, values)),
        simple_table(
            "entropy",
            "Other ways to cluster",
            ["Method", "Groups", "Entropy", "Standard deviation"],
            rows,
        ),
        "The model always uses k-means. These are means over repeated random draws of frames.",
    )


class HeldOut:
    """Kligvasser et al., Figs. 5 to 8, each procedure scored by a model fitted without it."""

    def __init__(self, user: User, stored: StoredModel, measure: str) -> None:
        visible = stored.held_out_scores.filter(procedure__in=Procedure.objects.visible_to(user))
        rows = visible.order_by(measure, "pk").values_list(
            "procedure", measure, "polyps", "polyp_min"
        )
        self._ids, self._x, self._polyps, self._polyp_min = np.array(rows, float).reshape(-1, 4).T
        self._label, unit = AXES[measure]
        self._axis = f"{self._label} ({unit})"
        self.count = len(self._ids)

    def sections(self) -> list[Section]:
        if self.count < FEWEST_PROCEDURES:
            return []
        access_log.note_figures_of(self._ids)
        return [
            self._fifths(),
            self._with_and_without(),
            self._against("count", "polyp count", "Polyps", self._polyps, whole=True),
            self._against(
                "in-view", "time with a polyp in view", "Polyp in view (minutes)", self._polyp_min
            ),
        ]

    def _fifths(self) -> Section:
        ranges = [f"{x[0]:.2f} to {x[-1]:.2f}" for x in np.array_split(self._x, 5)]
        ppc = [
            asdict(count_interval(Sums(len(polyps), float(polyps.sum()), float(polyps @ polyps))))
            for polyps in np.array_split(self._polyps, 5)
        ]
        # Numbered, since fifths with the same range would share one bar.
        labels = [f"{number}: {text}" for number, text in enumerate(ranges, 1)]
        rows = [[label, each["n"], interval(each)] for label, each in zip(labels, ppc, strict=True)]
        ticks = [label.replace(": ", "\n").replace(" to ", " to\n") for label in labels]
        bars = _bars(
            "PPC", ticks, [each["value"] for each in ppc], error_y=charts.error_bars(ppc, INK)
        )
        apart = ppc[-1]["low"] > ppc[0]["high"] or ppc[0]["low"] > ppc[-1]["high"]
        return Section(
            f"PPC is {ppc[0]['value']:.2f} in the lowest fifth and {ppc[-1]['value']:.2f} in the "
            "highest." + ("" if apart else " Their intervals overlap."),
            _chart(axis(self._axis), axis("Polyps per colonoscopy"), bars),
            simple_table(
                "fifths",
                f"PPC by fifths of {self._label}",
                ["Fifth", "Procedures", "PPC (95% interval)"],
                rows,
            ),
        )

    def _with_and_without(self) -> Section:
        edges = np.histogram_bin_edges(self._x, _HISTOGRAM_BARS, (self._x[0], self._x[-1] + 0.01))
        groups = {"No polyp": self._x[self._polyps == 0], "With polyps": self._x[self._polyps > 0]}
        counts = {name: np.histogram(x, edges)[0] for name, x in groups.items()}
        middles = ((edges[1:] + edges[:-1]) / 2).tolist()
        shares = {name: each / each.sum() for name, each in counts.items() if each.any()}
        drawn = [
            _bars(name, middles, each.tolist(), number)
            for number, (name, each) in enumerate(shares.items(), 1)
        ]
        rows = [
            [f"{edges[i]:.2f} to {edges[i + 1]:.2f}", *(int(each[i]) for each in counts.values())]
            for i in range(_HISTOGRAM_BARS)
        ]
        without, found = groups.values()
        sentence = f"{'All' if found.size else 'None'} of these procedures had polyps."
        if without.size and found.size:
            sentence = (
                f"The median is {np.median(found):.2f} in the {found.size:,} with polyps and "
                f"{np.median(without):.2f} in the {without.size:,} without."
            )
        return Section(
            sentence,
            _chart(axis(self._axis), axis("Share of the group", percent=True), *drawn),
            simple_table(
                "groups", f"{self._label} with and without polyps", [self._axis, *groups], rows
            ),
        )

    def _against(
        self, name: str, what: str, title: str, other: _Values, *, whole: bool = False
    ) -> Section:
        shown = slice(None, None, math.ceil(self.count / _MOST_POINTS))
        urls = [reverse("procedure", args=[int(pk)]) for pk in self._ids[shown]]
        x, y = other[shown].round(3).tolist(), self._x[shown].round(3).tolist()
        across = _axis_of_counts(title, x) if whole else axis(title)
        steps = np.ceil(other)
        rows = [
            [int(step), int((steps == step).sum()), float(np.median(self._x[steps == step]))]
            for step in np.unique(steps)
        ]
        return Section(
            _rank_sentence(self._x, other, f"{self._label} and {what}"),
            _chart(across, axis(self._axis), _cloud("Procedure", x, y, customdata=urls)),
            simple_table(
                name,
                f"{self._label} against {what}",
                [title if whole else f"{title}, up to", "Procedures", f"Median {self._axis}"],
                rows,
            ),
            "" if len(urls) == self.count else f"{len(urls):,} evenly spaced ones are drawn.",
        )


def scored_by_both(first: str, second: str, rows: list[ScoredTwice]) -> Section:
    q_offline = np.array([row.q_offline for row in rows])
    mean_q = q_offline / np.array([[row.withdrawal_min] for row in rows])
    urls = [row.procedure.get_absolute_url() for row in rows]
    means = q_offline.mean(0)
    sentence = (
        f"Over the newest procedures ({len(rows)}), Q_offline averages {means[0]:.2f} "
        f"Q-minutes by {first} and {means[1]:.2f} by {second}. "
    )
    listed = [
        [Cell(row.procedure.reference, url), row.withdrawal_min, *row.q_offline]
        for row, url in zip(rows, urls, strict=True)
    ]
    return Section(
        sentence + _rank_sentence(mean_q[:, 0], mean_q[:, 1], "Mean Q by one and by the other"),
        _chart(
            axis(f"Mean Q by {second}"),
            axis(f"Mean Q by {first}"),
            _cloud("Procedure", mean_q[:, 1].tolist(), mean_q[:, 0].tolist(), customdata=urls),
        ),
        simple_table(
            "scores",
            "The same procedures, scored by both",
            ["Procedure", "Withdrawal (minutes)", *(f"Q_offline by {n}" for n in (first, second))],
            listed,
        ),
        "Each model has a scale of its own, so only the order can agree. The chart shows mean Q, "
        "since Q_offline would agree through the length of the withdrawal alone.",
    )


def evidence_table(*entries: Entry) -> Table:
    def measured(entry: Entry, key: str) -> str | None:
        return interval(entry.report["skill"][key]) if entry.report else None

    rows: list[list[Any]] = [
        ["Origin", *map(sentences.origin, entries)],
        *([label, *(measured(e, key) for e in entries)] for key, label in _SKILL_MEASURES.items()),
        [
            "Beyond withdrawal time",
            *(e.report and sentences.beyond_time(e.report) for e in entries),
        ],
    ]
    return simple_table(
        "evidence", "Evidence", ["Held out", *(entry.name for entry in entries)], rows
    )


def _rank_sentence(first: _Values, second: _Values, both: str) -> str:
    found = pearson(_ranks(first), _ranks(second))
    if found.low is None or found.high is None:
        return f"There is too little variety to relate {both}."
    link = "rise together" if found.low > 0 else "go opposite ways"
    link = "show no clear link" if found.low <= 0 <= found.high else link
    return f"{both} {link}: rank correlation {interval(asdict(found))}."


def _ranks(values: _Values) -> _Values:
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(ties) - ties / 2)[place])


def _chart(across: Json, up: Json, *traces: Json, **layout: Any) -> Json:
    named = any(isinstance(x, str) for x in traces[0]["x"])
    return charts.figure(
        list(traces),
        xaxis={**across, "type": "category" if named else "linear"},
        yaxis=up,
        showlegend=len(traces) > 1,
        scattermode="group" if named else "overlay",
        scattergap=0.75,
        **layout,
    )


def _axis_of_counts(title: str, counts: Sequence[float]) -> Json:
    """With ticks at whole numbers only."""
    return axis(title, dtick=math.ceil(max(*counts, 1) / 15))


def _points(name: str, x: list[Any], estimates: list[Json], number: int = 1) -> Json:
    marker = charts.marker_of(number)
    return {
        "name": name,
        "mode": "markers",
        "x": x,
        "y": [each["value"] for each in estimates],
        "error_y": charts.error_bars(estimates, marker["color"]),
        "marker": {**marker, "size": 10},
        "offsetgroup": str(number),
    }


def _cloud(name: str, x: list[float], y: list[float], number: int = 1, **more: Any) -> Json:
    marker = {**charts.marker_of(number), "size": 7, "opacity": 0.65}
    return {"name": name, "mode": "markers", "x": x, "y": y, "marker": marker, **more}


def _bars(name: str, x: list[Any], y: list[float], number: int = 1, **more: Any) -> Json:
    pattern = {"shape": _BAR_PATTERNS[number - 1]}
    marker = {"color": charts.marker_of(number)["color"], "pattern": pattern}
    return {"type": "bar", "name": name, "x": x, "y": y, "marker": marker, **more}
