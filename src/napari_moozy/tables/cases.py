"""Match a table of patients and slides to files, and group those into the cases of a cohort."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from napari_moozy.errors import MoozyError
from napari_moozy.slide_names import SlideIndex, SlideName, folded
from napari_moozy.tables.cells import Say, first_conflict, listed, rows_listed
from napari_moozy.tables.read import PATIENT_COLUMNS, SLIDE_COLUMNS, Table, read_table


@dataclass(frozen=True)
class ListedCase:
    """This is one case of a table, with its files, or the problem that keeps it from a run."""

    case_id: str
    files: tuple[Path, ...]
    problem: str | None = None


@dataclass(frozen=True)
class Listing:
    """This is a table with each row's case and file. Without patients, each slide is a case."""

    table: Table
    case_of_row: list[str]
    file_of_row: list[Path | None]
    cases: list[ListedCase]
    has_patients: bool

    @property
    def files(self) -> list[Path]:
        """These are the files of all cases."""
        return [file for case in self.cases for file in case.files]


def list_cases(table_path: Path, folder: Path, candidates: Sequence[Path], say: Say) -> Listing:
    """Find each case's files among the ``candidates``, which lie below ``folder``.

    What would make the cohort wrong is refused. A file that is missing fails only its case.
    """
    table = read_table(table_path)
    case_column = table.find(*PATIENT_COLUMNS)
    slide_column = table.find(*SLIDE_COLUMNS)
    if case_column is None:
        say(
            f"{table_path} has no case_id or patient column, so each slide is a case and a "
            "patient. Rename the column that names the patients."
        )
    elif (other := table.find("case")) not in (None, case_column):
        say(
            f"{table_path} has both {case_column} and {other}. {case_column} was taken to name the "
            f"cases; if {other} does, rename it case_id."
        )
    if slide_column is None:
        say(f"{table_path} has no slide column, so files are found by their patients' names.")
    slides = table.texts(slide_column or table.require(*PATIENT_COLUMNS))
    ids = _case_ids(table, case_column or table.require(*SLIDE_COLUMNS), say)
    index = SlideIndex(map(Path.absolute, candidates))
    files = _files_of_rows(table, slides, index)
    without_zeros = {name.stem.lstrip("0"): path for path, name in reversed(index.names.items())}

    def hint(slide: str) -> str:
        """Point at a file such as 007, from whose ID a spreadsheet has dropped the zeros."""
        near = without_zeros.get(SlideName.of(slide).stem.lstrip("0"))
        return f" (but {near.name}: check the ID's leading zeros)" if near else ""

    if not any(files):
        if (example := next(filter(None, slides), None)) is None:
            raise MoozyError(f"{table_path}: {slide_column} is blank on every row. Fill it in.")
        raise MoozyError(
            f"None of the slides in {table_path} is in {folder}: there is no {example}"
            f"{hint(example)}. Check the folder and the table's slide column."
        )
    places = [file and os.path.realpath(file) for file in files]
    if rows := first_conflict(places, ids):
        first, second = rows
        file = cast(Path, files[second])
        raise MoozyError(
            f"{table.path}, {rows_listed(table, rows)} give the slide {file.name} to "
            f"both {ids[first]} and {ids[second]}. Correct one of them."
        )
    rows_of = defaultdict(list)
    for row, case_id in enumerate(ids):
        rows_of[case_id].append(row)
    cases = []
    for case_id, rows in rows_of.items():
        found = tuple(dict.fromkeys(filter(None, (files[row] for row in rows))))
        problem = None if found else f"{table_path}, {rows_listed(table, rows)} names no slide."
        for row in rows:
            if (slide := slides[row]) and not files[row]:
                problem = f"{table.where(row)}: there is no {slide} in {folder}{hint(slide)}."
                break
        cases.append(ListedCase(case_id, found, problem))
    return Listing(table, ids, files, cases, case_column is not None)


def _files_of_rows(table: Table, slides: list[str | None], index: SlideIndex) -> list[Path | None]:
    """Find each row's file, and refuse a name that fits several."""
    names = {slide: SlideName.of(slide) for slide in slides if slide}
    stems_written = Counter(name.stem for name in names.values())
    folders_here = {folded(path.parent.name) for path in index.names}
    file_of: dict[str | None, Path] = {}
    for slide, name in names.items():
        # A written folder may be another machine's, but not if it is here or tells rows apart.
        folder = folded(name.folders[0]) if name.folders else ""
        is_binding = bool(folder) and (folder in folders_here or stems_written[name.stem] > 1)
        found = index.best(index.candidates(slide, least_depth=int(is_binding)))
        if len(found) > 1:
            choices = " or ".join(map(str, found[:3]))
            raise MoozyError(
                f"{table.where(slides.index(slide))}: {slide} could be {choices}. Write its "
                "extension or its folder too, or move one of them away."
            )
        if found:
            file_of[slide] = found[0]
    return [file_of.get(slide) for slide in slides]


def _case_ids(table: Table, column: str, say: Say) -> list[str]:
    """Give each row's case, in the commonest of its spellings."""
    texts = table.texts(column)
    if blank := [row for row, text in enumerate(texts) if text is None]:
        raise MoozyError(
            f"{table.path}, {rows_listed(table, blank)}: {column} is blank or says NA. Fill it in "
            "on every row, also under merged cells, or remove the row."
        )
    spelling: dict[str, str] = {}
    for text, _ in Counter(filter(None, texts)).most_common():
        spelling.setdefault(text.casefold(), text)
    ids = [spelling[text.casefold()] for text in filter(None, texts)]
    if respelt := {f"{was} as {now}" for was, now in zip(texts, ids, strict=True) if was != now}:
        say(f"{table.path}: in {column}, read {listed(sorted(respelt))}.")
    return ids
