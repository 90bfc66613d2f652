"""Test a probe on a cohort, and fit one to keep. Only some probes import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from cachetools import LRUCache, cached

from napari_moozy.cohort.evaluation import geometry, probes
from napari_moozy.cohort.evaluation.probes import Arrays
from napari_moozy.cohort.evaluation.scores import (
    BASELINE_WORDS,
    Evaluation,
    Predict,
    Rival,
    Trial,
    run_trial,
)
from napari_moozy.cohort.evaluation.splits import Fold, with_inner_split
from napari_moozy.cohort.evaluation.task import Posed, Question, pose
from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats, Progress
from napari_moozy.store.case import load_case
from napari_moozy.store.cohort import Cohort
from napari_moozy.store.probe import Probe
from napari_moozy.tables.cells import Say

_FEATURE_BYTES_HELD = 4 * 2**30


def evaluate(
    cohort: Cohort, question: Question, say: Say, progress: Progress, rival: Cohort | None = None
) -> tuple[Evaluation, Callable[[], Probe]]:
    """The scores, and what fits the same probe to every labelled case.

    A ``rival`` is the same cases under another model. It is tested on the same labels and folds.
    """
    posed = pose(cohort, question, say, rival)
    tester, x = _Tester(posed, question, progress), cohort.embeddings[posed.cases]
    trial, baselines = tester.on_vectors(x, f"Testing the {tester.kind} probe"), {}
    if not trial.metrics:
        raise MoozyError(
            f"No test fold has an event before another's time in {posed.task}. Add cases."
        )
    if undefined := sum(not {"auc", "c_index"} & it.keys() for it in trial.by_fold):
        say(f"{undefined} fold(s) lack a class or an event, and so are not in the AUC or C.")
    if question.baselines:
        sums = np.zeros_like(cohort.embeddings)
        np.add.at(sums, cohort.slide_case, cohort.array("slides/features"))
        slide_mean = (sums / np.bincount(cohort.slide_case)[:, None]).astype(np.float32)
        for name, vectors in (
            ("slide_mean", slide_mean),
            ("patch_mean", cohort.array("patch_mean")),
        ):
            baselines[name] = tester.on_vectors(vectors[posed.cases], BASELINE_WORDS[name])
        baselines["abmil"] = tester.on_patches(cohort)
    compared = None
    if rival is not None:
        by_id = dict(zip(rival.case_ids, rival.embeddings, strict=True))
        vectors = np.stack([by_id[cohort.case_ids[case]] for case in posed.cases])
        compared = Rival(
            rival.about.method.model, tester.on_vectors(vectors, "Testing the other model")
        )
    evaluation = Evaluation(
        posed.task,
        tester.kind,
        posed.protocol,
        cohort.about.method.model,
        posed.targets,
        len(set(posed.patients)),
        posed.unlabelled,
        trial,
        baselines,
        geometry.compactness(cohort.embeddings),
        geometry.stability(cohort.embeddings),
        compared,
    )

    def fit_to_all() -> Probe:
        every = np.arange(len(x))
        fold = with_inner_split(
            Fold(every, every[:0], every[:0]), posed.targets.values, posed.patients, question.seed
        )
        arrays = tester.fit(x, fold, lambda: progress("Fitting the probe", 0, 0))
        flattered = ", tuned on the test folds" if question.tune_on_test else ""
        flattered += "" if cohort.about.has_patients else ", with patients unknown"
        used = np.flatnonzero(np.isin(cohort.slide_case, posed.cases))
        slides = tuple(cohort.slide_fingerprints[slide] for slide in used)
        score, method = evaluation.headline + flattered, cohort.about.method
        return Probe(
            posed.task, tester.kind, posed.targets.classes, len(x), score, method, slides, arrays
        )

    return evaluation, fit_to_all


def predictions(kind: str, arrays: Arrays, x: Floats) -> Floats:
    if kind in ("linear", "knn"):
        return {"linear": probes.linear_chances, "knn": probes.knn_chances}[kind](arrays, x)
    from napari_moozy.cohort.evaluation.torch_probes import head_predictions

    return head_predictions(arrays, x, kind == "survival")


def _bytes_of(slides: list[Floats]) -> int:
    return sum(slide.nbytes for slide in slides)


@dataclass(frozen=True)
class _Tester:
    posed: Posed
    question: Question
    progress: Progress

    @property
    def kind(self) -> str:
        return self.question.probe if self.question.label else "survival"

    def fit(self, x: Floats, fold: Fold, beat: Callable[[], None]) -> Arrays:
        beat()
        if self.kind in ("linear", "knn"):
            fit = {"linear": probes.fit_linear, "knn": probes.fit_knn}[self.kind]
            return fit(x, self.posed.targets.values, fold)
        from napari_moozy.cohort.evaluation.torch_probes import fit_mlp, fit_survival

        train = fit_mlp if self.kind == "mlp" else fit_survival
        return train(x, self.posed.targets, fold, self.question.seed, beat)

    def on_vectors(self, x: Floats, what: str) -> Trial:
        def fit(fold: Fold) -> Predict:
            arrays = self.fit(x, fold, self._beat(what, fold))
            return lambda rows: predictions(self.kind, arrays, x[rows])

        return run_trial(fit, self.posed.targets, self.posed.folds)

    def on_patches(self, cohort: Cohort) -> Trial:
        from napari_moozy.cohort.evaluation.torch_probes import fit_abmil

        @cached(LRUCache(_FEATURE_BYTES_HELD, _bytes_of))
        def bags(case: int) -> list[Floats]:
            slides = load_case(cohort.case_folder(self.posed.cases[case])).slides
            return [it.features.values[it.features.values.any(axis=1)] for it in slides]

        def fit(fold: Fold) -> Predict:
            beat = self._beat(BASELINE_WORDS["abmil"], fold)
            return fit_abmil(bags, self.posed.targets, fold, self.question.seed, beat)

        return run_trial(fit, self.posed.targets, self.posed.folds)

    def _beat(self, what: str, fold: Fold) -> Callable[[], None]:
        return partial(self.progress, what, self.posed.folds.index(fold), len(self.posed.folds))
