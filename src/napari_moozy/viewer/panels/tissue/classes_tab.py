"""The section of tissue classes: marking examples, how far to trust the map, and the areas."""

from functools import partial

import shapely
from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QInputDialog, QMenu, QPushButton, QWidget

from napari_moozy.store.classifier import CLASSIFIER_SUFFIX
from napari_moozy.tissue_classes.areas import about_areas
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.panels import widgets
from napari_moozy.viewer.panels.forms import Form
from napari_moozy.viewer.panels.gallery import Gallery
from napari_moozy.viewer.panels.tissue.class_list import ClassList
from napari_moozy.viewer.panels.tissue.dialogs import ask_classifier, ask_outlines
from napari_moozy.viewer.panels.widgets import Note, allow, button, column, heading, row, toggle
from napari_moozy.viewer.session.review import ExampleTool, Reviewing
from napari_moozy.viewer.session.tissue.classes import TissueClasses

_TOOLS: dict[ExampleTool, tuple[str, str]] = {
    "click example": ("Click", "Click patches that are {}."),
    "outline example": ("Outline", "Hold the mouse button and circle only {}."),
    "erase example": ("Erase", "Click a mark to remove it."),
}
_START = "Choose a class, press Click or Outline, and mark about five examples, far apart."
_IN_A_REGION = "To measure within a part, draw an Area on the Review tab."
_TILE_SIDE = 76


class ClassesTab(QWidget):
    """This hands out the tools that mark examples, and shows what was learnt from them."""

    def __init__(self, classes: TissueClasses, review: Reviewing, camera: Camera) -> None:
        super().__init__()
        self._classes, self._marking, self._review = classes, classes.marking, review
        self.about, self.warning, self.accuracy, self.meaning = Note(), Note(), Note(), Note()
        self.class_list = ClassList(classes)
        self.tools = {
            tool: toggle(title, partial(review.take_tool, tool))
            for tool, (title, _) in _TOOLS.items()
        }
        self.undo = button("↶", review.history.undo, "Undo (Ctrl+Z)")
        self.undo.setFixedWidth(26)
        self.load = button("Import…", self._ask_examples, "QuPath's classified annotations")
        self.show_map = toggle("Show the classes", classes.show, "In place of the heatmap")
        self.where = Form(lambda **_: self.refresh(), where=ComboBox(label="Areas of"))
        self.areas = widgets.TextTable()
        self.unsure = Gallery(classes.case, camera, _TILE_SIDE)
        self.unsure.currentRowChanged.connect(self.refresh)
        self.mark_tile = QPushButton("Mark it as…")
        self.mark_tile.setMenu(QMenu(self.mark_tile))
        self.mark_tile.menu().aboutToShow.connect(self._offer_classes)
        self.save = button("Save classifier…", self._ask_destination, "To use on other cases")
        self.apply = button("Apply one…", self._ask_classifier, "Marks here are added to it")
        self.drop = button("Drop the applied classifier", partial(classes.set_classifier, None))
        self.found = QWidget()
        measured = self.accuracy, self.where.widget, self.areas, self.meaning
        column(
            self.found,
            *measured,
            heading("Least sure: mark these next"),
            self.unsure,
            self.mark_tile,
        )
        self.controls = QWidget()
        marking = (
            self.class_list,
            row(*self.tools.values(), self.undo),
            row(self.load, self.show_map),
        )
        column(
            self.controls, *marking, self.warning, self.found, row(self.save, self.apply), self.drop
        )
        column(self, self.about, self.controls).addStretch(1)

    def refresh(self) -> None:
        """Show the session as it is now."""
        classes, marking, mapped = self._classes, self._marking, self._classes.mapped
        tool, chosen = self._review.tool, marking.chosen
        self.controls.setVisible(not marking.obstacle)
        in_use = [how.format(chosen) for own, (_, how) in _TOOLS.items() if own == tool and chosen]
        self.about.say(marking.obstacle or "".join(f"{how} Esc stops." for how in in_use) or _START)
        self.class_list.refresh()
        for own, control in self.tools.items():
            control.setChecked(tool == own)
        allow(self.undo, unless=None if self._review.history.done else "Nothing to undo.")
        self.show_map.setChecked(classes.is_shown)
        allow(self.show_map, unless=None if mapped else classes.no_classifier)
        allow(self.save, unless=classes.no_classifier)
        allow(self.apply, self.drop, unless=classes.no_applying)
        self.drop.setVisible(bool(marking.applied_classes))
        doubts = " ".join(mapped.warnings) if mapped else classes.problem
        self.warning.say(doubts, widgets.WARNING_COLOUR)
        self._show_findings()

    def _show_findings(self) -> None:
        mapped, findings = self._classes.mapped, self._classes.findings
        self.found.setVisible(bool(mapped and findings))
        self.unsure.show_tiles(findings.unsure if findings else ())
        if not (mapped and findings):
            return
        basis = f" {mapped.basis}" if self._marking.applied_classes else ""
        self.accuracy.say(findings.accuracy + basis)
        self.where.offer("where", [(areas.where, at) for at, areas in enumerate(findings.areas)])
        areas = findings.areas[self.where["where"].value or 0]
        rows = [(name, areas.in_words(name)) for name in areas.shares]
        self.areas.show_rows([("Class", "Area and share"), *rows])
        self.meaning.say(f"{about_areas(mapped)} {_IN_A_REGION}")
        allow(
            self.mark_tile, unless=None if self.unsure.currentItem() else "Click a picture first."
        )

    def _offer_classes(self) -> None:
        menu = self.mark_tile.menu()
        menu.clear()
        for name in self._marking.counts:
            action = menu.addAction(name.replace("&", "&&"))
            action.triggered.connect(lambda _=False, name=name: self._mark_tile(name))

    def _mark_tile(self, name: str) -> None:
        if self.unsure.currentRow() < 0:  # The pictures changed while the menu was open.
            return
        self._marking.wanted = name
        tile = self.unsure.tiles[self.unsure.currentRow()]
        self._marking.mark({tile.path: shapely.box(*tile.square.bounds).centroid})

    def _ask_examples(self) -> None:
        case = self._classes.case
        if (file := ask_outlines(self, "Classified annotations")) is None:
            return
        names = sorted(case.names, key=lambda name: not file.name.startswith(f"{name}."))
        name, is_chosen = names[0], True
        if len(names) > 1:
            name, is_chosen = QInputDialog.getItem(
                self, file.name, "It is of:", names, editable=False
            )
        if is_chosen:
            self._marking.import_file(file, case.entries[case.names.index(name)].path)

    def _ask_destination(self) -> None:
        if path := widgets.ask_new_file(self, "Save the classifier", "tissue", CLASSIFIER_SUFFIX):
            self._classes.save(path)

    def _ask_classifier(self) -> None:
        if path := ask_classifier(self, "Apply a classifier to this case"):
            self._classes.apply(path)
