"""A sentence, a chart and the table behind it. static/js/model-charts.js draws the chart.

The charts of a fit's report, which holds totals for the whole installation.

Kligvasser et al., Figs. 5 to 8, from the held-out scores of the reader's own sites.
"""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from django.urls import reverse
from numpy.typing import NDArray

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import User
from colonoq_web.analysis.fitting.catalog import Entry
from colonoq_web.analysis.models import StoredModel
from colonoq_web.audit.statistics.intervals import Sums, count_interval, pearson
from colonoq_web.dashboards.common.tables import Cell, Column, Table
from colonoq_web.dashboards.model_pages import sentences
from colonoq_web.dashboards.model_pages.sentences import Report, interval
from colonoq_web.procedures.models import Procedure

Series = dict[str, Any]

MEASURES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "auc_in_withdrawal": "AUC within withdrawals",
    "auc_in_same_procedures": "AUC within the same procedures",
}

Values = NDArray[np.float64]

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
_BARS = 10


def chart(x: str, y: str, *drawn: Series, **more: Any) -> dict[str, Any]:
    """`more` may hold `percent` and `range` for y, `whole` for x, and `bare` for no scales."""
    return {"x": x, "y": y, "series": drawn, **more}


def table(name: str, title: str, columns: list[str], rows: list[list[Any]]) -> Table:
    cells = [[each if isinstance(each, Cell) else Cell(each) for each in row] for row in rows]
    return Table(name, title, [Column(label) for label in columns], cells)


@dataclass(frozen=True)
class Section:
    sentence: str
    chart: dict[str, Any]
    table: Table  # whose name and title are the section's too
    note: str = ""

    @property
    def chart_id(self) -> str:
        return f"chart-{self.table.name}"


def series(
    kind: Literal["bars", "points", "cloud", "line", "guide"],
    name: str,
    x: list[Any],
    y: list[float],
    **more: Any,
) -> Series:
    """`more` may hold `low` and `high` for intervals, and `urls` for points that lead somewhere."""
    return {"kind": kind, "name": name, "x": x, "y": y, **more}


def with_intervals(
    kind: Literal["bars", "points"], name: str, x: list[Any], figures: list[dict[str, float]]
) -> Series:
    low, value, high = ([each[key] for each in figures] for key in ("low", "value", "high"))
    return series(kind, name, x, value, low=low, high=high)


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
        with_intervals(
            "points",
            name,
            [label for key, label in MEASURES.items() if skill[key]],
            [skill[key] for key in MEASURES if skill[key]],
        )
        for name, skill in measured.items()
    ]
    rows = [
        [label, *(interval(skill[key]) for skill in measured.values())]
        for key, label in MEASURES.items()
    ]
    return Section(
        sentences.skill(report),
        chart("", "Held out (0.5 is chance)", *drawn, range=[0, 1.03], level=0.5),
        table("skill", "Can Q foresee a polyp?", ["Measure", *measured], rows),
        f"The 10 s before each of {report['polyps_with_window']:,} polyps are set against random "
        "10 s windows, each scored by a model fitted without its procedure. AUC is how often the "
        "first has the higher Q. Lines are 95% intervals. The other model is scored on the same "
        "windows, which flatters it if it was fitted to some of these procedures.",
    )


