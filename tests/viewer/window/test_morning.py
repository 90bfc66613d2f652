"""A morning's patients, one after another, in the command's own window."""

import csv
import re
from pathlib import Path

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog, QLabel, QMessageBox
from support import stained, write_tiff

from napari_moozy import analyze_case, load_case
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.viewer.app import show_panel

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_projection", "worker_in_thread")]

Key, CTRL = Qt.Key, Qt.KeyboardModifier.ControlModifier
VERDICTS = {
    "S26-1001": ("a", "agree"),
    "S26-1002": ("d", "disagree"),
    "S26-1003": ("x", "artefact"),
}


@pytest.fixture
def morning(tmp_path, preferences):
    preferences().model = "demo"
    for seed, name in enumerate(VERDICTS):
        (tmp_path / "morning" / name).mkdir(parents=True)
        pixels = stained(1800, 1200, (224, 224, 1568, 896), seed)
        write_tiff(tmp_path / "morning" / name / "A1.tif", pixels)
    return tmp_path / "morning"


def test_three_accessions_with_a_slide_called_a1_are_reviewed_by_keys_alone(
    open_window, morning, monkeypatch
):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: pytest.fail("A dialog opened."))
    window = open_window(is_own=True)
    assert window.case.worklist.first_screen.isVisible()
    window.session.open([morning])
    window.type("]")
    assert window.canvas.width() * window.canvas.height() >= 0.7 * 1366 * 768
    for name, (key, _) in VERDICTS.items():
        assert name in window.workspace.parent().windowTitle()
        window.type("n")  # With the key that opened the case and the verdict's, that makes three.
        window.type(f"{key}tnote {name.lower()}")
        window.press(Key.Key_Escape)
        window.type(f"call of {name.lower()}")
        window.press(Key.Key_Return, CTRL)
    assert "3 of 3 are reviewed" in window.case.message.text()
    # Keys that are typed at once after a step, here to a case that is not fetched ahead, wait.
    window.type("[[nnxtahead")
    assert window.state.name == "S26-1001"
    assert [(mark.verdict, mark.note) for mark in window.state.review.marks][1:] == [
        ("artefact", "ahead")
    ]
    window.press(Key.Key_Return)
    for _ in range(2):
        window.press(Key.Key_Z, CTRL)
    results = window.session.worklist.folder
    window.viewer.close()

    window = open_window(is_own=True)
    window.session.open([morning])
    window.settle()
    assert window.session.worklist.rows.counts()["reviewed"] == 3
    window.session.worklist.open_row(window.session.worklist.rows.every[0])
    review = window.case.review
    for name, (_, verdict) in VERDICTS.items():
        window.type("n")
        assert name in window.workspace.parent().windowTitle()
        assert window.state.entries[0].path == morning / name / "A1.tif"
        assert review.hotspots.verdicts[verdict].isChecked()
        assert review.hotspots.note.toPlainText() == f"note {name.lower()}"
        assert review.conclusion.text.toPlainText() == f"all of {name.lower()}"
        saved = load_case(results / "cases" / name)
        assert saved.case_id == name
        assert [mark.slide for mark in saved.review.marks] == [
            fingerprint(morning / name / "A1.tif")
        ]
        window.type("]")


