"""What the overlay shows: a map of the result, or one that the reader derived from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_moozy.export.adaptive_regions import region_outlines
from napari_moozy.heatmaps import legend
from napari_moozy.heatmaps.raster import Raster, rasterise
from napari_moozy.heatmaps.scaling import display_levels
from napari_moozy.map_kinds import CLUSTERS, SELECTION, map_kind
from napari_moozy.records import Floats, Preview, Projection
from napari_moozy.store.case import CaseResult

BySlide = Mapping[str, Floats]  # a value for each patch, by slide name


@dataclass(frozen=True)
class Display:
    kind: str = "case_relevance"
    instead: str | None = None  # a derived map, shown in place of that one
    within_slide: bool = False
    threshold: float = 0.0  # ranks up to this are hidden
    smoothing: float = 0.0  # in patch sides
    opacity: float = legend.OPACITY
    visible: bool = True
    fades: bool = True  # at high power, where one patch's colour would drown the stain

    @property
    def shown(self) -> str:
        return self.instead or self.kind

    def levels(self, result: CaseResult) -> list[Floats]:
        return display_levels([it.maps for it in result.slides], self.kind, self.within_slide)


@dataclass(frozen=True, eq=False)
class Painted:
    """By the slides' paths."""

    kind: str
    rasters: dict[Path, Raster]
    levels: dict[Path, Floats]
    raw: dict[Path, Floats]
    outlines: dict[Path, list[tuple[np.ndarray, str]]]  # of the model's regions, with colours

    def reading(self, path: Path, row: int) -> str:
        """One patch's value, in words."""
        level, raw = self.levels[path][row], self.raw[path][row]
        words = map_kind(self.kind)
        if self.kind == SELECTION:
            return "not selected" if np.isnan(level) else "selected"
        if np.isnan(level):
            return "no value"
        if self.kind == CLUSTERS:
            return f"cluster {raw + 1:.0f}"
        if words.is_signed:
            return f"{words.high if raw > 0 else words.low}, {raw:+.2g}"
        side, share = ("top", 1 - level) if level > 0.5 else ("bottom", level)
        return f"{side} {max(0.01, share):.0%} (value {raw:.3g})"


@dataclass(frozen=True, eq=False)
class PaintedPreview:
    kind: str
    rasters: dict[Path, Raster]
    preview: Preview

    @classmethod
    def of(cls, preview: Preview) -> "PaintedPreview":
        smoothing = math.sqrt(preview.total / preview.seen) / 3  # Blur shows how rough it is.
        rasters = {
            path: rasterise(grid, preview.levels[path], smoothing)
            for path, grid in preview.grids.items()
        }
        return cls(preview.kind, rasters, preview)

    @property
    def notice(self) -> str:
        seen, total = self.preview.seen, self.preview.total
        return f"PREVIEW from {seen:,} of {total:,} patches. The final heatmap may differ."


def paint(
    result: CaseResult, display: Display, derived: BySlide | None, projection: Projection | None
) -> Painted:
    kind, slides = display.shown, result.slides
    if kind == CLUSTERS and projection is not None:
        raw = projection.by_patch(projection.cluster, slides)
        levels = display_levels([{kind: it} for it in raw], kind)
    elif derived is not None:
        raw = [derived[slide.name] for slide in slides]
        levels = display_levels([{kind: it} for it in raw], kind, display.within_slide)
    else:
        kind, raw, levels = (
            display.kind,
            [it.maps[display.kind] for it in slides],
            display.levels(result),
        )
    words = map_kind(kind)
    smoothing, threshold = (display.smoothing, display.threshold) if words.is_graded else (0, 0)
    paths = [slide.source.path for slide in slides]
    rasters = [
        rasterise(slide.features.grid, own, smoothing, threshold, words.is_signed)
        for slide, own in zip(slides, levels, strict=True)
    ]
    return Painted(
        kind,
        dict(zip(paths, rasters, strict=True)),
        dict(zip(paths, levels, strict=True)),
        dict(zip(paths, raw, strict=True)),
        {slide.source.path: region_outlines(slide) for slide in slides},
    )
