"""Write a run's curves as TensorBoard events too."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from tensorboardX import FileWriter
from tensorboardX.summary import scalar

from napari_moozy.store.files.atomic import writing_to
from napari_moozy.store.training_run import RunFolder
from napari_moozy.store.training_scores import Row, logged_values

_FLUSH_EVERY_S = 10


@contextmanager
def writing_events(run: RunFolder) -> Iterator[Callable[[Row], None]]:
    """Give a function that adds a row of metrics.

    The events begin afresh from ``metrics.jsonl``, so a resumed run shows no update twice.
    """
    folder = run.path / "tensorboard"
    for earlier in folder.glob("events.out.tfevents.*"):
        with suppress(PermissionError):  # Windows keeps a file that TensorBoard has open.
            earlier.unlink()
    with writing_to(folder):
        writer = FileWriter(str(folder.absolute()), flush_secs=_FLUSH_EVERY_S)

    def add(row: Row) -> None:
        for side, name, value in logged_values(row):
            writer.add_summary(scalar(f"{side}/{name.replace(': ', '/')}", value), row["step"])

    with closing(writer):
        for row in run.metrics():
            add(row)
        yield add
