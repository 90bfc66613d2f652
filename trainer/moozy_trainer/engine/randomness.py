"""All randomness derives from the seed, the update and the sample, so none has to be saved."""

from enum import IntEnum
from functools import lru_cache

import numpy as np

from napari_moozy.records import Ints


class Purpose(IntEnum):
    ORDER = 1
    UPDATE = 2
    SAMPLE = 3
    NOISE = 4
    VALIDATION = 5


def generator(seed: int, purpose: Purpose, step: int, position: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, step, position])


def noise_seed(seed: int, step: int) -> int:
    return int(generator(seed, Purpose.NOISE, step).integers(2**31))


def samples_of_update(seed: int, step: int, batch: int, count: int) -> list[int]:
    """The next ``batch`` of an endless run of shuffled passes over the samples."""
    places = (divmod(place, count) for place in range(step * batch, (step + 1) * batch))
    return [int(_shuffled(seed, epoch, count)[at]) for epoch, at in places]


@lru_cache(maxsize=4)
def _shuffled(seed: int, epoch: int, count: int) -> Ints:
    return generator(seed, Purpose.ORDER, epoch).permutation(count)
