"""Leica SCN: scanned regions at their places on the whole slide, as tiffslide lays them out."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tiffslide import TiffSlide

from napari_moozy.slides.formats.contents import Box, Contents, Level, Window, blank, downsample_of
from napari_moozy.slides.formats.tiff.level import coding_of, read_level
from napari_moozy.slides.formats.tiff.plane import Plane
from napari_moozy.slides.pixel_size import stated_pixel_size

_Region = tuple[Box, Any]  # where it lies on a level, and what reads it


def open_leica(path: Path) -> Contents | None:
    """None for fluorescence, focal stacks and layouts that tiffslide does not know."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            slide = TiffSlide(file)
            facts, series = slide.properties, slide.ts_tifffile.series
            layout = facts["tiffslide.series-composition"]
            located = {series[number]: at for number, at in layout["located_series"].items()}
        except Exception:  # Whatever it cannot lay out, it raises for.
            return None
        if any(it.axes != "YXS" or it.dtype != "uint8" for it in located):
            return None
        sizes = [(width, height) for height, width, *_ in layout["level_shapes"]]
        levels = []
        for number, size in enumerate(sizes[: min(len(it.levels) for it in located)]):
            regions = [_region(path, it.levels[number], at[number]) for it, at in located.items()]
            levels.append(Level(*size, downsample_of(sizes[0], size), partial(_read, regions)))
        profile = next(iter(located)).keyframe.iccprofile
    stated = (facts[f"tiffslide.{key}"] for key in ("mpp-x", "mpp-y", "objective-power"))
    origin = facts["tiffslide.bounds-x"], facts["tiffslide.bounds-y"]
    return Contents(
        levels, stated_pixel_size(*stated), "tiffslide", icc_profile=profile, scan_origin_xy=origin
    )


def _region(path: Path, level: Any, offset_yx: Sequence[int]) -> _Region:
    plane, coding = Plane(path, level.keyframe), coding_of(level.keyframe)
    assert coding is not None
    place = Box(0, 0, plane.width, plane.height).moved(offset_yx[1], offset_yx[0])
    return place, partial(read_level, [plane], coding)


def _read(regions: Sequence[_Region], box: Box) -> Window:
    pixels, damaged = blank(box), []
    for place, read in regions:
        if not (part := place.overlap(box)).is_empty:
            window = read(part.moved(-place.left, -place.top))
            pixels[part.within(box)] = window.pixels
            damaged += [tile.moved(place.left, place.top) for tile in window.damaged]
    return Window(pixels, tuple(damaged))
