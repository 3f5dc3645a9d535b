"""More routes of urls.py."""

from django.urls import URLPattern, path

from colonoq_web.dashboards.audit_pages import physician, report_card

urlpatterns: list[URLPattern] = [
    path("physicians/<int:physician_id>/", physician.physician, name="physician"),
    path("physicians/<int:physician_id>/report.pdf", report_card.physician, name="physician-card"),
    path("sites/<int:site_id>/report.pdf", report_card.site, name="site-card"),
]
