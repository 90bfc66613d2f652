"""Measure the waits that have nothing to do with the model, each beside the way that avoids none.

The viewer's are timed in its session, with no window. UMAP is compiled first, if need be.
"""

import argparse
import os
import queue
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
from harness import machine, verdict
from workloads import write_checkpoint, write_features, write_slide

from napari_moozy.heatmaps import umap_layout
from napari_moozy.samples.bundled import sample_slides
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.background.worker.process import STARTING
from napari_moozy.viewer.background.worker.standby import FOR_MODELS, close_workers
from napari_moozy.viewer.session.events import Status
from napari_moozy.viewer.session.session import Session


class Viewer:
    """This is a session whose events are handled here, in place of Qt's loop."""

    def __init__(self, repeats: int) -> None:
        self._posted: queue.Queue[Callable[[], object]] = queue.Queue()
        self._repeats = repeats
        self.session = Session(lambda: Jobs(self._posted.put), lambda: True)

    def time(self, action: Callable[[], object], is_done: Callable[[], object]) -> float:
        """Time an action until it counts as done, and then let all its work end."""
        session, started = self.session, time.perf_counter()
        action()
        while not is_done():
            self._posted.get(timeout=600)()
        seconds = time.perf_counter() - started
        while not (session.jobs.is_idle and session.cohort.jobs.is_idle):
            self._posted.get(timeout=600)()
        for status in (session.status, session.cohort.status):
            assert not status.message.is_error, status.message.text
        return seconds

    def open(self, path: Path, model: str) -> None:
        """Analyse a file as a new case."""
        session = self.session
        session.files.new_case()
        session.slides.choose(model=model)
        self.time(partial(session.open, [path]), lambda: True)
        self.time(session.analysis.start, lambda: True)

    def starting(self, name: str, action: Callable[[], object], status: Status) -> None:
        """Time a run to its first report of its own: in a new worker, and in the one that stays."""

        def has_begun() -> bool:
            is_over = self.session.jobs.is_idle and self.session.cohort.jobs.is_idle
            return is_over or not (status.progress[0] or STARTING).startswith(STARTING)

        FOR_MODELS.close()
        cold, *warm = (self.time(action, has_begun) for _ in range(1 + self._repeats))
        print(
            f"Starting {name}: {cold:.2f} s in a new worker; then {statistics.median(warm):.2f} s, "
            f"at most {max(warm):.2f}; 0.5 s {verdict(max(warm) < 0.5)}"
        )

    def umap(self) -> None:
        """Time the open case's UMAP, in a new worker and in the one that stays."""
        case = self.session.case

        def project() -> None:
            case.set_result(replace(case.result, projections={}))
            self.session.search.project()

        close_workers()
        cold, *warm = (
            self.time(project, lambda: not case.result.needs_projection())
            for _ in range(1 + self._repeats)
        )
        share, points = statistics.median(warm) / cold, len(case.result.projection.xy)
        print(
            f"A UMAP of {points:,} patches: {cold:.1f} s in a new worker; then "
            f"{statistics.median(warm):.1f} s, {share:.2f} of it; a third {verdict(share <= 1 / 3)}"
        )

    def save(self, folder: Path) -> None:
        """Time saves of the open case, until they say so and until their pictures are there."""
        session, saved, pictured = self.session, [], []
        for number in range(self._repeats):
            started = time.perf_counter()
            save = partial(session.files.save, folder / f"case-{number}")
            saved.append(self.time(save, lambda: session.status.message.text.startswith("Saved")))
            pictured.append(time.perf_counter() - started)
        patches = sum(len(slide.features.grid) for slide in session.case.result.slides)
        print(
            f"Saving {patches:,} patches: {statistics.median(saved):.2f} s, at most "
            f"{max(saved):.2f}; with pictures {statistics.median(pictured):.1f} s; 1 s "
            f"{verdict(max(saved) < 1)}"
        )


def in_the_viewer(folder: Path, repeats: int) -> None:
    """Print the viewer's rows."""
    viewer = Viewer(repeats)
    session, status = viewer.session, viewer.session.status
    write_checkpoint(folder / "seeded.pt")
    viewer.open(write_features(folder / "few.h5", 200), str(folder / "seeded.pt"))
    viewer.starting("an analysis", session.analysis.start, status)
    viewer.starting("a what-if, at the published size", session.analysis.recompute, status)

    write_slide(slide := folder / "slide.tif", 2700, 2700, mpp=0.5)
    viewer.open(slide, "demo")
    plain = session.case.result

    def explain() -> None:
        session.case.set_result(plain)
        session.analysis.show_evidence("lesion=present")

    viewer.starting("an evidence map", explain, status)
    viewer.save(folder)
    (table := folder / "table.csv").write_text("patient,slide\nP1,slide.tif\n")
    make = partial(session.cohort.make, table, folder, folder / "cohort")
    viewer.starting("a cohort", make, session.cohort.status)
    viewer.open(write_features(folder / "many.h5", 2000), str(folder / "seeded.pt"))
    viewer.umap()
    close_workers()


def first_analysis(folder: Path) -> None:
    """Time ``analyze`` on the sample with UMAP compiled, and as it is after installing."""
    seconds, numba_cache = [], str(folder / "numba")
    for name, variables in (("later", {}), ("first", {"NUMBA_CACHE_DIR": numba_cache})):
        command = [sys.executable, "-m", "napari_moozy", "analyze", *sample_slides()]
        variables["NAPARI_MOOZY_CACHE"] = str(folder / f"{name}-cache")
        started = time.perf_counter()
        arguments = "--model", "demo", "-o", folder / name
        run = partial(subprocess.run, env=os.environ | variables, capture_output=True, check=True)
        run([*command, *arguments])
        seconds.append(time.perf_counter() - started)
    for process in psutil.process_iter():  # The compiling would go on, for a folder that is gone.
        with suppress(psutil.Error):
            if process.environ().get("NUMBA_CACHE_DIR") == numba_cache:
                process.kill()
    later, first = seconds
    print(
        f"The first analyze: {first:.1f} s; a later one {later:.1f} s; {first / later:.2f}x, "
        f"1.5x {verdict(first < 1.5 * later)}"
    )


def main() -> None:
    """Read the arguments, and print every row."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print(machine())
    umap_layout.warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NAPARI_MOOZY_CACHE"] = str(Path(scratch, "cache"))
        in_the_viewer(Path(scratch), repeats)
        first_analysis(Path(scratch))


if __name__ == "__main__":
    main()
