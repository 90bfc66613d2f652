import pytest
from planted_classes import SIDE, STROMA, TUMOR, write_planted
from qtpy.QtCore import Qt
from support import SMALL

from napari_moozy import analyze_case, load_case


@pytest.mark.slow
@pytest.mark.usefixtures("no_projection", "worker_in_thread")
def test_teaching_and_checking_with_the_mouse(window, tmp_path):
    analyze_case(write_planted(tmp_path / "a.h5"), SMALL).save(tmp_path / "case")
    window.session.files.open_case(tmp_path / "case", str(SMALL))
    window.settle()
    panel, tab = window.case, window.case.classes
    panel.show_tab(tab)
    tab.tools["click example"].click()
    for cell in TUMOR[:2]:  # The layer of a feature file has a pixel for each patch.
        window.drag_over("a", cell)
    assert "Only one class" in tab.warning.text()
    tab.class_list.list.setCurrentRow(1)
    tab.tools["outline example"].click()
    for column, row in STROMA[1:3]:
        corners = (-1.4, -0.4), (1.4, -0.4), (1.4, 0.4), (-1.4, 0.4)
        window.drag_over("a", *((column + x, row + y) for x, y in corners))
    assert tab.areas.rows[1] == ("Tumor", "0.50 mm², 33.3%")
    assert "Examples" in window.viewer.layers
    assert "taught by the user" in window.workspace.canvas.wording.notice.text.lower()

    tab.unsure.setCurrentRow(0)
    square = tab.unsure.tiles[0].square
    tab.mark_tile.menu().aboutToShow.emit()
    window.pick(tab.mark_tile.menu().actions()[square.left >= 4 * SIDE])
    assert len(load_case(tmp_path / "case").review.examples) == 5
    window.press(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert len(load_case(tmp_path / "case").review.examples) == 4
    assert tab.isVisible()

    panel.show_tab(panel.check)
    window.pick(panel.check.run)
    window.wait_until(lambda: panel.check.plotting.is_idle)
    assert panel.check.shares.rows[1][:2] == ("Tumor", "33.3%")
    assert panel.check.verdict.text().startswith("Removing the top patches")
    assert not panel.check.plot.pixmap().isNull()
