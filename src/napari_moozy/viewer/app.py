"""Open napari with the MOOZY panels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtWidgets import QDockWidget

from napari_moozy.viewer.background.main_thread import follow
from napari_moozy.viewer.napari_compat import (
    PLUGIN,
    built_in_dock,
    canvas_widget,
    main_window,
    panel_dock,
)
from napari_moozy.viewer.workspace import Workspace

PANEL_WIDTH = 300  # This leaves the tissue over 70% of a screen of 1366 x 768.


def show_panel(viewer: Any, name: str) -> QDockWidget:
    """Bring one of the panels to the front, opening it if need be."""
    if (dock := panel_dock(viewer, name)) is None:
        window = main_window(viewer)
        dock = viewer.window.add_plugin_dock_widget(PLUGIN, name)[0]
        if name == "Embedding":  # It is used beside the Case panel, and not in its place.
            window.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, dock)
        window.layout().activate()  # Until a new dock is laid out, sizes do not stick.
        window.resizeDocks([dock], [PANEL_WIDTH], Qt.Orientation.Horizontal)
    dock.show()
    QTimer.singleShot(0, dock, dock.raise_)  # Qt shows the newest tab once the event loop runs.
    return dock


def show_panels(viewer: Any) -> Workspace:
    """Show the Case panel, whose menu opens the others."""
    show_panel(viewer, "Case")
    return Workspace.of(viewer)


def open_window() -> Workspace:
    """Open a window that has the Case panel on the right, and gives all the rest to the slides."""
    viewer = napari.Viewer(title="MOOZY")
    window, layer_list = main_window(viewer), built_in_dock(viewer, "layer list")
    # The panel does the work of these. The Window menu brings them back, with the status bar.
    built_in_dock(viewer, "layer controls").hide()
    layer_list.hide()
    window.statusBar().hide()
    layer_list.toggleViewAction().toggled.connect(window.statusBar().setVisible)
    window.resize(window.screen().availableSize().boundedTo(QSize(1920, 1200)))
    workspace = show_panels(viewer)
    follow(window, workspace.session.analysis.probe_applied, lambda: show_panel(viewer, "Case"))
    canvas_widget(viewer).setFocus()
    return workspace


def run_viewer(paths: Sequence[Path]) -> None:
    """Open the window on slides, a saved case or many cases, and run until it is closed."""
    open_window().session.open(paths)
    napari.run()


def run_demo() -> None:
    """Open the window, analyse the synthetic sample, and run until it is closed."""
    open_window().session.files.open_sample(analyse=True)
    napari.run()
