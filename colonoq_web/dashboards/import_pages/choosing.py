"""The preview's selectors, and reading their answers back into the choices.

A selector's name says what it maps, so answers are read without the plan that they were asked for.
"""

from collections.abc import Collection
from dataclasses import dataclass

from django.http import QueryDict

from colonoq_web.procedures.by_name import namesake_at
from colonoq_web.procedures.importing import summary
from colonoq_web.procedures.importing.choices import (
    ANOTHER,
    CONFLICT_ANSWERS,
    EVERY,
    KEEP,
    NAMESAKE_ANSWERS,
    REPLACE,
    SAME,
    Choices,
)
from colonoq_web.procedures.importing.columns import LABELS, MAPPABLE
from colonoq_web.procedures.importing.csv_file import ENCODINGS
from colonoq_web.procedures.importing.dates import ORDERS
from colonoq_web.procedures.importing.empty_counts import COUNTS, MEANINGS, NONE, UNKNOWN
from colonoq_web.procedures.importing.plan import Plan
from colonoq_web.procedures.importing.problems import Remedy
from colonoq_web.procedures.importing.values import OPTIONS
from colonoq_web.procedures.importing.withdrawal_times import UNITS

_AUTOMATIC = ""
_NOTHING = "-"  # a column that is left out, or a value that is unknown
_MOST_SELECTORS = 150  # of each kind, to stay below Django's limit on a form's fields
_OFFERED: dict[str, Collection[str]] = {
    "encoding": ENCODINGS,
    "date_order": ORDERS,
    "withdrawal_unit": UNITS,
    "physician_and_date": CONFLICT_ANSWERS,
}


@dataclass(frozen=True)
class Selector:
    name: str
    label: str
    options: dict[str, str]  # none for a field to type in
    chosen: str
    detail: str = ""
    warning: str = ""

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """In a template, `options.items` would be the option called "items" if there is one."""
        return list(self.options.items())


def apply_answers(choices: Choices, answers: QueryDict) -> None:
    for name in answers:
        answer = answers.get(name, "")
        kind, _, key = name.partition(":")
        if kind == "column" and answer in (_AUTOMATIC, _NOTHING, *LABELS):
            _map(choices.columns, key, answer)
        elif kind == "empty_means" and key in COUNTS and answer in (_AUTOMATIC, *MEANINGS):
            _map(choices.empty_means, key, answer)
        elif kind == "namesake" and answer in (_AUTOMATIC, *NAMESAKE_ANSWERS):
            _map(choices.namesakes, key, answer)
        elif name in _OFFERED and answer in (_AUTOMATIC, *_OFFERED[name]):
            setattr(choices, name, answer)
        elif kind in MAPPABLE and key:
            _map(choices.values.setdefault(kind, {}), key, answer)
    choices.values = {name: mapped for name, mapped in choices.values.items() if mapped}
    choices.sheet = answers.get("sheet", choices.sheet)
    choices.site = answers.get("new_site", "").strip() or answers.get("site", choices.site)
    choices.empty_erases = answers.get("empty") == "erases"


def _map(mapping: dict[str, str], key: str, answer: str) -> None:
    if answer == _AUTOMATIC:
        mapping.pop(key, None)
    else:
        mapping[key] = "" if answer == _NOTHING else answer


def _chosen(mapping: dict[str, str], key: str) -> str:
    return (mapping[key] or _NOTHING) if key in mapping else _AUTOMATIC


def format_selector(choices: Choices, sheet_names: list[str]) -> Selector:
    if not sheet_names:
        return Selector("encoding", "Encoding", ENCODINGS, choices.encoding)
    options = {_AUTOMATIC: "The one with procedures"} | {name: name for name in sheet_names}
    return Selector("sheet", "Sheet", options, choices.sheet)


def reading_selectors(plan: Plan) -> list[Selector]:
    choices = plan.choices
    orders = {
        _AUTOMATIC: "As the dates show",
        "dmy": "Day first (31/03/2025)",
        "mdy": "Month first (03/31/2025)",
        "ymd": "Year first (25/03/31)",
    }
    empties = {"keeps": "Keeps the stored value", "erases": "Erases the stored value"}
    selectors = [
        Selector("date_order", "Date order", orders, choices.date_order),
        Selector("empty", "An empty cell", empties, "erases" if choices.empty_erases else "keeps"),
    ]
    asked = {problem.remedy for problem in plan.problems}
    if "withdrawal_min" in plan.table.by_field:
        units = {_AUTOMATIC: "Choose" if Remedy.UNIT in asked else "As the heading says", **UNITS}
        label, warning = "Withdrawal numbers are", "Not plausible" * (Remedy.UNIT in asked)
        selectors.append(
            Selector("withdrawal_unit", label, units, choices.withdrawal_unit, "", warning)
        )
    if plan.conflicts or choices.physician_and_date:
        answers = {
            _AUTOMATIC: "Choose",
            KEEP: "Keep the stored ones",
            REPLACE: "Replace the stored ones",
        }
        label, detail = (
            "Another physician or date",
            f"{_rows(plan.conflicts)}. Keep them for a laboratory's file.",
        )
        warning = "May be another examination" * (Remedy.PHYSICIAN_AND_DATE in asked)
        selectors.append(
            Selector(
                "physician_and_date", label, answers, choices.physician_and_date, detail, warning
            )
        )
    if choices.site or "site" not in plan.table.by_field:
        directory = plan.directories["site"]
        sites = {"": "From a column"} | {n: n for n in (*directory.visible, choices.site) if n}
        selectors.append(Selector("site", "Site of all rows", sites, choices.site))
        if directory.may_create:
            selectors.append(Selector("new_site", "Or name a new site", {}, ""))
    return selectors


