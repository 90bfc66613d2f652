"""The open cohort: its map, where the open case stands in it, and the evaluation of a probe."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from psygnal import Signal

from napari_moozy.cohort.map import CohortMap, Colouring, colouring, lay_out
from napari_moozy.cohort.similar_cases import CaseIndex
from napari_moozy.cohort.tissue_areas import measure_cohort
from napari_moozy.errors import MoozyError
from napari_moozy.options import LESS_EXACT, AnalysisOptions
from napari_moozy.pipeline.registry import SAMPLE_MODEL
from napari_moozy.records import Floats, Neighbours, Progress
from napari_moozy.store.case import CaseResult
from napari_moozy.store.classifier import load_classifier
from napari_moozy.store.cohort import load_cohort
from napari_moozy.store.files.user_folders import cache_folder
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.background.worker.call import WorkerCall
from napari_moozy.viewer.background.worker.standby import FOR_MODELS, FOR_UMAP
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.events import BUSY, OPENING, RUN, Evented, Status

_USE_CASES = "napari_moozy.viewer.background.worker.use_cases"
MAP, _PLACING = "map", "placing"
_MOST_REMARKS = 8
_UNLIKE = "This case cannot be compared with the cohort's."


@dataclass(frozen=True, eq=False)
class PlaceInCohort:
    """This holds the open case's most similar cases and its points on the map, or why not."""

    neighbours: Neighbours | None = None
    xy: tuple[Floats, ...] = ()  # of the case, or of its slides
    absence: str = ""


class Evaluated(NamedTuple):
    """This is all that an evaluation gave."""

    pickled: bytes  # The study itself would have the window import pandas and scikit-learn.
    task: str
    headline: str
    warnings: list[str]
    text: str
    plots_png: bytes


