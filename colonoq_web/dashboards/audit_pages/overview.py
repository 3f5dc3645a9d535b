from typing import Any

from django.http import HttpResponse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import assess, flagging, summary_of
from colonoq_web.audit.comparison import PAPERS_X, X_AXES, Y_AXES, comparison_of, fifths_of
from colonoq_web.audit.figures import figures_of
from colonoq_web.audit.funnels import funnels_of
from colonoq_web.audit.gaps import gaps
from colonoq_web.dashboards.access import page
from colonoq_web.dashboards.audit_pages import charts, figure_tables, sentences
from colonoq_web.dashboards.audit_pages.assessments import assessments_section, states_table
from colonoq_web.dashboards.filtering import FilteredRequest, choice, filtered, model_in_use
from colonoq_web.dashboards.links import link, procedures_link
from colonoq_web.dashboards.tables import Table, render_with_tables

_HEADLINE = ("adr", "adr_positive_test", "ppc", "q_offline", "video_share")


@page(Right.COMPARE)
@filtered
def overview(request: FilteredRequest) -> HttpResponse:
    selection = request.selection
    figures = figures_of(selection, [*_HEADLINE, *flagging(selection)])
    assessments = assess(selection, figures.physicians, funnels_of(selection))
    headline = {key: figures.total.figures[key] for key in _HEADLINE}
    if not headline["adr_positive_test"].eligible:
        del headline["adr_positive_test"]
    comparison, tables = _comparison_section(request)
    context = {
        "total": figures.total,
        "headline": [(each, selection.indicators[key].meaning) for key, each in headline.items()],
        "attention": summary_of(assessments),
        **assessments_section(assessments, selection),
        **comparison,
    }
    tables.append(states_table(assessments))
    return render_with_tables(request, "audit/overview.html", context, tables)


def _comparison_section(request: FilteredRequest) -> tuple[dict[str, Any], list[Table]]:
    selection = request.selection
    found = comparison_of(selection, choice(request, "x", X_AXES), choice(request, "y", Y_AXES))
    fifths = fifths_of(selection) if found.is_the_papers else []
    unmarked = selection.columns.matching(gaps(selection)["withdrawal"].condition)
    context = {
        "comparison": found,
        "x": found.x,
        "y": found.y,
        "x_options": [selection.indicators[key] for key in X_AXES],
        "y_options": [selection.indicators[key] for key in Y_AXES],
        "kept": {"x": found.x.key, "y": found.y.key},
        "other_version_url": link(selection, "home", x=None if found.is_the_papers else PAPERS_X),
        "correlation": sentences.correlation_sentence(found),
        "scatters": charts.scatter_charts(selection, found),
        "stands_in": any(point.stand_in for point in found.physicians),
        "fifths": charts.fifths_chart(selection, fifths),
        "fifths_sentence": sentences.fifths_sentence(fifths),
        "unmarked": int(unmarked.sum()),
        "unmarked_url": procedures_link(selection, gap="withdrawal"),
        "model": model_in_use(),
    }
    return context, [
        figure_tables.point_table(selection, "physician", found.physicians, found),
        figure_tables.point_table(selection, "site", found.sites, found),
        figure_tables.fifths_table(selection, fifths),
    ]
