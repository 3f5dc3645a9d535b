"""Which of a file's columns is which field of a procedure."""

from dataclasses import dataclass

from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.importing.choices import Choices

EXAMINATION = "examination"
LABELS = {
    "reference": "Reference",
    "site": "Site",
    "physician": "Physician",
    "performed_on": "Date",
    "polyps": "Polyps",
    "adenomas": "Adenomas",
    "serrated_lesions": "Serrated lesions",
    "age": "Age",
    "sex": "Sex",
    "indication": "Indication",
    "cecum_reached": "Cecum reached",
    "bbps": "Bowel preparation (BBPS)",
    "withdrawal_min": "Withdrawal (minutes)",
    "bbps_right": "BBPS, right colon",
    "bbps_transverse": "BBPS, transverse colon",
    "bbps_left": "BBPS, left colon",
    EXAMINATION: "Kind of examination",
}
REQUIRED = ("reference", "site", "physician", "performed_on")
FIELDS = [name for name in LABELS if name != EXAMINATION]  # those that a procedure stores
MAPPABLE = [name for name in LABELS if name not in ("reference", "performed_on")]

# No bare "ID", "number" or "name": those are as often the patient's.
_OTHER_HEADINGS = {
    "reference": "ref, ref no, reference no, reference number, procedure id, procedure number, "
    "procedure no, procedure reference, exam id, examination id, accession, accession number",
    "site": "site name, hospital, clinic, centre, center, unit, facility",
    "physician": "physician name, endoscopist, colonoscopist, doctor, operator, "
    "endoscopist name, performed by, performing physician",
    "performed_on": "date, performed, procedure date, date of procedure, date performed, "
    "exam date, examination date, colonoscopy date, date of exam, date of examination, "
    "date of colonoscopy, endoscopy date, date of endoscopy",
    "polyps": "polyp count, number of polyps, no of polyps, num polyps, n polyps, total polyps",
    "adenomas": "adenoma count, number of adenomas, no of adenomas, num adenomas, n adenomas",
    "serrated_lesions": "serrated, ssl, ssls, sessile serrated lesions, serrated lesion count",
    "age": "patient age, age years, age at procedure",
    "sex": "gender, patient sex",
    "indication": "reason, procedure indication",
    "cecum_reached": "cecum, caecum, caecum reached, cecal intubation, caecal intubation",
    "bbps": "bbps score, bbps total, total bbps, boston score, bowel preparation bbps",
    **{
        f"bbps_{place}": ", ".join(
            f"{scale} {where}, {where} {scale}"
            for scale in ("bbps", "bbps score", "boston", "boston score")
            for where in (place, f"{place} colon", place[0], f"{place[0]}c")
        )
        for place in ("right", "transverse", "left")
    },
    "withdrawal_min": "withdrawal, withdrawal minutes, withdrawal mins, withdrawal mm ss, "
    "withdrawal time, withdrawal time min, withdrawal time mins, withdrawal time minutes, "
    "withdrawal time mm ss, reported withdrawal minutes, withdrawal s, withdrawal sec, "
    "withdrawal secs, withdrawal seconds, withdrawal time s, withdrawal time sec, "
    "withdrawal time secs, withdrawal time seconds",
    EXAMINATION: "procedure type, type of procedure, exam type, examination type, "
    "type of examination, kind of examination, endoscopy type, procedure name, "
    "procedure performed, procedure done",
}


def heading_key(heading: str) -> str:
    """Case, spaces and punctuation aside. "%" stays: "Adenomas %" is no count."""
    return "".join(words(heading.replace("%", "percent")))


OWN_HEADINGS = {heading_key(field): field for field in FIELDS}
KNOWN_HEADINGS = OWN_HEADINGS | {
    heading_key(heading): field
    for field, headings in _OTHER_HEADINGS.items()
    for heading in headings.split(",")
}


@dataclass
class Column:
    index: int
    heading: str
    key: str
    recognised: str  # the field that it is unless the user says otherwise; "" for none
    field: str
    example: str = ""
    in_doubt: bool = False  # whether the import waits to be told what it is


def count_fields(cells: list[str], choices: Choices) -> int:
    """How many fields this row would name if it were the header."""
    keys, mapped = map(heading_key, cells), choices.earlier_columns | choices.columns
    return len({mapped.get(key) or KNOWN_HEADINGS.get(key) for key in keys} - {None})


def map_columns(headings: list[str], choices: Choices) -> list[Column]:
    """A chosen column goes before one with the field's own name, and that before other names."""
    columns: list[Column] = []
    for index, heading in enumerate(headings):
        if not (key := heading_key(heading)):
            continue
        recognised = KNOWN_HEADINGS.get(key, "")
        if any(column.key == key for column in columns):
            heading = f"{heading} (column {index + 1})"
            key = heading_key(heading)
        columns.append(Column(index, heading, key, recognised, recognised))
    chosen = {choices.columns[each.key] for each in columns if each.key in choices.columns}
    unchosen = [each for each in columns if each.key not in choices.columns]
    own = {OWN_HEADINGS.get(each.key) for each in unchosen}
    for column in unchosen:
        outranked = column.field in own and heading_key(headings[column.index]) not in OWN_HEADINGS
        if column.field in chosen or outranked:
            column.recognised = column.field = ""
    for column in columns:
        column.field = choices.columns.get(column.key, column.field)
    for column in unchosen:
        earlier = choices.earlier_columns.get(column.key)
        if earlier and not column.field and all(each.field != earlier for each in columns):
            column.recognised = column.field = earlier
    return columns
