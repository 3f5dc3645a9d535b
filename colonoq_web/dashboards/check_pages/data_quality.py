"""What is missing from the procedures, with a link to each fix."""

from django.http import HttpResponse
from django.urls import reverse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.gaps import count_gaps, gaps
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    filtered,
    procedures_link,
)
from colonoq_web.dashboards.common.tables import (
    Cell,
    render_with_tables,
    simple_table,
)
from colonoq_web.procedures.models import Video


@page(Right.VIEW)
@filtered
def data_quality(request: FilteredRequest) -> HttpResponse:
    selection = request.selection
    counts = count_gaps(selection)
    found = [
        (gap.label, counts[key], gap.effect, gap.fix, procedures_link(selection, gap=key))
        for key, gap in gaps(selection).items()
    ]
    waiting = Video.objects.visible_to(request.user).filter(procedure=None)
    if selection.site:
        waiting = waiting.filter(site=selection.site)
    effect = "They belong to no procedure, whatever the period."
    found.append(("Videos waiting", waiting.count(), effect, "Assign them", reverse("videos")))
    rows = [
        [label, count, effect, Cell(fix, url) if count else None]
        for label, count, effect, fix, url in found
    ]
    table = simple_table("gaps", "Gaps", ("Gap", "How many", "Effect", "Fix"), rows)
    largest = max(found, key=lambda gap: gap[1])
    context = {
        "procedures": len(selection.columns),
        "open_gaps": sum(bool(gap[1]) for gap in found),
        "largest": {"label": largest[0], "count": largest[1]},
    }
    return render_with_tables(request, "audit/data_quality.html", context, [table])
