"""Draw a slide's tissue classes, and the outcome of a deletion test."""

import textwrap

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from napari_moozy.export.context import ExportContext
from napari_moozy.export.overview import overview_figure
from napari_moozy.heatmaps.legend import OPACITY, shortened
from napari_moozy.heatmaps.raster import rasterise_groups
from napari_moozy.store.reviews.deletion import DeletionTest
from napari_moozy.tissue_classes.areas import tissue_of
from napari_moozy.tissue_classes.class_map import TAUGHT
from napari_moozy.tissue_classes.names import class_colours


def class_figure(context: ExportContext, index: int) -> Figure:
    """Draw one slide under its tissue classes, with a key."""
    mapped = context.class_map
    assert mapped is not None
    grid, labels, _ = tissue_of(mapped, index)
    raster = rasterise_groups(grid, np.where(labels < 0, np.nan, labels).astype(np.float32))
    left, top = raster.level0_origin_xy
    height, width = np.multiply(raster.values.shape, raster.level0_cell)
    by_class = class_colours(mapped.classes)
    colours = [by_class[name] for name in mapped.classes]
    figure = overview_figure(context, index)
    figure.set_figheight(figure.get_figheight() + 0.9)
    (axes,) = figure.axes
    axes.imshow(
        raster.values,
        ListedColormap(colours),
        vmin=-0.5,
        vmax=len(colours) - 0.5,
        alpha=OPACITY,
        extent=(left, left + width, top + height, top),
        interpolation="nearest",
    )
    swatches = [Patch(color=colour, alpha=OPACITY) for colour in colours]
    names = [shortened(name, 24) for name in mapped.classes]
    key = axes.legend(swatches, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
    for text in key.get_texts():
        text.set_parse_math(False)
    figure.supxlabel(f"{TAUGHT}\nTissue with no colour is unclassified.", fontsize="small")
    return figure


def deletion_figure(test: DeletionTest, inches: tuple[float, float] = (6.0, 3.6)) -> Figure:
    """Plot how far the result moves against the share of the patches that is removed."""
    figure = Figure(inches, layout="constrained")
    axes, shares = figure.add_subplot(), (0, *test.shares)
    drawn = np.pad(test.random, ((0, 0), (1, 0)))
    axes.fill_between(shares, drawn.min(axis=0), drawn.max(axis=0), color="0.8", linewidth=0)
    axes.plot(shares, (0, *test.top), "o-", color="#008040", label="Top")
    axes.plot(shares, drawn.mean(axis=0), ":", color="0.3", label=f"Random ({len(drawn)} draws)")
    axes.plot(shares, (0, *test.bottom), "s--", color="#001a99", label="Bottom")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel("Patches removed")
    if test.target:
        axes.set_ylabel(textwrap.fill(f"Fall in the score of {test.target}", 30), parse_math=False)
    else:
        axes.set_ylabel("The embedding moves by")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, fontsize="small")
    return figure
