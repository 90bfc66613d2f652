"""Turn a cohort's labels into a task, with folds, that a probe can be tested on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from napari_moozy.cohort.evaluation import splits as folds
from napari_moozy.cohort.evaluation.probes import Targets
from napari_moozy.cohort.evaluation.splits import Fold
from napari_moozy.cohort.similar_cases import patient_numbers
from napari_moozy.errors import MoozyError
from napari_moozy.records import Ints, Mask
from napari_moozy.store.cohort import CASE_COLUMN, Cohort
from napari_moozy.store.cohort_tissue import LEVEL
from napari_moozy.tables.classes import class_labels
from napari_moozy.tables.splits import Side, Split, read_splits, sides_counted, split_columns
from napari_moozy.tables.survival import Label, Outcome, read_outcomes, survival_columns
from napari_moozy.tables.table import first_conflict
from napari_moozy.tables.wording import Say, listed

Value = TypeVar("Value")
_FEWEST_OF_A_KIND = 5  # in what is left of a fold without the cases that the model has seen


@dataclass(frozen=True)
class EvaluationSettings:
    """These choose what is predicted, a ``label`` or a ``time`` with its ``event``, and how."""

    label: str | None = None
    time: str | None = None
    event: str | None = None  # a column, or COLUMN=VALUE,VALUE with the event's values
    classes: tuple[str, ...] = ()  # to keep; all by default
    probe: str = "linear"
    splits: str = "auto"
    folds: int = 5
    repeats: int = 50
    tune_on_test: bool = False
    baselines: bool = False
    seed: int = 0
    allow_seen: bool = False  # Patients whose labels trained the model are scored too.

    def __post_init__(self) -> None:
        if bool(self.label) == bool(self.time or self.event) or bool(self.time) != bool(self.event):
            raise MoozyError(
                "Give a label column, or else both a time and an event column.",
                settings=["label", "time", "event"],
            )
        if self.time and (self.probe != "linear" or self.classes):
            raise MoozyError(
                "Survival has one probe and no classes. Leave both out.",
                settings=["probe", "classes"],
            )
        if self.folds < 2 or self.repeats < 1 or self.seed < 0:
            raise MoozyError("Give at least 2 folds and 1 repeat, and a seed of 0 or more.")


@dataclass(frozen=True, eq=False)
class LabelledTask:
    """This holds the labelled cases with their targets and folds, and the protocol in words."""

    name: str
    cases: Ints  # of the cohort; all that follows counts among these
    targets: Targets
    patients: Ints
    folds: list[Fold]
    protocol: str
    unlabelled: int
    event: str  # which values were taken as the event, in words; empty for classes
    scores_seen: bool = False  # The model was trained on labels of some that are tested.


def labelled_task(
    cohort: Cohort,
    settings: EvaluationSettings,
    say: Say,
    compared: Cohort | None = None,
    seen: Collection[str] = (),
) -> LabelledTask:
    """Gather the cases that have the label, and split them by patient.

    With a ``compared`` cohort, only the cases that both have are used. ``seen`` names the cases
    whose labels trained the model: a probe is fitted to them, but not scored on them.
    """
    table = cohort.labels
    column = _label_column(cohort, settings.label or settings.time or "")
    of_rows: Sequence[Label | None]
    if settings.event:
        of_rows, event = read_outcomes(table, survival_columns(table, column, settings.event), say)
    else:
        of_rows, event = class_labels(table, column, say), ""
    given = _of_cases(cohort, of_rows, column)
    labels = _kept(given, settings) if settings.classes else given
    if others := labels.count(None) - given.count(None):
        say(f"{others:,} cases of other classes were left out.")
    if absent := len(set(table.texts(CASE_COLUMN))) - len(cohort.case_ids):
        say(f"{absent:,} of the table's cases have failed or are not yet done, and were left out.")
    cases = np.flatnonzero([label is not None for label in labels])
    if compared is not None:
        cases = _shared(cases, cohort, compared, say)
    targets = _targets([labels[case] for case in cases])
    if not len(cases) or (settings.label and len(targets.classes) < 2):
        found = f"only {targets.classes[0]}" if len(cases) else "no value"
        raise MoozyError(
            f"{table.path}: {column} has {found} among the finished cases. Choose another."
        )
    patients = patient_numbers(cohort)[cases]
    task = LabelledTask(column, cases, targets, patients, [], "", given.count(None), event)
    is_seen = np.isin(patients, patients[[cohort.case_ids[case] in seen for case in cases]])
    if is_seen.any() and not settings.allow_seen:
        made, protocol = _folds_of_unseen(cohort, settings, task, is_seen, say)
    else:
        made, protocol = _folds(cohort, settings, task, say)
    if is_seen.any() and settings.allow_seen:
        leak = f"the model was trained on the labels of {is_seen.sum():,} of these cases"
        say(f"NOT HELD OUT: {leak}, so the scores are too high.")
        protocol += f"; NOT HELD OUT, since {leak}, which flatters"
        task = replace(task, scores_seen=True)
    if not cohort.manifest.has_patients:
        protocol = protocol.replace("by patient", "by slide")
        protocol += "; the table names no patients, so one may lie on both sides, which flatters"
    if settings.tune_on_test:
        made = [replace(fold, validation=fold.test) for fold in made]
        protocol += "; settings chosen on the test fold, as in the MOOZY paper, which flatters"
    else:
        seed = settings.seed
        made = [folds.with_inner_split(fold, targets.values, patients, seed) for fold in made]
        protocol += "; settings chosen within the training side"
    return replace(task, folds=made, protocol=protocol)


def _shared(cases: Ints, cohort: Cohort, compared: Cohort, say: Say) -> Ints:
    slides = dict(zip(compared.case_ids, np.bincount(compared.slide_case).tolist(), strict=True))
    counts = np.bincount(cohort.slide_case)
    names = cohort.case_ids
    if absent := [names[case] for case in cases if names[case] not in slides]:
        if len(absent) == len(cases):
            raise MoozyError(
                f"{compared.folder} has none of the labelled cases of {cohort.folder}. Make both "
                "from the same table."
            )
        say(f"Left out of both scores, since {compared.folder} lacks them: {listed(absent)}.")
    shared = [case for case in cases if names[case] in slides]
    if unlike := [names[case] for case in shared if slides[names[case]] != counts[case]]:
        raise MoozyError(
            f"{cohort.folder} and {compared.folder} differ in the number of slides of "
            f"{listed(unlike)}. Make both from the same table."
        )
    return np.array(shared, np.int64)


def _label_column(cohort: Cohort, name: str) -> str:
    if (column := cohort.labels.find(name)) not in cohort.columns:
        raise MoozyError(
            f"{cohort.labels.path} has no column of labels called {name}. Beside those that name "
            f"cases and slides, it has {listed(cohort.columns) or 'none'}."
        )
    if any(column in case.numbers for case in cohort.tissue.values()):
        raise MoozyError(f"{column} is a number, not a class. Use the column “{LEVEL.strip()}”.")
    return str(column)


def _of_cases(cohort: Cohort, of_rows: Sequence[Value | None], column: str) -> list[Value | None]:
    labels, conflicts = [], []
    for case_id, rows in zip(cohort.case_ids, cohort.rows, strict=True):
        given = [row for row in rows if of_rows[row] is not None]
        if len({of_rows[row] for row in given}) > 1:
            conflicts.append(f"{case_id} ({cohort.labels.rows_listed(given)})")
        labels.append(of_rows[given[0]] if given else None)
    if conflicts:
        raise MoozyError(
            f"{cohort.labels.path} has conflicting values of {column} for {listed(conflicts)}. "
            "Correct the table, and make the cohort again in the same folder."
        )
    return labels


def _kept(labels: list[Value | None], settings: EvaluationSettings) -> list[Value | None]:
    known = {str(label).casefold(): str(label) for label in labels if label is not None}
    wanted = {name.casefold() for name in settings.classes}
    if unknown := wanted - set(known):
        raise MoozyError(
            f"{settings.label} has no class {listed(sorted(unknown))}. It has "
            f"{listed(sorted(known.values()))}."
        )
    return [label if str(label).casefold() in wanted else None for label in labels]


def _targets(labels: Sequence[object]) -> Targets:
    if survival := [label for label in labels if isinstance(label, Outcome)]:
        times, events = zip(*survival, strict=True)
        return Targets(np.array(events, np.int64), times=np.array(times, np.float32))
    classes, values = np.unique(np.array(labels, str), return_inverse=True)
    return Targets(values, tuple(classes.tolist()))


def _has_enough(targets: Targets, rows: Ints) -> bool:
    """Tell whether some cases have enough of each class, or enough events, to be scored."""
    counts = np.bincount(targets.values[rows], minlength=max(2, len(targets.classes)))
    return bool((counts.min() if targets.classes else counts[1]) >= _FEWEST_OF_A_KIND)


def _folds_of_unseen(
    cohort: Cohort, settings: EvaluationSettings, task: LabelledTask, is_seen: Mask, say: Say
) -> tuple[list[Fold], str]:
    """Make folds that test only the cases whose labels the model has not seen."""
    unseen, seen = np.flatnonzero(~is_seen), np.flatnonzero(is_seen)
    refusal = (
        f"The model was trained on the labels of {len(seen):,} of the {len(is_seen):,} labelled "
        f"cases in {cohort.folder}, and too few are left to score it on. Evaluate on patients that "
        "it has not seen."
    )
    if settings.splits in ("auto", "table") and read_splits(cohort.labels, lambda _: None):
        given, _ = _folds(cohort, settings, task, say)
        made = []
        for fold in given:
            test = np.intersect1d(fold.test, unseen)
            # A few strays would weigh as much in the mean as a whole fold.
            if len(test) == len(fold.test) or _has_enough(task.targets, test):
                made.append(replace(fold, test=test))
        tested = listed(f"{len(fold.test):,}" for fold in made)
        protocol = f"{len(made)} of the table's {len(given)} fold column(s), testing {tested} cases"
    else:
        targets = task.targets
        times = None if targets.times is None else targets.times[unseen]
        of_unseen = replace(targets, values=targets.values[unseen], times=times)
        part = replace(
            task, cases=task.cases[unseen], targets=of_unseen, patients=task.patients[unseen]
        )
        try:
            among, protocol = _folds(cohort, settings, part, say) if len(unseen) else ([], "")
        except MoozyError as error:
            raise MoozyError(
                f"{refusal} {error}", settings=["allow_seen", *error.settings]
            ) from error
        made = [
            Fold(np.union1d(unseen[fold.train], seen), fold.validation, unseen[fold.test])
            for fold in among
        ]
    if not made:
        raise MoozyError(refusal, settings=["allow_seen"])
    say(f"{len(seen):,} case(s) are not scored, since the model was trained on their labels.")
    return made, f"{protocol}, without the {len(seen):,} case(s) whose labels trained the model"


def _folds(
    cohort: Cohort, settings: EvaluationSettings, task: LabelledTask, say: Say
) -> tuple[list[Fold], str]:
    """Split a task's cases, and say how in words."""
    column, cases, targets, patients = task.name, task.cases, task.targets, task.patients
    if settings.splits in ("auto", "table"):
        if splits := read_splits(cohort.labels, say):
            if settings.folds != EvaluationSettings.folds:
                say("The table's own folds were used. For another number, use stratified splits.")
            return _table_folds(cohort, list(splits.values()), task, say)
    elif unused := split_columns(cohort.labels):
        say(f"The table's own split ({listed(unused)}) was not used, so it holds nobody out.")
    if settings.splits == "table":
        raise MoozyError(
            f"{cohort.labels.path} has no column such as split or fold_0. Use other splits.",
            settings=["splits"],
        )
    is_repeated = settings.splits == "monte-carlo"
    count = 5 if is_repeated else settings.folds
    names = dict(enumerate(targets.classes)) or {1: "an event"}
    small = []
    for value, name in names.items():
        members = targets.values == value
        if len(set(patients[members])) < count:
            rows = [cohort.rows[case][0] for case in cases[members]]
            small.append(f"{name} ({cohort.labels.rows_listed(rows)})" if rows else name)
    if small:
        fix = "name the classes to keep" if targets.classes else "add cases"
        if len(targets.classes) > len(cases) / 2:
            fix = "if these are survival times, give them as times, with their events"
        fewer = "Use stratified splits with fewer" if is_repeated else "Use fewer"
        raise MoozyError(
            f"{cohort.labels.path}: in {column}, {count} folds need {count} patients of each kind, "
            f"and there are too few with {listed(small)}. {fewer} folds, or {fix}.",
            settings=["folds", "classes"],
        )
    if is_repeated:
        made = folds.monte_carlo_folds(targets.values, patients, settings.repeats, settings.seed)
        return made, f"{settings.repeats} random split(s) by patient, each testing a fifth"
    made = folds.stratified_folds(targets.values, patients, count, settings.seed)
    return made, f"{count} stratified folds by patient"


