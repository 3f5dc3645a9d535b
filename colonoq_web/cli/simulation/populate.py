"""Filling an empty installation with the rows and files that the simulated unit would have left."""

from dataclasses import asdict
from datetime import date, timedelta
from itertools import compress

import numpy as np
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.utils import timezone
from threadpoolctl import threadpool_limits

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Role
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Extraction, Mark, MarkKind
from colonoq_web.analysis.models.video import SIMULATED_FOLDER
from colonoq_web.analysis.scoring.active_model import active_model
from colonoq_web.analysis.scoring.rescoring import rescore
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoff import record_follow_up, sign_off
from colonoq_web.cli.simulation import unit
from colonoq_web.cli.simulation.exports import EXPORTED_DAYS, import_exports
from colonoq_web.cli.simulation.footage import (
    FRAME,
    OUTSIDE_S,
    Footage,
    FootageLibrary,
    add_segmented_frames,
)
from colonoq_web.cli.simulation.schedule import Visit, schedule, with_last_lists
from colonoq_web.cli.simulation.unit import Case, simulate_case
from colonoq_web.procedures.directory import add_user
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models import Physician, Procedure, Video

SEED = 1

_FAILED_SHARE = 0.005
_WITH_GAP_SHARE = 0.01
_WITHDRAWAL_MARKED_SHARE = 0.8
_POLYPS_MARKED_SHARE = 0.93  # of those whose withdrawal is
_FAILURE = "This simulated video stands for one that is damaged and cannot be read."


@transaction.atomic
def populate(password: str) -> list[User]:
    """Returns the users, who all have this password."""
    if not settings.SIMULATED or Procedure.objects.exists():
        raise RuntimeError("Simulated procedures go only into a new demo's folder.")
    today, random = timezone.localdate(), np.random.default_rng(SEED)
    yesterday = today - timedelta(days=1)
    cases = simulate_cases(yesterday, random)
    chosen = [random.random() < unit.recorded_share(case.physician) for case in cases]
    # With a generator of their own, lists and exports leave the planted results as they are.
    clerical = np.random.default_rng([SEED, 1])
    visits = schedule(with_last_lists(cases, chosen, yesterday), clerical)
    _save_unit([each for each in visits if each.case.days_ago >= EXPORTED_DAYS])
    manager, _, admin = users = _add_users(password)
    recent = [each for each in visits if each.case.days_ago < EXPORTED_DAYS]
    import_exports(recent, settings.DATA_DIR / "exports", admin, today, clerical)
    procedures = {each.reference: each for each in Procedure.objects.select_related("site")}
    recorded = [(procedures[each.reference], each.case) for each in compress(visits, chosen)]
    library = FootageLibrary(settings.DATA_DIR / "footage", active_model(), SEED)
    add_recordings(recorded, library, random)
    # A score's matrices are so small that threads only get in each other's way.
    with threadpool_limits(1):
        for procedure, _ in recorded:
            rescore(procedure.pk)
        add_segmented_frames(settings.DATA_DIR / "frames", SEED)
        _sign_off_first_year(manager, today)
    return users


def simulate_cases(today: date, random: np.random.Generator) -> list[Case]:
    return [
        simulate_case(physician, today, random)
        for physician in unit.PHYSICIANS
        for _ in range(physician.procedures)
    ]


def _save_unit(visits: list[Visit]) -> None:
    sites = {name: Site.objects.create(name=name) for name in unit.RECORDED_SHARE}
    physicians = {}
    for each in unit.PHYSICIANS:
        physicians[each.name] = Physician.objects.create(name=each.name, identifier=each.identifier)
        physicians[each.name].sites.set(sites[at] for at in (each.site, each.second_site) if at)
    Procedure.objects.bulk_create(
        Procedure(
            reference=visit.reference,
            reference_key=" ".join(words(visit.reference)),
            site=sites[visit.case.site],
            physician=physicians[visit.case.physician.name],
            trainee=visit.trainee,
            performed_on=visit.case.performed_on,
            room=visit.room,
            started_at=visit.started_at,
            ended_at=visit.ended_at,
            **visit.case.reported,
        )
        for visit in visits
    )


def _add_users(password: str) -> list[User]:
    users = [
        add_user(
            name=role.value,
            role=role,
            site_names=list(unit.RECORDED_SHARE),
            physician_name=unit.NEED_ATTENTION[0] if role == Role.PHYSICIAN else None,
        )
        for role in (Role.MANAGER, Role.PHYSICIAN, Role.ADMIN)
    ]
    User.objects.update(password=make_password(password))
    return users


def _sign_off_first_year(manager: User, today: date) -> None:
    year = timedelta(days=365)
    audit = sign_off(
        Selection(manager, today - 2 * year, today - year), title="Simulated first year"
    )
    note = "Simulated follow-up: reviewed three recordings together, and agreed on a new audit."
    record_follow_up(user=manager, audit=audit, flag=0, note=note)


def add_recordings(
    recorded: list[tuple[Procedure, Case]], library: FootageLibrary, random: np.random.Generator
) -> None:
    videos, extractions, marks = [], [], []
    failures: dict[str, str] = {}
    for procedure, case in recorded:
        with_gap = random.random() < _WITH_GAP_SHARE
        footage = library.footage(case.withdrawal_s, case.clear_share, with_gap=with_gap)
        video = _video(procedure, footage, library)
        videos.append(video)
        if random.random() < _FAILED_SHARE:
            failures[video.name] = _FAILURE
            continue
        extractions.append(_extraction(video, footage, library))
        marks += [
            Mark(
                procedure=procedure,
                kind=kind,
                start_video=video,
                start_offset_s=start_s,
                end_video=video,
                end_offset_s=end_s,
            )
            for kind, start_s, end_s in _marked_spans(case, footage, random)
        ]
    Video.objects.bulk_create(videos)
    queue.record_analyses([(video, failures.get(video.name, "")) for video in videos])
    Extraction.objects.bulk_create(extractions)
    Mark.objects.bulk_create(marks)


def _video(procedure: Procedure, footage: Footage, library: FootageLibrary) -> Video:
    video = Video(
        site=procedure.site,
        procedure=procedure,
        position=1,
        name=f"{procedure.reference}.mp4",
        size=library.placeholder_video.stat().st_size,
        fingerprint=procedure.reference,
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


def _marked_spans(
    case: Case, footage: Footage, random: np.random.Generator
) -> list[tuple[MarkKind, int, int]]:
    if random.random() > _WITHDRAWAL_MARKED_SHARE:
        return []
    exit_s = footage.duration_s - OUTSIDE_S
    cecum_s = exit_s - case.withdrawal_s
    spans = [(MarkKind.WITHDRAWAL, cecum_s, exit_s)]
    if random.random() < _POLYPS_MARKED_SHARE:
        # Each polyp has a share of the inspection to itself, so that their marks never overlap.
        share_s = case.inspection_s // max(len(case.removals_s), 1)
        for number, removal_s in enumerate(case.removals_s):
            first_s = cecum_s + number * share_s + sum(case.removals_s[:number])
            seen_s = _first_sight(footage, range(first_s, first_s + share_s), random)
            spans.append((MarkKind.POLYP, seen_s, seen_s + removal_s))
    return spans


def _first_sight(footage: Footage, seconds: range, random: np.random.Generator) -> int:
    """The rule that a fit can find: a polyp is most often seen after 10 s of clear view."""
    odds = np.array([0.1 + footage.clear[second - 10 : second].mean() ** 2 for second in seconds])
    return int(random.choice(seconds, p=odds / odds.sum()))
