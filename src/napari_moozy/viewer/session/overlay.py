"""Compute what the overlay shows: a map of the result, or one that the reader derived from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.colors import to_hex

from napari_moozy.heatmaps.adaptive_regions import region_outlines
from napari_moozy.heatmaps.legend import OPACITY
from napari_moozy.heatmaps.palettes import DEFAULT_PALETTE, Palette
from napari_moozy.heatmaps.raster import Raster, coverage, rasterise, rasterise_groups
from napari_moozy.heatmaps.scaling import display_levels
from napari_moozy.heatmaps.spreading import spread
from napari_moozy.map_kinds import CLUSTERS, TISSUE_CLASSES, WHAT_IF, Scale, map_kind
from napari_moozy.records import Floats, PatchGrid, Preview, Projection
from napari_moozy.slides.tissue.outline import outline_segments
from napari_moozy.store.case import CaseResult

Outlines = list[tuple[np.ndarray, str]]  # [segments, 2 ends, level-0 xy], and their colour
# Each is a level, whether the tissue above it is enclosed, and where on the scale its colour lies.
_CONTOURS = ((0.5, True, 0.1), (0.75, True, 0.6), (0.9, True, 1.0))
_SIGNED_CONTOURS = ((0.25, False, 0.0), (0.75, True, 1.0))


@dataclass(frozen=True, eq=False)
class DerivedMap:
    """This is a map that the viewer made, with a value for each patch, by the slide's name."""

    by_slide: Mapping[str, Floats]
    group_names: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HeatmapStyle:
    """This says which map is shown, and how it is scaled and drawn."""

    kind: str = ""  # one of the result's maps, which also decides the hotspots
    instead: str | None = None  # a derived map, shown in place of that one
    within_slide: bool = False
    threshold: float = 0.0  # Ranks up to this are hidden.
    smoothing: float = 0.0  # in patch sides
    opacity: float = OPACITY
    visible: bool = True
    fades: bool = True  # at high power, where one patch's colour would drown the stain
    palette: Palette = DEFAULT_PALETTE
    as_contours: bool = False  # in place of the colours, where a map is graded
    greys_tissue: bool = False  # under the heatmap

    @property
    def shown(self) -> str:
        """This names the map that the overlay shows."""
        return self.instead or self.kind

    def levels(self, result: CaseResult) -> list[Floats]:
        """Put the result's chosen map on the colour scale, slide by slide."""
        return display_levels([slide.maps for slide in result.slides], self.kind, self.within_slide)


@dataclass(frozen=True, eq=False)
class Overlay:
    """An overlay is one map, ready to draw. Each of its parts goes by the slide's path."""

    kind: str
    rasters: dict[Path, Raster] = field(default_factory=dict)
    grids: dict[Path, PatchGrid] = field(default_factory=dict)
    values: dict[Path, tuple[Floats, Floats]] = field(default_factory=dict)  # levels, and raw
    analysed: dict[Path, Raster] = field(default_factory=dict)  # the patches that the model saw
    outlines: dict[Path, Outlines] = field(default_factory=dict)  # of the model's regions
    contours: dict[Path, Outlines] = field(default_factory=dict)  # if they were asked for
    sampled: set[Path] = field(default_factory=set)  # the slides whose values are spread
    group_names: Mapping[int, str] = field(default_factory=dict)

    def reading_at(self, path: Path, level0_xy: np.ndarray) -> str:
        """Give the value at a point of a slide in words."""
        x, y = level0_xy[:, None]
        if path not in self.analysed or not self.analysed[path].covers(x, y).item():
            return "not analysed"
        distances = np.abs(self.grids[path].level0_centres - level0_xy).max(axis=1)
        reading = self.reading(path, int(distances.argmin()))
        is_in_sample = (
            path not in self.sampled or distances.min() <= self.grids[path].level0_side / 2
        )
        return reading if is_in_sample else f"not in the sample; nearby, {reading}"

    def reading(self, path: Path, row: int) -> str:
        """Give one patch's value in words."""
        levels, raw_values = self.values[path]
        level, raw, kind = levels[row], raw_values[row], map_kind(self.kind)
        if kind.scale is Scale.MASK:
            return "not selected" if np.isnan(level) else "selected"
        if np.isnan(level):
            return "unclassified" if self.group_names else "no value"
        if kind.scale is Scale.GROUPS:
            return self.group_names.get(int(raw), f"cluster {raw + 1:.0f}")
        if kind.is_signed:
            return f"{kind.high if raw > 0 else kind.low}, {raw:+.2g}"
        side, share = ("top", 1 - level) if level > 0.5 else ("bottom", level)
        return f"{side} {max(0.01, share):.0%} (value {raw:.3g})"


