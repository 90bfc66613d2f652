"""The Export dialog, with a button for each row of the table of formats."""

from functools import partial
from pathlib import Path

from magicgui.widgets import CheckBox
from qtpy.QtWidgets import QDialog, QFileDialog, QPushButton, QWidget

from napari_moozy.export.formats import EXPORT_FORMATS, ExportFormat
from napari_moozy.map_kinds import map_kind
from napari_moozy.viewer.background.main_thread import follow
from napari_moozy.viewer.panels.widgets import (
    MessageLine,
    Note,
    allow,
    ask_new_file,
    button,
    column,
    row,
)
from napari_moozy.viewer.session.exports import Exports

_NEUTRAL = (
    "The case, its slides and its readers get numbers for names. Times, and all that was typed, "
    "are left out. No export holds a label, scanner text or path."
)
_KEEP = (
    "The case's own names are replaced in them. Read them for any others before you hand them on."
)


class ExportDialog(QDialog):
    """This has a button for each export format and file ending.

    ``buttons`` go by the format's name, and then by the ending, or "" for a folder.
    """

    def __init__(self, parent: QWidget, exports: Exports) -> None:
        super().__init__(parent, minimumWidth=420)
        self._exports, self.about = exports, Note()
        self.neutral = CheckBox(text="Use neutral names")
        self.keep_notes = CheckBox(
            text="Keep conclusions, notes and the names of outlines", tooltip=_KEEP
        )
        self.neutral.native.toggled.connect(self.refresh)
        self.buttons: dict[str, dict[str, QPushButton]] = {}
        layout = column(
            self, self.about, self.neutral.native, Note(_NEUTRAL), self.keep_notes.native
        )
        for name, exporter in EXPORT_FORMATS.items():
            endings = [""] if exporter.per_slide else exporter.writers
            self.buttons[name] = {ending: self._button(exporter, ending) for ending in endings}
            layout.addSpacing(6)
            layout.addLayout(row(*self.buttons[name].values()))
            layout.addWidget(Note(exporter.about))
        layout.addWidget(MessageLine(exports.status))
        layout.addStretch()
        layout.setContentsMargins(10, 10, 10, 10)
        follow(self, exports.case.started, self.hide)

    def refresh(self) -> None:
        """Show the session as it is now."""
        for name, buttons in self.buttons.items():
            allow(*buttons.values(), unless=self._exports.obstacle(EXPORT_FORMATS[name]))
        unless = None if self.neutral.value else "Without neutral names, they are always kept."
        allow(self.keep_notes.native, unless=unless)
        case, kind = self._exports.case, map_kind(self._exports.heatmap.style.kind)
        self.setWindowTitle(f"Export {case.name}")
        self.about.say(
            case.no_result or (f"The map will be {kind.title}." if case.with_maps else "")
        )

    def _button(self, exporter: ExportFormat, ending: str) -> QPushButton:
        title = f"{exporter.title} ({ending[1:].upper()})…" if ending else f"{exporter.title}…"
        return button(title, partial(self._ask, exporter, ending))

    def _ask(self, exporter: ExportFormat, ending: str) -> None:
        context = self._exports.context(self.neutral.value, self.keep_notes.value)
        if ending:
            chosen = ask_new_file(self, exporter.title, context.case_name, ending)
        else:
            chosen = QFileDialog.getExistingDirectory(self, exporter.title)
        if chosen:
            self._exports.write(context, exporter, Path(chosen))
