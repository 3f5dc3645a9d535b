"""Why a colonoscopy was done. A cell is split into parts, and each is read by itself.

In a part, a subject such as "polyps" or "Crohn's" takes its meaning from a context such as "family
history of" or "rule out". Where it could have two meanings, or a word is unknown, the part is left
unread, unless another part outranks whatever it might mean.
"""

import re
from dataclasses import dataclass, field

from colonoq_web.importing.wording.contexts import BREAKS, SUBJECTS, Subject, bind, roles_of
from colonoq_web.importing.wording.phrases import NUMBER, UNKNOWN, Lexicon, plain_words
from colonoq_web.importing.wording.topics import NOTHING, TOPICS

ORDER = tuple(TOPICS["indication"].meanings)
_SEPARATOR = re.compile(
    r"([;|\r\n]"
    # A comma, but not that of "FIT, positive" or one in brackets.
    r"|,(?!\s*(?i:positive|negative)[^\S\r\n]*(?:$|[.,;|\r\n]))"
    r"(?![^()]{0,40}\))"
    r"|(?:(?<=\w{5})|(?<=\)))\.\s"  # a full stop, but not after an abbreviation
    r"|(?<!\S)\d[.)]\s)"  # a numbered list
)

# What a subject may mean, where that is not its own name. Two meanings leave it unread.
_ALONE = {
    "lesion": "therapeutic surveillance",
    "resection": "therapeutic",
    "bleeding": "diagnostic",
    "abnormal": "diagnostic",
    "grave": "emergency diagnostic",
    "obstruction": "emergency diagnostic",
    "colitis": "ibd diagnostic",
    "stool_test": "positive_test nothing",
    "programme": "positive_test",
    "bowel_screening": "positive_test screening",
    "imaging": "diagnostic nothing",
    "chance": "diagnostic nothing",
    "operation": "diagnostic nothing",
}
_AFTERWARDS = {
    "lesion": "surveillance",
    "resection": "surveillance",
    "therapeutic": "therapeutic nothing",
    "emergency": "emergency nothing",
}
# The first context that a subject has, and that lists it, decides.
_IN_CONTEXT = {
    "no": dict.fromkeys(SUBJECTS, NOTHING),
    "family": {
        "lesion": "screening",
        "resection": "therapeutic screening",
        "genetic": "genetic screening",
        "surveillance": "surveillance screening",
        "programme": "positive_test screening",
        "ibd": NOTHING,
        "colitis": NOTHING,
        "diagnostic": "diagnostic nothing",
    },
    "suspected": {
        "lesion": "diagnostic",
        "ibd": "diagnostic",
        "colitis": "diagnostic",
        "chance": "diagnostic",
        "genetic": "genetic diagnostic",
        "resection": "therapeutic nothing",
        "therapeutic": "therapeutic nothing",
        "emergency": "emergency diagnostic",
    },
    "planned": {"resection": "therapeutic", "therapeutic": "therapeutic"},
    "watching": {"programme": "surveillance"},
    "follow_up": _AFTERWARDS | {"operation": "surveillance nothing", "chance": "diagnostic"},
    "past": {
        **_AFTERWARDS,
        "programme": "positive_test nothing",
        "operation": NOTHING,
        "abnormal": "diagnostic nothing",
    },
    "incidental": dict.fromkeys(("diagnostic", "bleeding"), "diagnostic nothing"),
}
# What a subject with no context means if its part also has one of these.
_BESIDE = {
    "lesion": [
        ({"resection", "therapeutic"}, NOTHING),
        ({"imaging"}, "diagnostic"),
        ({"watching"}, "surveillance"),
    ],
    "resection": [({"screening", "watching"}, "therapeutic nothing")],
    "obstruction": [({"therapeutic"}, "diagnostic")],
}
# These hold in any context but a negation or a family's history.
_ALWAYS_BESIDE = {
    "bleeding": ("acute", "emergency diagnostic"),
    "colitis": ("watching", "ibd"),
}
# Alone after a comma, these may be about the subject before it: "EMR, 6 months ago".
_QUALIFIERS = {"resection": {"past", "follow_up"}, "ibd": {"relative"}, "genetic": {"relative"}}
# "Positive" among no more than these may be about a stool test that is not named.
_UNEXPLAINED_RESULT = {"positive", "screening", "lesion", "detail", "past", NOTHING, NUMBER}


@dataclass(frozen=True)
class Indicated:
    value: str | None
    unread: tuple[str, ...]  # if there are any, the value must not be used


