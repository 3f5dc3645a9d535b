"""The shipped phrases and a source's own, ready to read cells with."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from colonoq_web.importing.wording import diagnoses, extents, indications, places
from colonoq_web.importing.wording.indications import Indicated
from colonoq_web.importing.wording.negation import FINDINGS, FOUND_OUTSIDE
from colonoq_web.importing.wording.phrases import Lexicon, plain_words
from colonoq_web.importing.wording.topics import NOTHING, TOPICS

_DIAGNOSIS, _PLACE = TOPICS["diagnosis"].roles, TOPICS["place"].roles
_PLACES_IN_PROSE = {role: _PLACE[role] for role in (*TOPICS["place"].meanings, "borderline")}
# A specimen's label may say what the endoscopist took it for.
_LESIONS = ("adenoma", "some_adenoma", "serrated", "carcinoma", "hyperplastic", "other")
_ON_LABELS = {
    NOTHING: [
        phrase
        for role in (*_LESIONS, "filler", "degree", "hedge", "history", "with")
        for phrase in _DIAGNOSIS[role]
    ],
    "outside": _DIAGNOSIS["outside"],
    "and": _DIAGNOSIS["and"],
    "or": _DIAGNOSIS["or"],
}
_locate = lru_cache(maxsize=1024)(places.locate)


@dataclass(frozen=True)
class Jar:
    place: str  # "" if it is not known, or there are several
    histology: str  # "" if it is not understood
    place_in_doubt: bool


class Rules:
    """`added` holds a source's own phrases and their meanings, by topic."""

    def __init__(self, added: Mapping[str, Mapping[str, str]] | None = None) -> None:
        self._added: dict[str, dict[str, str]] = {topic: {} for topic in TOPICS}
        for topic, phrases in (added or {}).items():
            for phrase, meaning in phrases.items():
                if topic not in TOPICS or (meaning or NOTHING) not in TOPICS[topic].meanings:
                    raise ValueError(f"{meaning!r} is not a meaning of {topic!r}.")
                self._added[topic][phrase] = meaning or NOTHING
        self._places_in = lru_cache(maxsize=10_000)(self._read_place)

    def jar(self, place: str, diagnosis: str) -> Jar:
        terms = self._diagnoses.terms(plain_words(diagnosis))
        where = _locate(self._places_in(place), places.places_in_diagnosis(terms))
        if where.outside and not where.in_doubt:
            return Jar("", "outside", place_in_doubt=False)
        histology = diagnoses.histology(terms)
        if where.in_doubt:
            # Wherever it is from, a jar with nothing to count need not wait.
            histology = "" if histology != "other" else "outside" if where.outside else "other"
        return Jar(where.segment, histology, where.in_doubt)

    def says_pending(self, diagnosis: str) -> bool:
        return diagnoses.is_pending(self._diagnoses.terms(plain_words(diagnosis)))

    def indication(self, text: str) -> Indicated:
        return indications.indicated(indications.read_parts(text, self._indications))

    def indication_parts(self, text: str) -> list[tuple[str, str | None]]:
        """Each part as written, with "" if it says nothing and None if it is not understood."""
        parts = indications.read_parts(text, self._indications)
        return [(part.text, part.meaning) for part in parts]

    def extent(self, text: str) -> bool | None:
        return extents.cecum_reached(self._extents.terms(plain_words(text)))

    def _read_place(self, text: str) -> frozenset[str]:
        return places.places_in_cell(self._places.terms(plain_words(text)))

    @cached_property
    def _diagnoses(self) -> Lexicon:
        added = {phrase: role for phrase, role in self._added["place"].items() if role != NOTHING}
        shipped = {role: phrases for role, phrases in _DIAGNOSIS.items() if role != "misspelt"}
        shipped[FOUND_OUTSIDE] = shipped.pop("outside")
        weak = _weak_roles("diagnosis") - (FINDINGS - {"dysplasia", "tissue"})
        return Lexicon(_PLACES_IN_PROSE, shipped, added=added | self._added["diagnosis"], weak=weak)

    @cached_property
    def _places(self) -> Lexicon:
        labels = {"outside": _PLACE["outside_label"], "borderline": _PLACE["unclear_label"]}
        added = self._added["place"]
        return Lexicon(_ON_LABELS, _PLACES_IN_PROSE, labels, added=added, weak=[NOTHING])

    @cached_property
    def _indications(self) -> Lexicon:
        weak = _weak_roles("indication") - {"bleeding", "chance", "grave", "programme"}
        return Lexicon(TOPICS["indication"].roles, added=self._added["indication"], weak=weak)

    @cached_property
    def _extents(self) -> Lexicon:
        weak = _weak_roles("extent") - {"beyond"}
        return Lexicon(TOPICS["extent"].roles, added=self._added["extent"], weak=weak)


def _weak_roles(topic: str) -> set[str]:
    return TOPICS[topic].roles.keys() - TOPICS[topic].meanings.keys() | {NOTHING}
