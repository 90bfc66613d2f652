"""Encode a growing, even sample of a case's patches first, and show what the model makes of it."""

import math
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from napari_moozy.heatmaps.scaling import display_levels
from napari_moozy.heatmaps.spreading import spread
from napari_moozy.pipeline.features.budget import Encode, default_map, sample_of
from napari_moozy.pipeline.features.extraction import Extraction
from napari_moozy.pipeline.plan import SlidePlan
from napari_moozy.records import ModelIdentity, PatchFeatures, Preview

_FIRST_PATCHES = 32
_LEAST_OF_A_SLIDE = 4
_MOST_SHARE = 0.6
_LEAST_WAIT_S = 3.0
_WAIT_PER_PREVIEW = 30  # A preview costs up to four times the one before.


def previews(
    extraction: Extraction,
    from_files: Mapping[SlidePlan, PatchFeatures],
    model: ModelIdentity,
    encode: Encode,
) -> Iterator[Preview]:
    """Yield rough heatmaps, each from twice as many patches of each slide as the last.

    They end once the rest of the extraction is too short to be worth another.
    """
    plans = [*from_files, *(slide.plan for slide in extraction.slides)]
    total = sum(int(plan.kept.sum()) for plan in plans)
    first = count = max(_LEAST_OF_A_SLIDE, math.ceil(_FIRST_PATCHES / len(plans)))
    cost_s = 0.0

    def is_rough(count: int) -> bool:
        """Tell whether so many patches of each slide are still well short of the final result."""
        now, at_last = (
            sum(int(slide.plan.first(most).sum()) for slide in extraction.slides)
            for most in (count, extraction.budget)
        )
        return now <= _MOST_SHARE * at_last

    while extraction.missing and is_rough(count):
        missing, started = extraction.missing, time.monotonic()
        extraction.encode_first(count)
        if encoded := missing - extraction.missing:
            left_s = (time.monotonic() - started) / encoded * extraction.missing
            if left_s < max(_LEAST_WAIT_S, _WAIT_PER_PREVIEW * cost_s):
                return
        elif extraction.missing < count / 2:
            return
        # An earlier run may have got further than this.
        is_passed = is_rough(2 * count) and extraction.even_sample_size >= 2 * count
        if count == first or not is_passed:
            started = time.monotonic()
            done = {
                slide.plan: slide.of_rows(slide.plan.first(count)) for slide in extraction.slides
            }
            preview = _preview({**from_files, **done}, count, total, model, encode)
            cost_s = time.monotonic() - started if count > first else 0.0  # The first warms up.
            if preview:
                yield preview
        count *= 2


def _preview(
    slides: Mapping[SlidePlan, PatchFeatures],
    count: int,
    total: int,
    model: ModelIdentity,
    encode: Encode,
) -> Preview | None:
    """Run the model on so many patches of each slide. Give None if that makes no map."""
    samples: dict[Path, PatchFeatures] = {}
    for plan, features in slides.items():
        sample = sample_of(features, plan, count)
        is_usable = np.isfinite(sample.values[:, 0]) & sample.values.any(axis=1)
        if is_usable.any():
            samples[plan.source.path] = sample.only(is_usable)
    if not samples:
        return None
    encoding = encode({str(path): sample for path, sample in samples.items()})
    if (kind := default_map(encoding)) is None:
        return None
    shown = map(
        partial(spread, reach=math.inf), samples.values(), display_levels(encoding.maps, kind)
    )
    grids, levels = (dict(zip(samples, part, strict=True)) for part in zip(*shown, strict=True))
    seen = sum(len(sample.grid) for sample in samples.values())
    return Preview(model, kind, seen, total, grids, levels)
