"""The Explore tab has folding sections, of which one is open at a time."""

from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QWidget

from napari_moozy.viewer.panels.widgets import column

_HEADING_LOOK = "QPushButton { text-align: left; font-weight: bold; padding: 4px }"


class ExploreTab(QWidget):
    """This holds what is asked of a case now and then, such as its classes or a what-if."""

    turned = Signal()  # to another section

    def __init__(self, sections: dict[str, Any]) -> None:
        super().__init__()
        self.sections = sections
        self._headings: dict[str, QPushButton] = {}
        layout = column(self)
        for title, section in sections.items():
            self._headings[title] = heading = QPushButton(styleSheet=_HEADING_LOOK)
            heading.clicked.connect(lambda _=False, section=section: self.unfold(section))
            layout.addWidget(heading)
            layout.addWidget(section, 1)
        self.unfolded = next(iter(sections.values()))
        self.unfold(self.unfolded)

    def unfold(self, wanted: QWidget) -> None:
        """Open one section, and fold the others."""
        is_another, self.unfolded = wanted is not self.unfolded, wanted
        for title, section in self.sections.items():
            section.setVisible(section is wanted)
            self._headings[title].setText(f"{'▾' if section is wanted else '▸'} {title}")
        if is_another:
            self.turned.emit()

    def refresh(self) -> None:
        """Show the session as it is now."""
        for section in self.sections.values():
            section.refresh()
