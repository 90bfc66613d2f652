"""Hold a slide's patches as tokens, thin them, and hand them to a network."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_moozy.models.layers.dropout import Draw
from napari_moozy.records import Floats, Ints


@dataclass(frozen=True, eq=False)
class SlideTokens:
    """These are the patches of a slide, or of a crop, that a network is given."""

    features: Floats  # [patches, width]
    positions: Floats  # [patches, 2], (x, y) in patch sides
    noise_key: int = 0  # with the update's seed, it decides their dropout


def end_to_end(arrays: Iterable[NDArray[Any]], device: torch.device | str) -> Tensor:
    """Join arrays along their first axis, into one tensor on a device."""
    return torch.from_numpy(np.concatenate(list(arrays))).to(device)


def dropout_of(seed: int | None, samples: Iterable[Any], network: int = 0) -> Draw | None:
    """Give the dropout of one pass over samples that have a ``noise_key``. No seed gives none.

    ``network`` numbers the networks that a sample passes through, so that their dropout differs.
    """
    return None if seed is None else Draw(seed + network, [sample.noise_key for sample in samples])


def after_dropout(count: int, ratio: float, random: np.random.Generator) -> Ints:
    """Give the ranks that stay when round(ratio x count) are dropped; always at least one."""
    kept = max(1, count - round(ratio * count))
    return np.sort(random.choice(count, kept, replace=False))


def stratified_cap(count: int, cap: int, random: np.random.Generator) -> Ints:
    """Keep a random rank of each of ``cap`` equal runs: Equations 13 and 14 of the MOOZY paper."""
    if not cap or count <= cap:
        return np.arange(count)
    edges = np.arange(cap + 1) * count // cap
    return random.integers(edges[:-1], edges[1:])
