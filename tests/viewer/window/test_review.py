"""A pathologist's review, through the real widgets."""

import json
from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QComboBox, QLabel, QPlainTextEdit
from support import stained, write_tiff

from napari_moozy import analyze_case, load_case
from napari_moozy.records import FEATURES, Projection

pytestmark = pytest.mark.slow

Key = Qt.Key
NOTE = "<b>=1+1</b> mitoses"
PURPLE = (448, 448, 1120, 1120)  # nine patches on each slide


def corners(left, top, right, bottom):
    return (left, top), (right, top), (right, bottom), (left, bottom)


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("slides"), []
    for seed, name in enumerate(("A", "B")):
        pixels = stained(2464, 1792, (224, 224, 2240, 1568), seed)
        pixels[448:1120, 448:1120] -= np.uint8([70, 50, 10])
        paths.append(write_tiff(folder / f"{name}.tif", pixels))
    return paths


@pytest.fixture(scope="module")
def analysed(slides):
    """With a stand-in for the UMAP, which these tests do not look at."""
    result = analyze_case(slides, "demo", case_id="P1")
    xy = np.random.default_rng(0).random((108, 2), np.float32)
    projection = Projection("PCA", xy, *np.divmod(np.arange(108), 54), np.arange(108) % 2)
    return replace(result, projections={FEATURES: projection})


@pytest.fixture
def saved(analysed, tmp_path):
    analysed.save(tmp_path / "case")
    return tmp_path / "case"


def painted(window, name):
    return window.viewer.layers[f"{name} heatmap"].data


def patches_shown(window):
    galleries = window.embedding.gallery, window.case.review.hotspots.gallery
    return window.embedding.plot.points is not None, *(gallery.count() for gallery in galleries)


