"""Hold one slide's features while they are computed, and keep them in the cache."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.models.device import Compute
from napari_moozy.pipeline.features.budget import no_tissue_in_sample
from napari_moozy.pipeline.features.patch_runner import PatchRunner
from napari_moozy.pipeline.plan import SlidePlan
from napari_moozy.records import (
    PATCH_METHOD,
    RAW_COLOUR,
    EncoderIdentity,
    Floats,
    Mask,
    PatchFeatures,
)
from napari_moozy.slides.slide import open_slide
from napari_moozy.store.cache import CachedFeatures
from napari_moozy.store.files.cache_limit import trim_cache
from napari_moozy.store.files.watch import Watch, changed_meanwhile
from napari_moozy.store.fingerprint import fingerprint

_SAVE_EVERY_S = 5.0
_QUICK_SAVING_S = 0.25
_MOST_TRIES = 5
_USUALLY_EMPTY = 0.25  # of the patches, at most, as the outline is a little wider than the tissue


class SlideFeatures:
    """This holds one slide's features so far, ``done`` by row, and marks the wanted ``missing``."""

    def __init__(
        self, plan: SlidePlan, encoder: EncoderIdentity, compute: Compute, budget: int | None
    ) -> None:
        self.plan = plan
        self.precision = precision = compute.precision
        self._encoder = encoder
        self._warnings = plan.warnings
        if compute.device == "cpu" and precision != "fp32":
            self._warnings += (f"Its features were computed in {precision}, which is less exact.",)
        self._is_own_grid = plan.source.patches_file is None  # Another tool's is taken as it is.
        settings = precision, self._is_own_grid
        self._cached = CachedFeatures.of(plan.source.fingerprint, plan.grid, encoder, settings)
        self.done = self._cached.read()
        self._has_grown = False
        self.keep_to(budget)

    def keep_to(self, budget: int | None) -> None:
        """Want only an even sample of so many patches, or with None all of them."""
        self.wanted = self.plan.first(budget)
        self.missing = self.wanted.copy()
        self.missing[list(self.done)] = False

    def compute(self, wanted: Mask, runner: PatchRunner, advance: Callable[[int], None]) -> None:
        """Encode the wanted patches. Those that were read as the file was disturbed are redone."""
        for _ in range(_MOST_TRIES):
            self._require_same_content()
            doubtful = self._encode(wanted & self.missing, runner, advance)
            if not doubtful:
                return
            advance(-doubtful)
        raise changed_meanwhile(self.plan.source.path)

    def _encode(self, wanted: Mask, runner: PatchRunner, advance: Callable[[int], None]) -> int:
        """Cache patches every few seconds and on any stop, and count those that were in doubt."""
        assert self.plan.slide is not None
        unsaved: dict[int, Floats] = {}
        next_saving = time.monotonic() + _SAVE_EVERY_S
        batches = runner.features(self.plan.slide, self.plan.grid, wanted, self._is_own_grid)
        try:
            with closing(batches):
                for rows, values in batches:
                    unsaved.update(zip(rows.tolist(), values, strict=True))
                    if is_due := time.monotonic() >= next_saving:
                        next_saving = self._save(unsaved)
                    advance(len(rows))
                    if is_due and unsaved:
                        break
        finally:
            self._save(unsaved)
        return len(unsaved)

    def _save(self, unsaved: dict[int, Floats]) -> float:
        """Empty some rows into the cache, unless they may be of another file's pixels.

        Give the time of the next saving, which is later for a slide of very many files.
        """
        started = time.monotonic()
        if unsaved and not self.plan.watch.disturbed():
            rows, values = np.array(list(unsaved)), np.stack(list(unsaved.values()))
            self.done |= unsaved
            self.missing[rows], self._has_grown = False, True
            unsaved.clear()
            self._cached.add(rows, values)
        slowness = max(1.0, (time.monotonic() - started) / _QUICK_SAVING_S)
        return time.monotonic() + _SAVE_EVERY_S * slowness

    def _require_same_content(self) -> None:
        """Refuse a slide that was overwritten, but not one that was only touched or put back."""
        plan, path = self.plan, self.plan.source.path
        assert plan.slide is not None
        if plan.watch.disturbed():
            watch = Watch(plan.slide.path)
            if fingerprint(plan.slide.path) != plan.source.fingerprint:
                raise changed_meanwhile(path)
            # The open slide may still hold tiles that it decoded meanwhile.
            slide = replace(open_slide(plan.slide.path), pixel_size=plan.slide.pixel_size)
            self.plan = replace(plan, slide=slide, watch=watch)

    def of_rows(self, rows: Mask) -> PatchFeatures:
        """Give the features of patches that are done. Damaged ones are NaN, empty ones zero."""
        values = np.stack([self.done[row] for row in np.flatnonzero(rows).tolist()])
        grid = self.plan.grid.only(rows)
        return PatchFeatures(grid, values, self._encoder, self._warnings, RAW_COLOUR, PATCH_METHOD)

    def of_wanted(self) -> PatchFeatures:
        """Give the features of every wanted patch, leaving out the damaged and the empty."""
        self._require_same_content()  # Pictures of it are drawn next.
        features, path = self.of_rows(self.wanted), self.plan.source.path
        if self._has_grown:
            self._cached.merge()
            trim_cache()
        damaged, empty = np.isnan(features.values[:, 0]), ~features.values.any(axis=1)
        if (damaged | empty).all() and (self.wanted != self.plan.kept).any():
            raise no_tissue_in_sample(self.plan)
        if damaged.all():
            fix = "Copy it again, or rescan the slide."
            raise MoozyError(f"Every patch of {path} is damaged. {fix}")
        if (damaged | empty).all():
            raise MoozyError(
                f"No tissue was found on {path}: up close, its patches show only glass. Check its "
                "pixel size and any regions, or leave it out."
            )
        which = "" if (self.wanted == self.plan.kept).all() else "sampled "
        warnings, of_all = list(features.warnings), f"of its {len(damaged):,} {which}patches"
        if damaged.any():
            warnings.append(f"{damaged.sum():,} {of_all} lie on damaged tiles, and were skipped.")
        if empty.mean() > _USUALLY_EMPTY:
            warnings.append(f"{empty.sum():,} {of_all} show only glass, and were skipped.")
        return replace(features.only(~(damaged | empty)), warnings=tuple(warnings))
