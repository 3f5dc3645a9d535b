from django.urls import path

from colonoq_web.dashboards.model_pages import comparison, detail, encoders, listing

_MODEL = "named/<name>/"

urlpatterns = [
    path("", listing.models, name="models"),
    path("fit/", listing.fit, name="fit-model"),
    path("import/", listing.import_model, name="import-model"),
    path("encoders/<int:encoder_id>/", encoders.encoder, name="encoder"),
    path("encoders/<int:encoder_id>/adopt/", encoders.adopt, name="adopt-encoder"),
    path("encoders/<int:encoder_id>/stop/", encoders.stop, name="stop-encoder"),
    path(_MODEL, detail.model, name="model"),
    path(_MODEL + "compare/", comparison.compare, name="compare-models"),
    path(_MODEL + "activate/", listing.activate, name="activate-model"),
    path(_MODEL + "export/", listing.export, name="export-model"),
    path(_MODEL + "clusters/<int:cluster>/", detail.name_cluster, name="name-cluster"),
]
