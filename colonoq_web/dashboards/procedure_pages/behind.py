"""The figure that a list of procedures was reached from, and each procedure's part in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Q

from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns, Mask
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure, judged_figure, plain_figure
from colonoq_web.procedures.models import Procedure

_AN_ADENOMA = ("Adenoma found", "No adenoma")
# For a rate's hits, and its misses.
_OUTCOMES = {
    "adr": _AN_ADENOMA,
    "adr_positive_test": _AN_ADENOMA,
    "serrated_rate": ("Serrated lesion found", "No serrated lesion"),
    "pdr": ("Polyp found", "No polyp"),
    "cecal_intubation": ("Cecum reached", "Cecum not reached"),
    "adequate_preparation": ("Adequate", "Not adequate"),
    "video_share": ("Has a video", "No video"),
}
_COUNTED = {"ppc": "polyp", "apc": "adenoma"}


@dataclass(frozen=True)
class Share:
    """Some of the procedures behind a figure, and the address's parameters that list them."""

    label: str
    parameters: dict[str, str]
    among: Mask


def figure_over(indicator: Indicator, procedures: Columns, judged_by: Selection | None) -> Figure:
    tally = indicator.of(procedures).tally()
    return (
        judged_figure(judged_by, indicator, tally) if judged_by else plain_figure(indicator, tally)
    )


def shares_of(indicator: Indicator, procedures: Columns) -> list[Share]:
    """The counted, the unknown and those left out are all the procedures, each once."""
    outcomes, key = indicator.of(procedures), indicator.key
    counted, values = outcomes.known
    shares = [Share("Counted", {"counted_in": key}, counted)]
    if indicator.kind == "rate":
        hit, miss = _OUTCOMES.get(key, ("Yes", "No"))
        shares += [
            Share(hit, {"counted_in": key, "outcome": "yes"}, counted & (values > 0)),
            Share(miss, {"counted_in": key, "outcome": "no"}, counted & (values == 0)),
        ]
    return [
        *shares,
        Share("Unknown", {"unknown_in": key}, outcomes.unknown),
        Share("Left out", {"left_out_of": key}, ~(counted | outcomes.unknown)),
    ]


def parts_in(
    selection: Selection, indicator: Indicator, shown: Sequence[Procedure]
) -> dict[int, dict[str, Any]]:
    """By id: what each adds to the figure, or why it adds nothing."""
    ids = [each.pk for each in shown]
    listed = selection.listed.where(Q(pk__in=ids))
    counted, values = indicator.of(listed).known
    parts = {
        int(pk): _in_words(indicator, value)
        for pk, value in zip(listed["pk"][counted], values[counted].tolist(), strict=True)
    }
    if others := [pk for pk in ids if pk not in parts]:
        reasons = selection.procedures().filter(pk__in=others).values_list("pk", indicator.reason())
        parts |= {pk: {"text": why} for pk, why in reasons}
    return parts


def _in_words(indicator: Indicator, value: float) -> dict[str, Any]:
    if indicator.kind == "rate":
        text = _OUTCOMES.get(indicator.key, ("Yes", "No"))[not value]
        return {"text": text, "stressed": bool(value)}
    if noun := _COUNTED.get(indicator.key):
        return {"text": f"{value:.0f} {noun}{'s' * (value != 1)}", "stressed": bool(value)}
    return {"text": f"{value:.2f} {indicator.unit}".strip()}
