"""Measure opening, viewing and patch reading, beside zarr, napari-wsi and OpenSlide.

It needs a display; on a server, run it under xvfb-run.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from harness import compare, install_peer, machine, verdict
from workloads import write_slide

from napari_moozy.records import PATCH_SIZE, PatchGrid

SIZES = ((30_000, 30_000), (200_000, 100_000))
VIEW, VIEWS = (1080, 1920), 30
PATCHES_A_SIDE = 48


def viewer_with(path: Path | None, panel: bool) -> Callable[[], Any]:
    """Give the work of opening a window, with or without a slide and our panels."""
    import napari
    from qtpy.QtCore import QEventLoop, QTimer

    def work() -> None:
        viewer, loop = napari.Viewer(), QEventLoop()
        if panel:
            from napari_moozy.viewer.app import show_panels

            session = show_panels(viewer).session
            session.open([path] if path else [])
            while not session.jobs.is_idle:
                QTimer.singleShot(100, loop.quit)
                loop.exec()
        elif path:
            viewer.open(path, plugin="napari-moozy")
        QTimer.singleShot(1000, loop.quit)
        loop.exec()
        viewer.screenshot(flash=False)
        viewer.close()

    return work


def views(reader: str, path: Path) -> Callable[[], Any]:
    """Give the work of reading windows of level 0 that are new each time, as napari slices them."""
    import dask

    if reader == "zarr":
        import zarr

        level = zarr.open(tifffile.imread(path, aszarr=True, level=0), mode="r")
    elif reader == "napari-wsi":
        for requirement in ("napari-wsi==1.3.0", "universal-pathlib", "pathlib-abc"):
            install_peer(requirement)
        from napari_wsi.backends.openslide import OpenSlideStore

        level = OpenSlideStore(path).to_layer_data_tuples()[0][0][0]
    else:
        from napari_moozy.viewer.reader import slide_reader

        level = slide_reader(str(path))(str(path))[0][0][0]
    top, left = level.shape[0] // 2 - 5000, level.shape[1] // 2 - 6000
    corners = [(top + 1700 * y + 37, left + 2500 * x + 91) for y, x in np.ndindex(6, 5)]

    def work() -> float:
        with dask.config.set({"optimization.fuse.active": False}):
            windows = (level[y : y + VIEW[0], x : x + VIEW[1]] for y, x in corners[:VIEWS])
            return float(np.mean([np.asarray(view)[::97, ::97, :3].mean() for view in windows]))

    return work


def patches(reader: str, path: Path) -> Callable[[], Any]:
    """Give the work of reading a square of patches from the middle of the slide."""
    import openslide

    from napari_moozy import open_slide
    from napari_moozy.slides.patches import read_patches

    slide = open_slide(path)
    peer = openslide.OpenSlide(path)
    middle = np.array([slide.width, slide.height]) // 2 // PATCH_SIZE
    corner = (middle - PATCHES_A_SIDE // 2) * PATCH_SIZE
    xy = corner + PATCH_SIZE * np.argwhere(np.ones((PATCHES_A_SIDE,) * 2))[:, ::-1]

    def ours() -> int:
        blocks = read_patches(slide, PatchGrid(xy, PATCH_SIZE), np.ones(len(xy), bool))
        return sum(int(block.pixels[:, 0].sum()) for block in blocks)

    def theirs() -> int:
        regions = (peer.read_region(place, 0, (PATCH_SIZE,) * 2) for place in xy.tolist())
        return sum(int(np.asarray(region.convert("RGB"))[0].sum()) for region in regions)

    return ours if reader == "ours" else theirs


def report(path: Path, repeats: int) -> None:
    """Print one slide's measurements beside their targets."""
    opened = {"empty": (None, False), "reader": (path, False), "panel": (path, True)}
    opened["empty panel"] = None, True
    memory = compare({name: partial(viewer_with, *given) for name, given in opened.items()}, 1)
    for name, base in (("reader", "empty"), ("panel", "empty"), ("panel", "empty panel")):
        extra = 1000 * (memory[name].peak_gb - memory[base].peak_gb)
        print(f"Opening, {name}: {extra:.0f} MB over {base}; 300: {verdict(extra < 300)}")

    readers = "ours", "zarr", "napari-wsi"
    seen = compare({name: partial(views, name, path) for name in readers}, repeats)
    assert np.ptp([run.value for run in seen.values()]) < 0.1
    for name, most in (("zarr", 1.3), ("napari-wsi", 0.5)):
        ours, theirs = (1000 * seen[reader].seconds / VIEWS for reader in ("ours", name))
        met = verdict(ours <= most * theirs)
        print(f"A view: {ours:.1f} ms, {ours / theirs:.2f}x {name}'s {theirs:.1f}; {most}x: {met}")

    read = compare({name: partial(patches, name, path) for name in ("ours", "OpenSlide")}, repeats)
    assert read["ours"].value == read["OpenSlide"].value
    ours, theirs = (PATCHES_A_SIDE**2 / run.seconds for run in read.values())
    met = verdict(ours >= 2 * theirs)
    print(
        f"Patches a second: {ours:,.0f}, {ours / theirs:.1f}x OpenSlide's {theirs:,.0f}; 2x: {met}"
    )


def main() -> None:
    """Write a large and a very large slide, and report on each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print(machine())
    for width, height in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "slide.tif")
            write_slide(path, width, height)
            print(f"{width:,} x {height:,} pixels, {path.stat().st_size / 1e9:.1f} GB")
            report(path, repeats)


if __name__ == "__main__":
    main()
