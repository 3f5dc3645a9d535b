"""A simulated hospital group, written straight into the database. Its videos have no files."""

from datetime import date, timedelta
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np
from django.db import transaction
from django.utils import timezone

from colonoq_web.accounts.models import AccessEntry, Action, Site, User
from colonoq_web.analysis.models import (
    ConceptShares,
    Extraction,
    Job,
    JobKind,
    JobState,
    Sampling,
    SamplingState,
    Score,
)
from colonoq_web.analysis.models.mucosa import SHARE_FIELDS
from colonoq_web.analysis.mucosa.concept_sets import active_set
from colonoq_web.analysis.scoring.active_model import STARTER_NAME
from colonoq_web.audit.mirror.current import current_mirror
from colonoq_web.audit.models import BlindReview, Sample, WithdrawalMethod
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoffs.signing import sign_off
from colonoq_web.procedures.models import (
    Indication,
    LocalMeasure,
    Physician,
    Procedure,
    Status,
    Video,
)
from inference.pictures import CHECK_VERSION

FIRST_DAY, DAYS = date(2021, 1, 1), 5 * 365
_SITES, _BATCH = 8, 2000
_INDICATIONS = {"screening": 40, "surveillance": 20, "diagnostic": 20, "": 5}
_SOURCES = {"mark": 0.5, "reported": 0.25, "estimated": 0.15, "whole_recording": 0.1}


@transaction.atomic
def populate(procedures: int, physicians: int, seed: int = 0) -> None:
    """With a user for each role, named after it. All but the admin have the same three sites."""
    rng = np.random.default_rng(seed)
    sites = [Site.objects.create(name=f"Simulated site {number}") for number in range(_SITES)]
    staff = [Physician.objects.create(name=f"Simulated Dr {n:03}") for n in range(physicians)]
    skills = rng.lognormal(0, 0.2, physicians)
    User.objects.create(username="admin", role="admin")
    for role in ("manager", "uploader", "physician", "integration"):
        User.objects.create(username=role, role=role).sites.set(sites[:3])
    staff[0].user = User.objects.get(username="physician")
    staff[0].save()
    photo = LocalMeasure.objects.create(name="Simulated photograph", target=90)
    harm = LocalMeasure.objects.create(name="Simulated harm", target=0.5, higher_is_better=False)
    for start in range(0, procedures, _BATCH):
        batch = []
        for number in range(start, min(start + _BATCH, procedures)):
            who = int(rng.integers(physicians))
            site = sites[(who + (rng.random() < 0.2)) % _SITES]
            batch.append(_procedure(rng, number, site, staff[who], skills[who]))
            if number % 50:
                batch[-1].measures = {photo.key: number % 17 > 0, harm.key: number % 293 == 0}
            if number % 5 == 0:
                batch[-1].trainee = f"Simulated trainee {number % 61}"
        Procedure.objects.bulk_create(batch)
        _analyse(rng, [each for each in batch if each.status == Status.SCORED])
        AccessEntry.objects.bulk_create(map(_viewing, batch))
    _review_blind(rng, sites)


def sign_off_periods(days: int) -> None:
    """Audits of this length, one after another, by the admin and the manager in turn."""
    users = cycle(User.objects.filter(username__in=("admin", "manager")).order_by("username"))
    mirror = cache(current_mirror)
    for start, user in zip(range(0, DAYS - days + 1, days), users, strict=False):
        first = FIRST_DAY + timedelta(days=start)
        period = Selection(user, first, first + timedelta(days=days - 1), mirror=mirror)
        sign_off(period, title=f"Simulated audit from {first}")


def _procedure(
    rng: np.random.Generator, number: int, site: Site, physician: Physician, skill: float
) -> Procedure:
    def mostly(value: Any, unknown: Any = None) -> Any:
        return value if rng.random() < 0.95 else unknown

    age = int(np.clip(rng.normal(61, 12), 18, 99))
    polyps = int(rng.poisson(skill * np.exp(0.02 * (age - 60)) * rng.gamma(1.5, 1 / 1.5)))
    counted = mostly(polyps)
    indications = [*Indication.values, ""]
    weights = np.array([_INDICATIONS.get(each, 3) for each in indications])
    reference = f"SIM-{number * 7919 % 1_000_003:07}"
    return Procedure(
        reference=reference,
        reference_key=reference.lower().replace("-", " "),
        site=site,
        physician=physician,
        performed_on=FIRST_DAY + timedelta(days=int(rng.integers(DAYS))),
        polyps=counted,
        adenomas=mostly(int(rng.binomial(polyps, 0.6))),
        serrated_lesions=mostly(int(rng.binomial(polyps, 0.1))),
        age=mostly(age),
        sex=mostly("male" if rng.random() < 0.5 else "female", ""),
        indication=indications[rng.choice(len(weights), p=weights / weights.sum())],
        cecum_reached=mostly(bool(rng.random() < 0.97)),
        bbps=mostly(float(rng.binomial(9, 0.85))),
        withdrawal_min=mostly(round(rng.gamma(16, 9 / 16), 1)),
        status=Status.SCORED if rng.random() < 0.9 else Status.NO_VIDEO,
    )


