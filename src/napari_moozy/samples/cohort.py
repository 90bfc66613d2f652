"""Generate a synthetic cohort, whose labels follow from the lesions planted in its slides."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_moozy.records import Progress
from napari_moozy.samples.synthetic import SyntheticSlide, write_slide
from napari_moozy.store.destination import require_empty
from napari_moozy.store.files.atomic import writing_to

_SIDES = (1792, 2240, 2688, 3136)
_SAMPLE_NUMBERS = range(9000, 9030)  # The demo model has seen none of these.
_SAMPLE_SIDES = (896, 1120, 1344)
_MEDIAN_DAYS_WITHOUT_LESION = 3000
_LOG_HAZARD_PER_LESION_SHARE = 9.0


@dataclass(frozen=True)
class SyntheticPatient:
    """A patient has slides by name, and was followed for ``days``, to death if ``died``."""

    case_id: str
    slides: dict[str, SyntheticSlide]
    days: int
    died: bool

    @property
    def slides_with_lesion(self) -> int:
        """This counts the slides in which a lesion is planted."""
        return sum(slide.lesion_share > 0 for slide in self.slides.values())


def synthetic_patient(number: int, sides: tuple[int, ...] = _SIDES) -> SyntheticPatient:
    """Draw one to three slides, of which up to two have a lesion. The largest sets the risk.

    The same ``number`` always gives the same patient. ``sides`` are the sizes to choose from, in
    level-0 pixels.
    """
    random = np.random.default_rng([20260, number])
    involved = int(random.choice([0, 1, 2], p=[0.36, 0.32, 0.32]))
    count = max(involved, int(random.choice([1, 2, 3], p=[0.1, 0.75, 0.15])))
    shares = random.permutation([*random.uniform(0.06, 0.5, involved), *[0.0] * (count - involved)])
    case_id = f"synthetic-{number:04}"
    slides = {
        f"{case_id}-{letter}": SyntheticSlide(
            int(random.choice(sides)),
            int(random.choice(sides[:3])),
            seed=int(random.integers(1000, 2**31)),
            lesion_share=float(share),
            fat_share=float(random.uniform(0, 0.4)),
            specimen="cores" if random.random() < 0.2 else "resection",
        )
        for letter, share in zip("ABC", shares, strict=False)
    }
    median_days = _MEDIAN_DAYS_WITHOUT_LESION * np.exp(-_LOG_HAZARD_PER_LESION_SHARE * max(shares))
    death, last_visit = random.exponential(median_days / np.log(2)), random.uniform(500, 4000)
    return SyntheticPatient(case_id, slides, 1 + int(min(death, last_visit)), death <= last_visit)


def write_sample_cohort(folder: Path, progress: Progress) -> tuple[Path, Path]:
    """Write the sample cohort, and give its table and its folder of small slides.

    What is already there is kept.
    """
    table, slides = folder / "synthetic-patients.csv", folder / "slides"
    patients = [synthetic_patient(number, _SAMPLE_SIDES) for number in _SAMPLE_NUMBERS]
    if not table.exists():
        require_empty(folder)
    with writing_to(folder):
        slides.mkdir(parents=True, exist_ok=True)
        if not table.exists():
            write_clinical_table(patients, table)
        for done, patient in enumerate(patients):
            progress("Drawing the sample's patients", done, len(patients))
            for name, slide in patient.slides.items():
                if not (slides / f"{name}.tif").exists():
                    write_slide(slide, slides / f"{name}.tif")
    return table, slides


def write_clinical_table(patients: list[SyntheticPatient], path: Path) -> None:
    """Write a CSV of labels and survival, with one row for each slide."""
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        header = ("lesion", "spread", "lesion_on_slide", "survival_days", "survival_event")
        table.writerow(["case_id", "slide_id", *header])
        for patient in patients:
            lesion = "present" if patient.slides_with_lesion else "absent"
            spread = "yes" if patient.slides_with_lesion > 1 else "no"
            for name, slide in patient.slides.items():
                here = "present" if slide.lesion_share else "absent"
                labels = (lesion, spread, here, patient.days, int(patient.died))
                table.writerow([patient.case_id, name, *labels])
