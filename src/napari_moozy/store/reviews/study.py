"""A reader study is a cohort with a ``study.json``, which says what its readers may not see."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from napari_moozy.store.files.atomic import write_file, writing_to
from napari_moozy.store.files.json_files import read_json

STUDY_FILE = "study.json"


@dataclass(frozen=True)
class Blinds:
    """Each field that is true is hidden from the readers."""

    labels: bool = False  # the table's columns, and the slides' label images
    predictions: bool = False
    model: bool = False  # its name
    heatmap: bool = False  # until the reader has written a first conclusion

    @property
    def hidden(self) -> tuple[str, ...]:
        """These name the fields that are true."""
        return tuple(name for name, is_hidden in asdict(self).items() if is_hidden)


ALL_HIDDEN = Blinds(labels=True, predictions=True, model=True, heatmap=True)


def read_study(cohort: Path) -> Blinds | None:
    """Read what a cohort's study hides, or give None if it is no study."""
    path = cohort / STUDY_FILE
    fix = "Restore it from a backup, or delete it and set the reader study up again."
    parse = TypeAdapter(Blinds).validate_python
    return read_json(path, "study", parse, fix) if path.exists() else None


def cohort_around(case_folder: Path) -> Path | None:
    """Give the folder whose ``cases`` a case lies among, if it does."""
    return case_folder.parents[1] if case_folder.parent.name == "cases" else None


def write_study(cohort: Path, blinds: Blinds | None) -> None:
    """Make a cohort a study that hides these things, or with None end it. The records stay."""
    if blinds is None:
        with writing_to(cohort):
            (cohort / STUDY_FILE).unlink(missing_ok=True)
    else:
        contents = {"format_version": 1, **asdict(blinds)}
        write_file(cohort / STUDY_FILE, json.dumps(contents, indent=1).encode())