def _table_folds(
    cohort: Cohort, splits: Sequence[Split], task: LabelledTask, say: Say
) -> tuple[list[Fold], str]:
    """Make the folds that the table gives, and word them with their counts."""
    sides = [np.array(_of_cases(cohort, it.sides, it.column), object)[task.cases] for it in splits]
    made = [_table_fold(cohort, it.column, of, task) for it, of in zip(splits, sides, strict=True)]
    if unused := sum(all(side is None for side in of_case) for of_case in zip(*sides, strict=True)):
        say(f"{unused:,} case(s) are blank in every fold column, and are not in the scores.")
    if len(splits) == 1:
        return made, f"the table's 1 fold column; {splits[0].column} has {sides_counted(sides[0])}"
    tested = listed(f"{len(fold.test):,}" for fold in made)
    return made, f"the table's {len(splits)} fold columns; they test {tested} cases"


def _table_fold(cohort: Cohort, column: str, sides: np.ndarray, task: LabelledTask) -> Fold:
    """Make one fold from each case's side, and refuse one that leaks or cannot be scored."""
    table, targets = cohort.labels, task.targets
    if pair := first_conflict(task.patients.tolist(), sides.tolist()):
        rows = table.rows_listed([cohort.rows[case][0] for case in task.cases[pair]])
        raise MoozyError(
            f"{table.path}, {rows}: {column} puts one patient on two sides. Correct it."
        )
    train, validation, test = (np.flatnonzero(sides == side) for side in Side)
    kinds = targets.classes or ("no event", "an event")
    untrained = set(targets.values) - set(targets.values[train])
    lacking = [f"training case with {kinds[value]}" for value in sorted(untrained)]
    if not (len(test) if targets.classes else targets.values[test].any()):
        lacking.append("test case" if targets.classes else "test case with an event")
    if lacking:
        raise MoozyError(
            f"{table.path}: {column} has no {lacking[0]}. Correct it, or use stratified splits.",
            settings=["splits"],
        )
    return Fold(train, validation, test)
