"""Write files so that each write happens whole, or leaves what was there."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_moozy.errors import MoozyError

CHOOSE_ANOTHER_FOLDER = "Free some space, or choose a folder that you can write to."


@contextmanager
def writing_to(path: Path, fix: str = CHOOSE_ANOTHER_FOLDER) -> Iterator[None]:
    """Turn the system's refusal of a write into a message."""
    try:
        yield
    except OSError as error:
        raise MoozyError(f"Cannot write to {path} ({error.strerror or error}). {fix}") from error


def write_atomically(path: Path, contents: bytes) -> None:
    """Write a draft beside the file, flush it to disk, and rename it. OSError passes through."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_file(path: Path, contents: bytes) -> None:
    """Write a file atomically, or say why the system refused."""
    with writing_to(path):
        write_atomically(path, contents)


def require_writable(folder: Path, fix: str = CHOOSE_ANOTHER_FOLDER) -> None:
    """Refuse an unwritable folder now, not after an hour of work, and leave nothing behind."""
    with writing_to(folder, fix):
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        probe = existing / f".{uuid.uuid4().hex}.part"
        try:
            probe.write_bytes(b"0")
        finally:
            with suppress(OSError):
                probe.unlink()
