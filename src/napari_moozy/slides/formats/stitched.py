"""Slides that OpenSlide must piece together: DICOM, MRXS, and TIFFs whose tiles overlap."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import openslide

from napari_moozy.errors import MoozyError
from napari_moozy.limits import require_decodable
from napari_moozy.records import Pixels
from napari_moozy.slide_files import DicomHeader, dicom_header, files_of
from napari_moozy.slides.formats.colour import Coding
from napari_moozy.slides.formats.contents import (
    Box,
    Contents,
    Level,
    downsample_of,
    gone,
    incomplete,
    one_plane_note,
    read_around_damage,
)
from napari_moozy.slides.pixel_size import stated_pixel_size

_END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
_DATA_FILE = re.compile(r"mirax\.DATAFILE\.FILE_\d+")
_PADDING = b"\xfc\xff\xfc\xff"
_TAILS_SEARCHED = (2**12, 2**26)  # A file that is a TIFF too keeps its tile tables in the padding.
_USUAL_TILE = 256


def open_dicom(path: Path) -> Contents:
    """Open the DICOM series that a file belongs to, or the only one in a folder."""
    files = files_of(path)
    headers = [dicom_header(file) for file in files]
    notes = _require_finest_level(files[0], any(it and it.is_original for it in headers))
    for file, header in zip(files, headers, strict=True):
        if header is None or not _has_all_frames(file, header):
            raise incomplete(file)
    if headers[0] and (planes := headers[0].focal_planes) > 1:
        notes += (one_plane_note(planes, 0),)
    return replace(open_stitched(files[0]), notes=notes)


def _require_finest_level(path: Path, has_original: bool) -> tuple[str, ...]:
    """OpenSlide passes over a file that it cannot read, and a coarser level becomes the finest."""
    beside = (it for it in path.parent.glob("*") if it.suffix.lower() == ".dcm")
    unreadable = next((it for it in beside if it.name[0] != "." and not dicom_header(it)), None)
    if unreadable and not has_original:
        raise MoozyError(
            f"{unreadable} is damaged or incomplete, and may be the finest level of {path.name}. "
            "Copy it again from its source, or move it away."
        )
    return ("A DICOM file beside it is damaged, and was passed over.",) if unreadable else ()


def open_mirax(path: Path) -> Contents:
    folder = path.with_suffix("")
    if not (folder / "Slidedat.ini").is_file():
        raise MoozyError(
            f"{path} is incomplete: its pixels are in a folder called {folder.name}, which must "
            "lie beside it. Copy that folder too."
        )
    with openslide.OpenSlide(path) as slide:
        names = [name for key, name in slide.properties.items() if _DATA_FILE.fullmatch(key)]
    if absent := next((name for name in names if not (folder / name).is_file()), None):
        raise MoozyError(f"{path} is incomplete: {absent} is missing. Copy its folder again.")
    return open_stitched(path)


def open_stitched(path: Path) -> Contents:
    handle = _Handle(path.absolute())
    slide = handle.slide()
    facts, sizes = slide.properties, slide.level_dimensions
    levels = []
    for number, size in enumerate(sizes):
        tile = [
            round(float(facts.get(f"openslide.level[{number}].tile-{side}", _USUAL_TILE)))
            for side in ("width", "height")
        ]
        require_decodable(path, 4 * tile[0] * tile[1])
        read = partial(handle.read, number)
        around = partial(read_around_damage, read, tile_width=tile[0], tile_height=tile[1])
        levels.append(Level(*size, downsample_of(sizes[0], size), around))
    stated = (facts.get(f"openslide.{key}") for key in ("mpp-x", "mpp-y", "objective-power"))
    x, y = (int(facts.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    profile = slide.color_profile
    return Contents(
        levels,
        stated_pixel_size(*stated),
        "openslide",
        icc_profile=profile.tobytes() if profile else None,
        scan_origin_xy=(x, y),
    )


class _Handle:
    """Opens again after an error, which spoils a handle for good, and in a forked process."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._opened: tuple[int, openslide.OpenSlide] | None = None

    def slide(self) -> openslide.OpenSlide:
        opened = self._opened
        if opened is None or opened[0] != os.getpid():
            opened = self._opened = os.getpid(), openslide.OpenSlide(self._path)
        return opened[1]

    def read(self, level: int, box: Box) -> Pixels | None:
        try:
            return _region(self.slide(), level, box)
        except openslide.OpenSlideError:
            self._opened = None
        # Another thread may have spoilt the shared handle, so only one of our own can tell.
        try:
            own = openslide.OpenSlide(self._path)
        except openslide.OpenSlideError as error:
            raise gone(self._path) from error
        try:
            return _region(own, level, box)
        except openslide.OpenSlideError:
            return None


def _region(slide: openslide.OpenSlide, level: int, box: Box) -> Pixels:
    x, y = (round(side * slide.level_downsamples[level]) for side in box[:2])
    rgba = np.asarray(slide.read_region((x, y), level, box.shape[::-1]))
    return Coding(alpha="straight").rgb(rgba)


def _has_all_frames(path: Path, header: DicomHeader) -> bool:
    size = path.stat().st_size
    if not header.is_compressed:
        return size > header.pixel_bytes > 0
    with path.open("rb") as file:
        for tail_bytes in _TAILS_SEARCHED:
            file.seek(max(0, size - tail_bytes))
            # Lists in the header end in the same mark, but only padding may follow the frames.
            tail = file.read()
            if tail.endswith(_END_OF_FRAMES) or _END_OF_FRAMES + _PADDING in tail:
                return header.pixel_bytes > 0
    return False
