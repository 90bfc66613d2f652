"""Everything that the TIFF reader takes from tifffile is listed here, and tried before it is used.

Decoding tile by tile needs fields that tifffile does not promise to keep. Unchecked, the loss of
one would make every slide, or every tile, seem damaged.
"""

import inspect
import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_moozy.errors import MoozyError

Decode = Callable[[bytes, int], NDArray[Any]]
"""This turns a segment's bytes and number into [height, width, samples]. It may raise anything."""

FIELDS = {
    "file": "byteorder filehandle is_bif is_imagej is_ndpi is_ome is_philips is_qpi is_scn is_svs "
    "ome_metadata pages series tiff",
    "format": "byteorder offsetformat offsetsize tagnoformat tagnosize tagsize",
    "handle": "read seek size",
    "pages": "first next_page_offset",
    "page": "aspage bitspersample colormap compression databytecounts dataoffsets decode dtype "
    "extrasamples iccprofile imagedepth imagelength imagewidth is_final is_subifd is_subsampled "
    "is_tiled jpegheader jpegtables keyframe offset pages parent photometric planarconfig "
    "rowsperstrip samplesperpixel shape shaped size software subfiletype subifds tags tiledepth "
    "tilelength tilewidth",
    "tags": "valueof",
    "series": "axes dtype is_pyramidal keyframe kind levels name pages shape size",
    "constants": "DECOMPRESSORS",
}
"""These are the attributes that are read from each of tifffile's objects. A test keeps it whole."""
_KNOWN_TO_WORK = {"tifffile": "2026.3.3", "tiffslide": "3.0.1"}


@contextmanager
def parsed(path: Path) -> Iterator[Any]:
    """Open one TIFF, but not the files that it names, and keep tifffile's complaints quiet."""
    logger = logging.getLogger("tifffile")
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
    # Without this private option, the other files are opened, and then refused all the same.
    known = inspect.signature(tifffile.TiffFile).parameters
    options: Any = {"_multifile": False} if "_multifile" in known else {}
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        require_usable_tifffile()
        with tifffile.TiffFile(file, **options) as tiff:
            yield tiff


def generic_decoder(page: Any) -> Decode:
    """Give tifffile's own decoder of a page's tiles or strips. Call this while the file is open."""
    decode = page.keyframe.decode
    jpeg = {"jpegtables": page.jpegtables, "jpegheader": page.keyframe.jpegheader}
    return lambda data, index: decode(data, index, **jpeg)[0][0]


@cache
def require_usable_tifffile() -> None:
    """Refuse a tifffile that lacks one of ``FIELDS``, or that misreads a tiny TIFF in memory."""
    pixels = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    try:
        file = io.BytesIO()
        tifffile.imwrite(file, pixels)
        with tifffile.TiffFile(io.BytesIO(file.getvalue())) as tiff:
            page = tiff.pages.first
            parts = tiff, tiff.tiff, tiff.filehandle, tiff.pages, page, page.tags, tiff.series[0]
            for part, names in zip((*parts, tifffile.TIFF), FIELDS.values(), strict=True):
                for name in names.split():
                    getattr(part, name)
            decoded = generic_decoder(page)(pixels.tobytes(), 0)
            if page.shaped != (1, 1, *pixels.shape) or not np.array_equal(decoded, pixels):
                raise ValueError("it lays out pixels in another way")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise unusable("tifffile", error) from error


def unusable(library: str, error: Exception) -> MoozyError:
    """Make the error for a version of tifffile or tiffslide that lacks what is needed of it."""
    return MoozyError(
        f"The installed {library} {version(library)} cannot be used to read slides ({error}). "
        f"Update napari-moozy, or install version {_KNOWN_TO_WORK[library]} of {library}.",
        hint=f"Run: pip install {library}=={_KNOWN_TO_WORK[library]}",
    )
