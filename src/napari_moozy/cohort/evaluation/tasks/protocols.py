"""Choose a task's folds, and refuse those that leak or that cannot be scored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_moozy.cohort.evaluation.flagged import flagged
from napari_moozy.cohort.evaluation.settings import EvaluationSettings
from napari_moozy.cohort.evaluation.tasks import splits
from napari_moozy.cohort.evaluation.tasks.splits import Fold
from napari_moozy.cohort.evaluation.tasks.task import LabelledTask
from napari_moozy.errors import MoozyError
from napari_moozy.records import Ints
from napari_moozy.tables.numbers import is_continuous
from napari_moozy.tables.splits import Side, Split, read_splits, sides_counted, split_columns
from napari_moozy.tables.table import first_conflict
from napari_moozy.tables.wording import Say, listed

_NOT_HELD_OUT = "NOT HELD OUT: the model was trained on these labels."
_FEWEST_OF_A_KIND = 5  # in what is left of a fold without the cases that the model has seen
_FEWEST_VALUES = 3  # on a test side; any two values correlate perfectly


class Protocol(NamedTuple):
    """A protocol is a task's folds, with how they were made in words."""

    folds: list[Fold]
    words: str
    is_given: bool = False  # by the table, or by an outside cohort


def choose_protocol(task: LabelledTask, settings: EvaluationSettings, say: Say) -> Protocol:
    """Split a task's samples so that no patient or group lies on two sides.

    A probe is fitted to patients whose labels trained the model, but is not scored on them.
    """
    is_barred = np.zeros_like(task.is_seen) if settings.allow_seen else task.is_seen
    if task.is_outside:
        protocol = _without_barred(_outside(task), task, is_barred, say)
    elif given := _table_splits(task, settings, say):
        protocol = _without_barred(_of_table(given, task, say), task, is_barred, say)
    else:
        protocol = _drawn_around_barred(task, settings, is_barred, say)
    folds, words = protocol.folds, protocol.words
    tested = np.unique(np.concatenate([fold.test for fold in folds]))
    if leaked := task.is_seen[tested].sum():
        leak = f"the model was trained on the labels of {leaked:,} of these {task.own.noun}s"
        say(flagged(_NOT_HELD_OUT, f"NOT HELD OUT: {leak}, so the scores are too high."))
        words += f"; NOT HELD OUT, since {leak}, which flatters"
    elif np.isin(task.units[tested], task.units[task.is_seen]).any():
        caution = (
            f"The model was trained on the labels of other patients of a tested {task.group_column}"
            ", so that is not new to it, and the scores may be too high."
        )
        say(flagged("The model was trained on patients of the tested groups.", caution))
    if not all(part.cohort.manifest.has_patients for part in task.parts):
        words = words.replace("by patient", "by slide")
        words += "; the table names no patients, so one may lie on both sides, which flatters"
        caution = "The table names no patients. If one has several slides, the scores are too high."
        say(flagged("Patients are unknown.", caution))
    if settings.tune_on_test:
        folds = [replace(fold, validation=fold.test) for fold in folds]
        words += "; settings chosen on the test fold, as in the MOOZY paper, which flatters"
        caution = "Settings were chosen on the test fold, so the scores are too high."
        say(flagged("Tuned on the test folds.", caution))
    else:
        strata, seed = task.targets.strata, settings.seed
        folds = [splits.with_inner_split(fold, strata, task.units, seed) for fold in folds]
        words += "; settings chosen within the training side"
    return Protocol(folds, words, protocol.is_given)


def _outside(task: LabelledTask) -> Protocol:
    train, test = np.split(np.arange(len(task.patients)), [len(task.own)])
    folder = task.parts[1].cohort.folder
    if len(shared := test[np.isin(task.units[test], task.units[train])]):
        raise MoozyError(
            f"{task.rows_listed(shared)}: {task.group_column} is {task.groups[shared[0]]}, as in "
            f"{task.own.table.path}, so it lies on both sides. Take it out of one table.",
            settings=["group"],
        )
    fold = Fold(train, train[:0], test)
    _require_complete(fold, task, f"the split with {folder}", "Add cases", ["test_on"])
    words = f"the {len(test):,} {task.own.noun}s of {folder.name}, after {len(train):,} others"
    return Protocol([fold], words, is_given=True)


