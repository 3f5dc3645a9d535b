"""Text as plain words, and those as the known phrases that they spell."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

# A term is a role and the plain words that have it. These roles come from no list of phrases.
Term = tuple[str, str]
UNKNOWN, NUMBER = "unknown", "number"
STOP, COMMA, COLON, DASH, BRACKET, LINE, SLASH = ".", ",", ":", "-", "(", "\n", "/"
PAUSES = frozenset({COMMA, COLON, DASH, BRACKET, LINE})
_SIGNS = {STOP, SLASH, *PAUSES}
# A phrase may run over these, as in "sessile serrated polyp (adenoma)" or a wrapped line.
_INSIDE_PHRASES = frozenset({SLASH, BRACKET, LINE})
# A line wraps only at a space. In place of the slash of "polyp/adenoma" it may part two lesions.
_AFTER_A_SPACE = " "

_ALIKE = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2212", "-")
    | dict.fromkeys("\u2013\u2014\u2022*", " - ")
    | dict.fromkeys("'`\u2018\u2019\u02bc", "")
    | {"\u00d7": "x", "\u2265": ">", "\u2264": "<", "\u03bc": "u", "\u00e6": "ae", "\u0153": "oe"}
)
_SPELLED_SIGNS = {"&": "and", "=": COLON, "\u00b6": LINE}
_SPELLED_SIGNS |= dict.fromkeys(";|!", STOP) | dict.fromkeys(")[]{}", BRACKET)
_BREAK = re.compile(r"(?:[\r\n]|_x000d_|<br ?/?>|\\\.br\\)+")
_REWRITTEN = [
    (re.compile(old), new)
    for old, new in [
        (r"\((?:e?s|ies)\)", ""),
        (r"\+ve\b", " positive"),
        (r"-ve\b|\(-\)", " negative"),
        (r"\(\+\)", " + "),
        (r"[-=]>", " changed "),
        (r"(?<=[a-z]{2})x(?=\d)", " x"),
        (r"\b([a-z])\.([a-z])\.(?:([a-z])\b\.?)?", r"\1\2\3"),
        (r"\b(vs|approx|dr|prof|incl|susp|prob|poss|prev|evid|hx|fam|abd|abdo|asc|desc)\.", r"\1 "),
        (r"(?<=\w)-(?=\w)|(?<=^non)(?=[a-z]{4})", " "),
    ]
]
_PIECE = re.compile(r"[a-z]{1,4}\d+(?:\.\d+)?|[^\W\d_]+|\d+(?:\.\d+)?|[^\w\s\"#%~@\u201c\u201d]")
_SPELLINGS = [
    (re.compile(old), new)
    for old, new in [
        (r"(?<=..)ies$", "y"),
        (r"(?<=ss)es$|(?<=oma)ta$|(?<=..a)e$|(?<=..[^sui])s$", ""),
        (r"[ao]e(?=.)", "e"),
        (r"(?<=..)our", "or"),
        (r"(?<=...)is(?=e$|ed$|ing$|ation$)", "iz"),
        (r"(?<=..)([tb])re$", r"\1er"),
        (r"(?<=...)lled$", "led"),
        (r"(?<=gram)me$", ""),
    ]
]
_NUMERIC = re.compile(r"[a-z]?\d[\d.]*")
_LONGEST_CACHED = 40


def plain_words(text: str) -> list[str]:
    """Words and signs, without what differs by letter case, number or side of the Atlantic."""
    if not text.isascii():
        text = "".join(
            letter
            for letter in unicodedata.normalize("NFKD", text)
            if unicodedata.category(letter) not in ("Mn", "Cf")
        )
    words: list[str] = []
    for chunk in _BREAK.sub(" \u00b6 ", text.casefold()).split():
        words += _cached_words_of(chunk) if len(chunk) < _LONGEST_CACHED else _words_of(chunk)
    return words


def _words_of(chunk: str) -> tuple[str, ...]:
    chunk = chunk.translate(_ALIKE)
    if chunk.startswith("non") or not chunk.isalpha():
        for pattern, new in _REWRITTEN:
            chunk = pattern.sub(new, chunk)
    return tuple(_SPELLED_SIGNS.get(piece) or _respelled(piece) for piece in _PIECE.findall(chunk))


_cached_words_of = lru_cache(maxsize=50_000)(_words_of)


def _respelled(word: str) -> str:
    if len(word) > 3 and word.isalpha():
        for pattern, new in _SPELLINGS:
            word = pattern.sub(new, word)
    return word


def _without_signs(words: Iterable[str]) -> str:
    return " ".join([word for word in words if word not in _SIGNS])


class Lexicon:
    """Phrases and their roles. Of two with the same words, the later one holds.

    An added phrase with only `weak` roles, such as "polyp" or "2", holds only as a whole text.
    Inside longer ones it would change the reading of texts that nobody was asked about.
    """

    def __init__(
        self, *lists: Mapping[str, Iterable[str]], added: Mapping[str, str], weak: Iterable[str]
    ) -> None:
        self._tree: dict[str, Any] = {}
        self._whole_texts: dict[str, str] = {}
        for roles in lists:
            for role, phrases in roles.items():
                for phrase in phrases:
                    self._add(plain_words(phrase), role)
        weak = {*weak, *_SIGNS, NUMBER}
        own = [(plain_words(phrase), role) for phrase, role in added.items()]
        for words, role in [e for e in own if {term[0] for term in self.terms(e[0])} - weak]:
            self._add(words, role)
        self._whole_texts = {_without_signs(words): role for words, role in own}
        self._whole_texts.pop("", None)

    def _add(self, words: list[str], role: str) -> None:
        if said := _without_signs(words):
            spoken = [at for at, word in enumerate(words) if word not in _SIGNS]
            node = self._tree
            for before, word in pairwise(["", *words[spoken[0] : spoken[-1] + 1]]):
                if word not in _INSIDE_PHRASES:
                    node = node.setdefault(word, {})
                    if before != SLASH:
                        node[_AFTER_A_SPACE] = True
            node[""] = (role, said)

    def added_role(self, words: list[str]) -> str | None:
        """The meaning that a manager gave to exactly these words, however they are punctuated."""
        return self._whole_texts.get(_without_signs(words)) if self._whole_texts else None

    def terms(self, words: list[str]) -> list[Term]:
        """From left to right, always the longest phrase."""
        if role := self.added_role(words):
            return [(role, _without_signs(words))]
        terms: list[Term] = []
        start, count = 0, len(words)
        while start < count:
            word = words[start]
            start += 1
            term = None
            if node := self._tree.get(word):
                term = node.get("")
                for at in range(start, count):
                    if (deeper := node.get(words[at])) is not None:
                        if words[at - 1] == LINE and _AFTER_A_SPACE not in deeper:
                            break
                        node = deeper
                        if "" in node:
                            term, start = node[""], at + 1
                    elif words[at] not in _INSIDE_PHRASES or words[at - 1] in _INSIDE_PHRASES:
                        break
            if term is None:
                role = word if word in _SIGNS else NUMBER if _NUMERIC.fullmatch(word) else UNKNOWN
                term = (role, word)
            terms.append(term)
        return terms


class Lookalikes:
    """Tells whether a word may be one of these, misspelt or run together with another."""

    def __init__(self, phrases: Iterable[str]) -> None:
        words = {word for phrase in phrases for word in plain_words(phrase) if len(word) > 4}
        self._shortened = {short for word in words for short in self._shorten(word)}
        self._stems = re.compile("|".join(sorted({word[:6] for word in words})))

    @staticmethod
    def _shorten(word: str) -> set[str]:
        """Two words that are a slip or two apart have one of these in common."""
        once = {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}
        if len(word) < 7:
            return once
        return {each[:at] + each[at + 1 :] for each in once for at in range(len(each) + 1)}

    def __contains__(self, word: str) -> bool:
        if len(word) > 20 or self._stems.search(word):
            return True
        return not self._shortened.isdisjoint(self._shorten(word))
