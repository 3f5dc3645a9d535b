"""Names that could misfile a whole table: one site spelled two ways, or two people spelled one."""

from collections import Counter, defaultdict
from itertools import chain

from colonoq_web.accounts.names import loose_key, without_invisibles
from colonoq_web.importing.columns import ANOTHER, EVERY
from colonoq_web.importing.plan import Namesake, Plan
from colonoq_web.importing.records import Record
from colonoq_web.importing.sheet import Problem, Remedy, quoted
from colonoq_web.importing.values import Name
from colonoq_web.procedures.directory import lookalikes, namesake_at
from colonoq_web.procedures.models import Physician, Procedure

_ROWS_COMPARED = 500


def without_doubtful_sites(plan: Plan, records: list[Record]) -> list[Record]:
    """A second site for one place would hold each of its procedures again."""
    directory = plan.directories["site"]
    at_new_sites = defaultdict(list)
    for record in records:
        if record[1]["site"].id is None:
            at_new_sites[record[1]["site"]].append(record)
    settled = list(directory.visible)
    for site, own in sorted(at_new_sites.items(), key=lambda each: -len(each[1])):
        if directory.is_confirmed(site):
            settled.append(site.name)
            continue
        if alike := lookalikes(site.name, settled):
            doubt = "looks like"
        elif alike := _sites_that_hold(own[:_ROWS_COMPARED]):
            doubt = "has procedures of"
        else:
            settled.append(site.name)
            continue
        directory.doubtful[site] = alike
        message = f"The site {quoted(site.name)} {doubt} {quoted(alike[0])}. Is it that, or new?"
        plan.problems.append(Problem(message, remedy=Remedy.NEW_SITE))
    return [record for record in records if record[1]["site"] not in directory.doubtful]


def _sites_that_hold(records: list[Record]) -> list[str]:
    """Where these references are stored with the same date and physician."""
    given = {
        (values["reference"], values.get("performed_on"), values["physician"].id)
        for _, values in records
        if values.get("physician")
    }
    stored = Procedure.objects.filter(reference__in={reference for reference, _, _ in given})
    rows = stored.values_list("site__name", "reference", "performed_on", "physician")
    return [name for name, _ in Counter(r[0] for r in rows if r[1:] in given).most_common()]


class Namesakes:
    """A name at a further site may be the same physician's, or another person's."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._works_at: dict[int | None, set[int | None]] = defaultdict(set)
        listed = Physician.sites.through.objects.values_list("physician", "site")
        worked = Procedure.objects.values_list("physician", "site").distinct()
        for physician_id, site_id in chain(listed, worked):
            self._works_at[physician_id].add(site_id)
        self._first: dict[Name, Name] = {}  # the site of each physician who has none yet
        self._newcomers: dict[tuple[Name, Name], str] = {}  # by site and physician, as spelled

    def tell_apart(self, records: list[Record]) -> None:
        """Gives each row its own site's physician, where there is one or the user wants one."""
        if (column := self._plan.table.by_field.get("physician")) is None:
            return
        cells, meant = dict(self._plan.table.rows), {}
        for row, values in records:
            if values["physician"]:
                place = (values["site"], values["physician"], cells[row][column.index])
                if place not in meant:
                    meant[place] = self._meant(*place)
                values["physician"] = meant[place]

    def _meant(self, site: Name, physician: Name, text: str) -> Name:
        directory = self._plan.directories["physician"]
        spelling = " ".join(without_invisibles(text).split())
        own_name = namesake_at(site.name, spelling)
        site_names = (
            key for key, each in self._plan.directories["site"].known.items() if each == site
        )
        for site_name in (site.name, *site_names):  # It may have been renamed since.
            if stored := directory.known.fitting(namesake_at(site_name, spelling)):
                return min(stored, key=str)
        home = self._works_at[physician.id]
        if site.id in home or (not home and self._first.setdefault(physician, site) == site):
            return physician
        self._newcomers[site, physician] = spelling
        if self._answer(spelling) != ANOTHER:
            return physician
        try:
            return directory.added(own_name)
        except ValueError as error:
            self._plan.problems.append(Problem(f"{quoted(own_name)}: {error}"))
            return physician

    def _answer(self, spelling: str) -> str:
        answers = self._plan.choices.namesakes
        return answers.get(loose_key(spelling)) or answers.get(EVERY, "")

    def ask(self) -> None:
        """Once the rows are sorted, and only of the physicians whom they would be filed under."""
        plan, places = self._plan, self._plan.places()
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
