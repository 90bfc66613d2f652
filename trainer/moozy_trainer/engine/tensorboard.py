"""Write a run's curves as TensorBoard events too.

They are appended as ``metrics.jsonl`` is. The library's own writer has a thread that calls fsync,
which some shared disks refuse; the thread then dies, and training would wait for it for ever.
"""

import struct
import time
from collections.abc import Iterable
from contextlib import suppress

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c
from tensorboardX.summary import scalar

from napari_moozy.store.files.atomic import writing_to
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.store.training_run.scores import Row, logged_values


class EventLog:
    """The events begin afresh from ``metrics.jsonl``, so a resumed run shows no update twice."""

    def __init__(self, run: RunFolder) -> None:
        folder = run.path / "tensorboard"
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"
        with writing_to(folder):
            folder.mkdir(exist_ok=True)
            for earlier in folder.glob("events.out.tfevents.*"):
                with suppress(PermissionError):  # Windows keeps a file that TensorBoard has open.
                    earlier.unlink()
        self._append([Event(wall_time=time.time(), file_version="brain.Event:2")])
        self._append(map(_event, run.metrics()))

    def add(self, row: Row) -> None:
        """Add a row of metrics."""
        self._append([_event(row)])

    def _append(self, events: Iterable[Event]) -> None:
        with writing_to(self._path.parent), self._path.open("ab") as file:
            file.writelines(map(_record, events))


def _event(row: Row) -> Event:
    event = Event(wall_time=time.time(), step=row["step"])
    for side, name, value in logged_values(row):
        event.summary.MergeFrom(scalar(f"{side}/{name.replace(': ', '/')}", value))
    return event


def _record(event: Event) -> bytes:
    """Frame an event as a TFRecord: its length and its bytes, each followed by a checksum."""
    content = event.SerializeToString()
    parts = struct.pack("<Q", len(content)), content
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
