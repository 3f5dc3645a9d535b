"""An indicator's figure, and how it stands against its guideline."""

from collections.abc import Mapping
from dataclasses import dataclass

from django.db import models

from colonoq_web.audit.indicators import Indicator, display_place
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import (
    Estimate,
    Sums,
    below_beyond_chance,
    estimate,
    rare_misses_may_be_chance,
)
from colonoq_web.audit.tallies import MOST_UNKNOWN_SHARE, Tally


class Verdict(models.TextChoices):
    MEETS = "meets_target", "Meets target"
    UNCERTAIN = "consistent_with_target", "Consistent with target"
    MEETS_MINIMUM = "meets_minimum", "Meets the minimum"
    AROUND_MINIMUM = "consistent_with_minimum", "Consistent with the minimum"
    BELOW_TARGET = "below_target", "Below target"
    BELOW_MINIMUM = "below_minimum", "Below minimum"
    ABOVE_TARGET = "above_target", "Above target"  # of a local measure where lower is better
    TOO_MUCH_UNKNOWN = "too_much_unknown", "Too much is unknown"
    AWAITING_PATHOLOGY = "awaiting_pathology", "Awaiting pathology"
    TOO_FEW = "too_few", "Too few to judge"
    NOT_RECORDED = "not_recorded", "Not recorded"


_LABELS = dict(Verdict.choices)
_FAILING = (Verdict.BELOW_TARGET, Verdict.BELOW_MINIMUM, Verdict.ABOVE_TARGET)
_UNDECIDED = (Verdict.TOO_MUCH_UNKNOWN, Verdict.AWAITING_PATHOLOGY)
_WITHHELD = (None, Verdict.TOO_FEW, Verdict.NOT_RECORDED, *_UNDECIDED)


