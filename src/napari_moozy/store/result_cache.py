"""Cache what a model made of a case, so that an unchanged case needs no model work."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from napari_moozy.records import CaseEncoding, PatchFeatures, Prediction, Provenance
from napari_moozy.store.files.atomic import write_atomically
from napari_moozy.store.files.cache_limit import trim_cache
from napari_moozy.store.files.hdf5 import (
    hdf5_bytes,
    parsing,
    read_array,
    reading_hdf5,
    skipping_bad_file,
)
from napari_moozy.store.files.pruning import mark_used
from napari_moozy.store.files.user_folders import cache_folder

_METHOD_VERSION = 1  # Raise it when the same model and features come to give other numbers.


class _About(BaseModel):
    """This holds all but the arrays. Slides go by their place, as a name may be a patient's."""

    maps: list[list[str]]  # the names of each slide's
    predictions: list[tuple[int | None, Prediction]]
    warnings: tuple[str, ...]


def encoding_file(slides: Iterable[PatchFeatures], made: Provenance, method: str) -> Path:
    """Give the cache's file for a result, named by everything that the model is given."""
    key = hashlib.sha256(ascii((_METHOD_VERSION, made, method)).encode())
    for features in slides:
        key.update(ascii((features.grid.level0_side, features.values.shape)).encode())
        for array in (features.grid.level0_xy, features.values):
            key.update(np.ascontiguousarray(array).data)
    return cache_folder() / "results" / f"{key.hexdigest()[:32]}.h5"


def read_encoding(path: Path, names: Sequence[str]) -> CaseEncoding | None:
    """Read the result for slides of these names, or give None if it is absent or damaged."""
    mark_used(path)
    with skipping_bad_file(in_cache=True), reading_hdf5(path, "") as file:
        with parsing():
            about = _About.model_validate(json.loads(read_array(file["about"]).tobytes()))
            rows = (read_array(file[f"maps/{at}"]) for at in range(len(names)))
            maps = [dict(zip(*slide, strict=True)) for slide in zip(about.maps, rows, strict=True)]
        name_of: dict[int | None, str] = dict(enumerate(names))
        with_regions = range(len(names)) if "regions" in file else ()
        return CaseEncoding(
            read_array(file["embedding"], None),
            read_array(file["slide_attention"], None),
            tuple(read_array(file["slide_embeddings"], len(names), None)),
            tuple(maps),
            tuple(replace(unnamed, slide=name_of.get(at)) for at, unnamed in about.predictions),
            about.warnings,
            tuple(read_array(file[f"regions/{at}"], None) for at in with_regions),
            tuple(read_array(file[f"region_embeddings/{at}"]) for at in with_regions),
        )
    return None


def write_encoding(path: Path, encoding: CaseEncoding, names: Sequence[str]) -> None:
    """Store a result without its slides' names, if the cache can be written to."""
    place_of: dict[str | None, int] = {name: at for at, name in enumerate(names)}
    predictions = [
        (place_of.get(prediction.slide), asdict(replace(prediction, slide=None)))
        for prediction in encoding.predictions
    ]
    kinds = [list(maps) for maps in encoding.maps]
    about = {"maps": kinds, "predictions": predictions, "warnings": encoding.warnings}
    arrays: dict[str, np.ndarray] = {
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        "embedding": encoding.embedding,
        "slide_attention": encoding.slide_attention,
        "slide_embeddings": np.stack(encoding.slide_embeddings),
    }
    for at, maps in enumerate(encoding.maps):
        arrays[f"maps/{at}"] = np.array(list(maps.values()), np.float32)
    for at, labels in enumerate(encoding.region_labels):
        arrays[f"regions/{at}"] = labels
        arrays[f"region_embeddings/{at}"] = encoding.region_embeddings[at]
    with suppress(OSError):  # Without it, the next run only takes longer.
        write_atomically(path, hdf5_bytes(arrays, checksums=True))
    trim_cache()
