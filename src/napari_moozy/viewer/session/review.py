"""Verdicts, notes, regions and what-if. Each change goes to the case's folder as it is made."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import shapely
from qtpy.QtCore import QObject, QTimer, Signal

from napari_moozy.errors import MoozyError
from napari_moozy.map_kinds import WHAT_IF
from napari_moozy.pipeline.annotations import import_annotations, new_annotation
from napari_moozy.records import Annotation, Maps, Progress, Role, Square, WhatIf
from napari_moozy.store.case import CaseResult
from napari_moozy.store.destination import require_still_there
from napari_moozy.store.review import Review, read_review, save_review
from napari_moozy.viewer.background.threads import ANALYSIS, Tasks
from napari_moozy.viewer.session import jobs
from napari_moozy.viewer.session.state import CaseState

_TYPING_PAUSE_MS = 400


class Reviewer(QObject):
    said = Signal(str, bool)  # a message, and whether it is an error

    def __init__(self, state: CaseState, tasks: Tasks, parent: QObject) -> None:
        super().__init__(parent)
        self._state, self._tasks = state, tasks
        self._stored: tuple[Path | None, Review] = None, Review()
        self._pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS, timeout=self.store)

    @property
    def is_stored(self) -> bool:
        return self._state.review == self._stored[1]

    def begin(self) -> None:
        """For a case that was just opened or started."""
        self._stored = self._state.folder, self._state.review

    def of_this_case(self) -> Review:
        """Without what is about slides that have left, which may be another patient's."""
        state, result = self._state, self._state.result
        analysed = [slide.source.fingerprint for slide in result.slides] if result else []
        review = state.review.only({*analysed, *(entry.fingerprint for entry in state.entries)})
        is_own = review.what_if and result and review.what_if.original == result.key
        return review if is_own else replace(review, what_if=None)

    def follow(self, result: CaseResult) -> None:
        """A new analysis that shares no slide with the last is another case."""
        state, slides = self._state, {slide.source.fingerprint for slide in result.slides}
        if state.result and not slides & {it.source.fingerprint for it in state.result.slides}:
            self.store()
            if state.folder is not None:
                state.folder, state.case_id = None, ""
            state.set_review(replace(state.review.only(slides), what_if=None))

    def saved(self, review: Review) -> None:
        """The case was saved with this review, unless its folder already had one."""
        if (folder := self._state.folder) is not None and folder != self._stored[0]:
            self._state.set_review(self.of_this_case())
            with suppress(MoozyError):  # Storing reports it.
                known = (it for it in (review, self._stored[1]) if it == read_review(folder))
                self._stored = folder, next(known, Review())
        self.store()

    def store(self) -> None:
        """On the GUI thread: the file is tiny, and nothing can then close before it is written."""
        self._pause.stop()
        state, (folder, before) = self._state, self._stored
        if (
            state.folder is None
            or state.result is None
            or (state.folder == folder and self.is_stored)
        ):
            return
        try:
            require_still_there(state.folder, [it.source.fingerprint for it in state.result.slides])
            before = before if state.folder == folder else Review()
            self._stored = state.folder, save_review(state.folder, before, state.review)
        except MoozyError as error:
            self.said.emit(f"The review is not saved. {error}", True)
        else:
            state.set_review(self._stored[1])

    def mark(self, slide: str, square: Square, **changes: Any) -> None:
        """Set the ``verdict`` or the ``note``."""
        review = self._state.review
        self._state.set_review(review.with_mark(replace(review.mark_at(slide, square), **changes)))
        if "note" in changes:
            self._pause.start()
        else:
            self.store()

    def draw(self, role: Role, areas: Mapping[Path, shapely.Geometry]) -> None:
        entries = [entry for entry in self._state.entries if entry.path in areas]
        if not entries or not all(entry.fingerprint for entry in entries):
            self.said.emit("Draw a closed outline over a slide that has finished opening.", False)
            return
        self._add(
            [new_annotation(it.fingerprint or "", role, "", areas[it.path]) for it in entries]
        )

    def import_file(self, file: Path, role: Role, path: Path) -> None:
        entry = self._state.entry(path)
        if entry is None or entry.fingerprint is None or entry.grid is None:
            self.said.emit(f"Let {path.name} finish opening first.", False)
            return
        work = partial(import_annotations, file, role, entry.fingerprint, entry.slide, entry.grid)
        self.said.emit("", False)
        self._tasks.start(file, lambda _: work(), self._imported)

    def remove_region(self, annotation_id: str) -> None:
        self._change(
            annotations=tuple(it for it in self._state.review.annotations if it.id != annotation_id)
        )

    def tick(self, slide: str, is_ticked: bool) -> None:
        others = tuple(it for it in self._state.review.unticked if it != slide)
        self._change(unticked=others if is_ticked else (*others, slide))

    def recompute(self, progress: Progress) -> None:
        state = self._state
        assert state.result is not None
        self.said.emit("", False)
        work = partial(jobs.what_if, state.result, state.review, state.model)
        self._tasks.start(ANALYSIS, work, self._recomputed, progress)

    def _imported(self, imported: tuple[list[Annotation], list[str]]) -> None:
        annotations, changes = imported
        self._add(annotations)
        self.said.emit(" ".join([f"Imported {len(annotations)} region(s).", *changes]), False)

    def _add(self, annotations: list[Annotation]) -> None:
        by_id = {
            annotation.id: annotation
            for annotation in (*self._state.review.annotations, *annotations)
        }
        self._change(annotations=tuple(by_id.values()))

    def _recomputed(self, computed: tuple[WhatIf, dict[str, Maps]]) -> None:
        outcome, maps = computed
        self._change(what_if=outcome)
        if outcome.shares:
            self._state.derive(
                WHAT_IF, {name: next(iter(own.values())) for name, own in maps.items()}
            )

    def _change(self, **changes: Any) -> None:
        self._state.set_review(replace(self._state.review, **changes))
        self.store()
