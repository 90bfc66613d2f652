"""Scale raw heatmap values for display, from 0 to 1."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from napari_moozy.records import EVIDENCE, REGION_WEIGHT, Floats, Maps


def display_ranks(raw_maps: Sequence[Floats], within_slide: bool = False) -> list[Floats]:
    """Rank / N for each slide's patches, over the whole case or within each slide. NaN stays.

    Raw values shrink as a slide grows, so over a case each counts times its slide's patches.
    A slide's warmth then follows its share of the case, not its size.
    """
    if within_slide:
        return [_ranks(values) for values in raw_maps]
    return pooled_ranks([it.astype(np.float64) * np.isfinite(it).sum() for it in raw_maps])


def pooled_ranks(raw_maps: Sequence[Floats]) -> list[Floats]:
    """Over the whole case, for values that do not shrink as a slide grows."""
    ends = np.cumsum([len(values) for values in raw_maps])
    return np.split(_ranks(np.concatenate(raw_maps)), ends[:-1])


def signed_levels(raw_maps: Sequence[Floats], within_slide: bool = False) -> list[Floats]:
    """Evidence from 0 (against) through 0.5 (none) to 1 (for), in proportion, not by rank.

    Values count times their slide's patches, as above, and the strongest hundredth saturates.
    """
    if within_slide:
        return [signed_levels([values])[0] for values in raw_maps]
    scaled = [values * np.isfinite(values).sum() for values in raw_maps]
    limit = np.nanquantile(np.abs(np.concatenate(scaled)), 0.99) or 1.0
    return [(0.5 + np.clip(values / limit, -1, 1) / 2).astype(np.float32) for values in scaled]


def display_levels(maps: Sequence[Maps], kind: str, within_slide: bool = False) -> list[Floats]:
    """One kind of map, for each slide, on the colour scale from 0 to 1."""
    if kind == REGION_WEIGHT and not within_slide:
        return pooled_ranks([each[kind] for each in maps])
    scale = signed_levels if kind.startswith(EVIDENCE) else display_ranks
    return scale([each[kind] for each in maps], within_slide)


def _ranks(values: Floats) -> Floats:
    used = np.isfinite(values)
    ranks = np.full(len(values), np.nan, np.float32)
    ranks[used] = rankdata(values[used]) / max(1, used.sum())
    return ranks
