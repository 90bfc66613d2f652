"""Turn stored samples into 8-bit RGB on white."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_moozy.records import Pixels

GREY = "a grey image"
_DEPTHS = (8, 10, 12, 14, 16, 32)
_RGB_NAMES = (("r", "red"), ("g", "green"), ("b", "blue"))


@dataclass(frozen=True)
class Coding:
    """How samples stand for colours."""

    space: str = "rgb"  # or channels, inverted, ycbcr, cmyk, palette
    white: float = 255
    alpha: str | None = None  # straight or premultiplied; it is the last sample
    palette: Pixels | None = None

    def rgb(self, samples: NDArray[Any]) -> Pixels:
        """[height, width, samples] to [height, width, 3]."""
        if self.palette is not None:
            return self.palette[np.minimum(samples[..., 0], len(self.palette) - 1)]
        values = _eight_bits(samples, self.white)
        if self.alpha is None:
            return self._colours(values)
        return on_white(self._colours(values[..., :-1]), values[..., -1:], self.alpha)

    def _colours(self, values: Pixels) -> Pixels:
        if self.space in ("ycbcr", "cmyk"):
            return converted(values, {"ycbcr": "YCbCr", "cmyk": "CMYK"}[self.space])
        if values.shape[-1] == 1:
            return np.repeat(255 - values if self.space == "inverted" else values, 3, axis=-1)
        if values.shape[-1] == 2:
            return np.pad(values, ((0, 0), (0, 0), (0, 1)))
        return np.ascontiguousarray(values[..., :3])


def converted(values: Pixels, mode: str) -> Pixels:
    height, width, _ = values.shape
    return np.array(Image.frombytes(mode, (width, height), values.tobytes()).convert("RGB"))


def on_white(rgb: Pixels, alpha: Pixels, kind: str = "straight") -> Pixels:
    if alpha.min(initial=255) == 255:
        return rgb
    shown = rgb.astype(np.uint16)
    if kind == "straight":
        shown = (shown * alpha + 127) // 255
    return np.minimum(shown + (255 - alpha), 255).astype(np.uint8)


def white_level(brightest: float, dtype: np.dtype[Any]) -> float:
    """The top of the range that is in use: 12-bit cameras store into 16 bits without scaling."""
    if dtype.kind == "b" or (dtype.kind == "f" and brightest <= 1.5):
        return 1
    top = next((2**bits - 1 for bits in _DEPTHS if brightest < 2**bits), brightest)
    return min(top, np.iinfo(dtype).max) if dtype.kind in "iu" else top


def depth_note(white: float, dtype: np.dtype[Any]) -> tuple[str, ...]:
    if dtype.kind == "b" or (dtype.kind in "iu" and white == np.iinfo(dtype).max):
        return ()
    return (f"Its samples are {dtype.name}; {white:,g} was taken as white from their values.",)


def names_rgb(channel_names: Sequence[str]) -> bool:
    words = [re.sub(r"[\W_]|channel", "", name.casefold()) for name in channel_names]
    return len(words) == 3 and all(it in names for it, names in zip(words, _RGB_NAMES, strict=True))


def channels_text(count: int) -> str:
    return GREY if count == 1 else f"an image of {count} separate channels, as in fluorescence"


def _eight_bits(samples: NDArray[Any], white: float) -> Pixels:
    if samples.dtype == np.uint8 and white == 255:
        return samples
    with np.errstate(all="ignore"):
        scaled = np.nan_to_num(samples.astype(np.float32) * np.float32(255 / white) + 0.5)
    return np.clip(scaled, 0, 255).astype(np.uint8)
