"""Save and load a fitted probe, as a file of plain arrays."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from napari_moozy.format_versions import VERSION_KEY
from napari_moozy.store.cohort import Method
from napari_moozy.store.files.atomic import write_file
from napari_moozy.store.files.hdf5 import (
    hdf5_bytes,
    parsing,
    read_array,
    reading_hdf5,
    require_replaceable,
)

PROBE_SUFFIX = ".probe"
_GIVE_A_PROBE = "Give a probe that was saved from a cohort's evaluation."
_FIRST_LAYER = {"layers.0.weight", "layers.0.bias"}
_NEEDED = {"knn": {"mean", "scale", "points", "labels", "k"}}


@dataclass(frozen=True, eq=False)
class Probe:
    """A probe predicts a task from a case's embedding, having been fitted to so many ``cases``."""

    task: str
    kind: str  # linear, mlp, knn, survival or ridge
    classes: tuple[str, ...]
    cases: int
    score: str
    method: Method
    slides: tuple[str, ...]  # the fingerprints of those that it has seen
    arrays: dict[str, Any]
    patch_method: int = 0  # the newest of its cohort's; 0 if that is another tool's, or not known
    is_sampled: bool = False  # Cases of its cohort rested on a sample of their patches.
    of_slides: bool = False  # It takes a slide's embedding, and ``cases`` counts slides.
    tested: int = 0  # on so many others; with 0, the score is that of probes like it
    scored_in: str = "in cross-validation"  # where probes like it were scored
    positive: int = 1  # of two classes
    threshold: float | None = None  # that its sensitivity was scored at, or its median risk

    @property
    def width(self) -> int:
        """This is the width of the embeddings that it takes."""
        return self.arrays["points" if self.kind == "knn" else "layers.0.weight"].shape[1]

    @property
    def basis(self) -> str:
        """This says what it was fitted to, and how it scored."""
        noun = "slides" if self.of_slides else "cases"
        where = f"on {self.tested:,} others" if self.tested else self.scored_in
        basis = f"Fitted ({self.kind}) to {self.cases:,} {noun}; {self.score} {where}."
        if self.kind == "survival":
            basis += " A risk only ranks cases: higher means an earlier event."
        return basis + " Cases of its cohort were SAMPLED." * self.is_sampled


def require_probe_destination(path: Path) -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier probe."""
    require_replaceable(path, load_probe, "probe")


def save_probe(probe: Probe, path: Path) -> None:
    """Write a probe, as JSON and plain arrays in one HDF5 file."""
    require_probe_destination(path)
    arrays = {f"arrays/{name}": array for name, array in probe.arrays.items()}
    about = json.dumps(asdict(replace(probe, arrays={})))
    # With no word, the first release would apply a probe of sampled cases to full ones, or one of
    # slides to cases, and it would take a value for a chance.
    is_new = probe.is_sampled or probe.method.budget or probe.of_slides or probe.kind == "ridge"
    version = {VERSION_KEY: 2} if is_new else {}
    write_file(path, hdf5_bytes({"about": about, **arrays}, {"/": version}))


def load_probe(path: Path) -> Probe:
    """Read a probe. Nothing in the file is run as code."""
    with reading_hdf5(path, _GIVE_A_PROBE) as file, parsing():
        about = json.loads(file["about"][()])
        arrays = {name: read_array(node) for name, node in dict(file["arrays"]).items()}
        if not arrays.keys() >= _NEEDED.get(about["kind"], _FIRST_LAYER):
            raise KeyError
        return TypeAdapter(Probe).validate_python(about | {"arrays": arrays})
