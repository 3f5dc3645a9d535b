"""More routes of urls.py."""

from django.urls import URLPattern, path

from colonoq_web.dashboards.waiting_pages import disputes

urlpatterns: list[URLPattern] = [
    path("procedures/<int:procedure_id>/dispute/", disputes.new_dispute, name="new-dispute"),
    path("disputes/", disputes.listing, name="disputes"),
    path("disputes/<int:dispute_id>/", disputes.dispute, name="dispute"),
    path("disputes/<int:dispute_id>/withdraw/", disputes.withdraw, name="withdraw-dispute"),
]
