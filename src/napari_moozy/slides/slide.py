"""Open a slide, for its lazy pyramid, its pixel size and small pictures of it."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from PIL import Image

from napari_moozy.errors import MoozyError
from napari_moozy.records import Pixels, Progress, Square, no_progress
from napari_moozy.slide_files import slide_path
from napari_moozy.slides.dask_levels import lazy_rgb
from napari_moozy.slides.formats.contents import Box, blank
from napari_moozy.slides.pixel_size import PixelSize, given_pixel_size
from napari_moozy.slides.pyramid import Pyramid


@dataclass(frozen=True, eq=False)
class Slide:
    """A slide is an open whole-slide image.

    ``levels`` are [height, width, 3] uint8 dask arrays, finest first.
    """

    path: Path
    levels: list[da.Array]
    pixel_size: PixelSize
    pyramid: Pyramid

    @property
    def mpp(self) -> float | None:
        """This is the side of a level-0 pixel in microns, if it is known."""
        return self.pixel_size.mpp

    @property
    def width(self) -> int:
        """The width is in level-0 pixels."""
        return self.levels[0].shape[1]

    @property
    def height(self) -> int:
        """The height is in level-0 pixels."""
        return self.levels[0].shape[0]

    @property
    def downsamples(self) -> list[float]:
        """These are the sides of each level's pixels, in level-0 pixels."""
        return [level.downsample for level in self.pyramid.contents.levels]

    @property
    def backend(self) -> str:
        """This names the library that parsed the file."""
        return self.pyramid.contents.backend

    @property
    def scan_origin_xy(self) -> tuple[int, int]:
        """This is the level-0 corner of what was scanned, from which QuPath counts."""
        return self.pyramid.contents.scan_origin_xy

    @property
    def warnings(self) -> tuple[str, ...]:
        """These are the doubts that the file's header gives cause for."""
        return (*self.pixel_size.warnings, *self.pyramid.contents.notes)

    @property
    def is_shallow(self) -> bool:
        """A slide is shallow if even its coarsest level is too large to hold whole."""
        return self.pyramid.overview_factor > 1

    def with_mpp(self, mpp: float) -> "Slide":
        """Give the same slide, with a user's microns per pixel in place of the file's."""
        stated = self.pyramid.contents.pixel_size
        return replace(self, pixel_size=given_pixel_size(mpp, stated, self.path))

    def level_for(self, downsample: float) -> int:
        """Give the coarsest level that is fine enough, to within a hundredth."""
        fine_enough = np.flatnonzero(np.array(self.downsamples) <= downsample * 1.01)
        return int(fine_enough.max(initial=0))

    def thumbnail(self, max_side: int, progress: Progress = no_progress) -> Pixels:
        """Draw the whole slide as RGB, its longer side at most ``max_side``, in bounded memory."""
        if max_side < 1:
            raise MoozyError(f"A thumbnail of {self.path} needs a side of at least 1 pixel.")
        downsample = max(1.0, max(self.width, self.height) / max_side)
        size = (max(1, round(self.width / downsample)), max(1, round(self.height / downsample)))
        return self.picture(Box(0, 0, self.width, self.height), size, progress)

    def picture(self, box: Box, size: tuple[int, int], progress: Progress = no_progress) -> Pixels:
        """Draw a level-0 box at a width and height, with white where it passes the slide's edge."""
        downsample = max(1.0, max(box.shape) / max(size))
        level = self.level_for(downsample)
        factor = 1
        while self.downsamples[level] * factor * 2 <= downsample * 1.01:
            factor *= 2
        whole = self.pyramid.reduced_box(level, factor)
        exact = np.divide(box, self.downsamples[level] * factor)
        if box[2:] == (self.width, self.height):  # A level's size may have been rounded down.
            exact[2:] = np.minimum(exact[2:], whole[2:])
        outer = Box.around(exact.tolist())
        inside = outer.overlap(whole)
        pixels = blank(outer)
        if not inside.is_empty:
            pixels[inside.within(outer)] = self.pyramid.reduced(level, factor, inside, progress)
        part = tuple(exact - outer[:2] * 2)
        image = Image.fromarray(pixels)
        return np.array(image.resize(size, Image.Resampling.LANCZOS, part, reducing_gap=3))

    def square_picture(self, square: Square, side: int) -> Pixels:
        """Draw a level-0 square as [side, side, 3]."""
        box = Box(0, 0, square.side, square.side).moved(square.left, square.top)
        return self.picture(box, (side, side))


def open_slide(path: str | os.PathLike[str], mpp: float | None = None) -> Slide:
    """Open a slide without reading its pixels. ``mpp`` overrides the file's pixel size."""
    pyramid = Pyramid(slide_path(Path(path)))
    levels = [
        lazy_rgb(partial(pyramid.pixels, number), level.height, level.width)
        for number, level in enumerate(pyramid.contents.levels)
    ]
    slide = Slide(pyramid.path, levels, pyramid.contents.pixel_size, pyramid)
    return slide if mpp is None else slide.with_mpp(mpp)
