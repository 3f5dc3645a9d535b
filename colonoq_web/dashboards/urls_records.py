"""More routes of urls.py."""

from django.urls import URLPattern, path

from colonoq_web.dashboards.procedure_pages import history

urlpatterns: list[URLPattern] = [
    path("procedures/<int:procedure_id>/corrections/", history.decide, name="decide-correction"),
    path("waiting/corrections/", history.waiting, name="waiting-corrections"),
]
