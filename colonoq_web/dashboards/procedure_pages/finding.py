from typing import Any

from django.db.models import Q
from django.shortcuts import get_object_or_404

from colonoq_web.dashboards.access import SignedInRequest
from colonoq_web.procedures.models import Procedure, Video
from colonoq_web.uploads.models import Upload


def procedure_or_404(request: SignedInRequest, procedure_id: int) -> Procedure:
    visible = Procedure.objects.visible_to(request.user)
    return get_object_or_404(visible.select_related("site", "physician", "score"), pk=procedure_id)


def video_or_404(request: SignedInRequest, video_id: int) -> Video:
    return get_object_or_404(Video.objects.visible_to(request.user), pk=video_id)


def unfinished_uploads(request: SignedInRequest, which: Q) -> dict[str, Any]:
    """Any can be discarded. One's own goes on from where it stopped if its file is dropped in."""
    visible = Upload.objects.visible_to(request.user).filter(which, video=None)
    uploads = list(visible.select_related("site", "user", "procedure").order_by("started_at"))
    resumable = [
        {
            "url": upload.get_absolute_url(),
            "name": upload.name,
            "resume_key": upload.resume_key,
            "target": {"procedure": str(upload.procedure_id)}
            if upload.procedure_id
            else {"site": upload.site.name},
        }
        for upload in uploads
        if upload.user == request.user
    ]
    return {"uploads": uploads, "resumable": resumable}
