"""TIFF-based slides. tifffile parses them, and tiles are decoded here, one by one.

Reading through a whole-image store would hide which tiles are absent and which are damaged.
"""

import logging
import struct
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import tifffile

from napari_moozy.errors import MoozyError
from napari_moozy.slides.formats import tiff_pages, tiff_vendors
from napari_moozy.slides.formats.colour import channels_text, depth_note
from napari_moozy.slides.formats.contents import Contents, Level, incomplete, one_plane_note
from napari_moozy.slides.formats.ome_tiff import OmeImage, ome_image
from napari_moozy.slides.formats.tiff_level import coding_of, read_level, white_of
from napari_moozy.slides.formats.tiff_pages import Resolution
from napari_moozy.slides.formats.tiff_plane import Plane
from napari_moozy.slides.pixel_size import judged_pixel_size

_NDPI_FOCUS = 65424
_UNSTITCHED = "Its tiles could not be stitched, so tissue may repeat along their seams."
_UNPLACED = "Only its largest scanned region is used, and pixels count from that one's corner."


def open_tiff(path: Path) -> Contents:
    # tifffile logs what we report in our own words; a handler keeps that off standard error.
    logger = logging.getLogger("tifffile")
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
    with (
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
        tifffile.TiffFile(file, _multifile=False) as tiff,
    ):
        pages = tiff_pages.all_pages(tiff)
        _require_complete(tiff, pages, path)
        if tiff.is_scn:
            from napari_moozy.slides.formats.leica import open_leica

            return open_leica(path) or _noting(_UNPLACED, _contents(tiff, pages, path))
        if tiff.is_bif or pages[0].software.startswith("MedScan"):
            import openslide

            from napari_moozy.slides.formats.stitched import open_stitched

            with suppress(openslide.OpenSlideError):
                if openslide.OpenSlide.detect_format(path) in ("ventana", "trestle"):
                    return open_stitched(path)
            return _noting(_UNSTITCHED, _contents(tiff, pages, path))
        return _contents(tiff, pages, path)


def _noting(note: str, contents: Contents) -> Contents:
    return replace(contents, notes=(*contents.notes, note))


def _contents(tiff: Any, pages: list[Any], path: Path) -> Contents:
    ome = ome_image(tiff, path) if tiff.is_ome else None
    pages = [page for page in pages if not ome or page.offset not in ome.other_pages]
    pages = tiff_pages.slide_pages(pages, tiff.is_svs)
    if not pages:
        raise MoozyError(f"{path} holds only a label or a preview. Give the scan itself.")
    factors = tiff_vendors.philips_factors(tiff) if tiff.is_philips else []
    tiled = [page for page in pages if page.is_tiled]
    found = tiff_pages.padded_pyramid(tiled, factors) if factors else tiff_pages.pyramid(pages)
    chosen, notes = _chosen_pages(found[0].pages, ome)
    found = [it for it in found if len(it.pages) == len(found[0].pages) or chosen == [0]]
    base = found[0].pages[chosen[0]]
    _require_decoder(base, path)

    planes = [[Plane(path, level.pages[index]) for index in chosen[:3]] for level in found]
    white = white_of(base, planes[-1])
    if base.bitspersample in (16, 32, 64):
        notes += depth_note(white, planes[0][0].dtype)
    statements = [*([ome.statement] if ome else []), *tiff_vendors.statements(tiff, base)]
    return Contents(
        [_level(it, chosen[0], of, white, path) for it, of in zip(found, planes, strict=True)],
        judged_pixel_size(statements),
        "tifffile",
        notes,
        _not_colour(base, len(chosen), ome),
        base.iccprofile or pages[0].iccprofile,
    )


def _chosen_pages(twins: Sequence[Any], ome: OmeImage | None) -> tuple[list[int], tuple[str, ...]]:
    """Among the pages of the full size: one focal plane, or each of its channels."""
    if ome is not None:
        offsets = [page.offset for page in twins]
        return [offsets.index(offset) for offset in ome.channel_pages], ome.notes
    if twins[0].samplesperpixel == 1 and twins[0].colormap is None:
        return list(range(len(twins))), ()
    focus = [abs(page.tags.valueof(_NDPI_FOCUS, 0)) for page in twins]
    chosen, planes = focus.index(min(focus)), len(twins) * twins[0].imagedepth
    return [chosen], (one_plane_note(planes, chosen),) if planes > 1 else ()


def _level(found: Resolution, index: int, planes: list[Plane], white: float, path: Path) -> Level:
    coding = coding_of(found.pages[index])
    if coding is None:
        raise MoozyError(f"{path} is in a colour space that cannot be read. Save it as RGB.")
    read = partial(read_level, planes, replace(coding, white=white))
    return Level(*found.size, found.downsample, read)


def _not_colour(page: Any, pages: int, ome: OmeImage | None) -> str | None:
    coding = coding_of(page)
    if coding is None or coding.space not in ("channels", "inverted"):
        return None
    if ome is not None and ome.channels_are_rgb:
        return None
    return channels_text(pages * (page.samplesperpixel - bool(coding.alpha)))


def _require_decoder(page: Any, path: Path) -> None:
    """Or else every tile would pass for damaged."""
    is_subsampled = page.is_subsampled and page.compression not in (6, 7, 33003, 33007, 34892)
    if is_subsampled or (
        page.compression != 1 and page.compression not in tifffile.TIFF.DECOMPRESSORS
    ):
        name = getattr(page.compression, "name", page.compression)
        raise MoozyError(
            f"{path} is compressed in a way that cannot be read ({name}). Export it again with "
            "JPEG, JPEG 2000, LZW or deflate."
        )


def _require_complete(tiff: Any, pages: Sequence[Any], path: Path) -> None:
    size = tiff.filehandle.size
    children = [offset for page in pages for offset in page.subifds or ()]
    if not pages or max([_next_page_offset(tiff), *children]) >= size:
        raise incomplete(path)
    for page in pages:
        spans = zip(page.dataoffsets, page.databytecounts, strict=False)
        if max((offset + count for offset, count in spans if count), default=0) > size:
            raise incomplete(path)


def _next_page_offset(tiff: Any) -> int:
    """Where the last readable page says that another follows; 0 in a whole file."""
    if tiff.pages.next_page_offset is None:
        return 0
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))[0]
