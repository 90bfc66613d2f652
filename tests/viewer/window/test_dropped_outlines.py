"""Files of outlines that are dropped on the Case panel, or opened through napari."""

import pytest
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QInputDialog

from napari_moozy.heatmaps.annotations import area_in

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
    window.pick(window.case.regions.load["include"], file)
    assert (window.case.regions.regions.count(), len(window.state.entries)) == (2, 1)