def test_a_whole_review_is_there_when_the_case_is_reopened(
    window, slides, tmp_path, qtbot, answers
):
    case, embedding, state, camera = (
        window.case,
        window.embedding,
        window.state,
        window.viewer.scene.camera,
    )
    window.pick(case.slides.add, *slides)
    window.choose_model("demo")

    # Before the run: leave out the last column of A.
    case.show_tab(case.regions)
    case.regions.draw["exclude"].click()
    before = camera.center
    window.drag_over("A", *corners(2016, 100, 2400, 1700))
    assert camera.center == before
    assert case.slides.outlook.text().startswith("102 patches to analyse")
    window.pick(case.slides.analyse)
    assert [len(slide.features.grid) for slide in state.result.slides] == [48, 54]
    original = state.result.embedding

    # Navigation.
    for key, objective in ((Key.Key_1, 2), (Key.Key_4, 40), (Key.Key_2, 10)):
        window.press(key)
        assert (camera.zoom, case.navigator.power.text().replace(".0", "")) == (
            objective / 10,
            f"{objective}x",
        )
    shown = case.navigator.slide.text()
    window.press(Key.Key_S)
    assert {shown, case.navigator.slide.text()} == {"1/2 A", "2/2 B"}
    QTest.mouseClick(
        case.navigator.map,
        Qt.MouseButton.LeftButton,
        pos=QPoint(case.navigator.map.width() // 2, case.navigator.map.height() // 4),
    )
    assert camera.center[1] == pytest.approx(1792 * 0.5 / 4, abs=5)
    window.press(Key.Key_0)
    handle, heatmap = window.workspace.parent().windowHandle(), window.viewer.layers["A heatmap"]
    QTest.keyPress(handle, Key.Key_H)
    assert not heatmap.visible
    QTest.keyRelease(handle, Key.Key_H)
    assert heatmap.visible
    window.point_at("B", (224 + 112, 224 + 112))
    raw = state.result.slides[1].maps["case_relevance"][0]
    qtbot.waitUntil(lambda: case.navigator.value.text().endswith(f"{raw:.3g})"))

    # The tour. The first verdict asks where to keep the case.
    window.press(Key.Key_N)
    first = window.session.heatmap.tour.places[0]
    centre = window.viewer.layers["AB"[first.slide_index]].world_to_data(camera.center[1:])
    np.testing.assert_allclose(centre[::-1], np.add(first.square[:2], 335.5))
    assert (camera.zoom, heatmap.opacity) == (2, pytest.approx(0.11))
    answers.files = [folder := tmp_path / "case"]
    window.press(Key.Key_A)
    window.press(Key.Key_N)
    case.review.hotspots.verdicts["artefact"].click()
    case.review.hotspots.note.setFocus()
    for letter in "an 1":  # In a text field, keys are text.
        QTest.keyClick(handle, letter)
    assert (case.review.hotspots.gallery.currentRow(), camera.zoom) == (1, 2)
    case.review.hotspots.note.clear()
    qtbot.keyClicks(case.review.hotspots.note, NOTE)
    qtbot.waitUntil(lambda: NOTE in [it.note for it in load_case(folder).review.marks])
    window.press(Key.Key_Escape)

    # Find similar: a purple patch finds the purple of both slides.
    window.press(Key.Key_0)
    case.show_tab(case.similar)
    case.similar.pick.click()
    window.drag_over("A", (500, 500))
    alike = case.similar.gallery.tiles
    assert {tile.slide_name for tile in alike[1:15]} == {"A", "B"}
    assert all(448 <= tile.square.left < 1120 > tile.square.top >= 448 for tile in alike[:15])
    assert painted(window, "B")[1:4, 1:4].min() > 0.8
    case.similar.clear.click()

    # The plot and the slides select each other.
    embedding.select.click()
    window.drag_over("B", *corners(*PURPLE))
    assert embedding.note.text().startswith("9 of 102 patches are selected")
    plot, projection = embedding.plot, window.session.heatmap.projection
    plot.draw()
    is_purple = projection.by_point(
        [(np.abs(it.features.grid.level0_centres - 784) < 336).all(1) for it in state.result.slides]
    )
    places = plot.points.axes.transData.transform(projection.xy[is_purple]) * (1, -1) + (
        0,
        plot.height(),
    )
    lasso = corners(*places.min(0) - 4, *places.max(0) + 4)
    window.drag(plot, [QPoint(round(x), round(y)) for x, y in lasso])
    assert [np.argwhere(np.isfinite(painted(window, it))).tolist() for it in "AB"] == [
        [[y, x] for y in (1, 2, 3) for x in (1, 2, 3)]
    ] * 2
    QTest.mouseMove(plot, QPoint(*places[0].round().astype(int).tolist()))
    qtbot.waitUntil(plot.preview.isVisible)
    embedding.clear.click()
    window.pick(embedding.clusters)
    assert not set(painted(window, "A")[1:4, 1:4].flat) & set(painted(window, "A")[:, 5:].flat)
    embedding.form["source"].value = "tokens"
    window.settle()
    assert window.session.heatmap.projection is not projection

    # What if B is left out, and only A's purple is kept?
    (drawn := tmp_path / "drawn.geojson").write_text(
        json.dumps({"type": "Polygon", "coordinates": [corners(*PURPLE)]})
    )
    case.regions.slides.item(1).setCheckState(Qt.CheckState.Unchecked)
    window.pick(case.regions.load["include"], drawn)
    window.pick(case.regions.recompute)
    expected, outcome = (
        analyze_case(slides[0], "demo", region=drawn).embedding,
        state.review.what_if,
    )
    assert outcome.patches == {"A": 9, "B": 0}
    assert outcome.moved == pytest.approx(
        np.linalg.norm(expected - original) / np.linalg.norm(original), abs=1e-4
    )
    assert np.isfinite(painted(window, "A")).sum() == 9

    assert not case.header.export_dialog.keep_notes.native.isEnabled()
    case.header.export_dialog.neutral.value = True
    window.pick(case.header.export_dialog.buttons["report"][".html"], tmp_path / "report")
    assert "=1+1" not in (tmp_path / "report.html").read_text()
    case.header.export_dialog.keep_notes.native.click()
    window.pick(case.header.export_dialog.buttons["report"][".html"], tmp_path / "report")
    window.pick(case.header.export_dialog.buttons["geojson"][""], tmp_path / "qupath")
    report = (tmp_path / "report.html").read_text()
    assert all(
        words in report for words in ("Hotspot 1: Agree", "&lt;b&gt;=1+1", "left out", "slide-2")
    )
    assert len(list((tmp_path / "qupath").glob("slide-?.geojson"))) == 2

    window.pick(case.header.new)
    window.pick(case.header.open, folder / "case.moozy")
    np.testing.assert_array_equal(state.result.embedding, original)
    assert [tile.detail for tile in case.review.hotspots.gallery.tiles[:3]] == [
        "✓ Agree",
        "! Artefact",
        "",
    ]
    case.review.hotspots.gallery.setCurrentRow(1)
    assert case.review.hotspots.note.toPlainText() == NOTE
    assert case.regions.regions.count() == 2
    assert case.regions.slides.item(1).checkState() == Qt.CheckState.Unchecked
    assert case.regions.outcome.text().startswith("91% of the analysed tissue was left out.")
    assert set(load_case(folder).projections) == {"features", "tokens"}
    np.testing.assert_array_equal(window.session.heatmap.projection.xy, projection.xy)


def test_two_windows_keep_each_others_notes(open_window, saved):
    windows = open_window(), open_window()
    for window in windows:
        window.pick(window.case.header.open, saved)
    for number, window in enumerate(windows):
        tour = window.case.review.hotspots
        for place, text in ((0, f"both {number}"), (1 + number, f"own {number}")):
            tour.gallery.setCurrentRow(place)
            tour.note.setPlainText(text)
    windows[0].pick(windows[0].case.header.save)
    windows[1].viewer.close()
    notes = {line for mark in load_case(saved).review.marks for line in mark.note.splitlines()}
    assert notes == {"both 0", "both 1", "own 0", "own 1"}


def test_controls_say_why_not_and_nothing_is_lost_in_a_run(
    window, saved, slides, tmp_path, hold_worker
):
    def check_controls():
        for panel in (window.case, window.embedding):
            for kind in (QAbstractButton, QComboBox, QPlainTextEdit):
                controls = (it for it in panel.findChildren(kind) if it.window() is panel.window())
                unusable = (
                    it for it in controls if not it.isEnabledTo(it.parent()) and not it.isHidden()
                )
                assert [it for it in unusable if not it.toolTip().startswith("<qt>")] == []

    window.settle()
    check_controls()
    window.pick(window.case.header.open, saved)
    window.case.review.hotspots.next.click()
    window.case.review.hotspots.note.setPlainText(NOTE)
    (bad := tmp_path / "bad.geojson").write_text("{")
    window.pick(window.case.regions.load["exclude"], bad)
    assert "bad.geojson is not JSON" in window.case.message.text()
    window.case.regions.slides.item(0).setCheckState(Qt.CheckState.Unchecked)
    window.settle()
    held = hold_worker()
    window.case.regions.recompute.click()
    window.viewer.layers.clear()
    window.case.slides.cards[slides[1]].remove.click()
    window.case.review.hotspots.next.click()
    window.wait_until(lambda: held.is_set() and window.case.run.cancel.isVisible())
    check_controls()
    assert all(
        it.textFormat() == Qt.TextFormat.PlainText
        for it in window.case.findChildren(QLabel)
        if "<" in it.text()
    )
    window.viewer.close()
    review = load_case(saved).review
    assert (review.marks[0].note, len(review.unticked)) == (NOTE, 1)


def test_another_patients_case_gets_none_of_the_notes(window, saved, slides, tmp_path):
    window.pick(window.case.header.open, saved)
    window.case.review.hotspots.next.click()
    window.case.review.hotspots.note.setPlainText(NOTE)
    other = write_tiff(tmp_path / "other.tif", stained(900, 900))
    window.pick(window.case.slides.add, other)
    for path in slides:
        window.case.slides.cards[path].remove.click()
    window.settle()
    assert patches_shown(window) == (False, 0, 0)
    window.state.set_result(analyze_case(other, "demo", heatmaps=False))
    window.settle()
    window.pick(window.case.header.save, tmp_path / "other")
    assert (load_case(tmp_path / "other").case_id, load_case(tmp_path / "other").review.marks) == (
        "other",
        (),
    )
    assert (load_case(saved).case_id, load_case(saved).review.marks[0].note) == ("P1", NOTE)

    # They go at once, since the event loop may not turn until the next patient is drawn.
    window.pick(window.case.header.open, saved)
    assert all(patches_shown(window))
    window.session.files.new_case()
    assert patches_shown(window) == (False, 0, 0)

    window.pick(window.case.header.open, saved)
    saved.rename(tmp_path / "renamed")
    window.case.review.hotspots.next.click()
    window.case.review.hotspots.verdicts["agree"].click()
    assert "no longer holds this case" in window.case.message.text()
    assert not saved.exists()
    window.pick(window.case.header.save_as, tmp_path / "renamed")
    assert [(it.verdict, it.note) for it in load_case(tmp_path / "renamed").review.marks] == [
        ("agree", NOTE)
    ]
