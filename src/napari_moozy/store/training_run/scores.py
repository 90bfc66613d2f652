"""Tell from a run's metrics which update validated best, and whether the run overfitted."""

import math
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, NamedTuple

from napari_moozy.store.training_run.folder import RunFolder

Row = Mapping[str, Any]
Merit = tuple[float, float]  # Lower is better. The validation loss settles a tie.
_LOWER_IS_BETTER = ("loss", "mae", "brier")
_CLEARLY_HIGHER = 1.1  # times the lowest validation loss


class Best(NamedTuple):
    """This is the update whose model a run keeps as its best."""

    step: int
    by: str
    validation: Row
    is_overfitted: bool  # Later, the validation loss rose while the training loss fell.

    @property
    def words(self) -> str:
        """This says which model is the best, and warns if the run overfitted."""
        overfitted = (
            " The run OVERFITTED: later its validation loss rose while its training loss fell, so "
            "use the best model and not the last."
        )
        by = f"The best model by validation {self.by} is that of update {self.step:,}."
        return by + overfitted * self.is_overfitted


def merit_of(validation: Row, by: str) -> Merit:
    """Rate a validation by "loss", by "TASK:METRIC", or by the mean of a metric over the tasks."""
    wanted, _, metric = by.rpartition(":")
    tasks = validation.get("tasks", {}) if by != "loss" else {"": validation}
    scores = [its[metric] for name, its in tasks.items() if metric in its and wanted in ("", name)]
    sign = 1 if metric in _LOWER_IS_BETTER else -1
    return sign * fmean(scores) if scores else math.inf, validation["loss"]


def merits(metrics: Sequence[Row], by: str) -> dict[int, Merit]:
    """Rate each of a run's validations, by its update."""
    return {row["step"]: merit_of(row["validation"], by) for row in metrics if "validation" in row}


def best_of(run: RunFolder, metrics: Sequence[Row]) -> Best | None:
    """Find a run's best update. A run that keeps no best model has none."""
    by = "loss"
    with suppress(OSError, ValueError, KeyError):  # The first release chose only by the loss.
        by = tomllib.loads(run.config.read_text(encoding="utf-8"))["train"]["best_by"]
    if not (run.best_model.exists() and (rated := merits(metrics, by))):
        return None
    validations = {row["step"]: row["validation"] for row in metrics if "validation" in row}
    steps = list(validations)

    def training_loss_before(step: int) -> float:
        start = max((earlier for earlier in steps if earlier < step), default=0)
        return fmean(row.get("loss", 0) for row in metrics if start < row["step"] <= step)

    lowest, last = min(steps, key=lambda step: validations[step]["loss"]), steps[-1]
    has_risen = validations[last]["loss"] > _CLEARLY_HIGHER * validations[lowest]["loss"]
    has_fallen = training_loss_before(last) < training_loss_before(lowest)
    step = min(rated, key=rated.__getitem__)
    by = by if math.isfinite(rated[step][0]) else f"loss, as its patients define no {by},"
    return Best(step, by, validations[step], has_risen and has_fallen and step < last)


def logged_values(row: Row) -> Iterator[tuple[str, str, float]]:
    """Yield the side, the name and the value of each number that one update logged."""
    validation = row.get("validation", {})
    for side, values in (("training", row), ("validation", validation)):
        for name, value in values.items():
            if isinstance(value, float):
                yield side, name, value
    for task, scores in validation.get("tasks", {}).items():
        for name in (name for name in scores if name != "samples"):
            yield "validation", f"{task}: {name}", scores[name]
