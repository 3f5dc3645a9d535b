"""The address of every route of the API, below /api/v1/."""

from django.urls import path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from colonoq_web.api import batch, fhir, figures, mucosa, procedures, tus, videos

_PROCEDURE = "procedures/<int:procedure_id>/"

app_name = "api"
urlpatterns = [
    path("procedures/", procedures.ProcedureList.as_view(), name="procedures"),
    path("procedures/batch/", batch.ProcedureBatch.as_view(), name="batch"),
    path(_PROCEDURE, procedures.ProcedureDetail.as_view(), name="procedure"),
    path(_PROCEDURE + "history/", procedures.ProcedureHistory.as_view(), name="history"),
    path(_PROCEDURE + "retry/", procedures.ProcedureRetry.as_view(), name="retry"),
    path(_PROCEDURE + "timeline/", procedures.ProcedureTimeline.as_view(), name="timeline"),
    path(_PROCEDURE + "fhir/", fhir.ProcedureBundle.as_view(), name="fhir"),
    path(_PROCEDURE + "marks/", videos.MarkList.as_view(), name="marks"),
    path(_PROCEDURE + "marks/<int:mark_id>/", videos.MarkDetail.as_view(), name="mark"),
    path(
        _PROCEDURE + "withdrawal-length/", videos.LengthDecision.as_view(), name="withdrawal-length"
    ),
    path(_PROCEDURE + "videos/", videos.VideoList.as_view(), name="videos"),
    path(_PROCEDURE + "videos/order/", videos.VideoOrder.as_view(), name="video-order"),
    path(_PROCEDURE + "videos/<int:video_id>/", videos.VideoDetail.as_view(), name="video"),
    path("concepts/", mucosa.Concepts.as_view(), name="concepts"),
    path(_PROCEDURE + "mucosa/", mucosa.Mucosa.as_view(), name="mucosa"),
    path(_PROCEDURE + "mucosa/frames/", mucosa.Frames.as_view(), name="frames"),
    path(_PROCEDURE + "polyp-suggestions/", mucosa.Suggestions.as_view(), name="polyp-suggestions"),
    path(
        _PROCEDURE + "polyp-suggestions/dismissals/", mucosa.Dismissals.as_view(), name="dismissals"
    ),
    path("uploads/", tus.UploadList.as_view(), name="uploads"),
    path("uploads/<uuid:upload_id>/", tus.UploadDetail.as_view(), name="upload"),
    path("physicians/", figures.PhysicianFigures.as_view(), name="physicians"),
    path("sites/", figures.SiteFigures.as_view(), name="sites"),
    path("comparison/", figures.ComparisonChart.as_view(), name="comparison"),
    path("fhir/code-system/", fhir.CodeSystem.as_view(), name="fhir-code-system"),
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", SpectacularSwaggerSplitView.as_view(url_name="api:schema"), name="docs"),
]