def test_a_blinded_study_from_setting_it_up_to_its_table(open_window, morning, tmp_path):
    window = open_window(is_own=True)
    window.session.open([morning])
    window.type("]")
    header, review, dialog = window.case.header, window.case.review, window.case.header.study_dialog
    window.pick(header.study)
    dialog.blinds.show_values(labels=True, predictions=True, model=True, heatmap=True)
    window.pick(dialog.start)
    dialog.close()
    window.workspace.parent().activateWindow()

    def words():
        labels = window.workspace.parent().findChildren(QLabel)
        shown = [it.text() for it in labels if it.isVisibleTo(window.workspace.parent())]
        return " ".join([*shown, window.viewer.canvas.overlays.text.text]).lower()

    for reader, shift in (("ann", Key.Key_2), ("bo", Key.Key_5)):
        review.reader.setText(reader)
        review.reader.editingFinished.emit()
        window.settle()
        assert not any(it.visible for it in window.viewer.layers if it.name.endswith("heatmap"))
        assert (review.hotspots.gallery.count(), review.conclusion.text.toPlainText()) == (0, "")
        window.type("cbenign")
        window.press(Key.Key_Return, CTRL)
        assert review.hotspots.gallery.count() > 0
        for page in (window.case.slides, window.case.heatmap, window.case.regions, review):
            window.case.show_tab(page)
            assert not re.search(r"model:? demo|demo \(", words())
            assert "predictions" not in words().replace("heatmap and predictions", "")
        window.press(shift, CTRL)
        window.press(Key.Key_1, Qt.KeyboardModifier.AltModifier)
    assert review.minimumSizeHint().width() <= review.parentWidget().width()
    window.session.worklist.set_mpp(morning / "S26-1001/A1.tif", 0.25)
    assert window.session.worklist.rows.plan.mpp == {}
    assert (header.labels.isEnabled(), header.save_as.isEnabled()) == (False, False)

    window.pick(header.study)
    window.pick(dialog.save, tmp_path / "reviews.csv")
    window.wait_until(lambda: dialog.jobs.is_idle)
    with (tmp_path / "reviews.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["reader"], row["shift"], row["gap"]) for row in csv.DictReader(file)]
    assert (rows, dialog.table.rowCount()) == ([("ann", "2", "1"), ("bo", "5", "1")], 2)
    assert "3.5" in dialog.summary.text()


def test_saving_and_the_focus(open_window, morning, tmp_path, answers, monkeypatch):
    first, second, _ = (morning / name / "A1.tif" for name in VERDICTS)
    analyze_case(first, "demo", case_id="P1").save(folder := tmp_path / "cases/P1")
    window = open_window(is_own=True)
    case, header, tour = window.case, window.case.header, window.case.review.hotspots
    window.pick(header.open, folder / "case.moozy")

    # Save is disabled while it saves. The focus must not move on to a text field.
    QTest.mouseClick(header.case_id, Qt.MouseButton.LeftButton)
    window.type("b")
    QTest.mouseClick(header.save, Qt.MouseButton.LeftButton)
    window.settle()
    window.type("n")
    assert (window.state.name, tour.gallery.currentRow()) == ("P1b", 0)

    # A verdict's key brings its tab, and its panel, to the front.
    case.show_tab(case.heatmap)
    show_panel(window.viewer, "Train")
    window.settle()
    window.type("a")
    assert not tour.verdicts["agree"].visibleRegion().isEmpty()
    assert tour.verdicts["agree"].isChecked()
    window.type("fd")
    assert not case.isVisible()
    assert case.full_screen_line.text().endswith("Disagree")
    window.press(Key.Key_Escape)
    assert case.isVisible()

    # Ctrl+S saves the case, also from a text field, and opens no dialog of napari's.
    monkeypatch.setattr(QFileDialog, "exec_", lambda _: pytest.fail("napari's dialog opened."))
    QTest.mouseClick(header.case_id, Qt.MouseButton.LeftButton)
    window.type("c")
    window.press(Key.Key_S, CTRL)
    assert load_case(folder).case_id == "P1bc"

    # The next patient's dialog begins outside this one's folder, and the prompt can save.
    window.pick(header.new)
    assert "P1" not in window.workspace.parent().windowTitle()
    window.pick(case.slides.add, second)
    window.state.set_result(analyze_case(second, "demo"))
    offered, save = [], QMessageBox.StandardButton.Save
    monkeypatch.setattr(QMessageBox, "question", lambda *asked: asked[3] & save)
    monkeypatch.setattr(
        QFileDialog, "getSaveFileName", lambda *asked: offered.append(asked[2]) or (asked[2], "")
    )
    window.pick(header.new)
    (suggested,) = map(Path, offered)
    assert suggested.is_absolute()
    assert folder not in suggested.parents
    assert (load_case(suggested).case_id, window.state.entries) == ("S26-1002", ())

    window.type("?")
    assert case.key_list.isVisible()


def test_drawings_are_measured_named_moved_and_undone(open_window, morning, tmp_path):
    slides = [morning / name / "A1.tif" for name in VERDICTS][:2]
    analyze_case(slides, "demo", case_id="P1").save(folder := tmp_path / "case")
    window = open_window(is_own=True)
    window.pick(window.case.header.open, folder / "case.moozy")
    assert "accessions" in window.case.header.warning.text()
    listed = window.case.review.drawings.list

    def saved():
        return load_case(folder).review.drawings

    window.type("m")
    window.drag_over("A1", (200, 200), (500, 300), (800, 1000))
    (ruler,) = saved()
    assert ruler.length_um(0.5) == pytest.approx(500, abs=5)  # A screen's pixel is 2 µm here.
    assert listed.item(0).text() == f"Ruler {ruler.measurement(0.5)}, on A1"
    window.drag_over("A1", (800, 1000), (500, 500), (200, 800))  # its end
    assert saved()[0].length_um(0.5) == pytest.approx(300, abs=5)
    window.drag_over("A1", (200, 500), (400, 500), (600, 500))  # all of it
    assert saved()[0].level0_xy[0] == pytest.approx((600, 200), abs=10)

    window.type("k")
    window.drag_over("A1-2", (700, 600))
    window.type("and {x}")
    window.press(Key.Key_Return)
    window.press(Key.Key_Delete)
    assert [drawing.kind for drawing in saved()] == ["ruler"]
    window.press(Key.Key_Z, CTRL)
    assert (saved()[1].name, saved()[1].slide) == ("and {x}", fingerprint(slides[1]))

    window.type("m")
    window.drag_over("A1", (700, 600), (1400, 600), (2600, 600))
    assert (len(saved()), window.case.message.text()) == (2, "Keep the ruler on one slide.")
    window.pick(window.case.header.new)
    assert (listed.count(), len(window.viewer.layers)) == (0, 0)
