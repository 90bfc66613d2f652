"""napari's readers and samples. Their layers stand alone, and the case panel takes them over."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import napari

from napari_moozy.errors import MoozyError
from napari_moozy.samples.bundled import sample_slides
from napari_moozy.slide_files import distinct_slides, files_of
from napari_moozy.slide_names import distinct_names
from napari_moozy.slides.slide import open_slide
from napari_moozy.store.case import case_folder
from napari_moozy.store.destination import is_case_folder
from napari_moozy.viewer.canvas import layer_data
from napari_moozy.viewer.canvas.layer_data import LayerData
from napari_moozy.viewer.canvas.layers import smooth_new_layer
from napari_moozy.viewer.canvas.layout import place
from napari_moozy.viewer.session.entries import Entry, restore
from napari_moozy.viewer.session.overlay import Display, paint

OPENS = "moozy_opens"  # layer metadata: what the panel should open in this layer's place
SAMPLE = "the synthetic sample"
Reader = Callable[[Any], list[Any]]


def slide_reader(path: str | Sequence[str]) -> Reader | None:
    if isinstance(path, str) and Path(path).is_dir():
        try:
            files_of(Path(path))
        except MoozyError:
            return None
    return _read_slides


def case_reader(path: str | Sequence[str]) -> Reader | None:
    if not isinstance(path, str) or (Path(path).is_dir() and not is_case_folder(Path(path))):
        return None
    return _read_case


def synthetic_sample() -> list[Any]:
    layers = _read_slides([str(path) for path in sample_slides()])
    _panel_controller()
    return [_opening(SAMPLE, LayerData(*layer)) for layer in layers]


def skin_sample() -> list[Any]:
    if controller := _panel_controller():
        controller.open_downloaded_sample()
        return []
    from napari_moozy.samples.download import skin_slide

    return _read_slides(str(skin_slide()))


def _read_slides(path: str | Sequence[str]) -> list[Any]:
    paths = [Path(path)] if isinstance(path, str) else [Path(each) for each in path]
    paths = distinct_slides(paths)
    entries = [Entry(each.resolve(), slide=open_slide(each)) for each in paths]
    # Making a small level takes a pass over the slide, which the panel does in the background.
    if any(it.slide and it.slide.is_shallow for it in entries) and (panel := _panel_controller()):
        panel.open(paths)
        return [(None,)]
    return [
        _opening(
            str(each.entry.path),
            layer_data.slide_layer(each.entry.slide, each.name, each if each.to_scale else None),
        )
        for each in place(entries, distinct_names(paths))
        if each.entry.slide is not None
    ]


def _read_case(path: str) -> list[Any]:
    folder = case_folder(Path(path)).resolve()
    result, entries = restore(folder, trust_size=True)
    placements = place(entries, [slide.name for slide in result.slides])
    layers = [layer_data.base_layer(placement) for placement in placements]
    if result.slides[0].maps:
        display = Display(next(iter(result.kinds), Display.kind))
        rasters = paint(result, display, None, None).rasters
        for each in placements:
            layers.append(
                layer_data.heatmap_layer(
                    rasters[each.entry.path], each, display.kind, display.opacity
                )
            )
    _panel_controller()
    return [
        _opening(str(folder), each) for each in (*layers, layer_data.captions_layer(placements))
    ]


def _opening(target: str, layer: LayerData) -> tuple[Any, dict[str, Any], str]:
    if viewer := napari.current_viewer():
        viewer.layers.events.inserted.connect(smooth_new_layer)
    metadata = {**layer.settings.get("metadata", {}), OPENS: target}
    return layer.data, layer.settings | {"metadata": metadata}, layer.layer_type


def _panel_controller() -> Any:
    """Open the panels, if there is a window."""
    viewer = napari.current_viewer()
    if viewer is None:
        return None
    from napari_moozy.viewer.app import show_panels

    return show_panels(viewer)
