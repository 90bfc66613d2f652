"""How long an analysis takes here: from this run's rate, or before it from the last run's."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from napari_moozy.progress import ENCODING, RUNNING, progress_text
from napari_moozy.store.atomic import write_atomically
from napari_moozy.store.cache import cache_folder

_RATES_FILE = "rates-1.json"
_LINEAR_PATCHES = 4600  # At the published size, attention costs as much as the rest from here on.
_LEAST_TIMED_S = 0.5
_SHOWN_AFTER_S = 3.0


class Pace:
    """Watches one run's progress."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[float, int]] = {}
        self._spans: dict[str, tuple[float, int]] = {}  # seconds, and units done in them

    def text(self, what: str, done: int, total: int) -> str:
        started, done_then = self._first.setdefault(what, (time.monotonic(), done))
        seconds, units = self._spans[what] = time.monotonic() - started, done - done_then
        if seconds < _SHOWN_AFTER_S or units <= 0 or not total:
            return progress_text(what, done, total)
        return (
            f"{progress_text(what, done, total)}; {_roughly(seconds / units * (total - done))} left"
        )

    def remember(self, model: str, slide_patches: Sequence[int]) -> None:
        rates = _rates(cache_folder()).setdefault(model, {})
        spans = [span for what, span in self._spans.items() if what.startswith(ENCODING)]
        seconds, patches = (sum(span[index] for span in spans) for index in (0, 1))
        if seconds > _LEAST_TIMED_S and patches:
            rates["patch_s"] = seconds / patches
        seconds, percent = self._spans.get(RUNNING, (0, 0))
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
    return f"It should take {_roughly(seconds)}, or less if it was begun before."


def _work(slide_patches: Sequence[int]) -> int:
    return max(1, sum(count * (count + _LINEAR_PATCHES) for count in slide_patches))


@cache
def _rates(folder: Path) -> dict[str, dict[str, float]]:
    try:
        stored = json.loads((folder / _RATES_FILE).read_bytes())
        return {model: {key: float(it) for key, it in own.items()} for model, own in stored.items()}
    except (AttributeError, OSError, TypeError, ValueError):
        return {}


def _roughly(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    minutes = round(seconds / 60)
    return f"about {minutes} min" if minutes < 100 else f"about {minutes / 60:.1f} hours"
