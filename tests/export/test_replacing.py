"""Only an earlier export is replaced."""

import io
import shutil

import pypdf
import pytest
from pypdf.annotations import Text
from reportlab.pdfgen.canvas import Canvas
from support import DATA

from napari_moozy import MoozyError
from napari_moozy.export.context import ExportContext
from napari_moozy.export.formats import EXPORT_FORMATS
from napari_moozy.export.report.html import html_bytes
from napari_moozy.export.report.parts import Report
from napari_moozy.export.report.pdf import pdf_bytes
from napari_moozy.export.writing import check_file, export
from napari_moozy.records import no_progress

REPORT = Report("Case report: 王伟 (2)", "", "", [])
HEADER = b"slide,x,y,side,mpp,attention,hotspot,verdict,note,notice"
GENERATOR = b'<meta name="generator" content="napari-moozy">'


def check(path):
    check_file(EXPORT_FORMATS["csv" if path.suffix == ".csv" else "report"], path)


def paper():
    canvas = Canvas(buffer := io.BytesIO(), pageCompression=0)
    canvas.setAuthor("")
    canvas.setTitle("napari-moozy")
    canvas.drawString(50, 50, "/Creator (napari-moozy) ")
    canvas.save()
    return buffer.getvalue()


def commented(incremental):
    pdf = pypdf.PdfWriter(io.BytesIO(pdf_bytes(REPORT)), incremental=incremental)
    pdf.add_annotation(0, Text(rect=(0, 0, 9, 9), text="Agreed"))
    pdf.write(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("notes.html", lambda: b"<!DOCTYPE html><title>napari-moozy</title>"),
        ("manual.html", lambda: b'<!DOCTYPE html><html lang="en"><head></head><xmp>' + GENERATOR),
        ("joined.html", lambda: b"<h1>Board meeting</h1>" + html_bytes(REPORT)),
        ("paper.pdf", paper),
        ("commented.pdf", lambda: commented(incremental=True)),
        ("saved-again.pdf", lambda: commented(incremental=False)),
        ("about.csv", lambda: b"file,columns\r\n" + HEADER + b"\r\n"),
        ("own.csv", lambda: b"slide,x,y,side,mpp,grade\r\n"),
        ("extended.csv", lambda: HEADER + b",grade\r\n"),
    ],
)
def test_a_users_file_is_refused(tmp_path, name, contents):
    (path := tmp_path / name).write_bytes(contents())
    with pytest.raises(MoozyError, match="is not an earlier export"):
        check(path)


@pytest.mark.parametrize("name", ["report.html", "report.pdf", "patches.csv"])
def test_the_first_releases_exports_are_replaced_and_so_are_ours(result, tmp_path, name):
    path = tmp_path / name
    shutil.copy(DATA / "format-1/exports" / name, path)
    kind = EXPORT_FORMATS["csv" if path.suffix == ".csv" else "report"]
    for _ in range(2):
        assert export(ExportContext(result), kind, path, no_progress) == [path]


def test_a_report_with_any_title_is_recognised(tmp_path):
    for name, writer in (("r.html", html_bytes), ("r.pdf", pdf_bytes)):
        (tmp_path / name).write_bytes(writer(REPORT))
        check(tmp_path / name)
