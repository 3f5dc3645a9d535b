"""Importing the files that appear in sources' folders. The folders themselves are only read.

Each new file is copied, since the next night's may take its name. A source's files are imported
in the order in which they were written, so none is imported past one that needs a decision.
"""

import hashlib
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from filelock import FileLock, Timeout

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, User
from colonoq_web.accounts.roles import Right, Role
from colonoq_web.analysis.outages import DATABASE_OUTAGES
from colonoq_web.analysis.videos.intake import plain_name, sync_to_disk
from colonoq_web.importing.columns import Memory
from colonoq_web.importing.models import Delivery, DeliveryState, Source
from colonoq_web.importing.reports.plan import ProcedurePlan, unknown_names
from colonoq_web.importing.sheet import MOST_BYTES, Problem, Remedy, UnreadableError
from colonoq_web.importing.tables import TablePlan, plan_table, read_table, write_table
from colonoq_web.procedures import history
from colonoq_web.procedures.models import Via

logger = logging.getLogger(__name__)

ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
SETTLE_S = 15  # for which a file must stay unchanged, as its writer may not have finished

# A problem's own words may quote a patient's, so only its kind is stored.
_QUESTIONS = {
    Remedy.ENCODING: "its encoding",
    Remedy.SHEET: "which sheet to read",
    Remedy.DATE_ORDER: "the order of day and month",
    Remedy.COLUMN: "a column",
    Remedy.VALUE: "a word or name that is not known",
    Remedy.SITE: "its site",
    Remedy.NEW_SITE: "its site",
    Remedy.EMPTY_COUNTS: "what an empty count means",
    Remedy.UNIT: "the unit of withdrawal times",
    Remedy.NAMESAKE: "a physician's name",
    Remedy.PHYSICIAN_AND_DATE: "another physician or date than the stored one",
    Remedy.KIND: "whether it holds procedures or jars",
    Remedy.PATIENTS: "joining by patient number",
}


class SourceWatch:
    def __init__(self, settle_s: float = SETTLE_S) -> None:
        self._settle_s = settle_s
        # Timed by this machine's clock, because a share's may be hours out.
        self._first_seen: dict[str, float] = {}

    def turn(self) -> None:
        """Takes every file that has stopped changing, and imports what needs no decision."""
        try:
            with FileLock(Path(settings.DATA_DIR, "deliveries.lock"), timeout=0):
                seen, self._first_seen = self._first_seen, {}
                for source in Source.objects.all():
                    if source.folder:
                        self._collect(source, seen)
                    _import_in_turn(source)
                _remove_stray_copies()
        except Timeout:
            pass  # Another sweep has its turn.

    def _collect(self, source: Source, seen: dict[str, float]) -> None:
        known, error = set(source.deliveries.values_list("seen_as", flat=True)), ""
        try:
            new = [(path, mark) for path, mark in _files_in(source.folder) if mark not in known]
            self._first_seen |= {mark: seen.get(mark, time.monotonic()) for _, mark in new}
            for path, mark in new:
                if time.monotonic() - self._first_seen[mark] < self._settle_s:
                    break
                _take(source, path, mark)
        except OSError as fault:
            error = f"The folder or a file in it cannot be read: {fault.strerror}."
        if error != source.folder_error:
            Source.objects.filter(pk=source.pk).update(folder_error=error)


def _files_in(folder: str) -> Iterator[tuple[Path, str]]:
    """The oldest first. A link could lead to any file on this machine."""
    with os.scandir(folder) as entries:
        plain = [each for each in entries if each.is_file(follow_symlinks=False)]
    tables = [e for e in plain if e.name.lower().endswith(ENDINGS) and e.name[0] not in ".~"]
    for each in sorted(tables, key=lambda each: (each.stat().st_mtime_ns, each.name)):
        if each.stat().st_size:
            yield Path(each.path), _mark_of(Path(each.path))


def _mark_of(path: Path) -> str:
    stat = path.stat()
    said = os.fsencode(f"{path}\0{stat.st_size}\0{stat.st_mtime_ns}")
    return hashlib.sha256(said).hexdigest()


