"""What the user says about a file, and the part of that which holds for the next file too.

Which of a file's columns is which field of a procedure.

Only colonoscopies count. A report export holds a unit's other examinations too.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from colonoq_web.accounts.models import User
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models import ImportMapping

EVERY = ""  # in place of a key, for a choice that holds for all
SAME, ANOTHER = NAMESAKE_ANSWERS = ("same", "another")
KEEP, REPLACE = CONFLICT_ANSWERS = ("keep", "replace")
COLUMNS = "columns"

Meanings = dict[str, dict[str, str]]  # for each field, a value's key to the text to read instead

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

COLONOSCOPY, OTHER = "colonoscopy", "other examination"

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


@dataclass
class Choices:
    # Not remembered: applied unasked to another file, these would misread it without an error.
    encoding: str = ""
    sheet: str = ""
    date_order: str = ""
    withdrawal_unit: str = ""
    site: str = ""  # for a file with no site column
    empty_erases: bool = False
    # For each count, whether an empty cell means "none" or "unknown".
    empty_means: dict[str, str] = field(default_factory=dict)
    # What becomes of a stored physician or date where the file has another.
    physician_and_date: str = ""
    # For each physician's loose key, whether the name means the same person as at other sites.
    namesakes: dict[str, str] = field(default_factory=dict)
    # A heading's key to a field; to "" for a column that is left out.
    columns: dict[str, str] = field(default_factory=dict)
    # As remembered from any site. These fill gaps, and never displace a recognised column.
    earlier_columns: dict[str, str] = field(default_factory=dict)
    values: Meanings = field(default_factory=dict)  # "" is unknown


class Memory:
    """A user's earlier choices. Codes and headings differ between sites, so each has its own."""

    def __init__(self, user: User) -> None:
        stored = ImportMapping.objects.filter(user_id=user.pk).first()
        self._stored = stored or ImportMapping(user_id=user.pk)

    def choices(self) -> Choices:
        """To begin a file with, before its sites are known."""
        sites = self.latest_meanings("site")
        return Choices(
            earlier_columns=self._stored.columns, values={"site": sites} if sites else {}
        )

    def meanings_at(self, site_ids: Iterable[int | None], name: str) -> dict[str, str]:
        """Of a field's values, or of the COLUMNS, those that mean the same at all these sites."""
        each_sites = [self._stored.by_site.get(str(pk), {}).get(name, {}) for pk in site_ids]
        first, *others = each_sites or [{}]
        return {key: text for key, text in first.items() if all(o.get(key) == text for o in others)}

    def latest_meanings(self, name: str) -> dict[str, str]:
        """At whichever site."""
        return dict(self._stored.values.get(name, {}))

    def keep(self, choices: Choices, site_ids: Iterable[int]) -> None:
        stored, values = self._stored, dict(choices.values)
        stored.columns |= choices.columns
        stored.values["site"] = values.pop("site", {})
        for name, meanings in values.items():
            stored.values.setdefault(name, {}).update(meanings)
        for pk in site_ids:
            for name, meanings in (values | {COLUMNS: choices.columns}).items():
                stored.by_site.setdefault(str(pk), {}).setdefault(name, {}).update(meanings)
        stored.save()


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


def kind_named_in(text: str) -> str | None:
    """None unless it is plain. A colonoscopy that ended as a sigmoidoscopy must still count."""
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
