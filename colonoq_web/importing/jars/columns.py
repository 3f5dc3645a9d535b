"""The columns of a laboratory's file.

Laboratories use one word for several things: "Site" is a hospital or a part of the colon, and
"Specimen" a letter or a description. Such a column is told by its values.
"""

import re
import tomllib
from dataclasses import replace
from importlib.resources import files

from colonoq_web.importing.columns import Choices, Column, Field, Fields, heading_key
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
    {name: Field(label, ",".join(_HEADINGS[name].values())) for name, label in _LABELS.items()}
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
    rules, claims = Rules(choices.phrases), dict[str, list[Column]]()
    chosen = {choices.columns[each.key] for each in sample.columns if each.key in choices.columns}
    told = {}
    for column in (each for each in sample.columns if each.key not in choices.columns):
        texts = [row[column.index] for _, row in sample.rows if row[column.index]]
        name = _field_of(FIELDS.headings.get(column.key, ""), texts, rules)
        told[column.key] = ""
        if name and name not in chosen:
            claims.setdefault(name, []).append(column)
    for name, rivals in claims.items():
        own = [each for each in rivals if each.key == heading_key(name) and name != "place"]
        strong = [each for each in rivals if each.key not in _WEAK]
        # Two diagnoses may be the clinician's and the pathologist's, so the reader asks.
        best = (own if name != "diagnosis" else []) or strong or rivals
        told |= {each.key: name for each in best}
    places = [key for key, name in told.items() if name == "place"]
    if places[1:] and "specimen" not in {*told.values(), *chosen}:
        told[places[1]] = "specimen"
    return told


def _field_of(headed: str, texts: list[str], rules: Rules) -> str:
    if not texts or headed not in ("site", "place", "specimen", "label"):
        return headed
    jars = [rules.jar(text, "") for text in texts]
    in_the_body = sum(bool(jar.place or jar.histology) and not jar.place_in_doubt for jar in jars)
    if headed == "site":
        return "place" if 3 * in_the_body > len(texts) else headed
    if headed == "place":  # "Location" is as often the ward that sent it.
        return headed if in_the_body or not all(jar.place_in_doubt for jar in jars) else ""
    if all(map(LABEL.fullmatch, texts)) and (headed == "label" or not in_the_body):
        return "label"
    if in_the_body or not all(map(re.compile(r"\S*\d\S*( \S+)?").fullmatch, texts)):
        return "specimen"
    return "case"
