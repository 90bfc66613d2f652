"""A worklist and the saving of cases, through the real widgets."""

import threading

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from support import stained, write_tiff

from napari_moozy import analyze_case, load_case
from napari_moozy.export import pictures
from napari_moozy.store.case import CaseResult
from napari_moozy.store.reviews.file import read_review

pytestmark = pytest.mark.slow
NAMES = ["S26-1001", "S26-1002", "S26-1003"]


def texts(model, column):
    return [model.index(line, column).data() for line in range(model.rowCount())]


def test_from_the_first_screen_to_the_mornings_reports(window, tmp_path, no_projection):
    morning, session, tab = tmp_path / "morning", window.session, window.case.worklist
    for seed, name in enumerate(NAMES[:2]):
        pixels = stained(1400, 1200, (224, 224, 896, 672), seed=seed)
        write_tiff(morning / name / "A1.tif", pixels, mpp=0.5 if seed else None)
    (morning / NAMES[2]).mkdir()
    window.pick(tab.first_screen.folder, morning)
    preview = tab.list.preview
    assert (preview.isVisible(), preview.isModal()) == (True, False)
    assert texts(preview.model, 0) == NAMES
    unsized, fine, empty = texts(preview.model, 3)
    assert ("pixel size" in unsized, fine, empty) == (True, "", "Its folder holds no slides.")
    preview.options["model"].value = "demo"
    preview.table.setCurrentIndex(preview.model.index(0, 2))
    QTest.keyClicks(editor := preview.table.indexWidget(preview.table.currentIndex()), "0,5")
    QTest.keyClick(editor, Qt.Key.Key_Return)
    window.settle()
    assert session.worklist.folder is None
    assert texts(preview.model, 2) == ["0.5", "0.5", ""]

    session.worklist.runner.pause(True)
    QTest.keyClick(preview, Qt.Key.Key_BracketRight)
    window.settle()
    assert (window.state.name, window.state.result, preview.isVisible()) == (NAMES[0], None, False)
    session.drawings.add("ruler", window.state.entries[0], np.array([(300, 300), (500, 300)]))
    assert len(read_review(window.state.folder).drawings) == 1
    window.workspace.camera.magnify(10)
    camera = window.viewer.scene.camera
    view = camera.center, camera.zoom
    tab.list.pause.trigger()
    window.settle()
    assert (camera.center, camera.zoom) == view
    assert (window.state.is_current, len(window.state.review.drawings)) == (True, 1)

    session.concluding.write("Benign")
    session.concluding.finish()
    window.press(Qt.Key.Key_BracketRight)
    assert (window.state.name, window.state.review.drawings) == (NAMES[1], ())
    assert texts(tab.list.model, 1) == ["reviewed", "analysed", f"failed: {empty}"]
    tab.list.search.setText("reviewed")
    assert texts(tab.list.model, 0) == NAMES[:1]
    window.pick(tab.list.export, tmp_path / "reports")
    written = sorted(path.name for path in (tmp_path / "reports").iterdir())
    assert written == [f"{NAMES[0]}.pdf", f"{NAMES[1]}.pdf", "reviews.csv"]
    assert "Benign" in (tmp_path / "reports/reviews.csv").read_text(encoding="utf-8")

    tab.list.close_list.trigger()
    window.settle()
    tab.first_screen.recent.itemClicked.emit(tab.first_screen.recent.item(0))
    window.settle()
    assert not preview.isVisible()
    assert texts(tab.list.model, 1)[:2] == ["reviewed", "analysed"]


def test_a_save_keeps_out_of_other_cases_and_holds_no_verdict_back(
    window, answers, slide_path, tmp_path, monkeypatch, no_projection
):
    session, header = window.session, window.case.header
    result = analyze_case([slide_path], "demo")
    result.save(tmp_path / "last patient")
    session.open([slide_path])
    window.settle()
    window.state.set_result(result)
    window.settle()
    window.pick(header.save, tmp_path / "last patient/slides/next")
    assert "inside the saved case last patient" in window.case.message.text()
    assert (window.state.folder, (tmp_path / "last patient/slides/next").exists()) == (None, False)

    may_write, may_draw, save = threading.Event(), threading.Event(), CaseResult.save
    monkeypatch.setattr(CaseResult, "save", lambda *given: may_write.wait(200) and save(*given))
    monkeypatch.setattr(
        pictures, "with_overlay_pictures", lambda result, _: may_draw.wait(200) and result
    )
    answers.files = [folder := tmp_path / "next"]
    place = session.heatmap.tour.places[0]
    try:
        header.save.click()
        session.record.judge(place, "artefact")
        may_write.set()
        window.wait_until(lambda: (folder / "review.json").exists())
        assert read_review(folder).marks[0].verdict == "artefact"
        session.record.judge(place, "agree")
        assert read_review(folder).marks[0].verdict == "agree"
    finally:
        may_write.set()
        may_draw.set()
    window.settle()
    assert load_case(folder).review.marks[0].verdict == "agree"
