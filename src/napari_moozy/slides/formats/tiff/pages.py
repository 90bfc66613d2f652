"""Find the pyramid among a TIFF's pages, by their sizes: flags and order are often wrong."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from napari_moozy.slides.formats.contents import downsample_of, is_named_aside, whole_downsample

_MAX_PAGES = 20_000
_PAGE_NAME, NDPI_LENS = 285, 65421
_REDUCED, _MASK, MACRO = 1, 4, 8


class Resolution(NamedTuple):
    """A resolution holds the pages of one size, which are its channels or focal planes.

    Padding is left out of ``size``.
    """

    pages: list[Any]
    size: tuple[int, int]
    downsample: float


def description(page: Any) -> str:
    """Give a page's description as text, in whatever encoding it was written."""
    value = page.tags.valueof(270, "")
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).replace("\0", "")


def all_pages(tiff: Any) -> list[Any]:
    """List the pages that hold an image, each followed by its children (SubIFDs)."""

    def walk() -> Iterator[Any]:
        for page in tiff.pages:
            yield page.aspage()
            yield from (child.aspage() for child in page.aspage().pages or ())

    return [page for page in islice(walk(), _MAX_PAGES) if page.shape and page.dtype is not None]


def slide_pages(pages: Sequence[Any], is_aperio: bool) -> list[Any]:
    """Leave out labels, photographs of the slide and masks."""
    kept = [page for page in pages if not _is_aside(page)]
    # Newer Aperio scanners do not name their labels, but tile only the slide.
    return ([page for page in kept if page.is_tiled] if is_aperio else []) or kept


def pyramid(pages: Sequence[Any]) -> list[Resolution]:
    """Give the largest image and its reductions, finest first."""
    base = max(pages, key=lambda page: math.prod(_size(page)))
    by_size: dict[tuple[int, int], list[Any]] = {}
    for page in pages:
        if (page.dtype, page.samplesperpixel) == (base.dtype, base.samplesperpixel):
            by_size.setdefault(_size(page), []).append(page)
    found = [Resolution(by_size.pop(_size(base)), _size(base), 1.0)]
    for size in sorted(by_size, key=math.prod, reverse=True):
        level = _as_level(by_size[size], base)
        if level and level.downsample > found[-1].downsample * 1.05:
            found.append(level)
    return found


def padded_pyramid(pages: Sequence[Any], factors: Sequence[int]) -> list[Resolution]:
    """Size the levels by their stated factors, since Philips pads each one to whole tiles."""
    width, height = _size(pages[0])
    return [
        Resolution([page], (max(1, width // factor), max(1, height // factor)), float(factor))
        for page, factor in zip(pages, factors, strict=False)
    ]


def _size(page: Any) -> tuple[int, int]:
    return int(page.imagewidth), int(page.imagelength)


def _is_aside(page: Any) -> bool:
    if page.subfiletype & (_MASK | MACRO) or (page.tags.valueof(NDPI_LENS) or 0) < 0:
        return True
    return any(map(is_named_aside, names_of(page)))


def names_of(page: Any) -> tuple[str, str]:
    """Give the two texts by which a page may say what it shows."""
    text = description(page)
    if page.parent.is_svs:  # The second line names the image; later ones can hold any text.
        text = "".join(text.splitlines()[1:2])
    elif page.parent.is_qpi:
        text = "".join(re.findall("<ImageType>([^<]*)", text))
    else:
        text = text.partition("\n")[0]
    return text, str(page.tags.valueof(_PAGE_NAME, ""))


def _as_level(pages: list[Any], base: Any) -> Resolution | None:
    page = pages[0]
    full, size = _size(base), _size(page)
    is_marked = page.subfiletype & _REDUCED or page.is_subifd or page.parent.is_ndpi
    if base.is_tiled and not (page.is_tiled or is_marked):
        return None
    if factor := whole_downsample(full, size):
        return Resolution(pages, size, float(factor))
    if not page.is_tiled:
        return None
    padded = _padded_factors(page, full)
    if len(padded) == 1:
        return padded_pyramid([base, page], [1, *padded])[1]
    downsample = downsample_of(full, size)
    fits = all(abs(a / downsample - b) < 2 for a, b in zip(full, size, strict=True))
    return Resolution(pages, size, downsample) if fits and not padded else None


def _padded_factors(page: Any, full: tuple[int, int]) -> list[int]:
    """List the powers of two that give the page's size, once that is rounded up to whole tiles."""
    tile = np.array([page.tilewidth, page.tilelength])
    factors = (2**power for power in range(1, 13))
    sizes = {factor: np.ceil(np.divide(full, factor) / tile) * tile for factor in factors}
    return [factor for factor, size in sizes.items() if tuple(size) == _size(page)]
