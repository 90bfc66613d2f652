"""Draw one slide under its heatmap."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from napari_moozy.export.context import ExportContext
from napari_moozy.heatmaps.adaptive_regions import region_outlines
from napari_moozy.heatmaps.legend import OPACITY, model_line, overlay_colours, scale_line
from napari_moozy.heatmaps.raster import coverage, rasterise
from napari_moozy.heatmaps.spreading import spread
from napari_moozy.heatmaps.underlay import STRIPES, Underlay, glass_colour
from napari_moozy.records import Pixels

_LONGER_SIDE_INCHES = 8.0
LABEL_PLATE = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0, "alpha": 0.85}
Background = tuple[Pixels, tuple[int, int, int, int]]  # with its level-0 left, right, bottom, top


def overlay_figure(context: ExportContext, index: int, background: Background | None) -> Figure:
    """Draw a slide's heatmap over a picture of its tissue, with a scale bar and a legend.

    The axes are in level-0 pixels. With no ``background``, the heatmap is opaque.
    """
    features = context.result.slides[index].features
    grid = features.grid
    kind = context.legend
    raster = rasterise(*spread(features, context.levels[index]))
    left, top = raster.level0_origin_xy
    rows, columns = raster.values.shape
    extent = (left, left + columns * raster.level0_cell, top + rows * raster.level0_cell, top)
    frame = background[1] if background else extent
    size = np.array([frame[1] - frame[0], frame[2] - frame[3]])
    width, height = size * _LONGER_SIDE_INCHES / size.max()

    figure = Figure((max(width, 6.0), max(height, 1.0) + 1.8), layout="constrained")
    axes = figure.add_subplot()
    if background:
        pixels = background[0]
        underlay = Underlay(
            coverage(features, context.result.slides[index].used), glass_colour(pixels)
        )
        step = size[0] / pixels.shape[1]
        axes.imshow(underlay.applied(pixels, (frame[0], frame[3]), step), extent=frame)
    colours = overlay_colours(kind)
    alpha = OPACITY if background else 1.0
    heatmap = axes.imshow(raster.values, colours, alpha=alpha, extent=extent, vmin=0, vmax=1)
    heatmap.set_interpolation("nearest")
    axes.set(xlim=frame[:2], ylim=frame[2:], xticks=[], yticks=[])
    axes.set_title(textwrap.fill(f"{context.names[index]}: {kind.title}", 60), parse_math=False)
    if grid.mpp is not None:
        add_scale_bar(axes, size[0], size[1], grid.mpp)
    scale = ScalarMappable(cmap=colours)
    bar = figure.colorbar(scale, ax=axes, location="bottom", shrink=0.6, aspect=35, pad=0.02)
    middle = "none" if kind.is_signed else f"ranked {scale_line(context.within_slide)}"
    bar.set_ticks([0, 0.5, 1], labels=[kind.low, middle, kind.high])
    model = textwrap.fill(model_line(context.model), 70)
    lines = [kind.meaning, STRIPES, model] if background else [kind.meaning, model]
    if sampling := context.result.sampling:
        lines.insert(0, textwrap.fill(sampling.notice, 70))
    figure.supxlabel("\n".join(lines), fontsize="medium", parse_math=False)
    for edges, colour in region_outlines(context.result.slides[index]):
        draw_outline(axes, edges, colour)
    return figure


def draw_outline(
    axes: Axes, edges: np.ndarray, colour: str, label: str = "", style: str = "-"
) -> None:
    """Draw ``edges`` [segments, 2 ends, level-0 xy] in one of matplotlib's line styles."""
    runs = np.split(edges, 1 + np.flatnonzero((edges[1:, 0] != edges[:-1, 1]).any(axis=1)))
    rings = [np.vstack([run[:, 0], run[-1:, 1]]) for run in runs]
    lines = LineCollection(rings, colors=colour, linewidths=1.2, linestyles=style)
    axes.add_collection(lines, autolim=False)
    if label:
        # Inside the box and the picture, so that it is neither cut off nor another box's.
        left, top = np.maximum(edges.min(axis=(0, 1)), (axes.get_xlim()[0], axes.get_ylim()[1]))
        axes.text(left, top, label, fontsize="small", va="top", bbox=LABEL_PLATE)


def add_scale_bar(axes: Axes, level0_width: float, level0_height: float, mpp: float) -> None:
    """Put a bar of a round length in the corner of axes that are in level-0 pixels."""
    room_um = level0_width * mpp / 4
    decade = 10 ** math.floor(math.log10(room_um))
    length_um = max(step * decade for step in (1, 2, 5) if step * decade <= room_um)
    label = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    thickness = max(level0_width, level0_height) / 250
    bar = AnchoredSizeBar(
        axes.transData, length_um / mpp, label, "lower right", pad=0.4, size_vertical=thickness
    )
    axes.add_artist(bar)
