"""Turn slides' patches into features, through the cache."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from napari_moozy.models.device import Compute
from napari_moozy.pipeline.features.fast_precision import MODES, fastest_faithful
from napari_moozy.pipeline.features.patch_runner import PatchRunner
from napari_moozy.pipeline.features.slide_features import SlideFeatures
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.pipeline.plan import SlidePlan
from napari_moozy.progress import EncodingStep
from napari_moozy.records import PatchFeatures, Progress
from napari_moozy.store.files.user_folders import MOVE_THE_CACHE, cache_folder
from napari_moozy.store.files.writable import require_writable

_LEAST_SAMPLE = 16  # patches of each slide, which are encoded however soon the user finishes
_LEAST_ROUND_S = 5.0
_ROUND_SHARE = 0.1  # of the time so far. Scattered patches are slower to read, so rounds grow.


class _Finishing(BaseException):
    """The user has had enough. As no Exception, this passes every handler on the way."""


class Extraction:
    """An extraction computes the features that the cache lacks, for the slides of one case.

    However it stops, the next one carries on. ``missing`` counts the patches still to encode.
    Once ``should_finish`` gives True, the ``budget`` falls to the even sample that is done.
    """

    def __init__(
        self,
        plans: Sequence[SlidePlan],
        encoder: PatchEncoder,
        compute: Compute,
        progress: Progress,
        budget: int | None = None,
        should_finish: Callable[[], bool] | None = None,
    ) -> None:
        self._encoder = encoder
        self._compute = compute
        self._progress = progress
        self._should_finish = should_finish
        self._runners: dict[str, PatchRunner] = {}
        self._checked: set[SlideFeatures] = set()
        self._spent_s, self._encoded = 0.0, 0
        self.budget = budget
        self.identity = encoder.identity(progress)
        self.slides = [self._begun(plan) for plan in plans]
        slides = plans[0].source.path.name if len(plans) == 1 else f"{len(plans)} slides"
        self._what = EncodingStep(f"Encoding the patches of {slides}")
        self._count()

    @property
    def even_sample_size(self) -> int:
        """This is the size of the largest even sample that every slide has, or is smaller than."""
        unfinished = (slide for slide in self.slides if slide.missing.any())
        reached = (int(slide.missing[slide.plan.even_rows].argmax()) for slide in unfinished)
        return min(reached, default=self._largest)

    def width(self) -> int:
        """Give the length of a feature vector. The encoder is loaded only if none is cached."""
        known = (len(values) for slide in self.slides for values in slide.done.values())
        return next(known, None) or self._runner(self.slides[0].precision).width

    def report(self, *_: object) -> None:
        """Report how many patches are done. As a progress callback, it ignores what it is told."""
        self._progress(self._what, self._total - self.missing, self._total)

    def encode_first(self, count: int) -> None:
        """Encode an even sample of so many patches of each slide, as far as the budget allows.

        If the user may finish early, the sample grows in rounds, after each of which it is even.
        """
        if self._should_finish is None:
            self._encode_round(count, may_finish=False)
            return
        while self.missing and (done := self.even_sample_size) < count:
            may_finish = done >= _LEAST_SAMPLE
            try:
                if self._is_nearly_done() and not self._should_finish():
                    self._encode_round(count, may_finish=False)
                else:
                    self._encode_round(min(count, done + self._round_size()), may_finish)
            except _Finishing:
                self._keep_what_is_done()

    def finish(self) -> list[PatchFeatures]:
        """Compute all that is still missing, and give each slide's features."""
        self.encode_first(self._largest)
        return [slide.of_wanted() for slide in self.slides]

    @property
    def _largest(self) -> int:
        return max(int(slide.wanted.sum()) for slide in self.slides)

    def _begun(self, plan: SlidePlan) -> SlideFeatures:
        """Read what the cache has of a slide, in the precision that it is to be encoded in."""

        @cache
        def in_precision(precision: str) -> SlideFeatures:
            compute = replace(self._compute, precision=precision)
            return SlideFeatures(plan, self.identity, compute, self.budget)

        if self._compute.precision != "fast":
            return in_precision(self._compute.precision)
        whole = next((mode for mode in MODES if not in_precision(mode).missing.any()), None)
        slide = in_precision(
            whole or fastest_faithful(plan, self.identity, self._runner, self._progress)
        )
        self._checked.add(slide)
        return slide

    def _runner(self, precision: str) -> PatchRunner:
        if precision not in self._runners:
            require_writable(cache_folder(), MOVE_THE_CACHE)
            compute = replace(self._compute, precision=precision)
            self._runners[precision] = PatchRunner(self._encoder.network(self._progress), compute)
        return self._runners[precision]

    def _require_faithful(self) -> None:
        """Try int8 on every slide before any is encoded, so that a refusal wastes no time."""
        for number, slide in enumerate(self.slides):
            if slide.precision == "int8" and slide.missing.any() and slide not in self._checked:
                self._progress("Checking int8 against fp32", number, len(self.slides))
                self._runner("int8").require_faithful(slide.plan)
                self._checked.add(slide)

    def _encode_round(self, count: int, may_finish: bool) -> None:
        def advance(patches: int) -> None:
            self.missing -= patches
            self.report()
            if may_finish and self.missing and self._should_finish and self._should_finish():
                raise _Finishing

        self._require_faithful()
        for slide in self.slides:
            wanted = slide.missing & slide.plan.first(count)
            if wanted.any():
                runner, started = self._runner(slide.precision), time.monotonic()
                advance(0)
                slide.compute(wanted, runner, advance)
                self._spent_s += time.monotonic() - started
                self._encoded += int(wanted.sum())

    def _is_nearly_done(self) -> bool:
        """Tell whether the rest is so short that it is best read in one pass, and not cut short."""
        is_timed = self._encoded > 0 and self.even_sample_size >= _LEAST_SAMPLE
        return is_timed and self.missing * self._spent_s / self._encoded < 3 * _LEAST_ROUND_S

    def _round_size(self) -> int:
        """Give how many more patches of each slide the next round takes."""
        if not self._spent_s:
            return _LEAST_SAMPLE
        seconds = max(_LEAST_ROUND_S, _ROUND_SHARE * self._spent_s)
        unfinished = sum(slide.missing.any() for slide in self.slides)
        return max(_LEAST_SAMPLE, int(seconds * self._encoded / self._spent_s / unfinished))

    def _keep_what_is_done(self) -> None:
        self.budget = self.even_sample_size
        for slide in self.slides:
            slide.keep_to(self.budget)
        self._count()

    def _count(self) -> None:
        self._total = sum(int(slide.wanted.sum()) for slide in self.slides)
        self.missing = sum(int(slide.missing.sum()) for slide in self.slides)
