"""The simulated videos: some named by their references, and one day's by the recorders' clocks."""

from dataclasses import asdict
from datetime import timedelta

import numpy as np

from colonoq_web.accounts.models import Site
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Extraction, Mark, MarkKind
from colonoq_web.analysis.models.video import SIMULATED_FOLDER
from colonoq_web.analysis.videos.parts import match_around
from colonoq_web.cli.simulation.footage import (
    FRAME,
    OUTSIDE_S,
    Footage,
    FootageLibrary,
)
from colonoq_web.cli.simulation.schedule import ROOMS, Visit
from colonoq_web.cli.simulation.spotter import with_spotted_polyps
from colonoq_web.cli.simulation.unit import Case
from colonoq_web.procedures.matching.origin import Origin, Tags, describe
from colonoq_web.procedures.models import Procedure, Video
from colonoq_web.procedures.models.video import TimeSource
from inference.features import load_features, save_features

_Span = tuple[MarkKind, int, int]

_FAILED_SHARE = 0.005
_WITH_GAP_SHARE = 0.01
_WITHDRAWAL_MARKED_SHARE = 0.8
_POLYPS_MARKED_SHARE = 0.93  # of those whose withdrawal is
_FAILURE = "This simulated video stands for one that is damaged and cannot be read."

# The second recorder has missed a change from summer time, so its files wait for a person's word.
_CLOCK_ERRORS = {
    ROOMS[0]: timedelta(minutes=6, seconds=12),
    ROOMS[1]: timedelta(minutes=62, seconds=40),
}
_NOT_RECORDED = 2  # the place, in each room's list


def add_recordings(
    recorded: list[tuple[Procedure, Case]], library: FootageLibrary, random: np.random.Generator
) -> None:
    videos, extractions, marks = [], [], []
    failures: dict[str, str] = {}
    for number, (procedure, case) in enumerate(recorded):
        with_gap = random.random() < _WITH_GAP_SHARE
        footage = library.footage(case.withdrawal_s, case.clear_share, with_gap=with_gap)
        video = _video(procedure.site, f"{procedure.reference}.mp4", footage, library)
        video.procedure, video.position = procedure, 1
        videos.append(video)
        if random.random() < _FAILED_SHARE:
            failures[video.name] = _FAILURE
            continue
        extractions.append(_extraction(video, footage, library))
        spans = _marked_spans(case, footage, random)
        if case.removals_s:
            own = np.random.default_rng(number)  # So that no other draw depends on the spotter's.
            _spot(extractions[-1], spans[1:] or _polyp_spans(case, footage, own), own)
        marks += [
            Mark(
                procedure=procedure,
                kind=kind,
                start_video=video,
                start_offset_s=start_s,
                end_video=video,
                end_offset_s=end_s,
            )
            for kind, start_s, end_s in spans
        ]
    Video.objects.bulk_create(videos)
    queue.record_analyses([(video, failures.get(video.name, "")) for video in videos])
    Extraction.objects.bulk_create(extractions)
    Mark.objects.bulk_create(marks)


def add_files_named_by_the_clock(visits: list[Visit], library: FootageLibrary) -> None:
    """Of one site's day. They come with no procedure, and the real matching takes it from there."""
    site, videos, extractions = Site.objects.get(name=visits[0].case.site), [], []
    for room, error in _CLOCK_ERRORS.items():
        own = [each for each in visits if each.room == room]
        del own[_NOT_RECORDED]
        for visit in own:
            footage = library.footage(
                visit.case.withdrawal_s, visit.case.clear_share, with_gap=False
            )
            name = f"simulated_{visit.started_at + error:%Y%m%d_%H%M%S}.mp4"
            video = _video(site, name, footage, library)
            describe(video, Origin(folders=(room,)), Tags())
            videos.append(video)
            extractions.append(_extraction(video, footage, library))
    Video.objects.bulk_create(videos)
    queue.record_analyses([(video, "") for video in videos])
    Extraction.objects.bulk_create(extractions)
    match_around(videos[0])


def _video(site: Site, name: str, footage: Footage, library: FootageLibrary) -> Video:
    video = Video(
        site=site,
        name=name,
        time_source=TimeSource.NONE,
        size=library.placeholder_video.stat().st_size,
        fingerprint=name,
        width=FRAME.width,
        height=FRAME.height,
        duration_s=footage.duration_s,
    )
    video.folder.mkdir(parents=True)
    video.original.hardlink_to(library.placeholder_video)
    return video


def _extraction(video: Video, footage: Footage, library: FootageLibrary) -> Extraction:
    extraction = Extraction(video=video, folder_name=SIMULATED_FOLDER, field_of_view=asdict(FRAME))
    extraction.folder.mkdir()
    extraction.features.hardlink_to(footage.features)
    extraction.review_copy.hardlink_to(library.placeholder_video)
    extraction.layout_picture.hardlink_to(library.placeholder_picture)
    return extraction


def _spot(extraction: Extraction, polyps: list[_Span], random: np.random.Generator) -> None:
    """Its features stop being shared, since no other procedure has polyps at these moments."""
    shared = load_features(extraction.features)
    extraction.features.unlink()
    spotted = with_spotted_polyps(shared, [span[1:] for span in polyps], random)
    save_features(spotted, extraction.features)


def _marked_spans(case: Case, footage: Footage, random: np.random.Generator) -> list[_Span]:
    if random.random() > _WITHDRAWAL_MARKED_SHARE:
        return []
    exit_s = footage.duration_s - OUTSIDE_S
    polyps = _polyp_spans(case, footage, random) if random.random() < _POLYPS_MARKED_SHARE else []
    return [(MarkKind.WITHDRAWAL, exit_s - case.withdrawal_s, exit_s), *polyps]


def _polyp_spans(case: Case, footage: Footage, random: np.random.Generator) -> list[_Span]:
    """Each polyp has a share of the inspection to itself, so that they never overlap."""
    cecum_s = footage.duration_s - OUTSIDE_S - case.withdrawal_s
    share_s, spans = case.inspection_s // max(len(case.removals_s), 1), []
    for number, removal_s in enumerate(case.removals_s):
        first_s = cecum_s + number * share_s + sum(case.removals_s[:number])
        seen_s = _first_sight(footage, range(first_s, first_s + share_s), random)
        spans.append((MarkKind.POLYP, seen_s, seen_s + removal_s))
    return spans


def _first_sight(footage: Footage, seconds: range, random: np.random.Generator) -> int:
    """The rule that a fit can find: a polyp is most often seen after 10 s of clear view."""
    odds = np.array([0.1 + footage.clear[second - 10 : second].mean() ** 2 for second in seconds])
    return int(random.choice(seconds, p=odds / odds.sum()))
