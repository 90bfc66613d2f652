import os

import pytest
from cohorts import write_cohort

from napari_moozy.store.training_run import RunFolder


@pytest.fixture
def open_panel(window):
    return lambda: window.viewer.window.add_plugin_dock_widget("napari-moozy", "Train")[1]


def test_a_run_from_start_to_its_evidence(window, open_panel, qtbot, tmp_path):
    def wait_until(condition):
        with qtbot.waitSignal(panel.tasks.changed, timeout=120_000, check_params_cb=condition):
            pass

    root, panel = write_cohort(tmp_path), open_panel()
    wait_until(lambda: panel.form.recipe.findText("stage2-tiny") >= 0)
    panel.form.recipe.setCurrentText("stage2-tiny")
    panel.form.features.setText(str(root / "features"))
    panel.form.output.setText(str(root))
    panel.start.click()
    assert "holds other files" in panel.message.text()
    panel.form.output.setText(str(root / "my run; $x"))
    panel.start.click()
    wait_until(lambda: "needs labels" in panel.status.text())

    panel.form.tasks.setText(str(root / "tasks"))
    panel.form.settings.setText("train.steps=200")
    panel.start.click()
    wait_until(lambda: panel.stop.isEnabled() and bool(panel.curves.axes.lines))
    (job,) = panel._started.values()
    assert os.getsid(job.pid) == job.pid  # It would outlive the viewer.

    window.viewer.window.remove_dock_widget(panel)
    panel = open_panel()
    wait_until(panel.stop.isEnabled)
    panel.stop.click()
    wait_until(panel.resume.isEnabled)
    assert "Stopped" in panel.status.text()
    panel.resume.click()
    wait_until(panel.use.isEnabled)
    assert 0 < RunFolder(root / "my run; $x").recorded_status().resumed_from < 200
    panel.curves.value.setCurrentText("toy_lesion: auc")
    assert [line.get_label() for line in panel.curves.axes.lines] == ["validation"]

    panel.use.click()
    window.pick(window.case.slides.add, root / "features/p0-a.h5")
    window.case.slides.analyse.click()
    window.wait_until(lambda: window.state.result is not None)
    window.settle()
    tree = window.case.heatmap.predictions.tree
    (lesion,) = [it for it in map(tree.topLevelItem, range(3)) if it.text(0) == "toy_lesion"]
    assert lesion.text(1).startswith("yes")
    tree.setCurrentItem(lesion.child(1))
    window.pick(window.case.heatmap.predictions.explain)
    assert window.case.heatmap.controls.kind.currentText() == "Evidence for toy_lesion: no"
    assert "Blue is against" in window.viewer.canvas.overlays.text.text
    assert window.state.result.projection is not None
