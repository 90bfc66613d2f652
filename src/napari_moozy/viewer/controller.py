"""What a user can do to the open case. One controller serves all the panels of a window."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, QTimer, Signal
from qtpy.QtWidgets import QMessageBox

from napari_moozy.limits import MAX_SLIDES
from napari_moozy.map_kinds import EVIDENCE, evidence_target
from napari_moozy.records import Maps, Progress, SlideResult
from napari_moozy.samples.bundled import SAMPLE_CASE_ID, sample_slides
from napari_moozy.slide_files import slide_path
from napari_moozy.store.case import CaseResult, case_folder, names_a_case
from napari_moozy.store.cohort import MANIFEST as COHORT_MANIFEST
from napari_moozy.store.cohort import is_cohort_folder
from napari_moozy.viewer.background.threads import ANALYSIS, EXPORT, OPENING, SAVING, Tasks
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.canvas.pointer import Pointer
from napari_moozy.viewer.layer_handover import Adoption
from napari_moozy.viewer.session import jobs
from napari_moozy.viewer.session.cohort import CohortSession
from napari_moozy.viewer.session.entries import Entry, check_entry, open_entry, restore
from napari_moozy.viewer.session.heatmap import Painter
from napari_moozy.viewer.session.review import Reviewer
from napari_moozy.viewer.session.search import Explorer
from napari_moozy.viewer.session.state import CaseState
from napari_moozy.viewer.session.time_estimate import Pace

_CHECKS, _WARM_UP = "checks", "warm-up"


class Controller(QObject):
    changed = Signal()  # the state, or which tasks are running
    case_shown = Signal()  # another case, or a new analysis
    probe_applied = Signal()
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
        self.camera = Camera(viewer, self.canvas)
        self.explorer = Explorer(self.state, self.tasks)
        self.reviewer = Reviewer(self.state, self.tasks, self)
        self.pointer = Pointer(
            viewer,
            self.state,
            self.canvas,
            self.camera,
            self.explorer,
            self.reviewer,
            lambda text: self.said.emit(text, False),
        )
        self.cohort = CohortSession(self.state, self)
        self._layers = viewer.layers
        self._painter = Painter(self.state, self.tasks, self.canvas)
        self._adoption = Adoption(viewer.layers, self)
        self._pace = Pace()
        self._analyse_when_ready = False
        # One action changes the state several times, and the panels need follow only once.
        self._announcement = QTimer(self, singleShot=True, interval=0)
        self._announcement.timeout.connect(self.changed)

        self.state.entries_changed.connect(self._entries_changed)
        self.state.review_changed.connect(self.canvas.show_marks)
        self.state.changed.connect(self._announce)
        self.tasks.changed.connect(self._announce)
        self.tasks.failed.connect(self._failed)
        self.reviewer.said.connect(self.said)
        self._adoption.sample_opened.connect(self.open_sample)
        self._adoption.files_opened.connect(self.open)
        self._adoption.handed_over.connect(self._drop_stand_ins)
        window.installEventFilter(self)
        self.tasks.start(_WARM_UP, jobs.warm_up, lambda _: None)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close:
            return False
        self.reviewer.store()
        # A script's viewer.close() takes the layers away first, and must not be held up.
        if (event.spontaneous() or len(self._layers)) and not self._may_leave_case():
            event.ignore()
            return True
        return False

    def open(self, paths: Iterable[Path]) -> None:
        """Attach slides and feature files, or open a saved case or a cohort."""
        self.said.emit("", False)
        for path in map(slide_path, paths):
            if path.name == COHORT_MANIFEST or is_cohort_folder(path):
                self.cohort.open(path)
            elif names_a_case(path):
                self.open_case(path)
            elif len(self.state.entries) >= MAX_SLIDES:
                self.said.emit(f"A case holds at most {MAX_SLIDES} slides. Start another.", True)
            elif self.state.entry(path.resolve()) is None:
                self._inspect(Entry(path.resolve()))
            else:
                self.said.emit(f"{path.name} is already in this case.", False)
                self.canvas.show_slides()  # Its layer may have been deleted.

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
        self.reviewer.store()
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
        work = partial(
            jobs.analyse,
            list(state.entries),
            state.model,
            state.patching,
            state.review.annotations,
            state.int8,
            self._painter.paint_preview,
        )
        self.tasks.start(
            ANALYSIS, work, partial(self._analysed, state.timed_as), self.new_reporter()
        )

    def new_reporter(self) -> Progress:
        """For the run that is starting: its progress goes to the panel, with the time left."""
        pace = self._pace = Pace()
        return lambda what, done, total: self.progressed.emit(
            pace.text(what, done, total), done, total
        )

    def show_evidence(self, target: str) -> None:
        result = self.state.with_maps
        assert result is not None
        if target in result.provenance.settings.evidence:
            self.state.show_map(EVIDENCE + target)
            return
        self.said.emit("", False)
        work = partial(jobs.explain, result, self.state.model, target)
        self.tasks.start(ANALYSIS, work, partial(self._explained, target), self.new_reporter())

    def apply_probe(self, file: Path) -> None:
        assert self.state.result is not None
        self.said.emit("", False)
        work = partial(jobs.apply_probe, self.state.result, self.state.model, file)
        self.tasks.start(ANALYSIS, work, self._probed, self.new_reporter())

    def cancel(self) -> None:
        self.tasks.stop(ANALYSIS)
        self.said.emit("Cancelled. The patches done so far are kept for the next run.", False)

    def save(self, folder: Path) -> None:
        assert self.state.reviewed is not None
        named = replace(self.state.reviewed, review=self.reviewer.of_this_case())
        self.said.emit("Saving…", False)
        self.tasks.start(
            SAVING, lambda _: jobs.save(named, folder), lambda _: self._saved(named, folder)
        )

    def _may_leave_case(self) -> bool:
        self.reviewer.store()
        if not (self.state.unsaved or self.tasks.is_running(ANALYSIS)) and self.reviewer.is_stored:
            return True
        question = "The open case has an analysis or a review that is not saved. Leave it anyway?"
        return (
            QMessageBox.question(self.parent(), "MOOZY", question) == QMessageBox.StandardButton.Yes
        )

    def _start(self, entries: list[Entry], result: CaseResult | None, folder: Path | None) -> None:
        self.reviewer.store()
        self.tasks.stop_all(SAVING, EXPORT)
        self._analyse_when_ready = False
        self.said.emit("", False)
        self.state.start(entries, result, folder)
        self.reviewer.begin()
        self.case_shown.emit()

    def open_case(self, path: Path, model: str | None = None) -> None:
        """``model`` is the name or path of the one that made it, if that is known."""
        if self._may_leave_case():
            self.said.emit(f"Opening {path}…", False)
            opened = partial(self._opened, path, model, self._work())
            self.tasks.start(OPENING, lambda _: restore(case_folder(path)), opened)

    def _work(self) -> tuple[object, ...]:
        return self.state.review, self.state.unsaved, self.tasks.is_running(ANALYSIS)

    def _opened(
        self, path: Path, model: str | None, work: object, restored: tuple[CaseResult, list[Entry]]
    ) -> None:
        if work != self._work() and not self._may_leave_case():  # More was done meanwhile.
            return
        result, entries = restored
        self.state.choose(model=model or self.state.model)
        self._start(entries, result, case_folder(path).resolve())
        # Only the cards and outlines need the checks, so those wait for the pictures.
        self.tasks.start(_CHECKS, jobs.let_the_window_draw, lambda _: self.set_patching())
        self.explorer.project()
        if (name := result.provenance.model.name) != self.state.model and model is None:
            self.said.emit(
                f"This case was analysed with {name}. Check the model before you run it again.",
                False,
            )

    def _downloaded(self, path: Path) -> None:
        self._start([], None, None)
        self.open([path])

    def _inspect(self, entry: Entry) -> None:
        slide = self.state.analysed(entry.path)
        self.state.put(replace(entry, opening=True))
        work = partial(open_entry, entry, slide.source if slide else None)
        self.tasks.start(entry.path, work, self._check)

    def _check(self, entry: Entry) -> None:
        """A slide is shown first, and can be read while it is checked."""
        others = (it for it in self.state.entries if it.path != entry.path)
        if twin := next((it for it in others if it.identity == entry.identity), None):
            self.said.emit(f"{entry.path.name} is the same slide as {twin.path.name}.", False)
            self.state.remove(entry.path)
            return
        self.state.put(replace(entry, opening=not entry.problem))
        if not entry.problem:
            self.tasks.start(
                entry.path, partial(check_entry, entry, self.state.patching), self.state.put
            )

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

    def _analysed(self, model: str, result: CaseResult) -> None:
        self._pace.remember(model, [len(slide.features.grid) for slide in result.slides])
        self.state.entries = [replace(entry, changed=False) for entry in self.state.entries]
        if (earlier := self.state.result) and earlier.key == result.key and self.state.is_current:
            result = result.with_projections_of(earlier)
        self.reviewer.follow(result)
        self.state.set_result(result, unsaved=True)
        self.state.set_look(outline=False)
        self.explorer.project()
        self.case_shown.emit()

    def _explained(self, target: str, maps: Mapping[str, Maps]) -> None:
        assert self.state.result is not None
        self.state.set_result(self.state.result.with_evidence(target, maps), unsaved=True)
        self.show_evidence(target)

    def _probed(self, probed: CaseResult) -> None:
        result, maps = self.state.result, {slide.name: slide.maps for slide in probed.slides}
        assert result is not None
        slides = tuple(replace(slide, maps=maps[slide.name]) for slide in result.slides)
        added = replace(
            result, slides=slides, predictions=probed.predictions, provenance=probed.provenance
        )
        self.state.set_result(added, unsaved=True)
        newest = probed.predictions[-1]
        likeliest = max(newest.probabilities, key=newest.probabilities.__getitem__, default=None)
        if (kind := EVIDENCE + evidence_target(newest.task, likeliest)) in added.kinds:
            self.state.show_map(kind)
        self.case_shown.emit()
        self.probe_applied.emit()

    def _saved(self, saved: CaseResult, folder: Path) -> None:
        self.said.emit(f"Saved in {folder}", False)
        result = self.state.result
        if result is not None and result.embedding is saved.embedding:
            renamed = self.state.case_id.strip() not in ("", saved.case_id)
            self.state.set_saved(folder, unsaved=renamed or result.slides != saved.slides)
            self.reviewer.saved(saved.review)
            self.explorer.store_projections()

    def _announce(self) -> None:
        self._announcement.start()

    def _failed(self, message: str) -> None:
        self.said.emit(message, True)
        self._adoption.drop_stand_ins()

    def _entries_changed(self) -> None:
        self._drop_stand_ins()
        self.canvas.show_slides()
        if self._analyse_when_ready and self.state.obstacle is None:
            self._analyse_when_ready = False
            self.analyse()

    def _drop_stand_ins(self) -> None:
        is_blank = (it.opening and not (it.slide or it.grid) for it in self.state.entries)
        if not (self.tasks.is_running(OPENING) or any(is_blank)):
            self._adoption.drop_stand_ins()
