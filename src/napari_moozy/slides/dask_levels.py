"""Make dask arrays over pixels that are read one window at a time."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np

from napari_moozy.records import Pixels
from napari_moozy.slides.formats.contents import Box

ReadWindow = Callable[[Box], Pixels]
_CHUNK_SIDE = 2048


def lazy_rgb(read: ReadWindow, height: int, width: int, chunk_side: int = _CHUNK_SIDE) -> da.Array:
    """Give a [height, width, 3] uint8 dask array whose pixels come from ``read``."""
    whole = _Window(read, uuid.uuid4().hex, range(height), range(width))
    return _WindowedArray.over(whole, chunk_side)


@dataclass(frozen=True)
class _Window:
    """A window is a rectangle of an image, with the array interface that dask reads through."""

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

    def pixels(self) -> Pixels:
        rows, columns = self.rows, self.columns
        if not rows or not columns:
            return np.empty(self.shape, np.uint8)
        return self.read(Box(columns.start, rows.start, columns.stop, rows.stop))

    def __getitem__(self, key: tuple[slice, slice, slice]) -> Pixels:
        """Read a chunk. Given this as its getter, dask never fuses other indices into the call."""
        return self.cropped(key[0], key[1]).pixels()


class _WindowedArray(da.Array):
    """Slicing out a rectangle gives an array that reads only that rectangle, in one call.

    Ordinary dask arrays do not serve a viewer: small chunks make each view slow to schedule, and
    large ones are read whole, because napari turns task fusion off.
    """

    _window: _Window
    # The readers have threads of their own, and dask's pool hangs in a forked worker.
    __dask_scheduler__ = staticmethod(dask.get)

    @classmethod
    def over(cls, window: _Window, chunk_side: int = _CHUNK_SIDE) -> "_WindowedArray":
        name = f"slide-{window.image_id}-{window.rows}-{window.columns}-{chunk_side}"
        meta = np.empty((0, 0, 0), np.uint8)
        chunks = chunk_side, chunk_side, 3
        plain = da.from_array(window, chunks, name, meta=meta, getitem=_Window.__getitem__)
        array = cls(plain.dask, plain.name, plain.chunks, meta=meta)
        array._window, array._window_name, array._chunk_side = window, plain.name, chunk_side
        return array

    @property
    def _is_window(self) -> bool:
        """Assigning into a dask array renames it, and it then no longer equals the window."""
        return self.name == self._window_name

    def __getitem__(self, key: Any) -> da.Array:
        parts = key if isinstance(key, tuple) else (key,)
        is_rectangle = (
            len(parts) <= 3
            and all(isinstance(part, slice) and part.step in (None, 1) for part in parts)
            and all(part.indices(3) == (0, 3, 1) for part in parts[2:])
        )
        if is_rectangle and self._is_window:
            return self.over(self._window.cropped(*parts[:2]))
        return super().__getitem__(key)

    def __array__(self, dtype: Any = None, copy: bool | None = None, **options: Any) -> Any:
        return np.asarray(self._window.pixels() if self._is_window else self.compute(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_window:
            return _WindowedArray.over, (self._window, self._chunk_side)
        return super().__reduce__()
