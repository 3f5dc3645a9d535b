"""For whom each row counts: by identifier first, and else by name.

Two people must never be judged as one. So a name at a further site is asked about, and a name
with another identifier than the stored one is someone else's, or an error.
"""

from collections import defaultdict
from itertools import chain
from typing import NamedTuple

from colonoq_web.accounts.models import User
from colonoq_web.accounts.names import loose_key, without_invisibles
from colonoq_web.importing.cells.values import names_no_one
from colonoq_web.importing.columns import ANOTHER, EVERY
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.plan import Namesake, ProcedurePlan
from colonoq_web.importing.reports.records import Name, Record
from colonoq_web.importing.sheet import Problem, Remedy, quoted
from colonoq_web.procedures.directory import lookalikes, may_respell, namesake_at
from colonoq_web.procedures.models import Physician, Procedure

_NAMES_IN_A_NOTE = 5


def apply_supervisors(table: Table) -> None:
    """Where a row has a supervisor, they become its physician, and its physician the trainee."""
    columns = table.by_field
    if not (supervisor := columns.get("supervisor")):
        return
    if not (physician := columns.get("physician")):
        supervisor.field = "physician"
        return
    identifier = columns.get("physician_identifier")
    for _, cells in table.rows:
        senior, junior = cells[supervisor.index], cells[physician.index]
        if names_no_one(senior) or loose_key(senior) == loose_key(junior):
            cells[supervisor.index] = ""
        else:
            cells[physician.index], cells[supervisor.index] = senior, junior
            if identifier:
                cells[identifier.index] = ""


class _Mention(NamedTuple):
    """How some rows name their physician."""

    site: Name
    named: Name | None
    text: str
    identifier: str | None


