"""The root of the addresses: the API, and the pages."""

from django.urls import include, path

urlpatterns = [
    path("api/v1/", include("colonoq_web.api.urls")),
    path("", include("colonoq_web.dashboards.urls")),
]

handler400 = "colonoq_web.dashboards.health.bad_request"
handler500 = "colonoq_web.dashboards.health.server_error"
