"""Every use of what napari does not promise to keep.

``tests/viewer/test_napari_compat.py`` tries each of these, so that a new napari fails there first.
"""

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.metadata import version
from operator import attrgetter
from typing import Any

from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget

from napari_moozy.errors import MoozyError

PLUGIN, _DISPLAY_NAME = "napari-moozy", "MOOZY"


def unwrapped(viewer: Any) -> Any:
    """Give the viewer itself. napari hands plugins a proxy, which is slow and hides identity."""
    return getattr(viewer, "__wrapped__", viewer)


def main_window(viewer: Any) -> QMainWindow:
    """Give the viewer's Qt window."""
    return _private(viewer, "window._qt_window")


def canvas_widget(viewer: Any) -> QWidget:
    """Give the widget that the slides are drawn on."""
    return _private(viewer, "window._qt_viewer.canvas.native")


def built_in_dock(viewer: Any, name: str) -> QDockWidget:
    """Give napari's own "layer controls" or "layer list"."""
    dock = main_window(viewer).findChild(QDockWidget, name)
    if dock is None:
        raise _changed(f"dock called {name}")
    return dock


def panel_dock(viewer: Any, name: str) -> QDockWidget | None:
    """Find the dock of one of our panels. napari's menus and its functions title it differently."""
    panels = viewer.window.dock_widgets
    titles = (f"{name} ({plugin})" for plugin in (PLUGIN, _DISPLAY_NAME))
    return next((panels[title].parent() for title in titles if title in panels), None)


def wrap_refresh(layer: Any, around: Callable[[], AbstractContextManager[object]]) -> None:
    """Have a layer read its pixels inside a context. napari reads them in ``refresh``."""
    plain_refresh, alive = type(layer).refresh, weakref.ref(layer)

    def refresh(*arguments: Any, **options: Any) -> None:
        with around():
            plain_refresh(alive(), *arguments, **options)

    layer.refresh = refresh


def _private(viewer: Any, name: str) -> Any:
    try:
        return attrgetter(name)(unwrapped(viewer))
    except AttributeError as error:
        raise _changed(name) from error


def _changed(what: str) -> MoozyError:
    return MoozyError(
        f"napari {version('napari')} has no {what}, which the MOOZY panels need. Upgrade "
        "napari-moozy, or install napari 0.10."
    )
