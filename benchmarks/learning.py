"""Measure what the trainer learns, on synthetic patients that training never saw.

Usage: python benchmarks/learning.py FOLDER, after scripts/make_demo_model FOLDER.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from napari_moozy import analyze_case, load_model
from napari_moozy.cohort.evaluation.scoring.metrics import survival_scores
from napari_moozy.heatmaps.scaling import display_levels
from napari_moozy.map_kinds import EVIDENCE
from napari_moozy.samples.cohort import synthetic_patient

MAPS = ("case_relevance", "relevance", "attention", f"{EVIDENCE}lesion=present")


def trained(folder: Path, name: str, *options: str) -> Path:
    """Train Stage 2 of the demo with other options, and give the run's folder."""
    data = ["--features", folder / "train", "--tasks", folder / "tasks"]
    command = [sys.executable, "-m", "moozy_trainer", "run", "demo-stage2", "-o", folder / name]
    subprocess.run([*command, *data, *options], check=True, capture_output=True)
    return folder / name


def lesion_patches(patient, slide) -> np.ndarray:
    """Mark the patches of a slide that are at least half lesion."""
    mask = patient.slides[slide.name].lesion_mask(32)
    corners = slide.features.grid.level0_xy // 32
    return np.array([mask[y : y + 7, x : x + 7].mean() >= 0.5 for x, y in corners])


def report(title: str, model_name: str | Path, folder: Path) -> None:
    """Print how well a model predicts, and how well its maps find the lesions."""
    model = load_model(model_name)
    numbers = sorted({int(path.stem.split("-")[1]) for path in (folder / "test").glob("*.h5")})
    patients = [synthetic_patient(number) for number in numbers]
    predicted, map_aucs = [], []
    for patient in patients:
        paths = [folder / "test" / f"{name}.h5" for name in patient.slides]
        result = analyze_case(paths, model, evidence="lesion=present", device="cpu")
        predicted.append({prediction.task: prediction for prediction in result.predictions})
        truth = np.concatenate([lesion_patches(patient, slide) for slide in result.slides])
        if truth.any():
            shown = (display_levels([slide.maps for slide in result.slides], kind) for kind in MAPS)
            map_aucs.append([roc_auc_score(truth, np.concatenate(levels)) for levels in shown])

    involved = np.array([patient.slides_with_lesion for patient in patients])
    lesion = np.array([case["lesion"].probabilities["present"] for case in predicted])
    spread = np.array([case["spread"].probabilities["yes"] for case in predicted])
    outcomes = zip(*((patient.days, patient.died) for patient in patients), strict=True)
    concordance = survival_scores(*outcomes, [case["survival"].risk for case in predicted])
    some = involved > 0
    print(
        f"{title}: lesion AUC {roc_auc_score(some, lesion):.3f}, spread AUC "
        f"{roc_auc_score(involved[some] > 1, spread[some]):.3f}, "
        f"C-index {concordance['c_index']:.3f}"
    )
    means = (f"{kind} {auc:.3f}" for kind, auc in zip(MAPS, np.mean(map_aucs, 0), strict=True))
    print(f"  mean lesion AUC of maps, over {len(map_aucs)} of {len(patients)}: {', '.join(means)}")


def main(folder: Path) -> None:
    """Report on the demo model, and on three simpler ways to train it."""
    report("demo (both stages)", "demo", folder)
    report("Stage 2 alone", trained(folder, "stage2-alone"), folder)
    gentle = ("--set", "train.base_lr=0.016")
    report("Stage 2 alone, at a third of the rate", trained(folder, "gentle", *gentle), folder)
    mean = ("--init", str(folder / "stage1"), "--set", "case.pooling=mean")
    report("mean pooling", trained(folder, "stage2-mean", *mean), folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
