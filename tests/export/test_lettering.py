"""Text in other scripts is drawn rightly, or the export says that it is not."""

import io

import pypdf
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from PIL import Image

from napari_moozy.export import lettering
from napari_moozy.export.pictures import png_bytes
from napari_moozy.export.report.html import html_bytes
from napari_moozy.export.report.parts import Card, Report, Section
from napari_moozy.export.report.pdf import pdf_bytes


def titled(title):
    figure = Figure((6, 2))
    figure.suptitle(title)
    return figure


@pytest.fixture
def matplotlibs_own_fonts(monkeypatch):
    own = [font for font in fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(fontManager, "ttflist", own)
    lettering._family_with.cache_clear()
    yield
    lettering._family_with.cache_clear()


@pytest.mark.filterwarnings("error")
def test_another_font_draws_what_the_usual_one_lacks(matplotlibs_own_fonts):
    figure = titled("Weiß の")  # Of Japanese, matplotlib's STIX has this one letter.
    assert lettering.fit_fonts(figure) == []
    figure.savefig(io.BytesIO())


def test_a_picture_says_that_a_font_is_lacking(matplotlibs_own_fonts):
    assert lettering.fit_fonts(titled("王伟")) == [lettering.NO_FONT]
    plain, noted = (Image.open(io.BytesIO(png_bytes(titled(it)))) for it in ("Wang", "王伟"))
    assert noted.height > plain.height


def test_an_older_matplotlib_is_said_to_reverse_letters(monkeypatch):
    monkeypatch.setattr(lettering, "_DRAWS_RIGHT_TO_LEFT", False)
    assert lettering.fit_fonts(titled("שלום")) == [lettering.REVERSED]


@pytest.mark.parametrize(("note", "is_reversed"), [("קפל", True), ("ورم", True), ("病理", False)])
def test_the_pdf_says_where_letters_are_reversed(note, is_reversed):
    report = Report("", "", "", [Section("Hotspots", cards=(Card(None, "Hotspot 1", [], note),))])
    (page,) = pypdf.PdfReader(io.BytesIO(pdf_bytes(report))).pages
    drawn = page.get_contents().get_data()
    assert (b"in reverse order" in drawn, b"letters reversed" in drawn) == (is_reversed,) * 2
    assert (b"if your PDF reader has no font" in drawn) != is_reversed
    assert f'dir="auto">{note}<' in html_bytes(report).decode()
