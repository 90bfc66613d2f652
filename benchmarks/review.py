"""How long a review of 50,000 patches holds the GUI thread. It needs a display, or xvfb-run."""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from harness import machine, verdict
from qtpy.QtCore import QEventLoop, QObject, Qt, QTimer
from workloads import write_slide

from napari_moozy import records
from napari_moozy.options import AnalysisOptions
from napari_moozy.store.case import CaseResult
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.viewer.app import open_window, show_panel

SLIDE_PATCHES = (24_000, 16_000, 10_000)
SIDE, WIDTH = 448, 384


def write_case(folder: Path) -> None:
    """Real slides under made-up numbers: the viewer's work does not depend on their values."""
    random, slides = np.random.default_rng(0), []
    for number, count in enumerate(SLIDE_PATCHES):
        cells = round(1.5 * count**0.5)
        write_slide(path := folder / f"slide-{number}.tif", cells * SIDE, cells * SIDE)
        xy = np.argwhere(np.ones((cells, cells)))
        xy = xy[np.argsort(np.hypot(*(xy - cells / 2).T))[:count]] * SIDE
        grid = records.PatchGrid(xy, SIDE, 224, 40, 20, 0.25)
        features = records.PatchFeatures(grid, random.random((count, WIDTH), np.float32), None)
        source = records.Source(path, "slide", fingerprint(path), path.stat().st_size, "file")
        maps = {
            kind: random.random(count, np.float32)
            for kind in ("case_relevance", "relevance", "attention")
        }
        slides.append(records.SlideResult(path.stem, source, features, np.ones(768, "f"), maps))
    total = sum(SLIDE_PATCHES)
    projection = records.Projection(
        "UMAP",
        random.standard_normal((total, 2), np.float32),
        np.repeat(range(len(slides)), SLIDE_PATCHES),
        np.concatenate([np.arange(count) for count in SLIDE_PATCHES]),
        random.integers(8, size=total),
    )
    settings = AnalysisOptions(device="cpu", precision="fp32")
    made = records.Provenance(
        records.ModelIdentity("moozy", ""), records.EncoderIdentity(""), settings, ""
    )
    embedding, attention = np.ones(768, "f"), np.ones(len(slides), "f")
    projections = {records.FEATURES: projection}
    CaseResult("P", embedding, attention, tuple(slides), made, projections=projections).save(
        folder / "case"
    )


class Stopwatch(QObject):
    """The longest gap between the ticks of a timer is the longest that the thread was held."""

    def run(self, action: Callable[[], object], is_done: Callable[[], bool]) -> tuple[float, float]:
        """The longest hold, and the time until done."""
        loop, ticks, done_at = QEventLoop(), [time.perf_counter()], []

        def tick() -> None:
            ticks.append(time.perf_counter())
            if len(ticks) == 2:
                action()
            elif not done_at and is_done():
                done_at.append(ticks[-1])
            elif done_at and ticks[-1] > done_at[0] + 0.5:  # Drawing follows.
                loop.quit()

        timer = QTimer(self, interval=5, timerType=Qt.TimerType.PreciseTimer, timeout=tick)
        timer.start()
        loop.exec()
        timer.stop()
        return float(np.diff(ticks).max()), done_at[0] - ticks[0]


def report(folder: Path, repeats: int) -> None:
    workspace, watch = open_window(), Stopwatch()
    viewer, session, camera = workspace.viewer, workspace.session, workspace.camera
    show_panel(viewer, "Embedding")
    docks = viewer.window.dock_widgets
    case, plot = docks["Case (napari-moozy)"], docks["Embedding (napari-moozy)"].plot

    def is_idle() -> bool:
        return session.jobs.is_idle

    def is_shown() -> bool:
        return (
            "slide-2 heatmap" in viewer.layers
            and plot.points is not None
            and bool(session.heatmap.tour.places)
        )

    watch.run(lambda: None, is_idle)
    _, seconds = watch.run(lambda: session.open([folder / "case"]), is_shown)
    print(
        f"Reopening, to heatmaps, hotspots and UMAP: {seconds:.2f} s; 2 s: {verdict(seconds < 2)}"
    )
    watch.run(lambda: None, is_idle)

    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    actions: dict[str, Callable[[int], Any]] = {
        "A redraw alone": lambda n: camera.magnify(camera.magnification * 1.001),
        "Lasso": lambda n: plot.lasso([(it.real + n / 9, it.imag) for it in circle]),
        "Find similar": lambda n: session.search.find_similar(session.case.entries[0].path, n),
        "Change of heatmap": lambda n: case.heatmap.form["kind"].native.setCurrentIndex(n % 3),
    }
    for name, action in actions.items():
        holds = [
            1000 * watch.run(lambda n=n, act=action: act(n), is_idle)[0] for n in range(repeats)
        ]
        print(
            f"{name}: held {statistics.median(holds):.0f} ms, at most {max(holds):.0f}; 200 ms: "
            f"{verdict(max(holds) < 200)}"
        )
    time_marks(session, watch, repeats)
    viewer.close()


def time_marks(session: Any, watch: Stopwatch, repeats: int) -> None:
    """Time a click to the redrawn class map, beside five outlines of each of three classes."""
    marking, slide = session.marking, session.case.result.slides[0]
    centres = shapely.points(slide.features.grid.level0_centres[::997])
    for number, centre in enumerate(centres[:15]):
        marking.add_class(("Tumor", "Stroma", "Fat")[number % 3])
        marking.mark({slide.source.path: centre.buffer(3 * SIDE)})
    watch.run(lambda: None, lambda: session.jobs.is_idle)
    seconds = []
    for centre in centres[15 : 15 + repeats]:
        before, turns = session.heatmap.overlay, itertools.count()

        def is_drawn(before: object = before, turns: Any = turns) -> bool:
            return session.heatmap.overlay is not before and next(turns) > 0  # The redraw is over.

        seconds.append(watch.run(partial(marking.mark, {slide.source.path: centre}), is_drawn)[1])
        watch.run(lambda: None, lambda: session.jobs.is_idle)
    print(
        f"A mark, to the new class map: {statistics.median(seconds):.2f} s, at most "
        f"{max(seconds):.2f}; 0.5 s: {verdict(max(seconds) < 0.5)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        write_case(Path(folder))
        report(Path(folder), repeats)


if __name__ == "__main__":
    main()
