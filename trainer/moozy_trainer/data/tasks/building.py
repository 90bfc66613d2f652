"""Make task folders from a clinical table, and say what was dropped."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from moozy_trainer.data.tasks.folders import CONFIG_FILE, TASK_FILE
from moozy_trainer.data.tasks.wanted import Wanted, named_tasks, usual_tasks
from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import VERSION_KEY
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.tables.cases import case_names, patient_names, say_how_cases_are_named
from napari_moozy.tables.classes import class_labels
from napari_moozy.tables.splits import Side, Split, read_splits, sides_counted
from napari_moozy.tables.survival import Label, Outcome, SurvivalColumns, read_outcomes
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say, counted, listed


def build_tasks(
    table: Table,
    folder: Path,
    labels: Sequence[str],
    slide_labels: Sequence[str],
    survival: Sequence[str],
    min_class_count: int,
    say: Say,
) -> None:
    """Write a task folder for each column named, or else for each that will do.

    ``labels`` are columns of cases' classes, and ``slide_labels`` of slides'. Each of ``survival``
    is "TIME,EVENT" or "TIME,EVENT=VALUE".
    """
    named = named_tasks(table, labels, slide_labels, survival)
    report: list[str] = []
    builder = _TaskBuilder(table, min_class_count, report.append)
    files = dict(builder.files(named or usual_tasks(table), strict=bool(named)))
    _write(folder, files)
    for line in report:
        say(line)
    if not files:
        raise MoozyError(
            f"No column of {table.path} makes a task. Name some with --label or --survival."
        )


class _TaskBuilder:
    def __init__(self, table: Table, min_class_count: int, say: Say) -> None:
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
        self._splits = read_splits(table, say)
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

    def files(self, wanted: Sequence[Wanted], strict: bool) -> Iterator[tuple[str, str]]:
        """Yield each file's name and text. Unless ``strict``, drop a column that makes no task."""
        taken: set[str] = set()
        for task in wanted:
            try:
                labels = self._labels(task)
            except MoozyError as error:
                if strict:
                    raise
                self._say(f"Dropped {task.name}. {error}")
                continue
            name = re.sub(r"[^\w.-]+", "_", task.name).strip("._") or "task"
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            yield f"{name}/{CONFIG_FILE}", _config(name, self._table, task)
            yield f"{name}/{TASK_FILE}", self._table_text(task, labels)

    def _labels(self, task: Wanted) -> dict[int, Label]:
        """Give the label of each row that stays, by its number."""
        table = self._table
        cells: Sequence[Label | None]
        if isinstance(task.source, SurvivalColumns):
            cells, _ = read_outcomes(table, task.source, self._say)
        else:
            cells = class_labels(table, task.source, self._say)
        rows = self._rows
        labels = {row: label for row in rows if (label := cells[row]) is not None}
        first_rows = self._first_rows(task, labels)
        unlabelled = len({self._sample(task, row) for row in rows}) - len(first_rows)
        notes = [f"{unlabelled:,} without a label"] if unlabelled else []
        counts = Counter(_stratum(labels[row]) for row in first_rows)
        if isinstance(task.source, SurvivalColumns):
            if counts["events"] < 2:
                raise MoozyError(
                    f"{table.path}: {task.source.event} has under two events. Leave it out."
                )
        else:
            rare = {name: count for name, count in counts.items() if count < self._minimum}
            if len(counts) - len(rare) < 2:
                raise MoozyError(
                    f"{table.path}: {task.source} has no two classes of {self._minimum} "
                    f"{task.level}s or more among the {len(first_rows):,} with a label. "
                    "Lower --min-class-count, or leave it out."
                )
            notes += [f"rare classes {counted(rare)}"] if rare else []
            labels = {row: label for row, label in labels.items() if label not in rare}
            counts -= Counter(rare)
        dropped = f" Dropped {'; '.join(notes)}." if notes else ""
        self._say(
            f"Made {task.name}: {counts.total():,} {task.level}s, {counted(counts)}.{dropped}"
        )
        return labels

    def _first_rows(self, task: Wanted, labels: dict[int, Label]) -> list[int]:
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

    def _table_text(self, task: Wanted, labels: dict[int, Label]) -> str:
        table, text = self._table, io.StringIO()
        names = {"case_id": self._patients}
        names |= {"filename": self._slides} if table.slide_column else {}
        names |= {"patient": self._persons} if table.patient_column else {}
        label_columns = ("time", "event") if task.is_survival else ("label",)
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


def _write(folder: Path, files: dict[str, str]) -> None:
    """Write the files beside any other tasks there, but never over a different one."""
    with writing_to(folder):
        for name, text in files.items():
            path = folder / name
            if path.exists() and path.read_bytes() != text.encode():
                raise MoozyError(f"{path} already exists and differs. Choose a new folder.")
        for name, text in files.items():
            write_atomically(folder / name, text.encode())


def _config(name: str, table: Table, task: Wanted) -> str:
    config = {
        # The first release reads only tasks that name their slides.
        VERSION_KEY: 1 if table.slide_column else 2,
        "title": name,
        "dataset": table.path.stem,
        "task_type": "survival" if task.is_survival else "classification",
        "sample_col": f"{task.level}_id",
    }
    survival = {"time_col": "time", "event_col": "event"} if task.is_survival else {}
    return yaml.safe_dump(config | survival, sort_keys=False, allow_unicode=True)


def _cells(label: Label) -> list[object]:
    return [f"{label.time:.4f}", int(label.event)] if isinstance(label, Outcome) else [label]


def _stratum(label: Label) -> str:
    if isinstance(label, Outcome):
        return "events" if label.event else "censored"
    return label
