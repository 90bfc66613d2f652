"""Record the slides whose labels a model was trained on, so that it is not scored on them."""

import hashlib
import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.registry import MODELS, is_published
from napari_moozy.slide_files import FEATURE_SUFFIXES
from napari_moozy.store.features import open_features
from napari_moozy.store.files.atomic import write_file
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.training_run.folder import MODEL_FILE, RunFolder

SEEN_KEY = "labels_seen"  # in a model's file, and in its run's split.json
_COHORT_FILE = "labels-seen.json"
_UNLABELLED_STAGES = ("stage1", "care")
_PAIRED_STAGE = "care-align"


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


UNKNOWN = SeenLabels(is_complete=False)


def key_of(checksum: str) -> str:
    """Give the key of a slide's checksum. It is hashed again, so that a model lists no slides."""
    return hashlib.sha256(checksum.encode(errors="replace")).hexdigest()[:16]


def key_of_name(kind: Literal["slide", "patient"], name: str) -> str:
    """Give the key of a name, which is all that is left of an old run whose features are gone."""
    return key_of(f"{kind} {name.casefold()}")


def seen_by(model: str, descendants: Iterable[Path] = ()) -> SeenLabels:
    """Find what a model has seen, given its name or path: from its file, or else from its run."""
    from napari_moozy.models.checkpoints import read_model  # These import torch.
    from napari_moozy.pipeline.downloads import CHECKPOINT_FILE

    if model in MODELS:  # The demos know only synthetic slides.
        return SeenLabels(is_from_published=is_published(model))
    file = Path(model)
    try:
        if file.is_dir():
            file /= CHECKPOINT_FILE if (file / CHECKPOINT_FILE).exists() else MODEL_FILE
        if (recorded := read_model(file, lambda contents: contents.get(SEEN_KEY))) is not None:
            return SeenLabels.parsed(recorded)
    except (MoozyError, OSError, ValueError):  # As of starting weights that are gone by now.
        return UNKNOWN
    if file.name.startswith("model") and file not in descendants:
        return seen_in_run(RunFolder(file.parent), [*descendants, file])
    return UNKNOWN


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
        return seen | _of_old_samples(samples, config["stage"] == _PAIRED_STAGE, data)
    except (OSError, LookupError, TypeError, ValueError):
        return UNKNOWN


def _of_old_samples(samples: list[str], are_patients: bool, data: Mapping[str, Any]) -> SeenLabels:
    """Find the feature files of samples such as "patient: slide, slide", or of bare patients."""
    files_of: dict[str, list[Path]] = defaultdict(list)
    for file in (file for root in data["features"] for file in Path(root).rglob("[!.]*")):
        if file.suffix.lower() in FEATURE_SUFFIXES:
            # A patient's files begin with their name.
            ends = re.finditer(r"[-_. ]|$" if are_patients else "$", file.stem)
            for end in ends:
                files_of[file.stem[: end.start()].casefold()].append(file)
    names = set(samples)
    if not are_patients:
        names = {name for sample in samples for name in sample.split(": ", 1)[-1].split(", ")}
    keys: set[str] = set()
    is_complete = True
    for name in names:
        checksums: list[str] = []
        for file in files_of[name.casefold()]:
            with suppress(MoozyError), open_features(file, data["patch_encoder"]) as features:
                checksums += features.checksums()
        keys.update(map(key_of, checksums))
        if not checksums:
            keys.add(key_of_name("patient" if are_patients else "slide", name))
            is_complete = False
    return SeenLabels(frozenset(keys), is_complete)


def keep_in_cohort(folder: Path, model: str, sha256: str) -> None:
    """Note in a cohort what its model has seen, as the model's file may be moved or deleted."""
    kept = None
    with suppress(MoozyError):  # A damaged note is made again.
        kept = kept_in_cohort(folder, sha256)
    if kept and kept.is_complete:
        return
    seen = seen_by(model)
    if kept and not seen.is_complete:
        seen |= kept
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
