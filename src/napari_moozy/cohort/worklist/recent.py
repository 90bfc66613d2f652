"""Remember the worklists and saved cases that were opened last, in the user's own data folder."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from pydantic import TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import NewerFormatError
from napari_moozy.store.files.atomic import write_file, writing_to
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.user_folders import data_folder

_RECENT_FILE = "recent.json"
_MOST_KEPT = 8


@dataclass(frozen=True)
class Work:
    """This is a worklist's results or a saved case, under the name that the user knows it by."""

    path: str
    title: str
    is_list: bool
    day: str = field(default_factory=lambda: time.strftime("%Y-%m-%d"))  # that it was last opened


def recent_work() -> list[Work]:
    """Give the latest first. A file that cannot be read only means that nothing is offered."""
    with suppress(MoozyError):
        return _read()
    return []


def remember(work: Work) -> None:
    """Put a piece of work first, unless a later release keeps the file."""
    earlier = []
    try:
        earlier = _read()
    except NewerFormatError:
        return
    except MoozyError:
        pass  # It is absent or damaged, and holds nothing that could be lost.
    kept = [work, *(other for other in earlier if other.path != work.path)][:_MOST_KEPT]
    contents = {"format_version": 1, "work": [*map(asdict, kept)]}
    with suppress(MoozyError):
        write_file(data_folder() / _RECENT_FILE, json.dumps(contents, indent=1).encode())


def forget_all() -> None:
    """Delete the file, whose names may be patients'."""
    with writing_to(data_folder()):
        (data_folder() / _RECENT_FILE).unlink(missing_ok=True)


def _read() -> list[Work]:
    parse = TypeAdapter(list[Work]).validate_python
    path = data_folder() / _RECENT_FILE
    return read_json(path, "recent", lambda stored: parse(stored["work"]), "")
