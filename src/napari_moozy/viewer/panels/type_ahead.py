"""Keep what is typed while the next case opens, and hand it on once that case can take it."""

from typing import Any

from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QApplication, QWidget

from napari_moozy.viewer.background.main_thread import follow
from napari_moozy.viewer.session.events import OPENING
from napari_moozy.viewer.session.heatmap import HOTSPOTS
from napari_moozy.viewer.session.session import Session


class TypeAhead(QObject):
    """Without this, a key that found no hotspot or field would turn the text after it into keys."""

    def __init__(self, session: Session, window: QWidget, owner: QObject) -> None:
        super().__init__(owner)
        self._jobs, self._window = session.jobs, window
        self._is_opening = self._is_handing_on = False
        self._kept: list[QKeyEvent] = []
        soon = QTimer(self, singleShot=True, interval=0, timeout=self._hand_on)
        follow(self, session.case.started, self._begin)
        for event in (session.case.started, session.jobs.changed):
            follow(self, event, soon.start)

    @property
    def is_waiting(self) -> bool:
        """A case is opening, or keys that were typed meanwhile have yet to be handed on."""
        return (self._is_opening or self.has_keys) and not self._is_handing_on

    @property
    def has_keys(self) -> bool:
        """Some keys are kept, which no later one may overtake."""
        return bool(self._kept)

    def keep(self, event: Any) -> None:
        """Keep a copy of a key press."""
        self._kept.append(
            QKeyEvent(QEvent.Type.KeyPress, event.key(), event.modifiers(), event.text())
        )

    def _begin(self) -> None:
        self._is_opening = True

    def _hand_on(self) -> None:
        if self._is_handing_on or self._jobs.is_running(OPENING, HOTSPOTS):
            return
        self._is_opening, self._is_handing_on = False, True
        try:
            while self._kept and not self._is_opening:  # One of them may open yet another case.
                QApplication.sendEvent(self._window.windowHandle(), self._kept.pop(0))
        finally:
            self._is_handing_on = False
