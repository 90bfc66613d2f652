"""Scale raw heatmap values for display, from 0 to 1."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from napari_moozy.map_kinds import Scale, map_kind
from napari_moozy.records import Floats, Maps

GROUP_LEVELS = 10  # Group g lies at (g + 0.5) / this on the scale of a map of groups.
_MASK_LEVEL = 0.04  # Blue of the usual scale: a change of colour map is slow to draw.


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


def display_levels(maps: Sequence[Maps], name: str, within_slide: bool = False) -> list[Floats]:
    """Put each slide's map of this name on the colour scale, from 0 to 1."""
    raw_maps, scale = [own[name] for own in maps], map_kind(name).scale
    if scale is Scale.GROUPS:
        return [(groups + 0.5) / GROUP_LEVELS for groups in raw_maps]
    if scale is Scale.MASK:
        return [np.where(values > 0, _MASK_LEVEL, np.float32("nan")) for values in raw_maps]
    if scale is Scale.SIGNED:
        return signed_levels(raw_maps, within_slide)
    if scale is Scale.RANKS and not within_slide:
        return pooled_ranks(raw_maps)
    return display_ranks(raw_maps, within_slide)


def _ranks(values: Floats) -> Floats:
    used = np.isfinite(values)
    ranks = np.full(len(values), np.nan, np.float32)
    ranks[used] = rankdata(values[used]) / max(1, used.sum())
    return ranks
