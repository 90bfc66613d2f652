"""Part the tested patients by their predicted risk, and compare the two groups' survival."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from napari_moozy.cohort.evaluation.scoring.scores import HeldOut
from napari_moozy.cohort.evaluation.tasks.targets import Targets
from napari_moozy.records import Ints

LOWER, HIGHER = "lower", "higher"


@dataclass(frozen=True, eq=False)
class RiskGroups:
    """This holds the ``risk_group``, ``time`` and ``event`` of one sample of each patient.

    The tests are None where the groups do not define them.
    """

    patients: pd.DataFrame  # indexed by the sample's row in its task
    log_rank_p: float | None = None
    hazard_ratio: tuple[float, float, float] | None = None  # with its 95% interval

    @property
    def words(self) -> str:
        """This gives the hazard ratio and the log-rank test."""
        if self.log_rank_p is None:
            return "Every tested patient is in one risk group, so there is no log-rank test."
        ratio = "No hazard ratio, since the groups' events do not overlap"
        if self.hazard_ratio:
            ratio = "Hazard ratio {:.2f} ({:.2f} to {:.2f})".format(*self.hazard_ratio)
        return f"{ratio}; log-rank p = {self.log_rank_p:.2g}."

    def as_json(self) -> dict[str, Any]:
        """Give the tests as plain values."""
        ratio = self.hazard_ratio and {
            "value": self.hazard_ratio[0],
            "ci": [*self.hazard_ratio[1:]],
        }
        return {"hazard_ratio": ratio, "log_rank_p": self.log_rank_p}


def risk_groups(targets: Targets, patients: Ints, folds: Sequence[HeldOut]) -> RiskGroups:
    """Put a patient at higher risk if most of their predictions pass the training median.

    Both tests take patients to be independent, so only a patient's first case counts.
    """
    from lifelines import CoxPHFitter  # It takes a second to import.
    from lifelines.exceptions import ConvergenceError, ConvergenceWarning
    from lifelines.statistics import multivariate_logrank_test

    above = pd.concat(pd.Series(fold.predicted, fold.rows) > fold.threshold for fold in folds)
    is_higher = above.groupby(level=0).mean() > 0.5
    is_higher = is_higher.iloc[np.unique(patients[is_higher.index], return_index=True)[1]]
    rows = is_higher.index
    outcomes = pd.DataFrame({"time": targets.numbers[rows], "event": targets.strata[rows]}, rows)
    table = outcomes.assign(risk_group=np.where(is_higher, HIGHER, LOWER))
    if is_higher.nunique() < 2:
        return RiskGroups(table)
    p = float(multivariate_logrank_test(table.time, table.risk_group, table.event).p_value)
    try:
        with warnings.catch_warnings(action="error", category=ConvergenceWarning):
            fitted = CoxPHFitter().fit(outcomes.assign(higher=is_higher), "time", "event")
    except (ConvergenceError, ConvergenceWarning):
        return RiskGroups(table, p)
    low, high = np.exp(fitted.confidence_intervals_.iloc[0]).tolist()
    return RiskGroups(table, p, (float(fitted.hazard_ratios_.iloc[0]), low, high))
