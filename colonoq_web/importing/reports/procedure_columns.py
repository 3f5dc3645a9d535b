"""The columns of a table of procedures.

To add one, give `Procedure` the field and `FIELDS` an entry of the same name. The reader, the plan,
the writer, the preview and the command all work from that entry, and the model's field checks the
value.
"""

import re
from collections.abc import Iterable
from typing import Any

from colonoq_web.accounts.names import name_key
from colonoq_web.importing.columns import Choices, Field, Fields
from colonoq_web.importing.reader import Table, find_table
from colonoq_web.importing.reports.examinations import (
    COLONOSCOPY,
    EXAMINATION,
    OTHER,
    find_examinations,
    parse_examination,
)
from colonoq_web.importing.sheet import Sheet, quoted
from colonoq_web.importing.values import parse_age, parse_bbps, parse_count, parse_reference
from colonoq_web.procedures.models import Indication, Sex

# An empty cell of these may mean that none was found.
COUNTS = ("polyps", "adenomas", "serrated_lesions")


def _one_of(
    label: str, headings: str, options: Iterable[tuple[str, Any]], spellings: dict[Any, str]
) -> Field:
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

    return Field(label, headings, parse, labels)


def _segment(place: str) -> Field:
    headings = ", ".join(
        f"{scale} {where}, {where} {scale}"
        for scale in ("bbps", "bbps score", "boston", "boston score")
        for where in (place, f"{place} colon", place[0], f"{place[0]}c")
    )
    return Field(f"BBPS, {place} colon", headings, parse_count)


# Four have no parser here, since `records` reads them as a whole column: the names of sites and
# physicians, the dates, and the withdrawal times.
FIELDS = Fields(
    {
        "reference": Field(
            "Reference",
            # No bare "ID", "number" or "name": those are as often the patient's.
            "ref, ref no, reference no, reference number, procedure id, procedure number, "
            "procedure no, procedure reference, exam id, examination id, accession, "
            "accession number",
            parse_reference,
            required=True,
        ),
        "site": Field(
            "Site", "site name, hospital, clinic, centre, center, unit, facility", required=True
        ),
        "physician": Field(
            "Physician",
            "physician name, endoscopist, colonoscopist, doctor, operator, endoscopist name, "
            "performed by, performing physician",
            required=True,
        ),
        "performed_on": Field(
            "Date",
            "date, performed, procedure date, date of procedure, date performed, exam date, "
            "examination date, colonoscopy date, date of exam, date of examination, "
            "date of colonoscopy, endoscopy date, date of endoscopy",
            required=True,
        ),
        "polyps": Field(
            "Polyps",
            "polyp count, number of polyps, no of polyps, num polyps, n polyps, total polyps",
            parse_count,
        ),
        "adenomas": Field(
            "Adenomas",
            "adenoma count, number of adenomas, no of adenomas, num adenomas, n adenomas",
            parse_count,
        ),
        "serrated_lesions": Field(
            "Serrated lesions",
            "serrated, ssl, ssls, sessile serrated lesions, serrated lesion count",
            parse_count,
        ),
        "age": Field("Age", "patient age, age years, age at procedure", parse_age),
        "sex": _one_of(
            "Sex",
            "gender, patient sex",
            Sex.choices,
            {
                Sex.FEMALE.value: "female, f, w, woman, weiblich",
                Sex.MALE.value: "male, m, man, männlich",
                Sex.OTHER.value: "other, diverse, non binary",
            },
        ),
        "indication": _one_of(
            "Indication",
            "reason, procedure indication",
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
            "cecum, caecum, caecum reached, cecal intubation, caecal intubation",
            [("yes", "Yes"), ("no", "No")],
            {
                True: "yes, y, true, t, 1, 1 0, reached, complete, ja, j, oui, si, sí, sim, wahr, "
                "vrai",
                False: "no, n, false, f, 0, 0 0, not reached, incomplete, nein, nee, non, falsch, "
                "faux",
            },
        ),
        "bbps": Field(
            "Bowel preparation (BBPS)",
            "bbps score, bbps total, total bbps, boston score, bowel preparation bbps",
            parse_bbps,
        ),
        "withdrawal_min": Field(
            "Withdrawal (minutes)",
            "withdrawal, withdrawal minutes, withdrawal mins, withdrawal mm ss, withdrawal time, "
            "withdrawal time min, withdrawal time mins, withdrawal time minutes, "
            "withdrawal time mm ss, reported withdrawal minutes, withdrawal s, withdrawal sec, "
            "withdrawal secs, withdrawal seconds, withdrawal time s, withdrawal time sec, "
            "withdrawal time secs, withdrawal time seconds",
        ),
        "bbps_right": _segment("right"),
        "bbps_transverse": _segment("transverse"),
        "bbps_left": _segment("left"),
        EXAMINATION: Field(
            "Kind of examination",
            "procedure type, type of procedure, exam type, examination type, type of examination, "
            "kind of examination, endoscopy type, procedure name, procedure performed, "
            "procedure done",
            parse_examination,
            {COLONOSCOPY: "A colonoscopy", OTHER: "Another examination"},
            known_by_name=False,
        ),
    }
)
LABELS = {name: each.label for name, each in FIELDS.items()}
STORED = [name for name in FIELDS if name != EXAMINATION]
MAPPABLE = [name for name in FIELDS if name not in ("reference", "performed_on")]


def find_procedures(sheet: Sheet, choices: Choices) -> Table:
    table = find_table(sheet, FIELDS, choices)
    find_examinations(table, choices)
    for column in table.by_field.values():
        column.example = next(filter(None, (cells[column.index] for _, cells in table.rows)), "")
    return table