def _table_splits(task: LabelledTask, settings: EvaluationSettings, say: Say) -> dict[int, Split]:
    """Give the table's own splits, if they are to be used."""
    table = task.own.table
    given = read_splits(table, say) if settings.splits in ("auto", "table") else {}
    if settings.splits == "table" and not given:
        raise MoozyError(
            f"{table.path} has no column such as split or fold_0. Use other splits.",
            settings=["splits"],
        )
    if settings.splits == "auto" and task.groups:
        rows = [row for rows in task.own.rows for row in rows]
        units = np.repeat(task.units, list(map(len, task.own.rows))).tolist()
        if any(first_conflict(units, [it.sides[row] for row in rows]) for it in given.values()):
            given = {}
    if given and settings.folds != EvaluationSettings.folds:
        say("The table's own folds were used. For another number, use stratified splits.")
    if not given and (unused := split_columns(table)):
        say(f"The table's own split ({listed(unused)}) was not used, so it holds nobody out.")
    return given


def _of_table(given: dict[int, Split], task: LabelledTask, say: Say) -> Protocol:
    """Make the folds that the table gives, and word them with their counts."""
    folds, is_used = [], np.zeros(len(task.patients), bool)
    for number, split in given.items():
        sides = task.own.gathered(split.sides, split.column)
        for units, unit in ((task.patients, "patient"), (task.units, task.group_column)):
            if pair := first_conflict(units.tolist(), sides):
                raise MoozyError(
                    f"{task.rows_listed(np.array(pair))}: {split.column} puts one {unit} on two "
                    "sides. Correct it, or use stratified splits.",
                    settings=["splits"],
                )
        train, validation, test = (np.flatnonzero(np.array(sides) == side) for side in Side)
        folds.append(Fold(train, validation, test, number=number))
        fix = "Correct it, or use stratified splits"
        _require_complete(folds[-1], task, split.column, fix, ["splits"])
        is_used[np.r_[train, validation, test]] = True
    if unused := (~is_used).sum():
        say(f"{unused:,} case(s) are blank in every fold column, and are not in the scores.")
    if len(folds) == 1:
        words = f"the table's 1 fold column; {split.column} has {sides_counted(sides)}"
    else:
        words = f"the table's {len(folds)} fold columns; they test {_sizes(folds)} cases"
    return Protocol(folds, words, is_given=True)


def _without_barred(
    given: Protocol, task: LabelledTask, is_barred: np.ndarray, say: Say
) -> Protocol:
    """Take the patients that may not be scored out of the test sides of given folds."""
    tested = np.unique(np.concatenate([fold.test for fold in given.folds]))
    if not (barred := is_barred[tested].sum()):
        return given
    folds = []
    for fold in given.folds:
        test = fold.test[~is_barred[fold.test]]
        counts = [(task.targets.strata[test] == stratum).sum() for stratum in task.targets.needed]
        # A few strays would weigh as much in the mean as a whole fold.
        if len(test) == len(fold.test) or min([len(test), *counts]) >= _FEWEST_OF_A_KIND:
            folds.append(replace(fold, test=test))
    if not folds:
        raise MoozyError(_too_few_unseen(task, barred, len(tested)), settings=["allow_seen"])
    kept = f"{len(folds)} of the table's {len(given.folds)} fold column(s), testing {_sizes(folds)}"
    words = given.words if task.is_outside else f"{kept} cases"
    return Protocol(folds, words + _say_barred(barred, say), is_given=True)


def _drawn_around_barred(
    task: LabelledTask, settings: EvaluationSettings, is_barred: np.ndarray, say: Say
) -> Protocol:
    """Draw folds of the samples that may be scored, and add the others to the training sides."""
    allowed, barred = np.flatnonzero(~is_barred), np.flatnonzero(is_barred)
    if not len(barred):
        return _drawn(task, allowed, settings, say)
    try:
        drawn = _drawn(task, allowed, settings, say)
    except MoozyError as error:
        refusal = _too_few_unseen(task, len(barred), len(is_barred))
        problem = f"{refusal} {error}" if len(allowed) else refusal
        raise MoozyError(problem, settings=["allow_seen", *error.settings]) from error
    folds = []
    for fold in drawn.folds:
        apart = barred[~np.isin(task.units[barred], task.units[fold.test])]
        folds.append(replace(fold, train=np.union1d(fold.train, apart)))
    return Protocol(folds, drawn.words + _say_barred(len(barred), say))


def _too_few_unseen(task: LabelledTask, seen: int, total: int) -> str:
    return (
        f"The model was trained on the labels of {seen:,} of the {total:,} labelled cases to test "
        f"in {task.parts[-1].cohort.folder}, and too few are left to score it on. Evaluate on "
        "patients that it has not seen."
    )


