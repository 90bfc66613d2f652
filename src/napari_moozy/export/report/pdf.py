"""Lay a report out as a PDF."""

import io
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import matplotlib
from reportlab import platypus
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont

from napari_moozy.export.context import ExportContext
from napari_moozy.export.lettering import REVERSED, has_right_to_left
from napari_moozy.export.report.contents import report_of
from napari_moozy.export.report.parts import Card, Picture, Report, Section
from napari_moozy.records import Progress

_MARGIN = 48
_WIDTH = A4[0] - 2 * _MARGIN - 12  # The frame has padding.
_TALLEST_PICTURE = 330
_CARDS_A_ROW = 4
_PLAIN, _BOLD = "DejaVuSans", "DejaVuSans-Bold"
# For what DejaVu lacks. Readers supply these fonts; each goes with the codec of its repertoire.
_EAST_ASIAN = {"STSong-Light": "gbk", "HeiseiMin-W3": "shift_jis", "HYSMyeongJo-Medium": "euc_kr"}

_NO_FONT = "Some letters have no font here, and show as boxes. The HTML report has them all."
_READERS_FONT = (
    "Chinese, Japanese and Korean letters are blank if your PDF reader has no font for them. The "
    "HTML report has them too."
)

_BODY = ParagraphStyle("body", fontName=_PLAIN, fontSize=9, leading=12.5, spaceAfter=4)
_LEAD = ParagraphStyle("lead", _BODY, keepWithNext=True)
_SMALL = ParagraphStyle("small", _BODY, fontSize=7.5, leading=10, spaceAfter=1)
_STRONG = ParagraphStyle("strong", _SMALL, fontName=_BOLD)
_BYLINE = ParagraphStyle("byline", _LEAD, fontName=_BOLD, spaceBefore=4, spaceAfter=1)
_TITLE = ParagraphStyle("title", fontName=_BOLD, fontSize=17, leading=22, spaceAfter=14)
_HEADING = ParagraphStyle(
    "heading", _TITLE, fontSize=12, leading=15, spaceBefore=14, spaceAfter=6, keepWithNext=True
)
_BANNER = ParagraphStyle("banner", _BODY, backColor="#fff4d6", borderPadding=6, spaceAfter=10)


def case_pdf(context: ExportContext, progress: Progress) -> bytes:
    """Give a case's report as PDF."""
    return pdf_bytes(report_of(context, progress))


