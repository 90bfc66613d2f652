"""Turning, mirroring, the value pointed at, side by side, and what goes with a case."""

from types import SimpleNamespace

import numpy as np
import pytest
from napari.utils.action_manager import action_manager
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from support import stained, write_tiff

from napari_moozy import analyze_case
from napari_moozy.export.context import ExportContext
from napari_moozy.store.reviews.study import Blinds
from napari_moozy.viewer.napari_compat import canvas_widget, qt_viewer_of
from napari_moozy.viewer.panels.view.navigator import Navigator
from napari_moozy.viewer.session.beside import OwnView

pytestmark = pytest.mark.slow
Key = Qt.Key
SPOTS = {"black": (700, 500), "red": (1000, 500), "yellow": (700, 800)}  # level-0 xy on slide A
COLOURS = {"black": (0, 0, 0), "red": (255, 0, 0), "yellow": (255, 255, 0)}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Two patients whose slides have the same names. Three spots on A tell every mirror apart."""
    made = {}
    for seed, name in enumerate(("P1 <b>{x}", "P2")):
        folder = tmp_path_factory.mktemp("slides")
        first = stained(2464 + 448 * seed, 1792, (224, 224, 2240, 1568), seed)
        for spot, (x, y) in SPOTS.items():
            first[y - 20 : y + 20, x - 20 : x + 20] = COLOURS[spot]
        second = stained(2464, 1792, (224, 224, 2240, 1568), seed + 2) - np.uint8(60 * seed)
        paths = write_tiff(folder / "A.tif", first), write_tiff(folder / "B.tif", second)
        made[name] = analyze_case(paths, "demo", case_id=name, max_patches=None if seed else 40)
    return made


@pytest.fixture
def view(window, results, tmp_path, no_projection):
    folders = [tmp_path / "first", tmp_path / "second"]
    for folder, result in zip(folders, results.values(), strict=True):
        result.save(folder)
    navigator, camera = Navigator.of(window.workspace), window.workspace.camera
    halves = navigator.side_by_side

    def settle():
        window.settle()
        window.wait_until(lambda: halves.state.jobs.is_idle)
        window.settle()

    def open_case(number):
        window.session.open([folders[number]])
        settle()

    def point(slide, xy):
        world = window.workspace.canvas.placements[slide].world_yx(xy)
        y, x = camera.screen_at(world)
        return QPoint(round(x), round(y))

    open_case(0)
    widget = canvas_widget(window.viewer)
    return SimpleNamespace(**locals(), canvas=window.workspace.canvas)


def picture(viewer):
    return qt_viewer_of(viewer).screenshot(flash=False)[..., :3].astype(int)


def assert_spots_lie_where_the_camera_says(viewer, camera, slide):
    picture(viewer)  # The first drawing asks for the tiles.
    pixels = picture(viewer)
    for spot, xy in SPOTS.items():
        y, x = camera.screen_at(slide.world_yx(xy)).round().astype(int)
        assert np.abs(pixels[y, x] - COLOURS[spot]).max() < 60, spot


def test_a_turned_view_is_drawn_pointed_at_dragged_and_fitted(window, view, qtbot):
    viewer, camera, slide = window.viewer, view.camera, view.canvas.placements[0]
    window.session.heatmap.restyle(visible=False)
    window.press(Key.Key_R)
    assert view.navigator.angle.text() == "15°"
    for degrees in (90, -143):
        view.navigator.turn.setValue(degrees)
        window.press(Key.Key_0)
        corners = camera.screen_at([each.corners_yx for each in view.canvas.placements])
        (top, left), (bottom, right) = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
        shown = view.widget.rect().adjusted(int(left), int(top), 0, 0)
        shown.setBottomRight(QPoint(int(right), int(bottom)))
        assert view.widget.rect().contains(shown)
        assert not shown.intersects(view.navigator.geometry())

        camera.centre_on(slide.world_yx((800, 600)))
        camera.magnify(10)
        view.settle()
        assert_spots_lie_where_the_camera_says(viewer, camera, slide)
        black, red = (view.point(0, SPOTS[spot]) for spot in ("black", "red"))
        turned = np.degrees(np.arctan2((red - black).y(), (red - black).x()))
        assert turned == pytest.approx(degrees, abs=1)
        QTest.mouseMove(view.widget, red)
        qtbot.waitUntil(
            lambda: np.allclose(slide.level0_xy(viewer.cursor.position), SPOTS["red"], atol=4)
        )
        window.drag(view.widget, [red, red + QPoint(30, 10), red + QPoint(60, 20)])
        picture(viewer)
        assert (view.point(0, SPOTS["red"]) - red - QPoint(60, 20)).manhattanLength() <= 2

        camera.magnify(80)  # Every corner of the view must have its tiles.
        picture(viewer)
        layer = viewer.layers["A"]
        in_view = slide.level0_xy(camera.view_yx)[:, ::-1]
        assert layer.data_level == 0
        assert np.all((layer.corner_pixels[0] <= in_view) & (in_view <= layer.corner_pixels[1] + 1))

    view.navigator.turn.setValue(90)
    overview = view.navigator.map
    QTest.mouseClick(overview, Qt.MouseButton.LeftButton, pos=QPoint(overview.width() // 2, 21))
    np.testing.assert_allclose(slide.level0_xy(viewer.scene.camera.center[1:]), (616, 896), atol=30)
    window.press(Key.Key_U)
    assert camera.rotation.degrees == 0


def test_naparis_own_controls_cannot_mirror_the_tissue(window, view):
    viewer, slide = window.viewer, view.canvas.placements[0]
    window.session.heatmap.restyle(visible=False)
    theirs = viewer.add_points([(100.0, 200.0)], units=("um", "um"))
    buttons = qt_viewer_of(viewer).viewerButtons
    for change in (
        buttons.transposeDimsButton.click,
        buttons.rollDimsButton.click,
        buttons.gridViewButton.click,
        buttons.ndisplayButton.click,
        lambda: action_manager.trigger("napari:rotate_layers"),
        lambda: setattr(viewer.scene.camera, "orientation2d", ("down", "left")),
    ):
        change()
        view.settle()
        view.camera.centre_on(slide.world_yx((800, 600)))
        view.camera.magnify(10)
        assert_spots_lie_where_the_camera_says(viewer, view.camera, slide)
        assert view.navigator.slide.text() == "1/2 A"
    np.testing.assert_allclose(theirs.data_to_world((100, 200)), (100, 200))


def test_nothing_of_one_patient_stays_on_the_next(window, view, results):
    viewer, layers, wording = window.viewer, window.viewer.layers, view.canvas.wording
    assert wording.name.text == "P1 <b>{x}"
    before = picture(viewer)
    ours = list(layers)
    drawn = viewer.add_points([(100.0, 200.0)], name="Mitoses", units=("um", "um"))
    place = window.session.heatmap.tour.places[0]
    view.camera.go_to(view.canvas.placements[place.slide_index].entry.path, place.square)
    view.camera.turn_by(30)

    window.state.start([], None, view.folders[1], "P2")  # as a list does, before it has read them
    assert not any(layer.visible and np.isfinite(layer.data[0]).any() for layer in layers)
    view.open_case(1)
    assert (wording.name.text, view.camera.rotation.degrees) == ("P2", 0)
    assert set(layers) == set(ours)  # The same layers, since making new ones is slow.
    places = window.session.heatmap.tour.places
    assert len(layers["Regions and marks"].data) == 4 * len(places)  # and no frame
    exported = ExportContext(results["P2"]).places
    assert [(it.title, it.square) for it in places] == [(it.title, it.square) for it in exported]
    captions = layers["Captions"].features["caption"].tolist()
    assert captions == ["A", "B", *(it.label for it in places)]
    assert layers["A"].level_shapes[0].tolist() == [1792, 2912]
    window.session.heatmap.restyle(visible=False)
    view.settle()
    glass = view.point(1, (100, 100))
    assert picture(viewer)[glass.y(), glass.x()].max() < 200  # Only the second patient's is dark.
    assert wording.name.visible
    window.session.heatmap.restyle(visible=True)

    view.open_case(0)
    assert layers["Mitoses"] is drawn
    drawn.visible = False
    view.settle()
    assert (np.abs(picture(viewer) - before).max(axis=2) > 40).mean() < 0.01


def test_the_value_and_the_status_bar_follow_what_is_under_the_pointer(window, view, qtbot):
    viewer, value, heatmap = window.viewer, view.navigator.value, window.session.heatmap
    slide = window.state.result.slides[0]
    viewer.mouse_over_canvas, row = True, np.flatnonzero(slide.used)[7]
    QTest.mouseMove(view.widget, view.point(0, slide.features.grid.level0_centres[row]))
    qtbot.waitUntil(lambda: value.text().endswith(f"{slide.maps['case_relevance'][row]:.3g})"))
    assert value.heightForWidth(value.width()) <= value.height()
    assert view.navigator.rect().contains(value.mapTo(view.navigator, value.rect().bottomRight()))
    for chosen in ([], [viewer.layers["B"]]):
        viewer.layers.selection = set(chosen)
        viewer.update_status_from_cursor()
        assert (viewer.status, viewer.help) == ("A", "")
    heatmap.show_map("attention")
    view.settle()
    assert value.text().endswith(f"{slide.maps['attention'][row]:.3g})")

    reading = value.text()
    QTest.mouseMove(view.widget, view.widget.rect().center())
    qtbot.waitUntil(lambda: value.text() != reading)
    view.camera.centre_on(view.canvas.placements[1].world_yx((100, 100)))
    assert (value.text(), viewer.status) == ("Here: not analysed", "B")
    QApplication.sendEvent(view.widget, QEvent(QEvent.Type.Leave))
    assert "Here" not in value.text()


def test_unanalysed_tissue_is_striped_and_a_study_hides_every_map(window, view):
    viewer, heatmap, wording = window.viewer, window.session.heatmap, view.canvas.wording
    slide = window.state.result.slides[1]
    skipped = slide.features.grid.level0_xy[~slide.used][0]

    def look(corner):
        view.settle()
        at = view.point(1, np.add(corner, 112))
        return picture(viewer)[at.y() - 12 : at.y() + 12, at.x() - 12 : at.x() + 12]

    assert "\n" not in wording.notice.text
    for words in ("influence, not diagnosis", "demo (trained on synthetic", "research use only"):
        assert words in wording.notice.text.lower()
    marks = viewer.layers["Regions and marks"]
    view.canvas.frame(slide.source.path, slide.features.grid.square(0))
    view.canvas.hide_overlays(True)  # The hidden lines become fewer, and change colour.
    assert (marks.visible, len(marks.data)) == (False, 4)
    view.canvas.hide_overlays(False)
    view.open_case(0)
    slide = window.state.result.slides[1]
    heatmap.restyle(threshold=0.99)
    coldest = slide.features.grid.level0_xy[np.nanargmin(slide.maps["case_relevance"])]
    assert look(skipped)[..., 1].std() > 25 > 2 * look(coldest)[..., 1].std()
    assert look((0, 0)).std() < 3
    window.press(Key.Key_G)
    assert np.ptp(look(coldest), axis=2).max() == 0
    heatmap.restyle(as_contours=True, threshold=0)
    view.settle()
    assert len(viewer.layers["Contours"].data)
    assert not viewer.layers["A heatmap"].visible

    window.state.blinds = Blinds(model=True)
    assert "Model: hidden (trained on synthetic" in wording.notice.text
    window.state.blinds = Blinds(heatmap=True)
    assert look(skipped)[..., 1].std() < 12
    assert np.ptp(look(coldest), axis=2).min() > 40
    assert {layer.name for layer in viewer.layers} == {"A", "B", "Captions", "Regions and marks"}
    assert (len(viewer.layers["Captions"].data), len(viewer.layers["Regions and marks"].data)) == (
        2,
        0,
    )
    assert (wording.notice.text, view.navigator.value.text(), heatmap.tour.places) == ("", "", ())
    window.state.blinds = Blinds()
    view.settle()
    assert heatmap.tour.places
    assert "Contours" in viewer.layers


def test_side_by_side(window, view):
    halves, camera, slide = view.halves, view.camera, view.canvas.placements[0]
    width = view.widget.width()
    window.press(Key.Key_B)
    view.settle()
    half = halves.half
    assert view.widget.width() == pytest.approx(canvas_widget(half.viewer).width(), abs=2)
    camera.centre_on(slide.world_yx((800, 600)))
    camera.magnify(10)
    window.press(Key.Key_R)
    assert_spots_lie_where_the_camera_says(half.viewer, camera, slide)
    assert (half.canvas.wording.name.text, half.canvas.wording.notice.text) == ("P1 <b>{x}", "")
    half.camera.magnify(20)
    assert camera.magnification == 20

    half.choices.activated.emit(1)
    view.settle()
    assert halves.state.choice is OwnView.FREE
    assert (camera.current.name, half.camera.current.name) == ("A", "B")
    assert camera.magnification == 20
    assert "B heatmap" in half.viewer.layers

    halves.state.show(view.folders[1])
    view.settle()
    assert (view.canvas.wording.name.text, half.canvas.wording.name.text) == ("P1 <b>{x}", "P2")
    assert "ANOTHER PATIENT" in half.canvas.wording.warning.text
    assert (window.state.folder, camera.magnification) == (view.folders[0], 20)
    window.state.blinds = Blinds(labels=True)
    halves.state.show(view.folders[1])
    view.settle()
    assert (halves.state.choice, len(half.viewer.layers), view.widget.width()) == (None, 0, width)

    window.state.blinds = Blinds()
    window.press(Key.Key_B)
    view.open_case(1)
    assert (halves.state.choice, len(half.viewer.layers)) == (None, 0)
