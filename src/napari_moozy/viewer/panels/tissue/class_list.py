"""The list of tissue classes, which is also the key to their colours."""

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QInputDialog, QListWidget, QListWidgetItem, QWidget

from napari_moozy.tissue_classes.names import USUAL_CLASSES
from napari_moozy.viewer.panels.widgets import allow, button, column, row
from napari_moozy.viewer.session.tissue.classes import TissueClasses

_NAME = Qt.ItemDataRole.UserRole
_APPLIED = "This class belongs to the classifier that was applied."


class ClassList(QWidget):
    """This chooses the class to mark, and adds, renames and removes classes."""

    def __init__(self, classes: TissueClasses) -> None:
        super().__init__()
        self._classes, self._marking = classes, classes.marking
        self._listed: object = None
        self.list = QListWidget(textElideMode=Qt.TextElideMode.ElideMiddle)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.currentItemChanged.connect(self._choose)
        self.add = button("Add a class…", self._ask_new)
        self.rename = button("Rename…", self._ask_name, "Another class's name joins the two")
        self.remove = button("Remove", self._marking.remove_class, "The class, with its marks")
        column(self, self.list, row(self.add, self.rename, self.remove))

    def refresh(self) -> None:
        """Show the session as it is now."""
        counts, colours, chosen = self._marking.counts, self._classes.colours, self._marking.chosen
        with QSignalBlocker(self.list):
            if self._listed != ([*counts.items()], colours):
                self._listed = [*counts.items()], colours
                self.list.clear()
                for name, count in counts.items():
                    text = f"{name}: {count} mark{'s' * (count != 1)} here"
                    swatch = _swatch(colours.get(name, "white"))
                    QListWidgetItem(swatch, text, self.list).setData(_NAME, name)
                self.list.setFixedHeight(10 + max(1, len(counts)) * self.list.sizeHintForRow(0))
            self.list.setCurrentRow([*counts].index(chosen) if chosen else -1)
        fixed = _APPLIED if chosen in self._marking.applied_classes else None
        allow(self.rename, self.remove, unless=fixed if chosen else "Add a class first.")

    def _choose(self, item: QListWidgetItem | None) -> None:
        if item is not None:
            self._marking.wanted = item.data(_NAME)

    def _ask_new(self) -> None:
        offered = [name for name in USUAL_CLASSES if name not in self._marking.counts] or [""]
        name, is_given = QInputDialog.getItem(
            self, "Add a class", "Choose, or type a name:", offered
        )
        if is_given:
            self._marking.add_class(name)

    def _ask_name(self) -> None:
        old = self._marking.chosen
        name, is_given = QInputDialog.getText(self, "Rename the class", "Its new name:", text=old)
        if is_given:
            self._marking.rename_class(name)


def _swatch(colour: str) -> QIcon:
    square = QPixmap(14, 14)
    square.fill(QColor(colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)  # or Qt would tint it
    return icon
