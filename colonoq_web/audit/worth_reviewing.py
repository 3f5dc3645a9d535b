"""The few recordings that a manager and a physician would learn most from watching together."""

import numpy as np
from django.db.models import Q

from colonoq_web.audit.selection import Selection, counted_in
from colonoq_web.procedures.models import Procedure

# The indicator that a procedure must count in, the order, how many, and why.
_PICKS = (
    ("q_offline", "score__q_offline", 2, "Among the lowest in Q_offline"),
    ("mean_q", "score__mean_q", 2, "Among the poorest views"),
    ("video_withdrawal_min", "score__withdrawal_s", 1, "A short withdrawal that found no polyp"),
    ("mean_q", "-score__mean_q", 1, "One of the best views, for contrast"),
)


def worth_reviewing(selection: Selection) -> list[tuple[Procedure, str]]:
    reasons: dict[int, str] = {}
    for key, order, count, reason in _PICKS:
        fresh = counted_in(selection.columns, selection.indicators[key]).where(~Q(pk__in=reasons))
        values = -fresh[order[1:]] if order.startswith("-") else fresh[order]
        first = fresh["pk"][np.lexsort((-fresh["performed_on"], values))[:count]]
        reasons |= dict.fromkeys(map(int, first), reason)
    scored = selection.procedures().filter(score__isnull=False).select_related("score", "site")
    found = scored.in_bulk(reasons)
    return [(found[pk], reason) for pk, reason in reasons.items() if pk in found]
