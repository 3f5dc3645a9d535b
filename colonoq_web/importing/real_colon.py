"""Importing the REAL-Colon data set. Each step adds only what is lacking, so any may be repeated.

Its procedures go to the same writer as a table's, as a plan of one each. They need none of a
table's questions, and must not be read by its rules: a former or similar name could lead them into
a real site's figures.
"""

import os
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import name_key
from colonoq_web.analysis import attempts, worker
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Job, JobKind, JobState, Mark, MarkKind
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.marks import checked_end
from colonoq_web.analysis.scoring.rescoring import rescoring
from colonoq_web.analysis.videos.intake import check_room_for, receive_video, reporting_full_disk
from colonoq_web.analysis.videos.orphan_files import scratch_folder
from colonoq_web.importing.reports.plan import ProcedurePlan
from colonoq_web.importing.reports.records import Name
from colonoq_web.importing.reports.writing import write_procedures
from colonoq_web.procedures import history
from colonoq_web.procedures.models import Physician, Procedure, Sex, Via
from colonoq_web.procedures.models.procedure import PLACEHOLDER_DATE
from inference.datasets.real_colon import (
    ListedVideo,
    choose_frames,
    lesion_spans,
    numbered_files,
    pack_frames,
    withdrawal_span,
)
from inference.errors import RefusedInputError

# The data set names no physicians.
_PLACEHOLDER_PHYSICIAN = "REAL-Colon study {} (not a physician)"

OnStep = Callable[[str, float, float], None]  # what is being done, how much, and of how much
_Spans = list[tuple[MarkKind, float, float]]


@dataclass
class Imported:
    procedure: Procedure
    new: bool  # whether its video was stored this time
    notes: list[str] = field(default_factory=list)


def check_own_site(name: str) -> None:
    """Public procedures must not join a real site's figures."""
    site = Site.objects.filter(key=name_key(name)).first()
    if site is None:
        Site(name=name.strip()).full_clean(exclude=["key"])
    elif site.procedures.exclude(performed_on=PLACEHOLDER_DATE).exists():
        raise ValidationError("That site has procedures of its own. Give REAL-Colon a new one.")


def import_video(video: ListedVideo, site_name: str, on_step: OnStep) -> Imported | None:
    """Store the procedure and its marks, and queue its analysis. None if it is not downloaded."""
    file_name = f"REAL-Colon {video.name}.mov"
    stored = Procedure.objects.filter(site__key=name_key(site_name), reference=video.name)
    if (known := stored.first()) and known.videos.exists():
        imported = Imported(known, new=False)
    elif files := numbered_files(video, "frames"):
        frames = choose_frames(video, files)
        check_room_for(sum(frame.stat().st_size for frame in frames if frame))
        with reporting_full_disk(), scratch_folder() as scratch:
            packed = Path(scratch, file_name)
            pack_frames(frames, packed, partial(on_step, "Packing frames"))
            if not known:
                with history.made_by(User(), Via.IMPORT, source="REAL-Colon"):
                    write_procedures(_plan(video, site_name))
            procedure = stored.get()
            receive_video(packed, name=file_name, site=procedure.site, procedure=procedure)
        imported = Imported(procedure, new=True)
    else:
        return None
    if [part.name for part in imported.procedure.videos.all()] == [file_name]:
        _add_marks(video, imported, on_step)
    else:
        imported.notes.append("No marks were added: it has another video than REAL-Colon's.")
    return imported


def analyse_here(procedures: list[Procedure], on_step: OnStep) -> None:
    """Work beside any running worker until none of these is waiting. Failed ones get a new try."""
    analyses = Job.objects.filter(kind=JobKind.ANALYSE, video__procedure__in=procedures)
    attempts.recover_lapsed()
    for failed in analyses.filter(state=JobState.FAILED, video__extraction=None):
        assert failed.video is not None
        assert failed.video.procedure is not None
        with rescoring(failed.video.procedure):
            queue.enqueue(failed.video, JobKind.ANALYSE)
    name = f"{socket.gethostname()}:{os.getpid()}"
    try:
        while waiting := analyses.filter(state=JobState.QUEUED).count():
            on_step("Analysing", len(procedures) - waiting, len(procedures))
            if job := attempts.claim_next(JobKind.ANALYSE, name):
                worker.run(job)
    finally:
        attempts.release(name)


def cause_of(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    if hasattr(error, "error_dict"):
        return " ".join(f"{name}: {' '.join(texts)}" for name, texts in error.message_dict.items())
    return " ".join(error.messages)


def _plan(video: ListedVideo, site_name: str) -> ProcedurePlan:
    values: dict[str, Any] = {
        "reference": video.name,
        "performed_on": PLACEHOLDER_DATE,
        "age": video.age,
        "sex": video.sex if video.sex in Sex.values else "",
        "bbps": video.bbps,
        "polyps": video.polyps,
        "adenomas": video.adenomas,
        "serrated_lesions": video.serrated_lesions,
    }
    Procedure(**values).full_clean(exclude=["site", "physician"])
    site = Site.objects.filter(key=name_key(site_name)).first()
    physician = Physician.objects.named(study := _PLACEHOLDER_PHYSICIAN.format(video.study))
    values["site"] = Name(site.name, site.pk) if site else Name(site_name)
    values["physician"] = Name(physician.name, physician.pk) if physician else Name(study)
    return ProcedurePlan(new=[(1, values)])


def _add_marks(video: ListedVideo, imported: Imported, on_step: OnStep) -> None:
    """Marks that are there already stay as they are: a reviewer may have corrected them."""
    procedure = imported.procedure
    kinds = set(procedure.marks.values_list("kind", flat=True))
    if video.histology and not kinds - {MarkKind.WITHDRAWAL}:
        try:
            spans = lesion_spans(video, partial(on_step, "Reading annotations"))
            # Whatever else was boxed was removed too, which is time spent on treatment.
            marks: _Spans = [
                (MarkKind.POLYP if lesion in video.polyp_ids else MarkKind.TREATMENT, *span)
                for lesion, span in spans.items()
            ]
            _store_marks(procedure, marks)
            if unseen := len(set(video.polyp_ids) - set(spans)):
                imported.notes.append(f"{unseen} of its polyps have no box, and so no mark.")
        except (RefusedInputError, ValidationError) as error:
            imported.notes.append(f"No polyp marks. {cause_of(error)}")
    if MarkKind.WITHDRAWAL not in kinds:
        try:
            _store_marks(procedure, [(MarkKind.WITHDRAWAL, *withdrawal_span(video))])
        except (RefusedInputError, ValidationError) as error:
            imported.notes.append(f"No withdrawal mark. {cause_of(error)}")


def _store_marks(procedure: Procedure, spans: _Spans) -> None:
    with rescoring(procedure):
        clock = ProcedureClock(procedure)
        # One by one and not by `add_mark`: two polyps that come and go together are still two.
        for kind, start_s, end_s in spans:
            Mark.objects.create(
                procedure=procedure,
                kind=kind,
                start_video=clock.parts[0],
                start_offset_s=start_s,
                end_video=clock.parts[0],
                end_offset_s=checked_end(clock, kind, start_s, end_s),
            )
