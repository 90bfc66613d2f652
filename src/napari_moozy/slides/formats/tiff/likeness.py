"""Tell a reduction of the slide from a label of the same shape."""

import numpy as np
from PIL import Image

from napari_moozy.slides.formats.contents import Box, Level

LARGEST_LABEL_SIDE = 2048
_WINDOW_SIDE, _COMPARED_SIDE = 64, 16
_WINDOWS_ACROSS, _WINDOWS_COMPARED = 10, 8
_LARGEST_READ_SIDE = 4096
_LEAST_CONTRAST = 8  # in 8-bit levels
_LEAST_CORRELATION = 0.7


def is_reduction(level: Level, finer: Level) -> bool:
    """Take a level for a reduction, unless it has detail and none of that is in the finer one."""
    ratio = level.downsample / finer.downsample
    side = min(_WINDOW_SIDE, *level.box.shape, int(_LARGEST_READ_SIDE / ratio))
    if side < _COMPARED_SIDE:
        return True
    ys, xs = (np.linspace(0, end - side, _WINDOWS_ACROSS, dtype=int) for end in level.box.shape)
    boxes = {Box(0, 0, side, side).moved(int(x), int(y)) for y in ys for x in xs}
    windows = {box: grey for box in sorted(boxes) if (grey := _detail(level, box)) is not None}
    detailed = [box for box, grey in windows.items() if grey.std() > _LEAST_CONTRAST]
    is_contradicted = False
    for box in sorted(detailed, key=lambda box: -windows[box].std())[:_WINDOWS_COMPARED]:
        other = _detail(finer, Box(*(round(edge * ratio) for edge in box)).overlap(finer.box))
        if other is None:
            continue
        if other.std() and np.corrcoef(windows[box], other)[0, 1] > _LEAST_CORRELATION:
            return True
        is_contradicted = True
    return not is_contradicted


def _detail(level: Level, box: Box) -> np.ndarray | None:
    window = None if box.is_empty else level.read(box)
    if window is None or window.damaged:
        return None
    grey = Image.fromarray(window.pixels).convert("L")
    return np.asarray(grey.resize((_COMPARED_SIDE,) * 2, Image.Resampling.BOX), float).ravel()
