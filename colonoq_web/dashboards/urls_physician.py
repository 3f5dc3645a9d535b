"""More routes of urls.py."""

from django.urls import URLPattern, path

from colonoq_web.dashboards.audit_pages import report_card
from colonoq_web.dashboards.physician_pages import all_cards, card, results

urlpatterns: list[URLPattern] = [
    path("physicians/<int:physician_id>/", results.physician, name="physician"),
    path("physicians/<int:physician_id>/report.pdf", card.download, name="physician-card"),
    path("report-cards.zip", all_cards.download, name="all-cards"),
    path("sites/<int:site_id>/report.pdf", report_card.site, name="site-card"),
]
