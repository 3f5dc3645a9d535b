from django.urls import path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from colonoq_web.api import fhir, figures, mucosa, procedures, tus, videos

_ONE = "procedures/<int:procedure_id>/"

app_name = "api"
urlpatterns = [
    path("procedures/", procedures.ProcedureList.as_view(), name="procedures"),
    path(_ONE, procedures.ProcedureDetail.as_view(), name="procedure"),
    path(_ONE + "retry/", procedures.ProcedureRetry.as_view(), name="retry"),
    path(_ONE + "timeline/", procedures.ProcedureTimeline.as_view(), name="timeline"),
    path(_ONE + "fhir/", fhir.ProcedureBundle.as_view(), name="fhir"),
    path(_ONE + "marks/", videos.MarkList.as_view(), name="marks"),
    path(_ONE + "marks/<int:mark_id>/", videos.MarkDetail.as_view(), name="mark"),
    path(_ONE + "withdrawal-length/", videos.LengthDecision.as_view(), name="withdrawal-length"),
    path(_ONE + "videos/", videos.VideoList.as_view(), name="videos"),
    path(_ONE + "videos/order/", videos.VideoOrder.as_view(), name="video-order"),
    path(_ONE + "videos/<int:video_id>/", videos.VideoDetail.as_view(), name="video"),
    path("uploads/", tus.UploadList.as_view(), name="uploads"),
    path("uploads/<uuid:upload_id>/", tus.UploadDetail.as_view(), name="upload"),
    path("physicians/", figures.PhysicianFigures.as_view(), name="physicians"),
    path("sites/", figures.SiteFigures.as_view(), name="sites"),
    path("comparison/", figures.ComparisonChart.as_view(), name="comparison"),
    path("fhir/code-system/", fhir.CodeSystem.as_view(), name="fhir-code-system"),
    *mucosa.urlpatterns,
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", SpectacularSwaggerSplitView.as_view(url_name="api:schema"), name="docs"),
]
