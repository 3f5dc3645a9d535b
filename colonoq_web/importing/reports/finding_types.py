"""Telling polyps from the other findings and the biopsies that a report's rows may describe."""

import re

from colonoq_web.importing.cells.free_text import masked
from colonoq_web.importing.sheet import quoted
from colonoq_web.procedures.file_names import words

FINDING_TYPE = "finding_type"
A_POLYP, NO_POLYP = "polyp", "not a polyp"
HEADING = re.compile(
    "(endoscopic|)(finding|abnormality)(type|category|name|)|lesion(type|category)"
    "|(type|kind)of(finding|lesion|abnormality)"
)

_DENIED = re.compile(r"\b(no|without|negative for) (\w+ ){0,3}?(polyps?|adenomas?|lesions?)\b")
_NOT_A_NEW_POLYP = re.compile(r"\b(post )?polypectomy (scar|site)|\bpseudo ?polyp\w*")
_IN_DOUBT = re.compile(
    r"\b(history|hx|previous|prior|possible|query|not|non|multiple|several|two|three|\d+ polyps)\b"
)
_POLYP = re.compile(
    r"\b(polyps?|adenoma\w*|serrated|hyperplastic|hamartoma\w*|ss[alp]|lst|laterally spreading"
    r"|(semi|sub)?pedunculated|sessile|(flat|polypoid) lesion)\b|^(flat|(0 )?(i[sp]|isp|ii[abc]))$"
)
_ANOTHER_FINDING = re.compile(
    r"\b(diverticul\w+|ha?emorrhoid\w*|piles|\w*(colitis|proctitis|ileitis)|crohn\w*|ibd"
    r"|inflammation|erythema|erosions?|ulcer\w*|angio(dysplasia|ectasia)s?|telangiectasias?|avms?"
    r"|(pseudo)?melanosis|strictures?|stenosis|anastomosis|fissures?|fistula|skin tags?|papillae?"
    r"|lipomas?|scar|tattoo|varices|proctopathy|prolapse)\b"
)
_NOTHING_FOUND = re.compile(
    r"^(none|nil|nad|no (abnormalit|finding)\w+.*)$|\b(normal|unremarkable)\b"
)
_BIOPSY = re.compile(r"\brandom\b|\b(segmental|mapping|serial|mucosal) (\w+ )?(biops|bx)")


def parse_finding_type(text: str) -> str:
    if kind := finding_type_in(text):
        return kind
    raise ValueError(f"Is the finding {quoted(masked(text))} a polyp? Choose what it is.")


def finding_type_in(text: str) -> str | None:
    """None if in doubt, as about a "Mass", which one unit counts and another does not."""
    said = " ".join(words(text))
    if said in (NO_POLYP, "biopsy", "biopsies"):
        return NO_POLYP
    rest, denials = _DENIED.subn("", _NOT_A_NEW_POLYP.sub("scar", said))
    if _POLYP.search(rest):
        return None if "?" in text or _IN_DOUBT.search(rest) else A_POLYP
    if "polyp" in rest:
        return None
    is_none = denials or _NOTHING_FOUND.search(rest)
    return NO_POLYP if is_none or names_another_finding(rest) else None


def names_another_finding(text: str) -> bool:
    """Unlike "Normal mucosa" or "Biopsy", these are not said of a polyp's tissue or removal."""
    said = " ".join(words(text))
    return bool(_ANOTHER_FINDING.search(said) or _BIOPSY.search(said)) and not _POLYP.search(
        _DENIED.sub("", _NOT_A_NEW_POLYP.sub("scar", said))
    )
