"""Run the model on the open case: the analysis, evidence maps, probes and checks."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from psygnal import Signal

from napari_moozy.map_kinds import EVIDENCE, WHAT_IF, evidence_target
from napari_moozy.options import AnalysisOptions
from napari_moozy.progress import EncodingStep
from napari_moozy.records import Maps, Preview, Progress, WhatIf
from napari_moozy.store.case import CaseResult
from napari_moozy.store.reviews.deletion import DeletionTest
from napari_moozy.viewer.background.saving import is_in_cohort
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.background.worker.call import WorkerCall
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.events import BUSY, RUN, Evented, Status
from napari_moozy.viewer.session.heatmap import Heatmap
from napari_moozy.viewer.session.overlay import DerivedMap, PreviewOverlay
from napari_moozy.viewer.session.review import Reviewing
from napari_moozy.viewer.session.time_estimate import TimedRun

# A cancelled analysis saves its patches as it stops, and the next must wait to find them.
_ONE_ANALYSIS = threading.Lock()


@dataclass(eq=False)
class Analysis(Evented):
    """This part runs the model in the worker process, one run at a time."""

    case: OpenCase
    jobs: Jobs
    status: Status
    heatmap: Heatmap
    review: Reviewing
    starts_when_ready: bool = False  # as soon as the attached slides have been checked
    held: str | None = None  # why it is not for this part to analyse the open case
    time_budget_minutes: int = 0  # after which an analysis keeps its sample; 0 for none
    can_finish_now: bool = False  # Patches are being encoded.
    _is_told_to_finish: bool = False

    finished = Signal()  # A new analysis has become the case's result.
    probe_applied = Signal()

    def __post_init__(self) -> None:
        self.jobs.changed.connect(self._jobs_changed)

    @property
    def busy(self) -> str | None:
        """This tells the user to wait, while the model runs."""
        return BUSY if self.jobs.is_running(RUN) else None

    @property
    def obstacle(self) -> str | None:
        """This says why the case cannot be analysed yet, if that is so."""
        if self.held:
            return self.held
        for entry in self.case.entries:
            if entry.opening:
                return f"Opening {entry.path.name}…"
            if entry.grid is None or entry.problem:
                return f"{entry.path.name} cannot be analysed yet. Its card says why."
        return None if self.case.entries else "Attach at least one slide."

    @property
    def may_sample(self) -> bool:
        """A run may be finished early. A cohort's cases must keep to its own budget."""
        folder = self.case.folder
        return folder is None or not is_in_cohort(folder)

    @property
    def can_complete(self) -> bool:
        """The result is of a sample, and another run would encode the rest."""
        result = self.case.result
        return bool(result and result.sampling) and self.case.is_current and self.may_sample

    @property
    def what_if_map(self) -> str | None:
        """This names the heatmap of the latest what-if, if one was computed."""
        return next((name for name in self.heatmap.derived if name.startswith(WHAT_IF)), None)

    def start(self) -> None:
        """Analyse the attached files with the case's options and regions."""
        entries, options = self.case.entries, self.case.options
        started, self._is_told_to_finish = time.monotonic(), False

        may_sample = self.may_sample
        is_timed = may_sample and not self.can_complete

        def should_finish() -> bool:
            is_late = 0 < 60 * self.time_budget_minutes < time.monotonic() - started
            return self._is_told_to_finish or (is_timed and is_late)

        call = WorkerCall(
            "napari_moozy.pipeline.analyze:analyze_case",
            [entry.path for entry in entries],
            mpp={str(entry.path): entry.given_mpp for entry in entries if entry.given_mpp},
            patches={str(entry.path): entry.patches for entry in entries if entry.patches},
            drawn=self.case.review.annotations,
            callbacks={"on_preview": self._previewed, "should_finish": should_finish},
            **asdict(options.on_cpu_if_int8()),
        )

        def work(progress: Progress) -> CaseResult:
            with _ONE_ANALYSIS:
                return call(progress)

        clock = TimedRun()
        show_progress = self.status.begin_run(clock)

        def on_progress(what: str, done: int, total: int) -> None:
            is_encoding = isinstance(what, EncodingStep)
            self.can_finish_now = may_sample and is_encoding and not self._is_told_to_finish
            if is_encoding and self._is_told_to_finish:  # The count is still of the whole run.
                what, done, total = "Finishing the sample", 0, 0
            show_progress(what, done, total)

        self.jobs.start(RUN, work, partial(self._analysed, options, clock), on_progress)

    def finish_now(self) -> None:
        """Have the analysis stop encoding, and keep the even sample that is done as its result."""
        self._is_told_to_finish, self.can_finish_now = True, False

    def cancel(self) -> None:
        """Stop the run."""
        self.jobs.stop(RUN)
        self.status.say("Cancelled. The patches done so far are kept for the next run.")

    def show_evidence(self, target: str) -> None:
        """Show the map for and against a prediction, computing it if need be."""
        assert self.case.result is not None
        if target in self.case.result.provenance.settings.evidence:
            self.heatmap.show_map(EVIDENCE + target)
        else:
            on_done = partial(self._explained, target)
            self._rerun("napari_moozy.pipeline.recompute:evidence_maps", on_done, target=target)

    def apply_probe(self, file: Path) -> None:
        """Add a saved probe's prediction, and show its evidence."""
        self._rerun(
            "napari_moozy.viewer.background.worker.use_cases:apply_probe", self._probed, file=file
        )

    def recompute(self) -> None:
        """Find what the case would be under the review's regions and ticks."""
        function = "napari_moozy.pipeline.recompute:what_if"
        self._rerun(function, self._recomputed, review=self.case.review)

    def test_deletion(self) -> None:
        """Find whether the chosen map's top patches matter more than random ones."""
        function = "napari_moozy.pipeline.deletion:deletion_test"
        self._rerun(function, self._tested, kind=self.heatmap.style.kind)

    def _tested(self, test: DeletionTest) -> None:
        self.review.edit(lambda review: review.with_deletion_test(test))

    def _rerun(self, function: str, on_done: Callable[[Any], None], **keywords: Any) -> None:
        """Run the model again on the result's stored features."""
        assert self.case.result is not None
        result = replace(self.case.result, pictures={})
        call = WorkerCall(function, result, model_name=self.case.options.model, **keywords)
        self.jobs.start(RUN, call, on_done, self.status.begin_run())

    def _jobs_changed(self) -> None:
        if not self.busy:
            self.heatmap.preview, self.can_finish_now = None, False
        if self.starts_when_ready and self.obstacle is None:
            self.starts_when_ready = False
            self.start()

    def _previewed(self, preview: Preview) -> None:
        """Rasterise a preview in the job's own thread, and then show it."""
        self.jobs.on_main_thread(partial(setattr, self.heatmap, "preview", PreviewOverlay(preview)))

    def _analysed(self, options: AnalysisOptions, clock: TimedRun, result: CaseResult) -> None:
        case, earlier = self.case, self.case.result
        clock.remember(options, [len(slide.features.grid) for slide in result.slides])
        if earlier and earlier.key == result.key and case.is_current:
            result = result.with_projections_of(earlier)
        if kept := case.own_result:  # Like the marks, its classifier outlasts an analysis.
            result = replace(result, classifier=kept.classifier)
        self.review.prepare_for(result)
        case.set_result(result)
        case.set_entries(replace(entry, changed=False) for entry in case.entries)
        case.shown.emit()
        if result.sampling:
            self.status.say(result.sampling.warning)
        self.finished.emit()

    def _explained(self, target: str, maps: Mapping[str, Maps]) -> None:
        assert self.case.result is not None
        self.case.set_result(self.case.result.with_evidence(target, maps))
        self.show_evidence(target)

    def _probed(self, probed: CaseResult) -> None:
        result = self.case.result
        assert result is not None
        # The slides may have been reordered, or the projection added, meanwhile.
        maps = {slide.name: slide.maps for slide in probed.slides}
        slides = tuple(replace(slide, maps=maps[slide.name]) for slide in result.slides)
        result = replace(result, predictions=probed.predictions, provenance=probed.provenance)
        self.case.set_result(replace(result, slides=slides))
        task, chances = probed.predictions[-1].task, probed.predictions[-1].probabilities
        kind = EVIDENCE + evidence_target(task, max(chances, key=chances.__getitem__, default=None))
        if kind in probed.kinds:
            self.heatmap.show_map(kind)
        self.case.shown.emit()
        self.probe_applied.emit()

    def _recomputed(self, computed: tuple[WhatIf, dict[str, Maps]]) -> None:
        outcome, maps = computed
        self.review.change(what_if=outcome)
        if self.what_if_map:
            self.heatmap.drop_derived(self.what_if_map)
        for kind in next(iter(maps.values())):  # the model's first map that holds something
            by_slide = {name: slide_maps[kind] for name, slide_maps in maps.items()}
            if any(np.isfinite(values).any() for values in by_slide.values()):
                self.heatmap.show_derived(WHAT_IF + kind, DerivedMap(by_slide))
                return