def _analyse(rng: np.random.Generator, procedures: list[Procedure]) -> None:
    videos = Video.objects.bulk_create(
        Video(
            site=each.site,
            procedure=each,
            size=10**9,
            fingerprint=rng.bytes(32).hex(),
            width=1920,
            height=1080,
        )
        for each in procedures
    )
    for each in videos[:1]:  # With no folder at all, the volume would seem to be away.
        each.folder.mkdir(parents=True)
    checked = {"pictures_version": CHECK_VERSION, "full_rate_version": CHECK_VERSION}
    Extraction.objects.bulk_create(
        Extraction(video=each, field_of_view={}, **checked) for each in videos
    )
    Job.objects.bulk_create(
        Job(video=each, kind=kind, state=JobState.DONE)
        for each in videos
        for kind in (JobKind.ANALYSE, JobKind.SEGMENT)
    )
    Score.objects.bulk_create(_score(rng, each) for each in procedures)
    samplings = Sampling.objects.bulk_create(
        Sampling(procedure=each, state=SamplingState.SETTLED) for each in procedures
    )
    named = active_set()
    shares = rng.dirichlet(np.ones(len(named.cluster_names)), len(samplings)).tolist()
    ConceptShares.objects.bulk_create(
        ConceptShares(
            sampling=sampling,
            concept_set=named.name,
            frames=16,
            **dict(zip(SHARE_FIELDS, row, strict=False)),
        )
        for sampling, row in zip(samplings, shares, strict=True)
    )


def _score(rng: np.random.Generator, procedure: Procedure) -> Score:
    seconds, mean_q = rng.gamma(16, 540 / 16), rng.beta(12, 8)
    source = list(_SOURCES)[rng.choice(len(_SOURCES), p=list(_SOURCES.values()))]
    marked = procedure.polyps == 0 or (procedure.polyps and rng.random() < 0.3)
    polyps = range(procedure.polyps or 0) if marked else ()
    return Score(
        procedure=procedure,
        model=STARTER_NAME,
        model_kind="starter",
        marks=[{"kind": "polyp", "start_s": 310 + 20 * n, "end_s": 320 + 20 * n} for n in polyps],
        q_offline=mean_q * seconds / 60,
        inspection_q_offline=mean_q * (seconds - 10 * len(polyps)) / 60 if marked else None,
        mean_q=mean_q,
        withdrawal_start_s=300,
        withdrawal_end_s=300 + seconds,
        withdrawal_s=seconds,
        withdrawal_source=source,
        clear_s=mean_q * seconds,
        poor_s=(1 - mean_q) * seconds,
        parked_s=0,
        polyp_time_s=0,
        outside_s=0,
        inside_s=300 + seconds,
        episodes=[] if marked else None,
        video_withdrawal_s=seconds if source in ("mark", "estimated") else None,
        comparable=bool(source != "whole_recording" and rng.random() < 0.97),
        warnings=[],
    )


def _review_blind(rng: np.random.Generator, sites: list[Site]) -> None:
    """A hundredth of the videos, of which one in twenty is still unanswered."""
    videos = list(Video.objects.order_by("pk").values_list("procedure", "pk"))[::100]
    sample = Sample.objects.create(asked=len(videos), size=len(videos), pool=100 * len(videos))
    sample.sites.set(sites)
    reviews = []
    for number, (procedure_id, video_id) in enumerate(videos):
        onsets = rng.uniform(300, 800, rng.poisson(1.2))
        review = BlindReview(
            sample=sample,
            procedure_id=procedure_id,
            parts=[[video_id, None]],
            was_marked=False,
            method=WithdrawalMethod.TIMING,
            automatic_start_s=rng.normal(300, 30),
            automatic_end_s=840,
            automatic_onsets=rng.normal(onsets, 10).tolist(),
            reported_s=60 * round(rng.normal(9, 1)),
        )
        if number % 20:
            review.answered_at, review.was_blind = timezone.now(), True
            review.start_s, review.end_s, review.onsets = 300, 840, onsets.tolist()
        reviews.append(review)
    BlindReview.objects.bulk_create(reviews)


def _viewing(procedure: Procedure) -> AccessEntry:
    return AccessEntry(
        at=timezone.now() - timedelta(minutes=procedure.pk),
        username="manager",
        via="browser",
        address="127.0.0.1",
        action=Action.VIEWED,
        route="procedure",
        method="GET",
        status=200,
        procedure_id=procedure.pk,
    )
