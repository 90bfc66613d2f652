"""Tell from their headers what would keep a case's slides from being analysed."""

from pathlib import Path
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.records import Cutting
from napari_moozy.slide_files import is_feature_file
from napari_moozy.slides.grid import base_magnification
from napari_moozy.slides.pixel_size import PixelSize
from napari_moozy.slides.slide import open_slide


class Header(NamedTuple):
    """This is what a slide's file says of its pixel size, or why it cannot be opened."""

    pixel_size: PixelSize | None = None  # None for a file of features too
    problem: str = ""

    @property
    def lacks_size(self) -> bool:
        """It is a slide that opens, and states no pixel size."""
        return self.pixel_size is not None and self.pixel_size.mpp is None


class SlideCheck(NamedTuple):
    """This is a slide's pixel size as it will be analysed, and what is wrong with it."""

    mpp: float | None = None
    problem: str = ""
    doubt: str = ""


def read_header(path: Path) -> Header:
    """Open a slide, without reading its tiles."""
    try:
        return Header() if is_feature_file(path) else Header(open_slide(path).pixel_size)
    except MoozyError as error:
        return Header(problem=_briefly(error, path))


def checked(
    path: Path, header: Header, own: float | None, fallback: float | None, cutting: Cutting
) -> SlideCheck:
    """Judge a slide under its ``own`` given pixel size, or the one for slides that state none."""
    if (stated := header.pixel_size) is None:
        return SlideCheck(problem=header.problem)
    mpp = own or stated.mpp or (fallback if stated.is_square else None)
    doubt = " ".join(f"{path.name}: {text}" for text in stated.warnings if not own and stated.mpp)
    if mpp is None:
        why = " ".join(stated.warnings) or "It has no pixel size."
        return SlideCheck(problem=f"{path.name}: {why} Enter one: about 0.5 for 20x, 0.25 for 40x.")
    try:
        base_magnification(path, mpp, cutting)
    except MoozyError as error:
        return SlideCheck(mpp, _briefly(error, path), doubt)
    return SlideCheck(mpp, doubt=doubt)


def _briefly(error: MoozyError, path: Path) -> str:
    return str(error).replace(str(path), path.name)
