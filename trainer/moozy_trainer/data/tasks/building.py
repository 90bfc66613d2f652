"""Make task folders from a clinical table, and say what was dropped."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import quantiles
from typing import NamedTuple

import yaml

from moozy_trainer.data.tasks.folders import CONFIG_FILE, TASK_FILE, TaskKind, TaskLabel, stratum_of
from moozy_trainer.data.tasks.wanted import Wanted
from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import VERSION_KEY
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.tables.cases import case_names, patient_names, say_how_cases_are_named
from napari_moozy.tables.classes import class_labels
from napari_moozy.tables.numbers import unambiguous
from napari_moozy.tables.splits import Side, Split, sides_counted
from napari_moozy.tables.survival import Outcome, SurvivalColumns, read_outcomes
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say, counted, listed

_FAR_OUT = 5  # times the spread of the middle 80%


class MadeTask(NamedTuple):
    """This is a task that a table has enough labels for, with the files of its folder."""

    name: str
    kind: TaskKind
    labels: dict[int, TaskLabel]  # by the table's row
    files: dict[str, str]


def make_tasks(
    table: Table,
    wanted: Sequence[Wanted],
    splits: Mapping[int, Split],
    min_class_count: int,
    say: Say,
    is_of_files: bool = False,
) -> list[MadeTask]:
    """Make each task that will do, and write nothing. Refuse a table that makes none.

    If the table ``is_of_files`` that the caller has matched, its rows and sides have been told.
    """
    report: list[str] = []
    builder = _TaskBuilder(table, splits, min_class_count, report.append)
    if is_of_files:
        report.clear()
    tasks = list(builder.tasks(wanted))
    for line in dict.fromkeys(report):
        say(line)
    if not tasks:
        raise MoozyError(
            f"No column of {table.path} makes a task. Name some with --label or --survival."
        )
    return tasks


class _TooFewError(MoozyError):
    """A task has too few labels, which in one of a table's cohorts is no mistake."""


