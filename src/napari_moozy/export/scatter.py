"""Draw a case's projection on a matplotlib figure, for the embedding panel and for pictures."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D

from napari_moozy.export.legend import COLORMAP, Legend
from napari_moozy.records import Floats, Ints, Projection

_MAX_LABEL = 24


def draw_groups(
    figure: FigureBase, projection: Projection, groups: Ints, names: Sequence[str]
) -> Axes:
    """Colour each point by its group, with a key."""
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = palette(np.arange(len(names)) % palette.N)
    axes = _scatter(figure, projection, colours[groups])
    key = axes.legend(
        [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours],
        [_shortened(name) for name in names],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=max(1, 44 // (4 + min(_MAX_LABEL, max(map(len, names))))),
        frameon=False,
        fontsize="small",
        handletextpad=0,
        columnspacing=0.6,
    )
    for text in key.get_texts():
        text.set_parse_math(False)
    return axes


def draw_ranks(
    figure: FigureBase, projection: Projection, ranks: Sequence[Floats], legend: Legend
) -> Axes:
    """Colour each point as the heatmap colours its patch."""
    starts = np.cumsum([0, *map(len, ranks)])
    values = np.concatenate(ranks)[starts[projection.slide_index] + projection.patch_index]
    axes = _scatter(figure, projection, colormaps[COLORMAP].with_extremes(bad="grey")(values))
    bar = figure.colorbar(
        ScalarMappable(cmap=COLORMAP), ax=axes, location="bottom", shrink=0.8, aspect=30, pad=0.02
    )
    bar.set_ticks(
        [0, 0.5, 1],
        labels=[legend.low, legend.title, legend.high],
        fontsize="small",
        parse_math=False,
    )
    return axes


def cluster_names(projection: Projection) -> list[str]:
    return [f"Cluster {number + 1}" for number in range(projection.cluster.max() + 1)]


def _scatter(figure: FigureBase, projection: Projection, colours: np.ndarray) -> Axes:
    # Shuffled, so that the last slide does not cover the others.
    order = np.random.default_rng(0).permutation(len(projection.xy))
    size = float(np.clip(16_000 / len(order), 1.5, 40))
    axes = figure.add_subplot()
    x, y = projection.xy[order].T
    axes.scatter(x, y, c=colours[order], s=size, linewidths=0)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_color("0.8")
    return axes


def _shortened(name: str) -> str:
    """Slide names differ at either end, so the middle goes."""
    half = _MAX_LABEL // 2
    return name if len(name) <= _MAX_LABEL else f"{name[:half]}…{name[1 - half :]}"