class Physicians:
    def __init__(self, user: User, plan: ProcedurePlan) -> None:
        self._user, self._plan = user, plan
        self._directory = plan.directories["physician"]
        self._works_at: dict[Name, set[int | None]] = defaultdict(set)
        stored = {each.id: each for each in self._directory.known.values()}
        listed = Physician.sites.through.objects.values_list("physician", "site")
        worked = Procedure.objects.values_list("physician", "site").distinct()
        for pk, site_id in (each for each in chain(listed, worked) if each[0] in stored):
            self._works_at[stored[pk]].add(site_id)
        identified = Physician.objects.exclude(identifier="").values_list("pk", "identifier")
        self._identifiers = {stored[pk]: key for pk, key in identified if pk in stored}
        self._holders = {_number(key): name for name, key in self._identifiers.items()}
        self._gained: dict[Name, str] = {}
        self._first: dict[Name, Name] = {}  # the site of each physician who has none yet
        self._newcomers: dict[tuple[Name, Name], str] = {}  # by site and physician, as spelled
        self._identified: dict[tuple[Name, Name], set[Name]] = defaultdict(set)  # by site and name
        self._spellings: dict[Name, set[Name]] = defaultdict(set)  # of each identifier's holder

    def tell_apart(self, records: list[Record]) -> list[Record]:
        """Gives each row its physician. Returns those where nothing speaks against that."""
        table = self._plan.table
        column, cells = table.by_field.get("physician"), dict(table.rows)
        if not column and "physician_identifier" not in table.by_field:
            return records
        mentions = defaultdict(list)
        for row, values in records:
            if "supervisor" in values:
                junior = values.pop("supervisor")
                values["trainee"] = values.get("trainee") or junior
            text = cells[row][column.index] if column else ""
            identifier = values.pop("physician_identifier", None)
            mentions[values["site"], values.get("physician"), text, identifier].append(
                (row, values)
            )
        refused: set[int] = set()
        for mention in sorted(map(_Mention._make, mentions), key=self._surest_first):
            try:
                physician = self._meant(mention)
            except ValueError as error:
                table.refuse(mentions[mention][0][0], "physician_identifier", str(error))
                refused.update(row for row, _ in mentions[mention])
                continue
            own = {loose_key(mention.text), loose_key(str(physician))}
            for _, values in mentions[mention]:
                values["physician"] = physician
                if values.get("trainee") and loose_key(values["trainee"]) in own:
                    values["trainee"] = ""
        return [record for record in records if record[0] not in refused]

    def _surest_first(self, mention: _Mention) -> tuple[bool, ...]:
        site, named, _, identifier = mention
        is_at_home = named is not None and site.id in self._works_at[named]
        return not identifier, not is_at_home, not (named and named.id), not named

    def _meant(self, mention: _Mention) -> Name | None:
        site, named, text, identifier = mention
        if not named:
            if identifier and _number(identifier) not in self._holders:
                raise ValueError(f"No physician has {quoted(identifier)} yet. Give their name too.")
            return self._holders[_number(identifier)] if identifier else None
        spelling = " ".join(without_invisibles(text).split())
        if not identifier:
            if (as_in_other_rows := self._identified[site, named]) and len(as_in_other_rows) > 1:
                raise ValueError(f"Two physicians are called {quoted(text)}. Give the identifier.")
            return next(iter(as_in_other_rows), None) or self._by_name(site, named, spelling)
        if physician := self._holders.get(_number(identifier)):
            self._check_name(physician, self._namesake_here(site, spelling) or named, identifier)
        else:
            physician = self._first_with(identifier, site, named, spelling)
        self._identified[site, named].add(physician)
        self._spellings[physician].add(named)
        return physician

    def _check_name(self, holder: Name, named: Name, identifier: str) -> None:
        """A column of the hospital's own number, say, must not make one physician of all."""
        if named == holder or lookalikes(named.name, [holder.name]):
            return
        if named in self._identifiers:
            raise ValueError(f"This is the identifier of {holder}, and {named} has another.")
        # One other name may be a married one, unless that is a stored physician's too.
        others = [
            each
            for each in sorted(self._spellings[holder], key=str)
            if not _are_alike(each, named) and (named.id or not _are_alike(each, holder))
        ]
        if others or holder in self._gained:
            other = others[0] if others else holder
            raise ValueError(
                f"{quoted(other.name)} and {quoted(named.name)} both have {quoted(identifier)}. "
                "If they are one person, choose one name for both. If not, correct the "
                "identifier, or leave its column out."
            )

    def _first_with(self, identifier: str, site: Name, named: Name, spelling: str) -> Name:
        """The physician who gains an identifier that nobody has."""
        is_another = named in self._identifiers and not self._is_at(site, named)
        if is_another and not self._namesake_here(site, spelling):
            physician = self._directory.added(namesake_at(site.name, spelling))
        else:
            physician = self._by_name(site, named, spelling)
        if physician in self._identifiers:
            raise ValueError(
                f"{quoted(physician.name)} has another identifier. If this is the same person, "
                "correct the one that is wrong. If not, an admin can add the other physician, "
                "with this identifier and a name of their own."
            )
        self._identifiers[physician] = self._gained[physician] = identifier
        self._holders[_number(identifier)] = physician
        return physician

    def _namesake_here(self, site: Name, spelling: str) -> Name | None:
        known = self._plan.directories["site"].known
        # The site may have been renamed since.
        for site_name in (site.name, *(key for key, each in known.items() if each == site)):
            if stored := self._directory.known.fitting(namesake_at(site_name, spelling)):
                return min(stored, key=str)
        return None

    def _is_at(self, site: Name, physician: Name) -> bool:
        home = self._works_at[physician]
        return site.id in home or (not home and self._first.setdefault(physician, site) == site)

    def _by_name(self, site: Name, physician: Name, spelling: str) -> Name:
        """This site's own physician of that name, where there is one or the user wants one."""
        if stored := self._namesake_here(site, spelling):
            return stored
        if self._is_at(site, physician):
            return physician
        self._newcomers[site, physician] = spelling
        if self._answer(spelling) != ANOTHER:
            return physician
        own_name = namesake_at(site.name, spelling)
        try:
            return self._directory.added(own_name)
        except ValueError as error:
            self._plan.problems.append(Problem(f"{quoted(own_name)}: {error}"))
            return physician

    def _answer(self, spelling: str) -> str:
        answers = self._plan.choices.namesakes
        return answers.get(loose_key(spelling)) or answers.get(EVERY, "")

    def conclude(self) -> None:
        """Once the rows are sorted, since only those under whom they would be filed matter."""
        places = self._plan.places()
        self._ask_about_namesakes(places)
        self._give_identifiers(places)
        respelled = [
            f"{quoted(named.name)} is {quoted(holder.name)}"
            for holder, spellings in self._spellings.items()
            for named in sorted(spellings - {holder}, key=str)
        ]
        if respelled:
            more = len(respelled) - _NAMES_IN_A_NOTE
            said = ", ".join(respelled[:_NAMES_IN_A_NOTE]) + f" and {more} more" * (more > 0)
            self._plan.notes.append(f"By their identifiers, {said}.")

    def _give_identifiers(self, places: set[tuple[Name, Name]]) -> None:
        plan, filed_under = self._plan, {physician for _, physician in places}
        unasked = {who for (_, who), text in self._newcomers.items() if not self._answer(text)}
        stored = Physician.objects.in_bulk([each.id for each in self._gained if each.id])
        for physician, identifier in self._gained.items():
            if physician.id in stored and not may_respell(self._user, stored[physician.id]):
                plan.notes.append(
                    f"The identifier of {quoted(physician.name)} is not saved, since they also "
                    "work at a site that is not yours."
                )
            elif physician in filed_under or (physician.id and physician not in unasked):
                plan.identifiers[physician] = identifier
        if plan.identifiers:
            plan.notes.append(f"Physicians who gain an identifier: {len(plan.identifiers):,}.")

    def _ask_about_namesakes(self, places: set[tuple[Name, Name]]) -> None:
        plan = self._plan
        for (site, physician), spelling in self._newcomers.items():
            answered = bool(self._answer(spelling))
            if answered or (site, physician) in places:
                plan.namesakes[loose_key(spelling)] = Namesake(spelling, site, not answered)
        for each in (each for each in plan.namesakes.values() if each.in_doubt):
            message = (
                f"{quoted(each.text)} is new at {quoted(each.site.name)}, but a physician of this "
                "name works at another site. Is it the same person, or another?"
            )
            plan.problems.append(Problem(message, remedy=Remedy.NAMESAKE))


def _number(identifier: str) -> str:
    return identifier.lstrip("0")  # A spreadsheet drops them.


def _are_alike(one: Name, other: Name) -> bool:
    return one == other or bool(lookalikes(one.name, [other.name]))
