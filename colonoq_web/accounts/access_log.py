"""Writing the access log. `dashboards.access_logging` makes an entry of each request.

The first statement with which a request or command writes also inserts its entry, in the same
transaction. So neither commits without the other, and no transaction lasts longer than its own
work needs. The entry is completed when the answer is known.
"""

import hashlib
import ipaddress
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import IntegrityError, OperationalError, connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Substr
from django.http import HttpRequest
from django.utils import timezone
from numpy.typing import NDArray

from colonoq_web.accounts.models import AccessEntry, Action, ProcedureBlock, User

logger = logging.getLogger(__name__)

_REPEATS_WITHIN = timedelta(minutes=10)
_WRITE = re.compile(r'\s*(?:INSERT(?: OR \w+)? INTO|UPDATE|DELETE FROM)\s+"?(\w+)', re.IGNORECASE)
# Every request may write to these, whether or not it changes anything.
_BOOKKEEPING = {
    "accounts_accessentry",
    "accounts_procedureblock",
    "accounts_requestcount",
    "accounts_sentform",
    "django_session",
}

Fields = dict[str, Any]

_BLOCK = 1024  # part of the stored format
_MOST_RUNS_SPELT = 10


class ProcedureSet:
    """Which procedures an answer held: a bit for each, so that 100,000 take a hundred rows."""

    def __init__(self, ids: Iterable[Any], *, summed_up: bool = False) -> None:
        self._summed_up = summed_up
        given = np.asarray(ids if isinstance(ids, np.ndarray) else list(ids), "<i8")
        ordered = np.sort(given)  # np.unique takes many times as long.
        self._ids: NDArray[np.int64] = ordered[np.diff(ordered, prepend=-1) > 0]

    @property
    def digest(self) -> str:
        """Entries with the same procedures share their rows."""
        return hashlib.sha256(self._ids.tobytes()).hexdigest()[:32] if self._ids.size else ""

    def runs(self) -> Iterator[str]:
        if (ids := self._ids).size:
            gaps = np.flatnonzero(np.diff(ids) > 1)
            for first, last in zip(ids[np.r_[0, gaps + 1]], ids[np.r_[gaps, -1]], strict=True):
                yield str(first) if first == last else f"{first}-{last}"

    def __str__(self) -> str:
        """Such as "5 procedures: 1-3, 7, 9"."""
        count, runs = self._ids.size, self.runs()
        spelt = [*islice(runs, _MOST_RUNS_SPELT), *(["..."] if next(runs, None) else [])]
        counted = f"{count:,} procedure{'s' * (count > 1)}: {', '.join(spelt)}"
        return ("figures of " if self._summed_up else "") + (counted if count else "no procedures")

    def store(self) -> None:
        digest = self.digest
        if not digest or ProcedureBlock.objects.filter(procedure_set=digest).exists():
            return
        numbers, rows = np.unique(self._ids // _BLOCK, return_inverse=True)
        held = np.zeros((len(numbers), _BLOCK), bool)
        held[rows, self._ids % _BLOCK] = True
        blocks = [
            ProcedureBlock(procedure_set=digest, number=number, bits=bits.tobytes().hex())
            for number, bits in zip(numbers.tolist(), np.packbits(held, axis=1), strict=True)
        ]
        ProcedureBlock.objects.bulk_create(blocks, ignore_conflicts=True)


def ids_in(digest: str) -> list[int]:
    ids = []
    for block in ProcedureBlock.objects.filter(procedure_set=digest).order_by("number"):
        held = np.unpackbits(np.frombuffer(bytes.fromhex(block.bits), np.uint8))
        ids += (block.number * _BLOCK + np.flatnonzero(held)).tolist()
    return ids


def ids_among(digests: QuerySet[AccessEntry, Any], wanted: Iterable[int]) -> set[int]:
    """Those of the wanted that any of these sets holds, in one query."""
    by_block: dict[int, list[int]] = {}
    for pk in wanted:
        by_block.setdefault(pk // _BLOCK, []).append(pk)
    blocks = ProcedureBlock.objects.filter(procedure_set__in=digests, number__in=by_block)
    held = dict.fromkeys(by_block, 0)
    for number, bits in blocks.values_list("number", "bits").iterator():
        held[number] |= int(bits, 16)
    return {
        pk
        for number, ids in by_block.items()
        for pk in ids
        if held[number] >> (_BLOCK - 1 - pk % _BLOCK) & 1
    }


def sets_holding(procedure_id: int) -> QuerySet[ProcedureBlock, Any]:
    """Their digests. The database reads one row of each set that has procedures near this one."""
    number, place = divmod(procedure_id, _BLOCK)
    digits = [f"{digit:x}" for digit in range(16) if digit & (8 >> place % 4)]
    near = ProcedureBlock.objects.filter(number=number)
    holding = near.alias(digit=Substr("bits", place // 4 + 1, 1)).filter(digit__in=digits)
    return holding.values("procedure_set")


@dataclass
class Notes:
    """What the code behind a request knows, and its address does not say."""

    as_write: Callable[["Notes"], Fields]  # the entry, as far as it is known while writing
    action: Action | None = None
    user: User | None = None
    procedure_id: int | None = None
    procedures: ProcedureSet | None = None
    details: list[str] = field(default_factory=list)
    _entry_id: int = 0
    _committed: bool = False

    @property
    def has_written(self) -> bool:
        return self._committed or self._is_writing

    @property
    def _is_writing(self) -> bool:
        """Django forgets what waits for a commit on a rollback, also on one to a savepoint."""
        return any(waiting[1] == self._on_commit for waiting in connection.run_on_commit)

    def _on_commit(self) -> None:
        self._committed = True

    def enter_with_first_write(
        self, execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Fields
    ) -> Any:
        write = _WRITE.match(str(sql))
        if not write or write[1] in _BOOKKEEPING or self.has_written:
            return execute(sql, params, many, context)
        on_its_own = not connection.in_atomic_block
        with transaction.atomic(savepoint=False):
            try:
                self._entry_id = AccessEntry.objects.create(**self.as_write(self)).pk
            except IntegrityError as error:  # The writer would take it for a double of its own.
                raise OperationalError("The access log takes no entries.") from error
            connection.on_commit(self._on_commit)
            result = execute(sql, params, many, context)
            if on_its_own:
                _read_ahead(context["cursor"])
            return result

    def amend_entry(self) -> None:
        if self.has_written and connection.in_atomic_block:
            AccessEntry.objects.filter(pk=self._entry_id).update(**self.as_write(self))

    def record(self, entry: Fields, *, unless_repeated: bool = False) -> None:
        if held := self.procedures:
            detail = "; ".join(filter(None, [entry["detail"], str(held)]))
            entry = {**entry, "detail": detail, "procedure_set": held.digest}
        recent = AccessEntry.objects.filter(at__gte=timezone.now() - _REPEATS_WITHIN)
        try:
            if unless_repeated and not self.has_written and recent.filter(**entry).exists():
                return
            if held:
                held.store()
            if self.has_written:
                AccessEntry.objects.filter(pk=self._entry_id).update(**entry)
            else:
                AccessEntry.objects.create(**entry)
        except DatabaseError:
            # A write has its entry and must be acknowledged. A full disk must not hide the pages.
            in_full = {"procedures": ", ".join(held.runs())} if held else {}
            logger.error("The access log could not take this entry: %s", entry | in_full)


def _read_ahead(cursor: Any) -> None:
    """SQLite cannot commit while a new row's id is unread, and Django reads it only afterwards."""
    if cursor.description:
        rows = iter(cursor.fetchall())
        vars(cursor).update(fetchone=partial(next, rows, None), fetchall=partial(list, rows))


_notes: ContextVar[Notes | None] = ContextVar("access_log_notes", default=None)


@contextmanager
def taking_notes(as_write: Callable[[Notes], Fields]) -> Iterator[Notes]:
    earlier = _notes.set(notes := Notes(as_write))
    try:
        with connection.execute_wrapper(notes.enter_with_first_write):
            yield notes
    finally:
        _notes.reset(earlier)


@contextmanager
def command(name: str) -> Iterator[None]:
    """An entry for what a command does within, unless it writes nothing and notes no action."""

    def entry(notes: Notes) -> Fields:
        return {
            "via": "command line",
            "action": notes.action or Action.CHANGED,
            "route": name,
            "procedure_id": notes.procedure_id,
            "detail": "; ".join(notes.details),
        }

    with taking_notes(entry) as notes:
        yield
    if notes.has_written or notes.action:
        notes.record(entry(notes))


def note(
    detail: str = "",
    *,
    action: Action | None = None,
    user: User | None = None,
    procedure_id: int | None = None,
) -> None:
    """Add to the entry under way, if any. Give no reference or file name.

    What is noted before a write's transaction ends commits with it.
    """
    if notes := _notes.get():
        notes.action, notes.user = action or notes.action, user or notes.user
        notes.procedure_id = procedure_id or notes.procedure_id
        notes.details += [detail] if detail else []
        notes.amend_entry()


def note_procedures(ids: Iterable[Any]) -> None:
    """Those that the answer holds one by one."""
    if notes := _notes.get():
        notes.procedures = ProcedureSet(ids)


def note_figures_of(ids: Iterable[Any]) -> None:
    """Those that the answer sums up. If it also lists some, its entry names those."""
    if (notes := _notes.get()) and notes.procedures is None:
        notes.procedures = ProcedureSet(ids, summed_up=True)


def client_address(request: HttpRequest) -> str | None:
    """Counted from the right, as a client can write anything before what our proxies add."""
    forwarded = request.headers.get("X-Forwarded-For", "").split(",")
    hops = [*filter(None, map(str.strip, forwarded)), request.META.get("REMOTE_ADDR", "")]
    hop = hops[-1 - settings.PROXIES] if len(hops) > settings.PROXIES else hops[-1]
    if hop.count(":") == 1:  # Some proxies add the port.
        hop = hop.partition(":")[0]
    try:
        return str(ipaddress.ip_address(hop.partition("%")[0]))
    except ValueError:
        return None
