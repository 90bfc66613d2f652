"""Scale raw heatmap values for display, as ranks from 0 to 1."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from napari_moozy.records import Floats


def display_ranks(raw_maps: Sequence[Floats], within_slide: bool = False) -> list[Floats]:
    """Rank / N for each slide's patches, over the whole case or within each slide. NaN stays.

    Raw values shrink as a slide grows, so over a case each counts times its slide's patches.
    A slide's warmth then follows its share of the case, not its size.
    """
    if within_slide:
        return [_ranks(values) for values in raw_maps]
    scaled = [values.astype(np.float64) * np.isfinite(values).sum() for values in raw_maps]
    ends = np.cumsum([len(values) for values in raw_maps])
    return np.split(_ranks(np.concatenate(scaled)), ends[:-1])


def _ranks(values: Floats) -> Floats:
    used = np.isfinite(values)
    ranks = np.full(len(values), np.nan, np.float32)
    ranks[used] = rankdata(values[used]) / max(1, used.sum())
    return ranks
