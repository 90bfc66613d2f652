"""TIFF-based slides, through tiffslide and zarr."""

import logging
import struct
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import tifffile
from tiffslide import TiffSlide
from tiffslide._zarr import get_zarr_selection  # read_region rounds through level 0

from napari_moozy.errors import MoozyError
from napari_moozy.records import Pixels
from napari_moozy.slides.lazy import lazy_rgb
from napari_moozy.slides.pixel_size import PixelSize, stated_pixel_size


@dataclass(frozen=True)
class TiffContents:
    levels: list[da.Array]
    pixel_size: PixelSize


def open_tiff(path: Path) -> TiffContents:
    """Open a slide lazily, refusing one that is incomplete or not 8-bit colour."""
    # tifffile logs what we report in our own words; a handler keeps that off standard error.
    logger = logging.getLogger("tifffile")
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*metadata parsing")
            slide = TiffSlide(path.absolute())
            properties = slide.properties
        series = slide.ts_tifffile.series[properties["tiffslide.series-index"]]
        _require_complete(slide.ts_tifffile, series, path)
        _require_rgb(series, path)
        levels = [
            lazy_rgb(partial(_read, slide, path, level), height, width)
            for level, (width, height) in enumerate(slide.level_dimensions)
        ]
    except MoozyError:
        raise
    except Exception as error:  # A damaged header can make the parsers raise anything.
        raise MoozyError(
            f"{path} is not a slide that can be read, or is damaged or incomplete. Give a "
            "TIFF-based slide (SVS, NDPI, SCN, TIFF), or copy the file again from its source."
        ) from error
    stated = (properties[f"tiffslide.{key}"] for key in ("mpp-x", "mpp-y", "objective-power"))
    return TiffContents(levels, stated_pixel_size(*stated))


def _read(slide: TiffSlide, path: Path, level: int, rows: slice, columns: slice) -> Pixels:
    try:
        pixels = get_zarr_selection(slide.zarr_group, level, (rows, columns, slice(None)))
    except Exception as error:  # Each codec has an error type of its own.
        raise MoozyError(
            f"{path} has a damaged tile near x={columns.start}, y={rows.start} of level {level}. "
            "Copy the file again from its source, or rescan the slide."
        ) from error
    return np.asarray(pixels, np.uint8)


def _require_complete(tiff: tifffile.TiffFile, series: Any, path: Path) -> None:
    pages = [level.keyframe for level in series.levels]
    data_end = max(int(np.add(page.dataoffsets, page.databytecounts).max()) for page in pages)
    if data_end > tiff.filehandle.size or _next_page_offset(tiff) >= tiff.filehandle.size:
        raise MoozyError(f"{path} is incomplete: it ends early. Copy it again from its source.")


def _next_page_offset(tiff: tifffile.TiffFile) -> int:
    """Where the last readable page says that another follows; 0 in a whole file."""
    if tiff.pages.next_page_offset is None:
        return 0
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))[0]


def _require_rgb(series: Any, path: Path) -> None:
    if series.axes != "YXS" or series.shape[-1] != 3 or series.dtype != np.uint8:
        raise MoozyError(
            f"{path} is not a plain colour image (it holds {series.axes} {series.shape}, "
            f"{series.dtype}). Give a brightfield slide saved as 8-bit RGB."
        )
