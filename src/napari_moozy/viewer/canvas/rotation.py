"""Turn the view about its middle. Only the camera turns, so no layer and no position changes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from psygnal import Signal

from napari_moozy.viewer.napari_compat import make_turnable


class Rotation:
    """This holds how far one canvas is turned, and converts directions to and from the screen."""

    turned = Signal()

    def __init__(self, qt_viewer: Any) -> None:
        self._qt_viewer = qt_viewer
        self._redraw: Callable[[], None] | None = None
        self.degrees = 0.0  # clockwise, from 0 up to 360

    def turn_to(self, degrees: float) -> None:
        """Show the slides turned clockwise by so much from how they were scanned."""
        if degrees % 360 == self.degrees:
            return
        self.degrees = degrees % 360
        # Not before it is needed, so that napari's canvas is otherwise left as it is.
        self._redraw = self._redraw or make_turnable(self._qt_viewer, lambda: self.matrix)
        self._redraw()
        self.turned.emit()

    @property
    def matrix(self) -> NDArray[np.float64]:
        """This takes a step (y, x) on the slides to the step on the screen."""
        cos, sin = np.cos(np.radians(self.degrees)), np.sin(np.radians(self.degrees))
        return np.array([[cos, sin], [-sin, cos]]).round(12)

    def to_screen(self, world_steps_yx: ArrayLike) -> NDArray[np.float64]:
        """Turn steps [..., yx] on the slides into the screen's directions."""
        return np.asarray(world_steps_yx) @ self.matrix.T

    def to_world(self, screen_steps_yx: ArrayLike) -> NDArray[np.float64]:
        """Turn steps [..., yx] on the screen into the slides' directions."""
        return np.asarray(screen_steps_yx) @ self.matrix
