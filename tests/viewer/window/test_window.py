"""The real window, driven through its widgets."""

import csv
import shutil
import threading

import numpy as np
import pytest
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent
from support import CONFORMANCE_CASE, SMALL, stained, write_tiff
from toy_model import TOY_MAP, TOY_TITLE, install_toy_model

from napari_moozy import analyze_case, load_case
from napari_moozy.progress import RUNNING
from napari_moozy.samples.bundled import sample_slides
from napari_moozy.viewer.session import entries
from napari_moozy.viewer.workspace import Workspace

pytestmark = pytest.mark.slow


def layer_names(window):
    return [layer.name for layer in window.viewer.layers]


def heatmaps(window):
    return [layer for layer in window.viewer.layers if layer.name.endswith("heatmap")]


def screenshot(window):
    window.settle()
    window.viewer.canvas.overlays.text.visible = False
    for name in ("Captions", "Regions and marks"):
        window.viewer.layers[name].visible = False
    return window.viewer.screenshot(flash=False)[..., :3].astype(int)


@pytest.fixture
def two_slides(tmp_path):
    """Tissue that fills whole patches, at two pixel sizes, one of which is not stated."""
    return (
        write_tiff(tmp_path / "a {x} <b>.tif", stained(1400, 1200, (224, 448, 1120, 896))),
        write_tiff(tmp_path / "b.tif", stained(1900, 2400, (448, 448, 1344, 1792), 1), mpp=None),
    )


@pytest.fixture
def saved(two_slides, tmp_path):
    analyze_case(two_slides, "demo", mpp=0.25, case_id="P1").save(tmp_path / "case")
    return tmp_path / "case"


def test_from_attaching_slides_to_the_heatmap_and_back(window, two_slides, tmp_path, qtbot):
    case, first, second = window.case, *two_slides
    window.pick(case.slides.add, first, second)
    assert not case.slides.analyse.isEnabled()
    assert "Enter the pixel size" in case.slides.cards[second].problem.text()
    scale_bar = window.viewer.canvas.overlays.scale_bar
    assert not scale_bar.visible
    qtbot.keyClicks(case.slides.cards[second].mpp, "0,25\r")
    window.settle()
    assert scale_bar.visible
    assert "6 patches" in case.slides.cards[second].facts.text()
    window.choose_model("demo")
    window.pick(case.slides.analyse)
    assert "synthetic slides only" in window.viewer.canvas.overlays.text.text

    # The pink on the screen, and the pixels that the heatmap changes, are the same pixels.
    case.heatmap.form["opacity"].value = 100
    with_heatmap = screenshot(window)
    case.heatmap.switches["visible"].value = False
    without = screenshot(window)
    tissue = without[..., 0] - without[..., 1] > 40
    painted = np.abs(with_heatmap - without).sum(axis=-1) > 10
    assert tissue.mean() > 0.05
    assert (tissue & painted).sum() / (tissue | painted).sum() > 0.97
    case.heatmap.switches["visible"].value = True

    # With only the top patch left, the paint lies where that patch's coordinates say.
    case.heatmap.form["threshold"].value = 95
    painted_yx = np.argwhere(np.abs(screenshot(window) - without).sum(axis=-1) > 10)
    camera, slides = window.viewer.scene.camera, window.state.result.slides
    world = (painted_yx.mean(0) - np.array(painted.shape) / 2) / camera.zoom + camera.center[1:]
    top = max(slides, key=lambda it: it.maps["case_relevance"].max() * len(it.features.grid))
    grid = top.features.grid
    expected = grid.level0_xy[top.maps["case_relevance"].argmax()] + grid.level0_side / 2
    found = window.viewer.layers[top.name].world_to_data(world)[::-1]
    np.testing.assert_allclose(found, expected, atol=6)

    case.heatmap.form["threshold"].value = 50
    window.settle()
    assert sum(np.isfinite(layer.data).sum() for layer in heatmaps(window)) == 7
    case.heatmap.form["kind"].native.setCurrentText("Attention")
    case.heatmap.form["smoothing"].value = 100
    window.settle()
    assert window.viewer.layers["b heatmap"].data.shape == (24, 16)

    for colouring in ("By heatmap", "By cluster", "By slide"):
        window.embedding.form["colour_by"].native.setCurrentText(colouring)
        window.embedding.plot.draw()
    projection, plot = window.state.result.projection, window.embedding.plot
    x, y = window.embedding.plot.points.axes.transData.transform(projection.xy[8])
    qtbot.mouseClick(
        plot, Qt.MouseButton.LeftButton, pos=QPoint(round(x), plot.height() - round(y))
    )
    centre = window.viewer.layers["b"].world_to_data(window.viewer.scene.camera.center[1:])
    corner = window.state.result.slides[1].features.grid.level0_xy[projection.patch_index[8]]
    np.testing.assert_allclose(centre[::-1], corner + 223.5, atol=0.01)

    case.slides.cards[second].up.click()
    assert window.viewer.layers["b"].translate[1] < window.viewer.layers[first.stem].translate[1]
    qtbot.keyClicks(case.header.case_id, "Patient 7")
    window.pick(case.header.save, tmp_path / "case")
    saved = load_case(tmp_path / "case")
    assert (saved.case_id, saved.slides[0].name, len(saved.pictures)) == ("Patient 7", "b", 7)
    assert saved.projection.slide_index.tolist() == [1] * 8 + [0] * 6
    assert not window.state.unsaved

    window.pick(case.header.new)
    assert not window.viewer.layers
    window.pick(case.header.open, tmp_path / "case/case.moozy")
    assert (case.header.case_id.text(), case.slides.cards[second].mpp.text()) == (
        "Patient 7",
        "0.25",
    )
    assert len(heatmaps(window)) == 2
    assert window.embedding.plot.points is not None
    assert case.header.save.isEnabled()


