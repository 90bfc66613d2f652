"""Read a slide's stored levels, and reductions of them, in bounded memory."""

import logging
import math
import threading
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_moozy.progress import PercentStep
from napari_moozy.records import Pixels, Progress, no_progress
from napari_moozy.slides.formats.contents import Box, Window, blank
from napari_moozy.slides.formats.opening import read_contents

_LARGEST_WHOLE_SIDE = 4096
_BLOCK_SIDE = 2048


class Pyramid:
    """A pyramid holds a slide's levels, and remembers the damaged tiles that it has met.

    Any thread or forked process may read it. Pickled, it opens its file again.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._absolute_path = path, path.absolute()
        self.contents = read_contents(path)
        self.damaged: set[tuple[int, Box]] = set()  # the tiles met so far, by level
        self._overview: Pixels | None = None
        self._one_overview = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Pyramid, (self._absolute_path,)

    @property
    def overview_factor(self) -> int:
        """This least power of two makes the coarsest level small enough to hold whole."""
        side = max(self.contents.levels[-1].box.shape)
        return 2 ** max(0, math.ceil(math.log2(side / _LARGEST_WHOLE_SIDE)))

    def read(self, level: int, box: Box) -> Window:
        """Read a box of a level's own pixels, with the damaged tiles in it."""
        window = self.contents.levels[level].read(box)
        self.damaged.update((level, tile) for tile in window.damaged)
        return window

    def pixels(self, level: int, box: Box) -> Pixels:
        """Read a box and log any new damage, for callers that do not look at it themselves."""
        known = len(self.damaged)
        window = self.read(level, box)
        if new := len(self.damaged) - known:
            text = "%s: %d damaged tile(s) of level %d read as white."
            logging.getLogger("napari_moozy").warning(text, self.path, new, level)
        return window.pixels

    def reduced_box(self, level: int, factor: int) -> Box:
        """Give the whole extent of a level that is reduced by ``factor``, rounded up."""
        height, width = self.contents.levels[level].box.shape
        return Box(0, 0, math.ceil(width / factor), math.ceil(height / factor))

    def reduced(
        self, level: int, factor: int, box: Box, progress: Progress = no_progress
    ) -> Pixels:
        """Read a level averaged over squares of ``factor`` pixels. ``box`` is in those squares."""
        if not self.is_held(level, factor):
            return self._reduce(level, factor, box, progress)
        whole = self.reduced_box(level, self.overview_factor)
        more = factor // self.overview_factor
        with self._one_overview:  # Worth keeping: it may take a pass over a huge level.
            if self._overview is None:
                self._overview = self._reduce(level, self.overview_factor, whole, progress)
            part = self._overview[Box(*(side * more for side in box)).within(whole)]
        return np.array(Image.fromarray(part).reduce(more)) if more > 1 else part.copy()

    def is_held(self, level: int, factor: int) -> bool:
        """Tell whether a reduction comes from the overview, which is read only once."""
        return level == len(self.contents.levels) - 1 and factor >= self.overview_factor

    def forget_overview(self) -> None:
        """Free the overview's memory. It is read again when it is next needed."""
        with self._one_overview:
            self._overview = None

    def _mended(self, level: int, box: Box) -> Pixels:
        """Read a box, with damaged tiles made from a finer level, or tissue would be missed."""
        pixels, damaged = self.read(level, box)
        coarse, finer = self.contents.levels[level], self.contents.levels[level - 1]
        for part in (tile.overlap(box) for tile in damaged if level):
            scaled = (round(side * coarse.downsample / finer.downsample) for side in part)
            source = Box(*scaled).overlap(finer.box)
            if not source.is_empty and max(source.shape) <= _LARGEST_WHOLE_SIDE:
                image = Image.fromarray(self.read(level - 1, source).pixels)
                small = image.resize(part.shape[::-1], Image.Resampling.BOX)
                pixels[part.within(box)] = np.asarray(small)
        return pixels

    def _reduce(self, level: int, factor: int, box: Box, progress: Progress) -> Pixels:
        source = Box(*(side * factor for side in box)).overlap(self.contents.levels[level].box)
        small = blank(box)
        side = math.lcm(_BLOCK_SIDE, factor)
        blocks = [cell.overlap(source) for cell in source.cells(side, side)]
        for number, block in enumerate(blocks):
            progress(PercentStep(f"Reading {self.path.name}"), 100 * number // len(blocks), 100)
            pixels = self._mended(level, block)
            if factor > 1:
                pixels = np.asarray(Image.fromarray(pixels).reduce(factor))
            top, left = block.top // factor - box.top, block.left // factor - box.left
            small[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        return small
