"""Test a probe on a cohort, and fit one to keep. Only some probes import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from cachetools import LRUCache, cached

from napari_moozy.cohort.evaluation import geometry, probes, scores
from napari_moozy.cohort.evaluation.leaks import seen_cases
from napari_moozy.cohort.evaluation.probes import Arrays
from napari_moozy.cohort.evaluation.scores import BASELINE_WORDS, Evaluation, Predict, Trial
from napari_moozy.cohort.evaluation.splits import Fold, with_inner_split
from napari_moozy.cohort.evaluation.task import EvaluationSettings, LabelledTask, labelled_task
from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats, Progress
from napari_moozy.store.case import load_case
from napari_moozy.store.cohort import Cohort
from napari_moozy.store.cohort_tissue import LEVEL, SHARE
from napari_moozy.store.probe import Probe
from napari_moozy.tables.wording import Say, listed

_FEATURE_BYTES_HELD = 4 * 2**30


def evaluate(
    cohort: Cohort,
    settings: EvaluationSettings,
    say: Say,
    progress: Progress,
    compared: Cohort | None = None,
) -> tuple[Evaluation, Callable[[], Probe]]:
    """Cross-validate a probe. Give the scores, and a function that fits it to every case.

    A ``compared`` cohort holds the same cases under another model, and gets the same folds.
    """
    warnings: list[str] = []
    say = partial(_said_and_kept, say, warnings)
    if cohort.mixture:
        say(f"{cohort.mixture} A probe can learn that difference.")
    sampled = [each for each in (cohort, compared) if each and each.sampling]
    for each in sampled:
        say(f"{each.folder}: {each.sampling}")
    seen = seen_cases(cohort, say, progress)
    seen |= seen_cases(compared, say, progress) if compared else set()
    task = labelled_task(cohort, settings, say, compared, seen)
    tester = _Tester(task, settings, progress)
    x = cohort.embeddings[task.cases]
    trial = tester.on_vectors(x, f"Testing the {tester.kind} probe")
    if not trial.metrics:
        raise MoozyError(
            f"No test fold has an event before another's time in {task.name}. Add cases."
        )
    if undefined := sum(not {"auc", "c_index"} & fold.keys() for fold in trial.by_fold):
        say(f"{undefined} fold(s) lack a class or an event, and so are not in the AUC or C.")
    baselines = {}
    if settings.baselines:
        sums = np.zeros_like(cohort.embeddings)
        np.add.at(sums, cohort.slide_case, cohort.array("slides/features"))
        slide_mean = (sums / np.bincount(cohort.slide_case)[:, None]).astype(np.float32)
        means = {"slide_mean": slide_mean, "patch_mean": cohort.array("patch_mean")}
        # A label that was made from the shares is no test of them.
        if not task.name.endswith(LEVEL) and (shares := _tissue_shares(cohort, say)) is not None:
            means["tissue"] = shares
        for name, vectors in means.items():
            baselines[name] = tester.on_vectors(vectors[task.cases], BASELINE_WORDS[name])
        baselines["abmil"] = tester.on_patches(cohort)
    comparison = None
    if compared is not None:
        by_id = dict(zip(compared.case_ids, compared.embeddings, strict=True))
        vectors = np.stack([by_id[cohort.case_ids[case]] for case in task.cases])
        other_trial = tester.on_vectors(vectors, "Testing the other model")
        comparison = scores.ComparedModel(compared.manifest.method.model, other_trial)
    evaluation = Evaluation(
        task.name,
        tester.kind,
        task.protocol,
        cohort.manifest.method.model,
        task.targets,
        len(set(task.patients)),
        task.unlabelled,
        trial,
        baselines,
        geometry.compactness(cohort.embeddings),
        geometry.stability(cohort.embeddings),
        comparison,
        task.event,
        is_sampled=bool(sampled),
        scores_seen=task.scores_seen,
        warnings=tuple(warnings),
    )

    def fit_to_all() -> Probe:
        every = np.arange(len(x))
        fold = Fold(every, every[:0], every[:0])
        fold = with_inner_split(fold, task.targets.values, task.patients, settings.seed)
        arrays = tester.fit(x, fold, lambda: progress("Fitting the probe", 0, 0))
        score = evaluation.headline + (", tuned on the test folds" if settings.tune_on_test else "")
        score += "" if cohort.manifest.has_patients else ", with patients unknown"
        score += ", NOT HELD OUT from the model's training" if task.scores_seen else ""
        used = np.flatnonzero(np.isin(cohort.slide_case, task.cases))
        slides = tuple(cohort.slide_fingerprints[slide] for slide in used)
        classes, method = task.targets.classes, cohort.manifest.method
        made = method, slides, arrays, max(cohort.patch_methods)
        return Probe(task.name, tester.kind, classes, len(x), score, *made, any(cohort.is_sampled))

    return evaluation, fit_to_all


def _said_and_kept(say: Say, warnings: list[str], text: str) -> None:
    if text not in warnings:
        warnings.append(text)
        say(text)


def predictions(kind: str, arrays: Arrays, x: Floats) -> Floats:
    """Apply a probe to embeddings [cases, width].

    Give chances [cases, classes] or risks [cases].
    """
    if kind in ("linear", "knn"):
        return {"linear": probes.linear_chances, "knn": probes.knn_chances}[kind](arrays, x)
    from napari_moozy.cohort.evaluation.torch_probes import head_predictions

    return head_predictions(arrays, x, kind == "survival")


def _tissue_shares(cohort: Cohort, say: Say) -> Floats | None:
    """Give the shares [cases, classes] of taught tissue classes, if every case has them."""
    if lacking := [name for name in cohort.case_ids if name not in cohort.tissue]:
        if cohort.tissue:
            say(f"The tissue classes were not tested, as these lack areas: {listed(lacking)}.")
        return None
    rows = (cohort.tissue[name].numbers for name in cohort.case_ids)
    shares = [[row[title] for title in row if title.endswith(SHARE)] for row in rows]
    return np.array(shares, np.float32)


def _bytes_of(slides: list[Floats]) -> int:
    return sum(slide.nbytes for slide in slides)


@dataclass(frozen=True)
class _Tester:
    """This fits and scores one kind of probe on a task's folds."""

    task: LabelledTask
    settings: EvaluationSettings
    progress: Progress

    @property
    def kind(self) -> str:
        return self.settings.probe if self.settings.label else "survival"

    def fit(self, x: Floats, fold: Fold, beat: Callable[[], None]) -> Arrays:
        beat()
        if self.kind in ("linear", "knn"):
            fit = {"linear": probes.fit_linear, "knn": probes.fit_knn}[self.kind]
            return fit(x, self.task.targets.values, fold)
        from napari_moozy.cohort.evaluation.torch_probes import fit_mlp, fit_survival

        train = fit_mlp if self.kind == "mlp" else fit_survival
        return train(x, self.task.targets, fold, self.settings.seed, beat)

    def on_vectors(self, x: Floats, what: str) -> Trial:
        def fit(fold: Fold) -> Predict:
            arrays = self.fit(x, fold, self._beat(what, fold))
            return lambda rows: predictions(self.kind, arrays, x[rows])

        return scores.run_trial(fit, self.task.targets, self.task.folds)

    def on_patches(self, cohort: Cohort) -> Trial:
        from napari_moozy.cohort.evaluation.torch_probes import fit_abmil

        @cached(LRUCache(_FEATURE_BYTES_HELD, _bytes_of))
        def bags(case: int) -> list[Floats]:
            slides = load_case(cohort.case_folder(self.task.cases[case])).slides
            features = (slide.features.values for slide in slides)
            return [values[values.any(axis=1)] for values in features]

        def fit(fold: Fold) -> Predict:
            beat = self._beat(BASELINE_WORDS["abmil"], fold)
            return fit_abmil(bags, self.task.targets, fold, self.settings.seed, beat)

        return scores.run_trial(fit, self.task.targets, self.task.folds)

    def _beat(self, what: str, fold: Fold) -> Callable[[], None]:
        return partial(self.progress, what, self.task.folds.index(fold), len(self.task.folds))
