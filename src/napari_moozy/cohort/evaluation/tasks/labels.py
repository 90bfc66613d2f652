"""Read the label of each sample of a cohort, from a column of its table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from napari_moozy.cohort.evaluation.settings import EvaluationSettings
from napari_moozy.cohort.evaluation.tasks.samples import Samples
from napari_moozy.errors import MoozyError
from napari_moozy.store.cohort import CASE_COLUMN
from napari_moozy.tables.classes import class_labels
from napari_moozy.tables.survival import read_outcomes, survival_columns
from napari_moozy.tables.wording import Say, listed


class Labels(NamedTuple):
    """These are the samples that have a label in a column, and those labels."""

    column: str
    samples: Samples
    values: Sequence[object]
    unlabelled: int
    event: str  # which values were taken as the event, in words; empty if this is no survival

    def only(self, kept: Sequence[bool]) -> "Labels":
        """Keep some of the samples."""
        values = [value for value, is_kept in zip(self.values, kept, strict=True) if is_kept]
        return self._replace(samples=self.samples.only(kept), values=values)


def read_labels(
    samples: Samples,
    name: str,
    settings: EvaluationSettings,
    say: Say,
    beside: Samples | None = None,
) -> Labels:
    """Read a column as classes, values or survival, and leave out the samples that have none.

    A class that is merged or kept need only be in these samples' table, or in that ``beside`` it.
    """
    table, column, event = samples.table, samples.column(name), ""
    of_rows: Sequence[object]
    known: list[str | None] = []
    if settings.event:
        of_rows, event = read_outcomes(table, survival_columns(table, column, settings.event), say)
    elif settings.value:
        table.report_missing(column, say)
        of_rows = table.numbers(column)
    elif any(column in case.numbers for case in samples.cohort.tissue.values()):
        problem = f"{column} is a number, not a class. Predict it as a value."
        raise MoozyError(problem, settings=["value"])
    else:
        known = class_labels(table, column, say)
        known += class_labels(beside.table, beside.column(name), lambda _: None) if beside else []
        known = _merged(known, settings.merge, f"{table.path}: {column}")
        of_rows = known[: len(table.rows)]
    given = samples.gathered(of_rows, column)
    labels = Labels(column, samples, given, given.count(None), event)
    labels = labels.only([label is not None for label in given])
    if settings.classes:
        wanted = _classes_named(settings.classes, known, f"{table.path}: {column}", "classes")
        if others := sum(label not in wanted for label in labels.values):
            say(f"{others:,} {samples.noun}s of other classes were left out.")
        labels = labels.only([label in wanted for label in labels.values])
    if absent := len(set(table.texts(CASE_COLUMN))) - len(samples.cohort.case_ids):
        say(f"{absent:,} of the cases of {table.path} have failed or are not yet done: left out.")
    return labels


def require_variety(labels: Labels, settings: EvaluationSettings) -> None:
    """Refuse labels that leave nothing to predict, and a positive class that is not one of two."""
    distinct = set(labels.values)
    if len(distinct) < 2:
        found = f"only {labels.values[0]}" if distinct else "no value"
        raise MoozyError(
            f"{labels.samples.table.path}: {labels.column} has {found} among the finished cases. "
            "Choose another."
        )
    if settings.positive:
        _classes_named([settings.positive], labels.values, labels.column, "positive")
        if len(distinct) > 2:
            raise MoozyError(
                f"{labels.column} has {len(distinct)} classes, so none is the positive one. Keep "
                "two, or merge them into two.",
                settings=["classes", "merge"],
            )


def _merged(
    labels: list[str | None], merges: Mapping[str, tuple[str, ...]], column: str
) -> list[str | None]:
    known = {label.casefold(): label for label in labels if label is not None}
    new_name: dict[str | None, str] = {}
    for new, written in merges.items():
        parts = ([text] if text.casefold() in known else text.split(",") for text in written)
        names = [name.strip() for part in parts for name in part]
        for old in _classes_named(names, labels, column, "merge"):
            if (
                new_name.setdefault(old, known.get(new.casefold(), new)).casefold()
                != new.casefold()
            ):
                problem = f"{old} is merged into both {new_name[old]} and {new}. Choose one."
                raise MoozyError(problem, settings=["merge"])
    return [new_name.get(label, label) for label in labels]


def _classes_named(
    names: Sequence[str], labels: Sequence[object], column: str, setting: str
) -> set[str]:
    """Find classes whatever their letter case, and refuse a name that is none."""
    known = {str(label) for label in labels if label is not None}
    if unknown := [name for name in names if name.casefold() not in map(str.casefold, known)]:
        raise MoozyError(
            f"{column} has no class {listed(unknown)}. It has {listed(sorted(known))}.",
            settings=[setting],
        )
    return {label for label in known if label.casefold() in map(str.casefold, names)}
