"""Keep to a budget of patches: take an even sample, mark it, and measure how settled it is."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy.stats import spearmanr

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.scaling import display_levels
from napari_moozy.heatmaps.spreading import spread
from napari_moozy.pipeline.plan import SlidePlan
from napari_moozy.records import CaseEncoding, Floats, Ints, LastDoubling, Mask, PatchFeatures

Slides = Mapping[str, PatchFeatures]
Encode = Callable[[Slides], CaseEncoding]


def sample_of(features: PatchFeatures, plan: SlidePlan, count: int | None) -> PatchFeatures:
    """Keep the features of a plan's first patches, and note the others as passed over.

    Background, whose features are zero, is neither.
    """
    corners, chosen = plan.grid.level0_xy, plan.first(count)
    is_tissue = np.asarray(features.values.any(axis=1))
    others = corners[plan.kept & ~chosen]
    others = others[~_among(others, features.grid.level0_xy[~is_tissue])]
    if not len(others):
        return features
    if features.passed_over_xy is not None:
        others = np.unique(np.concatenate([others, features.passed_over_xy]), axis=0)
    sample = features.only(is_tissue & _among(features.grid.level0_xy, corners[chosen]))
    return replace(sample, passed_over_xy=others)


def within_budget(features: PatchFeatures, plan: SlidePlan, budget: int | None) -> PatchFeatures:
    """Give a slide's sample, with a warning that it is one; or all of it, if it fits."""
    sample = sample_of(features, plan, budget)
    if sample is features or sample.passed_over_xy is None:
        return features
    if not len(sample.grid):
        raise no_tissue_in_sample(plan)
    seen, total = len(sample.grid), len(sample.grid) + len(sample.passed_over_xy)
    warning = f"It is sampled: the model saw {seen:,} of its {total:,} patches."
    return replace(sample, warnings=(*sample.warnings, warning))


def no_tissue_in_sample(plan: SlidePlan) -> MoozyError:
    """Make the error for a sample that is so small as to have missed the tissue."""
    problem = f"The few patches that were sampled of {plan.source.path} show no usable tissue."
    return MoozyError(f"{problem} Allow more of them.", settings=["budget"])


def last_doubling(
    slides: Slides,
    plans: Mapping[str, SlidePlan],
    budget: int,
    encoding: CaseEncoding,
    encode: Encode,
) -> LastDoubling | None:
    """Compare a sampled case's encoding with that of half the budget, if that leaves any tissue.

    A slide that fits the budget is whole in both, as it has no more to give.
    """
    halves = {
        name: slide if slide.passed_over_xy is None else sample_of(slide, plans[name], budget // 2)
        for name, slide in slides.items()
    }
    counts = [len(half.grid) for half in halves.values()]
    if not all(counts) or sum(counts) == sum(len(slide.grid) for slide in slides.values()):
        return None
    earlier = encode(halves)
    was, now = earlier.embedding.astype(float), encoding.embedding.astype(float)
    return LastDoubling(
        sum(counts),
        float(was @ now / np.linalg.norm(was) / np.linalg.norm(now)),
        float(np.linalg.norm(now - was) / np.linalg.norm(now)),
        rank_correlation(halves, earlier, slides, encoding),
    )


def rank_correlation(
    samples: Slides, of_samples: CaseEncoding, slides: Slides, of_slides: CaseEncoding
) -> float | None:
    """Give Spearman's correlation of two heatmaps as they are shown, at the second's patches."""
    if (kind := default_map(of_slides)) is None or kind != default_map(of_samples):
        return None
    rough_levels = display_levels(of_samples.maps, kind)
    rough = np.concatenate([*map(_shown_at, samples.values(), rough_levels, slides.values())])
    fine = np.concatenate(display_levels(of_slides.maps, kind))
    both = np.isfinite(rough) & np.isfinite(fine)
    if min(len(np.unique(levels[both])) for levels in (rough, fine)) < 2:
        return None
    return float(spearmanr(rough[both], fine[both]).statistic)


def default_map(encoding: CaseEncoding) -> str | None:
    """Name the first map that holds something."""
    maps = encoding.maps
    filled = (kind for kind in maps[0] if any(np.isfinite(slide[kind]).any() for slide in maps))
    return next(filled, None)


def _shown_at(sample: PatchFeatures, levels: Floats, slide: PatchFeatures) -> Floats:
    """Give what a sample's heatmap shows at each patch of a larger sample, or of the slide."""
    grid, shown = spread(sample, levels)
    by_corner = dict(zip(_keys(grid.level0_xy).tolist(), shown.tolist(), strict=True))
    corners = _keys(slide.grid.level0_xy).tolist()
    return np.array([by_corner.get(corner, np.nan) for corner in corners], np.float32)


def _among(level0_xy: Ints, others: Ints) -> Mask:
    return np.isin(_keys(level0_xy), _keys(others))


def _keys(level0_xy: Ints) -> np.ndarray:
    """Make one number of each corner."""
    return level0_xy @ np.array([1, 1j])
