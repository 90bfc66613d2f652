"""Keep what preparing a run settled, with paths that hold when the run's folder is moved."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from napari_moozy.format_versions import newest_version
from napari_moozy.store.files.atomic import write_file, writing_to
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.tables.write import csv_bytes

LEFT_OUT_FILE, TASKS_FOLDER = "left-out.csv", "tasks"
_PREPARED_FILE = "prepared.json"


class Prepared(NamedTuple):
    """This is what a run trains on, and what it had to leave out."""

    features: list[str]  # Those in the run's folder count from it.
    settings: dict[str, Any]  # of the recipe, by dotted key
    left_out: dict[str, str]  # why, by case
    site_cautions: list[str]

    def data_in(self, run: RunFolder) -> dict[str, Any]:
        """Give the settings that say where the features and the tasks lie now."""
        folder = run.path.absolute()
        features = [str(folder / name) for name in self.features]
        return {"data.features": features, "data.tasks": [str(folder / TASKS_FOLDER)]}


def names_from(run: RunFolder, files: Iterable[Path]) -> list[str]:
    """Name files by their paths from a run's folder, if they are in it."""
    folder = run.path.absolute()
    return [
        (it.relative_to(folder) if it.is_relative_to(folder) else it).as_posix() for it in files
    ]


def read_prepared(run: RunFolder) -> Prepared:
    """Read what was settled before a run began to train."""

    def parsed(stored: dict[str, Any]) -> Prepared:
        return Prepared(*(stored[name] for name in Prepared._fields))

    return read_json(run.path / _PREPARED_FILE, "run", parsed, "Restore it, or start a new run.")


def write_prepared(run: RunFolder, prepared: Prepared) -> None:
    """Write it, with a table of any cases that were left out."""
    with writing_to(run.path):
        (run.path / LEFT_OUT_FILE).unlink(missing_ok=True)
    if prepared.left_out:
        write_file(
            run.path / LEFT_OUT_FILE, csv_bytes([("case_id", "why"), *prepared.left_out.items()])
        )
    stored = {"format_version": newest_version("run"), **prepared._asdict()}
    write_file(run.path / _PREPARED_FILE, json.dumps(stored, indent=1).encode())
