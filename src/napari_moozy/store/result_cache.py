"""The cache of what a model made of a case, so that an unchanged case needs no model work."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.records import CaseEncoding, PatchFeatures, Prediction, Provenance
from napari_moozy.store.cache import cache_folder
from napari_moozy.store.files.atomic import write_atomically
from napari_moozy.store.files.hdf5 import hdf5_bytes, reading_hdf5

_METHOD_VERSION = 1  # Raise it when the same model and features come to give other numbers.


def encoding_file(slides: Iterable[PatchFeatures], made: Provenance, method: str) -> Path:
    """Named by everything that the model is given."""
    key = hashlib.sha256(ascii((_METHOD_VERSION, made, method)).encode())
    for features in slides:
        key.update(ascii((features.grid.level0_side, features.values.shape)).encode())
        for array in (features.grid.level0_xy, features.values):
            key.update(np.ascontiguousarray(array).data)
    return cache_folder() / "results" / f"{key.hexdigest()[:32]}.h5"


def read_encoding(path: Path, names: Sequence[str]) -> CaseEncoding | None:
    """None if it is absent or damaged."""
    with suppress(MoozyError), reading_hdf5(path, "") as file:
        about = json.loads(file["about"][()].tobytes())
        name_of, with_regions = dict(enumerate(names)), about["slides"] * ("regions" in file)
        maps = (zip(about["kinds"], file[f"maps/{at}"][()], strict=True) for at in about["slides"])
        return CaseEncoding(
            file["embedding"][()],
            file["slide_attention"][()],
            tuple(file["slide_embeddings"][()]),
            tuple(dict(own) if about["kinds"] else {} for own in maps),
            tuple(
                Prediction(**it | {"slide": name_of.get(it["slide"])})
                for it in about["predictions"]
            ),
            tuple(about["warnings"]),
            tuple(file[f"regions/{at}"][()] for at in with_regions),
            tuple(file[f"region_embeddings/{at}"][()] for at in with_regions),
        )
    return None


def write_encoding(path: Path, encoding: CaseEncoding, names: Sequence[str]) -> None:
    """Slides go by their place, because a name may be a patient's."""
    place_of: dict[str | None, int] = {name: at for at, name in enumerate(names)}
    about = {
        "slides": list(range(len(encoding.maps))),
        "kinds": list(encoding.maps[0]),
        "predictions": [
            asdict(it) | {"slide": place_of.get(it.slide)} for it in encoding.predictions
        ],
        "warnings": encoding.warnings,
    }
    arrays: dict[str, np.ndarray] = {
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        "embedding": encoding.embedding,
        "slide_attention": encoding.slide_attention,
        "slide_embeddings": np.stack(encoding.slide_embeddings),
    }
    for at, own in enumerate(encoding.maps):
        arrays[f"maps/{at}"] = np.array([own[kind] for kind in encoding.maps[0]], np.float32)
    for at, own_regions in enumerate(encoding.region_labels):
        arrays[f"regions/{at}"] = own_regions
        arrays[f"region_embeddings/{at}"] = encoding.region_embeddings[at]

    def fill(file: h5py.File) -> None:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, fletcher32=array.size > 0)

    with suppress(OSError):  # Without it, the next run only takes longer.
        write_atomically(path, hdf5_bytes(fill))
