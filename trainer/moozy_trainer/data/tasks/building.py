"""Make task folders from a clinical table, and say what was dropped."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml

from moozy_trainer.data.corpus import Say
from moozy_trainer.data.tasks.folders import CONFIG_FILE, TASK_FILE
from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import VERSION_KEY, newest_version
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.tables.cells import Label, Outcome, class_labels, listed, outcomes
from napari_moozy.tables.read import PATIENT_COLUMNS, SLIDE_COLUMNS, Table, column_key, read_table

_TIME = re.compile(r"(.*?)(?:survival)?(?:days|months|years|time)")
_EVENT_ENDINGS = ("event", "status", "censorship", "censored")
_NOT_A_LABEL = re.compile(r"fold\d+|split")


@dataclass(frozen=True)
class Wanted:
    """A task is to be made from a column of classes, or from columns of times and events."""

    name: str
    columns: tuple[str] | tuple[str, str]
    level: Literal["case", "slide"] = "case"


def build_tasks(
    path: Path,
    folder: Path,
    labels: Sequence[str],
    slide_labels: Sequence[str],
    survival: Sequence[str],
    min_class_count: int,
    say: Say,
) -> None:
    """Write a task folder for each column named, or else for each that will do.

    ``labels`` are columns of cases' classes, and ``slide_labels`` of slides'. Each of ``survival``
    is "TIME,EVENT".
    """
    table = read_table(path)
    wanted = [Wanted(column, (column,)) for column in map(table.require, labels)]
    wanted += [Wanted(column, (column,), "slide") for column in map(table.require, slide_labels)]
    for pair in survival:
        if pair.count(",") != 1:
            raise MoozyError(f"--survival {pair} is not two columns, as in os_days,os_event.")
        wanted.append(_survival_task(table, *pair.split(",")))
    report: list[str] = []
    builder = _TaskBuilder(table, min_class_count, report.append)
    files = dict(builder.files(wanted or _wanted_by_default(table), strict=bool(wanted)))
    _write(folder, files)
    for line in report:
        say(line)
    if not files:
        raise MoozyError(f"No column of {path} makes a task. Name some with --label or --survival.")


def _wanted_by_default(table: Table) -> list[Wanted]:
    """Take each pair of columns such as os_days and os_event, and every other column as classes."""
    wanted = []
    used = {table.find(name) for name in (*PATIENT_COLUMNS, *SLIDE_COLUMNS)}
    for column in table.header:
        if match := _TIME.fullmatch(column_key(column)):
            stems = (match[1], f"{match[1]}survival")
            if event := table.find(*(stem + end for stem in stems for end in _EVENT_ENDINGS)):
                wanted.append(_survival_task(table, column, event))
                used |= {column, event}
    for column in table.header:
        if column and column not in used and not _NOT_A_LABEL.fullmatch(column_key(column)):
            wanted.append(Wanted(column, (table.require(column),)))
    return wanted


def _survival_task(table: Table, time: str, event: str) -> Wanted:
    columns = table.require(time), table.require(event)
    name = re.sub(r"(?i)[\s_.]*(days|months|years|time)$", "", columns[0]) or "survival"
    return Wanted(name, columns)


class _TaskBuilder:
    def __init__(self, table: Table, min_class_count: int, say: Say) -> None:
        self._table, self._minimum, self._say = table, min_class_count, say
        self._slides = table.texts(table.require(*SLIDE_COLUMNS))
        column = table.find(*PATIENT_COLUMNS)
        self._patients = table.texts(column) if column else [None] * len(table.rows)
        if column is None:
            say(f"{table.path} has no case_id or patient column, so each slide is its own case.")
        self._folds = {}
        for column in table.header:
            if _NOT_A_LABEL.fullmatch(key := column_key(column)):
                number = "0" if key == "split" else key.removeprefix("fold")
                self._folds[f"fold_{number}"] = table.texts(column)
        if self._folds:
            say(f"Kept {', '.join(self._folds)}: patients marked test there stay out of training.")
        if without := self._slides.count(None):
            say(f"Dropped {without:,} rows that name no slide.")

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
            yield f"{name}/{CONFIG_FILE}", _config(name, self._table.path.stem, task)
            yield f"{name}/{TASK_FILE}", self._table_text(task, labels)

    def _labels(self, task: Wanted) -> dict[int, Label]:
        """Give the label of each row that stays, by its number."""
        table = self._table
        match task.columns:
            case (time, event):
                cells = outcomes(table, time, event)
            case (column,):
                cells = class_labels(table, column, self._say)
        rows = [row for row, slide in enumerate(self._slides) if slide]
        labels = {row: label for row in rows if (label := cells[row]) is not None}
        first_rows = self._first_rows(task, labels)
        unlabelled = len({self._sample(task, row) for row in rows}) - len(first_rows)
        notes = [f"{unlabelled:,} without a label"] if unlabelled else []
        counts = Counter(_stratum(labels[row]) for row in first_rows)
        if len(task.columns) == 2:
            if counts["events"] < 2:
                raise MoozyError(
                    f"{table.path}: {task.columns[1]} has under two events. Leave it out."
                )
        else:
            rare = {name: count for name, count in counts.items() if count < self._minimum}
            if len(counts) - len(rare) < 2:
                raise MoozyError(
                    f"{table.path}: {task.columns[0]} has no two classes of {self._minimum} "
                    f"{task.level}s or more among the {len(first_rows):,} with a label. "
                    "Lower --min-class-count, or leave it out."
                )
            notes += [f"rare classes {_counted(rare)}"] if rare else []
            labels = {row: label for row, label in labels.items() if label not in rare}
            counts -= Counter(rare)
        dropped = f" Dropped {'; '.join(notes)}." if notes else ""
        self._say(
            f"Made {task.name}: {counts.total():,} {task.level}s, {_counted(counts)}.{dropped}"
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
                    f"different values of {task.columns[0]}. Correct one, or use --slide-label."
                )
        return list(firsts.values())

    def _sample(self, task: Wanted, row: int) -> str | None:
        """Name the sample that a row labels: its patient, or else its slide."""
        return (task.level == "case" and self._patients[row]) or self._slides[row]

    def _table_text(self, task: Wanted, labels: dict[int, Label]) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        label_columns = ("time", "event") if len(task.columns) == 2 else ("label",)
        writer.writerow(["case_id", "filename", *label_columns, *self._folds])
        # A labelled case keeps its slides whose own rows are blank.
        by_sample = {self._sample(task, row): label for row, label in labels.items()}
        for row, slide in enumerate(self._slides):
            label = by_sample.get(self._sample(task, row))
            if not slide or label is None:
                continue
            sides = (fold[row] for fold in self._folds.values())
            writer.writerow([self._patients[row] or "", slide, *_cells(label), *sides])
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


def _config(name: str, dataset: str, task: Wanted) -> str:
    config = {
        VERSION_KEY: newest_version("task"),
        "title": name,
        "dataset": dataset,
        "task_type": "survival" if len(task.columns) == 2 else "classification",
        "sample_col": f"{task.level}_id",
    }
    survival = {"time_col": "time", "event_col": "event"} if len(task.columns) == 2 else {}
    return yaml.safe_dump(config | survival, sort_keys=False, allow_unicode=True)


def _cells(label: Label) -> list[object]:
    return [f"{label.time:.4f}", int(label.event)] if isinstance(label, Outcome) else [label]


def _stratum(label: Label) -> str:
    if isinstance(label, Outcome):
        return "events" if label.event else "censored"
    return label


def _counted(counts: dict[str, int]) -> str:
    return listed(f"{name} ({count:,})" for name, count in sorted(counts.items()))
