"""An open slide: its lazy pyramid, its pixel size and small pictures of it."""

import math
import os
import threading
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from PIL import Image

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.records import Pixels, Progress, no_progress
from napari_moozy.slides.lazy import lazy_rgb
from napari_moozy.slides.pixel_size import PixelSize, given_pixel_size
from napari_moozy.slides.tiff import open_tiff

SLIDE_SUFFIXES = (".svs", ".ndpi", ".scn", ".bif", ".tif", ".tiff")
_BLOCK_SIDE = 4096
_LARGEST_WHOLE_LEVEL = 4096
_ONE_REDUCTION = threading.Lock()


@dataclass(frozen=True, eq=False)
class Slide:
    """A whole-slide image. ``levels`` are [height, width, 3] uint8 dask arrays, finest first."""

    path: Path
    levels: list[da.Array]
    pixel_size: PixelSize
    backend: str
    _reductions: dict[tuple[int, int], Pixels] = field(default_factory=dict, repr=False)

    @property
    def mpp(self) -> float | None:
        """Microns per level-0 pixel, if known."""
        return self.pixel_size.mpp

    @property
    def width(self) -> int:
        return self.levels[0].shape[1]

    @property
    def height(self) -> int:
        return self.levels[0].shape[0]

    @property
    def downsamples(self) -> list[float]:
        return [(self.height / it.shape[0] + self.width / it.shape[1]) / 2 for it in self.levels]

    @property
    def is_shallow(self) -> bool:
        """Whether even the coarsest level is too large to hold whole."""
        return _reduction_factor(*self.levels[-1].shape[:2]) > 1

    def with_mpp(self, mpp: float) -> "Slide":
        return replace(self, pixel_size=given_pixel_size(mpp, self.path))

    def level_for(self, downsample: float) -> int:
        """The coarsest level that is fine enough. Rounded level sizes make a 4 read as 4.01."""
        fine_enough = [i for i, own in enumerate(self.downsamples) if own <= downsample * 1.01]
        return max(fine_enough, default=0)

    def thumbnail(self, max_side: int, progress: Progress = no_progress) -> Pixels:
        """The whole slide as RGB, its longer side at most ``max_side``, in bounded memory."""
        if max_side < 1:
            raise MoozyError(f"A thumbnail of {self.path} needs a side of at least 1 pixel.")
        downsample = max(1.0, max(self.width, self.height) / max_side)
        level = self.level_for(downsample)
        height, width = self.levels[level].shape[:2]
        factor = _reduction_factor(height, width)
        while factor > 1 and self.downsamples[level] * factor > downsample * 1.01:
            factor //= 2
        size = (max(1, round(self.width / downsample)), max(1, round(self.height / downsample)))
        image = Image.fromarray(self._reduced(level, factor, progress))
        box = (0, 0, width / factor, height / factor)
        return np.array(image.resize(size, Image.Resampling.LANCZOS, box))

    def display_levels(self) -> list[da.Array]:
        """The levels, with a small one added to a shallow pyramid: napari reads the last whole."""
        height, width = self.levels[-1].shape[:2]
        factor = _reduction_factor(height, width)
        if factor == 1:
            return list(self.levels)
        read = partial(self._read_reduced, len(self.levels) - 1, factor)
        return [*self.levels, lazy_rgb(read, math.ceil(height / factor), math.ceil(width / factor))]

    def _read_reduced(self, level: int, factor: int, rows: slice, columns: slice) -> Pixels:
        with _ONE_REDUCTION:  # dask asks for several chunks at once.
            return self._reduced(level, factor, no_progress)[rows, columns]

    def _reduced(self, level: int, factor: int, progress: Progress) -> Pixels:
        """A level averaged over squares of ``factor`` pixels, read block by block."""
        if (level, factor) in self._reductions:
            return self._reductions[level, factor]
        pixels = self.levels[level]
        height, width = pixels.shape[:2]
        small = Image.new("RGB", (math.ceil(width / factor), math.ceil(height / factor)))
        for top in range(0, height, _BLOCK_SIDE):
            for left in range(0, width, _BLOCK_SIDE):
                progress(f"Reading {self.path.name} (%)", 100 * top // height, 100)
                block = np.asarray(pixels[top : top + _BLOCK_SIDE, left : left + _BLOCK_SIDE])
                small.paste(Image.fromarray(block).reduce(factor), (left // factor, top // factor))
        reduced = np.asarray(small)
        if factor > 1:  # Worth keeping: it took a pass over a large level.
            self._reductions[level, factor] = reduced
        return reduced


def open_slide(path: str | os.PathLike[str], mpp: float | None = None) -> Slide:
    """Open a slide without reading its pixels. ``mpp`` overrides the file's pixel size."""
    path = Path(path)
    require_file(path)
    contents = open_tiff(path)
    slide = Slide(path, contents.levels, contents.pixel_size, backend="tiffslide")
    return slide if mpp is None else slide.with_mpp(mpp)


def _reduction_factor(height: int, width: int) -> int:
    """The smallest power of two that makes a level small enough to hold whole."""
    return 2 ** max(0, math.ceil(math.log2(max(height, width) / _LARGEST_WHOLE_LEVEL)))
