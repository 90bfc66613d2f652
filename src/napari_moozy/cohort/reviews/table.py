"""Read the reviews of one or more cohorts into one table, and write it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from napari_moozy.cohort.reviews.agreement import counted
from napari_moozy.cohort.reviews.rows import COLUMNS, Cell, ReviewRow, rows_of
from napari_moozy.cohort.reviews.summary import ModelSummary, model_names, summaries_of
from napari_moozy.cohort.worklist.results import case_names_in, results_folder_of
from napari_moozy.errors import MoozyError
from napari_moozy.export.formats import ExportFormat
from napari_moozy.export.readers import SCORE_SCALES
from napari_moozy.store.destination import is_case_folder
from napari_moozy.store.manifest import read_manifest
from napari_moozy.store.reviews.file import read_review
from napari_moozy.tables.write import csv_bytes

_FILE = ExportFormat(
    "Table of reviews",
    "A row for each reader and case.",
    {".csv": ""},
    marker=rb"(\xef\xbb\xbf)?" + re.escape(",".join(COLUMNS).encode()) + rb"\r?\n",
)
_ALPHA = (
    "Alpha is Krippendorff's: 1 is perfect agreement, and 0 is what chance gives. For scores, a "
    "near miss counts less than a far one."
)


@dataclass(frozen=True)
class ReviewTable:
    """This holds every reader's rows, and a message for each case that could not be read."""

    rows: list[ReviewRow]
    cases: int  # reviewed or not
    problems: list[str]

    header = COLUMNS

    @cached_property
    def _names(self) -> list[str]:
        return model_names(self.rows)

    @cached_property
    def cells(self) -> list[tuple[Cell, ...]]:
        """These are the rows' values under ``header``, with None where there is none."""
        return [row.cells(name) for row, name in zip(self.rows, self._names, strict=True)]

    @cached_property
    def models(self) -> list[ModelSummary]:
        """These are each model's means and agreement."""
        return summaries_of(self.rows, self._names)

    def summary_lines(self) -> list[str]:
        """Say in plain words who read how much, each model's means, and the readers' agreement."""
        if not self.rows:
            return [f"No reviews yet, in {counted(self.cases, 'case')}."]
        readers = counted(len({row.reader for row in self.rows}), "reader")
        read = len({(row.cohort, row.case_id) for row in self.rows})
        records = [row.conclusion.is_finished for row in self.rows if row.record is not None]
        lines = [f"{readers} reviewed {read:,} of {counted(self.cases, 'case')}."]
        if unfinished := records.count(False):
            lines[0] += f" Not finished, but counted: {unfinished:,} of {len(records):,} records."
        lines += [line for model in self.models for line in model.lines()]
        maps = [scored for model in self.models for scored in model.maps]
        agreements = [score.agreement for scored in maps for score in (scored.shift, scored.gap)]
        agreements += [model.verdicts for model in self.models]
        has_alpha = any(agreement.alpha is not None for agreement in agreements)
        return lines + [SCORE_SCALES] * bool(maps) + [_ALPHA] * has_alpha

    def as_json(self) -> dict[str, Any]:
        """Give the rows and the summaries as one object."""
        return {
            "cases": self.cases,
            "rows": [dict(zip(COLUMNS, cells, strict=True)) for cells in self.cells],
            "models": [asdict(model) for model in self.models],
            "failed": self.problems,
        }


def review_table(folders: Iterable[Path]) -> ReviewTable:
    """Read the reviews of cohorts or worklists. A damaged case is named, and the rest go on."""
    rows: list[ReviewRow] = []
    problems: list[str] = []
    cases = 0
    for cohort in dict.fromkeys(map(_results_folder, folders)):
        for case_id, folder in _cases_in(cohort):
            cases += 1
            review = manifest = None
            try:
                review = read_review(folder)
                manifest = read_manifest(folder) if review and is_case_folder(folder) else None
            except MoozyError as error:
                problems.append(f"{case_id}: {error}")
            except OSError as error:
                problems.append(f"{case_id}: {folder} cannot be read ({error.strerror}).")
            if review:
                rows += rows_of(cohort, manifest.case_id if manifest else case_id, manifest, review)
    spellings = {row.score.reader.casefold(): row.score.reader for row in reversed(rows)}
    for index, row in enumerate(rows):  # One reader is not two for a capital letter.
        reader = spellings[row.score.reader.casefold()]
        rows[index] = replace(row, score=replace(row.score, reader=reader))
    return ReviewTable(rows, cases, problems)


def write_reviews(folders: Iterable[Path], path: Path) -> ReviewTable:
    """Write the table as CSV, over no file but an earlier such table, and give it."""
    from napari_moozy.export.writing import check_file, write_export

    check_file(_FILE, path)
    table = review_table(folders)
    write_export(path, csv_bytes([COLUMNS, *table.cells]))
    return table


def _results_folder(path: Path) -> Path:
    if (results := results_folder_of(path)) is None:
        raise MoozyError(
            f"{path} has no cases to review. Give a cohort, or a folder that was opened as a list."
        )
    return results


def _cases_in(cohort: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and the folder of each case."""
    names = case_names_in(cohort)
    for folder in sorted(cohort.glob("cases/[!.]*/")):
        yield names.get(folder.name, folder.name), folder
