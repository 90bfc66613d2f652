"""What spares the user a wait: a time budget, a stand-in for the UMAP, pictures after a save."""

import itertools
import threading

import numpy as np
import psutil
import pytest
from support import stained, write_tiff

from napari_moozy import load_case
from napari_moozy.export.pictures import with_projection_picture
from napari_moozy.progress import EncodingStep
from napari_moozy.viewer.background.saving import Saving
from napari_moozy.viewer.background.worker.call import WorkerCall
from napari_moozy.viewer.session import analysis

pytestmark = pytest.mark.slow


@pytest.fixture
def attached(window, tmp_path):
    """The window has a slide of 64 patches, ready for the demo model."""
    window.pick(window.case.slides.add, write_tiff(tmp_path / "s.tif", stained(1792, 1792)))
    window.choose_model("demo")
    window.settle()
    return window


def held_until(monkeypatch, go_on, is_the_step):
    call = WorkerCall.__call__

    def holding(self, progress):
        def report(*step):
            progress(*step)
            while is_the_step(self, step[0]) and not go_on.wait(0.01):
                progress(*step)

        return call(self, report)

    monkeypatch.setattr(WorkerCall, "__call__", holding)


@pytest.mark.usefixtures("no_projection")
def test_finish_now_keeps_a_marked_sample_that_can_be_saved_and_completed(
    attached, tmp_path, monkeypatch
):
    window, case, go_on = attached, attached.case, threading.Event()
    held_until(monkeypatch, go_on, lambda _, what: isinstance(what, EncodingStep))
    case.slides.analyse.click()
    window.wait_until(lambda: case.finish_now.isVisible())
    case.finish_now.click()
    go_on.set()
    window.settle()
    warning = window.workspace.canvas.wording.warning
    assert warning.text.startswith("SAMPLED from 16 of 64 patches")
    assert "From 8 patches to 16" in case.message.text()
    assert np.isfinite(window.viewer.layers["s heatmap"].data).sum() == 64
    overlay, slide = window.session.heatmap.overlay, window.state.result.slides[0]
    between = slide.features.passed_over_xy[0] + 112
    assert overlay.reading_at(slide.source.path, between).startswith("not in the sample")

    monkeypatch.setattr(Saving, "add_pictures", lambda self: go_on.wait())
    go_on.clear()
    window.session.files.save(tmp_path / "case")
    window.wait_until(lambda: "Saved in" in case.message.text())
    assert (window.session.files.no_saving, window.session.jobs.is_idle) == (None, False)
    assert load_case(tmp_path / "case").sampling.seen == 16
    go_on.set()

    assert case.slides.analyse.text() == "Complete the analysis"
    assert case.slides.analyse.isVisible()
    window.pick(case.slides.analyse)
    assert (window.state.result.sampling, warning.text, window.state.unsaved) == (None, "", True)


@pytest.mark.usefixtures("no_projection")
def test_a_time_budget_finishes_by_itself(attached, monkeypatch):
    attached.case.slides.form.options["minutes"].value = 2
    attached.settle()
    assert "After 2 min, a sample is kept" in attached.case.slides.outlook.text()
    clock = itertools.count(0, 121)
    monkeypatch.setattr(analysis, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    attached.pick(attached.case.slides.analyse)
    assert attached.state.result.sampling.seen == 16
    attached.pick(attached.case.slides.analyse)  # To complete it is to have no budget.
    assert attached.state.result.sampling is None


def test_a_pca_shows_and_is_saved_until_the_umap_comes(attached, tmp_path, monkeypatch):
    window, go_on = attached, threading.Event()
    held_until(monkeypatch, go_on, lambda call, _: call._request[0].endswith("as_umap"))
    window.case.slides.analyse.click()
    note = window.embedding.note
    window.wait_until(lambda: "PCA of 64 patches, until the UMAP is ready" in note.text())
    assert window.session.files.save_now(tmp_path / "case")
    assert load_case(tmp_path / "case").projection.awaits_umap
    go_on.set()
    window.settle()
    assert note.text().startswith("UMAP of 64 patches.")
    assert load_case(tmp_path / "case").projection.method == "UMAP"
    drawn = with_projection_picture(load_case(tmp_path / "case")).pictures["umap"]
    assert (tmp_path / "case/pictures/umap.png").read_bytes() == drawn


class TestClosing:
    @pytest.fixture
    def workers_outlast_windows(self):
        """Here they must not."""

    def test_no_process_is_left(self, attached, qtbot):
        def workers():
            children = psutil.Process().children()
            return [child for child in children if "serving" in " ".join(child.cmdline())]

        attached.case.slides.analyse.click()
        attached.wait_until(lambda: attached.session.heatmap.projection is not None)
        assert workers()
        attached.viewer.close()
        qtbot.waitUntil(lambda: not workers(), timeout=30_000)
