"""The A4 pages of every PDF, with their footer and the demo's banner, and its tables."""

import io
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import BaseDocTemplate, Flowable, Frame, PageTemplate, Table

from colonoq_web.dashboards.common.simulated import NOTICE, download_name
from colonoq_web.dashboards.pdf import drawing
from colonoq_web.dashboards.pdf.drawing import MARGIN, WIDTH, text
from colonoq_web.dashboards.pdf.typesetting import BOLD, REGULAR, load_font

CELL_PADDING = 3
_LONGEST_FILE_NAME = 62
_LONGEST_FOOTER_NAME = 100

# reportlab's fonts are global, and it reads each through one shared position in its file.
_ONE_AT_A_TIME = threading.Lock()


def write_pdf(contents: Callable[[], list[Flowable]], *, title: str, name: str, made: str) -> bytes:
    """Each page's footer has `name`, because pages come apart, and the sentence `made`.

    `contents` is called under the lock, since making a paragraph already reads the fonts.
    """
    file = io.BytesIO()
    frame = Frame(MARGIN, MARGIN + 6, WIDTH, A4[1] - 2 * MARGIN, 0, 0, 0, 0)

    def decorate(canvas: Canvas, _: object) -> None:
        _footer(canvas, name, made)
        if settings.SIMULATED:
            _simulated_banner(canvas)

    document = BaseDocTemplate(
        file,
        pagesize=A4,
        pageTemplates=[PageTemplate(frames=[frame], onPage=decorate)],
        title=title,
        author="ColonoQ",
        subject="Colonoscopy quality audit",
        lang="en-GB",
        initialFontName=REGULAR,
    )
    with _ONE_AT_A_TIME:
        load_font(REGULAR)
        load_font(BOLD)
        document.build(contents())
    return file.getvalue()


def pdf_download(pdf: bytes, name: str) -> HttpResponse:
    file_name = download_name(slugify(name[:_LONGEST_FILE_NAME], allow_unicode=True))
    disposition = str(content_disposition_header(True, f"{file_name}.pdf"))
    return HttpResponse(pdf, "application/pdf", headers={"Content-Disposition": disposition})


def ruled_table(
    heads: Sequence[Any],
    rows: Iterable[Sequence[Any]],
    widths: Sequence[float],
    rules: Iterable[Any] = (),
) -> Table:
    """Its head, row 0 in `rules`, is repeated on each page."""
    head = [text(each, drawing.COLUMN_HEAD) if isinstance(each, str) else each for each in heads]
    style: list[Any] = [
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ("VALIGN", (0, 0), (-1, 0), "BOTTOM"),
        ("LINEBELOW", (0, 0), (-1, -1), 0.4, drawing.LINE),
        ("LINEBELOW", (0, 0), (-1, 0), 0.7, drawing.MUTED),
        *((f"{side}PADDING", (0, 0), (-1, -1), CELL_PADDING) for side in ("LEFT", "RIGHT")),
        *((f"{side}PADDING", (0, 0), (-1, -1), 2.5) for side in ("TOP", "BOTTOM")),
        *rules,
    ]
    return Table([head, *map(list, rows)], list(widths), style=style, repeatRows=1, hAlign="LEFT")


def side_by_side(cells: list[Any]) -> Table:
    rules: list[Any] = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LEFTPADDING", (0, 0), (-1, -1), 0)]
    return Table([cells], WIDTH / 2, style=rules, hAlign="LEFT")


def _footer(canvas: Canvas, name: str, made: str) -> None:
    lines = (
        f"{name[:_LONGEST_FOOTER_NAME]} · page {canvas.getPageNumber()}",
        f"ColonoQ is an audit aid, not a diagnostic device. {made}",
    )
    y: float = MARGIN
    for line in lines:
        paragraph = text(line, drawing.DETAIL)
        y -= paragraph.wrap(WIDTH, MARGIN)[1]
        paragraph.drawOn(canvas, MARGIN, y)


def _simulated_banner(canvas: Canvas) -> None:
    bottom = A4[1] - 31  # clear of the edge that printers cannot reach
    canvas.saveState()
    canvas.setFillColor(drawing.NOTICE_TINT)
    canvas.rect(MARGIN, bottom, WIDTH, 14, stroke=0, fill=1)
    canvas.setFillColor(drawing.INK)
    canvas.setFont(BOLD, 8)
    canvas.drawCentredString(A4[0] / 2, bottom + 4.2, NOTICE)
    canvas.restoreState()
