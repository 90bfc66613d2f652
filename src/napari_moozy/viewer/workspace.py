"""Tie a session to one napari window: its canvas, its mouse, its preferences and its closing."""

from importlib import import_module
from typing import Any

import pint
from qtpy.QtCore import QEvent, QObject, QTimer

from napari_moozy.viewer.background.main_thread import jobs_of
from napari_moozy.viewer.background.worker.standby import close_workers
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.canvas.drawing_gestures import DrawingGestures
from napari_moozy.viewer.canvas.drawings import DrawingLayers
from napari_moozy.viewer.canvas.examples import ExampleLayer
from napari_moozy.viewer.canvas.pointer import Pointer
from napari_moozy.viewer.canvas.tags import Tags
from napari_moozy.viewer.layer_handover import LayerHandover
from napari_moozy.viewer.napari_compat import main_window, unwrapped
from napari_moozy.viewer.preferences import Preferences
from napari_moozy.viewer.save_dialogs import SaveDialogs
from napari_moozy.viewer.session.session import Session
from napari_moozy.viewer.window_frame import WindowFrame

_TYPING_PAUSE_MS = 400


class Workspace(QObject):
    """A workspace belongs to the window, so closing a panel loses nothing."""

    @classmethod
    def of(cls, viewer: Any) -> "Workspace":
        """Give the workspace of a viewer's window, making it if there is none yet."""
        return main_window(viewer).findChild(cls) or cls(unwrapped(viewer))

    def __init__(self, viewer: Any) -> None:
        super().__init__(main_window(viewer))
        self.viewer = viewer
        self.session = session = Session(
            lambda: jobs_of(self), lambda: self.saving.confirm_leaving()
        )
        self.saving: SaveDialogs = SaveDialogs(self.parent(), session)
        self.frame = WindowFrame(viewer, session.case)
        self._preferences = Preferences(session.slides, session.readiness, session.record)
        self._handover = LayerHandover(viewer.layers, session, self)
        self.canvas = CaseCanvas(viewer, session.slides, session.heatmap)
        self.camera = Camera(viewer, self.canvas)
        self.pointer = Pointer(
            viewer, self.canvas, self.camera, session.search, session.review, session.marking
        )
        self._examples = ExampleLayer(self.canvas, session.classes, session.review)
        tags = Tags(viewer, self.camera)
        self.drawing_layers = layers = DrawingLayers(self.canvas, tags, session.drawings)
        self._gestures = DrawingGestures(
            viewer, layers, self.camera, session.drawings, session.review
        )
        pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        pause.timeout.connect(lambda: session.review.store())
        session.review.note_typed.connect(lambda: pause.start())
        # Not at once: a verdict is to be shown first, and a drag to end.
        offer = QTimer(self, singleShot=True, interval=0, timeout=lambda: self.saving.offer())
        session.review.needs_folder.connect(lambda: offer.start())
        self.parent().installEventFilter(self)
        self.destroyed.connect(lambda: close_workers())
        session.jobs.start("warm-up", lambda _: _warm_up(), lambda _: _load_units())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Keep the window open if the user does not want to lose the case."""
        if event.type() != QEvent.Type.Close:
            return False
        self.session.review.store()
        # A script's viewer.close() takes the layers away first, and must not be held up.
        is_by_user = event.spontaneous() or len(self.viewer.layers)
        if is_by_user and not self.session.files.may_leave():
            event.ignore()
            return True
        return False


def _warm_up() -> None:
    """Import what napari and the readers would import on the main thread, as a case opens."""
    for module in ("pandas", "napari_moozy.slides.formats.tiff.reader"):
        import_module(module)


def _load_units() -> None:
    """Have pint read its units now, which the first case's scale bar would wait for.

    That is not safe in a thread, as the scale bar may ask at the same time.
    """
    pint.Quantity("1 um")
