"""Put a Leica SCN's scanned regions at their places on the slide, as tiffslide lays them out."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tiffslide import TiffSlide

from napari_moozy.slides.formats.contents import Box, Contents, Level, Window, blank, downsample_of
from napari_moozy.slides.formats.messages import raise_unless_damage
from napari_moozy.slides.formats.tiff.level import coding_of, read_level
from napari_moozy.slides.formats.tiff.plane import Plane
from napari_moozy.slides.formats.tiff.tifffile_compat import unusable
from napari_moozy.slides.pixel_size import stated_pixel_size

_Region = tuple[Box, Any]  # where it lies on a level, and what reads it


def open_leica(path: Path) -> Contents | None:
    """Open an SCN, or give None for fluorescence, focal stacks and layouts that are unknown."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            slide = TiffSlide(file)
            facts = slide.properties
        except Exception as error:  # Whatever it cannot lay out, it raises for.
            raise_unless_damage(path, error)
            return None
        try:  # tiffslide documents neither its layout nor the parsed file.
            series = slide.ts_tifffile.series
            layout = facts["tiffslide.series-composition"]
            offsets = layout["located_series"]
            sizes = [(width, height) for height, width, *_ in layout["level_shapes"]]
            stated = [facts[f"tiffslide.{key}"] for key in ("mpp-x", "mpp-y", "objective-power")]
            origin = facts["tiffslide.bounds-x"], facts["tiffslide.bounds-y"]
        except (AttributeError, KeyError) as error:
            raise unusable("tiffslide", error) from error
        scans = {scan: offsets[number] for number, scan in enumerate(series) if number in offsets}
        is_colour = all(scan.axes == "YXS" and scan.dtype == "uint8" for scan in scans)
        if len(scans) < len(offsets) or not is_colour:
            return None
        levels = []
        for number, size in enumerate(sizes[: min(len(scan.levels) for scan in scans)]):
            regions = [_region(path, scan.levels[number], yx[number]) for scan, yx in scans.items()]
            levels.append(Level(*size, downsample_of(sizes[0], size), partial(_read, regions)))
        profile = next(iter(scans)).keyframe.iccprofile
    pixel_size = stated_pixel_size(*stated)
    return Contents(levels, pixel_size, "tiffslide", icc_profile=profile, scan_origin_xy=origin)


def _region(path: Path, level: Any, offset_yx: Sequence[int]) -> _Region:
    plane = Plane(path, level.keyframe)
    coding = coding_of(level.keyframe)
    assert coding is not None
    place = Box(0, 0, plane.width, plane.height).moved(offset_yx[1], offset_yx[0])
    return place, partial(read_level, [plane], coding)


def _read(regions: Sequence[_Region], box: Box) -> Window:
    pixels = blank(box)
    damaged = []
    for place, read in regions:
        part = place.overlap(box)
        if not part.is_empty:
            window = read(part.moved(-place.left, -place.top))
            pixels[part.within(box)] = window.pixels
            damaged += [tile.moved(place.left, place.top) for tile in window.damaged]
    return Window(pixels, tuple(damaged))