@dataclass
class Part:
    text: str
    sure: set[str] = field(default_factory=set)
    possible: set[str] = field(default_factory=set)

    @property
    def meaning(self) -> str | None:
        best = _first(self.sure)
        return None if self.could_outrank(best) else "" if best == NOTHING else best

    def could_outrank(self, meaning: str) -> bool:
        return ORDER.index(_first(self.possible)) < ORDER.index(meaning)

    def means_one_of(self, *meanings: str) -> None:
        self.possible.update(meanings)
        self.sure.add(max(meanings, key=ORDER.index))


def _first(meanings: set[str]) -> str:
    return min(meanings, key=ORDER.index, default=NOTHING)


def indicated(parts: list[Part]) -> Indicated:
    best = _first({meaning for part in parts for meaning in part.sure})
    unread = dict.fromkeys(part.text for part in parts if part.could_outrank(best))
    if unread:
        best = _first({meaning for part in parts if (meaning := part.meaning)})
    return Indicated(None if best == NOTHING else best, tuple(unread))


def read_parts(text: str, lexicon: Lexicon) -> list[Part]:
    if role := lexicon.added_role(plain_words(text)):
        return [Part(text.strip(), {role})]
    parts: list[Part] = []
    last = None  # the subject before a comma, whose context may run on
    pieces = _SEPARATOR.split(text)
    for piece, separator in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
        words = plain_words(piece)
        if not BREAKS.issuperset(words):
            parts.append(part := Part(piece.strip()))
            if role := lexicon.added_role(words):
                part.means_one_of(role)
            elif len(words) == 1 and len(words[0]) == 1:
                part.means_one_of(*ORDER)  # a code
            else:
                last = _read(part, roles_of(words, lexicon), last, is_first=len(parts) == 1)
        if separator != ",":
            last = None
    return parts


def _read(part: Part, roles: list[str], last: Subject | None, *, is_first: bool) -> Subject | None:
    present = set(roles) - BREAKS
    if UNKNOWN in present or present == {NUMBER}:
        part.means_one_of(*ORDER)
        return last
    before = last.role if last else ""
    subjects, last = bind(roles, last)
    for subject in subjects:
        part.means_one_of(*_meanings(subject, present))
    of_family = not present.isdisjoint(("family", "relative"))
    if "watching" in present:
        # Units say "surveillance" of a family history too, which the guidelines call screening.
        part.means_one_of("surveillance", "screening" if of_family else "surveillance")
    if of_family and "no" not in present and not any("family" in s.contexts for s in subjects):
        part.means_one_of("screening")
    if "gene" in present:
        part.means_one_of("genetic", NOTHING)
    if "positive" in present and not of_family and present <= _UNEXPLAINED_RESULT:
        part.means_one_of("positive_test", NOTHING)
    if not subjects and "watching" not in present:
        # With no subject, "suspected" or "negative" may be about a neighbouring part.
        qualifies = present & _QUALIFIERS.get(before, set()) and "detail" not in present
        if qualifies or present & {"suspected", "?"} or (present == {"no"} and not is_first):
            part.means_one_of(*ORDER)
        elif "known_ibd" in present:
            part.means_one_of("ibd", NOTHING)
        elif "follow_up" in present:
            part.means_one_of("surveillance", NOTHING)
    return last


def _meanings(subject: Subject, present: set[str]) -> list[str]:
    role, contexts, perhaps = subject.role, subject.contexts, subject.perhaps
    if role == "ibd" and "known_ibd" in present:
        contexts, perhaps = contexts - {"suspected"}, perhaps - {"suspected"}
    if {"family", "personal"} <= contexts:
        contexts, perhaps = contexts - {"family"}, perhaps | {"family"}
    is_bare = role == "lesion" and not contexts and "imaging" not in present
    if is_bare and subject.follows_on and "no" not in perhaps:
        contexts = perhaps  # "family history of cancer and polyps"
    if role in ("diagnostic", "bleeding"):
        perhaps = perhaps - {"family"}
    return [
        meaning
        for each in (contexts, contexts | perhaps)
        for meaning in _in_context(role, each, present).split()
    ]


def _in_context(role: str, contexts: set[str], present: set[str]) -> str:
    if role in _ALWAYS_BESIDE and contexts.isdisjoint(("no", "family", "suspected")):
        neighbour, meanings = _ALWAYS_BESIDE[role]
        if neighbour in present:
            return meanings
    if role == "lesion" and contexts == {"screened_for"}:
        return "screening"
    for context, listed in _IN_CONTEXT.items():
        if context in contexts and role in listed:
            return listed[role]
    for neighbours, meanings in _BESIDE.get(role, ()):
        if not present.isdisjoint(neighbours):
            return meanings
    return _ALONE.get(role, role)