class _TaskBuilder:
    def __init__(
        self, table: Table, splits: Mapping[int, Split], min_class_count: int, say: Say
    ) -> None:
        self._table, self._minimum, self._say = table, min_class_count, say
        blank: list[str | None] = [None] * len(table.rows)
        say_how_cases_are_named(table, say)
        self._patients = case_names(table, table.case_column, say) if table.case_column else blank
        self._slides = table.texts(table.slide_column) if table.slide_column else blank
        self._persons = patient_names(table, say)
        names = self._slides if table.slide_column else self._patients
        self._rows = [row for row, name in enumerate(names) if name]
        if without := names.count(None):
            lacking = "slide" if table.slide_column else "patient"
            say(f"Dropped {without:,} rows that name no {lacking}.")
        if not table.slide_column:
            say(
                f"{table.path} names no slides. A run takes each patient's to be the files whose "
                "name or folder begins with their ID."
            )
        elif table.case_column and (alone := [n for n in self._rows if not self._patients[n]]):
            say(
                f"{table.case_column} is blank in {table.rows_listed(alone)}: each is its own case."
            )
        self._splits = splits
        for fold, split in self._splits.items():
            self._say_sides(fold, split)

    def _say_sides(self, fold: int, split: Split) -> None:
        """Say where a run puts each patient, or else each slide."""
        sides_of: dict[str | None, set[Side]] = defaultdict(set)
        for row in self._rows:
            who = self._persons[row] or self._patients[row] or self._slides[row]
            side = split.sides[row]
            sides_of[who].update(() if side is None else [side])
        sides = [max(its, default=None) for its in sides_of.values()]
        held = (
            "test patients stay out of training" if Side.TEST in sides else "nobody is marked test"
        )
        held += ", val patients are only validated on" * (Side.VAL in sides)
        held += ", and blank ones may be trained on" * (None in sides)
        self._say(f"Kept {split.column} as data.fold={fold}: {sides_counted(sides)}; {held}.")
        if torn := [str(who) for who, its in sides_of.items() if len(its) > 1]:
            self._say(f"{split.column} puts {listed(torn)} on two sides. Each is wholly held out.")

    def tasks(self, wanted: Sequence[Wanted]) -> Iterator[MadeTask]:
        """Yield each task. One that the user did not name is dropped if it will not do."""
        taken: set[str] = set()
        for task in wanted:
            try:
                labels = self._labels(task)
            except MoozyError as error:
                if task.is_named and not (task.within and isinstance(error, _TooFewError)):
                    raise
                self._say(f"Dropped {task.name}. {error}")
                continue
            name = re.sub(r"[^\w.-]+", "_", task.name).strip("._") or "task"
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            config, rows = _config(name, self._table, task), self._table_text(task, labels)
            files = {f"{name}/{CONFIG_FILE}": config, f"{name}/{TASK_FILE}": rows}
            yield MadeTask(name, task.kind, labels, files)

    def _labels(self, task: Wanted) -> dict[int, TaskLabel]:
        """Give the label of each row that stays, by its number."""
        table = self._table
        cells: Sequence[TaskLabel | None]
        if isinstance(task.source, SurvivalColumns):
            cells, _ = read_outcomes(table, task.source, self._say)
        elif task.is_value:
            table.report_missing(task.source, self._say)
            cells = table.numbers(task.source)
        else:
            cells = class_labels(table, task.source, self._say)
        rows = self._rows
        if task.within:
            cohorts = class_labels(table, task.within[0], lambda _: None)
            rows = [row for row in rows if cohorts[row] == task.within[1]]
        labels = {row: label for row in rows if (label := cells[row]) is not None}
        first_rows = self._first_rows(task, labels)
        unlabelled = len({self._sample(task, row) for row in rows}) - len(first_rows)
        notes = [f"{unlabelled:,} without a label"] if unlabelled else []
        counts = Counter(stratum_of(labels[row]) for row in first_rows)
        if isinstance(task.source, SurvivalColumns):
            if counts["events"] < 2:
                raise _TooFewError(
                    f"{table.path}: {task.source.event} has under two events. Leave it out."
                )
        elif task.is_value:
            if counts.total() < self._minimum or len(set(labels.values())) < 2:
                raise _TooFewError(
                    f"{table.path}: {task.source} has under {self._minimum} values, or all are "
                    "the same. Lower --min-class-count, or leave it out."
                )
        else:
            rare = {name: count for name, count in counts.items() if count < self._minimum}
            if len(counts) - len(rare) < 2:
                raise _TooFewError(
                    f"{table.path}: {task.source} has no two classes of {self._minimum} "
                    f"{task.level}s or more among the {len(first_rows):,} with a label. "
                    "Lower --min-class-count, or leave it out."
                )
            notes += [f"rare classes {counted(rare)}"] if rare else []
            labels = {row: label for row, label in labels.items() if label not in rare}
            counts -= Counter(rare)
        dropped = f" Dropped {'; '.join(notes)}." if notes else ""
        held = self._range_of(task, labels) if task.is_value else counted(counts)
        self._say(f"Made {task.name}: {counts.total():,} {task.level}s, {held}.{dropped}")
        return labels

    def _range_of(self, task: Wanted, labels: dict[int, TaskLabel]) -> str:
        """Word the range of a task's values, and warn of those far outside it, as 999 would be."""
        values = {row: label for row, label in labels.items() if isinstance(label, float)}
        low, *_, high = quantiles(values.values(), n=10, method="inclusive")
        reach = _FAR_OUT * (high - low)
        if reach and (
            far := [row for row, it in values.items() if not low - reach <= it <= high + reach]
        ):
            self._say(
                f"{self._table.path}, {self._table.rows_listed(far)}: {task.source} is "
                f"{values[far[0]]:g}, far from the rest. If that stands for unknown, clear it."
            )
        return f"from {min(values.values()):g} to {max(values.values()):g}"

    def _first_rows(self, task: Wanted, labels: dict[int, TaskLabel]) -> list[int]:
        """Give each sample's first row, and refuse a sample whose rows disagree."""
        firsts: dict[object, int] = {}
        for row, label in labels.items():
            sample = self._sample(task, row)
            first = firsts.setdefault(sample, row)
            if labels[first] != label:
                raise MoozyError(
                    f"{self._table.where(row)} and row {self._table.lines[first]} give {sample} "
                    f"different values of {task.name}. Correct one, or use --slide-label."
                )
        return list(firsts.values())

    def _sample(self, task: Wanted, row: int) -> str | None:
        """Name the sample that a row labels: its patient, or else its slide."""
        return (task.level == "case" and self._patients[row]) or self._slides[row]

    def _table_text(self, task: Wanted, labels: dict[int, TaskLabel]) -> str:
        table, text = self._table, io.StringIO()
        names = {"case_id": self._patients}
        names |= {"filename": self._slides} if table.slide_column else {}
        names |= {"patient": self._persons} if table.patient_column else {}
        label_columns = ("time", "event") if task.kind == "survival" else ("label",)
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*names, *label_columns, *(f"fold_{fold}" for fold in self._splits)])
        # A labelled case keeps its slides whose own rows are blank.
        by_sample = {self._sample(task, row): label for row, label in labels.items()}
        usable, splits = set(self._rows), self._splits.values()
        for row in range(len(table.rows)):
            label = by_sample.get(self._sample(task, row)) if row in usable else None
            is_held_out = any(split.sides[row] in (Side.VAL, Side.TEST) for split in splits)
            # An unlabelled row still holds its patient out, or keeps P1-2's files from P1.
            if label is not None or is_held_out or (row in usable and not table.slide_column):
                cells = [""] * len(label_columns) if label is None else _cells(label)
                words = (split.words[row] for split in splits)
                writer.writerow([*(column[row] for column in names.values()), *cells, *words])
        return text.getvalue()


def write_tasks(folder: Path, tasks: Sequence[MadeTask]) -> None:
    """Write the tasks beside any others there, but never over a different one."""
    files = {name: text for task in tasks for name, text in task.files.items()}
    with writing_to(folder):
        for name, text in files.items():
            path = folder / name
            if path.exists() and path.read_bytes() != text.encode():
                raise MoozyError(f"{path} already exists and differs. Choose a new folder.")
        for name, text in files.items():
            write_atomically(folder / name, text.encode())


def _config(name: str, table: Table, task: Wanted) -> str:
    config = {
        # The first release reads only tasks that name their slides, and none of values.
        VERSION_KEY: 1 if table.slide_column and not task.is_value else 2,
        "title": name,
        "dataset": table.path.stem,
        "task_type": task.kind,
        "sample_col": f"{task.level}_id",
    }
    survival = {"time_col": "time", "event_col": "event"} if task.kind == "survival" else {}
    return yaml.safe_dump(config | survival, sort_keys=False, allow_unicode=True)


def _cells(label: TaskLabel) -> list[object]:
    if isinstance(label, Outcome):
        return [f"{label.time:.4f}", int(label.event)]
    return [label if isinstance(label, str) else unambiguous(label)]
