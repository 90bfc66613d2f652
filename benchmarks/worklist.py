"""How soon a worklist shows its next case, and opens. It needs a display, or xvfb-run."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import machine, verdict
from qtpy.QtCore import QEventLoop, QTimer
from review import SLIDE_PATCHES, write_case

from napari_moozy import load_case, open_slide
from napari_moozy.cohort.worklist.grouping import settled_listing
from napari_moozy.cohort.worklist.plan import Plan, begin_plan
from napari_moozy.cohort.worklist.results import RESULTS
from napari_moozy.store.cohort import case_folder_in
from napari_moozy.store.finding import moved_to
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.store.reviews.file import REVIEW_FILE, save_review
from napari_moozy.store.reviews.review import Conclusion, Review
from napari_moozy.viewer.app import open_window
from napari_moozy.viewer.napari_compat import canvas_widget
from napari_moozy.viewer.workspace import Workspace

CASES, LONG_LIST = 4, 5_000
READING_S = 3.0  # that a reader spends on a case, at the very least


def link_slides(slides: list[Path], folder: Path, count: int) -> None:
    """Make accession folders that all hold these slides, which takes no room."""
    for number in range(count):
        (accession := folder / f"S26-{number + 10_000}").mkdir(parents=True)
        for slide in slides:
            (accession / slide.name).hardlink_to(slide)


def mark_finished(folder: Path) -> None:
    """Begin a list as if its run had ended, so that no worker starts."""
    plan, listing = settled_listing(Plan(folder), print)
    plan = replace(plan.with_landmarks(listing.cases), finished=plan.signature(listing.cases))
    begin_plan(folder / RESULTS, plan)


def write_lists(folder: Path) -> None:
    """Write a short list of large analysed cases, a long new one, and a long reviewed one."""
    write_case(folder)
    result = load_case(folder / "case")
    slides = [slide.source.path for slide in result.slides]
    for name, count in (("morning", CASES), ("new", LONG_LIST), ("reviewed", LONG_LIST)):
        link_slides(slides, folder / name, count)
    mark_finished(folder / "morning")
    for number, accession in enumerate(sorted((folder / "morning").glob("S*"))):
        own = tuple(moved_to(slide, accession / slide.source.path.name) for slide in result.slides)
        case = replace(result, slides=own, embedding=result.embedding + number)
        case.save(case_folder_in(folder / "morning" / RESULTS, accession.name))
    mark_finished(folder / "reviewed")
    save_review(folder / "case", None, Review(conclusions=(Conclusion(is_finished=True),)))
    for accession in (folder / "reviewed").glob("S*"):
        (saved := case_folder_in(folder / "reviewed" / RESULTS, accession.name)).mkdir(parents=True)
        for name in ("case.moozy", REVIEW_FILE):  # The list reads no other.
            (saved / name).hardlink_to(folder / "case" / name)
    for slide in (folder / "morning").glob("S*/*"):
        fingerprint(slide)  # An analysis on this machine leaves each checksum in the cache.


def run_until(is_done: Callable[[], object]) -> None:
    loop = QEventLoop()
    timer = QTimer(interval=5, timeout=lambda: is_done() and loop.quit())
    timer.start()
    loop.exec()
    timer.stop()


def seconds_until_drawn(
    workspace: Workspace, action: Callable[[], object], is_done: Callable[[], object]
) -> float:
    started = time.perf_counter()
    action()
    run_until(is_done)
    canvas_widget(workspace.viewer).repaint()
    return time.perf_counter() - started


def rest() -> None:
    end = time.perf_counter() + READING_S
    run_until(lambda: time.perf_counter() > end)


def time_napari_alone(workspace: Workspace, folder: Path) -> list[float]:
    """Time how long napari takes to put one case's bare slides in another's place."""
    viewer, seconds = workspace.viewer, []

    def show(accession: Path) -> None:
        viewer.layers.clear()
        for path in sorted(accession.iterdir()):
            viewer.add_image(open_slide(path).levels, rgb=True, multiscale=True)

    for accession in sorted(folder.glob("S*")):
        seconds.append(seconds_until_drawn(workspace, lambda at=accession: show(at), lambda: True))
        rest()
    viewer.layers.clear()
    return seconds[1:]


def time_next_case(workspace: Workspace, folder: Path, steps: Sequence[int]) -> list[float]:
    """Time a step, up to the slides, heatmaps and hotspots. Neighbours are fetched ahead."""
    session, seconds = workspace.session, []

    def is_shown() -> bool:
        return bool(session.heatmap.overlay and session.heatmap.tour.places)

    if session.worklist.current is None:
        session.open([folder])
        session.worklist.step(1)
        run_until(is_shown)
    for places in steps:
        rest()
        seconds.append(
            seconds_until_drawn(workspace, partial(session.worklist.step, places), is_shown)
        )
    return seconds


def time_walk(folder: Path) -> float:
    """Time the least that any program must do: find every file, and its size."""
    started = time.perf_counter()
    for parent, _, names in os.walk(folder):
        for name in names:
            Path(parent, name).stat()
    return time.perf_counter() - started


def time_opening(workspace: Workspace, path: Path) -> float:
    worklist = workspace.session.worklist
    worklist.close()
    rest()
    seconds = seconds_until_drawn(
        workspace, lambda: workspace.session.open([path]), lambda: not worklist.is_opening
    )
    assert len(worklist.rows.shown) == LONG_LIST, worklist.problem
    return seconds


def say(what: str, ours: list[float], peer: str, theirs: list[float], limit_s: int) -> None:
    usual, worst = statistics.median(ours), max(ours)
    print(
        f"{what}: {usual:.2f} s, at most {worst:.2f}, {usual / statistics.median(theirs):.1f}x "
        f"{peer}; {limit_s} s: {verdict(worst < limit_s)}"
    )


def report(folder: Path, repeats: int) -> None:
    workspace = open_window()
    alone = time_napari_alone(workspace, folder / "morning")
    size = f"{len(SLIDE_PATCHES)} slides, {sum(SLIDE_PATCHES):,} patches"
    for what, steps in (("The next case", [1] * (CASES - 1)), ("A case further off", [-2, 2, -3])):
        seconds = time_next_case(workspace, folder / "morning", steps)
        say(f"{what} ({size})", seconds, "napari with the bare slides", alone, 2)

    slides = sorted((folder / "new").glob("S*/*"))
    rows = (f"{slide.parent.name},{slide.parent.name}/{slide.name}" for slide in slides)
    (table := folder / "new" / "cases.csv").write_text("\n".join(["case_id,slide", *rows]))
    lists = {
        "new folder": folder / "new",
        "new table": table,
        "reviewed folder": folder / "reviewed",
    }
    for what, path in lists.items():
        walks = [time_walk(path if path.is_dir() else path.parent) for _ in range(repeats)]
        seconds = [time_opening(workspace, path) for _ in range(repeats)]
        say(f"A {what} of {LONG_LIST:,} cases", seconds, "a walk over its files", walks, 3)
    workspace.session.worklist.close()
    workspace.viewer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        os.environ["NAPARI_MOOZY_CACHE"] = str(folder / "cache")  # It has the recent work too.
        write_lists(folder)
        report(folder, repeats)


if __name__ == "__main__":
    main()