class PreviewOverlay:
    """This is a preview, ready to draw, and blurred by as much as it is rough."""

    def __init__(self, preview: Preview) -> None:
        seen, total = preview.seen, preview.total
        self.kind, self.model = preview.kind, preview.model
        self.notice = f"PREVIEW from {seen:,} of {total:,} patches. The final heatmap may differ."
        self.rasters = {
            path: rasterise(grid, preview.levels[path], math.sqrt(total / seen) / 3)
            for path, grid in preview.grids.items()
        }


def compute_overlay(
    result: CaseResult,
    style: HeatmapStyle,
    derived: DerivedMap | None = None,
    projection: Projection | None = None,
) -> Overlay:
    """Scale and rasterise the map that a style asks for. It is slow, so call it from a job."""
    name, slides = style.shown, result.slides
    if name == CLUSTERS and projection is not None:
        raw_maps = projection.by_patch(projection.cluster, slides)
    elif derived is not None:
        raw_maps = [derived.by_slide[slide.name] for slide in slides]
    else:
        name = style.kind
        raw_maps = [slide.maps[name] for slide in slides]
    scaled = display_levels([{name: raw} for raw in raw_maps], name, style.within_slide)
    kind, overlay = (
        map_kind(name),
        Overlay(name, group_names=derived.group_names if derived else {}),
    )
    smoothing, threshold = (style.smoothing, style.threshold) if kind.is_graded else (0, 0)
    as_contours = style.as_contours and kind.is_graded
    for slide, levels, raw in zip(slides, scaled, raw_maps, strict=True):
        path, grid = slide.source.path, slide.features.grid
        painted = (grid, levels) if kind.scale is Scale.MASK else spread(slide.features, levels)
        if kind.scale is Scale.GROUPS:
            overlay.rasters[path] = rasterise_groups(*painted)
        else:
            overlay.rasters[path] = rasterise(*painted, smoothing, threshold, kind.is_signed)
        overlay.grids[path], overlay.values[path] = grid, (levels, raw)
        used = np.isfinite(raw) if name.startswith(WHAT_IF) else slide.used
        if name == TISSUE_CLASSES:  # Patches that the slide model did not see have a class too.
            used = used | np.isfinite(raw)
        overlay.analysed[path] = coverage(slide.features, used)
        if slide.features.passed_over_xy is not None:
            overlay.sampled.add(path)
        if as_contours:
            smooth = rasterise(*painted, smoothing)
            overlay.contours[path] = _contours(smooth, style, kind.is_signed)
        if not name.startswith(WHAT_IF):  # A what-if has other regions than the result's.
            overlay.outlines[path] = region_outlines(slide)
    return overlay


def _contours(raster: Raster, style: HeatmapStyle, is_signed: bool) -> Outlines:
    """Enclose the tissue beyond a few levels, or with a threshold only what passes that."""
    steps: tuple[tuple[float, bool, float], ...] = _SIGNED_CONTOURS if is_signed else _CONTOURS
    if (least := style.threshold) and is_signed:
        steps = ((1 - least) / 2, False, 0.0), ((1 + least) / 2, True, 1.0)
    elif least:
        steps = ((least, True, 1.0),)
    height, width = np.multiply(raster.values.shape, raster.level0_cell)
    outlines = []
    for level, is_above, shade in steps:
        inside = raster.values > level if is_above else raster.values < level
        edges = outline_segments(inside, width, height) + raster.level0_origin_xy
        outlines.append((edges, to_hex(style.palette.colours(shade))))
    return outlines
