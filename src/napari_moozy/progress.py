"""Progress in words, with the time left, and as plain lines on standard error for logs."""

import sys
import time

_LINE_EVERY_S = 15.0
_SHOWN_AFTER_S = 3.0
_LEAST_UNITS = 32  # Among fewer, one pause would look like the pace.


class PercentStep(str):
    """This names a step whose progress is a percentage, not a count."""


class EncodingStep(str):
    """This names a step whose progress counts the patches that were encoded."""


RUNNING = PercentStep("Running the model")


class TimeLeft:
    """Watches one run's progress, and goes by the rate of each step so far."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[float, int]] = {}
        self.spans: dict[str, tuple[float, int]] = {}  # seconds, and units done in them

    def text(self, what: str, done: int, total: int) -> str:
        started, done_then = self._first.setdefault(what, (time.monotonic(), done))
        seconds, units = self.spans[what] = time.monotonic() - started, done - done_then
        text = progress_text(what, done, total)
        if seconds < _SHOWN_AFTER_S or not total or units < min(_LEAST_UNITS, total / 20):
            return text
        return f"{text}; {roughly(seconds / units * (total - done))} left"


class ProgressLines:
    def __init__(self) -> None:
        self._what, self._shown_at, self._left = "", 0.0, TimeLeft()

    def __call__(self, what: str, done: int, total: int) -> None:
        if what != self._what or time.monotonic() - self._shown_at > _LINE_EVERY_S:
            if what != self._what:  # A batch comes to the same step many times.
                self._left = TimeLeft()
            self._what, self._shown_at = what, time.monotonic()
            print(self._left.text(what, done, total), file=sys.stderr, flush=True)


def roughly(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    minutes = round(seconds / 60)
    return f"about {minutes} min" if minutes < 100 else f"about {minutes / 60:.1f} hours"


def progress_text(what: str, done: int, total: int) -> str:
    if isinstance(what, PercentStep):
        return f"{what}: {done}%"
    return f"{what}: {done:,} of {total:,}" if total else f"{what}..."