def _say_barred(count: int, say: Say) -> str:
    """Warn of the cases that are not scored, and give the words that end the protocol's."""
    say(f"{count:,} case(s) are not scored, since the model was trained on their labels.")
    return f", without the {count:,} case(s) whose labels trained the model"


def _drawn(task: LabelledTask, among: Ints, settings: EvaluationSettings, say: Say) -> Protocol:
    """Draw stratified or repeated random folds of some of the samples."""
    is_repeated = settings.splits == "monte-carlo"
    count = 5 if is_repeated else settings.folds
    _require_enough(task, among, count, is_repeated)
    draw = splits.monte_carlo_folds if is_repeated else splits.stratified_folds
    times = settings.repeats if is_repeated else count
    within = draw(task.targets.strata[among], task.units[among], times, settings.seed)
    folds = [Fold(among[it.train], among[:0], among[it.test], number=it.number) for it in within]
    by = f"by {task.group_column} and patient" if task.groups else "by patient"
    if is_repeated and (complete := [fold for fold in folds if not _gap(fold, task)]):
        if lacking := len(folds) - len(complete):
            say(f"{lacking} random split(s) lack a class or an event, and were left out.")
        return Protocol(complete, f"{len(complete)} random split(s) {by}, each testing a fifth")
    for fold in folds:
        _require_complete(fold, task, f"fold {fold.number} {by}", "Use fewer folds", ["folds"])
    return Protocol(folds, f"{len(folds)} stratified folds {by}")


def _require_enough(task: LabelledTask, among: Ints, count: int, is_repeated: bool) -> None:
    """Refuse to draw more folds than there are groups, or patients of some kind."""
    targets, path = task.targets, task.own.table.path
    fewer = "Use stratified splits with fewer folds" if is_repeated else "Use fewer folds"
    units, firsts = np.unique(task.units[among], return_index=True)
    if task.groups and len(units) < count:
        found = (f"{task.groups[at]} ({task.own.rows_listed(at[None])})" for at in among[firsts])
        is_linked = len(units) < len({task.groups[at] for at in among})
        raise MoozyError(
            f"{path}: {count} folds need {count} values of {task.group_column}, and there are "
            f"only {listed(found)}{', counting those that share a patient as one' * is_linked}. "
            f"{fewer}, or test on one as an outside cohort.",
            settings=["folds", "test_on"],
        )
    unit = f"values of {task.group_column} for" if task.groups else "patients of"
    small = []
    for stratum, name in targets.needed.items():
        members = among[targets.strata[among] == stratum]
        if len(set(task.units[members])) < count:
            small.append(f"{name} ({task.own.rows_listed(members)})" if len(members) else name)
    if small:
        fix = "merge the classes or name those to keep" if targets.classes else "add cases"
        if is_continuous(targets.classes):
            raise MoozyError(
                f"{path}: {task.name} holds numbers, not classes. Predict it as a value, or if "
                "these are survival times, give them as times, with their events.",
                settings=["value", "time"],
            )
        raise MoozyError(
            f"{path}: in {task.name}, {count} folds need {count} {unit} each kind, and there are "
            f"too few with {listed(small)}. {fewer}, or {fix}.",
            settings=["folds", "classes", "merge"],
        )
    if targets.kind == "value" and len(set(task.patients[among])) < _FEWEST_VALUES * count:
        raise MoozyError(
            f"{path}: {count} folds need {_FEWEST_VALUES * count} patients with a value of "
            f"{task.name}. {fewer}, or add cases.",
            settings=["folds"],
        )


def _gap(fold: Fold, task: LabelledTask) -> tuple[str, Ints] | None:
    """Word what a fold lacks to be fitted and scored, and give the samples that have that."""
    targets = task.targets
    for side, rows in (("training", fold.train), ("test", fold.test)):
        for stratum, name in targets.needed.items():
            if stratum not in targets.strata[rows]:
                return f"no {side} case with {name}", np.flatnonzero(targets.strata == stratum)
        is_few = len(rows) < _FEWEST_VALUES
        if targets.kind == "value" and (is_few or not np.ptp(targets.numbers[rows])):
            return f"too few {side} cases with different values", rows
    return None


def _require_complete(
    fold: Fold, task: LabelledTask, name: str, fix: str, settings: Sequence[str]
) -> None:
    if gap := _gap(fold, task):
        lack, members = gap
        where = f" They are in {task.rows_listed(members)}." if len(members) else ""
        problem = f"{task.own.table.path}: {name} has {lack}.{where} {fix}."
        raise MoozyError(problem, settings=settings)


def _sizes(folds: Sequence[Fold]) -> str:
    return listed(f"{len(fold.test):,}" for fold in folds)
