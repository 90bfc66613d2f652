"""Read task folders, in the layout of MOOZY's authors (task.csv) or Patho-Bench (k=all.tsv)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from moozy_trainer.data.tasks.sides import sides_in_fold, sides_of_first_release
from napari_moozy.errors import MoozyError, require_file
from napari_moozy.format_versions import VERSION_KEY, require_known_version
from napari_moozy.options import USUAL_TABLE, TableOptions
from napari_moozy.tables.cases import patient_names
from napari_moozy.tables.classes import class_labels
from napari_moozy.tables.columns import CASE_COLUMNS, SLIDE_COLUMNS, column_key
from napari_moozy.tables.read import read_case_table
from napari_moozy.tables.splits import Side, split_columns
from napari_moozy.tables.survival import Outcome, read_outcomes, survival_columns
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say

TASK_FILE, CONFIG_FILE, PATHO_BENCH_FILE = "task.csv", "config.yaml", "k=all.tsv"
TaskLabel = str | Outcome | float
TaskKind = Literal["classification", "survival", "regression"]


def stratum_of(label: TaskLabel) -> str:
    """Name the kind of a label, whose share a split should keep."""
    if isinstance(label, Outcome):
        return "events" if label.event else "censored"
    return label if isinstance(label, str) else "values"


@dataclass(frozen=True)
class TaskRow:
    """A row labels one slide, or all of a patient's. ``where`` names its file and line."""

    where: str
    patient: str  # empty where the table names none
    slide: str  # empty where it names none
    label: TaskLabel | None
    side: Side | None
    aliases: tuple[str, ...] = ()  # other names, under which other rows may have this patient


@dataclass(frozen=True)
class TaskTable:
    """A task's table gives a label to predict, for each case or for each slide."""

    name: str
    path: Path
    kind: TaskKind
    level: Literal["case", "slide"]
    rows: list[TaskRow]
    dataset: Path = Path()  # Patients' IDs count only within it.
    names_slides: bool = True  # or else each row is a patient's


def read_tasks(
    folders: Sequence[str],
    fold: int,
    say: Say,
    options: TableOptions = USUAL_TABLE,
    splits_as_first_release: bool = False,
) -> list[TaskTable]:
    """Read every task below some folders, each under a name of its own.

    ``fold`` chooses the column that marks the held-out rows.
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
    is_fold_unknown = bool(fold) and not splits_as_first_release  # until a table has folds
    for path in sorted(paths.values()):
        config = _config(path.with_name(CONFIG_FILE))
        base = str(config.get("title") or f"{path.parent.parent.name}_{path.parent.name}")
        name = base = re.sub(r"[^\w.-]+", "_", base)
        for number in range(1, len(tasks) + 1):
            name = f"{base}_{number}" if name in tasks else name
        is_ours = VERSION_KEY in config  # Then its columns and encoding are the usual ones.
        table = read_case_table(path, USUAL_TABLE if is_ours else options, say, True)
        is_fold_unknown = is_fold_unknown and not split_columns(table)
        tasks[name] = _task(name, table, config, fold, splits_as_first_release, say)
    if is_fold_unknown:
        raise MoozyError(
            f"Fold {fold} would hold nobody out, as no task has folds. Give --tasks whose tables "
            "have them, or leave the fold out.",
            settings=["fold"],
        )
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


def _task(
    name: str,
    table: Table,
    config: Mapping[str, Any],
    fold: int,
    splits_as_first_release: bool,
    say: Say,
) -> TaskTable:
    path, kind, level = table.path, _kind(table, config), _level(table, config)
    labels = _labels(table, kind, config, say)

    def names(column: str | None) -> list[str]:
        return [text or "" for text in table.texts(column)] if column else [""] * len(labels)

    if table.case_column:
        table.require_intact_names(table.case_column)
    patients, slides = names(table.case_column), names(table.slide_column)
    aliases = [()] * len(labels) if splits_as_first_release else _aliases(table, patients, say)
    sides = (sides_of_first_release if splits_as_first_release else sides_in_fold)(table, fold, say)
    named = slides if table.slide_column else patients
    if blank := [row for row, label in enumerate(labels) if label is None or not named[row]]:
        say(f"{path}: blank label or slide in {table.rows_listed(blank)}, so not used as labels.")
    rows = [
        TaskRow(table.where(row), patients[row], slides[row], labels[row], sides[row], aliases[row])
        for row in range(len(labels))
    ]
    dataset = path.parent.parent / str(config.get("dataset", ""))
    return TaskTable(name, path, kind, level, rows, dataset, table.slide_column is not None)


def _aliases(table: Table, cases: Sequence[str], say: Say) -> Sequence[tuple[str, ...]]:
    """Give each row's case without letter case, and its patient where a further column has one."""
    pairs = list(zip(cases, (name or "" for name in patient_names(table, say)), strict=True))
    # Case 1 need not be patient 1's, and then the bare name would chain strangers together.
    of_others = {
        case.casefold() for case, name in pairs if name and name.casefold() != case.casefold()
    }
    aliases = []
    for case, name in pairs:
        bare = [] if name.casefold() in of_others else [name, name.casefold()]
        every = [case.casefold(), name and f"patient {name.casefold()}", *bare]
        aliases.append(tuple(filter(None, every)))
    return aliases


def _labels(
    table: Table, kind: str, config: Mapping[str, Any], say: Say
) -> Sequence[TaskLabel | None]:
    column = str(config.get("task_col", ""))
    if kind == "survival":
        if "time_col" in config and "event_col" in config:
            time, event = str(config["time_col"]), str(config["event_col"])
        else:
            time, event = f"{column}_days", f"{column}_event"
        return read_outcomes(table, survival_columns(table, time, event), say)[0]
    choices = ("label", column) if table.path.name == TASK_FILE else (column, "label")
    column = table.require(*filter(None, choices))
    if kind == "regression":
        table.report_missing(column, say)
        return table.numbers(column)
    labels = class_labels(table, column, say)
    if not isinstance(names := config.get("label_dict"), dict):
        return labels
    return [None if label is None else str(names.get(label, label)) for label in labels]


def _kind(table: Table, config: Mapping[str, Any]) -> TaskKind:
    stated = str(config.get("task_type", "")).casefold()
    if not stated and table.path.name == PATHO_BENCH_FILE:
        return "survival" if table.find(f"{config.get('task_col')}_event") else "classification"
    if stated == "survival":
        return "survival"
    if stated == "regression":
        return "regression"
    if "classification" in stated or stated in ("binary", "multiclass"):
        return "classification"
    raise MoozyError(
        f"{table.path.with_name(CONFIG_FILE)} gives the task_type {stated or 'nothing'}. Write "
        "classification, survival or regression."
    )


def _level(table: Table, config: Mapping[str, Any]) -> Literal["case", "slide"]:
    column = column_key(str(config.get("sample_col", "case_id")))
    if column in map(column_key, filter(None, (*CASE_COLUMNS, table.case_column))):
        return "case"
    if column in map(column_key, filter(None, (*SLIDE_COLUMNS, table.slide_column))):
        return "slide"
    raise MoozyError(
        f"{table.path.with_name(CONFIG_FILE)} gives the sample_col {config['sample_col']}. Write "
        "case_id or slide_id."
    )
