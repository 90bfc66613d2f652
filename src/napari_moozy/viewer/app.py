"""napari with the MOOZY panels open."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtWidgets import QDockWidget

from napari_moozy.viewer.controller import Controller

_PLUGIN = "napari-moozy"
_PANEL_WIDTHS = [370, 330]


def show_panels(viewer: Any) -> Controller:
    """The case on the right, and the embedding on the left."""
    controller = Controller.of(viewer)
    window = controller.parent()
    is_first_time = f"Embedding ({_PLUGIN})" not in viewer.window.dock_widgets
    case, _ = viewer.window.add_plugin_dock_widget(_PLUGIN, "Case")
    embedding, _ = viewer.window.add_plugin_dock_widget(_PLUGIN, "Embedding")
    if is_first_time:
        window.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, embedding)
        window.resizeDocks([case, embedding], _PANEL_WIDTHS, Qt.Orientation.Horizontal)
        # Once the window has laid the new docks out; until then, sizes do not stick.
        height = [window.height() // 2]
        resize = partial(window.resizeDocks, [embedding], height, Qt.Orientation.Vertical)
        QTimer(embedding, singleShot=True, timeout=resize).start(100)
    return controller


def open_window() -> tuple[Any, Controller]:
    viewer = napari.Viewer(title="MOOZY")
    window = Controller.of(viewer).parent()
    # The panels do the work of napari's layer controls; the Window menu brings those back.
    docks = {dock.objectName(): dock for dock in window.findChildren(QDockWidget)}
    docks["layer controls"].hide()
    window.resize(window.screen().availableSize().boundedTo(QSize(1760, 1000)))
    controller = show_panels(viewer)
    case, cohort, train = (
        viewer.window.add_plugin_dock_widget(_PLUGIN, name)[0]
        for name in ("Case", "Cohort", "Train")
    )
    window.tabifyDockWidget(case, cohort)
    window.tabifyDockWidget(cohort, train)
    controller.cohort.opened.connect(cohort.raise_)
    controller.probe_applied.connect(case.raise_)
    case.raise_()
    embedding, _ = viewer.window.add_plugin_dock_widget(_PLUGIN, "Embedding")
    window.tabifyDockWidget(docks["layer list"], embedding)
    controller.case_shown.connect(embedding.raise_)
    return viewer, controller


def run_viewer(paths: Sequence[Path]) -> None:
    _viewer, controller = open_window()
    controller.open(paths)
    napari.run()


def run_demo() -> None:
    _viewer, controller = open_window()
    controller.open_sample(analyse=True)
    napari.run()
