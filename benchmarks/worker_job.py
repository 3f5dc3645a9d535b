"""A worker's whole job for one video, as a process of its own in an empty installation."""

import os
import sys
import tempfile
from datetime import date
from pathlib import Path

from benchmarks.measure import Cost, measure
from colonoq_web.cli.startup import start_django


def measure_worker(video: Path) -> Cost:
    """Score, review copy, polyp suggestions and segmented frames. The upload is not timed."""
    with tempfile.TemporaryDirectory(dir=video.parent) as folder:
        settings = {"COLONOQ_DATA_DIR": folder}
        own = {k: v for k, v in os.environ.items() if k not in ("DATABASE_URL", "REDIS_URL")}
        step = (sys.executable, "-m", __name__)
        measure(*step, "upload", video, environment=own | settings)
        return measure(*step, "work", environment=own | settings)


def _upload(video: Path) -> None:
    from colonoq_web.accounts.models import Site
    from colonoq_web.analysis.videos.intake import receive_video
    from colonoq_web.procedures.models import Physician, Procedure

    site, physician = Site.objects.create(name="Site"), Physician.objects.create(name="Dr A")
    procedure = Procedure.objects.create(
        reference="1", site=site, physician=physician, performed_on=date(2025, 1, 1)
    )
    receive_video(video, name=video.name, site=site, procedure=procedure)


def _work() -> None:
    from colonoq_web.analysis.models import Frame, FrameState, Job, JobKind, JobState
    from colonoq_web.analysis.mucosa.frame_selection import choose_due_frames
    from colonoq_web.analysis.worker import work
    from colonoq_web.environment import frames_per_withdrawal

    work(JobKind.ANALYSE)
    choose_due_frames()
    work(JobKind.SEGMENT)
    if unfinished := Job.objects.filter(video__isnull=False).exclude(state=JobState.DONE).first():
        raise SystemExit(f"{unfinished} did not finish: {unfinished.error}")
    if (done := Frame.objects.filter(state=FrameState.DONE).count()) < frames_per_withdrawal():
        raise SystemExit(f"Only {done} frames were segmented. Use a longer video.")


if __name__ == "__main__":
    start_django()
    _upload(Path(sys.argv[2])) if sys.argv[1] == "upload" else _work()
