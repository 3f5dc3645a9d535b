"""Who needs attention, and why. Q has no target and flags nobody."""

from collections.abc import Iterator
from dataclasses import dataclass

from colonoq_web.audit.figures import Row
from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure, Verdict

_FINDINGS = {"ppc": "polyps in", "adr": "with an adenoma among"}


@dataclass(frozen=True)
class Flag:
    physician_id: int
    physician: str
    indicator: str
    sentence: str


def flags_of(selection: Selection, physicians: list[Row], funnels: list[Funnel]) -> list[Flag]:
    return [flag for row in physicians for flag in _flags(selection, row, funnels)]


def _flags(selection: Selection, row: Row, funnels: list[Funnel]) -> Iterator[Flag]:
    assert row.id is not None
    for key, figure in row.figures.items():
        if figure.is_below and selection.indicators[key].primary:
            yield Flag(row.id, row.name, key, _below_target(figure))
    for funnel in funnels:
        for point in funnel.points:
            if point.id == row.id and point.flagged:
                sentence = (
                    f"{funnel.label} is below the 99.8% funnel limit: {point.observed:,.0f} "
                    f"{_FINDINGS[funnel.key]} {point.n:,} procedures, against "
                    f"{point.expected:,.0f} expected for such patients."
                )
                firm = point.n >= selection.profile.fewest_for_firm_verdict
                yield Flag(row.id, row.name, funnel.key, sentence + _provisional(not firm))


def _below_target(figure: Figure) -> str:
    unit = " minutes" if figure.unit == "minutes" else ""
    also = ", and below the minimum too" if figure.verdict == Verdict.BELOW_MINIMUM else ""
    pending = ""
    if figure.pending_range:
        pending = (
            f" That leaves out {figure.pending:,} awaiting pathology; "
            f"with them it will be {figure.pending_range_text}."
        )
    return (
        f"{figure.label} is {figure.text}{unit} ({figure.interval_text}, {figure.n:,} procedures), "
        f"below the target of {figure.target_text}{also}."
        f"{pending}{_provisional(figure.provisional)}"
    )


def _provisional(provisional: bool) -> str:
    return " This is provisional until there are more procedures." if provisional else ""


def flagging(selection: Selection) -> list[str]:
    """The keys of the indicators that a physician can be flagged on."""
    return ["ppc", *(key for key, each in selection.indicators.items() if each.primary)]


def judged(selection: Selection, physicians: list[Row]) -> int:
    """How many physicians have enough procedures to have been flagged at all."""
    keys, fewest = flagging(selection), selection.profile.fewest_for_verdict
    return sum(any(row.figures[key].n >= fewest for key in keys) for row in physicians)
