from types import SimpleNamespace

import pytest
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_moozy.viewer.app import show_panels


@pytest.fixture
def answers(monkeypatch):
    """What the user picks in the next dialogs."""
    picked = SimpleNamespace(files=[], leave=True)
    buttons = QMessageBox.StandardButton
    monkeypatch.setattr(
        QFileDialog, "getOpenFileNames", lambda *a, **k: (list(map(str, picked.files)), "")
    )
    for name in ("getOpenFileName", "getSaveFileName"):
        monkeypatch.setattr(QFileDialog, name, lambda *a, **k: (str(picked.files[0]), ""))
    monkeypatch.setattr(
        QMessageBox, "question", lambda *a: buttons.Yes if picked.leave else buttons.No
    )
    return picked


@pytest.fixture
def window(qtbot, answers):
    import napari

    viewer = napari.Viewer()
    controller = show_panels(viewer)
    controller.parent().resize(1600, 1000)
    docks = viewer.window.dock_widgets
    case, embedding = (docks[f"{name} (napari-moozy)"] for name in ("Case", "Embedding"))

    def wait_until(condition):
        if not condition():
            with qtbot.waitSignal(controller.changed, timeout=300_000, check_params_cb=condition):
                pass

    def settle():
        qtbot.wait(20)
        wait_until(lambda: controller.tasks.is_idle)
        qtbot.wait(20)

    def pick(button, *files):
        answers.files = files
        button.click()
        settle()

    yield SimpleNamespace(
        viewer=viewer,
        controller=controller,
        state=controller.state,
        case=case,
        embedding=embedding,
        wait_until=wait_until,
        settle=settle,
        pick=pick,
    )
    controller.tasks.stop_all()
    viewer.close()
