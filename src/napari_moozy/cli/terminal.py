"""Progress and warnings, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_moozy.records import Progress

_LOG_EVERY_S = 15.0


def warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)


@contextmanager
def showing_progress() -> Iterator["Progress"]:
    """A bar in a terminal; in a log, a line now and then."""
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
    )
    with rich.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:

        def show(what: str, done: int, total: int) -> None:
            if bar.tasks and bar.tasks[0].description != what:
                bar.remove_task(bar.task_ids[0])
            if not bar.tasks:
                bar.add_task(what, total=total or None, completed=done)
            bar.update(bar.task_ids[0], total=total or None, completed=done)

        yield show


class _ProgressLines:
    def __init__(self) -> None:
        self._what, self._shown_at = "", 0.0

    def __call__(self, what: str, done: int, total: int) -> None:
        if what != self._what or time.monotonic() - self._shown_at > _LOG_EVERY_S:
            self._what, self._shown_at = what, time.monotonic()
            print(f"{what}: {done:,} of {total:,}" if total else what, file=sys.stderr, flush=True)
