"""Decode a slide's new views in the background, showing a coarse draft until each arrives.

napari's own asynchronous mode is a saved setting, and leaves new canvas black. This changes no
setting, and drafts go only to the layer's own drawing: any other reader gets the real pixels.
"""

import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from napari.utils.notifications import show_warning
from PIL import Image

from napari_moozy.errors import MoozyError
from napari_moozy.records import Pixels
from napari_moozy.slides.dask_levels import lazy_rgb
from napari_moozy.slides.display import DisplayPyramid, Step
from napari_moozy.slides.formats.contents import Box
from napari_moozy.viewer.background.main_thread import main_thread_post
from napari_moozy.viewer.napari_compat import wrap_refresh

_CHUNK_SIDE = 256  # napari widens each view to whole chunks.
_WAIT_S = 0.02
_OUTDATED_AFTER_S = 1.0
_ON_ARRIVAL: ContextVar[Callable[[MoozyError | None], None] | None] = ContextVar(
    "on_arrival", default=None
)

Change = Callable[[Pixels, tuple[float, float], float, bool], Pixels]
"""This is given a view, its level-0 corner, its pixels' side, and whether it is the coarsest."""


class _View(NamedTuple):
    step: Step
    box: Box


class _OutdatedError(Exception):
    pass


class Stream:
    """A stream decodes one slide's views, but only ever the latest that was asked for."""

    def __init__(self, display: DisplayPyramid) -> None:
        self._display = display
        self._decoder = ThreadPoolExecutor(1, "view")
        self._wanted: tuple[_View, Future[None]] | None = None
        self._arrived: tuple[_View, Pixels] | None = None
        self.change: Change | None = None  # made to what is drawn, and to nothing else
        self.change_key: object = None  # by which its maker knows it again

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self._display,)

    def arrays(self) -> list[da.Array]:
        """Give the levels of the pyramid, for napari to read its views from."""
        return [
            lazy_rgb(partial(self._read, step), *self._display.box(step).shape, _CHUNK_SIDE)
            for step in self._display.steps
        ]

    def _read(self, step: Step, box: Box) -> Pixels:
        if (on_arrival := _ON_ARRIVAL.get()) is None:
            return self._display.read(step, box)
        pixels = self._at_hand(_View(step, box), on_arrival)
        if self.change is None:
            return pixels
        side, is_coarsest = self._display.downsample(step), step == self._display.steps[-1]
        return self.change(pixels, (box.left * side, box.top * side), side, is_coarsest)

    def _at_hand(self, view: _View, on_arrival: Callable[[MoozyError | None], None]) -> Pixels:
        """Give a view's pixels if that takes no waiting, or else a draft."""
        if self._display.pyramid.is_held(*view.step):
            return self._display.read(*view)
        if not self._has_arrived(view) and (self._wanted is None or self._wanted[0] != view):
            if self._wanted is not None:
                self._wanted[1].cancel()
            decoding = self._decoder.submit(self._decode, view)
            self._wanted = view, decoding
            if wait([decoding], _WAIT_S).not_done or decoding.exception():
                decoding.add_done_callback(partial(_announce, on_arrival))
        arrived = self._arrived
        return arrived[1] if arrived and arrived[0] == view else self._draft(view, arrived)

    def _has_arrived(self, view: _View) -> bool:
        return self._arrived is not None and self._arrived[0] == view

    def _decode(self, view: _View) -> None:
        started = time.monotonic()

        def give_way(*_: object) -> None:
            is_slow = time.monotonic() - started > _OUTDATED_AFTER_S
            if is_slow and self._wanted is not None and self._wanted[0] != view:
                raise _OutdatedError

        self._arrived = view, self._display.read(*view, give_way)

    def _draft(self, view: _View, arrived: tuple[_View, Pixels] | None) -> Pixels:
        """Enlarge the overview, and lay it under what the last view still covers."""
        display = self._display
        last = display.steps[-1]
        draft = np.empty((*view.box.shape, 3), np.uint8)
        self._paint(draft, view, _View(last, display.box(last)), display.overview, everywhere=True)
        if arrived is not None and arrived[0].step == view.step:
            (_, box), pixels = arrived
            draft[box.within(view.box)] = pixels[view.box.within(box)]
        elif arrived is not None:
            self._paint(draft, view, arrived[0], Image.fromarray(arrived[1]), everywhere=False)
        return draft

    def _paint(
        self, draft: Pixels, view: _View, source: _View, image: Image.Image, everywhere: bool
    ) -> None:
        scale = self._display.downsample(source.step) / self._display.downsample(view.step)
        covered = Box(*(round(side * scale) for side in source.box))
        target = view.box if everywhere else covered.overlap(view.box)
        if not target.is_empty:
            part = np.clip(np.divide(target, scale) - source.box[:2] * 2, 0, image.size * 2)
            enlarged = image.resize(target.shape[::-1], Image.Resampling.NEAREST, tuple(part))
            draft[target.within(view.box)] = np.asarray(enlarged)


def _announce(on_arrival: Callable[[MoozyError | None], None], decoding: Future[None]) -> None:
    if not decoding.cancelled() and not isinstance(error := decoding.exception(), _OutdatedError):
        on_arrival(None if error is None else MoozyError(str(error)))


def draw_smoothly(layer: Any) -> None:
    """Let a layer of a stream's arrays draw drafts. This needs Qt's event loop."""
    alive, post = weakref.ref(layer), main_thread_post()

    def on_arrival(error: MoozyError | None) -> None:
        post(partial(show, error))

    def show(error: MoozyError | None) -> None:
        if error is not None:
            show_warning(str(error))
        elif (shown := alive()) is not None:
            shown.refresh(extent=False, thumbnail=False)

    @contextmanager
    def with_drafts() -> Iterator[None]:
        token = _ON_ARRIVAL.set(on_arrival)
        try:
            yield
        finally:
            _ON_ARRIVAL.reset(token)

    wrap_refresh(layer, with_drafts)
