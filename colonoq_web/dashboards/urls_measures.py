"""More routes of urls.py."""

from django.urls import path

from colonoq_web.dashboards import trainee_pages
from colonoq_web.dashboards.admin_pages import local_measures

urlpatterns = [
    path("trainees/", trainee_pages.trainees, name="trainees"),
    path("trainees/<slug:trainee_key>/", trainee_pages.trainee, name="trainee"),
    path("admin/measures/", local_measures.measures, name="measures"),
    path("admin/measures/new/", local_measures.edit_measure, name="new-measure"),
    path("admin/measures/<int:measure_id>/", local_measures.edit_measure, name="edit-measure"),
    path(
        "admin/measures/<int:measure_id>/delete/",
        local_measures.remove_measure,
        name="delete-measure",
    ),
]