@dataclass(slots=True, unsafe_hash=True)  # Never changed, but too many are made to freeze each.
class Figure:
    """Complete in itself, so that a signed-off audit reads the same whatever changes later."""

    key: str
    label: str
    unit: str
    value: float | None  # this and its interval are of the n procedures whose outcome is known
    low: float | None
    high: float | None
    n: int
    minimum: float | None = None
    target: float | None = None
    verdict: str | None = None  # None where the guideline sets no target
    provisional: bool = False
    # Eligible, but not in n. None in a signed-off audit that did not count them.
    unknown: int | None = None
    pending: int = 0  # those of the unknown that await pathology
    # With those counted as all misses, and as all hits.
    unknown_range: tuple[float, float] | None = None
    pending_range: tuple[float, float] | None = None
    # Procedures at a site that never records it, or had not begun to record a local measure.
    unrecorded: int = 0
    local: bool = False
    higher_is_better: bool = True

    @property
    def fails(self) -> bool:
        """Whether it is on the wrong side of its target, or of its minimum if it has one."""
        return self.verdict in _FAILING

    @property
    def wrong_side(self) -> str:
        return "below" if self.higher_is_better else "above"

    @property
    def is_judged(self) -> bool:
        return self.verdict not in _WITHHELD

    @property
    def is_undecided(self) -> bool:
        """Whether what is unknown could put it on either side of the line."""
        return self.verdict in _UNDECIDED

    @property
    def eligible(self) -> int:
        return self.n + (self.unknown or 0)

    @property
    def known_share(self) -> float | None:
        return self.n / self.eligible if self.eligible else None

    @property
    def shown_range(self) -> tuple[float, float] | None:
        """What stands in place of a value that rests on too little of its procedures."""
        if self.unknown_range is None:
            return None
        unsettled = self.verdict in _UNDECIDED or (self.known_share or 0) < 1 - MOST_UNKNOWN_SHARE
        return self.unknown_range if unsettled else None

    @property
    def worst_and_best(self) -> tuple[float, float] | None:
        """`unknown_range`, which is from low to high, by direction."""
        ends = self.unknown_range
        return ends if self.higher_is_better or not ends else (ends[1], ends[0])

    @property
    def point(self) -> float | None:
        """The value, if a chart may draw it as one."""
        return None if self.shown_range else self.value

    @property
    def verdict_text(self) -> str:
        if self.verdict is None:
            return ""
        return f"{_LABELS[self.verdict]}{' (provisional)' if self.provisional else ''}"

    @property
    def shows_verdict(self) -> bool:
        """Not that there are too few of something that was never done."""
        return bool(self.n or self.verdict != Verdict.TOO_FEW)

    def text_of(self, number: float | None) -> str:
        if number is None:
            return "\N{EN DASH}"
        if self.local and (0 < number < 0.01 or 0.999 < number < 1):
            return f"{number:.2%}"  # or a rare event would read as none
        return f"{number:.1%}" if self.unit == "%" else f"{number:.2f}"

    def range_text(self, ends: tuple[float, float]) -> str:
        """A count has no upper bound, so its best case is only a supposition."""
        low, high = map(self.text_of, ends)
        return f"{low} to {high}" if self.unit == "%" else f"{low} or more"

    @property
    def text(self) -> str:
        return self.range_text(ends) if (ends := self.shown_range) else self.text_of(self.value)

    @property
    def interval_text(self) -> str:
        if self.low is None:
            return "no interval"
        return f"{self.text_of(self.low)} to {self.text_of(self.high)}"

    @property
    def spread_text(self) -> str:
        """What goes beside `text`."""
        if not self.n:
            return ""
        return f"{self.text_of(self.value)} where known" if self.shown_range else self.interval_text

    @property
    def brief_spread_text(self) -> str:
        """Where there is little room. A rate of the known alone runs low while pathology waits."""
        if not self.shown_range:
            return self.spread_text
        return "worst to best case" if self.unit == "%" else "worst case"

    @property
    def cell_spread_text(self) -> str:
        """Briefer still, for a scorecard's cell."""
        return self.brief_spread_text.replace("% to ", " to ").replace(" to ", "\N{EN DASH}")

    @property
    def n_text(self) -> str:
        if not self.unknown:
            return f"{self.n:,}"
        return f"{self.n:,} of {self.eligible:,} ({100 * self.n // self.eligible}% known)"

    @property
    def remarks(self) -> list[str]:
        """On the procedures that are not in n."""
        said = [f"{self.pending:,} awaiting pathology"] if self.pending else []
        if self.unknown_range and not self.shown_range and self.unit == "%":
            said.append(f"with the rest: {self.range_text(self.unknown_range)}")
        elif self.pending_range and not self.unknown_range:
            said.append(f"with them: {self.range_text(self.pending_range)}")
        if self.unrecorded and self.verdict != Verdict.NOT_RECORDED:
            where = "before their site recorded" if self.local else "at sites that do not record"
            said.append(f"{self.unrecorded:,} {where} it")
        if self.verdict == Verdict.UNCERTAIN and self._interval_misses_target:
            said.append("too few events to rule out chance")
        return said

    @property
    def _interval_misses_target(self) -> bool:
        if not self.local or self.target is None or self.low is None or self.high is None:
            return False
        return self.high < self.target if self.higher_is_better else self.low > self.target

    def number_text(self, number: float) -> str:
        """A guideline's number, or a rounded one, with no digit that it does not have."""
        return f"{100 * number:g}%" if self.unit == "%" else f"{number:g}"

    def level_text(self, level: float) -> str:
        return f"{self.number_text(level)} {self.unit.strip('%')}".strip()

    @property
    def target_text(self) -> str:
        if self.target is None:
            return ""
        if self.target and not self.higher_is_better:
            return f"at most {self.level_text(self.target)}"
        minimum = "" if self.minimum is None else f" (minimum {self.level_text(self.minimum)})"
        return self.level_text(self.target) + minimum

    @property
    def brief_target_text(self) -> str:
        return self.target_text.replace("minutes", "min")

    @property
    def floor_text(self) -> str:
        """The line that flags."""
        if self.minimum is not None:
            return f"the minimum of {self.level_text(self.minimum)}"
        return "" if self.target is None else f"the target of {self.level_text(self.target)}"


def in_display_order(figures: Mapping[str, Figure]) -> dict[str, Figure]:
    """For stored figures, since PostgreSQL keeps no order of keys."""
    return dict(sorted(figures.items(), key=lambda item: display_place(item[0], item[1].label)))


def plain_figure(indicator: Indicator, tally: Tally) -> Figure:
    """Without a guideline's verdict, for a subset of procedures that no guideline speaks of."""
    return _figure(indicator, tally)


