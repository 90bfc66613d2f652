"""Write the synthetic cohort that the demo models are trained and tested on.

Usage: python scripts/make_demo_cohort.py FOLDER [care]. It carries on where it stopped.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

from napari_moozy.cohort.extract import extract_slides
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import no_progress
from napari_moozy.samples.cohort import synthetic_patient, write_clinical_table
from napari_moozy.samples.expression import profiled_slide, write_expression
from napari_moozy.samples.synthetic import SyntheticSlide, write_slide

PATIENTS = {"train": range(180), "test": range(1000, 1080)}
CARE_PATIENTS = {"train": range(130), "test": range(2000, 2050)}


def write_features(folder: Path, slides: dict[str, SyntheticSlide]) -> None:
    """Extract from real slide files, so that the features have seen JPEG and tissue detection."""
    torch.set_num_threads(1)
    options = AnalysisOptions("demo", device="cpu")
    for name, slide in slides.items():
        if (folder / f"{name}.h5").exists():
            continue
        path = folder / f"{name}.tif"
        write_slide(slide, path, quality=50 + slide.seed % 41)
        ((_, outcome),) = extract_slides([path], folder, options, None, Workers(), no_progress)
        path.unlink()
        if isinstance(outcome, MoozyError):
            raise outcome


def main(root: Path, for_care: bool) -> None:
    """Write the features and the tables of the training and the test patients."""
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for part, numbers in (CARE_PATIENTS if for_care else PATIENTS).items():
            (root / part).mkdir(parents=True, exist_ok=True)
            patients = [synthetic_patient(number) for number in numbers]
            if for_care:
                slides, profiled = [], {}
                for patient, number in zip(patients, numbers, strict=True):
                    name, slide = profiled_slide(number)
                    slides.append({name: slide})
                    profiled[patient.case_id] = slide
                for kind in ("rna", "protein"):
                    write_expression(profiled, kind, root / f"{part}-{kind}.csv")
            else:
                slides = [patient.slides for patient in patients]
                write_clinical_table(patients, root / f"{part}.csv")
            list(pool.map(partial(write_features, root / part), slides))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] == ["care"])