def test_dropped_files_open_off_the_gui_thread(window, slide_path, tmp_path, monkeypatch):
    threads, open_slide = set(), entries.open_slide
    monkeypatch.setattr(
        entries, "open_slide", lambda *a: threads.add(threading.current_thread()) or open_slide(*a)
    )
    (bad := tmp_path / "bad.svs").write_text("x")
    mime = QMimeData()
    mime.setUrls([QUrl.fromLocalFile(str(path)) for path in (slide_path, bad, CONFORMANCE_CASE[0])])
    plain = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    window.case.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, mime, *plain))
    window.settle()
    assert threads
    assert threading.main_thread() not in threads
    assert "bad.svs is not a slide" in window.case.slides.cards[bad].problem.text()
    assert not window.case.slides.analyse.isEnabled()
    window.case.slides.cards[bad].remove.click()
    window.settle()
    assert window.case.slides.analyse.isEnabled()
    assert sorted(layer_names(window)) == [
        "Captions",
        "Regions and marks",
        "Tissue outline",
        "a_trident",
        "slide",
    ]

    window.choose_model("demo")
    window.pick(window.case.slides.analyse)
    assert "a_trident.h5 holds features from lunit-vits8" in window.case.message.text()


def test_cancel_keeps_what_was_done(window, cache, hold_worker):
    window.viewer.open_sample("napari-moozy", "synthetic-case")
    window.settle()
    assert [entry.path.name for entry in window.state.entries] == [
        it.name for it in sample_slides()
    ]
    assert (len(window.viewer.layers), window.state.options.model) == (6, "moozy")
    window.choose_model("demo")

    held = hold_worker(lambda what: what == RUNNING)
    window.case.slides.analyse.click()
    window.wait_until(lambda: held.is_set() and window.case.run.cancel.isVisible())
    window.pick(window.case.run.cancel)
    assert window.case.slides.analyse.isVisible()
    assert window.state.result is None
    assert len(list(cache.glob("features/*/*.h5"))) == 3


