"""The frozen records that pass between packages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Pixels = NDArray[np.uint8]

Maps = Mapping[str, Floats]
MAP_KINDS = ("case_relevance", "relevance", "attention")
EVIDENCE = "evidence:"  # followed by a target, it names a signed map

PATCH_SIZE = 224
DEFAULT_SENSITIVITY = 0.5  # of tissue detection, from 0 to 1
RAW_COLOUR = "raw"  # pixels as stored, with no ICC profile applied
DEMO_CAVEAT = "trained on synthetic slides only, so meaningless on real tissue"

Progress = Callable[[str, int, int], None]
"""Called with (what, done, total); total is 0 when unknown. Raise from it to stop the work."""


def no_progress(what: str, done: int, total: int) -> None:
    """The callback for callers that show no progress."""


@dataclass(frozen=True, eq=False)
class PatchGrid:
    """Square patches on one slide. A feature file may leave the optional facts out."""

    level0_xy: Ints  # [patches, 2], top-left corners
    level0_side: int
    patch_size: int | None = None  # the side that the patch encoder was given
    level0_magnification: float | None = None
    target_magnification: float | None = None
    mpp: float | None = None
    scan_origin_xy: tuple[int, int] = (0, 0)  # where QuPath counts from

    def __len__(self) -> int:
        return len(self.level0_xy)


@dataclass(frozen=True)
class EncoderIdentity:
    """A patch encoder's name, and the checksum of its files where we had them."""

    name: str
    sha256: str | None = None


@dataclass(frozen=True, eq=False)
class PatchFeatures:
    """One feature vector for each patch of a grid."""

    grid: PatchGrid
    values: Floats  # [patches, width]
    encoder: EncoderIdentity | None
    warnings: tuple[str, ...] = ()
    colour: str | None = None  # RAW_COLOUR where we made the features

    def only(self, kept: Mask) -> "PatchFeatures":
        grid = replace(self.grid, level0_xy=self.grid.level0_xy[kept])
        return replace(self, grid=grid, values=self.values[kept])


@dataclass(frozen=True)
class Source:
    """The file that one slide of a case came from."""

    path: Path
    kind: Literal["slide", "features"]
    fingerprint: str  # SHA-256 of the whole file, or of those of a slide's many files
    size_bytes: int
    mpp_source: str | None = None


@dataclass(frozen=True, eq=False)
class SlideResult:
    """One slide of an analysed case. Maps are raw, with NaN for patches that were not used."""

    name: str
    source: Source
    features: PatchFeatures
    embedding: Floats
    maps: Maps = field(default_factory=dict)


def evidence_target(task: str, class_name: str | None) -> str:
    """What an evidence map explains: a class of a task, or a survival task's risk."""
    return task if class_name is None else f"{task}={class_name}"


@dataclass(frozen=True)
class Prediction:
    """One task's class probabilities or its risk, for the case or for one slide."""

    task: str
    slide: str | None
    probabilities: dict[str, float]
    risk: float | None = None


@dataclass(frozen=True, eq=False)
class CaseEncoding:
    """What a model makes of a case's features, slide by slide."""

    embedding: Floats
    slide_attention: Floats
    slide_embeddings: tuple[Floats, ...]
    maps: tuple[Maps, ...]
    predictions: tuple[Prediction, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelIdentity:
    """Which model gave a result."""

    name: str
    sha256: str
    caveat: str | None = None  # shown wherever the model's results are

    @property
    def label(self) -> str:
        return f"{self.name} ({self.caveat})" if self.caveat else self.name


@dataclass(frozen=True)
class Settings:
    """The choices that can change a result."""

    magnification: int
    max_patches: int | None
    heatmaps: bool
    device: str
    precision: str
    evidence: tuple[str, ...] = ()
    tissue_sensitivity: float = DEFAULT_SENSITIVITY


@dataclass(frozen=True)
class Provenance:
    """How a result was made."""

    model: ModelIdentity
    patch_encoder: EncoderIdentity
    settings: Settings
    package_version: str


@dataclass(frozen=True, eq=False)
class Projection:
    """A case's patches in two dimensions, one row for each patch that was used."""

    method: str
    xy: Floats  # [points, 2]
    slide_index: Ints
    patch_index: Ints
    cluster: Ints
