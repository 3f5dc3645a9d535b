"""An indicator's figure, and how it stands against its guideline."""

from dataclasses import dataclass
from typing import Any

from django.db import models

from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import Estimate, Sums, estimate


class Verdict(models.TextChoices):
    MEETS = "meets_target", "Meets target"
    UNCERTAIN = "consistent_with_target", "Consistent with target"
    BELOW_TARGET = "below_target", "Below target"
    BELOW_MINIMUM = "below_minimum", "Below minimum"
    AWAITING_PATHOLOGY = "awaiting_pathology", "Awaiting pathology"
    TOO_FEW = "too_few", "Too few to judge"


_LABELS = dict(Verdict.choices)
_BELOW = (Verdict.BELOW_TARGET, Verdict.BELOW_MINIMUM)


@dataclass(frozen=True)
class Figure:
    """Complete in itself, so that a frozen audit reads the same whatever changes later."""

    key: str
    label: str
    unit: str
    value: float | None
    low: float | None
    high: float | None
    n: int
    minimum: float | None = None
    target: float | None = None
    verdict: str | None = None  # None where the guideline sets no target
    provisional: bool = False
    pending: int = 0  # procedures awaiting pathology, which are not in n
    # A rate with those counted as having no lesion, and as all having one.
    pending_range: tuple[float, float] | None = None

    @property
    def is_below(self) -> bool:
        return self.verdict in _BELOW

    @property
    def verdict_text(self) -> str:
        if self.verdict is None:
            return ""
        return f"{_LABELS[self.verdict]}{' (provisional)' if self.provisional else ''}"

    def text_of(self, number: float | None) -> str:
        if number is None:
            return "\N{EN DASH}"
        return f"{number:.1%}" if self.unit == "%" else f"{number:.2f}"

    @property
    def text(self) -> str:
        return self.text_of(self.value)

    @property
    def interval_text(self) -> str:
        if self.low is None:
            return "no interval"
        return f"{self.text_of(self.low)} to {self.text_of(self.high)}"

    @property
    def pending_range_text(self) -> str:
        return " to ".join(map(self.text_of, self.pending_range or ()))

    @property
    def target_text(self) -> str:
        def plain(number: float) -> str:
            return f"{100 * number:.4g}%" if self.unit == "%" else f"{number:g} {self.unit}".strip()

        if self.target is None:
            return ""
        minimum = "" if self.minimum is None else f" (minimum {plain(self.minimum)})"
        return plain(self.target) + minimum


def plain_figure(indicator: Indicator, sums: Sums) -> Figure:
    """Without a verdict, for a subset of procedures that no guideline speaks of."""
    found = estimate(indicator.kind, sums, indicator.most)
    return Figure(indicator.key, indicator.label, indicator.unit, **vars(found))


def judged_figure(
    selection: Selection, indicator: Indicator, sums: Sums, waiting: Sums | None
) -> Figure:
    """`waiting` is the best that the procedures awaiting pathology could add."""
    found, pending = estimate(indicator.kind, sums, indicator.most), waiting.n if waiting else 0
    fields: dict[str, Any] = vars(found) | {"pending": pending}
    if pending and indicator.kind == "rate":
        everyone = sums.n + pending
        fields["pending_range"] = (sums.total / everyone, (sums.total + pending) / everyone)
    if indicator.target_kind in selection.targets:
        minimum, target = selection.targets[indicator.target_kind]
        profile = selection.profile
        verdict = Verdict.TOO_FEW
        if sums.n >= profile.fewest_for_verdict:
            at_best = estimate(indicator.kind, sums + waiting, indicator.most) if waiting else found
            verdict = _verdict(found, at_best, minimum, target)
            fields["provisional"] = sums.n < profile.fewest_for_firm_verdict
        fields |= {"minimum": minimum, "target": target, "verdict": verdict.value}
    return Figure(indicator.key, indicator.label, indicator.unit, **fields)


def _verdict(found: Estimate, at_best: Estimate, minimum: float | None, target: float) -> Verdict:
    """Only procedures with polyps wait for pathology, so a slow laboratory lowers a rate.

    "Below" therefore has to hold even if all their polyps turn out to be lesions.
    """
    assert found.low is not None and found.high is not None and at_best.high is not None  # noqa: PT018
    if found.high >= target:
        return Verdict.MEETS if found.low >= target else Verdict.UNCERTAIN
    if at_best.high >= target:
        return Verdict.AWAITING_PATHOLOGY
    if minimum is not None and max(found.high, at_best.high) < minimum:
        return Verdict.BELOW_MINIMUM
    return Verdict.BELOW_TARGET
