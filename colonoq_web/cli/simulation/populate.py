"""Filling an empty installation with the rows and files that the simulated unit would have left."""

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
from colonoq_web.analysis.scoring.active_model import active_model
from colonoq_web.analysis.scoring.rescoring import rescore
from colonoq_web.cli.simulation import unit
from colonoq_web.cli.simulation.audits import sign_off_and_follow_up
from colonoq_web.cli.simulation.checks import add_blind_reviews, misreport
from colonoq_web.cli.simulation.disputes import add_disputes
from colonoq_web.cli.simulation.exports import EXPORTED_DAYS, import_exports
from colonoq_web.cli.simulation.footage import (
    FootageLibrary,
    add_segmented_frames,
)
from colonoq_web.cli.simulation.local_measures import add_local_measures
from colonoq_web.cli.simulation.recordings import add_files_named_by_the_clock, add_recordings
from colonoq_web.cli.simulation.schedule import Visit, schedule, with_last_lists
from colonoq_web.cli.simulation.unit import Case, simulate_case
from colonoq_web.procedures import history
from colonoq_web.procedures.directory import add_user
from colonoq_web.procedures.models import Physician, Procedure
from colonoq_web.procedures.models.history import Via
from colonoq_web.procedures.references import reference_key

SEED = 1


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
    manager, physician, admin = users = _add_users(password)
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
        last_lists = (unit.NORTH, unit.working_day(yesterday))
        add_files_named_by_the_clock(
            [each for each in recent if (each.case.site, each.case.performed_on) == last_lists],
            library,
        )
        misreport(recorded)
        add_blind_reviews(recorded, manager, admin, SEED)
        add_segmented_frames(settings.DATA_DIR / "frames", SEED)
        add_local_measures(today, SEED)
        sign_off_and_follow_up(manager, today)
        add_disputes(physician, manager)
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
            reference_key=reference_key(visit.reference),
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
    with history.made_by(User(), Via.IMPORT, source="Simulation"):
        history.record_new(Procedure.objects.values_list("pk", flat=True))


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
