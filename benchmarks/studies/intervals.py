"""Count how often the 95% interval of a cross-validated AUC holds the truth.

Patients are drawn from two unit normals, so the true AUC of each fold's fitted probe is known. The
truth of a run is the mean of those five.
"""

import argparse

import numpy as np
from scipy.stats import norm

from napari_moozy.cohort.evaluation.predictors.fitting import Fitter
from napari_moozy.cohort.evaluation.scoring.scores import Scorer
from napari_moozy.cohort.evaluation.tasks import splits
from napari_moozy.cohort.evaluation.tasks.targets import Targets

PATIENTS, WIDTH = 200, 10


def is_covered(shift: float, seed: int, resamples: int) -> bool:
    patients = np.arange(PATIENTS)
    targets = Targets("classes", patients % 2, ("no", "yes"))
    x = np.random.default_rng(seed).normal(size=(PATIENTS, WIDTH)).astype(np.float32)
    x[:, 0] += shift * targets.strata
    held_out, truths = [], []
    for fold in splits.stratified_folds(targets.strata, patients, 5, seed):
        fold = splits.with_inner_split(fold, targets.strata, patients, seed)
        predicted, arrays = Fitter("linear", targets, seed, lambda: None).test(x, fold)
        weights = arrays["layers.0.weight"][1]
        held_out.append(predicted)
        truths.append(norm.cdf(shift * weights[0] / np.linalg.norm(weights) / np.sqrt(2)))
    scores = Scorer(targets, patients, resamples, seed).score(held_out, lambda *_: None)
    low, high = scores.metrics["auc"]["ci"]
    return low <= np.mean(truths) <= high


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--resamples", type=int, default=1000)
    parser.add_argument("--shift", type=float, action="append", help="Between the two classes.")
    arguments = parser.parse_args()
    for shift in arguments.shift or (0, 1, 2):
        covered = sum(is_covered(shift, run, arguments.resamples) for run in range(arguments.runs))
        best = norm.cdf(shift / np.sqrt(2))
        print(f"Best possible AUC {best:.2f}: covered in {covered} of {arguments.runs}", flush=True)
