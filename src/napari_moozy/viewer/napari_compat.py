"""Every use of what napari does not promise to keep.

``tests/viewer/test_napari_compat.py`` tries each of these, so that a new napari fails there first.
"""

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from importlib.metadata import version
from operator import attrgetter
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.qt import QtViewer
from qtpy.QtWidgets import QDockWidget, QMainWindow, QSizePolicy, QWidget
from vispy.visuals.transforms import MatrixTransform

from napari_moozy.errors import MoozyError

PLUGIN, _DISPLAY_NAME = "napari-moozy", "MOOZY"
_ADDED: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()  # by their viewers


def unwrapped(viewer: Any) -> Any:
    """Give the viewer itself. napari hands plugins a proxy, which is slow and hides identity."""
    return getattr(viewer, "__wrapped__", viewer)


def main_window(viewer: Any) -> QMainWindow:
    """Give the viewer's Qt window."""
    return _private(viewer, "window._qt_window")


def qt_viewer_of(viewer: Any) -> Any:
    """Give the widget that holds a viewer's canvas."""
    return _ADDED.get(id(viewer)) or _private(viewer, "window._qt_viewer")


def canvas_widget(viewer: Any) -> QWidget:
    """Give the widget that the slides are drawn on."""
    return _private(qt_viewer_of(viewer), "canvas.native")


def add_canvas(viewer: Any) -> ViewerModel:
    """Add a second canvas, with layers of its own, to the right of a window's. It starts hidden."""
    second = ViewerModel()
    _ADDED[id(second)] = widget = QtViewer(second)
    widget.setAcceptDrops(False)
    widget.hide()
    layout = main_window(viewer).centralWidget().layout()
    layout.addWidget(widget)
    for half in (qt_viewer_of(viewer), widget):
        half.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        layout.setStretchFactor(half, 1)
    return second


def make_turnable(qt_viewer: Any, matrix: Callable[[], np.ndarray]) -> Callable[[], None]:
    """Have a canvas turn its scene by a matrix, from (y, x) in the world to (y, x) on the screen.

    napari's flat camera has no angle. So this turns what is drawn, what the mouse points at and
    drags, and the box of tiles that is read. Call what it gives back after each change.
    """
    viewer, canvas = qt_viewer.viewer, qt_viewer.canvas
    camera, view = _private(canvas, "camera._2D_camera"), canvas.view
    plain_to_world, plain_pan, turn = viewer.canvas_to_world, camera.pan, MatrixTransform()
    for name in ("_viewbox_corners_in_world", "_current_viewbox_size"):
        _private(canvas, name)

    def to_world(screen_yx: Any, viewbox: Any = None) -> np.ndarray:
        middle = np.divide(viewer.canvas.size, 2)
        return plain_to_world(np.subtract(screen_yx, middle) @ matrix() + middle, viewbox)

    def size_on_slides(_: Any) -> np.ndarray:
        return np.abs(matrix()) @ view.rect.size

    def corners(_: Any) -> np.ndarray:
        middle, half = np.divide(viewer.canvas.size, 2), size_on_slides(canvas)[::-1] / 2
        return np.array([plain_to_world(middle - half), plain_to_world(middle + half)])

    def redraw(*_: Any) -> None:
        middle, whole = np.divide(view.rect.size, 2), np.eye(4)
        whole[:2, :2], whole[3, :2] = matrix(), middle - middle @ matrix()
        turn.matrix = whole
        view.update()

    vars(viewer)["canvas_to_world"] = to_world
    camera.pan = lambda step: plain_pan(matrix() @ step[:2])
    overrides = {"_viewbox_corners_in_world": corners, "_current_viewbox_size": size_on_slides}
    properties = {name: property(getter) for name, getter in overrides.items()}
    canvas.__class__ = type("TurnableCanvas", (type(canvas),), properties)
    camera.pre_transform = turn
    view.events.resize.connect(redraw)
    return redraw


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
    """Have a layer read its pixels inside a context.

    napari reads them in ``refresh``, and in ``_slice_dims`` whenever any layer's extent changes.
    """
    alive = weakref.ref(layer)

    def within(plain: Callable[..., None], *arguments: Any, **options: Any) -> None:
        with around():
            plain(alive(), *arguments, **options)

    for name in ("refresh", "_slice_dims"):
        setattr(layer, name, partial(within, _private(type(layer), name)))


def read_again(layer: Any) -> None:
    """Have an image layer read its view anew. napari keeps a copy of the coarsest level."""
    _private(layer, "_reset_thumbnail_level_data")()
    layer.refresh(extent=False, thumbnail=False)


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
