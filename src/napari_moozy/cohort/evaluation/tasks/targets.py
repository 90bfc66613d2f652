"""Hold what a predictor should give: classes, survival or continuous values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from napari_moozy.records import Ints
from napari_moozy.tables.survival import Outcome

Doubles = NDArray[np.float64]
_QUANTILES = 4
_FEWEST_IN_QUANTILE = 10
_POSITIVE_WORDS = frozenset(
    "+ pos positive yes true present high mut mutant mutated altered amplified tumor tumour "  # noqa: SIM905
    "cancer malignant invasive metastasis msi msi-h dmmr".split()
)


@dataclass(frozen=True, eq=False)
class Targets:
    """These are the labels of a task's samples.

    Folds keep each stratum's share. A stratum is a class, or 1 for an event and 0 for censoring,
    or a quantile of the values.
    """

    kind: Literal["classes", "survival", "value"]
    strata: Ints
    classes: tuple[str, ...] = ()
    numbers: Doubles = field(default_factory=lambda: np.zeros(0))  # the times or the values
    positive: int = 1  # Of two classes, this is the one that a test is meant to find.

    @classmethod
    def of(cls, labels: Sequence[object], positive: str | None = None) -> "Targets":
        """Gather labels that are all texts, all outcomes or all numbers."""
        if outcomes := [label for label in labels if isinstance(label, Outcome)]:
            times, events = zip(*outcomes, strict=True)
            return cls("survival", np.array(events, np.int64), numbers=np.array(times, float))
        if not isinstance(labels[0], str):
            numbers = np.array(labels, float)
            count = min(_QUANTILES, len(numbers) // _FEWEST_IN_QUANTILE)
            edges = np.quantile(numbers, [at / count for at in range(1, count)])
            return cls("value", np.searchsorted(edges, numbers), numbers=numbers)
        classes, strata = np.unique(np.array(labels, str), return_inverse=True)
        names = tuple(classes.tolist())
        return cls("classes", strata, names, positive=positive_class(names, positive))

    @property
    def needed(self) -> dict[int, str]:
        """These are the strata, with their names, that a test side needs to have a score."""
        return {1: "an event"} if self.kind == "survival" else dict(enumerate(self.classes))

    @property
    def headline(self) -> str:
        """This names the main metric."""
        return {"classes": "auc", "survival": "c_index", "value": "r2"}[self.kind]


def positive_class(classes: Sequence[str], chosen: str | None = None) -> int:
    """Number the positive one of two classes: as chosen, or by its name, or else the second."""
    if chosen is not None:
        return [name.casefold() for name in classes].index(chosen.casefold())
    is_positive = [name.casefold() in _POSITIVE_WORDS for name in classes]
    return 0 if is_positive == [True, False] else 1
