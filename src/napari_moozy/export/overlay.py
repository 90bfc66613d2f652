"""A picture of one slide under its heatmap."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from napari_moozy.heatmaps.legend import OPACITY, model_line, overlay_colours, scale_line
from napari_moozy.heatmaps.raster import Raster
from napari_moozy.map_kinds import MapKind
from napari_moozy.records import ModelIdentity, Pixels

_LONGER_SIDE_INCHES = 8.0
Background = tuple[Pixels, tuple[int, int, int, int]]  # with its level-0 left, right, bottom, top


def overlay_figure(
    raster: Raster,
    background: Background | None,
    mpp: float | None,
    name: str,
    kind: MapKind,
    model: ModelIdentity,
    within_slide: bool = False,
) -> Figure:
    left, top = raster.level0_origin_xy
    rows, columns = raster.values.shape
    extent = (left, left + columns * raster.level0_cell, top + rows * raster.level0_cell, top)
    frame = background[1] if background else extent
    size = np.array([frame[1] - frame[0], frame[2] - frame[3]])
    width, height = size * _LONGER_SIDE_INCHES / size.max()

    figure = Figure((max(width, 6.0), max(height, 1.0) + 1.6), layout="constrained")
    axes = figure.add_subplot()
    if background:
        axes.imshow(background[0], extent=frame)
    colours = ScalarMappable(Normalize(0, 1), overlay_colours(kind))
    axes.imshow(
        raster.values,
        cmap=colours.cmap,
        vmin=0,
        vmax=1,
        alpha=OPACITY if background else 1.0,
        extent=extent,
        interpolation="nearest",
    )
    axes.set(xlim=frame[:2], ylim=frame[2:], xticks=[], yticks=[])
    axes.set_title(textwrap.fill(f"{name}: {kind.title}", 60), parse_math=False)
    if mpp is not None:
        _add_scale_bar(axes, size[0], size[1], mpp)
    bar = figure.colorbar(colours, ax=axes, location="bottom", shrink=0.6, aspect=35, pad=0.02)
    middle = "none" if kind.is_signed else f"ranked {scale_line(within_slide)}"
    bar.set_ticks([0, 0.5, 1], labels=[kind.low, middle, kind.high])
    figure.supxlabel(
        f"{kind.meaning}\n{textwrap.fill(model_line(model), 70)}",
        fontsize="medium",
        parse_math=False,
    )
    return figure


def draw_outline(
    axes: Axes, edges: np.ndarray, colour: str, label: str = "", is_dashed: bool = False
) -> None:
    """``edges`` are [segments, 2 ends, level-0 xy]."""
    runs = np.split(edges, 1 + np.flatnonzero((edges[1:, 0] != edges[:-1, 1]).any(axis=1)))
    rings = [np.vstack([run[:, 0], run[-1:, 1]]) for run in runs]
    axes.add_collection(
        LineCollection(rings, colors=colour, linewidths=1.2, linestyles="--" if is_dashed else "-"),
        autolim=False,
    )
    if label:
        # Inside the box and the picture, so that it is neither cut off nor another box's.
        left, top = np.maximum(edges.min(axis=(0, 1)), (axes.get_xlim()[0], axes.get_ylim()[1]))
        plate = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0, "alpha": 0.85}
        axes.text(left, top, label, fontsize="small", va="top", color=colour, bbox=plate)


def _add_scale_bar(axes: Axes, level0_width: float, level0_height: float, mpp: float) -> None:
    room_um = level0_width * mpp / 4
    decade = 10 ** math.floor(math.log10(room_um))
    length_um = max(step * decade for step in (1, 2, 5) if step * decade <= room_um)
    label = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    thickness = max(level0_width, level0_height) / 250
    axes.add_artist(
        AnchoredSizeBar(
            axes.transData, length_um / mpp, label, "lower right", pad=0.4, size_vertical=thickness
        )
    )