@dataclass(eq=False)
class OpenCohort(Evented):
    """This part has jobs and a status of its own, so that a cohort runs on as cases change."""

    case: OpenCase
    jobs: Jobs
    status: Status = field(default_factory=Status)
    index: CaseIndex | None = None
    of_slides: bool = False  # The map has a point for each slide, not for each case.
    method: str = "PCA"
    column: str | None = None  # that colours the points
    map: CohortMap | None = None
    colouring: Colouring | None = None
    place: PlaceInCohort = field(default_factory=PlaceInCohort)
    evaluated: Evaluated | None = None
    _placed_for: object = None

    measured = Signal()  # Its cases have been given a tissue classifier.

    def __post_init__(self) -> None:
        self.jobs.failed.connect(self.status.fail)
        self.case.events.connect(self._place)

    @property
    def busy(self) -> str | None:
        """This tells the user to wait, while the cohort is analysed or evaluated."""
        return BUSY if self.jobs.is_running(RUN) else None

    @property
    def columns(self) -> list[str]:
        """These are the columns of labels in the cohort's table."""
        return self.index.cohort.columns if self.index else []

    @property
    def no_labels(self) -> str | None:
        """This says why there is no column of labels, if that is so."""
        if self.index is None:
            return "Open a cohort first."
        return None if self.columns else "The cohort's table has no labels."

    def open(self, folder: Path) -> None:
        """Open a cohort folder, or its ``cohort.json``."""
        self.jobs.start(OPENING, lambda _: CaseIndex(load_cohort(folder.resolve())), self._opened)

    def make(self, table: Path, slides: Path, folder: Path) -> None:
        """Analyse a table's cases with the case's options, or carry a cohort on with its own."""
        options = self.case.options
        if options.precision in LESS_EXACT:  # That tick outlasts a start, and is out of sight.
            options = replace(options, precision="auto")
        self._make(table, slides, folder, options)

    def make_sample(self) -> None:
        """Draw and analyse the synthetic cohort, in the cache."""
        folder = cache_folder() / "sample-cohort-1"
        self._make(None, folder, folder / "cohort", AnalysisOptions(SAMPLE_MODEL))

    def apply_classifier(self, path: Path) -> None:
        """Measure a saved classifier's tissue classes in every case, as new columns."""
        assert self.index is not None
        folder = self.index.cohort.folder

        def work(progress: Progress) -> list[str]:
            remarks = ["The areas of the tissue classes are now columns."]
            measure_cohort(folder, load_classifier(path), str(path), remarks.append, progress)
            return remarks

        def done(remarks: list[str]) -> None:
            self._made(folder, remarks)
            self.measured.emit()

        self.jobs.start(RUN, work, done, self.status.begin_run())

    def cancel(self) -> None:
        """Stop the run."""
        self.jobs.stop(RUN)
        self.status.say("Cancelled. The cases that are done are kept.")

    def show_map(self, of_slides: bool, method: str, column: str | None) -> None:
        """Lay the cohort out and colour it. A layout that is already shown is kept."""
        self.of_slides, self.method, self.column = of_slides, method, column
        if self.index is None:
            return
        cohort, shown = self.index.cohort, self.map

        def work(progress: Progress) -> tuple[CohortMap, Colouring]:
            def project(vectors: Floats) -> Floats:
                function = "napari_moozy.heatmaps.projection:project_cohort"
                standby = FOR_UMAP if method == "UMAP" else FOR_MODELS
                return WorkerCall(function, vectors, method, standby=standby)(progress)

            colours = colouring(cohort, of_slides, column)
            if shown and (shown.of_slides, shown.method) == (of_slides, method):
                return shown, colours
            return lay_out(cohort, of_slides, method, project), colours

        self.status.drop_error()
        self.jobs.start(MAP, work, self._mapped)

    def evaluate(self, **keywords: Any) -> None:
        """Test a probe, with the keywords of ``evaluate``."""
        self.evaluated = None
        self._on_cohort("evaluate_cohort", self._take_evaluation, **keywords)

    def write_evaluation(self, what: str, path: Path) -> None:
        """Write the evaluation's "report", "predictions", "figures" or "probe"."""
        assert self.evaluated is not None
        call = WorkerCall(f"{_USE_CASES}:write_evaluation", self.evaluated.pickled, what, path)
        self.jobs.start(RUN, call, self.status.say, self.status.begin_run())

    def predict(self, probe: Path, path: Path) -> None:
        """Apply a saved probe to every case, and write the predictions."""
        self._on_cohort("predict_cohort", self.status.say, probe=probe, path=path)

    def export(self, path: Path) -> None:
        """Write a row for each case, as CSV or as AnnData by the file's ending."""
        self._on_cohort("export_cohort", self.status.say, path=path)

    def write_map(self, folder: Path) -> None:
        """Write the map that is shown as vector figures, with its points."""
        shown = {"method": self.method, "label": self.column, "of_slides": self.of_slides}
        self._on_cohort("write_cohort_map", self.status.say, figures=folder, **shown)

    def _on_cohort(self, use_case: str, done: Callable[[Any], object], **keywords: Any) -> None:
        assert self.index is not None
        call = WorkerCall(f"{_USE_CASES}:{use_case}", self.index.cohort.folder, **keywords)
        self.jobs.start(RUN, call, done, self.status.begin_run())

    def _make(self, table: Path | None, slides: Path, folder: Path, how: AnalysisOptions) -> None:
        call = WorkerCall(f"{_USE_CASES}:make_cohort", table, slides, folder, how)
        self.jobs.start(RUN, call, partial(self._made, folder), self.status.begin_run())

    def _made(self, folder: Path, remarks: list[str]) -> None:
        more = f" And {len(remarks) - _MOST_REMARKS:,} more." * (len(remarks) > _MOST_REMARKS)
        self.status.say(" ".join(remarks[:_MOST_REMARKS]) + more)
        self.open(folder)

    def _opened(self, index: CaseIndex) -> None:
        self.jobs.stop(RUN)
        self.map = self.colouring = self.evaluated = None
        self.index = index
        column = self.column if self.column in self.columns else next(iter(self.columns), None)
        self.show_map(self.of_slides, self.method, column)
        self._place()

    def _mapped(self, mapped: tuple[CohortMap, Colouring]) -> None:
        self.map, self.colouring = mapped
        self._place()

    def _take_evaluation(self, outcome: tuple[bytes, str, str, list[str], str, bytes]) -> None:
        self.evaluated = Evaluated(*outcome)

    def _place(self) -> None:
        if self.index is None:
            return
        result = None if self.case.no_result else self.case.reviewed
        hides_model = self.case.blinds.model
        shown = self.index, self.map, self.column, hides_model
        wanted = *shown, result and result.key, self.case.name
        if wanted == self._placed_for:
            return
        self._placed_for = wanted
        self.jobs.stop(_PLACING)
        if result is None:
            self.place = PlaceInCohort(absence="Open or analyse a case to find its like.")
        else:
            self.place = PlaceInCohort()
            work = partial(_place_of, result, self.index, self.map, self.column, hides_model)
            self.jobs.start(_PLACING, lambda _: work(), partial(setattr, self, "place"))


def _place_of(
    result: CaseResult,
    index: CaseIndex,
    laid_out: CohortMap | None,
    column: str | None,
    hides_model: bool,
) -> PlaceInCohort:
    try:
        neighbours = index.nearest(result, column)
    except MoozyError as error:
        return PlaceInCohort(absence=_UNLIKE if hides_model else str(error))
    return PlaceInCohort(neighbours, laid_out.points_of(result) if laid_out else ())
