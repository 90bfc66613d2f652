import os

import pytest
from cohorts import write_cohort

from napari_moozy.store.training_run import RunFolder
from napari_moozy.viewer.session import training

pytestmark = pytest.mark.slow


@pytest.fixture
def open_panel(window):
    yield lambda: window.viewer.window.add_plugin_dock_widget("napari-moozy", "Train")[1]
    for run in training.remembered():  # A run outlives its window, also if the test fails.
        run.stop_request.touch()


def test_a_run_from_start_to_its_evidence(window, open_panel, tmp_path):
    def type_in(**texts):
        for name, text in texts.items():
            field = panel.form.fields[name]
            getattr(field, "line_edit", field).value = str(text)

    root, panel, wait_until = write_cohort(tmp_path), open_panel(), window.wait_until
    wait_until(lambda: "stage2-tiny" in panel.form.fields["recipe"].choices)
    type_in(recipe="stage2-tiny", features=root / "features", output=root)
    panel.start.click()
    assert "holds other files" in panel.message.text()

    type_in(output=root / "my run; $x")
    panel.start.click()
    wait_until(lambda: "needs labels" in panel.status.text())

    # It is far too long to end by itself before it is stopped.
    type_in(tasks=root / "tasks", settings="train.steps=10000000")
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
    run = RunFolder(root / "my run; $x")
    stopped_at = run.recorded_status().step
    panel.resume.click()
    wait_until(lambda: panel.stop.isEnabled() and run.recorded_status().resumed_from > 0)
    assert run.recorded_status().resumed_from == stopped_at
    panel.stop.click()
    wait_until(panel.resume.isEnabled)

    wait_until(lambda: "stage2-tiny" in panel.form.fields["recipe"].choices)
    type_in(recipe="stage2-tiny", features=root / "features", tasks=root / "tasks")
    type_in(output=root / "short", settings="train.steps=200")
    panel.start.click()
    wait_until(panel.use.isEnabled)
    panel.curves.form["shown"].value = "toy_lesion: auc"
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
    assert window.case.heatmap.form["kind"].current_choice == "Evidence for toy_lesion: no"
    assert "Blue is against" in window.case.navigator.key.toolTip()
    assert window.state.result.projection is not None
