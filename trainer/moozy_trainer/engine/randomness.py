"""All randomness derives from the seed, the update and the sample, so none has to be saved."""

from enum import IntEnum
from functools import lru_cache

import numpy as np

from napari_moozy.records import Ints


class Purpose(IntEnum):
    """Each use of randomness has a stream of its own. Stored runs depend on these numbers."""

    ORDER = 1
    UPDATE = 2
    SAMPLE = 3
    NOISE = 4
    VALIDATION = 5


def generator(seed: int, purpose: Purpose, step: int, position: int = 0) -> np.random.Generator:
    """Give the generator for one purpose, at one position of one update."""
    return np.random.default_rng([seed, purpose, step, position])


def noise_seed(seed: int, step: int) -> int:
    """Give the seed of an update's dropout."""
    return int(generator(seed, Purpose.NOISE, step).integers(2**31))


def samples_of_update(seed: int, step: int, batch: int, count: int) -> list[int]:
    """Give an update's ``batch`` indices, from endless shuffled passes over ``count`` samples."""
    places = (divmod(place, count) for place in range(step * batch, (step + 1) * batch))
    return [int(_shuffled(seed, epoch, count)[at]) for epoch, at in places]


@lru_cache(maxsize=4)
def _shuffled(seed: int, epoch: int, count: int) -> Ints:
    return generator(seed, Purpose.ORDER, epoch).permutation(count)
