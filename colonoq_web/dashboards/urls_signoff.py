"""More routes of urls.py."""

from django.urls import URLPattern, path

from colonoq_web.dashboards.audit_pages import follow_ups, signed_audit, signoff, signoff_pdf

urlpatterns: list[URLPattern] = [
    path("audits/", signoff.audits, name="audits"),
    path("audits/<int:audit_id>/", signed_audit.audit, name="audit"),
    path("audits/<int:audit_id>/report.pdf", signoff_pdf.committee_report, name="audit-pdf"),
    path("audits/<int:audit_id>/flags/<int:flag>/", follow_ups.follow_up, name="follow-up"),
    path("follow-ups/", follow_ups.follow_ups, name="follow-ups"),
]
