"""What the window shows before a result, and of a model that makes regions."""

import threading

import numpy as np
import pytest
from support import stained, write_tiff

from napari_moozy import analyze_case
from napari_moozy.pipeline.features import previews
from napari_moozy.viewer.session import analysis

pytestmark = pytest.mark.slow


def test_a_preview_is_marked_and_gives_way_to_the_regions(
    window, tmp_path, monkeypatch, no_projection
):
    path, go_on = write_tiff(tmp_path / "s.tif", stained(2688, 2240)), threading.Event()
    monkeypatch.setattr(previews, "_LEAST_WAIT_S", 0)
    monkeypatch.setattr(previews, "_WAIT_PER_PREVIEW", 0)

    def in_this_process(function, *arguments, callbacks, **keywords):
        def work(progress):
            def tell(preview):
                callbacks["on_preview"](preview)
                while not go_on.wait(0.02):
                    progress("Waiting", 0, 0)

            return analyze_case(*arguments, **keywords, progress=progress, on_preview=tell)

        return work

    monkeypatch.setattr(analysis, "WorkerCall", in_this_process)
    case, layers, legend = window.case, window.viewer.layers, window.viewer.canvas.overlays.text
    window.pick(case.slides.add, path)
    window.choose_model("demo-care")
    window.settle()
    case.slides.analyse.click()
    window.wait_until(lambda: bool(case.preview.text()))
    assert window.workspace.canvas.wording.warning.text.startswith("PREVIEW from 32 of 120 patches")
    assert "not diagnosis" in legend.text
    assert np.isfinite(layers["Preview: s"].data).all()
    assert not case.header.save.isEnabled()
    layers["Preview: s"].visible = False
    window.workspace.canvas.show_heatmaps()
    assert not layers["Preview: s"].visible

    case.run.cancel.click()
    window.settle()
    assert ("Preview: s" in layers, legend.text, case.preview.text()) == (False, "", "")
    go_on.set()
    case.slides.analyse.click()
    window.settle()
    assert "Region weight" in case.navigator.key.toolTip()
    assert "Preview: s" not in layers

    (slide,) = analyze_case(path, "demo-care").slides
    xy = slide.features.grid.level0_xy[np.isfinite(slide.maps["roi_attention"])]
    lines = layers["Adaptive regions"]
    cyan = lines.data[lines.edge_color[:, 2] == 1, 0]
    corners = [layers["s"].world_to_data(it)[::-1] for it in (cyan.min(0), cyan.max(0))]
    np.testing.assert_allclose(corners, [xy.min(0), xy.max(0) + 224], atol=1)
    case.heatmap.switches["visible"].value = False
    assert not lines.visible
