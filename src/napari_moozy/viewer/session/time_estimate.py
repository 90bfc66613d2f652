"""How long an analysis takes here: from this run's rate, or before it from the last run's."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from napari_moozy.progress import RUNNING, EncodingStep, TimeLeft, roughly
from napari_moozy.store.cache import cache_folder
from napari_moozy.store.files.atomic import write_atomically

_RATES_FILE = "rates-1.json"
_LINEAR_PATCHES = 4600  # At the published size, attention costs as much as the rest from here on.
_LEAST_TIMED_S = 0.5


class Pace(TimeLeft):
    def remember(self, model: str, slide_patches: Sequence[int]) -> None:
        rates = _rates(cache_folder()).setdefault(model, {})
        spans = [span for what, span in self.spans.items() if isinstance(what, EncodingStep)]
        seconds, patches = (sum(span[index] for span in spans) for index in (0, 1))
        if seconds > _LEAST_TIMED_S and patches:
            rates["patch_s"] = seconds / patches
        if RUNNING in self.spans:  # not for a result from the cache
            seconds, percent = self.spans[RUNNING]
            rates["work_s"] = seconds * 100 / max(50, percent) / _work(slide_patches)
        with suppress(OSError):  # Without them, there is only no estimate.
            write_atomically(
                cache_folder() / _RATES_FILE, json.dumps(_rates(cache_folder())).encode()
            )


def estimate(model: str, to_encode: int, slide_patches: Sequence[int]) -> str:
    rates = _rates(cache_folder()).get(model, {})
    if "work_s" not in rates or (to_encode and "patch_s" not in rates):
        return "The time is estimated once this model has run here."
    seconds = to_encode * rates.get("patch_s", 0) + _work(slide_patches) * rates["work_s"]
    return f"It should take {roughly(seconds)}, or less if it was begun before."


def _work(slide_patches: Sequence[int]) -> int:
    return max(1, sum(count * (count + _LINEAR_PATCHES) for count in slide_patches))


@cache
def _rates(folder: Path) -> dict[str, dict[str, float]]:
    try:
        stored = json.loads((folder / _RATES_FILE).read_bytes())
        return {model: {key: float(it) for key, it in own.items()} for model, own in stored.items()}
    except (AttributeError, OSError, TypeError, ValueError):
        return {}
