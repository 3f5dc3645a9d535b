import itertools
import uuid
from dataclasses import asdict
from datetime import date

from django.test import Client

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.sign_in import create_token
from colonoq_web.analysis.models import Extraction, Job, JobKind, JobState
from colonoq_web.analysis.videos import parts
from colonoq_web.procedures.models import Physician, Procedure, Video
from inference.features import save_features
from inference.pictures import CHECK_VERSION
from tests.made_features import features_of, moving, spotted

_references = itertools.count(1)


def site(name="North"):
    return Site.objects.get_or_create(key=name_key(name), defaults={"name": name})[0]


def physician(name="Dr A"):
    return Physician.objects.get_or_create(key=name_key(name), defaults={"name": name})[0]


def user(role, *site_names, name=None):
    made = User.objects.create(username=name or f"{role}-{uuid.uuid4().hex[:6]}", role=role)
    made.sites.set(map(site, site_names))
    return made


def signed_in(who):
    client = Client()
    client.force_login(who)
    return client


def with_token(who):
    headers = {"Authorization": f"Bearer {create_token(who)}"}
    return Client(headers=headers, enforce_csrf_checks=True)


def unsaved_procedure(at="North", by="Dr A", **fields):
    fields = {"reference": f"R-{next(_references)}", "performed_on": date(2026, 3, 2), **fields}
    at = site(at) if isinstance(at, str) else at
    return Procedure(site=at, physician=physician(by) if isinstance(by, str) else by, **fields)


def procedure(*scripts, **fields):
    """With an analysed part for each script (see `features_of`)."""
    made = unsaved_procedure(**fields)
    made.save()
    for script in scripts:
        parts.attach(analysed_video(made.site, script), made)
    return made


def spotted_procedure(*scripts, **fields):
    """With a part for each script of what the spotter saw (see `spotted`)."""
    made = procedure(**fields)
    for seed, script in enumerate(scripts, 100 * made.pk):
        video = analysed_video(made.site, "G" * len(script))
        save_features(spotted(script, moving(len(script), seed)), video.extraction.features)
        parts.attach(video, made)
    return made


def procedures(count, at="North", by="Dr A", **fields):
    at, by = site(at), physician(by)
    return Procedure.objects.bulk_create(unsaved_procedure(at, by, **fields) for _ in range(count))


def analysed_video(at, script, name="video.mp4", **changes):
    features = features_of(script, **changes)
    video = Video.objects.create(
        site=at,
        name=name,
        size=1,
        fingerprint=uuid.uuid4().hex,
        width=640,
        height=480,
        duration_s=features.duration_s,
    )
    job = Job.objects.create(video=video, kind=JobKind.ANALYSE, state=JobState.DONE, attempt=1)
    job.folder.mkdir(parents=True)
    video.original.touch()
    extraction = Extraction.objects.create(
        video=video,
        folder_name=job.folder.name,
        field_of_view=asdict(features.field_of_view),
        pictures_version=CHECK_VERSION,
        full_rate_version=CHECK_VERSION,
    )
    save_features(features, extraction.features)
    return video
