"""The data and settings of each layer, as napari's readers hand them over."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgba_array

from napari_moozy.heatmaps.legend import colour_line, model_line, overlay_colours, shortened
from napari_moozy.heatmaps.raster import Raster, rasterise
from napari_moozy.map_kinds import map_kind
from napari_moozy.records import ModelIdentity, PatchGrid
from napari_moozy.slides.display import DisplayPyramid
from napari_moozy.slides.slide import Slide
from napari_moozy.viewer.canvas.layout import Placement
from napari_moozy.viewer.canvas.streaming import Stream

# One layer without a unit would take it off the scale bar.
_AXES = {"units": ("um", "um"), "axis_labels": ("y", "x")}
INK = "#202020"
STREAMED = "moozy_streamed"  # layer metadata: its arrays are a stream's
_CAPTION_LETTERS = 75  # across the whole case


class LayerData(NamedTuple):
    """This is napari's tuple for one layer."""

    data: Any
    settings: dict[str, Any]
    layer_type: str


def slide_layer(
    slide: Slide, name: str, placement: Placement | None, largest_step: int = 4, icc: bool = False
) -> LayerData:
    """Make a slide's lazy pyramid into a layer. With no placement, that is in pixels."""
    levels = Stream(DisplayPyramid(slide.pyramid, largest_step, icc)).arrays()
    settings = {"name": name, "rgb": True, "contrast_limits": (0, 255), "interpolation2d": "linear"}
    settings |= {"multiscale": len(levels) > 1, "cache": False, "metadata": {STREAMED: True}}
    settings["axis_labels"] = _AXES["axis_labels"]
    if placement is not None:
        settings |= _frame(placement, (0, 0), 1)
    return LayerData(levels if len(levels) > 1 else levels[0], settings, "image")


def moved_slide(placement: Placement) -> LayerData:
    """Give only the name and the place of a slide's layer that keeps its pixels."""
    return LayerData(None, {"name": placement.name} | _frame(placement, (0, 0), 1), "image")


def _footprint_layer(grid: PatchGrid, placement: Placement) -> LayerData:
    """Draw grey patches, in place of a picture that a feature file does not have."""
    raster = rasterise(grid, np.full(len(grid), 0.85, np.float32))
    settings = {"name": placement.name, "contrast_limits": (0, 1), "colormap": "gray"}
    frame = _frame(placement, raster.level0_origin_xy, raster.level0_cell)
    return LayerData(raster.values, settings | frame, "image")


def base_layer(placement: Placement, icc: bool = False) -> LayerData:
    """Make the layer of an attached file: its slide, or else its patches in grey."""
    entry = placement.entry
    if entry.slide is not None:
        # Steps of two keep each view within twice the canvas.
        return slide_layer(entry.slide, placement.name, placement, 2, icc)
    assert entry.grid is not None
    return _footprint_layer(entry.grid, placement)


def heatmap_layer(raster: Raster, placement: Placement, kind: str, opacity: float) -> LayerData:
    """Make the layer of one slide's heatmap, in the colours of that kind of map."""
    colours = overlay_colours(map_kind(kind))
    settings = {
        "name": f"{placement.name} heatmap",
        "colormap": {"name": colours.name, "colors": colours.colors},
        "contrast_limits": (0, 1),
        "opacity": opacity,
    }
    frame = _frame(placement, raster.level0_origin_xy, raster.level0_cell)
    return LayerData(raster.values, settings | frame, "image")


def captions_layer(placements: Sequence[Placement]) -> LayerData:
    """Make the layer that writes each slide's name above it."""
    above_um = 0.03 * max(slide.size_um[1] for slide in placements)
    anchors = [(-above_um, slide.left_um + slide.size_um[0] / 2) for slide in placements]
    letters_per_um = _CAPTION_LETTERS / sum(slide.size_um[0] for slide in placements)
    captions = []
    for slide in placements:
        name = shortened(slide.name, max(6, int(letters_per_um * slide.size_um[0])))
        captions.append(name if slide.to_scale else f"{name} (not to scale)")
    # As a feature, so that braces in a name are not read as a format.
    text = {"string": {"feature": "caption"}, "color": INK, "size": 11, "anchor": "center"}
    settings = {"name": "Captions", "features": {"caption": captions}, "text": text}
    invisible = {"face_color": "transparent", "border_color": "transparent", "size": above_um}
    return LayerData(np.array(anchors), settings | invisible | _AXES, "points")


def lines_layer(lines: Sequence[tuple[np.ndarray, str]], name: str) -> LayerData:
    """Draw [segments, 2 ends, world yx] in their colours, as Vectors: Shapes take seconds."""
    segments, names = zip(*lines, strict=True)
    edges = np.concatenate(segments)
    vectors = np.stack([edges[:, 0], edges[:, 1] - edges[:, 0]], axis=1)
    colours = to_rgba_array(names).repeat(list(map(len, segments)), axis=0)
    settings = {"name": name, "edge_color": colours if len(edges) else INK, "vector_style": "line"}
    return LayerData(vectors, settings | {"opacity": 1.0} | _AXES, "vectors")


def legend_text(model: ModelIdentity, kind: str) -> str:
    """Say what a map's colours mean and which model made it, wrapped for the canvas."""
    legend = map_kind(kind)
    lines = colour_line(legend), legend.meaning, model_line(model)
    return "\n".join(textwrap.fill(line, 62) for line in lines)


def _frame(placement: Placement, level0_origin_xy: tuple[int, int], cell: float) -> dict[str, Any]:
    first_centre = placement.world_yx(np.add(level0_origin_xy, cell / 2))
    return {"scale": (cell * placement.mpp,) * 2, "translate": tuple(first_centre), **_AXES}