def _detection(entry: Entry, report: Report) -> Section:
    assert entry.model is not None
    bins, curve = report["detection"], entry.model.detection
    drawn = [
        with_intervals("points", "Held out", [b["q"] for b in bins], [b["chance"] for b in bins])
    ]
    if curve:
        drawn.append(series("guide", "As timelines show it", [*curve.q], [*curve.chance]))
    rows = [[b["q"], b["before_polyps"], b["random"], interval(b["chance"], ".0%")] for b in bins]
    return Section(
        sentences.detection(report),
        chart("Q (0 poor, 1 good)", "Chance of detection", *drawn, percent=True, range=[0, 1.03]),
        table(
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
        series("cloud", name, [place[0] for place in own], [place[1] for place in own])
        for name, own in zip(names, members, strict=True)
    ]
    rows = [[name, len(own)] for name, own in zip(names, members, strict=True)]
    return Section(
        f"Each of the {len(places):,} points is a frame, placed near those that look like it. "
        "A cluster that forms a patch of its own is a distinct kind of view.",
        chart("", "", *drawn, bare=True),
        table("map", "A map of the frames (t-SNE)", ["Cluster", "Frames on the map"], rows),
    )


def _bic(report: Report) -> Section:
    values = report["study"]["bic"]
    counts = list(range(1, len(values) + 1))
    rows = [[count, round(value)] for count, value in zip(counts, values, strict=True)]
    return Section(
        sentences.bic(report),
        chart("Number of clusters", "BIC", series("line", "BIC", counts, values), whole=True),
        table("bic", "How many clusters?", ["Clusters", "BIC"], rows),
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
        chart("", "Entropy (nats)", series("bars", "Entropy", methods, values)),
        table(
            "entropy",
            "Other ways to cluster",
            ["Method", "Groups", "Entropy", "Standard deviation"],
            rows,
        ),
        "The model always uses k-means. These are means over repeated samples of frames.",
    )


class HeldOut:
    def __init__(self, user: User, stored: StoredModel, axis: str) -> None:
        visible = stored.held_out_scores.filter(procedure__in=Procedure.objects.visible_to(user))
        rows = visible.order_by(axis, "pk").values_list("procedure", axis, "polyps", "polyp_min")
        self._ids, self._x, self._polyps, self._polyp_min = np.array(rows, float).reshape(-1, 4).T
        self._label, unit = AXES[axis]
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
        ticks = [label.replace(": ", "<br>").replace(" to ", " to<br>") for label in labels]
        apart = ppc[-1]["low"] > ppc[0]["high"] or ppc[0]["low"] > ppc[-1]["high"]
        return Section(
            f"PPC is {ppc[0]['value']:.2f} in the lowest fifth and {ppc[-1]['value']:.2f} in the "
            "highest." + ("" if apart else " Their intervals overlap."),
            chart(self._axis, "Polyps per colonoscopy", with_intervals("bars", "PPC", ticks, ppc)),
            table(
                "fifths",
                f"PPC by fifths of {self._label}",
                ["Fifth", "Procedures", "PPC (95% interval)"],
                rows,
            ),
        )

    def _with_and_without(self) -> Section:
        edges = np.histogram_bin_edges(self._x, _BARS, (self._x[0], self._x[-1] + 0.01))
        groups = {"No polyp": self._x[self._polyps == 0], "With polyps": self._x[self._polyps > 0]}
        counts = {name: np.histogram(x, edges)[0] for name, x in groups.items()}
        middles = ((edges[1:] + edges[:-1]) / 2).tolist()
        drawn = [
            series("bars", name, middles, (each / each.sum()).tolist())
            for name, each in counts.items()
            if each.any()
        ]
        rows = [
            [f"{edges[i]:.2f} to {edges[i + 1]:.2f}", *(int(each[i]) for each in counts.values())]
            for i in range(_BARS)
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
            chart(self._axis, "Share of the group", *drawn, percent=True),
            table("groups", f"{self._label} with and without polyps", [self._axis, *groups], rows),
        )

    def _against(
        self, name: str, what: str, axis: str, other: Values, *, whole: bool = False
    ) -> Section:
        shown = slice(None, None, math.ceil(self.count / _MOST_POINTS))
        urls = [reverse("procedure", args=[int(pk)]) for pk in self._ids[shown]]
        x, y = other[shown].round(3).tolist(), self._x[shown].round(3).tolist()
        steps = np.ceil(other)
        rows = [
            [int(step), int((steps == step).sum()), float(np.median(self._x[steps == step]))]
            for step in np.unique(steps)
        ]
        return Section(
            rank_sentence(self._x, other, f"{self._label} and {what}"),
            chart(axis, self._axis, series("cloud", "Procedure", x, y, urls=urls), whole=whole),
            table(
                name,
                f"{self._label} against {what}",
                [axis if whole else f"{axis}, up to", "Procedures", f"Median {self._axis}"],
                rows,
            ),
            "" if len(urls) == self.count else f"{len(urls):,} evenly spaced ones are drawn.",
        )


def rank_sentence(first: Values, second: Values, both: str) -> str:
    found = pearson(_ranks(first), _ranks(second))
    if found.low is None or found.high is None:
        return f"There is too little variety to relate {both}."
    link = "rise together" if found.low > 0 else "go opposite ways"
    link = "show no clear link" if found.low <= 0 <= found.high else link
    return f"{both} {link}: rank correlation {interval(asdict(found))}."


def _ranks(values: Values) -> Values:
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(ties) - ties / 2)[place])
