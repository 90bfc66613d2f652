"""Read a slide's label, and its macro image: the scanner's photograph of the whole glass.

These can name the patient. They are read only when a user asks to see them, and kept nowhere.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openslide
from PIL import Image

from napari_moozy.errors import MoozyError
from napari_moozy.limits import require_decodable
from napari_moozy.records import Pixels
from napari_moozy.slide_files import dicom_header, files_of, is_dicom, is_zarr
from napari_moozy.slides.formats.colour import Coding, white_level
from napari_moozy.slides.formats.contents import Level, is_named_aside
from napari_moozy.slides.formats.messages import raise_unless_damage
from napari_moozy.slides.formats.tiff import pages as tiff_pages
from napari_moozy.slides.formats.tiff.level import coding_of, read_level, white_of
from napari_moozy.slides.formats.tiff.plane import Plane
from napari_moozy.slides.formats.tiff.tifffile_compat import parsed

LABEL, MACRO = "label", "macro"
_LONGEST_SIDE = 1600
_Found = Iterator[tuple[str, Pixels]]


class LabelImage(NamedTuple):
    """This is a label or a macro image, as RGB."""

    kind: str
    pixels: Pixels


def read_label_images(path: Path) -> list[LabelImage]:
    """Give a slide's label and then its macro image, or as many of the two as it has."""
    try:
        found = dict(_found_in(path))
    except Exception as error:
        raise_unless_damage(path, error)
        raise MoozyError(
            f"The label of {path} cannot be read. Look at it in the scanner's own viewer."
        ) from error
    return [LabelImage(kind, _shrunk(found[kind])) for kind in (LABEL, MACRO) if kind in found]


def _found_in(path: Path) -> _Found:
    if is_zarr(path):
        yield from _of_zarr(path)
    elif is_dicom(files_of(path)[0]):
        yield from _of_dicom(path)
    else:
        own = dict(_of_tiff(path)) if _is_tiff(path) else {}
        yield from own.items()
        yield from _of_openslide(path, [kind for kind in (LABEL, MACRO) if kind not in own])


def _kind_named(name: str) -> str | None:
    word = re.search(r"label|macro|overview", name.lower()) if is_named_aside(name) else None
    return (LABEL if word[0] == LABEL else MACRO) if word else None


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) in (b"II", b"MM")


def _of_tiff(path: Path) -> _Found:
    with parsed(path) as tiff:
        if tiff.is_ome:
            for series in tiff.series:
                if kind := _kind_named(series.name):
                    yield kind, _series_pixels(series, path)
        for page in tiff_pages.all_pages(tiff):
            if (kind := _kind_of_page(page)) and (coding := coding_of(page)):
                planes = [Plane(path, page)]
                read = partial(read_level, planes, replace(coding, white=white_of(page, planes)))
                yield kind, _whole(Level(page.imagewidth, page.imagelength, 1, read), path)


def _kind_of_page(page: Any) -> str | None:
    if named := next(filter(None, map(_kind_named, tiff_pages.names_of(page))), None):
        return named
    if page.subfiletype & tiff_pages.MACRO or page.tags.valueof(tiff_pages.NDPI_LENS) == -1:
        return MACRO
    # Newer Aperio scanners name neither. Their thumbnail is the one other page in strips.
    is_label = page.parent.is_svs and page.is_reduced and not page.is_tiled and page.index != 1
    return LABEL if is_label else None


def _series_pixels(series: Any, path: Path) -> Pixels:
    """Read an OME image, whose colours may each be a page."""
    require_decodable(path, series.nbytes)
    kept = [axis for axis in series.axes if axis in "YXCS"]
    values = series.asarray()[tuple(slice(None) if axis in kept else 0 for axis in series.axes)]
    values = np.moveaxis(values, [kept.index("Y"), kept.index("X")], [0, 1])
    values = values.reshape(*values.shape[:2], -1)
    values = values[..., : 3 if values.shape[2] >= 3 else 1]
    return Coding(white=255 if values.dtype == np.uint8 else white_level(values)).rgb(values)


def _of_openslide(path: Path, kinds: list[str]) -> _Found:
    """Read what only a vendor's own metadata points to, as in MRXS, SCN and Philips files."""
    if not kinds or openslide.OpenSlide.detect_format(path) not in ("mirax", "leica", "philips"):
        return
    with openslide.OpenSlide(path) as slide:
        for kind in kinds:
            if kind in slide.associated_images:
                yield kind, np.asarray(slide.associated_images[kind].convert("RGB"))


def _of_dicom(path: Path) -> _Found:
    """Look only in the slide's own series: another's label may be another patient's."""
    from napari_moozy.slides.formats.dicom.frame_file import FrameFile
    from napari_moozy.slides.formats.dicom.images import images_of
    from napari_moozy.slides.formats.dicom.level import PlaneReader

    asides = [file for file in files_of(path) if (own := dicom_header(file)) and not own.is_scan]
    for file in map(FrameFile, asides):
        if kind := next(filter(None, map(_kind_named, file.tags.ImageType)), None):
            (image,) = images_of([file])
            yield kind, _whole(Level(*image.size, 1, PlaneReader(image, image.paths[0]).read), path)


def _of_zarr(path: Path) -> _Found:
    from napari_moozy.slides.formats.ome_zarr.reader import named_images

    for name, open_image in named_images(path):
        if kind := _kind_named(name):
            yield kind, _whole(open_image().levels[0], path)


def _whole(level: Level, path: Path) -> Pixels:
    require_decodable(path, 3 * level.width * level.height)
    window = level.read(level.box)
    if window.damaged:  # A part that is blank could hide a digit.
        raise ValueError("The image is damaged.")
    return window.pixels


def _shrunk(pixels: Pixels) -> Pixels:
    image = Image.fromarray(pixels)
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return np.asarray(image)
