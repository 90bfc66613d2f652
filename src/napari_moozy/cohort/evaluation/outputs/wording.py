"""Put an evaluation into sentences and tables, for the terminal, the panel and the report."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from napari_moozy.cohort.evaluation.geometry import STABILITY_NOTE
from napari_moozy.cohort.evaluation.result import EMBEDDING, Evaluation
from napari_moozy.cohort.evaluation.scoring.metrics import metric_words
from napari_moozy.cohort.evaluation.scoring.scores import Scores
from napari_moozy.export.report.parts import Section

Table = tuple[tuple[str, ...], ...]
SCORE_HEADING = "Score (95% interval)"
_SITE_METRICS = ("auc", "accuracy", "c_index", "r2", "mae")


def headline(evaluation: Evaluation) -> str:
    """Word the main score, as in "AUC 0.912 (0.884 to 0.936)"."""
    name = evaluation.task.targets.headline
    return f"{metric_words(name)} {evaluation.main.scores.worded(name)}"


def counts(evaluation: Evaluation) -> str:
    """Say how many samples were tested, of each class, and how many were not."""
    task, tested = evaluation.task, evaluation.tested
    targets, noun = task.targets, task.own.noun
    kinds = ("censored", "with an event") if targets.kind == "survival" else targets.classes
    sizes = np.bincount(targets.strata[tested], minlength=len(kinds))
    parts = ", ".join(f"{name}: {size:,}" for name, size in zip(kinds, sizes, strict=False))
    if targets.kind == "value":
        parts = f"from {targets.numbers[tested].min():g} to {targets.numbers[tested].max():g}"
    patients = len(set(task.patients[tested]))
    sentences = [f"{len(tested):,} {noun}s ({parts}) of {patients:,} patients were tested."]
    if untested := len(targets.strata) - len(tested):
        sentences.append(
            f"{untested:,} more have a label, and served only to fit or were not used."
        )
    if task.unlabelled:
        sentences.append(f"{task.unlabelled:,} without a label were left out.")
    if task.event:
        sentences.append(f"{task.event[0].upper()}{task.event[1:]}.")
    return " ".join(sentences)


def score_table(predictor: str, scores: Scores) -> Table:
    """Give a row for each metric, with its interval, and its spread if there are several folds."""
    has_folds = len(scores.by_fold) > 1
    rows = (
        (metric_words(name), scores.worded(name), *[f"{metric['std']:.3f}"] * has_folds)
        for name, metric in scores.metrics.items()
    )
    return ((predictor, SCORE_HEADING, *["SD over folds"] * has_folds), *rows)


def main_sections(evaluation: Evaluation) -> Iterator[Section]:
    """Yield the scores, the comparisons and the sites, which every output shows."""
    scores, targets = evaluation.main.scores, evaluation.task.targets
    about = [counts(evaluation), f"Tested on {evaluation.protocol.words}."]
    if len(targets.classes) == 2:
        about.append(
            f"AUPRC and sensitivity are for {targets.classes[targets.positive]}. The threshold of "
            "sensitivity and specificity is chosen on the training side; the confusion matrix and "
            "the other scores take the likeliest class."
        )
    if evaluation.risk_groups:
        about.append(f"Higher against lower risk: {evaluation.risk_groups.words}")
    table = score_table(evaluation.main.words, scores)
    yield Section(f"Scores for {evaluation.task.name}", tuple(about), table=table)
    if evaluation.others:
        yield _comparisons(evaluation)
    if sites := evaluation.sites:
        shown = sites.scores.filter(["tested", *_SITE_METRICS])
        yield Section(f"By {sites.column}", (sites.words,), table=_table(shown, sites.column))


def detail_sections(evaluation: Evaluation) -> Iterator[Section]:
    """Yield the scores of each fold, and all those of the other trials, which the report adds."""
    folds = evaluation.main.held_out
    if len(folds) > 1:
        by_fold = evaluation.main.scores.by_fold.iloc[:, :4].copy()
        by_fold.insert(0, "tested", [len(fold.rows) for fold in folds])
        yield Section("Each fold", table=_table(by_fold, "Fold"))
    if evaluation.others and len(evaluation.main.scores.metrics) > 1:
        names = list(evaluation.main.scores.metrics)[:3]
        rows = ((it.words, *map(it.scores.worded, names)) for it in evaluation.trials.values())
        yield Section("Each predictor", table=(("", *map(metric_words, names)), *rows))
    method = (
        "A score is the mean over the folds. Its interval is the middle 95% of "
        f"{evaluation.settings.resamples:,} bootstrap resamples of {evaluation.resampled}, with "
        "the fitted predictors held fixed. Chance is 0.5 for AUC and C, and 0 for R²."
    )
    if len(folds) > 1:
        method += (
            " Each fold's predictor was fitted to patients that other folds test, so the interval "
            "can be too narrow. A test on an outside cohort has no such overlap."
        )
    yield Section("Method", (method,))


def closing_section(evaluation: Evaluation) -> Section:
    """Give the geometry of the embeddings, and all that is needed to repeat the evaluation."""
    made = evaluation.provenance
    components = ", ".join(f"{n} for {share}%" for share, n in evaluation.compactness.items())
    versions = ", ".join(f"{name} {number}" for name, number in made["versions"].items())
    epochs = f" MIL baselines: {made['mil_epochs']} epochs." if made["mil_epochs"] else ""
    lines = (
        f"Principal components that explain the variance: {components}.",
        f"Neighbour stability: {evaluation.stability:.2f}. {STABILITY_NOTE}",
        f"Model: {evaluation.model.label}; SHA-256 {evaluation.model.sha256}",
        f"Patch encoder: {made['patch_encoder']}, at {made['magnification']}x.",
        *(
            "Compared with: {model}, SHA-256 {model_sha256}, on {patch_encoder} at "
            "{magnification}x.".format(**other)
            for other in made["compared"]
        ),
        f"Seed: {made['seed']}.{epochs} Versions: {versions}.",
    )
    return Section("Geometry and provenance", lines)


def macro_average(evaluations: Sequence[Evaluation]) -> dict[str, dict[str, dict[str, float]]]:
    """Average each trial's scores over the tasks, for the trials and metrics that all have."""
    averages = {}
    for key in evaluations[0].trials:
        if all(key in evaluation.trials for evaluation in evaluations):
            means = pd.DataFrame(it.trials[key].scores.by_fold.mean() for it in evaluations)
            averages[key] = means.dropna(axis=1).agg(["mean", "std"]).to_dict()
    return averages


