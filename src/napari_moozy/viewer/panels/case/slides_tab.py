"""The Slides tab: a patient's slides, the options, and the button that starts the analysis."""

from collections.abc import Callable, Iterable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QVBoxLayout, QWidget

from napari_moozy.viewer.panels.case.analysis_form import AnalysisForm
from napari_moozy.viewer.panels.case.readiness_box import ReadinessBox
from napari_moozy.viewer.panels.case.slide_card import SlideCard
from napari_moozy.viewer.panels.choices import SLIDE_FILTER
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, allow, button, column
from napari_moozy.viewer.session.analysis import Analysis
from napari_moozy.viewer.session.case import STUDY_IS_FIXED
from napari_moozy.viewer.session.readiness import Readiness
from napari_moozy.viewer.session.slides import Slides
from napari_moozy.viewer.session.time_estimate import estimate


class SlidesTab(QWidget):
    """This has a card for each attached file. The panel lays out ``analyse`` and ``outlook``."""

    def __init__(
        self,
        slides: Slides,
        analysis: Analysis,
        readiness: Readiness,
        open_paths: Callable[[Iterable[Path]], None],
    ) -> None:
        super().__init__()
        self._case, self._slides, self._analysis = slides.case, slides, analysis
        self.cards: dict[Path, SlideCard] = {}
        self.hint = Note("Drop one patient's slides here.")
        self.add = button("Add slides…", lambda: open_paths(self._ask_slides()))
        self.form = AnalysisForm(slides, analysis)
        self.readiness = ReadinessBox(readiness, slides, analysis)
        self.analyse = button("Analyse case", analysis.start)
        self.analyse.setStyleSheet("font-weight: bold; padding: 6px")
        self.outlook, self.warnings = Note(), Note()
        self._card_list = QVBoxLayout(spacing=4)
        choices = self.form, self.readiness
        column(self, self.hint, self._card_list, self.add, *choices, self.warnings).addStretch()

    def showEvent(self, event: object) -> None:
        """Have the slides checked, which a list's cases put off until their cards are seen."""
        self._slides.is_in_sight = True

    def hideEvent(self, event: object) -> None:
        """Let the next case's checks wait again."""
        self._slides.is_in_sight = False

    def refresh(self) -> None:
        """Show the session as it is now."""
        case, busy, obstacle = self._case, self._analysis.busy, self._analysis.obstacle
        self.hint.setVisible(not case.entries)
        kept = {entry.path: self._slides.kept_patches(entry) for entry in case.entries}
        self._refresh_cards(kept)
        self.form.refresh(busy)
        for part in (self.add, self.form, self.readiness):  # A study's cases stay as they are.
            part.setVisible(case.study is None)
        allow(self.analyse, unless=obstacle or busy)
        can_complete = self._analysis.can_complete
        self.analyse.setText("Complete the analysis" if can_complete else "Analyse case")
        outlook = ""
        if case.entries and not (busy or case.is_current or case.study):
            to_encode = sum(kept[entry.path] for entry in case.entries if entry.slide)
            time = estimate(case.options, to_encode, list(kept.values()))
            minutes = self._analysis.time_budget_minutes
            if to_encode and minutes and self._analysis.may_sample:
                time += f" After {minutes} min, a sample is kept."
            outlook = obstacle or f"{sum(kept.values()):,} patches to analyse. {time}"
        self.outlook.say(outlook)
        self.warnings.say("\n".join(self._case_warnings()), WARNING_COLOUR)

    def _refresh_cards(self, kept: dict[Path, int]) -> None:
        case = self._case
        for path in self.cards.keys() - kept.keys():
            card = self.cards.pop(path)
            card.hide()
            card.deleteLater()
        shares = case.result.slide_shares if case.result and case.is_current else None
        for index, (entry, name) in enumerate(zip(case.entries, case.names, strict=True)):
            if entry.path not in self.cards:
                self.cards[entry.path] = SlideCard(self._slides, entry.path)
            card = self.cards[entry.path]
            if self._card_list.indexOf(card) != index:
                self._card_list.removeWidget(card)
                self._card_list.insertWidget(index, card)
            card.show_entry(
                entry, name, kept[entry.path], None if shares is None else shares[index]
            )
            is_in_study = case.study and not entry.missing
            allow(card, unless=STUDY_IS_FIXED if is_in_study else None)
            allow(card.up, unless=None if index else "It is the first slide.")
            allow(card.down, unless=None if index < len(kept) - 1 else "It is the last slide.")

    def _case_warnings(self) -> list[str]:
        """Give the result's warnings that neither a card nor the legend already shows."""
        result = self._case.result
        if result is None or not self._case.entries:
            return []
        if self._case.no_result:
            return [self._case.no_result]
        shown_elsewhere = result.provenance.model.warning, self._case.warning
        warnings = [text for text in result.case_warnings if text not in shown_elsewhere]
        if self._case.blinds.model:
            warnings = [text for text in warnings if result.provenance.model.name not in text]
        on_cards = {entry.path: entry.warnings for entry in self._case.entries}
        for slide in result.slides:
            shown = on_cards[slide.source.path]
            unseen = (text for text in slide.features.warnings if text not in shown)
            warnings += [f"{slide.name}: {text}" for text in unseen]
        return warnings

    def _ask_slides(self) -> Iterable[Path]:
        files, _ = QFileDialog.getOpenFileNames(self, "Add a patient's slides", filter=SLIDE_FILTER)
        return map(Path, files)
