"""These are the losses of classification and survival heads, with one value for each case."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

from napari_moozy.records import Ints

_MIN_BINS, _TARGET_BINS, _MAX_BINS = 2, 8, 16
_EVENTS_PER_EXTRA_BIN = 24


def class_weights(counts: Sequence[int]) -> list[float]:
    """Weigh each class by its inverse frequency, for equation 7 of the MOOZY paper."""
    return [sum(counts) / (len(counts) * count) for count in counts]


def classification_loss(
    logits: Tensor, labels: Tensor, weights: Tensor, smoothing: float
) -> Tensor:
    """Give each case's weighted, smoothed cross-entropy: equation 7 of the MOOZY paper.

    ``logits`` are [cases, classes]. Divide the sum by the labels' summed weights, not their number.
    """
    return cross_entropy(
        logits.float(), labels, weights, reduction="none", label_smoothing=smoothing
    )


def hazard_loss(logits: Tensor, bins: Tensor, events: Tensor) -> Tensor:
    """Give each case's negative log-likelihood: equations 16 and 17 of the MOOZY paper.

    ``logits`` are [cases, bins]. A case survives every bin up to its own, and fails in that one if
    the event occurred.
    """
    logits = logits.float()
    reached = torch.arange(logits.shape[1], device=logits.device) <= bins[:, None]
    return (softplus(logits) * reached).sum(1) - events * logits.gather(1, bins[:, None])[:, 0]


def risk(logits: Tensor) -> Tensor:
    """Give the cumulative hazard over all bins: equation 8 of the MOOZY paper.

    A higher risk means an earlier event.
    """
    return softplus(logits.float()).sum(-1)


def hazard_edges(times: ArrayLike, events: ArrayLike) -> tuple[float, ...]:
    """Cut time into bins at quantiles of the event times.

    More events give more bins, by equation 15 of the MOOZY paper.
    """
    all_times = np.asarray(times, np.float32).astype(np.float64)
    event_times = all_times[np.asarray(events, bool)]
    count = len(event_times)
    extra = (count - _TARGET_BINS) // _EVENTS_PER_EXTRA_BIN
    bins = max(_MIN_BINS, count) if count < _TARGET_BINS else min(_MAX_BINS, _TARGET_BINS + extra)
    bins = min(bins, len(all_times))
    edges = np.quantile(event_times if count >= 2 else all_times, np.arange(1, bins) / bins)
    return tuple(np.unique(edges.astype(np.float32)).tolist())


def hazard_bins(times: ArrayLike, edges: Sequence[float]) -> Ints:
    """Give the bin of each time. A time on an edge falls in the earlier bin."""
    return np.searchsorted(np.asarray(edges, np.float32), np.asarray(times, np.float32))
