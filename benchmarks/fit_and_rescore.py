"""The time and memory of a fit, and of rescoring, against merely reading the same features."""

import argparse
import os
import sys
import tempfile
from datetime import date
from pathlib import Path

import numpy as np

from benchmarks.measure import measure

_SECONDS = 1500
_RECORDINGS = 20  # procedures share their files, or 10,000 of them would fill 12 GB
_READ = """
from colonoq_web.cli.startup import start_django
start_django()
from colonoq_web.analysis.fitting.material import marked_procedures
for procedure in marked_procedures():
    procedure.load()
"""
_ACTIVATE = """
from colonoq_web.cli.startup import start_django
start_django()
from colonoq_web.analysis import worker
from colonoq_web.analysis.fitting import catalog
job = worker.run_task_here("activate", {"model": catalog.entries()[0].name})
assert job.state == "done", job.error
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--procedures", type=int, default=10_000)
    count = parser.parse_args().procedures
    with tempfile.TemporaryDirectory() as folder:
        os.environ["COLONOQ_DATA_DIR"] = folder
        for name in ("DATABASE_URL", "REDIS_URL"):
            os.environ.pop(name, None)
        _populate(count, _write_recordings(Path(folder)))
        reading = measure(sys.executable, "-c", _READ)
        costs = {
            "Reading": reading,
            "Fitting": measure(sys.executable, "-m", "colonoq_web", "fit"),
            "Rescoring": measure(sys.executable, "-c", _ACTIVATE),
        }
    print(f"{count:,} simulated procedures of {_SECONDS // 60} minutes, start-up included")
    for label, cost in costs.items():
        ratio = cost.wall_s / reading.wall_s
        print(f"{label:<10}{cost.wall_s:8.1f} s{ratio:7.1f} x reading{cost.peak_mb:7.0f} MB peak")


def _write_recordings(folder: Path) -> list[Path]:
    from inference.features import Features, FieldOfView, save_features
    from inference.quality.model import load_model

    starter, rng = load_model(), np.random.default_rng(0)
    size = starter.centres.shape[1] - len(starter.cue_names)
    paths = [folder / f"{number}.safetensors" for number in range(_RECORDINGS)]
    for path in paths:
        points = starter.centres[rng.integers(len(starter.centres), size=_SECONDS // 5).repeat(5)]
        points += rng.normal(0, 0.02, points.shape)
        cues = (points[:, size:] / starter.cue_scale + starter.cue_mean).astype(np.float32)
        features = Features(
            encoder=starter.encoder,
            field_of_view=FieldOfView(0, 0, 640, 480),
            duration_s=float(_SECONDS),
            t_s=np.arange(_SECONDS, dtype=float),
            embedding=points[:, :size].astype(np.float16),
            cues=dict(zip(starter.cue_names, cues.T, strict=True)),
            validity=np.zeros(_SECONDS, np.uint8),
            in_body=np.ones(_SECONDS, bool),
        )
        save_features(features, path)
    return paths


def _populate(count: int, recordings: list[Path]) -> None:
    from colonoq_web.cli.startup import start_django

    start_django()
    from django.db import transaction

    from colonoq_web.accounts.models import Site
    from colonoq_web.analysis.models import Extraction, Job, JobKind, JobState, Mark, MarkKind
    from colonoq_web.analysis.scoring.rescoring import rescore
    from colonoq_web.procedures.models import Physician, Procedure

    rng = np.random.default_rng(0)
    site, physician = Site.objects.create(name="Site"), Physician.objects.create(name="Dr A")
    with transaction.atomic():
        for number, polyps in enumerate(rng.poisson(1, count).tolist()):
            procedure = Procedure.objects.create(
                reference=str(number),
                site=site,
                physician=physician,
                performed_on=date(2025, 1, 1),
                polyps=polyps,
                withdrawal_start_s=rng.uniform(500, 700),
            )
            video = procedure.videos.create(
                site=site, size=1, fingerprint=number, width=640, height=480, duration_s=_SECONDS
            )
            Job.objects.create(video=video, kind=JobKind.ANALYSE, state=JobState.DONE)
            extraction = Extraction.objects.create(video=video, folder_name="x", field_of_view={})
            extraction.folder.mkdir(parents=True)
            extraction.features.hardlink_to(recordings[number % len(recordings)])
            for start_s in rng.uniform(700, _SECONDS - 60, polyps):
                Mark.objects.create(
                    procedure=procedure,
                    kind=MarkKind.POLYP,
                    start_video=video,
                    start_offset_s=start_s,
                    end_video=video,
                    end_offset_s=start_s + 60,
                )
            rescore(procedure.pk)


if __name__ == "__main__":
    main()
