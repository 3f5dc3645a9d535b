"""The columns of a table of procedures.

To add one, give `Procedure` the field, `_FIELDS` an entry of the same name, and headings.toml its
headings. The reader, the plan, the writer, the preview and the command all work from that entry,
and the model's field checks the value.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from colonoq_web.accounts.names import name_key
from colonoq_web.importing.cells import values
from colonoq_web.importing.columns import Choices, Field, Fields, heading_key
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports import headings
from colonoq_web.importing.reports.examinations import (
    COLONOSCOPY,
    EXAMINATION,
    OTHER,
    find_examinations,
    parse_examination,
)
from colonoq_web.importing.reports.finding_types import (
    A_POLYP,
    FINDING_TYPE,
    NO_POLYP,
    parse_finding_type,
)
from colonoq_web.importing.reports.statuses import DONE, NOT_DONE, STATUS, find_status, parse_status
from colonoq_web.importing.sheet import Sheet, quoted
from colonoq_web.procedures.models import Indication, LocalMeasure, Procedure, Sex
from colonoq_web.procedures.values import is_measure

# An empty cell of these may mean that none was found.
COUNTS = ("polyps", "adenomas", "serrated_lesions")
CLOCKS = ("started_at", "cecum_at", "ended_at")
# They identify a patient, so nothing may store, remember or quote them.
PRIVATE = ("born_on", "patient")
OF_A_POLYP = (*headings.OF_A_POLYP, "polyps_in_row", FINDING_TYPE)

_YES_OR_NO = [("yes", "Yes"), ("no", "No")]
_field = partial(Field, headings="")


def _one_of(label: str, options: Iterable[tuple[str, Any]], spellings: dict[Any, str]) -> Field:
    """A field with few values, each of which has its `spellings`, separated by commas."""
    labels = {text: str(shown) for text, shown in options}
    meanings = {word: value for value, every in spellings.items() for word in every.split(", ")}

    def parse(text: str) -> Any:
        # Other signs stay, since "-1" is not "1" and "yes?" is not "yes".
        key = re.sub(r"(?<=\w)[-_.,](?=\w)", " ", name_key(text)).removesuffix(".")
        if key not in meanings:
            expected = ", ".join(labels)
            raise ValueError(f"{quoted(text)} is not one of {expected}. Choose what it means.")
        return meanings[key]

    return _field(label, parse=parse, options=labels)


# Those without a parser take a whole column or several to read.
_FIELDS = {
    "reference": _field("Reference", parse=values.parse_reference, required=True),
    "site": _field("Site", required=True),
    "physician": _field("Physician", required=True),
    "performed_on": _field("Date", required=True),
    "polyps": _field("Polyps", parse=values.parse_count),
    "adenomas": _field("Adenomas", parse=values.parse_count),
    "serrated_lesions": _field("Serrated lesions", parse=values.parse_count),
    "age": _field("Age", parse=values.parse_age),
    "sex": _one_of(
        "Sex",
        Sex.choices,
        {
            Sex.FEMALE.value: "female, f, w, woman, weiblich",
            Sex.MALE.value: "male, m, man, männlich",
            Sex.OTHER.value: "other, diverse, non binary",
        },
    ),
    # Other words for these are read by the rules of `wording`.
    "indication": _one_of(
        "Indication",
        Indication.choices,
        {
            Indication.SCREENING.value: "screening, screen",
            Indication.SURVEILLANCE.value: "surveillance, polyp surveillance",
            Indication.DIAGNOSTIC.value: "diagnostic, symptoms, symptomatic",
            Indication.POSITIVE_TEST.value: "positive test, positive stool test, positive fit, "
            "fit positive, positive fobt, fobt positive",
            Indication.IBD.value: "ibd, inflammatory bowel disease",
            Indication.GENETIC.value: "genetic, genetic syndrome",
            Indication.THERAPEUTIC.value: "therapeutic",
            Indication.EMERGENCY.value: "emergency",
        },
    ),
    "cecum_reached": _one_of(
        "Cecum reached",
        _YES_OR_NO,
        {
            True: "yes, y, true, t, 1, 1 0, reached, complete, ja, j, oui, si, sí, sim, wahr, vrai",
            False: "no, n, false, f, 0, 0 0, not reached, incomplete, nein, nee, non, falsch, faux",
        },
    ),
    "bbps": _field("Bowel preparation (BBPS)", parse=values.parse_bbps),
    "withdrawal_min": _field("Withdrawal (minutes)"),
    "bbps_right": _field("BBPS, right colon", parse=values.parse_segment),
    "bbps_transverse": _field("BBPS, transverse colon", parse=values.parse_segment),
    "bbps_left": _field("BBPS, left colon", parse=values.parse_segment),
    "room": _field("Room", parse=values.parse_name),
    "started_at": _field("Start (scope in)"),
    "ended_at": _field("End (scope out)"),
    "trainee": _field("Trainee", parse=values.parse_trainee),
    # The rest are not stored as they are.
    EXAMINATION: _field(
        "Kind of examination",
        parse=parse_examination,
        options={COLONOSCOPY: "A colonoscopy", OTHER: "Another examination"},
        known_by_name=False,
    ),
    STATUS: _field(
        "Procedure's status",
        parse=parse_status,
        options={DONE: "It took place", NOT_DONE: "It did not take place"},
        known_by_name=False,
    ),
    "further_indication": _field("Further indication"),
    # No 1 or 0, which under this heading are codes for places.
    "extent": _one_of(
        "Extent of the examination",
        [("yes", "Cecum reached"), ("no", "Cecum not reached")],
        {True: "yes, y, true", False: "no, n, false"},
    ),
    "cecum_at": _field("Clock time at the cecum"),
    "supervisor": _field(
        "Supervisor, for whom the procedure counts", parse=values.parse_trainee, known_by_name=False
    ),
    "physician_identifier": _field("Physician's identifier", parse=values.parse_identifier),
    "born_on": _field("Date of birth"),
    "patient": _field("Patient number", parse=values.parse_patient, known_by_name=False),
    "polyp_label": _field("A polyp's number"),
    "polyp_place": _field("A polyp's place"),
    "polyp_size": _field("A polyp's size"),
    "polyp_histology": _field("A polyp's histology"),
    "polyps_in_row": _field("Polyps that this row stands for", parse=values.parse_count),
    FINDING_TYPE: _field(
        "Type of finding",
        parse=parse_finding_type,
        options={A_POLYP: "A polyp", NO_POLYP: "Not a polyp"},
        known_by_name=False,
    ),
}
FIELDS = Fields({name: replace(each, headings=headings.of(name)) for name, each in _FIELDS.items()})
LABELS = {name: each.label for name, each in FIELDS.items()}
STORED = [name for name in FIELDS if name in {each.name for each in Procedure._meta.fields}]
MAPPABLE = [
    name
    for name in (*STORED, EXAMINATION, STATUS, "extent", FINDING_TYPE)
    if name not in ("reference", "performed_on", *CLOCKS)
]


_A_MEASURE = _one_of(
    "Local measure",
    _YES_OR_NO,
    {
        True: "yes, y, true, t, 1, 1 0, x, \N{CHECK MARK}, \N{HEAVY CHECK MARK}, checked, ja, j, "
        "oui, si, sí, sì, sim, wahr, vrai",
        False: "no, n, false, f, 0, 0 0, none, nil, unchecked, nein, nee, nej, non, não, falsch, "
        "faux",
    },
)


def field_named(name: str) -> Field:
    """To read its values by. The label of a local measure is in `all_fields`."""
    return _A_MEASURE if is_measure(name) else FIELDS[name]


def all_fields() -> Fields:
    """With the unit's local measures, each known by its key, its name and its former names."""
    measures = list(LocalMeasure.objects.all())
    uses = Counter(key for e in measures for key in {*map(heading_key, (e.name, *e.former_names))})
    local = {}
    for each in measures:
        former = [name for name in each.former_names if uses[heading_key(name)] == 1]
        names = [_heading_of(each), *(name for name in former if not is_understood(name))]
        known_as = ",".join(filter(None, map(heading_key, names)))
        local[each.key] = replace(_A_MEASURE, label=each.name, headings=known_as)
    return Fields(FIELDS | local) if local else FIELDS


def measure_headings() -> dict[str, str]:
    """For a table that is to be imported: each local measure's heading, by its key."""
    return {each.key: _heading_of(each) for each in LocalMeasure.objects.all()}


def _heading_of(measure: LocalMeasure) -> str:
    """A measure never takes another field's column, or one that holds a patient's number."""
    is_usable = heading_key(measure.name) and not is_understood(measure.name)
    return measure.name if is_usable else measure.key


def is_understood(heading: str) -> bool:
    """Whether a column with this heading may be read without any local measure."""
    return heading_key(heading) in FIELDS.headings or headings.is_listed(heading_key(heading))


def mappable(fields: Fields) -> list[str]:
    """The fields whose words the user can give a meaning."""
    return [*MAPPABLE, *filter(is_measure, fields)]


def find_procedures(sheet: Sheet, choices: Choices) -> Table:
    table = headings.find_columns(sheet, all_fields(), choices)
    find_examinations(table, choices)
    find_status(table, choices)
    for column in (each for each in table.columns if each.field not in ("", *PRIVATE)):
        column.example = next(filter(None, (cells[column.index] for _, cells in table.rows)), "")
    return table
