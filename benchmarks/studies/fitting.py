"""Train the small recipes on real TCGA patients, and score subtypes beside the baselines.

Three in ten patients are the test side, the same for every seed and method. The features are found
through MOOZY_TEST_DATA. They have no positions, so each slide's rows lie on a square lattice.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from tcga_material import ORGANS, write_material

import napari_moozy as moozy
from napari_moozy.cohort.evaluation.predictors.fitting import Fitter
from napari_moozy.cohort.evaluation.tasks.splits import Fold, with_inner_split
from napari_moozy.cohort.evaluation.tasks.targets import Targets
from napari_moozy.models.device import choose_compute
from napari_moozy.options import AnalysisOptions
from napari_moozy.store.features import read_features


def with_test_side(table: Path) -> Path:
    rows = pd.read_csv(table, dtype=str)
    subtypes = rows.groupby("case_id").subtype.first()
    _, test = train_test_split(subtypes.index, test_size=0.3, stratify=subtypes, random_state=0)
    rows["split"] = np.where(rows.case_id.isin(test), "test", "train")
    rows.to_csv(path := table.with_stem(f"{table.stem}-split"), index=False)
    return path


def probe_auc(run: Path, table: Path, features: Path, seed: int) -> float:
    """Fit evaluate's linear probe to a model's embeddings. Making a cohort would take longer."""
    model, patients = moozy.load_model(run).slide_model, pd.read_csv(table).groupby("case_id")
    how = AnalysisOptions(heatmaps=False), choose_compute(), lambda *_: None
    embeddings = []
    for _, rows in patients:
        slides = {name: read_features(features / f"{name}.h5", "hipt") for name in rows.slide_id}
        embeddings.append(model.encode(slides, *how).embedding)
    targets = Targets.of(patients.subtype.first().tolist())
    train, test = (np.flatnonzero(patients.split.first() == side) for side in ("train", "test"))
    each = np.arange(len(embeddings))
    fold = with_inner_split(Fold(train, test[:0], test), targets.strata, each, seed)
    held, _ = Fitter("linear", targets, seed, lambda: None).test(np.stack(embeddings), fold)
    truth = np.eye(len(targets.classes))[targets.strata[test]]
    return roc_auc_score(truth, held.predicted, average="weighted")


def scores_of(table: Path, features: Path, seed: int, folder: Path) -> dict[str, float]:
    cohort = moozy.analyze_cohort(table, features, folder / f"{table.stem}-cohort", "patch-mean")
    summary = moozy.evaluate(cohort, "subtype", baseline="abmil", seed=seed, resamples=100).summary
    scores = {
        "mean of the features": summary["metrics"]["auc"]["mean"],
        "ABMIL": summary["baselines"]["abmil"]["auc"]["mean"],
    }
    for name, more in (("Stage 2 alone", []), ("both stages", ["--pretrain"])):
        run = folder / f"{table.stem}-{seed}-{len(more)}"
        options = ["--slides", features, "-o", run, "--label=subtype", f"--set=seed={seed}", *more]
        command = [sys.executable, "-m", "moozy_trainer", "fit", table, *options, "--json"]
        printed = subprocess.check_output(command, stderr=subprocess.DEVNULL)
        scores[f"{name}, own head"] = json.loads(printed)["tasks"]["subtype"]["auc"]
        scores[f"{name}, linear probe"] = probe_auc(run, table, features, seed)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--organ", action="append", choices=ORGANS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="Keeps the runs. They may not be handed on.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        for organ in arguments.organ or ORGANS:
            table, features = write_material(organ, folder)
            table = with_test_side(table)
            by_seed = [scores_of(table, features, seed, folder) for seed in range(arguments.seeds)]
            scores = pd.DataFrame(by_seed).T
            print(organ, scores.assign(mean=scores.mean(axis=1)).round(3), sep="\n", flush=True)


if __name__ == "__main__":
    main()
