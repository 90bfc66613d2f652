"""Open napari with the MOOZY panels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtWidgets import QDockWidget

from napari_moozy.viewer.background.main_thread import follow
from napari_moozy.viewer.napari_compat import PLUGIN, built_in_dock, main_window, panel_dock
from napari_moozy.viewer.workspace import Workspace

_PANEL_WIDTHS = [370, 330]


def show_panels(viewer: Any) -> Workspace:
    """Show the Case panel on the right, and the Embedding panel on the left."""
    window, is_first_time = main_window(viewer), panel_dock(viewer, "Embedding") is None
    case, embedding = _dock(viewer, "Case"), _dock(viewer, "Embedding")
    if is_first_time:
        window.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, embedding)
        embedding.show()
        window.layout().activate()  # Until the new docks are laid out, sizes do not stick.
        window.resizeDocks([case, embedding], _PANEL_WIDTHS, Qt.Orientation.Horizontal)
        window.resizeDocks([embedding], [window.height() // 2], Qt.Orientation.Vertical)
    return Workspace.of(viewer)


def open_window() -> Workspace:
    """Open a window with all four panels, arranged for reading slides."""
    viewer = napari.Viewer(title="MOOZY")
    window = main_window(viewer)
    # The panels do the work of napari's layer controls; the Window menu brings those back.
    built_in_dock(viewer, "layer controls").hide()
    window.resize(window.screen().availableSize().boundedTo(QSize(1760, 1000)))
    workspace = show_panels(viewer)
    case, cohort, embedding = (_dock(viewer, name) for name in ("Case", "Cohort", "Embedding"))
    _dock(viewer, "Train")
    window.tabifyDockWidget(built_in_dock(viewer, "layer list"), embedding)
    QTimer.singleShot(0, case, case.raise_)  # Qt shows the newest tab once the event loop runs.
    session = workspace.session
    follow(cohort, session.cohort.opened, cohort.raise_)
    follow(case, session.analysis.probe_applied, case.raise_)
    follow(embedding, session.case.shown, embedding.raise_)
    return workspace


def run_viewer(paths: Sequence[Path]) -> None:
    """Open the window on slides, a saved case or a cohort, and run until it is closed."""
    open_window().session.open(paths)
    napari.run()


def run_demo() -> None:
    """Open the window, analyse the synthetic sample, and run until it is closed."""
    open_window().session.files.open_sample(analyse=True)
    napari.run()


def _dock(viewer: Any, name: str) -> QDockWidget:
    return panel_dock(viewer, name) or viewer.window.add_plugin_dock_widget(PLUGIN, name)[0]
