"""More routes of urls.py."""

from django.urls import URLPattern, path

from colonoq_web.dashboards.audit_pages import follow_ups, signoff

urlpatterns: list[URLPattern] = [
    path("audits/", signoff.audits, name="audits"),
    path("audits/<int:audit_id>/", signoff.audit, name="audit"),
    path("audits/<int:audit_id>/flags/<int:flag>/", follow_ups.follow_up, name="follow-up"),
    path("follow-ups/", follow_ups.follow_ups, name="follow-ups"),
]
