"""These frozen records pass between the packages. Level 0 is a slide's full-size image."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_moozy.map_kinds import CASE_RELEVANCE
from napari_moozy.options import DEFAULT_SENSITIVITY, AnalysisOptions

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Pixels = NDArray[np.uint8]

Maps = Mapping[str, Floats]
FEATURES, TOKENS = "features", "tokens"  # what a projection is of

PATCH_SIZE = 224
USUAL_MAGNIFICATION = 20
MPP_AT_1X = 10.0  # A 20x scan has about 0.5 microns per pixel.
RAW_COLOUR = "raw"  # pixels as stored, with no ICC profile applied
PATCH_METHOD = 2
"""This numbers the way in which patches are chosen and reduced, so that two are never mixed.

The first release's way was 1. Raise it when the same slide comes to give other patches.
"""

Progress = Callable[[str, int, int], None]
"""Called with (what, done, total); total is 0 when unknown. Raise from it to stop the work."""


def no_progress(what: str, done: int, total: int) -> None:
    """Ignore progress, for callers that show none."""


class Square(NamedTuple):
    """A square is given by its top-left corner and its side, in level-0 pixels."""

    left: int
    top: int
    side: int

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        """These are its left, top, right and bottom."""
        return self.left, self.top, self.left + self.side, self.top + self.side


Role = Literal["include", "exclude", "add", "erase"]
"""Regions include or exclude patches. Edits add to or erase from the outline of the tissue."""


@dataclass(frozen=True)
class Annotation:
    """An annotation is an area that a user drew or imported: a region, or an edit of the tissue."""

    id: str
    slide: str  # its fingerprint
    role: Role
    name: str
    level0_wkt: str


def patch_regions(annotations: Iterable[Annotation]) -> tuple[Annotation, ...]:
    """Pick the annotations that include or exclude patches."""
    return tuple(drawn for drawn in annotations if drawn.role in ("include", "exclude"))


def tissue_edits(annotations: Iterable[Annotation]) -> tuple[Annotation, ...]:
    """Pick the annotations that correct the outline of the tissue."""
    return tuple(annotation for annotation in annotations if annotation.role in ("add", "erase"))


@dataclass(frozen=True)
class TrainedScale:
    """This is what a model remembers of the patches that it was trained on."""

    patch_size: int | None = None
    magnifications: tuple[float, ...] = ()  # the commonest first


@dataclass(frozen=True)
class Cutting:
    """A cutting says how slides are cut into patches, once the model's own choices are known."""

    magnification: int = USUAL_MAGNIFICATION
    patch_size: int = PATCH_SIZE  # the side that the patch encoder is given
    tissue_sensitivity: float = DEFAULT_SENSITIVITY
    upsample: bool = False

    @classmethod
    def of(
        cls,
        options: AnalysisOptions,
        patch_size: int = PATCH_SIZE,
        own_magnification: int = USUAL_MAGNIFICATION,
    ) -> "Cutting":
        """Complete the options with a model's own scale, by default the published one's."""
        magnification = options.magnification or own_magnification
        return cls(magnification, patch_size, options.tissue_sensitivity, options.upsample)


