"""The pages' figures are plain dictionaries, so it is here that Plotly validates them."""

import json
import re
from datetime import date

import plotly.graph_objects as go
import pytest
from django.urls import reverse

from colonoq_web.analysis import worker
from colonoq_web.analysis.models import JobKind, StoredModel
from colonoq_web.dashboards.common import charts
from tests.web import factories
from tests.web.marked_unit import marked_unit

MARKUP = "Dr <b>A</b> & co"


def figures_on(pages, url):
    """Each is validated, and has the one template."""
    text = pages.get(url).text
    figures = {}
    for name in re.findall(r'data-chart="([^"]+)"', text):
        figures[name] = json.loads(re.search(rf'<script id="{name}"[^>]*>(.*?)</script>', text)[1])
        go.Figure(figures[name])
        assert figures[name]["layout"]["template"] == charts.template()
    assert ("plotly.min.js" in text) == bool(figures), url
    return figures


@pytest.fixture
def unit():
    """With a flagged physician, a stand-in point, and a month whose outcomes are mostly unknown."""
    for number, name in enumerate((MARKUP, "Dr B", "Dr C")):
        for month in (1, 2):
            common = {"by": name, "performed_on": date(2026, month, 9)}
            factories.procedures(1 + 40 * number, polyps=1, adenomas=1, **common)
            factories.procedures(80, polyps=0, **common)
        for seconds in (10, 20):
            factories.procedure("G" * seconds, by=name, polyps=number, withdrawal_start_s=0)
    factories.procedures(30, by="Dr C", performed_on=date(2026, 3, 9))


def test_every_chart_of_the_audit_pages_is_valid(pages, unit):
    period = {"title": "Spring", "from": "2026-01-01", "to": "2026-06-30"}
    funnels = {"funnel-ppc", "funnel-adr"}
    expected = {
        "/": {"by-physician"},
        "/?by=site": {"by-site"},
        "/?x=q_offline&y=adr": {"by-physician", "by-fifth"},
        "/funnels/": funnels,
        pages.post("/audits/", period).url: {"funnel_ppc", "funnel_adr"},
        "/trends/": {"rolling", "by-month"},
        "/trends/?trend=q_offline": {"rolling", "by-month"},
        f"/physicians/{factories.physician('Dr C').pk}/": {"rolling"},
        f"/sites/{factories.site().pk}/": {"rolling"},
        "/indicators/": set(),
    }
    assert {url: set(figures_on(pages, url)) for url in expected} == expected


def test_every_chart_of_the_model_pages_is_valid(admin, pages, quick_fits):
    marked_unit(admin)
    worker.run_task_here(JobKind.FIT, {})
    url = reverse("model", args=[StoredModel.objects.get().name])
    assert len(figures_on(pages, url)) == 9
    assert len(figures_on(pages, f"{url}compare/")) == 1


def test_a_name_is_never_read_as_markup(pages, unit):
    for url in ("/", "/funnels/"):
        sent = json.dumps(figures_on(pages, url))
        assert ("Dr &lt;b&gt;A&lt;/b&gt; &amp; co" in sent, "<b>" in sent) == (True, False)


def test_the_packages_bundle_is_served_and_may_be_cached_but_nothing_beside_it(client):
    bundle = client.head("/static/plotly.min.js")
    assert (bundle.status_code, "public" in bundle["Cache-Control"]) == (200, True)
    again = client.get("/static/plotly.min.js", headers={"If-None-Match": bundle["ETag"]})
    assert again.status_code == 304
    assert client.get("/static/widgetbundle.js").status_code == 404


def test_the_bundle_is_kept_from_adding_a_style_sheet_that_the_policy_would_refuse(pages):
    assert charts.map_style_id()
    assert f'id="{charts.map_style_id()}"' in pages.get("/trends/").text
