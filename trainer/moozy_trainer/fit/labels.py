"""Make a request's tasks, for the cases whose slides are usable, with test patients held out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from moozy_trainer.data.tasks.building import MadeTask, make_tasks
from moozy_trainer.data.tasks.folders import stratum_of
from moozy_trainer.data.tasks.wanted import wanted_tasks
from moozy_trainer.fit.request import FitRequest
from napari_moozy.cohort.evaluation.sites import differs_by_site
from napari_moozy.cohort.evaluation.tasks.targets import Targets
from napari_moozy.cohort.listing import find_cases
from napari_moozy.cohort.patient_groups import connected_groups, hold_out
from napari_moozy.errors import MoozyError
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.tables.cases import ListedCase, patient_names
from napari_moozy.tables.columns import column_key, is_site_column
from napari_moozy.tables.splits import Side, Split, label_columns, read_splits, sides_counted
from napari_moozy.tables.survival import Outcome
from napari_moozy.tables.wording import Say, listed

_FILE_COLUMN = "feature file of the run"


class Labels:
    """This holds a request's table, its cases and its split.

    The same table, tasks and seed give the same test patients, whichever slides turn out bad.
    """

    def __init__(self, request: FitRequest, run: RunFolder, fold: int, seed: int, say: Say) -> None:
        self._request, self._fold = request, fold
        slides = Path(request.slides)
        own = run.path if run.fit_request.exists() else None  # It may lie among the slides.
        self.listing = find_cases(Path(request.table), slides, say, own, request.table_options)
        self._table, self._wanted = wanted_tasks(self.listing.table, request.tasks, say)
        self._splits = read_splits(self._table, say)
        if fold not in (self._splits or [0]):
            folds = listed(map(str, self._splits)) or "none"
            raise MoozyError(
                f"{request.table} has no fold {fold}. It has {folds}.", settings=["fold"]
            )
        if fold not in self._splits or Side.TEST not in self._splits[fold].sides:
            self._splits[fold] = self._with_test_patients(seed, say)
        self._splits[fold] = self._by_whole_patients(self._splits[fold], say)

    def tasks(self, files: Mapping[Path, str], say: Say) -> list[MadeTask]:
        """Make the tasks of the cases that have all their files among ``files``, by those names."""
        table, listing = self._table, self.listing
        cases = {case.case_id: case for case in listing.cases}
        origins, names = [], []
        for row, case_id in enumerate(listing.case_of_row):
            case = cases[case_id]
            own = filter(None, [listing.file_of_row[row]]) if table.slide_column else case.files
            is_usable = not case.problem and all(file in files for file in case.files)
            # A row with no file stays, since it may hold its patient's other cases out.
            for name in [files[file] for file in own if is_usable] or [""]:
                origins.append(row)
                names.append(name)
        of_files = replace(
            table,
            header=[*table.header, _FILE_COLUMN],
            rows=[[*table.rows[row], name] for row, name in zip(origins, names, strict=True)],
            lines=[table.lines[row] for row in origins],
            slide_column=_FILE_COLUMN,
        )
        split = self._splits[self._fold]
        split = Split(split.column, [split.words[row] for row in origins])
        splits, counts = {self._fold: split}, sides_counted(self._patient_sides)
        tasks = make_tasks(of_files, self._wanted, splits, self._minimum, say, is_of_files=True)
        say(f"The patients are {counts}. Test patients are not trained on.")
        for task in tasks:
            self._require_learnable(task, split)
        untestable = [task.name for task in tasks if not _can_be_tested(task, split)]
        problem = (
            f"In {split.column}, the test patients of {listed(untestable)} lack a second class, an "
            "event or any variety, so there can be no score."
        )
        if len(untestable) == len(tasks):
            raise MoozyError(
                f"{table.path}: {problem} Hold out more, or add patients.", settings=["test_share"]
            )
        if untestable:
            say(problem)
        return tasks

    def site_cautions(self) -> Iterator[str]:
        """Warn of each label that differs by a site which is both trained on and tested."""
        table, sides = self._table, np.array(self._patient_sides)
        tasks = make_tasks(table, self._wanted, {}, self._minimum, lambda _: None)
        for column in filter(is_site_column, label_columns(table)):
            cells = table.texts(column)
            sites = np.array([(cells[rows[0]] or "").casefold() for rows in self._patients])
            if not set(sites[sides == Side.TEST]) & set(sites[sides == Side.TRAIN]) - {""}:
                continue
            for task in (task for task in tasks if column_key(task.name) != column_key(column)):
                firsts = [next(filter(task.labels.__contains__, it), -1) for it in self._patients]
                known = np.flatnonzero((np.array(firsts) >= 0) & (sites != ""))
                labels = [task.labels[firsts[patient]] for patient in known.tolist()]
                if labels and differs_by_site(
                    Targets.of(labels), np.arange(len(known)), sites[known]
                ):
                    yield (
                        f"{task.name} differs by {column}, and the same {column} is trained on and "
                        "tested, so the score may come from recognising it. To rule that out, mark "
                        "whole sites as test, in a column called split."
                    )

    @property
    def training_cases(self) -> list[ListedCase]:
        """These are the cases that the split does not hold out."""
        sides = zip(self.listing.case_of_row, self._splits[self._fold].sides, strict=True)
        held = {case_id for case_id, side in sides if side in (Side.VAL, Side.TEST)}
        return [case for case in self.listing.cases if case.case_id not in held and case.files]

    @property
    def _minimum(self) -> int:
        return self._request.tasks.min_class_count

    @property
    def _patient_sides(self) -> list[Side]:
        return [self._splits[self._fold].sides[rows[0]] or Side.TRAIN for rows in self._patients]

    @cached_property
    def _patients(self) -> list[list[int]]:
        """These are each patient's rows."""
        persons = (name or "" for name in patient_names(self._table, lambda _: None))
        pairs = zip(self.listing.case_of_row, persons, strict=True)
        return connected_groups(
            [[("case", case), *[("patient", name.casefold())] * bool(name)] for case, name in pairs]
        )

    def _by_whole_patients(self, split: Split, say: Say) -> Split:
        """Hold out every row of a held-out patient, or pretraining would take the unlabelled."""
        words, torn = list(split.words), []
        for rows in self._patients:
            sides = {side for row in rows if (side := split.sides[row]) is not None}
            torn += [self.listing.case_of_row[rows[0]]] * (len(sides) > 1)
            for row in rows if sides else ():
                words[row] = max(sides).word
        if torn:
            say(f"{split.column} puts {listed(torn)} on two sides. Each is wholly held out.")
        return Split(split.column, words)

    def _with_test_patients(self, seed: int, say: Say) -> Split:
        """Draw the test patients, evenly over the labels, among any that the table trains on."""
        table, cases = self._table, self.listing.case_of_row
        given = self._splits.get(self._fold) or Split("the drawn split", [None] * len(cases))
        tasks = make_tasks(table, self._wanted, {}, self._minimum, lambda _: None)
        patients, strata = [], []
        for rows in self._patients:
            kinds = {
                (task.name, stratum_of(task.labels[row]))
                for task in tasks
                for row in rows
                if row in task.labels
            }
            if kinds and all(given.sides[row] != Side.VAL for row in rows):
                patients.append(rows)
                strata.append(sorted(kinds))
        alone = [[number] for number in range(len(patients))]
        drawn = hold_out(alone, strata, self._request.test_share, seed)
        say(
            f"{table.path} marks no test patients, so {len(drawn):,} of {len(patients):,} were "
            "drawn."
        )
        tested = {row for number in drawn for row in patients[number]}
        words = [
            "test" if row in tested else word or "train" for row, word in enumerate(given.words)
        ]
        return Split(given.column, [*words])

    def _require_learnable(self, task: MadeTask, split: Split) -> None:
        """Refuse now a split that training would refuse after all the features are made."""
        by_side: dict[Side, set[object]] = defaultdict(set)
        for row, label in task.labels.items():
            by_side[split.sides[row] or Side.TRAIN].add(label)
        where = f"{self._table.path}: in {split.column}, {task.name} has"
        if len(by_side[Side.TRAIN]) < 2:
            raise MoozyError(f"{where} under two different labels to train on. Mark more train.")
        if task.kind == "classification" and (odd := by_side[Side.VAL] - by_side[Side.TRAIN]):
            names = listed(sorted(map(str, odd)))
            raise MoozyError(f"{where} {names} only among val patients. Mark some of them train.")


def _can_be_tested(task: MadeTask, split: Split) -> bool:
    labels = {label for row, label in task.labels.items() if split.sides[row] == Side.TEST}
    return len(labels) > 1 and any(not isinstance(it, Outcome) or it.event for it in labels)
