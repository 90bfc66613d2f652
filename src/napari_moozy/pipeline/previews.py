"""Encode a growing, even sample of a case's patches first, and show what the model makes of it."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_moozy.heatmaps.scaling import display_levels
from napari_moozy.pipeline.even_sampling import even_order, spread
from napari_moozy.pipeline.extraction import Extraction, SlideFeatures
from napari_moozy.records import (
    CaseEncoding,
    Ints,
    Mask,
    ModelIdentity,
    PatchFeatures,
    PatchGrid,
    Preview,
)

Encode = Callable[[Mapping[str, PatchFeatures]], CaseEncoding]
_FIRST_PATCHES, _LEAST_OF_A_SLIDE = 32, 4
_MOST_SHARE = 0.6
_LEAST_WAIT_S = 3.0
_WAIT_PER_PREVIEW = 30  # A preview costs up to four times the one before.


@dataclass(frozen=True, eq=False)
class _Sampled:
    grid: PatchGrid
    rows: Ints  # those that count, in an even order
    source: SlideFeatures | PatchFeatures

    @classmethod
    def of(cls, source: SlideFeatures | PatchFeatures) -> "_Sampled":
        if isinstance(source, PatchFeatures):
            grid, kept = source.grid, np.asarray(source.values.any(axis=1))
        else:
            grid, kept = source.plan.grid, source.plan.kept
        return cls(grid, np.flatnonzero(kept)[even_order(grid.only(kept))], source)

    def first(self, share: float) -> Mask:
        chosen = np.zeros(len(self.grid), bool)
        chosen[self.rows[: max(_LEAST_OF_A_SLIDE, math.ceil(share * len(self.rows)))]] = True
        return chosen

    def features(self, share: float) -> PatchFeatures:
        source, rows = self.source, self.first(share)
        own = source.only(rows) if isinstance(source, PatchFeatures) else source.of_rows(rows)
        return own.only(np.isfinite(own.values[:, 0]))


def previews(
    extraction: Extraction,
    from_files: Mapping[Path, PatchFeatures],
    model: ModelIdentity,
    encode: Encode,
) -> Iterator[Preview]:
    """Each has twice the patches of the last. They end once the rest is not worth waiting for."""
    slides = {path: _Sampled.of(features) for path, features in from_files.items()}
    slides |= {slide.plan.source.path: _Sampled.of(slide) for slide in extraction.slides}
    total, count, cost_s = sum(len(it.rows) for it in slides.values()), _FIRST_PATCHES // 2, 0.0

    def is_known(share: float) -> bool:
        own = extraction.slides
        return not any(it.missing[slides[it.plan.source.path].first(share)].any() for it in own)

    while extraction.missing and (count := 2 * count) <= total * _MOST_SHARE:
        missing, started = extraction.missing, time.monotonic()
        for slide in extraction.slides:
            extraction.encode(slide, slides[slide.plan.source.path].first(count / total))
        if encoded := missing - extraction.missing:
            left_s = (time.monotonic() - started) / encoded * extraction.missing
            if left_s < max(_LEAST_WAIT_S, _WAIT_PER_PREVIEW * cost_s):
                return
        elif extraction.missing < count / 2:
            return
        elif _FIRST_PATCHES < count <= total * _MOST_SHARE / 2 and is_known(2 * count / total):
            continue  # An earlier run got further than this.
        started = time.monotonic()
        preview = _preview(slides, count / total, Preview(model, "", 0, total, {}, {}), encode)
        cost_s = time.monotonic() - started if count > _FIRST_PATCHES else 0.0  # That warms up.
        if preview:
            yield preview


def _preview(
    slides: Mapping[Path, _Sampled], share: float, blank: Preview, encode: Encode
) -> Preview | None:
    samples = {path: own for path, it in slides.items() if len((own := it.features(share)).grid)}
    if not samples:
        return None
    maps = encode({str(path): sample for path, sample in samples.items()}).maps
    filled = (kind for kind in maps[0] if any(np.isfinite(own[kind]).any() for own in maps))
    if (kind := next(filled, None)) is None:
        return None
    grids = {path: slides[path].grid.only(slides[path].first(1)) for path in samples}
    ranks = zip(samples.items(), display_levels(maps, kind), strict=True)
    levels = {path: spread(sample.grid, own, grids[path]) for (path, sample), own in ranks}
    seen = sum(len(sample.grid) for sample in samples.values())
    return replace(blank, kind=kind, seen=seen, grids=grids, levels=levels)