def namesake_selectors(plan: Plan) -> list[Selector]:
    selectors, answers = [], plan.choices.namesakes
    if len(plan.namesakes) > 1 or EVERY in answers:
        options = {_AUTOMATIC: "Choose for each", SAME: "The same people", ANOTHER: "Other people"}
        chosen = answers.get(EVERY, _AUTOMATIC)
        selectors.append(Selector(f"namesake:{EVERY}", "All of these", options, chosen))
    in_doubt_first = sorted(plan.namesakes.items(), key=lambda each: not each[1].in_doubt)
    for key, each in in_doubt_first[:_MOST_SELECTORS]:
        options = {
            _AUTOMATIC: "As for all" if EVERY in answers else "Choose",
            SAME: "The same person",
            ANOTHER: f"Another: {namesake_at(each.site.name, each.text)}",
        }
        label, warning = f"{each.text} at {each.site}", "A name from another site" * each.in_doubt
        chosen = answers.get(key, _AUTOMATIC)
        selectors.append(Selector(f"namesake:{key}", label, options, chosen, "", warning))
    return selectors


def empty_count_selectors(plan: Plan) -> list[Selector]:
    selectors = []
    for each in plan.empty_counts:
        name = each.column.field
        chosen = plan.choices.empty_means.get(name, _AUTOMATIC)
        options = {UNKNOWN: "Unknown", NONE: "None found (0)"}
        if each.in_doubt:
            options = {_AUTOMATIC: "Choose", **options}
        elif not chosen:  # Sending the form must not answer a question that was never put.
            options = {_AUTOMATIC: options.pop(UNKNOWN), **options}
        label = f"Empty in {each.column.heading[:100]} means"
        detail = _rows(each.count)
        warning = "This column never has a 0" * each.in_doubt
        selectors.append(Selector(f"empty_means:{name}", label, options, chosen, detail, warning))
    return selectors


def column_selectors(plan: Plan) -> list[Selector]:
    selectors = []
    for column in plan.table.columns:
        automatic = f"{LABELS[column.recognised]} (recognised)" if column.recognised else "Left out"
        chosen = _chosen(plan.choices.columns, column.key)
        options = {_AUTOMATIC: "Choose" if column.in_doubt else automatic, **LABELS}
        if column.recognised or column.in_doubt or chosen == _NOTHING:
            options[_NOTHING] = "Leave it out"
        example = f"First value: {column.example[:60]}" if column.example else ""
        selectors.append(Selector(f"column:{column.key}", column.heading, options, chosen, example))
    return selectors


def word_selectors(plan: Plan) -> list[Selector]:
    selectors = []
    for each in summary.words_in(plan)[:_MOST_SELECTORS]:
        if each.key in plan.choices.values.get(each.kind, {}):
            automatic = "Forget this choice"
        elif each.is_unread:
            automatic = "Choose"
        else:
            how = "remembered" if each.key in plan.readings[each.kind].remembered else "recognised"
            automatic = f"{summary.shown(each.kind, each.outcome)} ({how})"
        options = {_AUTOMATIC: automatic, **OPTIONS.get(each.kind, {"0": "0"}), _NOTHING: "Unknown"}
        selectors.append(_selector(plan, each, options, "Not understood" * each.is_unread))
    return selectors


def name_selectors(plan: Plan, kind: str) -> list[Selector]:
    directory = plan.directories[kind]
    selectors = []
    for each in summary.unknown_names(plan, kind)[:_MOST_SELECTORS]:
        asked = getattr(each.outcome, "remedy", None) == Remedy.VALUE and kind == "physician"
        if each.is_unread and directory.may_create and not (asked or each.key in directory.mapped):
            continue  # It is no name at all, and the errors say so.
        offered = [*each.resembles, *directory.visible, *plan.new_names(kind)[:_MOST_SELECTORS]]
        own = directory.new.get(each.key)
        options = {_AUTOMATIC: f"A new {kind}" if directory.may_create else "Choose"}
        if asked or (own and (own in directory.doubtful or directory.is_confirmed(own))):
            options = {_AUTOMATIC: "Choose", own.name if own else each.text: f"A new {kind}"}
        if each.key in plan.readings[kind].remembered and not each.is_unread:
            options[_AUTOMATIC] = f"{summary.shown(kind, each.outcome)} (remembered)"
        options |= {name: f"Same as {name}" for name in offered if not own or name != own.name}
        warning = "Not one of your sites" if each.is_unread and not directory.may_create else ""
        if each.resembles and not directory.mapped.get(each.key):
            warning = f"Looks like {' or '.join(each.resembles[:3])}"
        selectors.append(_selector(plan, each, options, warning))
    return selectors


def _selector(
    plan: Plan, each: summary.Spelling, options: dict[str, str], warning: str
) -> Selector:
    chosen = _chosen(plan.choices.values.get(each.kind, {}), each.key)
    options.setdefault(chosen, chosen)  # A remembered meaning may no longer be on offer.
    detail = f"{LABELS[each.kind]}, {_rows(each.rows)}"
    return Selector(f"{each.kind}:{each.key}", each.text[:100], options, chosen, detail, warning)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
