"""Which pages of an OME-TIFF are the slide, and what its XML says of them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.slides.formats.colour import rgb_order
from napari_moozy.slides.formats.contents import is_named_aside
from napari_moozy.slides.formats.ome import microns, series_notes
from napari_moozy.slides.pixel_size import Statement, positive

_BRIGHTFIELD = {"brightfield", "transmitted"}
_CHANNEL_KINDS = ("AcquisitionMode", "ContrastMethod", "IlluminationType")


@dataclass(frozen=True)
class OmeImage:
    aside_pages: set[int]  # by offset in the file, like the next two
    other_pages: set[int]  # of other scans, or of levels that were saved as images of their own
    channel_pages: list[int]
    channels_are_rgb: bool
    statement: Statement
    notes: tuple[str, ...]


def ome_image(tiff: Any, path: Path) -> OmeImage | None:
    """The largest image that is no label. None if the XML does not describe the pages."""
    every = [series for series in tiff.series if series.kind == "ome"]
    if not every:
        return None
    slides = [series for series in every if not is_named_aside(series.name)] or every
    series = max(slides, key=lambda it: _sizes(it)["X"] * _sizes(it)["Y"])
    pages = list(series.pages)
    if any(page is None or page.parent is not tiff for page in pages):
        raise MoozyError(
            f"{path} is incomplete, or keeps some of its planes in other files. Save it as one "
            "OME-TIFF, or copy it again from its source."
        )
    outer = series.axes[: series.axes.index("Y")].replace("S", "")
    planes = _sizes(series).get("Z", 1)
    key: Any = tuple({"C": slice(None), "Z": planes // 2}.get(axis, 0) for axis in outer)
    offsets = np.array([page.offset for page in pages]).reshape(
        [_sizes(series)[it] for it in outer]
    )

    root = ElementTree.fromstring(tiff.ome_metadata)
    pixels = _pixels_element(root, series)
    channel_pages = np.ravel(offsets[key]).tolist()
    order = _rgb_order(pixels.findall("{*}Channel")) if len(channel_pages) == 3 else None
    return OmeImage(
        _offsets(every) - _offsets(slides),
        _offsets(slides) - _offsets([series]),
        [channel_pages[index] for index in order] if order else channel_pages,
        order is not None,
        _statement(root, pixels),
        series_notes(planes, _sizes(series).get("T", 1)),
    )


def _offsets(every: Iterable[Any]) -> set[int]:
    return {
        page.offset for it in every for level in it.levels for page in level if page is not None
    }


def _sizes(series: Any) -> dict[str, int]:
    return dict(zip(series.axes, series.shape, strict=True))


def _pixels_element(root: ElementTree.Element, series: Any) -> ElementTree.Element:
    def likeness(image: ElementTree.Element) -> tuple[bool, bool]:
        pixels = image.findall("{*}Pixels")[0]
        is_as_large = all(int(pixels.attrib[f"Size{it}"]) == _sizes(series)[it] for it in "XY")
        return is_as_large, image.get("Name", "") == series.name

    return max(root.findall("{*}Image"), key=likeness).findall("{*}Pixels")[0]


def _rgb_order(channels: list[ElementTree.Element]) -> list[int] | None:
    """Converters often store a colour image as three grey planes, as fluorescence is stored."""
    kinds = {it.get(key, "").casefold() for it in channels for key in _CHANNEL_KINDS} - {""}
    if len(channels) != 3 or any("fluor" in kind for kind in kinds):
        return None
    by_name = rgb_order([it.get("Name", "") for it in channels])
    return by_name or ([0, 1, 2] if kinds & _BRIGHTFIELD else None)


def _statement(root: ElementTree.Element, pixels: ElementTree.Element) -> Statement:
    x, y = (
        microns(positive(pixels.get(name)), pixels.get(f"{name}Unit", "µm"))
        for name in ("PhysicalSizeX", "PhysicalSizeY")
    )
    powers = [positive(it.get("NominalMagnification")) for it in root.iterfind(".//{*}Objective")]
    power = max(filter(None, powers), default=-math.inf)  # A weaker lens took the overview.
    return Statement(x, y or x, positive(power))
