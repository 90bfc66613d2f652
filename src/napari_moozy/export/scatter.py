"""Draw a case's projection on a matplotlib figure, for the embedding panel and for pictures."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D

from napari_moozy.heatmaps.legend import group_colours, shortened
from napari_moozy.heatmaps.palettes import DEFAULT_PALETTE
from napari_moozy.map_kinds import MapKind
from napari_moozy.records import Floats, Ints, Mask, Pixels, Projection

_MAX_LABEL = 24
_IMAGE_SIDE = 512
_MARGIN = 0.04
_UNSELECTED = (222, 222, 222)


class Points:
    """This draws points as one image, since matplotlib takes half a second for 50,000 markers."""

    def __init__(self, figure: FigureBase, xy: Floats, colours: np.ndarray) -> None:
        span = np.where(np.ptp(xy, axis=0) > 0, np.ptp(xy, axis=0), 1)
        low = xy.min(axis=0) - _MARGIN * span
        span = span * (1 + 2 * _MARGIN)
        self._cells = ((xy - low) / span * _IMAGE_SIDE).astype(np.int64)
        self._colours = (255 * colours[:, :3]).astype(np.uint8)
        # Shuffled, so that the last slide does not cover the others.
        self._order = np.random.default_rng(0).permutation(len(xy))
        self.axes: Axes = figure.add_subplot()
        extent = low[0], low[0] + span[0], low[1], low[1] + span[1]
        pixels = self._painted(None)
        self._image = self.axes.imshow(
            pixels, origin="lower", extent=extent, aspect="auto", interpolation="bilinear"
        )
        self.axes.set(xticks=[], yticks=[], autoscale_on=False, box_aspect=1)  # or dots are oval
        self.axes.spines[:].set_color("0.8")

    def light_up(self, selected: Mask | None) -> None:
        """Grey out all but the selected points, and bring those to the top. None shows all."""
        self._image.set_data(self._painted(selected))

    def _painted(self, selected: Mask | None) -> Pixels:
        order = self._order
        colours = self._colours
        if selected is not None:
            order = order[np.argsort(selected[order], kind="stable")]
            colours = np.where(selected[:, None], colours, np.array(_UNSELECTED, np.uint8))
        radius = float(np.clip(150 / np.sqrt(len(order)), 1, 7))
        reach = np.arange(-int(radius), int(radius) + 1)
        dx, dy = np.meshgrid(reach, reach)
        disc = (dy * _IMAGE_SIDE + dx)[np.hypot(dx, dy) <= radius]
        x, y = self._cells[order].T
        topmost = np.full(_IMAGE_SIDE**2, len(order))
        topmost[(y * _IMAGE_SIDE + x)[:, None] + disc] = order[:, None]
        palette = np.vstack([colours, np.full((1, 3), 255, np.uint8)])
        return palette[topmost].reshape(_IMAGE_SIDE, _IMAGE_SIDE, 3)


def draw_groups(figure: FigureBase, xy: Floats, groups: Ints, names: Sequence[str]) -> Points:
    """Colour each point by its group, with a key."""
    colours = group_colours(len(names))
    points = Points(figure, xy, colours[groups])
    listed = names[:12]
    key = points.axes.legend(
        [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours[:12]],
        [shortened(name, _MAX_LABEL) for name in listed],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=max(1, 44 // (4 + min(_MAX_LABEL, max(map(len, listed))))),
        frameon=False,
        fontsize="small",
        handletextpad=0,
        columnspacing=0.6,
    )
    for text in key.get_texts():
        text.set_parse_math(False)
    return points


def draw_ranks(
    figure: FigureBase, projection: Projection, ranks: Sequence[Floats], kind: MapKind
) -> Points:
    """Colour each point as the heatmap colours its patch."""
    colours = DEFAULT_PALETTE.colours.with_extremes(bad="grey")
    points = Points(figure, projection.xy, colours(projection.by_point(ranks)))
    scale = ScalarMappable(cmap=colours)
    bar = figure.colorbar(scale, ax=points.axes, location="bottom", shrink=0.8, aspect=30, pad=0.02)
    labels = [kind.low, shortened(kind.title, 30), kind.high]
    bar.set_ticks([0, 0.5, 1], labels=labels, fontsize="small", parse_math=False)
    return points


def draw_numbers(figure: FigureBase, xy: Floats, values: Floats) -> Points:
    """Colour each point by a number, with a colour bar. Points with no value are grey."""
    colours = colormaps["viridis"].with_extremes(bad="0.75")
    scale = ScalarMappable(Normalize(float(np.nanmin(values)), float(np.nanmax(values))), colours)
    points = Points(figure, xy, scale.to_rgba(values))
    figure.colorbar(scale, ax=points.axes, location="bottom", shrink=0.8, aspect=30, pad=0.02)
    return points


def cluster_names(projection: Projection) -> list[str]:
    """Name a projection's clusters, counting from 1."""
    return [f"Cluster {number + 1}" for number in range(projection.cluster.max() + 1)]
