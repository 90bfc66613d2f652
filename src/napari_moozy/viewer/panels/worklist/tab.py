"""The List tab is the first screen until a list is open, and then that list."""

from qtpy.QtWidgets import QWidget

from napari_moozy.viewer.background.main_thread import follow, keep_refreshed
from napari_moozy.viewer.panels.keys import Key
from napari_moozy.viewer.panels.widgets import MessageLine, Note, column
from napari_moozy.viewer.panels.worklist.case_list import CaseList
from napari_moozy.viewer.panels.worklist.first_screen import FirstScreen
from napari_moozy.viewer.session.session import Session


class WorklistTab(QWidget):
    """This tab keeps itself refreshed, and ``keys`` are the keys that it answers to."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._worklist = worklist = session.worklist
        self.keys = [
            Key(("]",), "The next case", lambda: worklist.step(1), needs_slides=False, waits=False),
            Key(
                ("[",),
                "The case before",
                lambda: worklist.step(-1),
                needs_slides=False,
                waits=False,
            ),
        ]
        self.first_screen, self.list = FirstScreen(session), CaseList(worklist)
        self.opening, self.message = Note(), MessageLine(worklist.status)
        layout = column(self, self.opening, self.message)
        for page in (self.first_screen, self.list):
            layout.addWidget(page, 1)
        follow(self, worklist.opened, self._show_preview_if_new)
        keep_refreshed(self, self._refresh, worklist.events, worklist.jobs.changed)

    def _refresh(self) -> None:
        is_open = self._worklist.contents is not None
        self.opening.say("Looking for cases…" if self._worklist.is_opening else "")
        self.first_screen.setVisible(not is_open)
        self.list.setVisible(is_open)

    def _show_preview_if_new(self) -> None:
        is_new = not self._worklist.is_started
        self.list.preview.setVisible(is_new)
        if is_new:
            self.list.preview.start.setFocus()
