"""The Waiting page: how much waits of each kind, the first few of it, and the way to the rest."""

from typing import Any

import numpy as np
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.text import get_text_list

from colonoq_web.accounts import access_log
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting.material import awaits_first_fit
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.waiting_pages import diagnoses, jars
from colonoq_web.feedback.backlog import Backlog
from colonoq_web.importing.models import DeliveryState
from colonoq_web.procedures.models import Procedure

_FEW = 3


@page(Right.RECORD)
def waiting(request: SignedInRequest) -> HttpResponse:
    backlog = Backlog.of(request)
    order = np.argsort(backlog.withdrawals["performed_on"], kind="stable")
    oldest = backlog.withdrawals["pk"][order[:_FEW]].astype(int).tolist()
    procedures = Procedure.objects.visible_to(request.user).select_related("site", "physician")
    doubtful = backlog.doubtful_matches.select_related("site", "procedure").order_by("pk")[:_FEW]
    disputes = backlog.disputes.select_related("procedure__site", "physician").order_by("pk")[:_FEW]
    of_others = [each.procedure_id for each in doubtful] + [each.procedure_id for each in disputes]
    access_log.note_procedures([*oldest, *of_others])
    context = {
        "counts": backlog.counts,
        "enough_to_fit": Right.ADMINISTER in request.user.rights and awaits_first_fit(),
        "answer": _answer(backlog),
        "videos": backlog.videos.select_related("site").order_by("pk")[:_FEW],
        "disputes": disputes,
        "doubtful_matches": doubtful,
        "refused_files": backlog.refused_files.select_related("site").order_by("pk")[:_FEW],
        "withdrawals": procedures.filter(pk__in=oldest).order_by("performed_on", "pk"),
        **(_for_managers(backlog) if Right.MANAGE in request.user.rights else {}),
    }
    return render(request, "waiting/overview.html", context)


def _for_managers(backlog: Backlog) -> dict[str, Any]:
    queued = Q(source__deliveries__state=DeliveryState.QUEUED)
    deliveries = backlog.deliveries.annotate(in_line=Count("source__deliveries", filter=queued))
    reports = jars.oldest_first(backlog.reports)[:_FEW]
    return {
        "reports": [(each, jars.why_it_waits(each)) for each in reports],
        "diagnoses": diagnoses.described(backlog, diagnoses.most_frequent_first(backlog)[:_FEW]),
        "deliveries": deliveries.select_related("source").order_by("pk"),
        "quiet_sources": backlog.quiet_sources,
    }


def _answer(backlog: Backlog) -> str:
    kinds: list[Any] = backlog.in_words
    if not kinds:
        return "Nothing is waiting. Whatever ColonoQ cannot decide by itself will appear here."
    verb = "is" if backlog.total == 1 else "are"
    return f"{get_text_list(kinds, 'and')} {verb} waiting for someone to decide."
