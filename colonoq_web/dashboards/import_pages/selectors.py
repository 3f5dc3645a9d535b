"""The choices that a preview offers, and reading the answers back.

Each choice is a selector. Its name says what it maps, such as "column:examdate", so the answers are
read back without the plan that they were asked for.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from django.http import QueryDict

from colonoq_web.accounts.names import name_key
from colonoq_web.importing.cells.dates import ORDERS
from colonoq_web.importing.cells.free_text import answer_key, rekeyed
from colonoq_web.importing.cells.values import UNITS
from colonoq_web.importing.columns import (
    ANOTHER,
    COMPARISONS,
    CONFLICT_ANSWERS,
    EMPTY_MEANINGS,
    EVERY,
    KEEP,
    NAMESAKE_ANSWERS,
    NONE,
    REPLACE,
    SAME,
    UNKNOWN,
    Choices,
)
from colonoq_web.importing.jars.planning import JARS, JarPlan
from colonoq_web.importing.reader import ENCODINGS
from colonoq_web.importing.reports.plan import (
    ProcedurePlan,
    Spelling,
    shown,
    unknown_names,
    words_in,
)
from colonoq_web.importing.reports.procedure_columns import COUNTS, field_named, mappable
from colonoq_web.importing.sheet import Remedy
from colonoq_web.importing.tables import (
    KINDS,
    OF_JARS,
    OF_PROCEDURES,
    TablePlan,
    fields_of_either,
)
from colonoq_web.procedures.directory import namesake_at

_MOST_SELECTORS = 150  # of each kind, to stay below Django's limit on a form's fields
_MANY_UNREAD = 3

_AUTOMATIC = ""  # the answer of a selector that the user has left alone
_NOTHING = "-"  # a column that is left out, or a value that is unknown
_OFFERED: dict[str, Collection[str]] = {
    "kind": KINDS,
    "encoding": ENCODINGS,
    "date_order": ORDERS,
    "withdrawal_unit": UNITS,
    "physician_and_date": CONFLICT_ANSWERS,
}


def apply_answers(choices: Choices, answers: QueryDict) -> None:
    choices.values = {n: rekeyed(n, each, just_given=True) for n, each in choices.values.items()}
    fields = fields_of_either()
    with_words = mappable(fields)
    for name in answers:
        answer = answers.get(name, "")
        kind, _, key = name.partition(":")
        if kind == "column" and answer in (_AUTOMATIC, _NOTHING, *fields):
            _map(choices.columns, key, answer)
        elif kind == "empty_means" and key in COUNTS and answer in (_AUTOMATIC, *EMPTY_MEANINGS):
            _map(choices.empty_means, key, answer)
        elif kind == "namesake" and answer in (_AUTOMATIC, *NAMESAKE_ANSWERS):
            _map(choices.namesakes, key, answer)
        elif name in _OFFERED and answer in (_AUTOMATIC, *_OFFERED[name]):
            setattr(choices, name, answer)
        elif kind in with_words and key:
            _map(choices.values.setdefault(kind, {}), answer_key(kind, key), answer)
    choices.values = {name: mapped for name, mapped in choices.values.items() if mapped}
    choices.sheet = answers.get("sheet", choices.sheet)
    choices.site = answers.get("new_site", "").strip() or answers.get("site", choices.site)
    if "empty" in answers:
        choices.empty_erases = answers["empty"] == "erases"
    if "corrected" in answers:
        choices.replaces_corrected = answers["corrected"] == REPLACE
    rest = dict.fromkeys(choices.rest_unknown, _NOTHING)
    choices.rest_unknown = [
        n for n in with_words if answers.get(f"rest:{n}", rest.get(n)) == _NOTHING
    ]
    numbered = enumerate(choices.filters)
    choices.filters = [each for n, each in numbered if answers.get(f"filter:{n}") != _NOTHING]
    added = [answers.get(f"filter_{part}", "").strip() for part in ("column", "how", "text")]
    if added[0] and added[1] in COMPARISONS and added not in choices.filters:
        choices.filters.append(added)


def _map(mapping: dict[str, str], key: str, answer: str) -> None:
    if answer == _AUTOMATIC:
        mapping.pop(key, None)
    else:
        mapping[key] = "" if answer == _NOTHING else answer


def selectors_of(plan: TablePlan, sheet_names: list[str]) -> dict[str, list["_Selector"]]:
    """By their part of the page."""
    found = {
        "reading": [format_selector(plan.choices, sheet_names), *_table_selectors(plan)],
        "columns": _column_selectors(plan),
        "filters": _filter_selectors(plan),
    }
    if isinstance(plan, JarPlan):
        return found | {"names": _site_selectors(plan)}
    found["reading"] += _procedure_selectors(plan)
    return found | {
        "empty_counts": _empty_count_selectors(plan),
        "words": _word_selectors(plan),
        "names": [each for kind in plan.directories for each in _name_selectors(plan, kind)],
        "namesakes": _namesake_selectors(plan),
    }


@dataclass(frozen=True)
class _Selector:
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


def format_selector(choices: Choices, sheet_names: list[str]) -> _Selector:
    if not sheet_names:
        return _Selector("encoding", "Encoding", ENCODINGS, choices.encoding)
    options = {_AUTOMATIC: "The one with the table"} | {name: name for name in sheet_names}
    return _Selector("sheet", "Sheet", options, choices.sheet)


def _table_selectors(plan: TablePlan) -> list[_Selector]:
    choices, asked = plan.choices, any(each.remedy == Remedy.KIND for each in plan.problems)
    found = KINDS[OF_JARS if isinstance(plan, JarPlan) else OF_PROCEDURES]
    kinds = {_AUTOMATIC: "Choose" if asked else f"{found} (recognised)", **KINDS}
    if choices.kind:
        kinds[_AUTOMATIC] = "As the headings show"
    orders = {
        _AUTOMATIC: "As the dates show",
        "dmy": "Day first (31/03/2025)",
        "mdy": "Month first (03/31/2025)",
        "ymd": "Year first (25/03/31)",
    }
    selectors = [
        _Selector("kind", "The rows are", kinds, choices.kind),
        _Selector("date_order", "Date order", orders, choices.date_order),
    ]
    directory = plan.directory if isinstance(plan, JarPlan) else plan.directories["site"]
    if directory and (choices.site or "site" not in plan.table.by_field):
        sites = {"": "From a column"} | {n: n for n in (*directory.visible, choices.site) if n}
        selectors.append(_Selector("site", "Site of all rows", sites, choices.site))
        if directory.may_create:
            selectors.append(_Selector("new_site", "Or name a new site", {}, ""))
    return selectors


def _filter_selectors(plan: TablePlan) -> list[_Selector]:
    answers = {_AUTOMATIC: "Keep this filter", _NOTHING: "Remove it"}
    headings = {"": "No further filter"} | {c.heading: c.heading for c in plan.table.columns}
    return [
        *(
            _Selector(f"filter:{n}", f'Only rows where {heading} {how} "{text}"', answers, "")
            for n, (heading, how, text) in enumerate(plan.choices.filters)
        ),
        _Selector("filter_column", "Only rows where", headings, ""),
        _Selector("filter_how", "Comparison", {each: each for each in COMPARISONS}, ""),
        _Selector("filter_text", "Text", {}, "", "Leave it empty for an empty cell."),
    ]


def _site_selectors(plan: JarPlan) -> list[_Selector]:
    assert plan.directory
    mapped, selectors = plan.choices.values.get("site", {}), []
    spellings = {name_key(text): text for text in (plan.rows.sites if plan.rows else ())}
    for key, text in list(spellings.items())[:_MOST_SELECTORS]:
        if text in plan.unknown_sites or key in mapped:
            options = {_AUTOMATIC: "Choose"} | {n: f"Same as {n}" for n in plan.directory.visible}
            options |= {text: "A new site"} if plan.directory.may_create else {}
            warning = "Not a known site" * (text in plan.unknown_sites)
            chosen = _chosen(mapped, key)
            selectors.append(_Selector(f"site:{key}", text[:100], options, chosen, "", warning))
    return selectors


def _procedure_selectors(plan: ProcedurePlan) -> list[_Selector]:
    choices = plan.choices
    empties = {"keeps": "Keeps the stored value", "erases": "Erases the stored value"}
    selectors = [
        _Selector("empty", "An empty cell", empties, "erases" if choices.empty_erases else "keeps"),
    ]
    if plan.leaves_some_waiting or choices.replaces_corrected:
        further = {KEEP: "Waits for a manager", REPLACE: "Replaces the correction"}
        chosen = REPLACE if choices.replaces_corrected else KEEP
        about = "The value that was corrected never comes back."
        selectors.append(
            _Selector("corrected", "A further value for a corrected one", further, chosen, about)
        )
    asked = {problem.remedy for problem in plan.problems}
    if "withdrawal_min" in plan.table.by_field:
        units = {_AUTOMATIC: "Choose" if Remedy.UNIT in asked else "As the heading says", **UNITS}
        label, warning = "Withdrawal numbers are", "Not plausible" * (Remedy.UNIT in asked)
        selectors.append(
            _Selector("withdrawal_unit", label, units, choices.withdrawal_unit, "", warning)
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
            _Selector(
                "physician_and_date", label, answers, choices.physician_and_date, detail, warning
            )
        )
    return selectors


def _empty_count_selectors(plan: ProcedurePlan) -> list[_Selector]:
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
        selectors.append(_Selector(f"empty_means:{name}", label, options, chosen, detail, warning))
    return selectors


def _name_selectors(plan: ProcedurePlan, kind: str) -> list[_Selector]:
    directory = plan.directories[kind]
    selectors = []
    for each in unknown_names(plan, kind)[:_MOST_SELECTORS]:
        asked = getattr(each.outcome, "remedy", None) == Remedy.VALUE and kind == "physician"
        if each.is_unread and directory.may_create and not (asked or each.key in directory.mapped):
            continue  # It is no name at all, and the errors say so.
        offered = [*each.resembles, *directory.visible, *plan.new_names(kind)[:_MOST_SELECTORS]]
        own = directory.new.get(each.key)
        options = {_AUTOMATIC: f"A new {kind}" if directory.may_create else "Choose"}
        if asked or (own and (own in directory.doubtful or directory.is_confirmed(own))):
            options = {_AUTOMATIC: "Choose", own.name if own else each.text: f"A new {kind}"}
        if each.key in plan.readings[kind].remembered and not each.is_unread:
            options[_AUTOMATIC] = f"{shown(kind, each.outcome)} (remembered)"
        options |= {name: f"Same as {name}" for name in offered if not own or name != own.name}
        warning = "Not one of your sites" if each.is_unread and not directory.may_create else ""
        if each.resembles and not directory.mapped.get(each.key):
            warning = f"Looks like {' or '.join(each.resembles[:3])}"
        selectors.append(_spelling_selector(plan, each, options, warning))
    return selectors


def _namesake_selectors(plan: ProcedurePlan) -> list[_Selector]:
    selectors, answers = [], plan.choices.namesakes
    if len(plan.namesakes) > 1 or EVERY in answers:
        options = {_AUTOMATIC: "Choose for each", SAME: "The same people", ANOTHER: "Other people"}
        chosen = answers.get(EVERY, _AUTOMATIC)
        selectors.append(_Selector(f"namesake:{EVERY}", "All of these", options, chosen))
    in_doubt_first = sorted(plan.namesakes.items(), key=lambda each: not each[1].in_doubt)
    for key, each in in_doubt_first[:_MOST_SELECTORS]:
        options = {
            _AUTOMATIC: "As for all" if EVERY in answers else "Choose",
            SAME: "The same person",
            ANOTHER: f"Another: {namesake_at(each.site.name, each.text)}",
        }
        label, warning = f"{each.text} at {each.site}", "A name from another site" * each.in_doubt
        chosen = answers.get(key, _AUTOMATIC)
        selectors.append(_Selector(f"namesake:{key}", label, options, chosen, "", warning))
    return selectors


def _column_selectors(plan: TablePlan) -> list[_Selector]:
    fields = JARS.fields if isinstance(plan, JarPlan) else plan.table.fields
    labels = {name: each.label for name, each in fields.items()}
    selectors = []
    for column in plan.table.columns:
        automatic = f"{labels[column.recognised]} (recognised)" if column.recognised else "Left out"
        chosen = _chosen(plan.choices.columns, column.key)
        options = {_AUTOMATIC: "Choose" if column.in_doubt else automatic, **labels}
        if column.recognised or column.in_doubt or chosen == _NOTHING:
            options[_NOTHING] = "Leave it out"
        example = f"First value: {column.example[:60]}" if column.example else ""
        selectors.append(
            _Selector(f"column:{column.key}", column.heading, options, chosen, example)
        )
    return selectors


def _word_selectors(plan: ProcedurePlan) -> list[_Selector]:
    selectors, words, rest = [], words_in(plan), plan.choices.rest_unknown
    unread = Counter(each.kind for each in words if each.is_unread)
    for name in (
        each for each in mappable(plan.table.fields) if each in rest or unread[each] >= _MANY_UNREAD
    ):
        options = {_AUTOMATIC: "Ask about each", _NOTHING: "Read them as unknown"}
        label = f"{plan.label(name)}: all that are not understood"
        selectors.append(_Selector(f"rest:{name}", label, options, _NOTHING * (name in rest)))
    for each in words[:_MOST_SELECTORS]:
        if each.key in plan.choices.values.get(each.kind, {}):
            automatic = "Forget this choice"
        elif each.is_unread:
            automatic = "Choose"
        else:
            how = "remembered" if each.key in plan.readings[each.kind].remembered else "recognised"
            automatic = f"{shown(each.kind, each.outcome)} ({how})"
        offered = field_named(each.kind).options or {"0": "0"}
        options = {_AUTOMATIC: automatic, **offered, _NOTHING: "Unknown"}
        selectors.append(_spelling_selector(plan, each, options, "Not understood" * each.is_unread))
    return selectors


def _spelling_selector(
    plan: ProcedurePlan, each: Spelling, options: dict[str, str], warning: str
) -> _Selector:
    chosen = _chosen(plan.choices.values.get(each.kind, {}), each.key)
    options.setdefault(chosen, chosen)  # A remembered meaning may no longer be on offer.
    detail = f"{plan.label(each.kind)}, {_rows(each.rows)}"
    name = f"{each.kind}:{name_key(each.written)}"
    return _Selector(name, each.written[:100], options, chosen, detail, warning)


def _chosen(mapping: dict[str, str], key: str) -> str:
    return (mapping[key] or _NOTHING) if key in mapping else _AUTOMATIC


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
