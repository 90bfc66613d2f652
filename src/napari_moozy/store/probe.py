"""A fitted probe, as a file of plain arrays."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray
from pydantic import TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.store.cohort import Method
from napari_moozy.store.files.atomic import require_writable, write_atomically, writing_to
from napari_moozy.store.files.hdf5 import hdf5_bytes, reading_hdf5

PROBE_SUFFIX = ".probe"
_GIVE_A_PROBE = "Give a file that 'napari-moozy evaluate --save-probe' wrote."


@dataclass(frozen=True, eq=False)
class Probe:
    task: str
    kind: str  # linear, mlp, knn or survival
    classes: tuple[str, ...]
    cases: int
    score: str  # in cross-validation
    method: Method
    slides: tuple[str, ...]  # the fingerprints of those that it has seen
    arrays: dict[str, NDArray[Any]]


def require_probe_destination(path: Path) -> None:
    require_writable(path.parent)
    if path.exists():
        try:
            load_probe(path)
        except MoozyError:
            raise MoozyError(f"{path} exists, and is not a probe. Choose another name.") from None


def save_probe(probe: Probe, path: Path) -> None:
    def fill(file: h5py.File) -> None:
        file["about"] = json.dumps(asdict(replace(probe, arrays={})))
        file.create_group("arrays").update(probe.arrays)

    require_probe_destination(path)
    with writing_to(path):
        write_atomically(path, hdf5_bytes(fill))


def load_probe(path: Path) -> Probe:
    with reading_hdf5(path, _GIVE_A_PROBE) as file:
        about = json.loads(file["about"][()])
        return Probe(
            str(about["task"]),
            str(about["kind"]),
            tuple(about["classes"]),
            int(about["cases"]),
            str(about["score"]),
            TypeAdapter(Method).validate_python(about["method"]),
            tuple(about["slides"]),
            {name: dataset[()] for name, dataset in file["arrays"].items()},
        )
