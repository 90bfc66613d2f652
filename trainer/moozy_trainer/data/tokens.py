"""Thin a slide's tokens for training."""

import numpy as np

from napari_moozy.records import Ints


def after_dropout(count: int, ratio: float, random: np.random.Generator) -> Ints:
    """The ranks that stay when round(ratio x count) are dropped; always at least one."""
    kept = max(1, count - round(ratio * count))
    return np.sort(random.choice(count, kept, replace=False))


def stratified_cap(count: int, cap: int, random: np.random.Generator) -> Ints:
    """One random rank from each of ``cap`` equal runs of ranks."""
    if not cap or count <= cap:
        return np.arange(count)
    edges = np.arange(cap + 1) * count // cap
    return random.integers(edges[:-1], edges[1:])
