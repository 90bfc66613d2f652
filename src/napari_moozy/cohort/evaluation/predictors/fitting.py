"""Fit and apply any kind of probe. Only the MLP and the survival layer import torch."""

from collections.abc import Callable
from dataclasses import dataclass

from scipy.special import softmax

from napari_moozy.cohort.evaluation.predictors import probes
from napari_moozy.cohort.evaluation.predictors.probes import Arrays
from napari_moozy.cohort.evaluation.scoring.scores import HeldOut, held_out
from napari_moozy.cohort.evaluation.tasks.splits import Fold
from napari_moozy.cohort.evaluation.tasks.targets import Doubles, Targets
from napari_moozy.records import Floats

_WITH_A_SETTING = {
    "linear": (probes.best_c, probes.fit_logistic),
    "knn": (probes.best_k, probes.fit_knn),
    "ridge": (probes.best_alpha, probes.fit_ridge),
}


def probe_kind(targets: Targets, for_classes: str = "linear") -> str:
    """Name the probe that predicts these targets. Only classes have a choice."""
    return {"classes": for_classes, "survival": "survival", "value": "ridge"}[targets.kind]


def predictions(kind: str, arrays: Arrays, x: Floats) -> Doubles:
    """Give a probe's chances [cases, classes], or its risks or values [cases], for embeddings."""
    if kind == "linear":
        return softmax(probes.linear_outputs(arrays, x), axis=1)
    if kind == "ridge":
        return probes.linear_outputs(arrays, x)[:, 0]
    if kind == "knn":
        return probes.knn_chances(arrays, x)
    from napari_moozy.cohort.evaluation.predictors.torch_probes import head_predictions

    return head_predictions(arrays, x, kind == "survival")


@dataclass(frozen=True, eq=False)
class Fitter:
    """This fits one kind of probe to vectors [samples, width]."""

    kind: str
    targets: Targets
    seed: int
    beat: Callable[[], None]  # called now and then, so that a run can be stopped

    def setting(self, x: Floats, fold: Fold) -> float:
        """Choose the probe's setting. A network has none: it chooses its epoch as it trains."""
        self.beat()
        is_tuned = self.kind in _WITH_A_SETTING
        return _WITH_A_SETTING[self.kind][0](x, self.targets, fold) if is_tuned else 0

    def fit(self, x: Floats, fold: Fold, setting: float) -> Arrays:
        """Fit the probe to a fold's training side."""
        if self.kind in _WITH_A_SETTING:
            return _WITH_A_SETTING[self.kind][1](x, self.targets, fold.fitted, setting)
        from napari_moozy.cohort.evaluation.predictors.torch_probes import fit_mlp, fit_survival

        train = fit_mlp if self.kind == "mlp" else fit_survival
        return train(x, self.targets, fold, self.seed, self.beat)

    def test(self, x: Floats, fold: Fold) -> tuple[HeldOut, Arrays]:
        """Fit the probe, and give its predictions for the fold's test side, and its arrays."""
        setting = self.setting(x, fold)
        arrays = unrefitted = self.fit(x, fold, setting)
        if fold.refits and self.kind in _WITH_A_SETTING:
            unrefitted = self.fit(x, Fold(fold.train, fold.validation, fold.test), setting)
        predicted = held_out(
            lambda rows: predictions(self.kind, arrays, x[rows]),
            self.targets,
            fold,
            lambda rows: predictions(self.kind, unrefitted, x[rows]),
        )
        return predicted, arrays
