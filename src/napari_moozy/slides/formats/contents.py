"""What every format's reader hands over."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.records import Pixels
from napari_moozy.slides.pixel_size import PixelSize

WHITE = 255
# "Label_Image" and "macro 1280x431", but not "Macro biopsy" or "Macrophage".
_ASIDE = re.compile(
    r"\s*(slide )?(label|macro|overview|thumbnail|probability)([ _]?image)?"
    r"\s*($|[-(|#]|\d+( ?x|$))",
    re.IGNORECASE,
)


class Box(NamedTuple):
    """A rectangle of one level's pixels. Right and bottom lie just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(0, self.bottom - self.top), max(0, self.right - self.left)

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    def overlap(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def moved(self, x: int, y: int) -> "Box":
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """The rows and columns that this covers in an array that holds ``outer``."""
        left, top, right, bottom = self.overlap(outer).moved(-outer.left, -outer.top)
        return slice(top, max(top, bottom)), slice(left, max(left, right))

    def cells(self, width: int, height: int) -> Iterator["Box"]:
        """The whole cells that this touches, of a lattice that starts at the level's corner."""
        for top in range(self.top // height * height, self.bottom, height):
            for left in range(self.left // width * width, self.right, width):
                yield Box(left, top, left + width, top + height)


class Window(NamedTuple):
    pixels: Pixels  # [height, width, 3], white where nothing is stored or a tile is damaged
    damaged: tuple[Box, ...] = ()


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float
    read: Callable[[Box], Window]

    @property
    def box(self) -> Box:
        return Box(0, 0, self.width, self.height)


@dataclass(frozen=True)
class Contents:
    levels: list[Level]  # finest first
    pixel_size: PixelSize
    backend: str
    notes: tuple[str, ...] = ()
    not_colour: str | None = None  # what the image is, if it is not a colour photograph
    icc_profile: bytes | None = None
    scan_origin_xy: tuple[int, int] = (0, 0)  # where QuPath counts from


def whole_downsample(full: tuple[int, int], size: tuple[int, int]) -> int | None:
    """The whole factor that gives ``size`` from ``full``, rounded either way, if one does."""
    ratio = max(full) / max(size)
    for factor in (2 ** round(math.log2(ratio)), round(ratio)):
        if factor >= 1 and all(abs(a / factor - b) < 1 for a, b in zip(full, size, strict=True)):
            return factor
    return None


def downsample_of(full: tuple[int, int], size: tuple[int, int]) -> float:
    """Level sizes are rounded, so their plain ratio makes a 4 read as 4.01."""
    return float(whole_downsample(full, size) or (full[0] / size[0] + full[1] / size[1]) / 2)


def blank(box: Box) -> Pixels:
    return np.full((*box.shape, 3), WHITE, np.uint8)


def read_around_damage(
    read: Callable[[Box], Pixels | None], box: Box, tile_width: int, tile_height: int
) -> Window:
    """``read`` gives None for damage. Tile by tile then finds where that is."""
    if (pixels := read(box)) is not None:
        return Window(pixels)
    pixels, damaged = blank(box), []
    for tile in box.cells(tile_width, tile_height):
        if (part := read(tile.overlap(box))) is None:
            damaged.append(tile)
        else:
            pixels[tile.within(box)] = part
    return Window(pixels, tuple(damaged))


def is_section_sized(width: int, height: int) -> bool:
    """Tell whether an image could be a whole section: 2,000 by 1,000 pixels, either way up."""
    return max(width, height) >= 2000 and min(width, height) >= 1000


def is_named_aside(name: str) -> bool:
    """Whether a name is that of a label, a photograph of the slide or a mask."""
    return bool(_ASIDE.match(name))


def other_images_note(count: int) -> tuple[str, ...]:
    text = f"The file holds {count + 1} images. Only the largest is used."
    return (text,) if count else ()


def one_plane_note(planes: int, chosen: int) -> str:
    return f"The file holds {planes} focal planes. Only plane {chosen + 1} is used."


def incomplete(path: Path) -> MoozyError:
    return MoozyError(f"{path} is incomplete: it ends early. Copy it again from its source.")


def gone(path: Path) -> MoozyError:
    return MoozyError(
        f"{path} was moved, changed or disconnected while it was open. Open it again."
    )


def out_of_memory(path: Path) -> MoozyError:
    return MoozyError(f"There is not enough memory to read {path}. Close other programs.")
