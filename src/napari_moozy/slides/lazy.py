"""Dask arrays over pixels that are read one window at a time."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np

from napari_moozy.records import Pixels

ReadWindow = Callable[[slice, slice], Pixels]
_CHUNK_SIDE = 2048


def lazy_rgb(read: ReadWindow, height: int, width: int) -> da.Array:
    """A [height, width, 3] dask array. ``read`` takes rows and columns as plain slices."""
    return _WindowedArray.over(_Window(read, uuid.uuid4().hex, range(height), range(width)))


@dataclass(frozen=True)
class _Window:
    """A rectangle of an image, with the array interface that dask reads through."""

    read: ReadWindow
    image_id: str
    rows: range
    columns: range
    dtype = np.dtype(np.uint8)
    ndim = 3

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.rows), len(self.columns), 3

    def cropped(self, rows: slice = slice(None), columns: slice = slice(None)) -> "_Window":
        return replace(self, rows=self.rows[rows], columns=self.columns[columns])

    def __getitem__(self, key: tuple[slice, slice, slice]) -> Pixels:
        part = self.cropped(key[0], key[1])
        rows, columns = part.rows, part.columns
        if not rows or not columns:
            return np.empty(part.shape, np.uint8)
        return self.read(slice(rows.start, rows.stop), slice(columns.start, columns.stop))


class _WindowedArray(da.Array):
    """Slicing out a rectangle gives an array that reads only that rectangle.

    Ordinary dask arrays do not serve a viewer: small chunks make each view slow to schedule, and
    large ones are read whole, because napari turns task fusion off.
    """

    _window: _Window

    @classmethod
    def over(cls, window: _Window) -> "_WindowedArray":
        plain = da.from_array(
            window,
            chunks=(_CHUNK_SIDE, _CHUNK_SIDE, 3),
            name=f"slide-{window.image_id}-{window.rows}-{window.columns}",
            meta=np.empty((0, 0, 0), np.uint8),
            getitem=_read_chunk,
        )
        array = cls(plain.dask, plain.name, plain.chunks, meta=plain._meta)
        array._window = window
        array._window_name = plain.name
        return array

    def __getitem__(self, key: Any) -> da.Array:
        parts = key if isinstance(key, tuple) else (key,)
        is_rectangle = (
            len(parts) <= 3
            and all(isinstance(part, slice) and part.step in (None, 1) for part in parts)
            and all(part.indices(3) == (0, 3, 1) for part in parts[2:])
        )
        # Assigning into a dask array renames it, and it then no longer equals the window.
        if is_rectangle and self.name == self._window_name:
            return self.over(self._window.cropped(*parts[:2]))
        return super().__getitem__(key)


def _read_chunk(window: _Window, key: tuple[slice, slice, slice]) -> Pixels:
    # With a getter of its own, dask never fuses strided or fancy indices into this call.
    return window[key]
