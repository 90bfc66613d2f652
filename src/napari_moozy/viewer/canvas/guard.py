"""Undo what napari's own controls would do to slides: mirror them, or move them off their marks."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.components import ViewerModel
from napari.utils.notifications import show_info
from qtpy.QtCore import QObject, QTimer

from napari_moozy.viewer.canvas.case_canvas import CaseCanvas

_AS_SCANNED = ("down", "right")
_UNDONE = "Slides stay flat and unmirrored. Press R to turn them, or B to see two side by side."


class MirrorGuard(QObject):
    """Buttons, menus and shortcuts all end in the viewer's state, so this watches that."""

    def __init__(self, viewer: ViewerModel, canvas: CaseCanvas, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self._canvas = viewer, canvas
        self._affines = WeakKeyDictionary(
            {layer: layer.affine.affine_matrix for layer in viewer.layers}
        )
        # Later, since napari's other listeners have yet to hear of the change.
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._undo)
        dims, camera, grid = (
            viewer.dims.events,
            viewer.scene.camera.events,
            viewer.canvas.grid.events,
        )
        for event in (dims.order, camera.orientation, grid.enabled):
            event.connect(self._check_soon)
        dims.ndisplay.connect(self._stay_flat, position="first")
        canvas.rearranged.connect(self._check_soon)
        viewer.layers.events.connect(self._note_moved)

    def _check_soon(self) -> None:
        self._soon.start()

    def _stay_flat(self, event: Any) -> None:
        """Refuse three dimensions before any layer hears of them: lines would not come back."""
        if self._canvas.placements and self._viewer.dims.ndisplay != 2:
            event.blocked = True
            self._viewer.dims.ndisplay = 2
            show_info(_UNDONE)

    def _note_moved(self, event: Any) -> None:
        if event.type == "inserted":
            self._affines[event.value] = event.value.affine.affine_matrix
        elif event.type == "affine":
            self._soon.start()

    def _undo(self) -> None:
        viewer, was_turned = self._viewer, self._put_back()
        if not self._canvas.placements:
            return
        order, camera, grid = (
            tuple(range(viewer.dims.ndim)),
            viewer.scene.camera,
            viewer.canvas.grid,
        )
        is_flat = viewer.dims.ndisplay == 2 and not grid.enabled
        is_unmirrored = viewer.dims.order == order and camera.orientation2d == _AS_SCANNED
        if is_flat and is_unmirrored and not was_turned:
            return
        viewer.dims.ndisplay, grid.enabled = 2, False
        viewer.dims.order, camera.orientation2d = order, _AS_SCANNED
        if not is_flat:
            self._canvas.rearranged.emit()
        show_info(_UNDONE)

    def _put_back(self) -> bool:
        """Undo a turn of our layers, and of the user's that were turned along with them."""
        layers, before = self._viewer.layers, self._affines
        moved = [
            layer
            for layer in layers
            if layer in before and not np.array_equal(layer.affine.affine_matrix, before[layer])
        ]
        has_ours_moved = any(layer in self._canvas.layers for layer in moved)
        for layer in moved if has_ours_moved else ():
            layer.affine = before[layer]
        before.update({layer: layer.affine.affine_matrix for layer in layers})
        return has_ours_moved
