"""What a user can do to the open case. One controller serves all the panels of a window."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, QTimer, Signal
from qtpy.QtWidgets import QMessageBox

from napari_moozy.analysis.raster import Raster
from napari_moozy.limits import MAX_SLIDES
from napari_moozy.records import EVIDENCE, Maps, SlideResult
from napari_moozy.samples.bundled import SAMPLE_CASE_ID, sample_slides
from napari_moozy.slide_files import slide_path
from napari_moozy.store.case import CaseResult, case_folder, names_a_case
from napari_moozy.viewer import jobs
from napari_moozy.viewer.canvas import CaseCanvas, smooth_new_layer
from napari_moozy.viewer.entries import Entry, inspect, restore
from napari_moozy.viewer.layer_data import render_heatmaps
from napari_moozy.viewer.reader import OPENS, SAMPLE
from napari_moozy.viewer.state import CaseState
from napari_moozy.viewer.tasks import Tasks

ANALYSIS, PROJECTION, HEATMAPS, OPENING, SAVING = "analysis", "umap", "heatmaps", "open", "save"


class Controller(QObject):
    changed = Signal()  # the state, or which tasks are running
    progressed = Signal(str, int, int)
    said = Signal(str, bool)  # a message, and whether it is an error

    @classmethod
    def of(cls, viewer: Any) -> "Controller":
        """It belongs to the window, so closing a panel loses nothing."""
        viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands plugins a proxy.
        window = viewer.window._qt_window
        return window.findChild(cls) or cls(viewer, window)

    def __init__(self, viewer: Any, window: QObject) -> None:
        super().__init__(window)
        self.state = CaseState()
        self.tasks = Tasks(self)
        self.canvas = CaseCanvas(viewer, self.state)
        self._layers = viewer.layers
        self._stand_ins: list[Any] = []
        self._rendered: tuple[object, ...] = ()
        self._analyse_when_ready = False

        self.state.entries_changed.connect(self._entries_changed)
        self.state.result_changed.connect(self._render)
        self.state.display_changed.connect(self._render)
        self.state.changed.connect(self._announce)
        self.tasks.changed.connect(self.changed)
        self.tasks.failed.connect(self._failed)
        self._adoption = QTimer(self, singleShot=True, interval=0, timeout=self._adopt_layers)
        self._layers.events.inserted.connect(self._layer_inserted)
        self._layers.events.inserted.connect(smooth_new_layer)
        self._adoption.start()
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and event.spontaneous() and not self._may_leave_case():
            event.ignore()
            return True
        return False

    def open(self, paths: Iterable[Path]) -> None:
        """Attach slides and feature files, or open a saved case."""
        self.said.emit("", False)
        for path in map(slide_path, paths):
            if names_a_case(path):
                self._open_case(path)
            elif len(self.state.entries) >= MAX_SLIDES:
                self.said.emit(f"A case holds at most {MAX_SLIDES} slides. Start another.", True)
            elif self.state.entry(path.resolve()) is None:
                self._inspect(Entry(path.resolve()))
            else:
                self.said.emit(f"{path.name} is already in this case.", False)

    def new_case(self) -> bool:
        """False if the user would rather keep the open case."""
        if not self._may_leave_case():
            return False
        self._start([], None, None)
        return True

    def open_sample(self, analyse: bool = False) -> None:
        if self.new_case():
            self.state.choose(case_id=SAMPLE_CASE_ID, **({"model": "demo"} if analyse else {}))
            self.open(sample_slides())
            self._analyse_when_ready = analyse

    def open_downloaded_sample(self) -> None:
        if self._may_leave_case():
            self.said.emit("Downloading the sample…", False)
            self.tasks.start(OPENING, jobs.download_sample, self._downloaded)

    def remove(self, path: Path) -> None:
        self.tasks.stop(path)
        self.state.remove(path)

    def set_mpp(self, path: Path, mpp: float) -> None:
        if entry := self.state.entry(path):
            self._inspect(replace(entry, given_mpp=mpp))

    def set_patching(self, **choices: float) -> None:
        """Set ``magnification`` or ``tissue_sensitivity``, and plan every slide again."""
        self.state.choose(**choices)
        if "tissue_sensitivity" in choices:
            self.state.set_look(outline=True)
        for entry in [entry for entry in self.state.entries if not entry.missing]:
            self._inspect(entry)

    def relink(self, missing: Path, found: Path) -> None:
        slide = self.state.analysed(missing)
        assert slide is not None
        work = partial(jobs.relink, slide, found)
        self.tasks.start(missing, work, partial(self._relinked, missing))

    def analyse(self) -> None:
        state = self.state
        self.said.emit("", False)
        work = partial(jobs.analyse, list(state.entries), state.model, state.patching)
        self.tasks.start(ANALYSIS, work, self._analysed, self.progressed.emit)

    def show_evidence(self, target: str) -> None:
        result = self.state.with_maps
        assert result is not None
        if target in result.provenance.settings.evidence:
            self.state.show(kind=EVIDENCE + target)
            return
        self.said.emit("", False)
        work = partial(jobs.explain, result, self.state.model, target)
        self.tasks.start(ANALYSIS, work, partial(self._explained, target), self.progressed.emit)

    def cancel(self) -> None:
        self.tasks.stop(ANALYSIS)
        self.said.emit("Cancelled. The patches done so far are kept for the next run.", False)

    def save(self, folder: Path) -> None:
        result = self.state.result
        assert result is not None
        named = replace(result, case_id=self.state.case_id.strip() or result.case_id)
        self.said.emit("Saving…", False)
        self.tasks.start(
            SAVING, lambda _: jobs.save(named, folder), lambda _: self._saved(named, folder)
        )

    def _may_leave_case(self) -> bool:
        if not (self.state.unsaved or self.tasks.is_running(ANALYSIS)):
            return True
        question = "The analysis of the open case is not saved. Leave it anyway?"
        return (
            QMessageBox.question(self.parent(), "MOOZY", question) == QMessageBox.StandardButton.Yes
        )

    def _start(self, entries: list[Entry], result: CaseResult | None, folder: Path | None) -> None:
        self.tasks.stop_all(but=SAVING)
        self._analyse_when_ready = False
        self.said.emit("", False)
        self.canvas.show_heatmaps({})
        self.state.start(entries, result, folder)

    def _open_case(self, path: Path) -> None:
        if self._may_leave_case():
            self.said.emit(f"Opening {path}…", False)
            self.tasks.start(
                OPENING, lambda _: restore(case_folder(path)), partial(self._opened, path)
            )

    def _opened(self, path: Path, restored: tuple[CaseResult, list[Entry]]) -> None:
        result, entries = restored
        self._start(entries, result, case_folder(path).resolve())
        self.set_patching()
        self._project()
        if (name := result.provenance.model.name) != self.state.model:
            self.said.emit(
                f"This case was analysed with {name}. Check the model before you run it again.",
                False,
            )

    def _downloaded(self, path: Path) -> None:
        self._start([], None, None)
        self.open([path])

    def _inspect(self, entry: Entry) -> None:
        slide = self.state.analysed(entry.path)
        work = partial(inspect, entry, self.state.patching, slide.source if slide else None)
        self.state.put(replace(entry, opening=True))
        self.tasks.start(entry.path, work, self._inspected)

    def _inspected(self, entry: Entry) -> None:
        others = (it for it in self.state.entries if it.path != entry.path)
        if twin := next((it for it in others if it.identity == entry.identity), None):
            self.said.emit(f"{entry.path.name} is the same slide as {twin.path.name}.", False)
            self.state.remove(entry.path)
        else:
            self.state.put(entry)

    def _relinked(self, missing: Path, found: tuple[SlideResult, Entry]) -> None:
        (slide, entry), result = found, self.state.result
        assert result is not None
        if entry.path != missing and self.state.entry(entry.path):
            self.said.emit(f"{entry.path.name} is already in this case. Remove it first.", True)
            return
        slides = tuple(slide if it.source.path == missing else it for it in result.slides)
        self.state.set_result(replace(result, slides=slides), unsaved=True)
        self.state.put(entry, in_place_of=missing)
        self._inspect(entry)

    def _analysed(self, result: CaseResult) -> None:
        self.state.entries = [replace(entry, changed=False) for entry in self.state.entries]
        self.state.set_result(result, unsaved=True)
        self.state.set_look(outline=False)
        self._project()

    def _explained(self, target: str, maps: Mapping[str, Maps]) -> None:
        assert self.state.result is not None
        self.state.set_result(self.state.result.with_evidence(target, maps), unsaved=True)
        self.show_evidence(target)

    def _project(self) -> None:
        result = self.state.with_maps
        if result is not None and result.projection is None:
            self.tasks.start(PROJECTION, partial(jobs.project, result), self._projected)

    def _projected(self, projected: CaseResult) -> None:
        # The slides may have been reordered or relinked meanwhile.
        result = self.state.result
        assert result is not None
        names = [slide.name for slide in projected.slides]
        projection = projected.in_order([names.index(it.name) for it in result.slides]).projection
        self.state.set_result(replace(result, projection=projection), self.state.unsaved)

    def _saved(self, saved: CaseResult, folder: Path) -> None:
        self.said.emit(f"Saved in {folder}", False)
        result = self.state.result
        if result is not None and result.embedding is saved.embedding:
            renamed = self.state.case_id.strip() not in ("", saved.case_id)
            self.state.set_saved(folder, unsaved=renamed or result.slides != saved.slides)

    def _announce(self) -> None:
        self.changed.emit()

    def _failed(self, message: str) -> None:
        self.said.emit(message, True)
        self._drop_stand_ins()

    def _entries_changed(self) -> None:
        if not any(entry.opening for entry in self.state.entries):
            self._drop_stand_ins()
        self.canvas.show_slides()
        if self._analyse_when_ready and self.state.obstacle is None:
            self._analyse_when_ready = False
            self.analyse()

    def _render(self) -> None:
        """One rendering at a time, however fast a slider moves; the latest wish comes next."""
        result, display = self.state.with_maps, self.state.display
        self.canvas.restyle()
        wish = (result and result.slides, replace(display, opacity=1, visible=True))
        if result is not None and wish != self._rendered and not self.tasks.is_running(HEATMAPS):
            self._rendered = wish
            self.tasks.start(HEATMAPS, lambda _: render_heatmaps(result, display), self._show)

    def _show(self, rasters: Mapping[Path, Raster]) -> None:
        self.canvas.show_heatmaps(rasters)
        self._render()

    def _layer_inserted(self, event: Any) -> None:
        if OPENS in event.value.metadata:
            self._adoption.start()  # Later: a reader may have more layers to add.

    def _adopt_layers(self) -> None:
        """Take over what our readers opened. Their layers stand in until ours are ready."""
        layers = [layer for layer in self._layers if OPENS in layer.metadata]
        targets = dict.fromkeys(layer.metadata.pop(OPENS) for layer in layers)
        self._stand_ins += layers
        if SAMPLE in targets:
            self.open_sample()
        if paths := [Path(target) for target in targets if target != SAMPLE]:
            self.open(paths)
        if not self.tasks.is_running(OPENING) and not any(it.opening for it in self.state.entries):
            self._drop_stand_ins()

    def _drop_stand_ins(self) -> None:
        for layer in [layer for layer in self._stand_ins if layer in self._layers]:
            self._layers.remove(layer)
        self._stand_ins.clear()
