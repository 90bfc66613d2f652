import os

import numpy as np
import pandas as pd
import pytest
from cohorts import write_cohort
from qtpy.QtCore import Qt

from napari_moozy.records import no_progress
from napari_moozy.samples.cohort import write_sample_cohort
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.viewer.session.training import launcher

pytestmark = pytest.mark.slow


@pytest.fixture
def open_panel(window):
    def opened(tab=1):
        panel = window.viewer.window.add_plugin_dock_widget("napari-moozy", "Train")[1]
        panel.tabs.setCurrentIndex(tab)
        return panel

    yield opened
    for run in launcher.remembered():  # A run outlives its window, also if the test fails.
        run.stop_request.touch()


def key_of(panel):
    return [text.get_text() for text in panel.curves.axes.get_legend().get_texts()]


def test_from_the_sample_cohorts_slides_to_a_heatmap_of_the_new_model(window, open_panel, tmp_path):
    table, slides = write_sample_cohort(tmp_path / "sample", no_progress)
    (slides / "synthetic-9003-A.tif").write_bytes(b"not a slide")
    panel, wait_until = open_panel(0), window.wait_until
    fit = panel.fit
    for name, path in (("slides", slides), ("table", table), ("output", tmp_path / "run")):
        fit.fields[name].line_edit.value = str(path)
    fit.settings["patch_encoder"].value, fit.settings["min_class_count"].value = "demo", 5
    wait_until(lambda: "Tick the columns" in fit.plan.text())
    items = {item.text(): item for item in map(fit.labels.item, range(fit.labels.count()))}
    assert [text.partition(":")[0] for text in items] == [
        *("survival_days with survival_event", "lesion", "spread", "lesion_on_slide")
    ]
    counts = pd.read_csv(table).groupby("case_id").lesion.first().value_counts()
    lesion = items[f"lesion: absent ({counts.absent}), present ({counts.present})"]
    lesion.setCheckState(Qt.CheckState.Checked)
    wait_until(lambda: "GB of memory" in fit.plan.text())
    assert "6 of 30 were drawn" in fit.plan.text()

    panel.start.click()
    wait_until(lambda: panel.report.isEnabled() and "Finished" in panel.status.text())
    assert "lesion: AUC" in panel.test.text()
    assert "left out: synthetic-9003" in panel.warnings.text()
    assert "The best model" in panel.best.text()
    assert not panel.resume.isEnabled()

    panel.use.click()
    window.pick(window.case.slides.add, slides / "synthetic-9004-A.tif")
    window.case.slides.analyse.click()
    wait_until(lambda: window.state.result is not None)
    window.settle()
    result = window.state.result
    assert result.provenance.model.name == "run/model-best.pt"
    assert result.predictions[0].probabilities["present"] > 0.5
    assert np.ptp(result.slides[0].maps[window.session.heatmap.style.kind]) > 0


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
    assert key_of(panel) == ["validation"]
    panel.others["runs"].value = [str(run.path)]
    panel.curves.form["shown"].value = "loss"
    wait_until(lambda: "my run; $x, training" in key_of(panel))
    assert key_of(panel)[:2] == ["short, training", "short, validation"]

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
