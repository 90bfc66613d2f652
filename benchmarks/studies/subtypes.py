"""Score subtypes on real TCGA patients: the mean of the features and each MIL baseline.

Each is tested on five folds by patient, and on five folds by site. Two checks come first, in plain
scikit-learn. The features are found through MOOZY_TEST_DATA.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tcga_material import ORGANS, authors_table, slide_means, write_material

import napari_moozy as moozy
from napari_moozy.cohort.evaluation.settings import MIL_NAMES


def plain_checks(organ: str) -> None:
    table, means = authors_table(organ), slide_means(organ)
    patients = means.groupby(table.case_id).mean(), table.groupby("case_id").subtype.first()
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    auc = cross_val_score(model, *patients, cv=folds, scoring="roc_auc_ovr_weighted").mean()
    print(f"{organ}: untuned logistic regression on patient means, AUC {auc:.3f}")
    sides = (sides for _, sides in table.filter(like="fold_").items())
    theirs = [(np.flatnonzero(it == "train"), np.flatnonzero(it == "test")) for it in sides]
    knn = cross_val_score(
        KNeighborsClassifier(5), means, table.subtype, cv=theirs, scoring="roc_auc_ovr"
    )
    print(f"{organ}: 5-NN on slides, on the HIPT authors' ten folds, AUC {knn.mean():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--organ", action="append", choices=ORGANS)
    parser.add_argument("--baseline", action="append", choices=MIL_NAMES)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--folder", type=Path, help="Keeps the cohorts, for the next run.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        for organ in arguments.organ or ORGANS:
            plain_checks(organ)
            material = write_material(organ, folder)
            cohort = moozy.analyze_cohort(*material, folder / f"{organ}-cohort", "patch-mean")
            for group in (None, "site"):
                summary = moozy.evaluate(
                    cohort,
                    "subtype",
                    group=group,
                    baseline=arguments.baseline or MIL_NAMES,
                    epochs=arguments.epochs,
                    workers=arguments.workers,
                ).summary
                for name, scores in {"linear": summary["metrics"], **summary["baselines"]}.items():
                    auc = "{:.3f} ({:.3f} to {:.3f})".format(
                        scores["auc"]["mean"], *scores["auc"]["ci"]
                    )
                    print(f"{organ} by {group or 'patient'}, {name}: AUC {auc}", flush=True)
                if group:
                    print(f"{organ}, site predicted by {summary['groups']['predicted_by']}")


if __name__ == "__main__":
    main()
