"""Count how often the 95% interval of a cross-validated AUC holds the truth.

Patients are drawn from a known population. The truth of a run is the AUC that its five fitted
probes have on many new patients. The lung population is found through MOOZY_TEST_DATA.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score
from tcga_material import authors_table, slide_means

from napari_moozy.cohort.evaluation.predictors.fitting import Fitter, predictions
from napari_moozy.cohort.evaluation.scoring.scores import Scorer
from napari_moozy.cohort.evaluation.tasks import splits
from napari_moozy.cohort.evaluation.tasks.targets import Targets

PATIENTS, NEW_PATIENTS = 200, 20_000

Population = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""This draws an embedding for each of some patients' classes."""


def unit_normals(width: int, shift: float) -> Population:
    """Give two classes that lie ``shift`` apart in one of their independent dimensions."""

    def draw(classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        x = random.normal(size=(len(classes), width)).astype(np.float32)
        x[:, 0] += shift * classes
        return x

    return draw


def like_lung() -> Population:
    """Give two normals with the means and covariances of real patients' mean features."""
    table, slides = authors_table("lung"), slide_means("lung")
    subtypes = slides.groupby([table.subtype, table.case_id]).mean().groupby("subtype")

    def draw(classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        x = np.empty((len(classes), slides.shape[1]), np.float32)
        for number, (_, real) in enumerate(subtypes):
            rows = classes == number
            x[rows] = random.multivariate_normal(real.mean(), real.cov(), rows.sum())
        return x

    return draw


POPULATIONS: dict[str, Callable[[], Population]] = {
    "none": partial(unit_normals, 10, 0),
    "weak": partial(unit_normals, 10, 1),
    "strong": partial(unit_normals, 10, 2),
    "wide": partial(unit_normals, 768, 2),
    "lung": like_lung,
}


def study(draw: Population, seed: int, resamples: int) -> tuple[float, bool]:
    """Give a simulated study's true AUC, and whether its interval held it."""
    random, patients = np.random.default_rng(seed), np.arange(PATIENTS)
    targets = Targets("classes", patients % 2, ("no", "yes"))
    new_classes = np.arange(NEW_PATIENTS) % 2
    x, new_x = draw(targets.strata, random), draw(new_classes, random)
    held_out, truths = [], []
    for fold in splits.stratified_folds(targets.strata, patients, 5, seed):
        fold = splits.with_inner_split(fold, targets.strata, patients, seed)
        predicted, arrays = Fitter("linear", targets, seed, lambda: None).test(x, fold)
        held_out.append(predicted)
        truths.append(roc_auc_score(new_classes, predictions("linear", arrays, new_x)[:, 1]))
    scores = Scorer(targets, patients, resamples, seed).score(held_out, lambda *_: None)
    (low, high), truth = scores.metrics["auc"]["ci"], float(np.mean(truths))
    return truth, low <= truth <= high


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--resamples", type=int, default=1000)
    parser.add_argument("--population", action="append", choices=POPULATIONS)
    arguments = parser.parse_args()
    for name in arguments.population or POPULATIONS:
        population = POPULATIONS[name]()
        runs = [study(population, seed, arguments.resamples) for seed in range(arguments.runs)]
        truth, share = np.mean(runs, axis=0)
        print(f"{name}: true AUC {truth:.2f}, covered in {share:.0%} of runs", flush=True)
