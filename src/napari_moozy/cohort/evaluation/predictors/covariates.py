"""Predict from clinical covariates, alone and together with the embedding."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from napari_moozy.cohort.evaluation.predictors.fitting import Fitter, predictions, probe_kind
from napari_moozy.cohort.evaluation.scoring.scores import HeldOut, held_out
from napari_moozy.cohort.evaluation.settings import EvaluationSettings
from napari_moozy.cohort.evaluation.tasks.samples import Samples
from napari_moozy.cohort.evaluation.tasks.splits import Fold, stratified_folds
from napari_moozy.cohort.evaluation.tasks.targets import Doubles, Targets
from napari_moozy.cohort.evaluation.tasks.task import LabelledTask
from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats, Ints
from napari_moozy.tables.classes import class_labels, commonest_spellings
from napari_moozy.tables.numbers import is_meant_as_numbers
from napari_moozy.tables.survival import survival_columns
from napari_moozy.tables.wording import Say, listed

_INNER_FOLDS = 5
_COX_PENALTY = 0.02
_LEAST_CHANCE = 1e-3  # A class that no neighbour has would otherwise get a score of minus infinity.


def read_covariates(
    task: LabelledTask, settings: EvaluationSettings, say: Say
) -> tuple[Doubles, str]:
    """Give the covariates [samples, columns], with NaN for a blank number, and word them."""
    outcome = [task.name]
    if settings.event:
        outcome = survival_columns(task.own.table, task.name, settings.event).names
    columns, words = [], []
    for name in dict.fromkeys(map(task.own.column, settings.covariates)):
        if name in outcome:
            problem = f"{name} is what is predicted, so it is no covariate. Leave it out."
            raise MoozyError(problem, settings=["covariates"])
        is_numeric = is_meant_as_numbers(task.own.table.texts(name))
        values = [value for part in task.parts for value in _read(part, name, is_numeric, say)]
        if len(set(values[: len(task.own)]) - {None}) < 2:
            problem = f"{task.own.table.path}: {name} does not vary among these cases."
            raise MoozyError(f"{problem} Leave it out.", settings=["covariates"])
        if blank := values.count(None):
            filling = "the training side's median" if is_numeric else "a category of their own"
            say(f"{name} is blank for {blank:,} {task.own.noun}(s), which get {filling}.")
        if is_numeric:
            columns.append(np.array(values, float)[:, None])
            words.append(f"{name} (a number)")
            continue
        spellings = commonest_spellings([str(value or "") for value in values])
        texts = [spellings[str(value or "")] for value in values]
        _check_outside_categories(task, name, texts, say)
        columns.append(OneHotEncoder(sparse_output=False).fit_transform(np.array(texts)[:, None]))
        words.append(f"{name} ({len(set(texts))} categories)")
    return np.hstack(columns), ", ".join(words)


def from_covariates(fitter: Fitter, covariates: Doubles, fold: Fold) -> HeldOut:
    """Test a linear probe of the covariates on one fold, or for survival a Cox model."""
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    filled = imputer.fit(covariates[fold.train]).transform(covariates).astype(np.float32)
    if fitter.targets.kind == "survival":
        fitter.beat()
        return _cox(filled, fitter.targets, fold)
    return replace(fitter, kind=probe_kind(fitter.targets)).test(filled, fold)[0]


def embedding_scores(fitter: Fitter, x: Floats, fold: Fold, units: Ints) -> Doubles:
    """Sum each sample's embedding up as a probe's scores [samples, outputs], to be covariates.

    Among hundreds of dimensions under one penalty, a covariate would be lost. A training sample is
    scored by a probe that has not seen it, or the score would look better than it is.
    """
    setting, strata = fitter.setting(x, fold), fitter.targets.strata[fold.train]
    count = min(_INNER_FOLDS, len(set(units[fold.train])), np.bincount(strata).max())
    parts = stratified_folds(strata, units[fold.train], count, fitter.seed) if count > 1 else []
    parts = [part for part in parts if set(strata[part.train]) == set(strata)]
    if not parts:
        problem = f"Fold {fold.number} has too few training patients to add the embedding to"
        raise MoozyError(f"{problem} covariates. Add cases.", settings=["covariates"])
    scores = []
    for part in parts:
        arrays = fitter.fit(x, Fold(fold.train[part.train], fold.validation, fold.test), setting)
        predicted = predictions(fitter.kind, arrays, x).reshape(len(x), -1)
        if fitter.targets.kind != "value":
            predicted = np.log(predicted + _LEAST_CHANCE)
        scores.append(predicted - predicted[fold.train].mean(axis=0))
    joined = np.mean(scores, axis=0)
    for part, of_part in zip(parts, scores, strict=True):
        joined[fold.train[part.test]] = of_part[fold.train[part.test]]
    return joined


def _check_outside_categories(task: LabelledTask, name: str, texts: list[str], say: Say) -> None:
    """Warn of categories that the training side lacks, and refuse if they are the usual ones."""
    known = {"", *texts[: len(task.own)]}
    if not len(odd := np.flatnonzero([text not in known for text in texts])):
        return
    problem = (
        f"{task.rows_listed(odd)}: {name} is {listed(sorted(set(texts) - known))}, which "
        f"{task.own.table.path} does not have."
    )
    if len(odd) > len(task.parts[-1]) / 2:
        raise MoozyError(f"{problem} Spell the categories alike.", settings=["covariates"])
    say(f"{problem} For those, {name} cannot count.")


def _cox(x: Floats, targets: Targets, fold: Fold) -> HeldOut:
    """Fit to convergence. The survival probe's short descent would understate a few strong ones."""
    from lifelines import CoxPHFitter  # It takes a second to import.

    rows = fold.fitted
    table = pd.DataFrame(x[:, np.ptp(x[rows], axis=0) > 0].astype(float)).add_prefix("x")
    known = table.iloc[rows].assign(time=targets.numbers[rows], event=targets.strata[rows])
    with warnings.catch_warnings(action="ignore"):  # of rare categories, which the penalty tames
        model = CoxPHFitter(penalizer=_COX_PENALTY).fit(known, "time", "event")
    risks = model.predict_log_partial_hazard(table).to_numpy().round(12)  # Ties stay ties.
    return held_out(risks.__getitem__, targets, fold)


def _read(samples: Samples, name: str, is_numeric: bool, say: Say) -> list[float | str | None]:
    column, table = samples.column(name), samples.table
    if not is_numeric:
        return [*samples.gathered(class_labels(table, column, say), column)]
    table.report_missing(column, say)
    return [*samples.gathered(table.numbers(column), column)]