def pdf_bytes(report: Report) -> bytes:
    """Give any report as a PDF of A4 pages."""

    header = _text(report.title, _STRONG)
    _, header_height = header.wrap(_WIDTH, A4[1])

    def header_and_footer(canvas: Any, document: Any) -> None:
        header.drawOn(canvas, _MARGIN + 6, A4[1] - _MARGIN / 2 - header_height)
        footer(canvas, document)

    def footer(canvas: Any, document: Any) -> None:
        canvas.setFont(_PLAIN, 7.5)
        canvas.drawString(_MARGIN + 6, _MARGIN / 2, report.footer)
        canvas.drawRightString(A4[0] - _MARGIN - 6, _MARGIN / 2, str(document.page))

    story = [_text(report.title, _TITLE), _text(report.banner, _BANNER)]
    letters = set(repr(list(_texts(report))))
    if not all(ord(letter) in _known_letters() or _other_font(letter) for letter in letters):
        story.append(_text(_NO_FONT, _BANNER))
    if any(map(_other_font, letters)):
        story.append(_text(_READERS_FONT, _BANNER))
    if has_right_to_left("".join(letters)):
        story.append(_text(f"{REVERSED} The HTML report shows it rightly.", _BANNER))
    story += [part for section in report.sections for part in _section(section)]
    margins = {f"{side}Margin": _MARGIN for side in ("left", "right", "top", "bottom")}
    margins["topMargin"] = max(_MARGIN, _MARGIN // 2 + round(header_height) + 6)
    buffer = io.BytesIO()
    document = platypus.SimpleDocTemplate(
        buffer, pagesize=A4, title=report.title, author="", creator="napari-moozy", **margins
    )
    document.build(story, onFirstPage=footer, onLaterPages=header_and_footer)
    return buffer.getvalue()


def _section(section: Section) -> Iterator[Any]:
    yield _text(section.heading, _HEADING)
    style = _LEAD if section.pictures or section.table or section.cards else _BODY
    yield from (_text(paragraph, style) for paragraph in section.paragraphs)
    for who, what in section.statements:
        yield from (_text(who, _BYLINE), _text(what, _BODY))
    if section.table:
        yield _table(section.table)
    yield from (_image(picture, _WIDTH, _TALLEST_PICTURE) for picture in section.pictures)
    for start in range(0, len(section.cards), _CARDS_A_ROW):
        yield from _cards(section.cards[start : start + _CARDS_A_ROW])


def _table(rows: Sequence[Sequence[str]]) -> Any:
    lengths = [min(60, max(map(len, column))) + 6 for column in zip(*rows, strict=True)]
    cells = [[_text(heading, _STRONG) for heading in rows[0]]]
    cells += [[_text(cell, _SMALL) for cell in row] for row in rows[1:]]
    style = [("LINEBELOW", (0, 0), (-1, -1), 0.3, "#cccccc"), ("VALIGN", (0, 0), (-1, -1), "TOP")]
    widths = [_WIDTH * length / sum(lengths) for length in lengths]
    return platypus.Table(cells, widths, style=style, repeatRows=1, splitInRow=1)


def _cards(cards: Sequence[Card]) -> Iterator[Any]:
    """Lay out one row of cards. Notes go under it, where one of any length can flow over pages."""
    width = _WIDTH / _CARDS_A_ROW
    cells = []
    for card in cards:
        picture = [_image(card.picture, width - 12, width)] if card.picture else []
        lines = [_text(line, _SMALL) for line in card.lines]
        cells.append([*picture, _text(card.title, _STRONG), *lines])
    style = [("VALIGN", (0, 0), (-1, -1), "TOP")]
    yield platypus.Table([cells], [width] * len(cells), style=style, hAlign="LEFT")
    for card in (card for card in cards if card.note):
        yield _text(f"Note on {card.title.partition(':')[0]}: {card.note}", _BODY)


def _image(picture: Picture, width: float, height: float) -> Any:
    return platypus.Image(io.BytesIO(picture.jpeg), width, height, kind="proportional")


def _text(words: str, style: ParagraphStyle) -> Any:
    _known_letters()
    markup = ""
    if has_right_to_left(words):  # A page may be read without the first, and its banner.
        words += " [right-to-left letters reversed]"
    for font, letters in groupby(words.encode(errors="replace").decode(), _other_font):
        run = escape("".join(letters))
        markup += f'<font name="{font}">{run}</font>' if font else run
    return platypus.Paragraph(markup.replace("\n", "<br/>"), style)


def _texts(report: Report) -> Iterator[object]:
    yield report.title
    for section in report.sections:
        yield section.paragraphs, section.statements, section.table
        yield [(card.title, card.lines, card.note) for card in section.cards]


def _other_font(letter: str) -> str | None:
    """Name the East Asian font for a letter that DejaVu lacks, if one of them has it."""
    if ord(letter) in _known_letters() or letter.isspace():
        return None
    fonts = (font for font, codec in _EAST_ASIAN.items() if letter.encode(codec, "ignore"))
    return next(fonts, None)


@cache
def _known_letters() -> frozenset[int]:
    """Register the fonts, and give the letters of DejaVu, which matplotlib brings everywhere."""
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    fonts = [TTFont(name, folder / f"{name}.ttf") for name in (_PLAIN, _BOLD)]
    for font in (*fonts, *map(UnicodeCIDFont, _EAST_ASIAN)):
        pdfmetrics.registerFont(font)
    return frozenset(fonts[0].face.charToGlyph)
