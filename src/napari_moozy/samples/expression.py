"""Generate patients with one larger slide each, and gene expression that follows its tissue."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from napari_moozy.records import Floats, Ints, PatchGrid
from napari_moozy.samples.cohort import synthetic_patient
from napari_moozy.samples.synthetic import SyntheticSlide

STROMA, FAT, LESION = range(3)
_SIDES = (3584, 3808, 4032, 4256)  # 16 to 19 patches, so that there are several windows
_MASK_STEP = 28
_COUNTS = {"rna": 48, "protein": 32}
_NOISE = 0.15  # on the log scale


def profiled_slide(number: int) -> tuple[str, SyntheticSlide]:
    """Give a patient's slide with the largest lesion, and its name, as the sequenced block."""
    slides = synthetic_patient(number, _SIDES).slides
    return max(slides.items(), key=lambda item: item[1].lesion_share)


def tissue_types(slide: SyntheticSlide, grid: PatchGrid) -> Ints:
    """Give each patch's commonest tissue: ``STROMA``, ``FAT`` or ``LESION``."""
    masks = _masks(slide)
    side = grid.level0_side // _MASK_STEP
    corners = grid.level0_xy // _MASK_STEP
    return np.array([masks[:, y : y + side, x : x + side].sum((1, 2)).argmax() for x, y in corners])


def profile(slide: SyntheticSlide, kind: str) -> Floats:
    """Give a slide's "rna" or "protein" values: its tissue types' signatures, mixed, with noise."""
    genes = _COUNTS[kind]
    panel = np.random.default_rng([20261, genes])
    signatures = np.exp(panel.normal(4, 1, genes) + panel.normal(0, 1.5, (3, genes)))
    areas = _masks(slide).sum((1, 2))
    noise = np.random.default_rng([slide.seed, genes]).normal(0, _NOISE, genes)
    return (areas / areas.sum() @ signatures * np.exp(noise)).astype(np.float32)


def write_expression(slides: Mapping[str, SyntheticSlide], kind: str, path: Path) -> None:
    """Write a CSV with a column for each patient in ``slides``, and a row for each made-up gene."""
    columns = np.stack([profile(slide, kind) for slide in slides.values()], axis=1)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["gene", *slides])
        for number, values in enumerate(columns, start=1):
            table.writerow([f"synthetic-{kind}-{number}", *(f"{value:.2f}" for value in values)])


def _masks(slide: SyntheticSlide) -> np.ndarray:
    fat, lesion = slide.fat_mask(_MASK_STEP), slide.lesion_mask(_MASK_STEP)
    return np.stack([slide.tissue_mask(_MASK_STEP) & ~fat & ~lesion, fat & ~lesion, lesion])
