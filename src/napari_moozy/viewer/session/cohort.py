"""The open cohort, and where the open case stands in it."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_moozy.cohort.similar_cases import CaseIndex
from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import Floats, Neighbours, Progress
from napari_moozy.store.cache import cache_folder
from napari_moozy.store.case import CaseResult
from napari_moozy.viewer.background.process import in_process
from napari_moozy.viewer.background.threads import OPENING, Tasks
from napari_moozy.viewer.session import cohort_jobs
from napari_moozy.viewer.session.cohort_jobs import CohortMap, Colouring
from napari_moozy.viewer.session.state import CaseState
from napari_moozy.viewer.session.time_estimate import Pace

RUN, MAP, _PLACING = "run", "map", "placing"
METHODS = ("PCA", "UMAP", "t-SNE")
_MOST_SAID = 3


class CohortSession(QObject):
    changed = Signal()
    opened = Signal()
    progressed = Signal(str, int, int)
    said = Signal(str, bool)  # a message, and whether it is an error

    def __init__(self, state: CaseState, parent: QObject) -> None:
        super().__init__(parent)
        self._state, self.tasks = state, Tasks(self)
        self.index: CaseIndex | None = None
        self.of_slides, self.method = False, METHODS[0]
        self.column: str | None = None
        self.map: CohortMap | None = None
        self.colouring: Colouring | None = None
        self.neighbours: Neighbours | None = None
        self.own_xy: list[Floats] = []  # of the open case, or of its slides
        self.no_neighbours = ""
        self._placed_for: tuple[object, ...] = ()
        self.tasks.changed.connect(self.changed)
        self.tasks.failed.connect(self._failed)
        state.changed.connect(self._place)

    def open(self, folder: Path) -> None:
        self.tasks.start(OPENING, partial(cohort_jobs.open_cohort, folder), self._opened)

    def make(self, table: Path, slides: Path, folder: Path) -> None:
        """With the model and the patches that the Case panel is set to."""
        self._make(table, slides, folder, self._state.model, self._state.patching)

    def make_sample(self) -> None:
        folder = cache_folder() / "sample-cohort-1"
        self._make(None, folder, folder / "cohort", "demo", AnalysisOptions())

    def choose(self, **choices: object) -> None:
        """Set ``of_slides``, ``method`` or ``column``."""
        for name, value in choices.items():
            setattr(self, name, value)
        if self.index is None:
            return
        cohort, of_slides, method, column = (
            self.index.cohort,
            self.of_slides,
            self.method,
            self.column,
        )
        kept = (
            self.map
            if self.map and (self.map.of_slides, self.map.method) == (of_slides, method)
            else None
        )

        def work(progress: Progress) -> tuple[CohortMap, Colouring]:
            laid_out = kept or cohort_jobs.lay_out(cohort, of_slides, method, progress)
            return laid_out, cohort_jobs.colouring(cohort, of_slides, column)

        self.tasks.start(MAP, work, self._mapped)

    def reporter(self) -> Progress:
        self.said.emit("", False)
        pace = Pace()
        return lambda what, done, total: self.progressed.emit(
            pace.text(what, done, total), done, total
        )

    def _make(
        self, table: Path | None, slides: Path, folder: Path, model: str, patching: AnalysisOptions
    ) -> None:
        job = partial(cohort_jobs.make_cohort, table, slides, folder, model, patching)
        self.tasks.start(
            RUN, partial(in_process, job), partial(self._made, folder), self.reporter()
        )

    def _made(self, folder: Path, said: list[str]) -> None:
        self.said.emit(" ".join(said[:_MOST_SAID]), False)
        self.open(folder)

    def _opened(self, index: CaseIndex) -> None:
        self.tasks.stop(RUN)
        self.index, self.map, self.colouring = index, None, None
        self.choose(column=next(iter(index.cohort.columns), None))
        self._place()
        self.opened.emit()

    def _mapped(self, mapped: tuple[CohortMap, Colouring]) -> None:
        self.map, self.colouring = mapped
        self._place()

    def _failed(self, message: str) -> None:
        self.said.emit(message, True)

    def _place(self) -> None:
        state = self._state
        result = None if state.no_result else state.reviewed
        wanted = self.index, self.map, self.column, result and result.key, state.name
        if self.index is None or wanted == self._placed_for:
            return
        self._placed_for, self.neighbours, self.own_xy = wanted, None, []
        self.no_neighbours = "" if result else "Open or analyse a case to find its like."
        self.tasks.stop(_PLACING)
        if result is not None:
            work = partial(_placed, self.index, self.map, self.column, result)
            self.tasks.start(_PLACING, lambda _: work(), self._show_place)
        self.changed.emit()

    def _show_place(self, placed: tuple[Neighbours | None, list[Floats], str]) -> None:
        self.neighbours, self.own_xy, self.no_neighbours = placed


def _placed(
    index: CaseIndex, laid_out: CohortMap | None, column: str | None, result: CaseResult
) -> tuple[Neighbours | None, list[Floats], str]:
    from napari_moozy.heatmaps.projection import place_among

    try:
        neighbours = index.nearest(result, column)
    except MoozyError as error:
        return None, [], str(error)
    if laid_out is None:
        return neighbours, [], ""
    own = [it.embedding for it in result.slides] if laid_out.of_slides else [result.embedding]
    return neighbours, [place_among(laid_out.embeddings, laid_out.xy, it) for it in own], ""
