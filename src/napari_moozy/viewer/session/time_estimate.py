"""Estimate how long an analysis will take on this machine, from the rates of the last run."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from napari_moozy.options import AnalysisOptions
from napari_moozy.progress import RUNNING, EncodingStep, TimeLeft, roughly
from napari_moozy.store.files.atomic import write_atomically
from napari_moozy.store.files.user_folders import cache_folder

_RATES_FILE = "rates-1.json"
_LINEAR_PATCHES = 4600  # At the published size, attention costs as much as the rest from here on.
_LEAST_TIMED_S = 0.5


class TimedRun(TimeLeft):
    """This watches an analysis, and can keep its rates for the next one's estimate."""

    def remember(self, options: AnalysisOptions, slide_patches: Sequence[int]) -> None:
        """Store the rates of a run that has ended, given how many patches each slide had."""
        every_rate = _rates(cache_folder())
        rates = every_rate.setdefault(_timed_as(options), {})
        spans = [span for what, span in self.spans.items() if isinstance(what, EncodingStep)]
        seconds, patches = sum(span[0] for span in spans), sum(span[1] for span in spans)
        if seconds > _LEAST_TIMED_S and patches:
            rates["patch_s"] = seconds / patches
        if RUNNING in self.spans:  # not for a result from the cache
            seconds, percent = self.spans[RUNNING]
            rates["work_s"] = seconds * 100 / max(50, percent) / _work(slide_patches)
        with suppress(OSError):  # Without them, there is only no estimate.
            write_atomically(cache_folder() / _RATES_FILE, json.dumps(every_rate).encode())


def estimate(options: AnalysisOptions, to_encode: int, slide_patches: Sequence[int]) -> str:
    """Say how long it should take to encode so many patches, and run the model on these slides."""
    rates = _rates(cache_folder()).get(_timed_as(options), {})
    if "work_s" not in rates or (to_encode and "patch_s" not in rates):
        return "The time is estimated once this model has run here."
    seconds = to_encode * rates.get("patch_s", 0) + _work(slide_patches) * rates["work_s"]
    return f"It should take {roughly(seconds)}, or less if it was begun before."


def _timed_as(options: AnalysisOptions) -> str:
    return f"{options.model} on {options.device} in {options.precision}"


def _work(slide_patches: Sequence[int]) -> int:
    return max(1, sum(count * (count + _LINEAR_PATCHES) for count in slide_patches))


@cache
def _rates(folder: Path) -> dict[str, dict[str, float]]:
    try:
        return TypeAdapter(dict[str, dict[str, float]]).validate_json(
            (folder / _RATES_FILE).read_bytes()
        )
    except (OSError, ValueError):
        return {}
