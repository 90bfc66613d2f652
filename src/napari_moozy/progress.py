"""Progress as plain lines on standard error, for logs."""

import sys
import time

ENCODING, RUNNING = "Encoding the patches of", "Running the model (%)"
_LINE_EVERY_S = 15.0


class ProgressLines:
    def __init__(self) -> None:
        self._what, self._shown_at = "", 0.0

    def __call__(self, what: str, done: int, total: int) -> None:
        if what != self._what or time.monotonic() - self._shown_at > _LINE_EVERY_S:
            self._what, self._shown_at = what, time.monotonic()
            print(progress_text(what, done, total), file=sys.stderr, flush=True)


def progress_text(what: str, done: int, total: int) -> str:
    if what.endswith("(%)"):
        return f"{what.removesuffix(' (%)')}: {done}%"
    return f"{what}: {done:,} of {total:,}" if total else f"{what}..."
