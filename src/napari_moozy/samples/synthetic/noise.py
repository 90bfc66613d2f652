"""Randomness is here a function of position, so that every window agrees with its neighbours."""

import hashlib
import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

_TEXELS = 512  # A power of two, so that a bit mask wraps coordinates.
_TEXELS_PER_FEATURE = 8
_GRAIN_TEXEL_UM = 0.5
_FIBRE_TEXEL_UM = 0.4


def ramp(values: Floats, zero_at: float, one_at: float) -> Floats:
    """Rise linearly from 0 to 1 between two values, given in either order."""
    scaled = values - zero_at
    scaled *= 1 / (one_at - zero_at)
    return np.clip(scaled, 0, 1, out=scaled)


@cache
def _texture(kind: str) -> Floats:
    """Make a periodic Gaussian field of unit variance. Each slide reads its own part of it."""
    along = fft.rfftfreq(_TEXELS)[None, :]
    across = fft.fftfreq(_TEXELS)[:, None]
    cycles = np.hypot(along, across) * _TEXELS_PER_FEATURE
    if kind == "smooth":
        gain = cycles * np.exp(-((cycles / 0.55) ** 2))
    elif kind == "fractal":
        gain = (cycles**2 + 0.12**2) ** -1.05 * np.exp(-((cycles / 2.5) ** 2)) * (cycles > 0.05)
    elif kind == "grain":
        gain = np.exp(-((cycles / 1.7) ** 2)) * cycles / (cycles + 0.3)
    else:
        stretched = np.hypot(along * 9, across)
        gain = np.exp(-((stretched / 0.17) ** 2)) * stretched / (stretched**2 + 0.022**2) ** 1.15
    white = np.random.default_rng(0).standard_normal((_TEXELS, _TEXELS))
    field = fft.irfft2(fft.rfft2(white) * gain)
    return (field / field.std()).astype(np.float32)


class Noise(NamedTuple):
    """This gives independent random streams by name. Fields have mean 0 and variance 1."""

    seed: int

    def _key(self, name: str) -> int:
        digest = hashlib.blake2b(f"{self.seed}/{name}".encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little")

    def number(self, name: str, low: float = 0.0, high: float = 1.0) -> float:
        """Draw one uniform number for the whole slide."""
        return low + (high - low) * self._key(name) / 2**64

    def uniform(self, name: str, identity: Ints) -> Floats:
        """Draw one number in [0, 1) for each identity, by the SplitMix64 finaliser."""
        bits = identity.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        bits += np.uint64(self._key(name))
        for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier)
        return (bits >> np.uint64(40)).astype(np.float32) / 2**24

    def smooth(self, name: str, x_um: Floats, y_um: Floats, feature_um: float) -> Floats:
        """Sample a field of rounded hills of one size."""
        return self._read("smooth", name, x_um, y_um, feature_um)

    def fractal(self, name: str, x_um: Floats, y_um: Floats, feature_um: float) -> Floats:
        """Sample a field of hills with ragged outlines."""
        return self._read("fractal", name, x_um, y_um, feature_um)

    def warp(
        self, name: str, x_um: Floats, y_um: Floats, feature_um: float, shift_um: float
    ) -> tuple[Floats, Floats]:
        """Displace points smoothly, which makes geometric shapes look grown."""
        right, down = (self.smooth(f"{name} {axis}", x_um, y_um, feature_um) for axis in "xy")
        return x_um + shift_um * right, y_um + shift_um * down

    def grain(self, name: str, x_um: Floats, y_um: Floats, coarseness: float = 1.0) -> Floats:
        """Sample speckle about a micrometre across, for a row of x and a column of y."""
        texel_um = _GRAIN_TEXEL_UM * coarseness
        key = self._key(name)
        columns = np.floor(x_um.ravel() / texel_um).astype(np.intp) + key % _TEXELS
        rows = np.floor(y_um.ravel() / texel_um).astype(np.intp) + (key >> 16) % _TEXELS
        return _texture("grain").take(rows % _TEXELS, 0).take(columns % _TEXELS, 1)

    def fibres(self, along_um: Floats, across_um: Floats) -> Floats:
        """Sample long streaks. The nearest texel will do, as the optical blur comes later."""
        columns = (along_um * (1 / _FIBRE_TEXEL_UM)).astype(np.int32) & (_TEXELS - 1)
        rows = (across_um * (1 / _FIBRE_TEXEL_UM)).astype(np.int32) + self._key("fibre") % _TEXELS
        return _texture("fibre").take((rows & (_TEXELS - 1)) * _TEXELS + columns)

    def _read(self, kind: str, name: str, x_um: Floats, y_um: Floats, feature_um: float) -> Floats:
        # Each stream has its own rotation, so the texture's period never lines up between them.
        angle = self.number(f"{name} angle", 0, math.tau)
        cos, sin = (f(angle) * _TEXELS_PER_FEATURE / feature_um for f in (math.cos, math.sin))
        u = x_um * cos + (y_um * sin + self.number(f"{name} u", 0, _TEXELS))
        v = y_um * cos - (x_um * sin + self.number(f"{name} v", 0, _TEXELS))
        u_floor, v_floor = np.floor(u), np.floor(v)
        u, v = (u - u_floor).astype(np.float32), (v - v_floor).astype(np.float32)
        wrap = _TEXELS - 1
        left, top = u_floor.astype(np.int32) & wrap, (v_floor.astype(np.int32) & wrap) * _TEXELS
        right, bottom = (left + 1) & wrap, (top + _TEXELS) & (_TEXELS**2 - 1)
        texture = _texture(kind)
        upper = texture.take(top + left) * (1 - u) + texture.take(top + right) * u
        lower = texture.take(bottom + left) * (1 - u) + texture.take(bottom + right) * u
        return upper + (lower - upper) * v
