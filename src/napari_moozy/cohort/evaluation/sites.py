"""Tell how far a score could come from recognising the site, and give the scores by site."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from napari_moozy.cohort.evaluation.flagged import flagged
from napari_moozy.cohort.evaluation.scoring.metrics import scores_of
from napari_moozy.cohort.evaluation.scoring.scores import HeldOut
from napari_moozy.cohort.evaluation.tasks.splits import Fold, stratified_folds
from napari_moozy.cohort.evaluation.tasks.targets import Targets
from napari_moozy.cohort.evaluation.tasks.task import LabelledTask
from napari_moozy.records import Floats, Ints
from napari_moozy.tables.columns import is_site_column
from napari_moozy.tables.wording import Say

SITE_FLAG = "The score may come from recognising the site."
_FOLDS = 5
_CLEARLY_DIFFERENT = 0.01  # a p-value


@dataclass(frozen=True, eq=False)
class Sites:
    """This holds what a task's column of groups, such as sites, has to do with its scores."""

    column: str
    scores: pd.DataFrame  # by site: how many were tested, and the metrics that they define
    told_apart: int  # the sites with enough patients to be predicted
    predicted_by: dict[str, dict[str, float]]  # the scores of "embedding" and of "label"

    @property
    def words(self) -> str:
        """This says how well the embedding and the label each predict the site."""
        if not self.predicted_by:
            return f"Too few values of {self.column} have {_FOLDS} patients for it to be predicted."
        parts = (
            "the {} gives AUC {auc:.2f} and balanced accuracy {balanced_accuracy:.2f}".format(
                source, **scores
            )
            for source, scores in self.predicted_by.items()
        )
        return (
            f"Predicting {self.column}, among its {self.told_apart} values with {_FOLDS} patients "
            f"or more: {'; '.join(parts)}. Chance is 0.50 and {1 / self.told_apart:.2f}. If both "
            "are high, a score without this grouping can come from recognising it."
        )

    def as_json(self) -> dict[str, Any]:
        """Give it as plain values."""
        scores = {
            name: row.dropna().to_dict() for name, row in self.scores.astype(object).iterrows()
        }
        return {"column": self.column, "scores": scores, "predicted_by": self.predicted_by}


def study_sites(task: LabelledTask, x: Floats, folds: Sequence[HeldOut], seed: int) -> Sites:
    """Score each site's held-out samples, and predict the site from the embedding and the label."""
    groups, targets = np.array(task.groups), task.targets
    by_site = {}
    for site in sorted(set(task.groups)):
        parts = [(fold, groups[fold.rows] == site) for fold in folds]
        if parts := [(fold, within) for fold, within in parts if within.any()]:
            scores = pd.DataFrame(
                scores_of(targets, fold.rows[within], fold.predicted[within], fold.threshold)
                for fold, within in parts
            )
            tested = {row for fold, within in parts for row in fold.rows[within]}
            by_site[site] = {"tested": len(tested), **scores.mean()}
    patients = Counter(site for site, _ in set(zip(task.groups, task.patients, strict=True)))
    large = [site for site, count in patients.items() if count >= _FOLDS]
    rows = np.flatnonzero(np.isin(groups, large))
    sources = {"embedding": x, "label": _label_columns(targets)} if len(large) > 1 else {}
    predicted_by = {
        name: _predicted(vectors[rows], groups[rows], task.patients[rows], seed)
        for name, vectors in sources.items()
    }
    table = pd.DataFrame.from_dict(by_site, orient="index")
    return Sites(str(task.group_column), table, len(large), predicted_by)


def warn_of_sites(task: LabelledTask, folds: Sequence[Fold], say: Say) -> None:
    """Warn if the label differs by a column that is named as a site is, and crosses a fold."""
    table = task.own.table
    _, firsts = np.unique(task.patients, return_index=True)
    for column in task.own.cohort.columns:
        if column == task.name or not is_site_column(column):
            continue
        cells = table.texts(column)
        sites = np.array([(cells[rows[0]] or "").casefold() for rows in task.own.rows])
        known = firsts[sites[firsts] != ""]
        crosses = any(set(sites[fold.train]) & set(sites[fold.test]) - {""} for fold in folds)
        if crosses and differs_by_site(task.targets, known, sites[known]):
            caution = (
                f"{task.name} differs by {column}, and the same {column} lies on both sides of a "
                f"fold. The score may come from recognising the {column}, not the tissue: keep "
                "each to one side."
            )
            say(flagged(SITE_FLAG, caution, "See --group."))


def differs_by_site(targets: Targets, rows: Ints, sites: np.ndarray) -> bool:
    """Tell whether the labels of some rows, one for each patient, clearly differ by their sites."""
    return len(set(sites)) > 1 and _p_of_no_difference(targets, rows, sites) < _CLEARLY_DIFFERENT


def _p_of_no_difference(targets: Targets, rows: Ints, sites: np.ndarray) -> float:
    if targets.kind == "classes":
        counts = stats.contingency.crosstab(sites, targets.strata[rows]).count
        return float(stats.chi2_contingency(counts).pvalue)
    numbers = targets.numbers[rows]
    if targets.kind == "value":
        return float(stats.kruskal(*(numbers[sites == site] for site in set(sites))).pvalue)
    from lifelines.statistics import multivariate_logrank_test

    return float(multivariate_logrank_test(numbers, sites, targets.strata[rows]).p_value)


def _label_columns(targets: Targets) -> np.ndarray:
    if targets.kind == "classes":
        return np.eye(len(targets.classes))[targets.strata]
    return np.column_stack([targets.numbers, targets.strata])


def _predicted(x: np.ndarray, sites: np.ndarray, patients: Ints, seed: int) -> dict[str, float]:
    """Cross-validate a logistic regression of the site, by patient."""
    names, truth = np.unique(sites, return_inverse=True)
    folds = [(fold.train, fold.test) for fold in stratified_folds(truth, patients, _FOLDS, seed)]
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.5, class_weight="balanced"))
    with warnings.catch_warnings(action="ignore"):  # of convergence, which moves a score little
        chances = cross_val_predict(model, x, truth, cv=folds, method="predict_proba")
    return {
        "auc": float(roc_auc_score(np.eye(len(names))[truth], chances, average="weighted")),
        "balanced_accuracy": float(balanced_accuracy_score(truth, chances.argmax(axis=1))),
    }
