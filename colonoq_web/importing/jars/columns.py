"""The columns of a laboratory's file.

Laboratories use one word for several things: "Site" is a hospital or a part of the colon, and
"Specimen" a letter or a description. Such a column is told by its values.
"""

import re
import tomllib
from dataclasses import replace
from importlib.resources import files

from colonoq_web.importing.columns import Choices, Field, Fields, heading_key
from colonoq_web.importing.reader import Table, find_table
from colonoq_web.importing.sheet import ROWS_SEARCHED_FOR_HEADER, Sheet
from colonoq_web.importing.wording import Rules

_HEADINGS = tomllib.loads(files(__package__).joinpath("headings.toml").read_text("utf-8"))
_LABELS = {
    "reference": "Procedure's reference",
    "site": "Site (hospital)",
    "patient": "Patient number",
    "collected_on": "Date collected",
    "received_on": "Date received",
    "reported_on": "Date reported",
    "case": "Laboratory's number",
    "label": "Jar's letter or number",
    "place": "Place in the body",
    "specimen": "Specimen's description",
    "diagnosis": "Diagnosis",
    "addendum": "Addendum",
    "status": "Report's status",
    "size_mm": "Size (mm)",
}
FIELDS = Fields(
    {
        # A plain "Patient" is a name.
        name: Field(label, ",".join(_HEADINGS[name].values()), known_by_name=name != "patient")
        for name, label in _LABELS.items()
    }
)
_WEAK = {
    heading_key(heading)
    for each in _HEADINGS.values()
    for heading in each.get("weak", "").split(",")
}
_ROWS_SAMPLED = 300
LABEL = re.compile(
    r"(?:(?:jar|pot|part|specimen|container|bottle|sample) ?)?#? ?(?=\w)([a-z]{0,2}\d{0,3})[.):]?",
    re.IGNORECASE,
)


def find_jars(sheet: Sheet, choices: Choices) -> Table:
    # What a user has remembered without a source is about tables of procedures.
    choices = replace(choices, earlier_columns={})
    top = replace(sheet, rows=sheet.rows[: ROWS_SEARCHED_FOR_HEADER + _ROWS_SAMPLED])
    told = _told_by_values(find_table(top, FIELDS, replace(choices, filters=[])), choices)
    table = find_table(sheet, FIELDS, replace(choices, columns=told | choices.columns))
    for column in table.columns:
        column.recognised = told.get(column.key, column.recognised)
        if column.field not in ("", "patient"):  # The others may be a name or a birth date.
            column.example = next(filter(None, (row[column.index] for _, row in table.rows)), "")
    return table


def _told_by_values(sample: Table, choices: Choices) -> dict[str, str]:
    rules, claims = Rules(choices.phrases), dict[str, list[str]]()
    chosen = {choices.columns[each.key] for each in sample.columns if each.key in choices.columns}
    texts = {
        column.key: [row[column.index] for _, row in sample.rows if row[column.index]]
        for column in sample.columns
        if column.key not in choices.columns
    }
    told = dict.fromkeys(texts, "")
    for key in texts:
        name = _field_of(FIELDS.headings.get(key, ""), texts[key], rules)
        if name and name not in chosen:
            claims.setdefault(name, []).append(key)
    for name, rivals in claims.items():
        strong = [key for key in rivals if key not in _WEAK]
        own = [key for key in rivals if key == heading_key(name) and name != "place"]
        best = _diagnoses_among(rivals, texts, rules) if name == "diagnosis" else own or strong
        told |= dict.fromkeys(best or rivals, name)
    _settle_places(told, texts, rules, chosen)
    return told


def _diagnoses_among(rivals: list[str], texts: dict[str, list[str]], rules: Rules) -> list[str]:
    """A plain "Diagnosis" may be the clinician's. Of several that are left, the reader asks."""
    if named := [key for key in rivals if key not in (*_WEAK, "diagnosis")]:
        return named
    return [
        key
        for key in rivals
        if key == "diagnosis"
        or (key.startswith("result") and any(rules.jar("", t).histology for t in texts[key]))
    ]


def _settle_places(
    told: dict[str, str], texts: dict[str, list[str]], rules: Rules, chosen: set[str]
) -> None:
    """Under any heading, since a duodenal adenoma with no place would count."""
    places = [key for key, name in told.items() if name in ("place", "specimen")]
    if not (chosen & {"place", "specimen"} or any(_in_the_body(texts[k], rules) for k in places)):
        unread = (key for key in told if not told[key])
        if found := next(
            (k for k in unread if 2 * _in_the_body(texts[k], rules) > len(texts[k])), ""
        ):
            told |= {key: "" for key in places if told[key] == "place"} | {found: "place"}
    places = [key for key, name in told.items() if name == "place"]
    if places[1:] and "specimen" not in {*told.values(), *chosen}:
        told[places[1]] = "specimen"


def _in_the_body(texts: list[str], rules: Rules) -> int:
    jars = (rules.jar(text, "") for text in texts)
    return sum(bool(jar.place or jar.histology) and not jar.place_in_doubt for jar in jars)


def _field_of(headed: str, texts: list[str], rules: Rules) -> str:
    if not texts or headed not in ("site", "place", "specimen", "label"):
        return headed
    in_the_body = _in_the_body(texts, rules)
    if headed == "site":
        return "place" if 3 * in_the_body > len(texts) else headed
    if headed == "place":  # "Location" is as often the ward that sent it.
        is_strange = all(rules.jar(text, "").place_in_doubt for text in texts)
        return "" if is_strange else headed
    if all(map(LABEL.fullmatch, texts)) and (headed == "label" or not in_the_body):
        return "label"
    if in_the_body or not all(map(re.compile(r"\S*\d\S*( \S+)?").fullmatch, texts)):
        return "specimen"
    return "case"