def _take(source: Source, path: Path, mark: str) -> None:
    with path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)  # enough to be refused for its size
    if _mark_of(path) != mark:
        return
    delivery = Delivery(source=source, seen_as=mark, digest=hashlib.sha256(content).hexdigest())
    # An old file that is copied in again must not undo the newer ones, or pass for a sign of life.
    if source.deliveries.filter(digest=delivery.digest).exists():
        delivery.state, delivery.outcome = DeliveryState.DISCARDED, "The same as an earlier file."
        delivery.save()
        return
    delivery.name = plain_name(path.name)
    delivery.copy.parent.mkdir(exist_ok=True)
    delivery.copy.write_bytes(content)
    for each in (delivery.copy, delivery.copy.parent):
        sync_to_disk(each)
    with transaction.atomic():
        delivery.save()
        Source.objects.filter(pk=source.pk).update(heard_at=timezone.now())


def _import_in_turn(source: Source) -> None:
    while (next_one := source.deliveries.unsettled().first()) and next_one.state == "queued":
        try:
            why = _import(next_one)
        except DATABASE_OUTAGES:
            raise
        except ValidationError:
            return  # Someone changed its procedures meanwhile, and the next turn tries again.
        except FileNotFoundError:  # It is taken again, if the folder still has it.
            next_one.delete()
            continue
        except Exception:
            logger.exception("The import of %s failed.", next_one)
            why = "Its import failed. The server's log says why."
        if why:
            queued = Delivery.objects.filter(pk=next_one.pk, state=DeliveryState.QUEUED)
            queued.update(state=DeliveryState.WAITING, outcome=why)


def _import(delivery: Delivery) -> str:
    """Returns why it waits, if it does. Its source keeps the import to its own sites."""
    user = User(role=Role.ADMIN)
    choices = Memory(user, delivery.source_id).choices()
    try:
        sheet = read_table(delivery.copy.read_bytes(), choices)
    except UnreadableError as error:
        return _in_few_words([error.problem])
    plan = plan_table(user=user, sheet=sheet, choices=choices)
    if [each.remedy for each in plan.problems] == [Remedy.NO_ROWS]:
        _settle(delivery, DeliveryState.IMPORTED, "It has no rows.")
        return ""
    if why := _in_few_words(plan.problems) or _doubt_about_names(plan):
        return why
    via = Via.WATCHED_IMPORT if isinstance(plan, ProcedurePlan) else Via.WATCHED_LABORATORY
    with access_log.command("sweep"), history.made_by(user, via, source=delivery.source.name):
        access_log.note(f"source {delivery.source}")
        write_delivery(user=user, delivery=delivery, plan=plan)
    return ""


def _in_few_words(problems: list[Problem]) -> str:
    asked = dict.fromkeys(_QUESTIONS[each.remedy] for each in problems if each.remedy in _QUESTIONS)
    errors = sum(each.remedy not in _QUESTIONS for each in problems)
    said = [f"It asks about {'; '.join(asked)}."] * bool(asked)
    return " ".join(said + [f"It has {errors:,} error{'s' * (errors > 1)}."] * bool(errors))


def _doubt_about_names(plan: TablePlan) -> str:
    """A preview only points these out, but here nobody is looking."""
    names = unknown_names(plan, "physician") if isinstance(plan, ProcedurePlan) else []
    mapped = plan.choices.values.get("physician", {})
    in_doubt = any(each.resembles and each.key not in mapped for each in names)
    return "A new physician's name looks like another's." * in_doubt


def write_delivery(*, user: User, delivery: Delivery, plan: TablePlan) -> None:
    """If the process dies in between, the file is imported again, which changes nothing."""
    if delivery != delivery.source.deliveries.unsettled().first():
        raise ValidationError("This file is no longer the next of its source.")
    write_table(user=user, plan=plan)
    _settle(delivery, DeliveryState.IMPORTED, f"{plan.counts}.")


def discard_delivery(*, user: User, delivery: Delivery) -> None:
    user.require(Right.MANAGE)
    access_log.note(f"{delivery} of source {delivery.source}", action=Action.DELETED)
    _settle(delivery, DeliveryState.DISCARDED, f"Discarded by {user}.")


def _settle(delivery: Delivery, state: DeliveryState, outcome: str) -> None:
    unsettled = Delivery.objects.filter(pk=delivery.pk).unsettled()
    unsettled.update(state=state, outcome=outcome, name="")
    delivery.copy.unlink(missing_ok=True)


def _remove_stray_copies() -> None:
    """Those of a process that died."""
    if copies := set(Path(settings.DATA_DIR, "deliveries").glob("*")):
        for path in copies - {each.copy for each in Delivery.objects.unsettled()}:
            path.unlink(missing_ok=True)
