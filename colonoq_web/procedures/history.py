"""Writing and reading a procedure's history.

A write says once who is behind it, with `made_by`. Whatever it then causes, such as counting the
findings again, is recorded under the same name.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from django.db import connection
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Right, Role
from colonoq_web.procedures.bulk import insert
from colonoq_web.procedures.models import Event, FormerSiteName, HistoryEntry, Procedure, Via
from colonoq_web.procedures.values import plain

Changes = Sequence[tuple[str, Any, Any]]  # each a name, and its plain value before and after


class _Author(NamedTuple):
    via: str = Via.AUTOMATIC.value
    user: str = ""
    source: str = ""
    reason: str = ""


_author: ContextVar[_Author | None] = ContextVar("history_author", default=None)


@contextmanager
def made_by(
    user: User, via: Via = Via.HAND, *, source: str = "", reason: str = ""
) -> Iterator[None]:
    """The outermost counts: an edit that the API makes is the API's."""
    earlier = _author.set(_author.get() or _Author(via.value, user.username, source, reason))
    try:
        yield
    finally:
        _author.reset(earlier)


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> Changes:
    """Among the names in `after`."""
    pairs = ((name, plain(before.get(name)), plain(value)) for name, value in after.items())
    return [(name, old, new) for name, old, new in pairs if old != new]


def record(event: Event, changes: Iterable[tuple[int, Changes]]) -> None:
    """By procedure, in the transaction that writes. Where nothing changed, nothing is recorded."""
    _insert(event, ((pk, json.dumps(own)) for pk, own in changes if own))


def record_new(procedure_ids: Iterable[int]) -> None:
    """Without their values: each later change says what it replaces."""
    _insert(Event.CREATED, ((pk, "[]") for pk in procedure_ids))


def _insert(event: Event, rows: Iterable[tuple[int, str]]) -> None:
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    shared = (now, event.value, *(_author.get() or _Author()))
    columns = ("procedure_id", "changes", "at", "event", *_Author._fields)
    insert(HistoryEntry, columns, (row + shared for row in rows))


def history_of(procedure: Procedure, reader: User) -> list[HistoryEntry]:
    """The latest first, without what is not this reader's to know. Do not save them."""
    entries = list(procedure.history.order_by("-pk"))
    if Right.MANAGE not in reader.rights:  # A physician reads the reason with their own dispute.
        for entry in entries:
            entry.reason = ""
    if reader.role == Role.PHYSICIAN:
        own = (procedure.physician, *procedure.physician.aliases.all())
        _hide_others(entries, "physician", [each.name for each in own])
    if reader.role != Role.ADMIN and any(c[0] == "site" for e in entries for c in e.changes):
        sites = Site.objects.visible_to(reader)
        named = (*sites, *FormerSiteName.objects.filter(site__in=sites))
        _hide_others(entries, "site", [each.name for each in named])
    return entries


def _hide_others(entries: list[HistoryEntry], kind: str, names: list[str]) -> None:
    known = set(map(name_key, names))
    for change in (each for entry in entries for each in entry.changes if each[0] == kind):
        change[1:] = [n if name_key(n) in known else f"Another {kind}" for n in change[1:]]
