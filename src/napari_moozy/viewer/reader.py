"""napari's readers and samples. Their layers stand alone, until a session takes them over."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import napari

from napari_moozy.cohort.listing import OF_RESULTS
from napari_moozy.cohort.worklist.results import results_folder_of
from napari_moozy.errors import MoozyError
from napari_moozy.samples.bundled import sample_slides
from napari_moozy.samples.download import skin_slide
from napari_moozy.slide_files import (
    PICTURE_SUFFIXES,
    distinct_slides,
    files_of,
    is_slide_folder,
    slides_below,
    slides_in,
    unconverted_in,
)
from napari_moozy.slide_names import distinct_names
from napari_moozy.slides.formats.opening import looks_like_a_slide
from napari_moozy.slides.slide import open_slide
from napari_moozy.store.case import case_folder
from napari_moozy.store.destination import is_case_folder
from napari_moozy.store.outlines.reading import is_outline_file
from napari_moozy.store.reviews.study import STUDY_FILE, cohort_around
from napari_moozy.viewer.app import show_panels
from napari_moozy.viewer.canvas import layer_data
from napari_moozy.viewer.canvas.layer_data import LayerData
from napari_moozy.viewer.canvas.layers import smooth_new_layer
from napari_moozy.viewer.canvas.layout import place
from napari_moozy.viewer.layer_handover import OPENS, SAMPLE
from napari_moozy.viewer.session.entries import Entry, restore
from napari_moozy.viewer.session.overlay import HeatmapStyle, compute_overlay
from napari_moozy.viewer.session.session import Session

Reader = Callable[[Any], list[Any]]
_GENERAL_SUFFIXES = (*PICTURE_SUFFIXES, ".tif", ".tiff")  # Most such files are no slides.
_MOST_TRIED = 10


def slide_reader(path: str | Sequence[str]) -> Reader | None:
    """Claim slides, and leave other folders, pictures and TIFFs to napari's own readers."""
    return _read_slides if all(map(_is_slide, _paths(path))) else None


def case_reader(path: str | Sequence[str]) -> Reader | None:
    """Claim a saved case, by its folder or by its ``case.moozy``, and a folder of cases."""
    if not isinstance(path, str):
        return None
    if Path(path).is_dir() and not is_case_folder(Path(path)):
        return _read_list if _holds_cases(Path(path)) else None
    return _read_case


def outline_reader(path: str | Sequence[str]) -> Reader | None:
    """Claim files of outlines, which become regions of the open case."""
    return _read_outlines if all(map(is_outline_file, _paths(path))) else None


def synthetic_sample() -> list[Any]:
    """Open the three synthetic slides as a case."""
    layers = _read_slides([str(path) for path in sample_slides()])
    _session()
    return [_standing_in_for(SAMPLE, LayerData(*layer)) for layer in layers]


def skin_sample() -> list[Any]:
    """Download and open OpenSlide's skin slide, in the background if there is a window."""
    if session := _session():
        session.files.open_downloaded_sample()
        return []
    return _read_slides(str(skin_slide()))


def _paths(path: str | Sequence[str]) -> list[Path]:
    return [Path(path)] if isinstance(path, str) else list(map(Path, path))


def _is_slide(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() not in _GENERAL_SUFFIXES or looks_like_a_slide(path)
    try:
        return bool(files_of(path))
    except MoozyError:  # Reading a folder of scans that need converting says how to.
        return bool(unconverted_in(path))


def _holds_cases(folder: Path) -> bool:
    """Tell a worklist from a folder of ordinary images, by a few files in its subfolders."""
    if results_folder_of(folder):
        return True
    with suppress(OSError):
        children = [] if is_slide_folder(folder) else slides_in(folder)[1]
        below = (path for child in children for path in slides_below(child, True, OF_RESULTS))
        return any(map(_is_slide, islice(below, _MOST_TRIED)))
    return False


def _read_list(path: str) -> list[Any]:
    if (session := _session()) is None:
        raise MoozyError(f"{path} holds many cases. Open it in napari's window.")
    session.open([Path(path)])
    return [(None,)]


def _read_slides(path: str | Sequence[str]) -> list[Any]:
    paths = distinct_slides(_paths(path))
    slides = [open_slide(path) for path in paths]
    # Making a small level takes a pass over the slide, which a session does in the background.
    if any(slide.is_shallow for slide in slides) and (session := _session()):
        session.open(paths)
        return [(None,)]
    entries = [
        Entry(path.resolve(), slide=slide) for path, slide in zip(paths, slides, strict=True)
    ]
    layers = []
    for slide, placement in zip(slides, place(entries, distinct_names(paths)), strict=True):
        frame = placement if placement.to_scale else None
        layer = layer_data.slide_layer(slide, placement.name, frame)
        layers.append(_standing_in_for(str(placement.entry.path), layer))
    return layers


def _read_case(path: str) -> list[Any]:
    folder = case_folder(Path(path)).resolve()
    result, entries = restore(folder, trust_size=True)
    placements = place(entries, [slide.name for slide in result.slides])
    layers = [layer_data.base_layer(placement) for placement in placements]
    cohort = cohort_around(folder)
    if result.kinds and not (cohort and (cohort / STUDY_FILE).exists()):  # A study may hide it.
        style = HeatmapStyle(result.kinds[0])
        rasters = compute_overlay(result, style).rasters
        for placement in placements:
            raster = rasters[placement.entry.path]
            layers.append(layer_data.heatmap_layer(raster, placement, style.kind, style.opacity))
    layers.append(layer_data.captions_layer(placements))
    _session()
    return [_standing_in_for(str(folder), layer) for layer in layers]


def _read_outlines(path: str | Sequence[str]) -> list[Any]:
    if (session := _session()) is None:
        raise MoozyError("Outlines become regions of a slide. Open that in napari's window first.")
    session.open(_paths(path))
    return [(None,)]


def _standing_in_for(target: str, layer: LayerData) -> tuple[Any, dict[str, Any], str]:
    if viewer := napari.current_viewer():
        viewer.layers.events.inserted.connect(smooth_new_layer)
    metadata = {**layer.settings.get("metadata", {}), OPENS: target}
    return layer.data, layer.settings | {"metadata": metadata}, layer.layer_type


def _session() -> Session | None:
    """Open the panels, if there is a window, and give its session."""
    viewer = napari.current_viewer()
    return None if viewer is None else show_panels(viewer).session
