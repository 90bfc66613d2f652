"""A cohort, through the real widgets."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog
from support import stained, write_tiff

from napari_moozy import load_case
from napari_moozy.store.reviews.study import Blinds

pytestmark = pytest.mark.slow


def test_from_a_table_to_a_probes_heatmap(window, qtbot, tmp_path, monkeypatch, no_projection):
    panel = window.viewer.window.add_plugin_dock_widget("napari-moozy", "Cohort")[1]
    window.case.parent().hide()
    session, tab, state = window.session.cohort, panel.map, window.state

    lines = ["patient,slide,lesion,survival_days"]
    for number in range(12):
        pixels = stained(448, 448, seed=number) - np.uint8(number)
        pixels[:, :224] -= np.uint8([90, 70, 20]) * np.uint8(number % 2)
        write_tiff(tmp_path / f"slides/{number}.tif", pixels)
        lines.append(f"P{number},{number},{('absent', 'present')[number % 2]},{100 + number}")
    (table := tmp_path / "table.csv").write_text("\n".join(lines))
    folders = iter([tmp_path / "slides", tmp_path / "cohort"])
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(next(folders)))
    window.choose_model("demo")
    window.pick(panel.new, table)
    window.settle()
    cohort = session.index.cohort
    assert "12 cases" in panel.title.text()
    assert session.colouring.names == ["absent", "present"]
    tab.form["column"].value = "survival_days"
    tab.form["of_slides"].value = True
    window.settle()
    assert (session.colouring.names, len(session.map.xy)) == (None, len(cohort.slide_names))

    tab.plot.draw()
    x, y = tab.plot.points.axes.transData.transform(session.map.xy[-1])
    place = QPoint(round(x), tab.plot.height() - round(y))
    QTest.mouseMove(tab.plot, place)
    qtbot.waitUntil(tab.plot.preview.isVisible)
    shown = tab.about.text().partition(",")[0]
    QTest.mouseClick(tab.plot, Qt.MouseButton.LeftButton, pos=place)
    window.settle()
    assert state.case_id == shown == "P11"
    own = cohort.slide_case == cohort.case_ids.index(shown)
    np.testing.assert_array_equal(session.place.xy, session.map.xy[own])
    assert tab.similar.count() == 10
    assert shown not in [it.case_id for it in session.place.neighbours.found]
    window.pick(
        window.case.header.export_dialog.buttons["report"][".html"], tmp_path / "report.html"
    )
    assert session.place.neighbours.found[0].case_id in (tmp_path / "report.html").read_text()

    halves = window.case.navigator.side_by_side
    tab.similar.itemClicked.emit(tab.similar.item(0))
    window.wait_until(lambda: halves.state.case.result is not None)
    window.settle()
    nearest = session.place.neighbours.found[0].case_id
    assert (state.name, halves.half.canvas.wording.name.text) == (shown, nearest)
    assert halves.half.choices.currentText() == f"Similar: {nearest}"
    window.session.study.set_up(Blinds(model=True))
    window.settle()
    assert (panel.tabs.isHidden(), halves.state.choice, halves.half.choices.count()) == (
        True,
        None,
        2,
    )
    assert "demo" not in panel.title.text()
    window.session.study.set_up(None)
    window.settle()

    panel.evaluate.run.click()
    window.settle()
    assert float(panel.evaluate.outcome.text().partition("AUC ")[2][:5]) > 0.8
    window.pick(panel.evaluate.report, tmp_path / "evaluation")
    assert "lesion" in (tmp_path / "evaluation.html").read_text()
    window.pick(panel.evaluate.keep, tmp_path / "lesion")
    window.pick(panel.evaluate.apply, tmp_path / "lesion.probe")
    assert window.session.heatmap.style.kind.startswith("evidence:lesion probe=")
    evidence = state.result.slides[0].maps["evidence:lesion probe=present"].reshape(2, 2)
    assert evidence[:, 0].mean() > max(0, evidence[:, 1].mean())
    assert "to 12 cases" in window.case.heatmap.predictions.note.text()
    window.pick(window.case.header.save)
    assert "proves nothing" in load_case(state.folder).predictions[-1].basis

    window.pick(panel.evaluate.table, tmp_path / "tested")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: (str(next(saved)), ""))
    saved = iter([tmp_path / "all", tmp_path / "cases"])
    window.pick(panel.evaluate.predict, tmp_path / "lesion.probe")
    window.pick(tab.export)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    for button in (panel.evaluate.figures, tab.save):
        window.pick(button)
    for name in ("tested", "all", "cases", "map"):
        assert len((tmp_path / f"{name}.csv").read_text().splitlines()) == 13
    assert (tmp_path / "roc.svg").exists()
    assert "TOO FEW" in panel.evaluate.warnings.text()

    form = panel.evaluate.form.main
    form["column"].value, form["event"].value = "survival_days", "lesion"
    form["event_is"].value = "absent"
    panel.evaluate.run.click()
    window.settle()
    assert "absent is the event and present is censored" in panel.evaluate.outcome.text()
