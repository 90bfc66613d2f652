"""Write the synthetic cohort that the demo model is trained and tested on.

Usage: python scripts/make_demo_cohort.py FOLDER. It carries on where it stopped.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

from napari_moozy.encoding.batch import extract_slides
from napari_moozy.encoding.recipe import Recipe
from napari_moozy.encoding.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.records import no_progress
from napari_moozy.samples.cohort import synthetic_patient, write_clinical_table
from napari_moozy.samples.synthetic import write_slide

PATIENTS = {"train": range(180), "test": range(1000, 1080)}


def write_features(folder: Path, number: int) -> None:
    """Through a real slide file, so that the features have seen JPEG and tissue detection."""
    torch.set_num_threads(1)
    recipe = Recipe("demo", device="cpu")
    for name, slide in synthetic_patient(number).slides.items():
        if (folder / f"{name}.h5").exists():
            continue
        path = folder / f"{name}.tif"
        write_slide(slide, path, quality=50 + slide.seed % 41)
        (outcome,) = extract_slides([path], folder, recipe, None, Workers(), no_progress)
        path.unlink()
        if isinstance(outcome, MoozyError):
            raise outcome


def main(root: Path) -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for part, numbers in PATIENTS.items():
            (root / part).mkdir(parents=True, exist_ok=True)
            list(pool.map(partial(write_features, root / part), numbers))
            write_clinical_table([synthetic_patient(n) for n in numbers], root / f"{part}.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
