"""The sample cohort, through the real widgets."""

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from napari_moozy import load_case


def test_from_the_sample_cohort_to_a_probes_heatmap(window, qtbot, answers, tmp_path, monkeypatch):
    panel = window.viewer.window.add_plugin_dock_widget("napari-moozy", "Cohort")[1]
    window.case.parent().hide()
    session, tab, state = panel.session, panel.map, window.state
    monkeypatch.setattr(window.controller.explorer, "project", lambda: None)  # no patch UMAP

    def settle():
        for _ in range(2):
            window.settle()
            if not session.tasks.is_idle:
                with qtbot.waitSignal(
                    session.changed, timeout=240_000, check_params_cb=lambda: session.tasks.is_idle
                ):
                    pass

    panel.sample.click()
    settle()
    cohort = session.index.cohort
    assert "30 cases" in panel.title.text()
    assert session.colouring.names == ["absent", "present"]
    tab.column.activated.emit(tab.column.findText("survival_days"))
    tab.level.activated.emit(1)
    settle()
    assert (session.colouring.names, len(session.map.xy)) == (None, len(cohort.slide_names))

    tab.plot.draw()
    x, y = tab.plot.points.axes.transData.transform(session.map.xy[-1])
    place = QPoint(round(x), tab.plot.height() - round(y))
    QTest.mouseMove(tab.plot, place)
    qtbot.waitUntil(tab.plot.preview.isVisible)
    shown = tab.about.text().partition(",")[0]
    QTest.mouseClick(tab.plot, Qt.MouseButton.LeftButton, pos=place)
    settle()
    assert state.case_id == shown
    own = cohort.slide_case == cohort.case_ids.index(shown)
    np.testing.assert_array_equal(session.own_xy, session.map.xy[own])
    assert tab.similar.count() == 10
    assert shown not in [it.case_id for it in session.neighbours.found]
    window.pick(window.case.export.buttons[".html"], tmp_path / "report.html")
    assert session.neighbours.found[0].case_id in (tmp_path / "report.html").read_text()

    panel.test.run.click()
    settle()
    assert float(panel.test.outcome.text().partition("AUC ")[2][:5]) > 0.8
    window.pick(panel.test.keep, tmp_path / "lesion")
    window.pick(panel.test.apply, tmp_path / "lesion.probe")
    assert state.display.kind.startswith("evidence:lesion probe=")
    assert "from 30 cases" in window.case.heatmap.predictions.note.text()
    window.pick(window.case.save)
    assert "proves nothing" in load_case(state.folder).predictions[-1].basis
