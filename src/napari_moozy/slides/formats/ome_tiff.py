"""Which pages of an OME-TIFF are the slide, and what its XML says of them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.slides.formats.colour import names_rgb
from napari_moozy.slides.formats.contents import one_plane_note
from napari_moozy.slides.formats.ome import microns, other_images_note
from napari_moozy.slides.formats.tiff_pages import is_named_aside
from napari_moozy.slides.pixel_size import Statement, positive

_BRIGHTFIELD = {"brightfield", "transmitted"}
_CHANNEL_KINDS = ("AcquisitionMode", "ContrastMethod", "IlluminationType")


@dataclass(frozen=True)
class OmeImage:
    other_pages: set[int]  # by offset in the file, like those below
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
    others = [page for it in every if it is not series for level in it.levels for page in level]

    root = ElementTree.fromstring(tiff.ome_metadata)
    pixels = _pixels_element(root, series)
    notes = other_images_note(len(slides) - 1)
    return OmeImage(
        {page.offset for page in others if page is not None},
        np.ravel(offsets[key]).tolist(),
        _is_rgb(pixels.findall("{*}Channel")),
        _statement(root, pixels),
        (*notes, one_plane_note(planes, planes // 2)) if planes > 1 else notes,
    )


def _sizes(series: Any) -> dict[str, int]:
    return dict(zip(series.axes, series.shape, strict=True))


def _pixels_element(root: ElementTree.Element, series: Any) -> ElementTree.Element:
    def likeness(image: ElementTree.Element) -> tuple[bool, bool]:
        pixels = image.findall("{*}Pixels")[0]
        is_as_large = all(int(pixels.attrib[f"Size{it}"]) == _sizes(series)[it] for it in "XY")
        return is_as_large, image.get("Name", "") == series.name

    return max(root.findall("{*}Image"), key=likeness).findall("{*}Pixels")[0]


def _is_rgb(channels: list[ElementTree.Element]) -> bool:
    """Converters often store a colour image as three grey planes, as fluorescence is stored."""
    kinds = {it.get(key, "").casefold() for it in channels for key in _CHANNEL_KINDS} - {""}
    if len(channels) != 3 or any("fluor" in kind for kind in kinds):
        return False
    return bool(kinds & _BRIGHTFIELD) or names_rgb([it.get("Name", "") for it in channels])


def _statement(root: ElementTree.Element, pixels: ElementTree.Element) -> Statement:
    x, y = (
        microns(positive(pixels.get(name)), pixels.get(f"{name}Unit", "µm"))
        for name in ("PhysicalSizeX", "PhysicalSizeY")
    )
    powers = [positive(it.get("NominalMagnification")) for it in root.iterfind(".//{*}Objective")]
    power = max(filter(None, powers), default=-math.inf)  # A weaker lens took the overview.
    return Statement(x, y or x, positive(power))