def macro_section(evaluations: Sequence[Evaluation]) -> Section:
    """Give the table of the averages over several tasks."""
    averages = macro_average(evaluations)
    names = list(averages[EMBEDDING])[:4]
    rows = (
        (evaluations[0].trials[key].words, *(f"{scores[name]['mean']:.3f}" for name in names))
        for key, scores in averages.items()
    )
    header = ("", *map(metric_words, names))
    return Section(f"Macro average of the {len(evaluations)} tasks", table=(header, *rows))


def _comparisons(evaluation: Evaluation) -> Section:
    name = evaluation.task.targets.headline
    rows = [(evaluation.main.words, evaluation.main.scores.worded(name), "", "")]
    notes = [
        "A difference is the row minus the first, on the same folds and resamples. Its p-value is "
        "two-sided, and is not adjusted for the number of rows."
    ]
    for trial in evaluation.others.values():
        difference = evaluation.difference(trial)
        is_least = difference.p_value(name) <= 2 / len(difference.resampled)
        p = f"{'≤' * is_least}{difference.p_value(name):.3f}"
        rows.append((trial.words, trial.scores.worded(name), difference.worded(name), p))
        if trial.against != EMBEDDING:
            notes.append(f"That of “{trial.words}” is from the covariates alone.")
    header = ("", metric_words(name), "Difference", "p")
    return Section("Comparisons", (" ".join(notes),), table=(header, *rows))


def _table(scores: pd.DataFrame, first: str) -> Table:
    """Lay out a count of those tested, and some metrics, for each row."""
    header = (first, "Tested", *map(metric_words, scores.columns[1:]))
    rows = (
        (str(name), f"{tested:,}", *("-" if np.isnan(it) else f"{it:.3f}" for it in values))
        for name, tested, *values in scores.itertuples()
    )
    return (header, *rows)
