import gc
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import napari
import napari.settings
import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAction, QFileDialog, QMessageBox

from napari_moozy.models.triton_loading import preload_triton
from napari_moozy.pipeline.registry import WEIGHTS_VARIABLE
from napari_moozy.viewer import app


@pytest.fixture(autouse=True)
def preferences(tmp_path_factory, monkeypatch):
    """Never the user's. Calling it reads them from their file again, as a new start does."""
    folder = tmp_path_factory.mktemp("preferences")
    monkeypatch.setenv(WEIGHTS_VARIABLE, "")

    def read():
        monkeypatch.setattr(napari.settings, "_PLUGIN_SETTINGS", {})
        return napari.settings.get_plugin_settings("napari-moozy", folder).analysis

    read()
    return read


@pytest.fixture(autouse=True)
def no_machine_check(monkeypatch):
    """Spare each window the process that looks for a GPU and for weights."""
    monkeypatch.setattr("napari_moozy.viewer.session.readiness.Readiness.start", lambda self: None)


@pytest.fixture(autouse=True)
def workers_outlast_windows(monkeypatch):
    """Spare each test the import of torch. A worker takes the test's variables with each call."""
    monkeypatch.setattr("napari_moozy.viewer.workspace.close_workers", lambda: None)


@pytest.fixture
def answers(monkeypatch):
    """What the user picks in the next dialogs."""
    picked = SimpleNamespace(files=[], leave=True)
    buttons = QMessageBox.StandardButton
    monkeypatch.setattr(
        QFileDialog, "getOpenFileNames", lambda *a, **k: (list(map(str, picked.files)), "")
    )

    def first(*arguments, **options):
        return str(picked.files[0]) if picked.files else ""

    monkeypatch.setattr(QFileDialog, "getExistingDirectory", first)
    for name in ("getOpenFileName", "getSaveFileName"):
        monkeypatch.setattr(QFileDialog, name, lambda *a, **k: (first(), ""))

    def answer(parent, title, text, *choices):
        if not choices:
            return buttons.Yes
        return buttons.Discard if picked.leave else buttons.Cancel

    monkeypatch.setattr(QMessageBox, "question", answer)
    return picked


@pytest.fixture
def open_window(qtbot, answers):
    # napari collects garbage for every layer that goes. Spare it all that earlier tests imported.
    gc.collect()
    gc.freeze()
    with ExitStack() as windows:
        windows.callback(gc.unfreeze)
        yield lambda **how: windows.enter_context(opened_window(qtbot, answers, **how))


@pytest.fixture
def window(open_window):
    return open_window()


@contextmanager
def opened_window(qtbot, answers, is_own=False):
    """The command's own window on a laptop's screen, or else napari's with two of our panels."""
    workspace = app.open_window() if is_own else app.show_panels(napari.Viewer())
    preload_triton()  # Later tests train in this process, which the viewer itself never does.
    viewer, session = workspace.viewer, workspace.session
    if not is_own:
        app.show_panel(viewer, "Embedding")
    workspace.parent().resize(*((1366, 768) if is_own else (1600, 1000)))
    docks = viewer.window.dock_widgets
    case, embedding = (docks.get(f"{name} (napari-moozy)") for name in ("Case", "Embedding"))

    def wait_until(condition):
        """In a real event loop: polling with processEvents would starve the jobs' threads."""
        clock = QTimer(interval=10)
        clock.start()
        with qtbot.waitSignal(clock.timeout, timeout=240_000, check_params_cb=condition):
            pass

    def settle():
        parts = session, session.cohort, session.worklist
        for _ in range(2):  # The views follow the session one turn of the event loop later.
            wait_until(lambda: all(part.jobs.is_idle for part in parts))

    def choose_model(name):
        settle()
        case.slides.form.options["model"].value = name

    def pick(button, *files):
        answers.files = files
        button.trigger() if isinstance(button, QAction) else button.click()
        settle()

    def press(key, modifier=Qt.KeyboardModifier.NoModifier):
        QTest.keyClick(workspace.parent().windowHandle(), key, modifier)
        settle()

    def type_keys(text):
        """With no wait between them."""
        for letter in text:
            QTest.keyClick(workspace.parent().windowHandle(), letter)
        settle()

    def on_canvas(slide, xy):
        world, camera = viewer.layers[slide].data_to_world(xy[::-1]), viewer.scene.camera
        y, x = np.subtract(world, camera.center[1:]) * camera.zoom + np.divide(
            viewer.canvas.size, 2
        )
        return QPoint(round(x), round(y))

    def drag(widget, points):
        QTest.mousePress(widget, Qt.MouseButton.LeftButton, pos=points[0])
        for point in points[1:]:
            qtbot.wait(25)  # napari drops moves that come faster.
            QTest.mouseMove(widget, point)
        QTest.mouseRelease(widget, Qt.MouseButton.LeftButton, pos=points[-1])
        settle()

    canvas = case.navigator.parentWidget()
    yield SimpleNamespace(
        press=press,
        type=type_keys,
        canvas=canvas,
        drag=drag,
        drag_over=lambda slide, *xy: drag(canvas, [on_canvas(slide, it) for it in xy]),
        point_at=lambda slide, xy: QTest.mouseMove(canvas, on_canvas(slide, xy)),
        viewer=viewer,
        workspace=workspace,
        session=session,
        state=session.case,
        case=case,
        embedding=embedding,
        wait_until=wait_until,
        settle=settle,
        pick=pick,
        choose_model=choose_model,
    )
    with suppress(RuntimeError):  # The test may have closed it.
        session.jobs.stop_all()
        session.cohort.jobs.stop_all()
        session.readiness.jobs.stop_all()
        session.worklist.jobs.stop_all()
        viewer.close()
