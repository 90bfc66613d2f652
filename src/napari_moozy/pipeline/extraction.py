"""Turn slides' patches into features, through the cache."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.models.device import Compute
from napari_moozy.pipeline.even_sampling import even_order
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.pipeline.patch_runner import PatchRunner
from napari_moozy.pipeline.plan import SlidePlan
from napari_moozy.progress import EncodingStep
from napari_moozy.records import RAW_COLOUR, EncoderIdentity, Mask, PatchFeatures, Progress
from napari_moozy.store.cache import MOVE_THE_CACHE, CachedFeatures, cache_folder
from napari_moozy.store.files.atomic import require_writable

_SAVE_EVERY_S = 5.0
_CHECKED_PATCHES = 4
_IN_INT8 = "Its features were computed in int8, which is less exact."


class Extraction:
    """Computes whatever the cache lacks. However it stops, the next one carries on."""

    def __init__(
        self,
        plans: Sequence[SlidePlan],
        encoder: PatchEncoder,
        compute: Compute,
        progress: Progress,
    ) -> None:
        self._encoder, self._compute, self._progress = encoder, compute, progress
        self.identity = encoder.identity(progress)
        self.slides = [SlideFeatures(plan, self.identity, compute.precision) for plan in plans]
        slides = plans[0].source.path.name if len(plans) == 1 else f"{len(plans)} slides"
        self._what = EncodingStep(f"Encoding the patches of {slides}")
        self._total = sum(plan.kept.sum() for plan in plans)
        self.missing = sum(int(it.missing.sum()) for it in self.slides)

    @cached_property
    def _runner(self) -> PatchRunner:
        require_writable(cache_folder(), MOVE_THE_CACHE)
        runner = PatchRunner(self._encoder.network(self._progress), self._compute)
        if self._compute.precision == "int8":
            for number, plan in enumerate(it.plan for it in self.slides if it.missing.any()):
                self._progress("Checking int8 against fp32", number, len(self.slides))
                assert plan.slide is not None
                grid = plan.grid.only(plan.kept)
                runner.require_faithful(plan.slide, grid, even_order(grid)[:_CHECKED_PATCHES])
        return runner

    def width(self) -> int:
        known = (len(values) for slide in self.slides for values in slide.done.values())
        return next(known, None) or self._runner.width()

    def report(self, *_: object) -> None:
        self._progress(self._what, int(self._total) - self.missing, int(self._total))

    def encode(self, slide: "SlideFeatures", wanted: Mask) -> None:
        if (wanted := wanted & slide.missing).any():
            runner = self._runner
            self.report()
            slide.compute(wanted, runner, self._advance)

    def finish(self) -> list[PatchFeatures]:
        for slide in self.slides:
            self.encode(slide, slide.plan.kept)
        return [slide.whole() for slide in self.slides]

    def _advance(self, patches: int) -> None:
        self.missing -= patches
        self.report()


class SlideFeatures:
    """One slide's features so far."""

    def __init__(self, plan: SlidePlan, encoder: EncoderIdentity, precision: str) -> None:
        self.plan, self._encoder = plan, encoder
        self._warnings = (*plan.warnings, *([_IN_INT8] if precision == "int8" else []))
        self._cached = CachedFeatures.of(plan.source.fingerprint, plan.grid, encoder, precision)
        self.done, self._has_grown = self._cached.read(), False
        self.missing = plan.kept.copy()
        self.missing[list(self.done)] = False

    def compute(self, wanted: Mask, runner: PatchRunner, advance: Callable[[int], None]) -> None:
        assert self.plan.slide is not None
        unsaved: list[int] = []
        saved_at, self._has_grown = time.monotonic(), True

        def save() -> None:
            rows = np.array(unsaved)
            unsaved.clear()
            if len(rows):
                self._cached.add(rows, np.stack([self.done[row] for row in rows]))

        try:
            with closing(runner.features(self.plan.slide, self.plan.grid, wanted)) as batches:
                for rows, values in batches:
                    self.done.update(zip(rows.tolist(), values, strict=True))
                    self.missing[rows] = False
                    unsaved.extend(rows.tolist())
                    if time.monotonic() - saved_at > _SAVE_EVERY_S:
                        save()
                        saved_at = time.monotonic()
                    advance(len(rows))
        finally:
            save()

    def of_rows(self, rows: Mask) -> PatchFeatures:
        """Damaged patches are NaN."""
        values = np.stack([self.done[row] for row in np.flatnonzero(rows).tolist()])
        grid = self.plan.grid.only(rows)
        return PatchFeatures(grid, values, self._encoder, self._warnings, RAW_COLOUR)

    def whole(self) -> PatchFeatures:
        features, path = self.of_rows(self.plan.kept), self.plan.source.path
        if self._has_grown and self.plan.kept.all():
            self._cached.merge(features.values)
        damaged = np.isnan(features.values[:, 0])
        if damaged.all():
            raise MoozyError(
                f"Every patch of {path} is damaged. Copy it again, or rescan the slide."
            )
        if not damaged.any():
            return features
        skipped = (
            f"{damaged.sum():,} of its {len(damaged):,} patches lie on damaged tiles, and were "
            "skipped."
        )
        return replace(features.only(~damaged), warnings=(*features.warnings, skipped))
