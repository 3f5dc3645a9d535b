"""The health of an installation, with a remedy for each finding."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import redis
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.utils.timesince import timesince

from colonoq_web import environment
from colonoq_web.analysis.fitting.own_encoders import has_its_files, lost_embeddings
from colonoq_web.analysis.models import Job, JobState, StoredEncoder
from colonoq_web.analysis.outages import storage_outage
from colonoq_web.analysis.videos.orphan_files import put_there_by_others, scratch_folder
from colonoq_web.celery import app
from colonoq_web.feedback.mail import smtp
from colonoq_web.feedback.models import Message
from colonoq_web.operations import heartbeats, schema
from colonoq_web.operations.backups import inventory
from colonoq_web.operations.backups.layout import last_backup_at
from colonoq_web.operations.check_results import CheckResult, Level, fine, problem, warning
from colonoq_web.operations.models import Heartbeat
from colonoq_web.operations.retention import originals_overdue
from colonoq_web.procedures.models import Video

_LOW_DISK = 10  # times the free space under which uploads are refused
_BACKUP_STALE = timedelta(days=7)
_WITHOUT_WORKER = {"gpu": "No video is analysed", "cpu": "No copy or model is made"}


def check_installation() -> Iterator[CheckResult]:
    database = _database()
    yield database
    yield _broker()
    if database.level == Level.FINE:
        yield from check_services()
        yield _failed_jobs()
        yield from _files()
        yield from _own_encoders()
        yield from _unsent_mail()
    else:
        remedy = "Mend the database, then run this again."
        yield warning("Workers", "Workers, jobs and files could not be checked.", remedy)
    yield _writing() or check_space()
    yield _backups()
    yield from _mail_server()


def _database() -> CheckResult:
    given, on_sqlite = connection.settings_dict, connection.vendor == "sqlite"
    place = given["NAME"] if on_sqlite else f"{given['HOST']}:{given['PORT'] or 5432}"
    name = f"{connection.display_name} at {place}"
    try:
        obstacle, behind = schema.obstacle(), schema.is_behind()
    except DatabaseError as error:
        return problem(
            "Database",
            f"{name} cannot be used: {str(error).splitlines()[0]}",
            "Check the file's owner and the free space. If it is damaged, restore a backup."
            if on_sqlite
            else "Start it, and check the host, user, password and name in DATABASE_URL.",
        )
    if obstacle:
        return problem("Database", *obstacle.split(". ", 1))
    if behind:
        remedy = "Run `colonoq migrate`, or start ColonoQ. Back up first if this is an upgrade."
        return problem("Database", f"{name} is new, or behind this release.", remedy)
    return fine("Database", f"{name} answers and is up to date.")


def _broker() -> CheckResult:
    if settings.REDIS_URL:
        return _redis()
    path = settings.EMBEDDED_BROKER_FILE
    try:
        if path.exists():
            with closing(sqlite3.connect(path, timeout=30)) as broker:
                broker.execute("SELECT count(*) FROM sqlite_master")
    except sqlite3.Error as error:
        remedy = "Stop ColonoQ, delete the file and start again. No job is lost with it."
        return problem("Broker", f"{path} cannot be read: {error}", remedy)
    return fine("Broker", f"The embedded one, at {path}")


def _redis() -> CheckResult:
    configured = {}
    try:
        # Celery's own connection, so that what passes here is what the services use.
        with app.connection_for_write() as broker:
            client, tls = broker.channel().client, broker.ssl
            with suppress(redis.ResponseError):  # Hosted servers hide their configuration.
                configured = client.config_get("appendonly", "maxmemory-policy")
    except (KeyError, TypeError, ValueError):
        remedy = "Correct its port, its database number and what follows the question mark."
        return problem("Broker", "REDIS_URL cannot be understood.", remedy)
    except redis.RedisError as error:
        remedy = "Start it, and check the host and password in REDIS_URL. No job is lost meanwhile."
        if "certificate verify failed" in str(error):
            remedy = (
                "In REDIS_URL, use a host name that is in its certificate, and name your own "
                "authority with `?ssl_ca_certs=FILE`."
            )
        return problem("Broker", f"Redis cannot be used: {error}", remedy)
    if tls and not (tls.get("ssl_cert_reqs", True) and tls.get("ssl_check_hostname", True)):
        remedy = "Remove `ssl_cert_reqs` and `ssl_check_hostname` from REDIS_URL."
        return warning("Broker", "Redis's certificate is not fully checked.", remedy)
    if configured not in ({}, {"appendonly": "yes", "maxmemory-policy": "noeviction"}):
        return warning(
            "Broker",
            "Redis may drop messages, and jobs then wait for the sweep.",
            "Start it with `--appendonly yes --maxmemory-policy noeviction`.",
        )
    return fine("Broker", "Redis answers.")


def check_services() -> Iterator[CheckResult]:
    for queue, count in heartbeats.workers_by_queue().items():
        if count:
            yield fine("Workers", f"{count} running for the {queue} queue.")
        else:
            yield problem(
                "Workers",
                f"{_WITHOUT_WORKER[queue]}, because no worker takes the {queue} queue.",
                "Start `colonoq up` or `colonoq worker`. If one is running, read its log.",
            )
    if Heartbeat.objects.alive().exclude(version=heartbeats.VERSION).exists():
        text = f"Some run another release than {heartbeats.VERSION}."
        yield problem("Workers", text, "Upgrade every machine, and restart every service.")
    if heartbeats.sweep_is_running():
        yield fine("Sweep", "It is running.")
    else:
        yield problem(
            "Sweep",
            "No sweep is running, so the job of a worker that dies is never resumed.",
            "Start `colonoq up` or `colonoq sweep`. If one is running, read its log.",
        )


def _failed_jobs() -> CheckResult:
    if failed := Job.objects.filter(state=JobState.FAILED).count():
        remedy = "Read the causes under Admin, Jobs, and try again there."
        return warning("Jobs", f"{failed} {pluralize(failed, 'has,have')} failed.", remedy)
    return fine("Jobs", "None has failed.")


def _files() -> Iterator[CheckResult]:
    folders = {path.name for path in Path(settings.DATA_DIR).glob("videos/*")}
    videos = list(Video.objects.select_related("extraction"))
    lost = [video.pk for video in videos if not _has_its_essential_file(video)]
    arriving = {path.stem for path in Path(settings.FILE_UPLOAD_TEMP_DIR).iterdir()}
    if lost:
        yield problem(
            "Files",
            f"{len(lost)} of {len(videos)} videos lack their files, such as video {lost[0]}.",
            "Check that COLONOQ_DATA_DIR is the folder of this database, and is mounted. "
            "Otherwise restore a backup.",
        )
    else:
        yield fine("Files", "Every video has its features, or its original to make them from.")
    if missing := inventory.missing_files() - inventory.given_up():
        yield problem(
            "Files",
            f"No backup can be made, as files are missing: {len(missing)}, such as {min(missing)}.",
            "Run `colonoq backup DIR`, which says what to do.",
        )
    if foreign := put_there_by_others():
        yield warning(
            "Files",
            f"incoming/ holds what ColonoQ does not read, back up or delete: {len(foreign)}.",
            "Move it away. `colonoq watch` takes videos from a folder.",
        )
    if strays := folders - arriving - {video.key.hex for video in videos}:
        yield warning(
            "Files",
            f"videos/ has folders that the database does not know: {len(strays)}, "
            f"such as {min(strays)}.",
            "Check that DATABASE_URL names the database of this folder. If it does, delete them.",
        )
    if overdue := originals_overdue():
        yield warning(
            "Files",
            f"Originals past their retention time are kept for want of an analysis: {overdue}.",
            "Try their jobs again under Admin, Jobs, or delete the videos.",
        )


def _own_encoders() -> Iterator[CheckResult]:
    for encoder in StoredEncoder.objects.all():
        mend = "Restore a backup, or run `colonoq fit --embed-only --encoder {}`"
        if not has_its_files(encoder):
            remedy = mend.format("DIR") + " with the folder that it was trained into."
            yield problem(
                "Encoder", f"{encoder} is damaged or missing at {encoder.folder}.", remedy
            )
        elif lost := len(lost_embeddings(encoder)):
            text = f"Videos have lost their features by {encoder}: {lost}."
            yield problem("Encoder", text, mend.format(encoder.folder) + ".")
        else:
            yield fine("Encoder", f"{encoder} and its features are in place.")


def _has_its_essential_file(video: Video) -> bool:
    if hasattr(video, "extraction"):
        return video.extraction.has_whole_features()
    return video.original.exists()


def _writing() -> CheckResult | None:
    try:
        with scratch_folder() as scratch:
            Path(scratch, "file").touch()
            Path(scratch, "link").hardlink_to(Path(scratch, "file"))
    except OSError as error:
        return problem(
            "Disk",
            f"{settings.DATA_DIR} does not take a file and a hard link to it: {error.strerror}.",
            "Make room, make it writable for this user, or move it to a file system with links.",
        )
    return None


def check_storage() -> CheckResult:
    if outage := storage_outage():
        return problem("Disk", str(outage), "Jobs wait, and then go on by themselves.")
    return check_space()


def check_space() -> CheckResult:
    free = shutil.disk_usage(settings.DATA_DIR).free
    text = f"{free / 1e9:,.1f} GB is free for the data folder"
    remedy = "Enlarge the disk, delete videos, or set COLONOQ_KEEP_ORIGINALS_DAYS."
    if free < environment.MIN_FREE_BYTES:
        return problem("Disk", f"Only {text}, so uploads are refused.", remedy)
    if free < _LOW_DISK * environment.MIN_FREE_BYTES:
        return warning("Disk", f"Only {text}.", remedy)
    return fine("Disk", f"{text}.")


def _backups() -> CheckResult:
    last, remedy = last_backup_at(), "Run `colonoq backup DIR` every night."
    if last is None:
        return warning("Backups", "None has been made with ColonoQ.", remedy)
    text = f"The last was made {timesince(last)} ago."
    stale = timezone.now() - last > _BACKUP_STALE
    return warning("Backups", text, remedy) if stale else fine("Backups", text)


def _mail_server() -> Iterator[CheckResult]:
    if not (server := settings.MAIL):
        yield fine("Mail", "It is off. EMAIL_URL turns it on.")
        return
    try:
        smtp.check_connection(server)
    except smtp.NotSentError as error:
        remedy = "Check EMAIL_URL with those who run the mail server. Messages wait meanwhile."
        if "certificate verify failed" in str(error):
            remedy = (
                "In EMAIL_URL, use a host name that is in its certificate, and name your own "
                "authority's file in SSL_CERT_FILE."
            )
        yield problem("Mail", str(error), remedy)
    else:
        yield fine("Mail", f"The server answers at {server}. Send a test under Admin, Mail.")
    if not server.encryption and server.host not in environment.LOOPBACK_HOSTS:
        text = "Messages, with new users' password links, cross the network unencrypted."
        yield warning("Mail", text, "Start EMAIL_URL with smtp+tls:// or smtp+ssl://.")
    if not settings.PUBLIC_URL:
        text = "The links in a message open only on this machine."
        yield warning("Mail", text, "Set COLONOQ_URL to the address at which users reach ColonoQ.")


def _unsent_mail() -> Iterator[CheckResult]:
    if settings.MAIL and (count := Message.objects.troubled().count()):
        text = f"{count} {pluralize(count, 'message has,messages have')} met a problem."
        yield warning("Mail", text, "Read the causes under Admin, Mail.")
