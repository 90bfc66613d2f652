"""Record the slides whose labels a model was trained on, so that it is not scored on them."""

import hashlib
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from napari_moozy.errors import MoozyError
from napari_moozy.models.checkpoints import LayoutError, read_model
from napari_moozy.pipeline.downloads import CHECKPOINT_FILE
from napari_moozy.pipeline.registry import MODELS, is_published
from napari_moozy.store.features import open_features
from napari_moozy.store.files.atomic import write_file
from napari_moozy.store.files.hdf5 import skipping_bad_file
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.training_run import MODEL_FILE, RunFolder

SEEN_KEY = "labels_seen"  # in a model's file, and in its run's split.json
_COHORT_FILE = "labels-seen.json"
_UNLABELLED_STAGES = ("stage1", "care")
_SIGNS_OF_LABELS = {"task_heads", "case_transformer"}


@dataclass(frozen=True)
class SeenLabels:
    """This says whose labels a model, and every model that it started from, has seen."""

    keys: frozenset[str] = frozenset()  # from ``key_of``
    is_complete: bool = True  # Or else it may have seen others, of which there is no record.
    is_from_published: bool = False  # The published weights saw the labels of TCGA and CPTAC.

    def __or__(self, other: "SeenLabels") -> "SeenLabels":
        is_complete = self.is_complete and other.is_complete
        is_from_published = self.is_from_published or other.is_from_published
        return SeenLabels(self.keys | other.keys, is_complete, is_from_published)

    @classmethod
    def parsed(cls, stored: object) -> "SeenLabels":
        """Read what ``as_json`` gave, or raise a ValueError."""
        return TypeAdapter(cls).validate_python(stored)

    def as_json(self) -> dict[str, Any]:
        """Give it as plain values."""
        return vars(self) | {"keys": sorted(self.keys)}


def key_of(checksum: str) -> str:
    """Give the key of a slide's checksum. It is hashed again, so that a model lists no slides."""
    return hashlib.sha256(checksum.encode(errors="replace")).hexdigest()[:16]


def key_of_name(name: str) -> str:
    """Give the key of a slide's or a patient's name, which is all that the first release kept."""
    return key_of(f"name {name.casefold()}")


def seen_by(model: str, descendants: Iterable[Path] = ()) -> SeenLabels:
    """Find what a model has seen, given its name or path: from its file, or else from its run."""
    if model in MODELS:  # The demos know only synthetic slides.
        return SeenLabels(is_from_published=is_published(model))
    file = Path(model)
    if file.is_dir():
        file /= CHECKPOINT_FILE if (file / CHECKPOINT_FILE).exists() else MODEL_FILE
    if not file.exists() or file in descendants:
        return SeenLabels(is_complete=False)
    recorded, shows_labels = read_model(file, _record_in)
    run = RunFolder(file.parent)
    if recorded is None and file.name.startswith("model") and run.split.exists():
        recorded = seen_in_run(run, [*descendants, file])
    return recorded or SeenLabels(is_complete=not shows_labels)


def seen_in_run(run: RunFolder, descendants: Iterable[Path] = ()) -> SeenLabels:
    """Read what a run has seen. The first release listed only the names of its samples."""
    try:
        split = json.loads(run.split.read_bytes())
        if SEEN_KEY in split:
            return SeenLabels.parsed(split[SEEN_KEY])
        config = tomllib.loads(run.config.read_text(encoding="utf-8"))
        data, samples = config["data"], [*split["training"], *split["validation"]]
        seen = seen_by(data["init"], descendants) if data["init"] else SeenLabels()
        if config["stage"] in _UNLABELLED_STAGES:
            return seen
        names = {name for sample in samples for name in re.split(": |, ", sample) if name}
        keys = set(map(key_of_name, names))
        for file in (file for root in data["features"] for file in Path(root).rglob("*.h5")):
            if file.stem in names:  # Those that are still there are known under any name.
                with skipping_bad_file(), open_features(file, data["patch_encoder"]) as features:
                    keys.update(map(key_of, features.checksums()))
    except (OSError, LookupError, TypeError, ValueError):
        return SeenLabels(is_complete=False)
    return seen | SeenLabels(frozenset(keys))


def keep_in_cohort(folder: Path, model: str, sha256: str) -> None:
    """Note in a cohort what its model has seen, as the model's file may be moved or deleted."""
    seen = seen_by(model)
    with suppress(MoozyError):  # A model that has left its run knows less than it once did.
        if not seen.is_complete and kept_in_cohort(folder, sha256):
            return
    contents = {"format_version": 1, "model_sha256": sha256, **seen.as_json()}
    write_file(folder / _COHORT_FILE, json.dumps(contents).encode())


def kept_in_cohort(folder: Path, sha256: str) -> SeenLabels | None:
    """Read a cohort's note on the model with this checksum. The first release kept none."""
    if not (folder / _COHORT_FILE).exists():
        return None
    fix = "Make the cohort again in the same folder; no finished case is redone."

    def parsed(stored: dict[str, Any]) -> SeenLabels | None:
        return SeenLabels.parsed(stored) if stored["model_sha256"] == sha256 else None

    return read_json(folder / _COHORT_FILE, "cohort", parsed, fix)


def _record_in(contents: Mapping[str, Any]) -> tuple[SeenLabels | None, bool]:
    """Give a checkpoint's record, and whether it has parts that only labels can train."""
    try:
        recorded = SeenLabels.parsed(contents[SEEN_KEY]) if SEEN_KEY in contents else None
    except ValidationError as error:
        raise LayoutError(f"its {SEEN_KEY} is malformed") from error
    return recorded, bool(_SIGNS_OF_LABELS & contents.keys())
