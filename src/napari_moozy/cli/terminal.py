"""Show progress, warnings and errors on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from napari_moozy.errors import MoozyError, at_a_terminal
from napari_moozy.flags import flag_of
from napari_moozy.progress import ProgressLines

if TYPE_CHECKING:
    from napari_moozy.records import Progress

# These settings are not simply their names after two dashes.
_FLAGS = {
    "mpp": "--mpp X or --mpp SLIDE=X",
    "region": "--region SLIDE=FILE",
    "exclude": "--exclude SLIDE=FILE",
    "examples": "--examples SLIDE=FILE",
    "heatmaps": "--no-heatmaps",
    "classes": "--class",
    "covariates": "--covariate",
}


def explained(error: MoozyError) -> str:
    """Give an error's message, followed by the flags of the settings that it speaks of."""
    flags = [_FLAGS.get(name, flag_of(name)) for name in error.settings]
    return f"{error.with_hint} See {', '.join(flags)}." if flags else error.with_hint


def warn(text: str) -> None:
    """Print a warning to standard error, where it does not mix with a command's results."""
    print(f"Warning: {at_a_terminal(text)}", file=sys.stderr)


@contextmanager
def showing_progress() -> Iterator["Progress"]:
    """Give a progress callback: a bar in a terminal, or a line now and then in a log."""
    if not sys.stderr.isatty():
        yield ProgressLines()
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
