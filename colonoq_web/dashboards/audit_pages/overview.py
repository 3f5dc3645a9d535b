from itertools import groupby

from django.http import HttpResponse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import flagging, flags_of, judged
from colonoq_web.audit.comparison import X_AXES, Y_AXES, comparison_of, fifths_of
from colonoq_web.audit.figures import figures_of
from colonoq_web.audit.funnels import funnels_of
from colonoq_web.audit.gaps import count_gaps
from colonoq_web.dashboards.access import page
from colonoq_web.dashboards.audit_pages import charts, figure_tables, sentences
from colonoq_web.dashboards.filtering import FilteredRequest, choice, filtered, model_in_use
from colonoq_web.dashboards.links import link, procedures_link
from colonoq_web.dashboards.tables import render_with_tables

_HEADLINE = ("adr", "ppc", "q_offline", "video_share")


@page(Right.COMPARE)
@filtered
def overview(request: FilteredRequest) -> HttpResponse:
    selection = request.selection
    indicators = selection.indicators
    x, y = indicators[choice(request, "x", X_AXES)], indicators[choice(request, "y", Y_AXES)]
    figures = figures_of(selection, [*_HEADLINE, *flagging(selection)])
    flags = flags_of(selection, figures.physicians, funnels_of(selection))
    comparison, fifths = comparison_of(selection, x.key, y.key), fifths_of(selection)
    context = {
        "total": figures.total,
        "headline": [(figures.total.figures[key], indicators[key].meaning) for key in _HEADLINE],
        "attention": sentences.attention_sentence(
            flags,
            len(figures.physicians),
            judged(selection, figures.physicians),
            selection.profile.fewest_for_verdict,
        ),
        "flagged": [
            {"name": name, "url": link(selection, "physician", who), "flags": list(own)}
            for (who, name), own in groupby(flags, lambda flag: (flag.physician_id, flag.physician))
        ],
        "x": x,
        "y": y,
        "x_options": [indicators[key] for key in X_AXES],
        "y_options": [indicators[key] for key in Y_AXES],
        "kept": {"x": x.key, "y": y.key},
        "correlation": sentences.correlation_sentence(comparison, x.label, y.label),
        "scatters": charts.scatter_charts(selection, comparison, x, y),
        "fifths": charts.fifths_chart(selection, fifths),
        "fifths_sentence": sentences.fifths_sentence(fifths),
        "gaps": count_gaps(selection),
        "unmarked_url": procedures_link(selection, gap="withdrawal"),
        "model": model_in_use(),
    }
    tables = [
        figure_tables.point_table(selection, "physician", comparison.physicians, x, y),
        figure_tables.point_table(selection, "site", comparison.sites, x, y),
        figure_tables.fifths_table(selection, fifths),
    ]
    return render_with_tables(request, "audit/overview.html", context, tables)
