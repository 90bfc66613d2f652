"""The data and settings of each layer, as napari's readers hand them over."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgba_array
from numpy.typing import ArrayLike

from napari_moozy.heatmaps.legend import overlay_colours, shortened
from napari_moozy.heatmaps.palettes import DEFAULT_PALETTE, Palette
from napari_moozy.heatmaps.raster import Raster, rasterise
from napari_moozy.map_kinds import map_kind
from napari_moozy.records import PatchGrid
from napari_moozy.slides.display import DisplayPyramid
from napari_moozy.slides.slide import Slide
from napari_moozy.viewer.canvas.layout import Placement
from napari_moozy.viewer.canvas.streaming import Stream

# One layer without a unit would take it off the scale bar.
_AXES = {"units": ("um", "um"), "axis_labels": ("y", "x")}
INK = "#202020"
# Keys of a layer's metadata: it is not the user's; it has yet to draw drafts; its stream.
OURS, STREAMED, STREAM = "moozy_ours", "moozy_streamed", "moozy_stream"
_DISC_PIXELS = 13  # napari adds a border of half as much.
_ABOVE_PIXELS = 11
_CAPTION_LETTERS = 75  # across the whole case
Lines = tuple[np.ndarray, str]  # [segments, 2 ends, world yx], and their colour


class LayerData(NamedTuple):
    """This is napari's tuple for one layer."""

    data: Any
    settings: dict[str, Any]
    layer_type: str


def slide_layer(
    slide: Slide, name: str, placement: Placement | None, largest_step: int = 4, icc: bool = False
) -> LayerData:
    """Make a slide's lazy pyramid into a layer. With no placement, that is in pixels."""
    stream = Stream(DisplayPyramid(slide.pyramid, largest_step, icc))
    levels, metadata = stream.arrays(), {OURS: True, STREAMED: True, STREAM: stream}
    settings = {"name": name, "rgb": True, "contrast_limits": (0, 255), "interpolation2d": "linear"}
    settings |= {"multiscale": len(levels) > 1, "cache": False, "metadata": metadata}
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
    return LayerData(raster.values, settings | frame | {"metadata": {OURS: True}}, "image")


def base_layer(placement: Placement, icc: bool = False) -> LayerData:
    """Make the layer of an attached file: its slide, or else its patches in grey."""
    entry = placement.entry
    if entry.slide is not None:
        # Steps of two keep each view within twice the canvas.
        return slide_layer(entry.slide, placement.name, placement, 2, icc)
    assert entry.grid is not None
    return _footprint_layer(entry.grid, placement)


def heatmap_layer(
    raster: Raster,
    placement: Placement,
    kind: str,
    opacity: float,
    palette: Palette = DEFAULT_PALETTE,
) -> LayerData:
    """Make the layer of one slide's heatmap, in the colours of that kind of map."""
    colours = overlay_colours(map_kind(kind), palette)
    settings = {
        "name": f"{placement.name} heatmap",
        "colormap": {"name": colours.name, "colors": colours.colors},
        "contrast_limits": (0, 1),
        "opacity": opacity,
        "metadata": {OURS: True},
    }
    frame = _frame(placement, raster.level0_origin_xy, raster.level0_cell)
    return LayerData(raster.values, settings | frame, "image")


def captions_layer(
    placements: Sequence[Placement],
    numbers: Sequence[tuple[np.ndarray, str]] = (),
    up_yx: ArrayLike = (-1, 0),
    um_per_pixel: float = 0.0,
) -> LayerData:
    """Make the layer that writes each slide's name above it, and hotspots' numbers on discs.

    ``numbers`` have their places on the canvas, and ``up_yx`` points to the top of the screen.
    """
    up, sizes = np.array(up_yx), np.array([slide.size_um[::-1] for slide in placements])
    to_edges = (sizes / 2 / np.maximum(np.abs(up), 1e-9)).min(axis=1) + _ABOVE_PIXELS * um_per_pixel
    letters_per_um = _CAPTION_LETTERS / sizes[:, 1].sum()
    anchors, captions = [], []
    for slide, to_edge in zip(placements, to_edges, strict=True):
        anchors.append(slide.corners_yx.mean(axis=0) + up * to_edge)
        name = shortened(slide.name, max(6, int(letters_per_um * slide.size_um[0])))
        captions.append(name if slide.to_scale else f"{name} (not to scale)")
    counts = len(placements), len(numbers)
    # As a feature, so that braces in a name are not read as a format.
    text = {"string": {"feature": "caption"}, "color": INK, "size": 8, "anchor": "center"}
    settings = {
        "name": "Captions",
        "features": {"caption": captions + [label for _, label in numbers]},
        "text": text,
        "face_color": to_rgba_array(["none", "white"]).repeat(counts, axis=0),
        "border_color": to_rgba_array(["none", "white"]).repeat(counts, axis=0),
        "size": 1,
        "canvas_size_limits": (_DISC_PIXELS, _DISC_PIXELS),
        "metadata": {OURS: True},
    }
    return LayerData(np.array(anchors + [at for at, _ in numbers]), settings | _AXES, "points")


def lines_layer(lines: Sequence[Lines], name: str) -> LayerData:
    """Draw [segments, 2 ends, world yx] in their colours, as Vectors: Shapes take seconds."""
    segments, names = zip(*lines, strict=True)
    edges = np.concatenate(segments)
    vectors = np.stack([edges[:, 0], edges[:, 1] - edges[:, 0]], axis=1)
    colours = to_rgba_array(names).repeat(list(map(len, segments)), axis=0)
    settings = {"name": name, "edge_color": colours if len(edges) else INK, "vector_style": "line"}
    return LayerData(vectors, settings | {"opacity": 1.0} | _AXES, "vectors")


def _frame(placement: Placement, level0_origin_xy: tuple[int, int], cell: float) -> dict[str, Any]:
    first_centre = placement.world_yx(np.add(level0_origin_xy, cell / 2))
    return {"scale": (cell * placement.mpp,) * 2, "translate": tuple(first_centre), **_AXES}
