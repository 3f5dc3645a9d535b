"""The columns of a table of procedures.

To add one, give `Procedure` the field and `FIELDS` an entry of the same name. The reader, the plan,
the writer, the preview and the command all work from that entry, and the model's field checks the
value.

A report export holds a unit's other examinations too. Only colonoscopies count, so the second half
of this module tells them apart.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

from colonoq_web.accounts.names import name_key
from colonoq_web.importing.columns import Choices, Column, Field, Fields
from colonoq_web.importing.reader import Table, find_table
from colonoq_web.importing.sheet import Problem, Remedy, Row, Sheet, quoted
from colonoq_web.importing.values import parse_age, parse_bbps, parse_count, parse_reference
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models import Indication, Sex

EXAMINATION = "examination"
COLONOSCOPY, OTHER = "colonoscopy", "other examination"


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


def _parse_examination(text: str) -> str:
    if kind := examination_named_in(text):
        return kind
    raise ValueError(f"{quoted(text)} may or may not be a colonoscopy. Choose what it means.")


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
            _parse_examination,
            {COLONOSCOPY: "A colonoscopy", OTHER: "Another examination"},
            known_by_name=False,
        ),
    }
)
LABELS = {name: each.label for name, each in FIELDS.items()}
STORED = [name for name in FIELDS if name != EXAMINATION]
MAPPABLE = [name for name in FIELDS if name not in ("reference", "performed_on")]
# An empty cell of these may mean that none was found.
COUNTS = ("polyps", "adenomas", "serrated_lesions")

# These may head anything, so it takes their values to tell.
_MAY_HEAD_EXAMINATIONS = {
    "procedure",
    "procedures",
    "exam",
    "examination",
    "type",
    "test",
    "study",
    "investigation",
}
_TEXTS_COMPARED = 50
_BETWEEN_TWO = re.compile(r"[+&/,;]|\band\b", re.IGNORECASE)
_NOT_OPTICAL = re.compile(r"\b(ct|virtual|capsule) colon\w*|\bcolon capsule")
_COLONOSCOPY = re.compile(r"[ck]olo(no)?s[ck]op|^(col|colo|colon)$")
_SHORT_OF_A_COLONOSCOPY = re.compile(
    r"(sigmoido?|procto|re[ck]to|\bano|poucho?)s[ck]op|\bflexi? ?sig|^f ?s$"
)
_ELSEWHERE = re.compile(
    r"(gastro|duodeno|o?esophago|entero|ileo|broncho|cysto)s[ck]op|\bupper (gi|endoscop|gastro)"
    r"|\b(egd|ogd|ögd|ercp|eus|peg|capsule|colonography|other examination)\b"
)
_NOT_PLAIN = re.compile(
    r"\b(no|not|non|without|cancell?ed|postponed|rebooked|dna|declined|refused|planned|booked"
    r"|ct|virtual|capsule)\b"
)


def find_procedures(sheet: Sheet, choices: Choices) -> Table:
    table = find_table(sheet, FIELDS, choices)
    _find_examinations(table, choices)
    for column in table.by_field.values():
        column.example = next(filter(None, (cells[column.index] for _, cells in table.rows)), "")
    return table


def _find_examinations(table: Table, choices: Choices) -> None:
    """By their values. Under another heading, which may be "Next test", it is a question."""
    unread = [each for each in table.columns if not each.field and each.key not in choices.columns]
    for column in (each for each in unread if each.key in _MAY_HEAD_EXAMINATIONS):
        if EXAMINATION not in table.by_field and _count_examinations(column, table.rows).keys() - {
            None
        }:
            column.recognised = column.field = EXAMINATION
    counting = table.rows
    if main := table.by_field.get(EXAMINATION):
        kind_of = cache(examination_named_in)
        counting = [row for row in counting if kind_of(row[1][main.index]) != OTHER]
    for column in (each for each in unread if not each.field):
        kinds = _count_examinations(column, counting)
        if kinds[OTHER] and kinds[OTHER] + kinds[COLONOSCOPY] > kinds[None]:
            column.in_doubt = True
            message = (
                f"{quoted(column.heading)} names examinations other than colonoscopy. Choose it "
                f"as the {EXAMINATION} so that their rows do not count, or leave the column out."
            )
            table.problems.append(Problem(message, remedy=Remedy.COLUMN))


def _count_examinations(column: Column, rows: list[Row]) -> Counter[str | None]:
    texts = Counter(filter(None, (cells[column.index] for _, cells in rows)))
    kinds = Counter[str | None]({None: texts.total()})
    for text, count in texts.most_common(_TEXTS_COMPARED):
        kinds[None] -= count
        kinds[examination_named_in(text)] += count
    return kinds


def examination_named_in(text: str) -> str | None:
    """COLONOSCOPY, OTHER, or None if in doubt: one that ended as a sigmoidoscopy still counts."""
    parts = [
        _NOT_OPTICAL.sub("colonography", " ".join(words(each))) for each in _BETWEEN_TWO.split(text)
    ]
    if _COLONOSCOPY.search(said := " ".join(parts)):
        in_doubt = _SHORT_OF_A_COLONOSCOPY.search(said) or _NOT_PLAIN.search(said)
        return None if in_doubt else COLONOSCOPY
    return OTHER if all(map(_is_another_examination, parts)) else None


def _is_another_examination(said: str) -> bool:
    may_be_the_colon = re.search(r"\b([ck]ol(?!onography)|lower)", said)
    return not may_be_the_colon and bool(
        _SHORT_OF_A_COLONOSCOPY.search(said) or _ELSEWHERE.search(said)
    )
