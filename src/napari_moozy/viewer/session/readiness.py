"""Tell whether this machine is ready for an analysis: its device, and the model's weights."""

import os
import time
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from napari_moozy.heatmaps.umap_layout import is_compiled
from napari_moozy.models.nvidia import DeviceProblem
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.registry import PATCH_MEAN, PUBLISHED, WEIGHTS_VARIABLE
from napari_moozy.pipeline.weights_state import WeightsState
from napari_moozy.records import Progress
from napari_moozy.store.encoder_names import canonical_encoder_name
from napari_moozy.store.encoder_presets import FREE_ENCODER, PRESETS
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.background.worker.call import WorkerCall
from napari_moozy.viewer.background.worker.standby import FOR_MODELS, FOR_UMAP
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.events import RUN, Evented, Status

_CHECK, _WARMING = "check", "warming"
_TYPING_PAUSE_S = 0.3


@dataclass(frozen=True)
class NeededWeights:
    """These are weights that can be downloaded."""

    title: str
    patch_encoder: str | None  # A preset's name. None stands for the published model.
    # Another weights folder makes these other weights, whose state is not yet known.
    chosen_folder: str = field(default_factory=lambda: os.environ.get(WEIGHTS_VARIABLE, ""))

    @classmethod
    def of(cls, options: AnalysisOptions) -> "NeededWeights | None":
        """Give the weights that an analysis needs, if they can be told from its options alone."""
        if options.model == PUBLISHED:
            return cls("MOOZY", None)
        if options.model == PATCH_MEAN:
            preset = PRESETS.get(canonical_encoder_name(options.patch_encoder or FREE_ENCODER))
            return cls(preset.title, preset.name) if preset else None
        return None


@dataclass(eq=False)
class Readiness(Evented):
    """This part asks the worker process, since only torch can tell.

    It has jobs of its own, so that a download goes on when another case is opened.
    """

    case: OpenCase
    case_jobs: Jobs
    jobs: Jobs
    status: Status = field(default_factory=Status)
    devices: tuple[str, ...] = ()  # that work, the fastest first; none until they are known
    problem: DeviceProblem | None = None  # why a GPU is not among them
    needed: NeededWeights | None = None
    weights: WeightsState | None = None  # of those that are needed, once that is known
    _is_started: bool = False
    _was_running: bool = False

    def __post_init__(self) -> None:
        self.jobs.failed.connect(self.status.fail)
        self.case.events.options.connect(self.follow_choices)
        self.case_jobs.changed.connect(self._follow_runs)

    @property
    def is_fetching(self) -> bool:
        """Weights are being downloaded, or copied from a folder."""
        return self.jobs.is_running(RUN)

    @property
    def device(self) -> str | None:
        """This is the device that the options come to, once that is known."""
        chosen = self.case.options.on_cpu_if_int8().device
        return next(iter(self.devices), None) if chosen == "auto" else chosen

    def start(self) -> None:
        """Begin to check. That imports torch in a process, so a view asks once it is on screen."""
        if not self._is_started:
            self._is_started = True
            self._check()

    def follow_choices(self) -> None:
        """Check again if the model, or the weights folder, is now another."""
        if self._is_started and NeededWeights.of(self.case.options) != self.needed:
            self.status.say("")
            self._check()

    def download(self) -> None:
        """Download the weights that are absent or damaged."""
        self._fetch("napari_moozy.pipeline.downloads:download")

    def locate(self, folder: Path) -> None:
        """Check the weights in a folder, and keep a copy."""
        self._fetch("napari_moozy.pipeline.downloads:locate", folder)

    def cancel(self) -> None:
        """Stop the download or the copy."""
        self.jobs.stop(RUN)

    def _fetch(self, function: str, *arguments: object) -> None:
        assert self.needed is not None
        call = WorkerCall(function, *arguments, patch_encoder=self.needed.patch_encoder)
        self.jobs.start(RUN, call, lambda _: self._check(), self.status.begin_run())

    def _follow_runs(self) -> None:
        """Check again after a run, which downloads what it lacks."""
        was_running, self._was_running = self._was_running, self.case_jobs.is_running(RUN)
        has_ended = was_running and not self._was_running
        if has_ended and self.weights and self.weights.status != "ready":
            self._check()

    def _check(self) -> None:
        self.needed, self.weights = NeededWeights.of(self.case.options), None
        if self.devices and self.needed is None:
            self.jobs.stop(_CHECK)
            return
        call = WorkerCall(
            "napari_moozy.viewer.background.worker.machine_check:check_machine",
            needs_weights=self.needed is not None,
            patch_encoder=self.needed and self.needed.patch_encoder,
        )

        def work(progress: Progress) -> Any:
            time.sleep(_TYPING_PAUSE_S)  # A folder that is being typed starts no process a letter.
            progress("Checking this machine", 0, 0)
            return call(progress)

        self.jobs.start(_CHECK, work, lambda found: self._checked(*found))

    def _checked(
        self, gpu: str | None, problem: DeviceProblem | None, weights: WeightsState | None
    ) -> None:
        if not self.devices:
            self.jobs.start(_WARMING, _warm_up)
        self.devices = (gpu, "cpu") if gpu else ("cpu",)
        self.problem, self.weights = problem, weights


def _warm_up(progress: Progress) -> None:
    """Get ready for an analysis and its UMAP, while the user chooses slides."""
    FOR_MODELS.warm()
    import_module("napari_moozy.heatmaps.projection")
    has_umap = is_compiled()  # Compiling would slow the first analysis, so it comes after that.
    progress("Warming up", 0, 0)  # The window may have closed meanwhile.
    if has_umap:
        FOR_UMAP.warm()
