"""Setting text in a PDF: choosing fonts, joining and ordering right-to-left scripts, and wrapping.

Text is wrapped in the order in which it is read. Each line is then put in the order in which it is
seen (python-bidi, after Unicode's bidirectional algorithm), and HarfBuzz joins its letters and
places their marks. reportlab's own paragraphs order whole words only, and read text as markup.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

from bidi import get_display
from django.contrib.staticfiles import finders
from reportlab.lib.enums import TA_CENTER, TA_RIGHT
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont, stringWidth
from reportlab.pdfbase.ttfonts import TTFont, shapeStr
from reportlab.platypus import Flowable

REGULAR, BOLD = "DejaVu", "DejaVu-Bold"
_FONT_FILES = {
    REGULAR: "vendor/dejavu/DejaVuSansCondensed.ttf",
    BOLD: "vendor/dejavu/DejaVuSansCondensed-Bold.ttf",
    "Arabic": "vendor/noto/NotoSansArabic-Regular.ttf",
    "Arabic-Bold": "vendor/noto/NotoSansArabic-Bold.ttf",
    "MicroHei": "vendor/wqy-microhei/wqy-microhei.ttc",
}
_FALLBACKS = {
    REGULAR: (REGULAR, "Arabic", "MicroHei"),
    BOLD: (BOLD, "Arabic-Bold", REGULAR, "MicroHei"),
}

_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"
_LEFT_TO_RIGHT = "\N{LEFT-TO-RIGHT MARK}"
# What ends a name in an English sentence. A comma or a full stop may be inside one.
_AFTER_A_NAME = re.compile(r"(?=[:;] | · |[,.] [\d(]| \([A-Za-z])")


class Run(NamedTuple):
    """Glyphs of one font, from left to right."""

    font: str
    glyphs: str
    width: float  # at a size of 1


@cache
def load_font(name: str) -> frozenset[int]:
    """Registers it with reportlab, and returns the characters that it has."""
    font = TTFont(name, str(finders.find(_FONT_FILES[name])))
    registerFont(font)
    return frozenset(font.face.charToGlyph)


def one_line(words: str, font: str = REGULAR) -> list[Run]:
    words, direction = _prepared(words, font)
    return list(_runs(words, font, direction))


def _prepared(words: str, font: str) -> tuple[str, str]:
    """The text in the order in which it is read, and its direction, "L" or "R".

    A character that no font has is written as its code, so that two names never look alike.
    """
    words = " ".join(words.split())
    if words.isascii() and words.isprintable():
        return words, "L"
    # Such as an override of direction, which would turn the figures after a name round.
    seen = (each for each in words if unicodedata.category(each) != "Cf" or each in _JOINERS)
    words = "".join(
        each if _font_of(each, font) else f"[U+{ord(each):04X}]"
        for each in unicodedata.normalize("NFC", "".join(seen))
    )
    letters = [_is_right_to_left(each) for each in words if each.isalpha()]
    if not any(letters):
        return words, "L"
    # An English sentence may well start with a name, so the first letter cannot decide alone.
    share = sum(letters) / len(letters)
    if share > (0.5 if letters[0] and letters[-1] else 0.85) and " · " not in words:
        return words, "R"
    # Or a number after a name would be taken for part of it, and be shown on its left.
    return _AFTER_A_NAME.sub(_LEFT_TO_RIGHT, words), "L"


def _is_right_to_left(character: str) -> bool:
    return unicodedata.bidirectional(character) in ("R", "AL")


@lru_cache(maxsize=4096)
def _font_of(characters: str, font: str) -> str | None:
    wanted = {*map(ord, characters)}
    return next((each for each in _FALLBACKS[font] if wanted <= load_font(each)), None)


def _runs(line: str, font: str, direction: str) -> Iterator[Run]:
    if not line.isascii():
        line = str(get_display(line, base_dir=direction)).replace(_LEFT_TO_RIGHT, "")
    for right_to_left, piece in _by_direction(line):
        if right_to_left:
            yield _shaped(piece, font)
            continue
        for found, characters in groupby(piece, lambda each: _font_of(each, font) or font):
            glyphs = "".join(characters)
            yield Run(found, glyphs, stringWidth(glyphs, found, 1))


def _by_direction(line: str) -> Iterator[tuple[bool, str]]:
    """A mark or a joiner stays with the letter before it."""
    right_to_left = False

    def direction(character: str) -> bool:
        nonlocal right_to_left
        if not (unicodedata.combining(character) or character in _JOINERS):
            right_to_left = _is_right_to_left(character)
        return right_to_left

    return ((key, "".join(characters)) for key, characters in groupby(line, direction))


@lru_cache(maxsize=4096)
def _shaped(seen: str, font: str) -> Run:
    """A word takes one font, or its letters would not meet."""
    font = _font_of(seen, font) or font
    glyphs = shapeStr(str(get_display(seen, base_dir="R")), font, 1, force=True)
    return Run(font, glyphs, sum(each.x_advance for each in glyphs.__shapeData__) / 1000)


class _Word(NamedTuple):
    letters: str
    font: str

    def width(self) -> float:
        return _width(self.letters, self.font)


@lru_cache(maxsize=16384)
def _width(letters: str, font: str) -> float:
    return sum(run.width for run in _runs(letters, font, "L"))


class Text(Flowable):
    """A paragraph. Nothing in it is markup."""

    def __init__(self, words: Sequence[_Word], direction: str, style: ParagraphStyle) -> None:
        super().__init__()
        self.style, self._words, self._direction = style, words, direction
        self._lines: list[list[_Word]] = []

    @classmethod
    def of(cls, words: str, style: ParagraphStyle, *, term: str = "") -> "Text":
        """The term comes first, in bold."""
        words, direction = _prepared(words, style.fontName)
        every = [_Word(each, BOLD) for each in _prepared(term, BOLD)[0].split()]
        every += [_Word(each, style.fontName) for each in words.split()]
        return cls(every, "L" if term else direction, style)

    def wrap(self, aW: float, aH: float) -> tuple[float, float]:
        room = aW / self.style.fontSize
        space, left = _width(" ", self.style.fontName), 0.0
        self._lines = []
        for word in (part for each in self._words for part in _broken(each, room)):
            if not self._lines or word.width() > left:
                self._lines.append([])
                left = room
            self._lines[-1].append(word)
            left -= word.width() + space
        self.width, self.height = aW, len(self._lines) * self.style.leading
        return self.width, self.height

    def split(self, aW: float, aH: float) -> list[Flowable]:
        self.wrap(aW, aH)
        fitting = int(aH / self.style.leading + 1e-6)
        if fitting >= len(self._lines):
            return [self]
        if fitting < 2:  # One line would look lost at the foot of a page.
            return []
        halves = self._lines[:fitting], self._lines[fitting:]
        return [
            Text([word for line in half for word in line], self._direction, self.style)
            for half in halves
        ]

    def draw(self) -> None:
        style, size = self.style, self.style.fontSize
        # A name on one line stays with its column. Longer text starts where its reader starts.
        to_right = style.alignment == TA_RIGHT or (self._direction == "R" and self._lines[1:])
        share = 0.5 if style.alignment == TA_CENTER else 1 if to_right else 0
        written = self.canv.beginText()
        written.setFillColor(style.textColor)
        for number, line in enumerate(self._lines):
            runs = list(self._runs_of(line))
            spare = self.width - size * sum(run.width for run in runs)
            written.setTextOrigin(share * spare, self.height - size - number * style.leading)
            for run in runs:
                written.setFont(run.font, size)
                written.textOut(run.glyphs)
            written.textLine()
        self.canv.drawText(written)

    def _runs_of(self, line: list[_Word]) -> Iterator[Run]:
        for place, (font, words) in enumerate(groupby(line, lambda word: word.font)):
            if place:
                yield from _runs(" ", font, "L")
            yield from _runs(" ".join(word.letters for word in words), font, self._direction)


def _broken(word: _Word, room: float) -> Iterator[_Word]:
    """A word that is longer than a line, as Chinese sentences are, is broken anywhere."""
    if word.width() <= room:
        yield word
        return
    part = ""
    for letter in word.letters:
        if part and _width(part + letter, word.font) > room:
            yield _Word(part, word.font)
            part = ""
        part += letter
    yield _Word(part, word.font)
