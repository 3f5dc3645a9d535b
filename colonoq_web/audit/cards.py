"""All that is said of one physician or one site, on its page and on its report card."""

from dataclasses import dataclass

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import Assessment, Flag, assess, flags_in
from colonoq_web.audit.figures import Row, empty_row, figures_of
from colonoq_web.audit.funnels import Funnel, funnels_of
from colonoq_web.audit.peers import Peers, standing_of
from colonoq_web.audit.selection import Selection


@dataclass(frozen=True)
class Card:
    row: Row
    physicians: list[Row]  # a site's; on a physician's card, that physician alone
    funnels: list[Funnel]  # likewise
    assessments: list[Assessment]  # likewise
    peers: dict[str, Peers]

    @property
    def flags(self) -> list[Flag]:
        return flags_in(self.assessments)


def physician_card(selection: Selection) -> Card:
    assert selection.physician is not None
    rows = figures_of(selection).physicians or [empty_row(selection, selection.physician)]
    may_compare = Right.COMPARE in selection.user.rights
    standing = standing_of(selection, selection.physician, may_compare=may_compare)
    assessments = assess(selection, rows, standing.funnels)
    return Card(rows[0], rows, standing.funnels, assessments, standing.peers)


def site_card(selection: Selection) -> Card:
    assert selection.site is not None
    figures, funnels = figures_of(selection), funnels_of(selection)
    row = figures.sites[0] if figures.sites else empty_row(selection, selection.site)
    assessments = assess(selection, figures.physicians, funnels)
    return Card(row, figures.physicians, funnels, assessments, {})
