"""Files of outlines that are dropped on the Case panel, or opened through napari."""

import threading

import pytest
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QInputDialog
from support import stained, write_tiff

from napari_moozy.heatmaps.annotations import area_in
from napari_moozy.viewer.session import entries

pytestmark = pytest.mark.slow

XML = (
    '<Annotations><Annotation Name="Fold"><Regions><Region Type="1"><Vertices><Vertex X="224" '
    'Y="224"/><Vertex X="672" Y="448"/></Vertices></Region></Regions></Annotation></Annotations>'
)


def test_dropped_outlines_become_the_region_that_is_chosen(
    window, slide_path, tmp_path, monkeypatch
):
    (file := tmp_path / "slide.xml").write_text(XML)
    answers = iter([("Exclude on slide", True), ("Include on slide", False)] * 2)
    monkeypatch.setattr(QInputDialog, "getItem", lambda *arguments, **options: next(answers))
    mime = QMimeData()
    mime.setUrls([QUrl.fromLocalFile(str(file))])
    plain = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)

    def drop():
        window.case.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, mime, *plain))
        window.settle()

    drop()
    assert "Let its slide open first" in window.session.status.message[0]
    window.session.open([slide_path])
    window.settle()
    window.viewer.open(file, plugin="napari-moozy")
    window.settle()
    drop()  # This one is cancelled.
    (region,) = window.state.review.annotations
    assert (region.role, region.name) == ("exclude", "Fold")
    assert area_in(region).bounds == (224, 224, 672, 448)
    said = []
    window.session.status.events.message.connect(lambda message: said.append(message.text))
    window.pick(window.case.regions.load["include"], file)
    assert "Reading the outlines: 0%" in said
    assert (window.case.regions.regions.count(), len(window.state.entries)) == (2, 1)


def test_imports_go_onto_the_first_slide_though_it_opens_last(window, slide_path, monkeypatch):
    second = write_tiff(slide_path.with_name("second.tif"), stained(500, 500))
    may_open, open_slide = threading.Event(), entries.open_slide

    def slow_to_open(path, *more):
        assert path == second or may_open.wait(60)
        return open_slide(path, *more)

    monkeypatch.setattr(entries, "open_slide", slow_to_open)
    window.session.open([slide_path, second])
    window.wait_until(lambda: window.case.regions.slides.count() == 1)
    may_open.set()
    window.settle()
    assert window.case.regions.form["target"].value == str(slide_path)