@pytest.mark.usefixtures("no_projection")
def test_a_case_opened_through_napari_is_taken_over(window, saved, two_slides, answers):
    window.viewer.open(saved / "case.moozy", plugin="napari-moozy")
    window.settle()
    assert (window.state.case_id, len(window.viewer.layers)) == ("P1", 6)

    window.viewer.layers.clear()
    window.case.slides.cards[two_slides[0]].remove.click()
    window.settle()
    assert sorted(layer_names(window)) == ["Captions", "Regions and marks", "b", "b heatmap"]
    assert "Out of date" in window.workspace.canvas.wording.warning.text
    assert not window.case.header.save.isEnabled()
    window.pick(window.case.slides.add, two_slides[0])
    assert window.case.header.save.isEnabled()

    answers.leave = False
    window.pick(window.case.header.new)
    assert len(window.state.entries) == 2
    window.viewer.window.remove_dock_widget(window.case)
    assert Workspace.of(window.viewer).session.case.result is not None


@pytest.mark.usefixtures("no_projection")
def test_a_rescanned_slide_does_not_pass_for_the_analysed_one(window, saved, two_slides):
    write_tiff(two_slides[0], stained(1400, 1200, seed=5))
    window.pick(window.case.header.open, saved)
    assert "changed since" in window.case.slides.cards[two_slides[0]].problem.text()
    window.case.slides.cards[two_slides[0]].remove.click()
    window.pick(window.case.slides.add, two_slides[0])
    assert "Out of date" in window.workspace.canvas.wording.warning.text
    assert not window.case.header.save.isEnabled()


def test_a_slide_with_no_pyramid_goes_to_the_background(window, tmp_path):
    path = write_tiff(tmp_path / "flat.tif", stained(5000, 300), downsamples=[1])
    assert not window.viewer.open(path, plugin="napari-moozy")
    window.settle()
    assert window.viewer.layers["flat"].multiscale


def test_a_moved_slide_is_asked_for(window, saved, two_slides, tmp_path_factory):
    moved = shutil.move(two_slides[1], tmp_path_factory.mktemp("elsewhere") / "renamed.tif")
    window.session.open([saved])
    window.wait_until(lambda: window.state.result is not None)
    window.wait_until(lambda: two_slides[1] in window.case.slides.cards)
    card = window.case.slides.cards[two_slides[1]]
    assert "Not found" in card.problem.text()
    window.pick(card.find, SMALL)
    assert "not the file that was analysed" in window.case.message.text()
    window.pick(card.find, moved)
    assert window.viewer.layers["b"].rgb
    assert window.case.slides.analyse.isEnabled()
    assert window.state.is_current


def test_a_third_models_own_map_is_shown_and_exported(
    window, slide_path, tmp_path, monkeypatch, no_projection
):
    result = analyze_case(slide_path, install_toy_model(tmp_path, monkeypatch))
    result.save(tmp_path / "case")
    window.pick(window.case.header.open, tmp_path / "case")
    assert window.case.heatmap.form["kind"].current_choice == TOY_TITLE
    assert window.case.navigator.key.toolTip().startswith(f"<qt>{TOY_TITLE}")
    raw = result.slides[0].maps[TOY_MAP]
    ranks = (raw.argsort().argsort() + 1) / 12
    np.testing.assert_allclose(window.viewer.layers["slide heatmap"].data.ravel(), ranks, atol=1e-6)
    assert window.case.review.hotspots.gallery.count() > 0

    window.pick(window.case.header.export_dialog.buttons["csv"][".csv"], tmp_path / "patches.csv")
    with (tmp_path / "patches.csv").open(encoding="utf-8-sig") as file:
        exported = [float(row[TOY_MAP]) for row in csv.DictReader(file)]
    np.testing.assert_allclose(exported, raw, rtol=1e-6)
    window.pick(window.case.header.save_as, tmp_path / "again")
    np.testing.assert_array_equal(load_case(tmp_path / "again").slides[0].maps[TOY_MAP], raw)
