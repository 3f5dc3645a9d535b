"""Glyphs are compared as a reader sees them: from left to right, in their joining forms."""

import io
import random
import unicodedata

import pytest
from pypdf import PdfReader

from colonoq_web.dashboards.pdf import drawing
from colonoq_web.dashboards.pdf.pages import write_pdf
from colonoq_web.dashboards.pdf.typesetting import BOLD, REGULAR, one_line
from tests.web import factories

SARAH, COHEN, MUHAMMAD, DOCTOR = "שרה", "כהן", "محمد", "د"


def seen(words, font=REGULAR):
    return "".join(str(run.glyphs) for run in one_line(words, font))


def letters_seen(words):
    return unicodedata.normalize("NFKC", seen(words))


def drawn(pdf):
    """Each line's glyphs in the order in which they are drawn, which readers of text hide."""
    lines = []
    for page in PdfReader(io.BytesIO(pdf)).pages:
        fonts, codes = page["/Resources"]["/Font"], {}
        for operands, operator in page.get_contents().operations:
            if operator == b"Tf" and "/ToUnicode" in fonts[operands[0]]:
                rows = fonts[operands[0]]["/ToUnicode"].get_data().decode().split("bfchar")[1]
                pairs = (row.split() for row in rows.splitlines() if row.startswith("<"))
                codes = {int(a[1:-1], 16): chr(int(b[1:-1], 16)) for a, b in pairs}
            elif operator == b"Tm":
                lines.append("")
            elif operator in (b"Tj", b"TJ"):
                for part in operands if operator == b"Tj" else operands[0]:
                    lines[-1] += "".join(
                        codes[code] for code in getattr(part, "original_bytes", "")
                    )
    return [line for line in lines if line]


@pytest.mark.parametrize("font", [REGULAR, BOLD])
def test_arabic_letters_join(font):
    assert [unicodedata.name(each) for each in seen(MUHAMMAD, font)] == [
        "ARABIC LETTER DAL FINAL FORM",
        "ARABIC LETTER MEEM MEDIAL FORM",
        "ARABIC LETTER HAH MEDIAL FORM",
        "ARABIC LETTER MEEM INITIAL FORM",
    ]
    assert "LAM WITH ALEF FINAL" in unicodedata.name(seen("سلام", font)[1])


def test_a_persian_half_space_parts_two_letters():
    joined, parted = seen("گلمح"), seen("گل\N{ZERO WIDTH NON-JOINER}مح")
    assert "LAM MEDIAL" in unicodedata.name(joined[-2])
    assert "LAM FINAL" in unicodedata.name(parted[-2])


def test_an_urdu_word_takes_the_font_that_has_all_its_letters():
    [run] = one_line("عائشہ")
    assert (run.font, "U+" in run.glyphs) == ("Arabic", False)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (f"{SARAH} {COHEN}", f"{COHEN[::-1]} {SARAH[::-1]}"),
        (f"{SARAH} ({COHEN})", f"({COHEN[::-1]}) {SARAH[::-1]}"),
        (f"{SARAH} 12", f"12 {SARAH[::-1]}"),
        (f"Dr {SARAH} {COHEN} (North)", f"Dr {COHEN[::-1]} {SARAH[::-1]} (North)"),
        (f"{MUHAMMAD}: 35.0% of 120", f"{MUHAMMAD[::-1]}: 35.0% of 120"),
        (f"{MUHAMMAD} · 2026-01-31", f"{MUHAMMAD[::-1]} · 2026-01-31"),
        (f"{DOCTOR}. {MUHAMMAD} is new.", f"{MUHAMMAD[::-1]} .{DOCTOR} is new."),
        (f"See (1) {SARAH}; (2) {COHEN}.", f"See (1) {SARAH[::-1]}; (2) {COHEN[::-1]}."),
        ("A\N{RIGHT-TO-LEFT OVERRIDE} has 35%", "A has 35%"),
    ],
)
def test_names_read_from_the_right_among_text_that_does_not(written, expected):
    assert letters_seen(written) == expected


def test_a_wrapped_paragraph_starts_on_its_first_line_and_loses_no_word_between_pages():
    chance = random.Random(1)
    words = ["".join(chance.choices("אבגדהלמנ", k=chance.randint(2, 9))) for _ in range(1500)]
    pdf = write_pdf(lambda: [drawing.text(" ".join(words))], title="", name="", made="")
    lines = [line for line in drawn(pdf) if not line.isascii() and "page" not in line]
    assert len(PdfReader(io.BytesIO(pdf)).pages) > 1
    assert " ".join(line[::-1] for line in lines).split() == words


def test_a_word_longer_than_a_line_is_broken():
    pdf = write_pdf(lambda: [drawing.text("W" * 300)], title="", name="", made="")
    lines = [line for line in drawn(pdf) if line.startswith("W")]
    assert (len(lines) > 3, "".join(lines)) == (True, "W" * 300)


def test_a_report_card_shapes_its_names(pages):
    factories.procedures(2, by=f"{MUHAMMAD} {COHEN}", polyps=1)
    who = factories.physician(f"{MUHAMMAD} {COHEN}")
    lines = drawn(pages.get(f"/physicians/{who.pk}/report.pdf").content)
    assert f"{COHEN[::-1]} {seen(MUHAMMAD)}" in lines
