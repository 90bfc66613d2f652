"""A patient's slides, the model, and the button that starts the analysis."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QVBoxLayout, QWidget

from napari_moozy.slide_files import FEATURE_SUFFIXES, SLIDE_SUFFIXES
from napari_moozy.viewer.background.threads import ANALYSIS
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.case.model_chooser import ModelChooser
from napari_moozy.viewer.panels.case.slide_card import SlideCard
from napari_moozy.viewer.panels.case.tissue_controls import TissueControls
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, allow, button, heading
from napari_moozy.viewer.session.time_estimate import estimate

_PATTERNS = " ".join(f"*{suffix}" for suffix in (*SLIDE_SUFFIXES, *FEATURE_SUFFIXES))
_ZARR_FILES = "zarr.json .zattrs"


class SlidesTab(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, self._state = controller, controller.state
        self.cards: dict[Path, SlideCard] = {}
        self.hint = Note("Drop one patient's slides here, or try File > Open Sample > MOOZY.")
        self.add = button("Add slides…", self._ask_slides)
        self.tissue = TissueControls(controller)
        self.model = ModelChooser(controller)
        self.analyse = button("Analyse case", controller.analyse)
        self.analyse.setStyleSheet("font-weight: bold; padding: 6px")
        self.outlook, self.warnings = Note(), Note()
        self._card_list = QVBoxLayout(spacing=4)

        layout = QVBoxLayout(self, spacing=5)
        layout.addWidget(self.hint)
        layout.addLayout(self._card_list)
        for widget in (self.add, self.tissue, heading("Model"), self.model, self.warnings):
            layout.addWidget(widget)
        layout.addStretch()

    def refresh(self) -> None:
        state = self._state
        busy = (
            "Wait for the run, or cancel it."
            if self._controller.tasks.is_running(ANALYSIS)
            else None
        )
        self.hint.setVisible(not state.entries)
        kept = {entry.path: state.kept_patches(entry) for entry in state.entries}
        self._refresh_cards(kept)
        self.tissue.refresh()
        self.model.refresh()
        allow(self.model, busy)
        allow(self.analyse, state.obstacle or busy)
        outlook = ""
        if state.entries and not (busy or state.is_current):
            to_encode = sum(kept[entry.path] for entry in state.entries if entry.slide)
            time = estimate(state.timed_as, to_encode, list(kept.values()))
            outlook = state.obstacle or f"{sum(kept.values()):,} patches to analyse. {time}"
        self.outlook.say(outlook)
        self.warnings.say("\n".join(self._case_warnings()), WARNING_COLOUR)

    def _refresh_cards(self, kept: dict[Path, int]) -> None:
        state = self._state
        for path in [path for path in self.cards if state.entry(path) is None]:
            card = self.cards.pop(path)
            card.hide()
            card.deleteLater()
        shares = state.result.slide_shares if state.result and state.is_current else None
        for index, (entry, name) in enumerate(zip(state.entries, state.names, strict=True)):
            if entry.path not in self.cards:
                self.cards[entry.path] = SlideCard(self._controller, entry.path)
            card = self.cards[entry.path]
            if self._card_list.indexOf(card) != index:
                self._card_list.removeWidget(card)
                self._card_list.insertWidget(index, card)
            card.show_entry(
                entry, name, kept[entry.path], None if shares is None else shares[index]
            )
            allow(card.up, None if index else "It is the first slide.")
            allow(card.down, None if index < len(state.entries) - 1 else "It is the last slide.")

    def _case_warnings(self) -> list[str]:
        """Those that neither a card nor the legend already shows."""
        result = self._state.result
        if result is None or not self._state.entries:
            return []
        if not self._state.is_current:
            return [self._state.no_result or ""]
        shown = [text for entry in self._state.entries for text in entry.warnings]
        shown += filter(None, [result.provenance.model.caveat])
        return [text for text in result.warnings if not any(each in text for each in shown)]

    def _ask_slides(self) -> None:
        kinds = f"Slides and feature files ({_PATTERNS} {_ZARR_FILES});;All files (*)"
        files, _ = QFileDialog.getOpenFileNames(self, "Add a patient's slides", filter=kinds)
        self._controller.open(map(Path, files))
