"""Read task folders, in the layout of MOOZY's authors (task.csv) or Patho-Bench (k=all.tsv)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from moozy_trainer.data.corpus import Say
from napari_moozy.errors import MoozyError, require_file
from napari_moozy.format_versions import VERSION_KEY, require_known_version
from napari_moozy.tables.cells import Label, class_labels, outcomes, rows_listed
from napari_moozy.tables.read import PATIENT_COLUMNS, SLIDE_COLUMNS, Table, column_key, read_table

TASK_FILE, CONFIG_FILE, PATHO_BENCH_FILE = "task.csv", "config.yaml", "k=all.tsv"


@dataclass(frozen=True)
class TaskRow:
    """A row labels one slide. ``where`` names its file and line, for messages."""

    where: str
    patient: str  # empty where the table names none
    slide: str
    label: Label | None
    is_test: bool


@dataclass(frozen=True)
class TaskTable:
    """A task's table gives a label to predict, for each case or for each slide."""

    name: str
    path: Path
    kind: Literal["classification", "survival"]
    level: Literal["case", "slide"]
    rows: list[TaskRow]
    dataset: Path = Path()  # Patients' IDs count only within it.


def read_tasks(folders: Sequence[str], fold: int, say: Say) -> list[TaskTable]:
    """Read every task below some folders, each under a name of its own.

    ``fold`` chooses the column that marks the test rows.
    """
    paths: dict[Path, Path] = {}
    for folder in map(Path, folders):
        found = [*folder.rglob(PATHO_BENCH_FILE), *folder.rglob(TASK_FILE)]
        if not found:
            raise MoozyError(
                f"{folder} holds no {TASK_FILE} or {PATHO_BENCH_FILE}. Make tasks from a clinical "
                "table with 'moozy-train tasks'."
            )
        paths |= {path.parent: path for path in found}
    tasks: dict[str, TaskTable] = {}
    for path in sorted(paths.values()):
        config = _config(path.with_name(CONFIG_FILE))
        base = str(config.get("title") or f"{path.parent.parent.name}_{path.parent.name}")
        name = base = re.sub(r"[^\w.-]+", "_", base)
        for number in range(1, len(tasks) + 1):
            name = f"{base}_{number}" if name in tasks else name
        tasks[name] = _task(name, path, config, fold, say)
    return list(tasks.values())


def _config(path: Path) -> dict[str, Any]:
    require_file(path)
    try:
        # Everything as text: YAML would read a class called "no" as False.
        config = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError:
        config = None
    if not isinstance(config, dict):
        raise MoozyError(
            f"{path} is not a YAML mapping. Write lines such as 'task_type: survival'."
        )
    require_known_version(path, "task", config.get(VERSION_KEY, 1))
    return config


def _task(name: str, path: Path, config: Mapping[str, Any], fold: int, say: Say) -> TaskTable:
    table = read_table(path)
    column = str(config.get("task_col", ""))
    kind = _kind(table, config)
    if kind == "survival":
        if "time_col" in config and "event_col" in config:
            time, event = str(config["time_col"]), str(config["event_col"])
        else:
            time, event = f"{column}_days", f"{column}_event"
        labels = outcomes(table, table.require(time), table.require(event))
    else:
        choices = ("label", column) if path.name == TASK_FILE else (column, "label")
        labels = class_labels(table, table.require(*filter(None, choices)), say)
        if isinstance(names := config.get("label_dict"), dict):
            labels = [None if label is None else str(names.get(label, label)) for label in labels]

    slides = table.texts(table.require(*SLIDE_COLUMNS))
    patient_column = table.find(*PATIENT_COLUMNS)
    patients = table.texts(patient_column) if patient_column else [None] * len(slides)
    if blank := [row for row, label in enumerate(labels) if label is None or slides[row] is None]:
        say(f"{path}: blank label or slide in {rows_listed(table, blank)}, so not used as labels.")
    rows = [
        TaskRow(table.where(row), patients[row] or "", slide, labels[row], is_test)
        for row, (slide, is_test) in enumerate(zip(slides, _test_rows(table, fold), strict=True))
        if slide is not None
    ]
    dataset = path.parent.parent / str(config.get("dataset", ""))
    return TaskTable(name, path, kind, _level(path, config), rows, dataset)


def _kind(table: Table, config: Mapping[str, Any]) -> Literal["classification", "survival"]:
    stated = str(config.get("task_type", "")).casefold()
    if not stated and table.path.name == PATHO_BENCH_FILE:
        return "survival" if table.find(f"{config.get('task_col')}_event") else "classification"
    if stated == "survival":
        return "survival"
    if "classification" in stated or stated in ("binary", "multiclass"):
        return "classification"
    raise MoozyError(
        f"{table.path.with_name(CONFIG_FILE)} gives the task_type {stated or 'nothing'}. Write "
        "classification or survival."
    )


def _level(path: Path, config: Mapping[str, Any]) -> Literal["case", "slide"]:
    column = column_key(str(config.get("sample_col", "case_id")))
    if column in map(column_key, PATIENT_COLUMNS):
        return "case"
    if column in map(column_key, SLIDE_COLUMNS):
        return "slide"
    raise MoozyError(
        f"{path.with_name(CONFIG_FILE)} gives the sample_col {config['sample_col']}. Write case_id "
        "or slide_id."
    )


def _test_rows(table: Table, fold: int) -> list[bool]:
    if not table.find("fold_0"):
        return [False] * len(table.rows)
    sides = table.texts(table.require(f"fold_{fold}"))
    return [(side or "").casefold() == "test" for side in sides]
