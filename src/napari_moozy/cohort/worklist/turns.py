"""Tell whichever program analyses a worklist which cases its readers will want next.

It is a file, so that a reader in a second window is served too. The last to ask is served first.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.store.destination import is_worklist_folder
from napari_moozy.store.files.atomic import write_file
from napari_moozy.store.files.json_files import read_json

_TURNS_FILE = ".moozy-next.json"


def ask_for(results: Path, case_ids: Sequence[str]) -> None:
    """Ask for these cases in this order. Where that cannot be written, they wait their turn."""
    with suppress(MoozyError):
        if is_worklist_folder(results):
            contents = {"format_version": 1, "cases": list(case_ids)}
            write_file(results / _TURNS_FILE, json.dumps(contents).encode())


def asked_for(results: Path) -> list[str]:
    """Give the cases that were last asked for."""
    with suppress(MoozyError):
        path = results / _TURNS_FILE
        return read_json(path, "worklist", lambda stored: [*map(str, stored["cases"])], "")
    return []
