"""Measure each tissue class: on each slide, over the case, and inside regions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_moozy.heatmaps.annotations import area_in, footprint, kept_patches, patches_in
from napari_moozy.heatmaps.spreading import spread
from napari_moozy.records import Ints, PatchGrid
from napari_moozy.store.reviews.review import Review
from napari_moozy.tissue_classes.class_map import LESS_EXCLUDED, ClassMap, later_exclusions
from napari_moozy.tissue_classes.fitting import NO_CLASS
from napari_moozy.tissue_classes.marks import place_of

BY_PATCH = (
    "This is area by patch, not a count of cells: each whole patch goes to one class, with any "
    "glass in it."
)


@dataclass(frozen=True)
class Areas:
    """These are the classes' parts of some tissue, with the unclassified last."""

    where: str
    shares: dict[str, float]
    mm2: dict[str, float] | None  # None if a pixel size is not known

    def in_words(self, name: str) -> str:
        """Give one class's area and share."""
        share = self.shares[name]
        percent = "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"
        if self.mm2 is None:
            return percent
        return f"{self.mm2[name]:,.{3 if 0 < self.mm2[name] < 0.1 else 2}f} mm², {percent}"


class Tissue(NamedTuple):
    """This is all of one slide's tissue, with the patches that a sample passed over."""

    grid: PatchGrid
    labels: Ints
    mm2_a_patch: float | None


def tissue_of(mapped: ClassMap, index: int) -> Tissue:
    """Give one slide's classes. Outside a sample, a patch has the class of its nearest in it."""
    grid, numbers = spread(mapped.slides[index].features, mapped.labels[index].astype(np.float32))
    labels = np.nan_to_num(numbers, nan=NO_CLASS).astype(np.int64)
    if not grid.mpp:
        return Tissue(grid, labels, None)
    pixels = float(grid.level0_side**2)
    if not grid.is_lattice:  # Tissue that two patches share must count once.
        pixels = footprint(grid, np.ones(len(grid), bool)).area / len(grid)
    return Tissue(grid, labels, pixels * grid.mpp**2 / 1e6)


def case_areas(mapped: ClassMap) -> Areas:
    """Measure the classes over the whole case."""
    return _summed("", mapped, [tissue_of(mapped, index) for index in range(len(mapped.slides))])


def all_areas(
    mapped: ClassMap, review: Review, names: Sequence[str], text: Callable[[str], str] = str
) -> Iterator[Areas]:
    """Measure the case, each of several slides, and each region to include and drawn area.

    ``names`` are what to call the slides, and ``text`` gives what to show of a typed name.
    """
    tissues = [tissue_of(mapped, index) for index in range(len(names))]
    yield _summed("The case", mapped, tissues)
    excluded = [later_exclusions(slide, review) for slide in mapped.slides]
    if any(excluded):
        rest = [
            tissue._replace(labels=tissue.labels[kept_patches(tissue.grid, regions)])
            for tissue, regions in zip(tissues, excluded, strict=True)
        ]
        yield _summed(LESS_EXCLUDED, mapped, rest)
    if len(names) > 1:
        for name, tissue in zip(names, tissues, strict=True):
            yield _summed(name, mapped, [tissue])
    for slide, name, tissue in zip(mapped.slides, names, tissues, strict=True):
        own = review.only([slide.source.fingerprint])
        included = (region for region in own.annotations if region.role == "include")
        regions = [("Region", area_in(region), region.name) for region in included]
        drawn = (drawing for drawing in own.drawings if drawing.kind == "area")
        regions += [("Area", drawing.shape, drawing.name) for drawing in drawn]
        for kind, area, typed in (region for region in regions if region[1].area):
            inside = tissue._replace(labels=tissue.labels[patches_in(tissue.grid, area)])
            title = f"{kind} {text(typed) or place_of(area)} on {name}"
            yield _summed(title, mapped, [inside])


def _summed(where: str, mapped: ClassMap, tissues: Sequence[Tissue]) -> Areas:
    """Add up some slides' tissue. Without every pixel size, each patch counts the same."""
    sizes = [tissue.mm2_a_patch for tissue in tissues if tissue.mm2_a_patch]
    is_to_scale = len(sizes) == len(tissues)
    labels = mapped.named_labels
    counts = [[(tissue.labels == label).sum() for label in labels.values()] for tissue in tissues]
    amounts = (np.array(sizes) if is_to_scale else np.ones(len(tissues))) @ np.array(counts)
    shares = amounts / (amounts.sum() or 1)
    mm2 = dict(zip(labels, amounts.tolist(), strict=True)) if is_to_scale else None
    return Areas(where, dict(zip(labels, shares.tolist(), strict=True)), mm2)


def areas_table(measured: Iterable[Areas]) -> list[tuple[str, ...]]:
    """Give rows of text, with the header first."""
    rows: list[tuple[str, ...]] = [("Where", "Class", "Area and share")]
    for areas in measured:
        for number, name in enumerate(areas.shares):
            rows.append(("" if number else areas.where, name, areas.in_words(name)))
    return rows


def about_areas(mapped: ClassMap) -> str:
    """Say what the areas of a case are, and what they are not."""
    features = [slide.features for slide in mapped.slides]
    words = [BY_PATCH]
    if any(slide.passed_over_xy is not None for slide in features):
        words.append("The case is SAMPLED, so the areas are estimates.")
    if not all(slide.grid.mpp for slide in features):
        words.append("Where a pixel size is not known, there are only shares of the patches.")
    return " ".join(words)
