"""The process that mends what a death left undone, and does the installation's housekeeping."""

import logging
import math
import threading
import time
from collections.abc import Callable

from django.conf import settings
from django.db import connection

from colonoq_web import celery, environment
from colonoq_web.analysis import attempts
from colonoq_web.analysis.fitting.activation import rescore_after_upgrade
from colonoq_web.analysis.fitting.timing import learn_timing_when_due
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.mucosa.frame_selection import choose_due_frames, segment_earlier_videos
from colonoq_web.analysis.outages import DATABASE_OUTAGES, DiskFullError, storage_outage
from colonoq_web.analysis.scoring.rescoring import rescore_owed
from colonoq_web.analysis.videos.parts import catch_up_on_matching
from colonoq_web.analysis.videos.picture_checks import queue_picture_checks
from colonoq_web.audit.mirror.change_log import shorten_the_change_log
from colonoq_web.feedback.mail.outbox import send_due_mail
from colonoq_web.feedback.mail.schedule import forget_old_mail, queue_regular_mail
from colonoq_web.importing.deliveries import SourceWatch
from colonoq_web.importing.sources import forget_expired_patients
from colonoq_web.operations import heartbeats
from colonoq_web.operations.backups.making import remove_killed_backups
from colonoq_web.operations.models import Service
from colonoq_web.operations.retention import apply_retention
from colonoq_web.procedures.laboratory import match_waiting_jars
from colonoq_web.uploads.resumable import tidy_uploads

logger = logging.getLogger(__name__)

_QUICK_S = min(environment.JOB_LEASE_S / 4, 2)
_SLOW_S = min(environment.JOB_LEASE_S, 20)
_FOLDERS_S = 5


def _report_itself() -> None:
    heartbeats.beat(Service.SWEEP, environment.worker_name())


# With the seconds from the end of one turn to the next.
_CHORES: dict[Callable[[], object], float] = {
    _report_itself: heartbeats.BEAT_EVERY_S,
    attempts.recover_lapsed: _QUICK_S,
    rescore_owed: _QUICK_S,
    rescore_after_upgrade: _SLOW_S,
    choose_due_frames: _QUICK_S,
    queue.wake_for_waiting: _SLOW_S,
    celery.purge_delivered: _SLOW_S,
    tidy_uploads: _SLOW_S,
    learn_timing_when_due: _SLOW_S,
    queue_picture_checks: _SLOW_S,
    segment_earlier_videos: _SLOW_S,
    apply_retention: _SLOW_S,
    remove_killed_backups: _SLOW_S,
    heartbeats.forget_the_silent: 600,
    shorten_the_change_log: 600,
    forget_expired_patients: 600,
    forget_old_mail: 600,
}
# The others would take absent files for lost ones, or blame videos for their workers' silence.
_DURING_AN_OUTAGE = {_report_itself}
_ON_A_FULL_DISK = {*_DURING_AN_OUTAGE, tidy_uploads, apply_retention, remove_killed_backups}


class Sweep:
    def __init__(self, chores: dict[Callable[[], object], float] = _CHORES) -> None:
        self._chores = chores
        self._due = dict.fromkeys(chores, -math.inf)
        self._outage = ""

    def turn_for_ever(self) -> None:
        while True:
            self.turn()
            time.sleep(_QUICK_S)

    def turn(self) -> None:
        """Do the chores that are due. No failure may end the sweep."""
        for chore, every_s in self._chores.items():
            # Asked again, as what is learnt of the storage may put a chore off.
            if not (self._is_due(chore) and self._storage_allows(chore) and self._is_due(chore)):
                continue
            what = chore.__name__.replace("_", " ").strip()
            try:
                chore()
            except DATABASE_OUTAGES as error:
                logger.warning("The sweep could not %s: %s", what, str(error).partition("\n")[0])
                connection.close()
                self._spare_leases()
            except Exception:
                logger.exception("The sweep could not %s.", what)
            self._due[chore] = max(self._due[chore], time.monotonic() + every_s)

    def _is_due(self, chore: Callable[[], object]) -> bool:
        return time.monotonic() >= self._due[chore]

    def _storage_allows(self, chore: Callable[[], object]) -> bool:
        asked_at = time.monotonic()
        outage = storage_outage()
        if outage or time.monotonic() - asked_at > _QUICK_S:  # A share may hang, and not fail.
            self._spare_leases()
        if str(outage or "") != self._outage and _report_itself in self._chores:
            self._outage = str(outage or "")
            logger.warning(f"Jobs wait. {outage}" if outage else "The data folder is well again.")
        if isinstance(outage, DiskFullError):
            return chore in _ON_A_FULL_DISK
        return outage is None or chore in _DURING_AN_OUTAGE

    def _spare_leases(self) -> None:
        """Nobody could renew one meanwhile, and that is not the videos' fault."""
        self._due[attempts.recover_lapsed] = time.monotonic() + environment.JOB_LEASE_S


def sweep_for_ever() -> None:
    celery.prepare_broker()
    watch = SourceWatch()

    def import_from_folders() -> None:
        watch.turn()

    # A large file takes a minute and a share may hang, while leases cannot wait.
    imports = Sweep(
        {import_from_folders: _FOLDERS_S, match_waiting_jars: 600, catch_up_on_matching: _SLOW_S}
    )
    threading.Thread(target=imports.turn_for_ever, daemon=True).start()
    if settings.MAIL:  # A slow server must hold up nothing else.
        mail = Sweep({queue_regular_mail: _SLOW_S, send_due_mail: _QUICK_S})
        threading.Thread(target=mail.turn_for_ever, daemon=True).start()
    Sweep().turn_for_ever()
