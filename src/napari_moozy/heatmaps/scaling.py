"""Scale raw heatmap values for display, from 0 to 1."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from napari_moozy.map_kinds import Scale, map_kind
from napari_moozy.records import Floats, Maps

GROUP_LEVELS = 10  # Group g lies at (g + 0.5) / this on the scale of a map of groups.
_MASK_LEVEL = 0.04  # Blue of the usual scale: a change of colour map is slow to draw.


def display_ranks(raw_maps: Sequence[Floats]) -> list[Floats]:
    """Give each patch its rank / N over the whole case. NaN stays.

    For one slide, this is Equation 27 of the MOOZY paper. Raw values shrink as a slide grows, so
    over a case each counts times its slide's patches. A slide's warmth then follows its share of
    the case, not its size.
    """
    return pooled_ranks([raw.astype(np.float64) * np.isfinite(raw).sum() for raw in raw_maps])


def pooled_ranks(raw_maps: Sequence[Floats]) -> list[Floats]:
    """Rank the values as they are over the whole case, and give them back by slide."""
    values = np.concatenate(raw_maps)
    used = np.isfinite(values)
    ranks = np.full(len(values), np.nan, np.float32)
    ranks[used] = rankdata(values[used]) / max(1, used.sum())
    return np.split(ranks, np.cumsum([len(raw) for raw in raw_maps])[:-1])


def signed_levels(raw_maps: Sequence[Floats]) -> list[Floats]:
    """Scale evidence from 0 (against) through 0.5 (none) to 1 (for), in proportion.

    Values count times their slide's patches, as ranks do, and the strongest hundredth saturates.
    """
    scaled = [values * np.isfinite(values).sum() for values in raw_maps]
    limit = np.nanquantile(np.abs(np.concatenate(scaled)), 0.99) or 1.0
    return [(0.5 + np.clip(values / limit, -1, 1) / 2).astype(np.float32) for values in scaled]


def display_levels(maps: Sequence[Maps], name: str, within_slide: bool = False) -> list[Floats]:
    """Put each slide's map of this name on the colour scale, from 0 to 1."""
    if within_slide:
        return [display_levels([slide], name)[0] for slide in maps]
    raw_maps = [slide[name] for slide in maps]
    scale = map_kind(name).scale
    if scale is Scale.GROUPS:
        return [(groups + 0.5) / GROUP_LEVELS for groups in raw_maps]
    if scale is Scale.MASK:
        return [np.where(values > 0, _MASK_LEVEL, np.float32("nan")) for values in raw_maps]
    if scale is Scale.SIGNED:
        return signed_levels(raw_maps)
    return pooled_ranks(raw_maps) if scale is Scale.RANKS else display_ranks(raw_maps)
