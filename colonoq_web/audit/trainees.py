"""Trainees and their learning curves. A trainee gets no verdict and no flag.

Their procedures count for the attending physician everywhere else. Here they are numbered from the
first that the reader may see, so that no period or site changes a procedure's number.
"""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
from django.db.models import Q
from django.utils.crypto import salted_hmac

from colonoq_web.accounts.names import loose_key
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns, Indices, Mask
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.tallies import Tally, as_tallies, distinct
from colonoq_web.audit.verdicts import Figure, levels_of, plain_figure
from colonoq_web.importing.cells.values import names_no_one
from colonoq_web.procedures.directory import TITLES
from colonoq_web.procedures.models import Physician

WINDOWS = (50, 20, 100)  # in procedures; the first is the default
# A curve of fewer than this would only jump between 0% and 100%.
_FEWEST_FOR_A_POINT = 10
_MOST_POINTS = 120


@dataclass(frozen=True)
class Stretch:
    """Some of a trainee's procedures in a row, by their numbers from 1."""

    first: int
    last: int

    @classmethod
    def ending(cls, last: int, length: int) -> "Stretch":
        return cls(max(last - length + 1, 1), last)

    def __str__(self) -> str:
        return f"{self.first:,} to {self.last:,}" if self.first < self.last else f"{self.last:,}"


@dataclass(frozen=True)
class Trainee:
    key: str  # for addresses, which end up in logs, and so get no name
    spellings: list[str]  # the most usual first
    procedures: Columns  # all of theirs, in order
    selected: Indices  # the numbers of those within the filters

    @property
    def name(self) -> str:
        return self.spellings[0]

    def during(self, stretch: Stretch) -> Columns:
        places = np.arange(len(self.procedures))
        return self.procedures.take(places[stretch.first - 1 : stretch.last])

    def day_of(self, number: int) -> date:
        return date.fromordinal(int(self.procedures["performed_on"][number - 1]))

    def latest(self, length: int) -> Stretch:
        return Stretch.ending(int(self.selected[-1]), length)

    def rolling(self, length: int) -> list[Stretch]:
        """Each ends with a selected procedure, and may begin before the selection does."""
        ends = self.selected[self.selected >= min(_FEWEST_FOR_A_POINT, self.selected[-1])].tolist()
        step = -(-len(ends) // _MOST_POINTS)
        return [Stretch.ending(end, length) for end in reversed(ends[::-step])]

    def in_turn(self, length: int) -> list[Stretch]:
        """1 to 50, 51 to 100 and so on: those with a selected procedure, up to the last such."""
        starts = (np.unique((self.selected - 1) // length) * length).tolist()
        return [Stretch(start + 1, min(start + length, int(self.selected[-1]))) for start in starts]


class Training:
    """For a reader who may compare physicians: a trainee's curve is of several physicians' work."""

    def __init__(self, selection: Selection) -> None:
        user = selection.user
        user.require(Right.COMPARE)
        # Made anew, since a filter that leaves out trainees' procedures has no sense here.
        self.unfiltered = Selection(user, profile=selection.profile, mirror=selection.mirror)
        days = {"first_day": selection.first_day, "last_day": selection.last_day}
        self.selection = replace(self.unfiltered, site=selection.site, **days)  # type: ignore[arg-type]

    @cached_property
    def trainees(self) -> list[Trainee]:
        """By name, with those who have no procedure within the filters."""
        procedures = self.unfiltered.listed.where(~Q(trainee=""))
        procedures = procedures.take(np.argsort(procedures["performed_on"], kind="stable"))
        texts, spelling = procedures.labels("trainee")
        uses, selected = np.bincount(spelling), procedures.matching(self.selection.filters)
        people: dict[str, list[int]] = {}
        for place in np.argsort(-uses, kind="stable").tolist():
            if not names_no_one(texts[place]):
                people.setdefault(_person(texts[place]), []).append(place)
        found = []
        for person, places in sorted(people.items()):
            own: Mask = np.logical_or.reduce([spelling == each for each in places])
            key = salted_hmac(__name__, person, algorithm="sha256").hexdigest()[:16]
            spellings = list(dict.fromkeys(" ".join(texts[each].split()) for each in places))
            numbers = np.flatnonzero(selected[own]) + 1
            found.append(Trainee(key, spellings, procedures.where(own), numbers))
        return found

    def trainee(self, key: str) -> Trainee | None:
        return next((each for each in self.trainees if each.key == key), None)

    def attendings(self, procedures: Columns) -> list[tuple[int, str, int]]:
        """The id, name and number of procedures of each, the most usual first."""
        ids, places = distinct(procedures["physician"])
        counts = Counter(dict(zip(ids, np.bincount(places).tolist(), strict=True)))
        return [(pk, self._physicians.get(pk, ""), n) for pk, n in counts.most_common()]

    @cached_property
    def _physicians(self) -> dict[int, str]:
        return dict(Physician.objects.visible_to(self.selection.user).values_list("pk", "name"))

    def figures(self, trainee: Trainee, key: str, stretches: list[Stretch]) -> list[Figure]:
        indicator, procedures = self.selection.indicators[key], trainee.procedures
        each_alone = indicator.of(procedures).sums_in(np.arange(len(procedures)), len(procedures))
        sums = np.stack([each_alone[each.first - 1 : each.last].sum(axis=0) for each in stretches])
        return [self._figure(indicator, tally) for tally in as_tallies(sums)]

    def latest_figures(self, trainees: list[Trainee], key: str, length: int) -> list[Figure]:
        """For many at once."""
        indicator = self.selection.indicators[key]
        ids = [each.during(each.latest(length))["pk"] for each in trainees]
        everyone = self.unfiltered.listed
        procedures = everyone.take(np.searchsorted(everyone["pk"], np.concatenate(ids)))
        who = np.repeat(np.arange(len(ids)), [*map(len, ids)])
        tallies = as_tallies(indicator.of(procedures).sums_in(who, len(ids)))
        return [self._figure(indicator, tally) for tally in tallies]

    def _figure(self, indicator: Indicator, tally: Tally) -> Figure:
        """With the target to aim for, which is that of independent practice, and no verdict."""
        minimum, target = levels_of(self.selection, indicator) or (None, None)
        return replace(plain_figure(indicator, tally), minimum=minimum, target=target)


def _person(name: str) -> str:
    """What spellings share that differ in letter case, spacing, punctuation or a title."""
    said = loose_key(name.replace(",", " ")).split()
    return "".join([word for word in said if word not in TITLES] or said)
