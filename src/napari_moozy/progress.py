"""Put progress into words, with the time left, and print it as plain lines for logs."""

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
    """This watches one run's progress, and estimates each step's end from its rate so far."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[float, int]] = {}
        self.spans: dict[str, tuple[float, int]] = {}  # seconds, and units done in them

    def text(self, what: str, done: int, total: int) -> str:
        """Note a step's progress, and describe it with the time left once that can be judged."""
        started, done_then = self._first.setdefault(what, (time.monotonic(), done))
        seconds = time.monotonic() - started
        units = done - done_then
        self.spans[what] = seconds, units
        if isinstance(what, PercentStep):
            text = f"{what}: {done}%"
        else:
            text = f"{what}: {done:,} of {total:,}" if total else f"{what}..."
        if seconds < _SHOWN_AFTER_S or not total or units < min(_LEAST_UNITS, total / 20):
            return text
        return f"{text}; {roughly(seconds / units * (total - done))} left"


class ProgressLines:
    """This progress callback prints to standard error at each new step, then now and then."""

    def __init__(self) -> None:
        self._what = ""
        self._shown_at = 0.0
        self._left = TimeLeft()

    def __call__(self, what: str, done: int, total: int) -> None:
        """Print a step's progress, unless the same step was printed a moment ago."""
        if what != self._what:
            self._what = what
            self._left = TimeLeft()  # A batch comes to the same step many times.
        elif time.monotonic() - self._shown_at <= _LINE_EVERY_S:
            return
        self._shown_at = time.monotonic()
        print(self._left.text(what, done, total), file=sys.stderr, flush=True)


def roughly(seconds: float) -> str:
    """Put a duration into loose words, such as "about 3 min"."""
    if seconds < 60:
        return "under a minute"
    minutes = round(seconds / 60)
    return f"about {minutes} min" if minutes < 100 else f"about {minutes / 60:.1f} hours"
