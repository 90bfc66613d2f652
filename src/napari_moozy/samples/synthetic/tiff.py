"""Write a synthetic slide as a tiled JPEG pyramid, in memory that does not grow with its pixels."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
import PIL.Image
import tifffile

from napari_moozy.records import Pixels
from napari_moozy.store.files.atomic import once_released

from .slide import SyntheticSlide

_TILE_PX = 256
_LEVEL_FACTOR = 4
_BLOCK_PX = _TILE_PX * _LEVEL_FACTOR
_TOP_LEVEL_PX = 1024
_CLASSIC_TIFF_BYTES = 2**32 - 2**28  # Leaves room for the tile tables.
_UM_PER_CM = 10_000


def write_slide(slide: SyntheticSlide, path: str | os.PathLike[str], quality: int = 80) -> None:
    """Write a generic pyramidal TIFF. Each level is a quarter as wide as the one before.

    The file appears only once it is whole. Until then its folder needs twice the space.
    """
    if not 1 <= quality <= 100:
        raise ValueError(f"quality must be from 1 to 100, not {quality}")
    path = Path(path)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".synthetic-") as folder:
        draft = Path(folder, "slide")
        with Path(folder, "tiles").open("w+b") as spool:
            pyramid = _Pyramid(slide, quality, spool)
            pyramid.render()
            with tifffile.TiffWriter(draft, bigtiff=spool.tell() > _CLASSIC_TIFF_BYTES) as tiff:
                for level, shape in enumerate(pyramid.shapes):
                    pixels_per_cm = _UM_PER_CM / (slide.mpp * _LEVEL_FACTOR**level)
                    tiff.write(
                        pyramid.tiles(level),
                        shape=(*shape, 3),
                        dtype=np.uint8,
                        tile=(_TILE_PX, _TILE_PX),
                        compression="jpeg",
                        photometric="ycbcr",
                        subsampling=(2, 2),
                        subfiletype=int(level > 0),
                        resolution=(pixels_per_cm, pixels_per_cm),
                        resolutionunit="CENTIMETER",
                        description=f"A synthetic H&E slide, not from a patient: {slide!r}",
                        software="napari-moozy",
                        metadata=None,
                    )
        once_released(lambda: draft.replace(path))


class _Pyramid:
    """This renders depth first, so each level holds one block, and spools encoded tiles to disk."""

    def __init__(self, slide: SyntheticSlide, quality: int, spool: IO[bytes]) -> None:
        self._slide, self._quality, self._spool = slide, quality, spool
        self.shapes = [(slide.height, slide.width)]
        while max(self.shapes[-1]) > _TOP_LEVEL_PX:
            self.shapes.append(_divide_up(self.shapes[-1], _LEVEL_FACTOR))
        # Each tile's offset and length in the spool. Glass keeps a length of 0.
        self._spans = [np.zeros((*_divide_up(s, _TILE_PX), 2), np.int64) for s in self.shapes]
        self._glass_block = np.full((_BLOCK_PX, _BLOCK_PX, 3), slide.glass_rgb, np.uint8)
        self._glass_tile = self._encode(self._glass_block[:_TILE_PX, :_TILE_PX])

    def render(self) -> None:
        self._block(len(self.shapes) - 1, 0, 0)

    def tiles(self, level: int) -> Iterator[bytes]:
        for offset, length in self._spans[level].reshape(-1, 2):
            if length:
                self._spool.seek(offset)
            yield self._spool.read(length) if length else self._glass_tile

    def _block(self, level: int, row: int, column: int) -> Pixels | None:
        """Spool the 4 × 4 tiles that reduce to one tile of the next level. None means glass."""
        top, left = row * _BLOCK_PX, column * _BLOCK_PX
        height = min(self.shapes[level][0] - top, _BLOCK_PX)
        width = min(self.shapes[level][1] - left, _BLOCK_PX)
        if level == 0 and self._slide.is_glass(left, top, width, height):
            return None
        block = self._glass_block.copy()
        if level == 0:
            block[:height, :width] = self._slide.render(left, top, width, height)
        for down, right in np.ndindex(_divide_up((height, width), _TILE_PX)):
            y, x = down * _TILE_PX, right * _TILE_PX
            tile = block[y : y + _TILE_PX, x : x + _TILE_PX]
            position = row * _LEVEL_FACTOR + down, column * _LEVEL_FACTOR + right
            if level > 0:
                finer = self._block(level - 1, *position)
                if finer is None:
                    continue
                tile[:] = np.asarray(PIL.Image.fromarray(finer).reduce(_LEVEL_FACTOR))
            self._spans[level][position] = self._spool.tell(), self._spool.write(self._encode(tile))
        return block

    def _encode(self, tile: Pixels) -> bytes:
        pixels = np.ascontiguousarray(tile)
        jpeg = imagecodecs.jpeg8_encode(pixels, self._quality, subsampling="420", optimize=True)
        return bytes(jpeg)


def _divide_up(shape: tuple[int, int], divisor: int) -> tuple[int, int]:
    return -(-shape[0] // divisor), -(-shape[1] // divisor)
