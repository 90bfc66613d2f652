"""The section of regions: the tissue's outline, areas to include or exclude, and the what-if."""

from functools import partial
from pathlib import Path

from magicgui.widgets import ComboBox
from qtpy.QtCore import QSignalBlocker, Qt, QTimer
from qtpy.QtWidgets import (
    QInputDialog,
    QListWidget,
    QListWidgetItem,
    QWidget,
)

from napari_moozy.export import what_if
from napari_moozy.heatmaps.annotations import area_in
from napari_moozy.records import Annotation, Role, WhatIf, patch_regions
from napari_moozy.viewer.panels import widgets
from napari_moozy.viewer.panels.forms import Form
from napari_moozy.viewer.panels.tissue.dialogs import ask_outlines
from napari_moozy.viewer.panels.widgets import Note, allow, button, heading, row, toggle
from napari_moozy.viewer.session.analysis import Analysis
from napari_moozy.viewer.session.case import STUDY_IS_FIXED
from napari_moozy.viewer.session.cohort import OpenCohort
from napari_moozy.viewer.session.entries import Entry
from napari_moozy.viewer.session.review import Reviewing

_KEY = Qt.ItemDataRole.UserRole
_ROLES: tuple[Role, ...] = ("include", "exclude")
_EDITS: dict[Role, str] = {"add": "Add tissue", "erase": "Erase tissue"}
_EDIT_TIP = "Correct the tissue outline, from which the patches are cut."
_IMPORT_TIP = "GeoJSON, as from QuPath, or the XML of ImageScope or ASAP"
_DRAWING = "Hold the mouse button and circle an area. Esc stops."
_ABOUT = (
    "A slide with a region to include is used only there. Regions apply to a what-if and to the "
    "next analysis. Added or erased tissue needs a new analysis."
)
_LIST_LOOK = "QListWidget::indicator:unchecked { border: 1px solid #909090; margin: 1px }"