def levels_of(selection: Selection, indicator: Indicator) -> tuple[float | None, float] | None:
    """Its minimum, if any, and its target."""
    if indicator.local_target is not None:
        return None, indicator.local_target
    return selection.targets.get(indicator.target_kind or "")


def judged_figure(selection: Selection, indicator: Indicator, tally: Tally) -> Figure:
    if (levels := levels_of(selection, indicator)) is None:
        return _figure(indicator, tally)
    minimum, target = levels
    lowest, highest = indicator.bounds(tally)
    fewest = selection.profile.fewest_for_verdict
    if indicator.higher_is_better:
        verdict = _verdict(indicator, lowest, highest, minimum, target, fewest)
    else:  # At most 1% with a complication is at least 99% without.
        verdict = _verdict(indicator, highest.misses, lowest.misses, None, 1 - target, fewest)
        verdict = Verdict.ABOVE_TARGET if verdict in _FAILING else verdict
    if tally.is_unrecorded:
        if not (indicator.bounded_by_polyps and verdict in _FAILING):
            verdict = Verdict.NOT_RECORDED
    elif verdict == Verdict.TOO_MUCH_UNKNOWN and tally.pending == tally.unknown.n:
        verdict = Verdict.AWAITING_PATHOLOGY
    elif verdict == Verdict.TOO_FEW and tally.eligible >= fewest:  # a mean, of too few known
        usual = indicator.seldom_known or tally.mostly_known
        verdict = verdict if usual else Verdict.TOO_MUCH_UNKNOWN
    few = highest.n < selection.profile.fewest_for_firm_verdict
    return _figure(indicator, tally, minimum, target, verdict, few and verdict not in _WITHHELD)


def _figure(
    indicator: Indicator,
    tally: Tally,
    minimum: float | None = None,
    target: float | None = None,
    verdict: Verdict | None = None,
    provisional: bool = False,
) -> Figure:
    known, unknown, pending = tally.known, tally.unknown.n, tally.pending
    unknown_range = pending_range = None
    if tally.is_unrecorded:
        found, unknown, pending, verdict = Estimate(), 0, 0, verdict or Verdict.NOT_RECORDED
    else:
        found = estimate(indicator.kind, known, indicator.most)
    # Where it is not recorded, only the polyps found can have made it fail.
    if (unknown or (verdict in _FAILING and not found.n)) and indicator.kind != "mean":
        unknown_range = known.total / tally.eligible, tally.at_best.mean
    if pending and indicator.kind == "rate":
        everyone = known.n + pending
        pending_range = known.total / everyone, (known.total + pending) / everyone
    return Figure(
        indicator.key,
        indicator.label,
        indicator.unit,
        found.value,
        found.low,
        found.high,
        found.n,
        minimum,
        target,
        verdict and str(verdict),
        provisional,
        unknown,
        pending,
        unknown_range,
        pending_range,
        tally.unrecorded + tally.unasked,
        indicator.local,
        indicator.higher_is_better,
    )


def _verdict(
    indicator: Indicator, worst: Sums, best: Sums, minimum: float | None, target: float, fewest: int
) -> Verdict:
    """It holds whatever the unknown outcomes are: "below" at best, and anything kinder at worst."""
    floor = target if minimum is None else minimum
    below = Verdict.BELOW_TARGET if minimum is None else Verdict.BELOW_MINIMUM
    if best.n < fewest:
        return below if below_beyond_chance(indicator.kind, best, floor) else Verdict.TOO_FEW
    low, high = _ends(estimate(indicator.kind, worst, indicator.most))
    if high < floor:
        if indicator.local and rare_misses_may_be_chance(worst, floor):
            return Verdict.UNCERTAIN
        _, highest = _ends(estimate(indicator.kind, best, indicator.most))
        by_chance = indicator.local and rare_misses_may_be_chance(best, floor)
        return below if highest < floor and not by_chance else Verdict.TOO_MUCH_UNKNOWN
    if high >= target:
        every_time = indicator.kind == "rate" and target == 1  # No interval lies above that.
        return Verdict.MEETS if low >= target or every_time else Verdict.UNCERTAIN
    return Verdict.MEETS_MINIMUM if low >= floor else Verdict.AROUND_MINIMUM


def _ends(found: Estimate) -> tuple[float, float]:
    assert found.low is not None and found.high is not None  # noqa: PT018
    return found.low, found.high