@dataclass(frozen=True, eq=False)
class PatchGrid:
    """A grid places square patches on one slide. A feature file may lack the optional facts."""

    level0_xy: Ints  # [patches, 2], top-left corners
    level0_side: int
    patch_size: int | None = None  # the side that the patch encoder was given
    level0_magnification: float | None = None
    target_magnification: float | None = None
    mpp: float | None = None
    scan_origin_xy: tuple[int, int] = (0, 0)  # where QuPath counts from
    has_coordinates: bool = True  # A bag of features has none, and lies in rows only to be shown.

    def __len__(self) -> int:
        return len(self.level0_xy)

    @property
    def level0_centres(self) -> NDArray[np.floating[Any]]:
        """These are the patches' centres [patches, xy], in level-0 pixels."""
        return self.level0_xy + self.level0_side / 2

    @property
    def is_lattice(self) -> bool:
        """The patches lie edge to edge on one lattice, and so none overlaps another."""
        return not ((self.level0_xy - self.level0_xy[:1]) % self.level0_side).any()

    def only(self, kept: Mask) -> "PatchGrid":
        """Give the grid of the kept patches."""
        return replace(self, level0_xy=self.level0_xy[kept])

    def square(self, row: int, patches: int = 1) -> Square:
        """Give the square around one patch that is an odd number of ``patches`` wide."""
        left, top = (self.level0_xy[row] - self.level0_side * (patches // 2)).tolist()
        return Square(left, top, self.level0_side * patches)


@dataclass(frozen=True)
class EncoderIdentity:
    """This holds a patch encoder's name, and the checksum of its files where we had them."""

    name: str
    sha256: str | None = None


@dataclass(frozen=True, eq=False)
class PatchFeatures:
    """These are one slide's features: a vector for each patch of a grid."""

    grid: PatchGrid
    values: Floats  # [patches, width]
    encoder: EncoderIdentity | None
    warnings: tuple[str, ...] = ()
    colour: str | None = None  # RAW_COLOUR where we made the features
    patch_method: int | None = None  # as PATCH_METHOD, where we cut the patches
    passed_over_xy: Ints | None = None  # [patches, 2]: the corners of those that a sample lacks

    def only(self, kept: Mask) -> "PatchFeatures":
        """Give the features and the grid of the kept patches."""
        return replace(self, grid=self.grid.only(kept), values=self.values[kept])


@dataclass(frozen=True)
class Source:
    """A source is the file that one slide of a case came from."""

    path: Path
    kind: Literal["slide", "features"]
    fingerprint: str  # SHA-256 of the whole file, or of those of a slide's many files
    size_bytes: int
    mpp_source: str | None = None
    patches_file: Path | None = None  # another tool's, which chose this slide's patches
    patches_fingerprint: str | None = None


@dataclass(frozen=True, eq=False)
class SlideResult:
    """This is one slide of an analysed case. Maps are raw, with NaN for unused patches."""

    name: str
    source: Source
    features: PatchFeatures
    embedding: Floats
    maps: Maps = field(default_factory=dict)
    annotations: tuple[Annotation, ...] = ()  # those that chose its patches
    region: Ints | None = None  # that the model put each patch in, from 0; -1 if it was not used
    region_embeddings: Floats | None = None  # [regions, width]

    @property
    def used(self) -> Mask:
        """This marks the patches that the model saw, as far as the result shows."""
        return mapped(self.maps) if self.maps else np.asarray(self.features.values.any(axis=1))


def mapped(maps: Maps) -> Mask:
    """Mark the patches that have a value in any map."""
    return np.logical_or.reduce([np.isfinite(values) for values in maps.values()])


def slide_shares(maps: Sequence[Maps]) -> Floats | None:
    """Give each slide's part of the summed case relevance, or None without that map."""
    sums: np.ndarray = np.array([np.nansum(slide.get(CASE_RELEVANCE, 0)) for slide in maps])
    return (sums / sums.sum()).astype(np.float32) if sums.sum() > 0 else None


@dataclass(frozen=True)
class Prediction:
    """A prediction holds one task's class probabilities, risk or value, for a case or a slide."""

    task: str
    slide: str | None
    probabilities: dict[str, float]
    risk: float | None = None
    basis: str | None = None  # of a probe: its cohort's size and its score
    value: float | None = None


class Neighbour(NamedTuple):
    """A neighbour is a cohort's case, with its cosine distance from the case in hand."""

    case: int  # in its cohort
    case_id: str
    distance: float
    label: str


@dataclass(frozen=True)
class Neighbours:
    """These are the cases of a cohort that are most like one case, the nearest first."""

    cohort: str
    searched: int
    column: str | None  # that the labels are of
    found: tuple[Neighbour, ...]
    caveat: str = ""


@dataclass(frozen=True, eq=False)
class CaseEncoding:
    """An encoding is what a model makes of a case's features, with its slides in order.

    A model that gives ``region_labels`` must also give the map ``region_weight``.
    """

    embedding: Floats
    slide_attention: Floats
    slide_embeddings: tuple[Floats, ...]
    maps: tuple[Maps, ...]
    predictions: tuple[Prediction, ...] = ()
    warnings: tuple[str, ...] = ()
    region_labels: tuple[Ints, ...] = ()  # as in SlideResult.region, if the model makes any
    region_embeddings: tuple[Floats, ...] = ()


@dataclass(frozen=True)
class LastDoubling:
    """This says how far a sampled result moved between half of its sample and all of it."""

    from_patches: int
    cosine: float  # between the two embeddings
    moved: float  # their distance, over the later one's length
    rank_correlation: float | None  # between the two default heatmaps, if there are any


@dataclass(frozen=True)
class Sampling:
    """A sampled result rests on only some of the case's patches."""

    seen: int
    total: int
    last_doubling: LastDoubling | None = None

    @classmethod
    def of(
        cls, slides: Sequence[PatchFeatures], last_doubling: LastDoubling | None = None
    ) -> "Sampling | None":
        """Count the patches of a case's slides, or give None if none was passed over."""
        seen = sum(len(slide.grid) for slide in slides)
        lacking = [
            len(slide.passed_over_xy) for slide in slides if slide.passed_over_xy is not None
        ]
        return cls(seen, seen + sum(lacking), last_doubling) if lacking else None

    @property
    def notice(self) -> str:
        """This is shown wherever the result is."""
        return (
            f"SAMPLED from {self.seen:,} of {self.total:,} patches. A lesion in the others is "
            "missed, and they are coloured as their nearest."
        )

    @property
    def warning(self) -> str:
        """This adds how far the result moved as the sample last doubled."""
        if (last := self.last_doubling) is None:
            return f"{self.notice} How far it is from the full result is not known."
        change = f"the embedding moved by {last.moved:.1%} (cosine {last.cosine:.4f})"
        if last.rank_correlation is not None:
            kept = f"{last.rank_correlation:.2f} (1 is no change, 0 no likeness)"
            change += f", and the heatmap kept a rank correlation of {kept}"
        step = f"From {last.from_patches:,} patches to {self.seen:,}, {change}."
        return f"{self.notice} {step} The full result can be much further off."


@dataclass(frozen=True)
class WhatIf:
    """A what-if says how a case moves without some of its patches."""

    original: str  # the key of the result that it is compared with
    choice: tuple[str, ...]  # the IDs of the regions and the fingerprints of the unticked slides
    cosine: float  # between the two embeddings
    moved: float  # their distance, over the original's length
    patches: dict[str, int]  # by slide name, as the next
    shares: dict[str, float]
    predictions: tuple[Prediction, ...] = ()


@dataclass(frozen=True)
class ModelIdentity:
    """This says which model gave a result, by its name and its file's checksum."""

    name: str
    sha256: str
    caveat: str | None = None  # shown wherever the model's results are

    @property
    def label(self) -> str:
        """The label is the name as users see it, with any caveat."""
        return f"{self.name} ({self.caveat})" if self.caveat else self.name

    @property
    def warning(self) -> str | None:
        """This is the caveat as a sentence, which each of the model's results carries."""
        return self.caveat and f"The {self.name} model is {self.caveat}."


@dataclass(frozen=True, eq=False)
class Preview:
    """A preview is a rough heatmap from a sample of the patches, while the rest are encoded."""

    model: ModelIdentity
    kind: str
    seen: int  # patches
    total: int
    grids: Mapping[Path, PatchGrid]
    levels: Mapping[Path, Floats]  # from 0 to 1: the rank of the nearest patch that was seen


@dataclass(frozen=True)
class Provenance:
    """Provenance records how a result was made."""

    model: ModelIdentity
    patch_encoder: EncoderIdentity
    settings: AnalysisOptions  # with the device and the precision that were used
    package_version: str

    @classmethod
    def of(
        cls, model: ModelIdentity, encoder: EncoderIdentity, options: AnalysisOptions, version: str
    ) -> "Provenance":
        """Make one whose options name the model and the encoder, not where their files lay."""
        named = replace(options, model=model.name, patch_encoder=encoder.name)
        return cls(model, encoder, named, version)


@dataclass(frozen=True, eq=False)
class Projection:
    """A projection lays out a case in two dimensions, with a point for each used patch."""

    method: str
    xy: Floats  # [points, 2]
    slide_index: Ints
    patch_index: Ints
    cluster: Ints
    awaits_umap: bool = False  # It is a PCA that stands in until the UMAP has been made.

    @property
    def title(self) -> str:
        """This names the method, and says if it only stands in."""
        stand_in = ", until the UMAP is ready" if self.awaits_umap else ""
        return f"{self.method} of {len(self.xy):,} patches{stand_in}"

    def by_point(self, of_slides: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Turn a value for each patch of each slide into a value for each point."""
        starts = np.cumsum([0, *map(len, of_slides)])
        return np.concatenate(of_slides)[starts[self.slide_index] + self.patch_index]

    def by_patch(self, of_points: NDArray[Any], slides: Sequence[SlideResult]) -> list[Floats]:
        """Turn a value for each point into one for each patch, NaN where it has no point."""
        starts = np.cumsum([0, *(len(slide.features.grid) for slide in slides)])
        values = np.full(starts[-1], np.nan, np.float32)
        values[starts[self.slide_index] + self.patch_index] = of_points
        return np.split(values, starts[1:-1])