class RegionsTab(QWidget):
    """This draws, imports and lists regions, and compares a what-if with the original."""

    def __init__(self, review: Reviewing, analysis: Analysis, cohort: OpenCohort) -> None:
        super().__init__()
        self._cohort = cohort
        self._case, self._review, self._analysis = review.case, review, analysis
        self._listed: object = None
        self.draw, self.load = {}, {}
        for role in _ROLES:
            take_tool, ask = partial(review.take_tool, role), partial(self._ask_file, role)
            self.draw[role] = toggle(f"Draw to {role}", take_tool, _DRAWING)
            self.load[role] = button(f"Import to {role}", ask, _IMPORT_TIP)
        for role, title in _EDITS.items():
            self.draw[role] = toggle(title, partial(review.take_tool, role), _EDIT_TIP)
        slot = review.outlines_dropped.connect(self._dropped)
        self.destroyed.connect(lambda: review.outlines_dropped.disconnect(slot))
        self.form = Form(target=ComboBox(label="Import onto"))
        self.regions, self.slides = _short_list(), _short_list()
        self.regions.currentRowChanged.connect(self.refresh)
        self.slides.itemChanged.connect(self._ticked)
        self.remove = button("Remove the region", self._remove)
        tip = "From the stored features. The original stays."
        self.recompute = button("Recompute", analysis.recompute, tip)
        self.show_map = toggle("Show its heatmap", self._show_map)
        self.about, self.outcome, self.stale = Note(), Note(), Note()
        self.comparison = widgets.TextTable()
        editing, drawing = (row(*map(self.draw.__getitem__, roles)) for roles in (_EDITS, _ROLES))
        adding = editing, drawing, self.form.widget, row(*self.load.values())
        asking = heading("What if"), self.slides, row(self.recompute, self.show_map)
        answer = self.stale, self.outcome, self.comparison
        parts = self.about, *adding, self.regions, self.remove, *asking, *answer
        widgets.column(self, *parts).addStretch()

    def refresh(self) -> None:
        """Show the session as it is now."""
        case, tool, what_if_map = self._case, self._review.tool, self._analysis.what_if_map
        # Regions belong to the case, so one reader's would be shown to the next.
        allow(self, unless=STUDY_IS_FIXED if case.study else None)
        ready = self._ready()
        self._fill_lists(ready)
        for role, control in self.draw.items():
            control.setChecked(tool == role)
        unready = None if ready else "Add a slide first, and let it open."
        allow(*self.draw.values(), *self.load.values(), self.form["target"].native, unless=unready)
        self.about.say(_DRAWING if tool in self.draw else _ABOUT)
        unchosen = None if self.regions.currentItem() else "Choose a region in the list."
        allow(self.remove, unless=unchosen)
        self.regions.setVisible(bool(self.regions.count()))
        self.remove.setVisible(bool(self.regions.count()))
        allow(self.slides, unless=case.no_result)
        has_choice = set(self._review.choice) - self._applied()
        no_choice = None if has_choice else "Untick a slide or draw a region first."
        allow(self.recompute, unless=case.no_result or self._analysis.busy or no_choice)
        self.show_map.setChecked(self._analysis.heatmap.style.shown == what_if_map)
        allow(self.show_map, unless=None if what_if_map else "Press Recompute first.")
        self._show_outcome()

    def _dropped(self, file: Path) -> None:
        # Not at once: the program that the file came from waits until the drop has ended.
        QTimer.singleShot(0, self, partial(self._ask_use, file))

    def _ask_use(self, file: Path) -> None:
        """Ask what a dropped file of outlines is for, and import it."""
        ready = self._ready()
        if not ready:
            self._review.status.say(f"Let its slide open first, then drop {file.name} again.")
            return
        uses = {
            f"{role.capitalize()} on {name}": (role, ready[name].path)
            # A slide that the file is named after comes first.
            for name in sorted(ready, key=lambda name: not file.name.startswith(f"{name}."))
            for role in _ROLES
        }
        question = "Use the dropped outlines to:"
        use, is_chosen = QInputDialog.getItem(self, file.name, question, [*uses], editable=False)
        if is_chosen:
            self._review.import_file(file, *uses[use])

    def _ready(self) -> dict[str, Entry]:
        """Give the slides that can take a region, by name."""
        named = zip(self._case.entries, self._case.names, strict=True)
        return {
            name: entry
            for entry, name in named
            if (entry.grid or entry.slide) and entry.fingerprint
        }

    def _applied(self) -> set[str]:
        """Give the IDs of the regions that the analysis was made with."""
        slides = self._case.result.slides if self._case.result else ()
        return {region.id for slide in slides for region in patch_regions(slide.annotations)}

    def _fill_lists(self, ready: dict[str, Entry]) -> None:
        review = self._case.review
        # All are offered, or the choice would stay with whichever slide happened to open first.
        named = zip(self._case.names, self._case.entries, strict=True)
        self.form.offer("target", [(name, str(entry.path)) for name, entry in named])
        slides = [(name, entry.fingerprint, entry.mpp) for name, entry in ready.items()]
        if self._listed == (review.annotations, review.unticked, slides):
            return
        self._listed = review.annotations, review.unticked, slides
        with QSignalBlocker(self.regions), QSignalBlocker(self.slides):
            self.regions.clear()
            # Kept, not cleared: Qt is still handling the click on one of these.
            while self.slides.count() > len(ready):
                self.slides.takeItem(len(ready))
            for index, (name, fingerprint, mpp) in enumerate(slides):
                item = self.slides.item(index) or QListWidgetItem(self.slides)
                item.setText(name)
                item.setData(_KEY, fingerprint)
                is_out = fingerprint in review.unticked
                item.setCheckState(Qt.CheckState.Unchecked if is_out else Qt.CheckState.Checked)
                for annotation in review.annotations_of(fingerprint):
                    item = QListWidgetItem(_described(annotation, name, mpp), self.regions)
                    item.setData(_KEY, annotation.id)
        for listing in (self.regions, self.slides):
            rows = min(5, max(1, listing.count()))
            listing.setFixedHeight(10 + rows * max(18, listing.sizeHintForRow(0)))

    def _show_outcome(self) -> None:
        case, result, outcome = self._case, self._case.result, self._case.review.what_if
        if (
            case.no_result
            or case.study
            or not (result and outcome and outcome.original == result.key)
        ):
            outcome = None
        self.stale.say(self._doubt(outcome), widgets.WARNING_COLOUR)
        words, rows = case.no_result or "", []
        if result and outcome:
            words = what_if.answer(result, outcome, case.names, self._cohort.place.neighbours)
            rows = what_if.comparison(result, outcome, case.names)
        self.outcome.say(words)
        self.comparison.show_rows(rows)

    def _doubt(self, outcome: WhatIf | None) -> str:
        if self._applied() - set(self._review.choice):
            return "A region of the analysis is gone. Analyse again to bring its patches back."
        is_stale = outcome is not None and outcome.choice != self._review.choice
        return "The regions or ticks have changed since this was computed." if is_stale else ""

    def _ticked(self, item: QListWidgetItem) -> None:
        self._review.tick(item.data(_KEY), item.checkState() == Qt.CheckState.Checked)

    def _remove(self) -> None:
        self._review.remove_annotation(self.regions.currentItem().data(_KEY))

    def _show_map(self, is_on: bool) -> None:
        self._analysis.heatmap.restyle(instead=self._analysis.what_if_map if is_on else None)

    def _ask_file(self, role: Role) -> None:
        if file := ask_outlines(self, f"Outlines to {role}"):
            self._review.import_file(file, role, Path(self.form["target"].value))


def _short_list() -> QListWidget:
    widget = QListWidget(textElideMode=Qt.TextElideMode.ElideMiddle, styleSheet=_LIST_LOOK)
    widget.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return widget


def _described(annotation: Annotation, slide_name: str, mpp: float | None) -> str:
    area = area_in(annotation)
    bound = "up to " if area.geom_type == "GeometryCollection" else ""  # Its parts may overlap.
    size = f"{bound}{area.area * mpp**2 / 1e6:,.2f} mm²" if mpp else ""
    words = (
        _EDITS.get(annotation.role, annotation.role.capitalize()),
        annotation.name,
        size,
        f"on {slide_name}",
    )
    return " ".join(filter(None, words))
