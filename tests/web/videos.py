"""Small real video files, and the real worker's code run on them in the test's own process."""

import tempfile
from functools import cache
from pathlib import Path

from django.core.files.uploadedfile import SimpleUploadedFile

from colonoq_web.analysis import attempts, worker
from colonoq_web.analysis.models import JobKind
from tests.recordings import tissue, write_video


@cache
def drawn_video(seed=0, seconds=2):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "drawn.mp4")
        return write_video(path, lambda t_s: tissue(t_s, seed=seed), seconds).read_bytes()


def send(api, procedure, content, name="video.mp4"):
    file = SimpleUploadedFile(name, content)
    return api.post(f"/api/v1/procedures/{procedure.pk}/videos/", {"file": file})


def work_off(kind=JobKind.ANALYSE):
    while job := attempts.claim_next(kind, "test"):
        worker.run(job)


def stored_files(settings):
    folders = (settings.DATA_DIR / "videos", settings.FILE_UPLOAD_TEMP_DIR)
    return [path for folder in folders for path in folder.rglob("*")]
