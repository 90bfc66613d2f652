"""Ask where to save a case, and what to do about one that is left unsaved."""

import re
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_moozy.store.destination import is_case_folder
from napari_moozy.viewer.session.session import Session

_Button = QMessageBox.StandardButton


def file_name(name: str) -> str:
    """Make a name safe to suggest for a file."""
    return re.sub(r"[^\w .-]", "_", name)


class SaveDialogs:
    """These are the dialogs of saving. A case that has a folder needs none."""

    def __init__(self, window: QWidget, session: Session) -> None:
        self._window, self._session, self._case = window, session, session.case
        self._last_parent: Path | None = None
        self._offered_for: str | None = None

    @property
    def no_copy(self) -> str | None:
        """This says why the case cannot be saved in another folder now, if that is so."""
        session = self._session
        if self._case.study and self._case.study.hidden:
            return "A copy would show what the reader study hides."
        if session.worklist.current and session.review.is_stored and not self._case.unsaved:
            return "A list's case saves itself. Export it to hand it on."
        return session.files.no_saving

    def save(self) -> None:
        """Save the case in its folder, asking for one if it has none."""
        case, files = self._case, self._session.files
        self._session.review.store()
        if case.folder and not case.unsaved and self._session.review.is_stored:
            self._session.status.say("All is saved.")
        elif files.no_saving:
            self._session.status.say(f"The case cannot be saved now. {files.no_saving}")
        elif folder := case.folder or self._ask_folder():
            files.save(folder)

    def save_as(self) -> None:
        """Ask for a new folder, and save the case there."""
        if folder := self._ask_folder():
            self._session.files.save(folder)

    def offer(self) -> None:
        """Ask once for a folder, when the review of an analysed case has nowhere to be kept."""
        case, files = self._case, self._session.files
        if case.folder or case.result is None or files.no_saving:
            return
        if self._offered_for != case.result.key:
            self._offered_for = case.result.key
            if folder := self._ask_folder("Save the case as a new folder, to keep your review"):
                files.save_now(folder)

    def confirm_leaving(self) -> bool:
        """Ask about a case that is not saved, and tell whether it may be left."""
        case, files = self._case, self._session.files
        text = "This case has an analysis or a review that is not saved."
        choices = _Button.Discard | _Button.Cancel
        if case.no_result and self._session.analysis.busy:
            text = "This case is being analysed. If you leave, the patches done so far are kept."
            text += "" if self._session.review.is_stored else " Its review is not saved."
        elif case.no_result:
            text += f" It cannot be saved yet. {case.no_result}"
        else:
            choices |= _Button.Save
        default = _Button.Cancel if case.no_result else _Button.Save
        answer = QMessageBox.question(self._window, case.name or "MOOZY", text, choices, default)
        if answer != _Button.Save:
            return answer == _Button.Discard
        if case.folder and files.save_now(case.folder):
            return True
        if case.study and case.study.hidden:  # The message says what is wrong with its folder.
            return False
        folder = self._ask_folder()  # also where its own has gone, or cannot be written to
        return folder is not None and files.save_now(folder)

    def _ask_folder(self, title: str = "Save the case as a new folder") -> Path | None:
        """Begin outside every case: a dialog would begin in the folder that was opened last."""
        case = self._case
        beside = case.folder or case.entries[0].path
        start = self._last_parent or beside.parent
        for folder in (start, *start.parents):
            if is_case_folder(folder):
                start = folder.parent
        suggested = str(start / file_name(case.name))
        chosen, _ = QFileDialog.getSaveFileName(self._window, title, suggested)
        if not chosen:
            return None
        self._last_parent = Path(chosen).parent
        return Path(chosen)
